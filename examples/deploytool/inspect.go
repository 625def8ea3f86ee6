package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// describe prints the head of a release as Helm does, and its tests' results.
func (t *tool) describe(r *release.Release) {
	t.sayf("NAME: %s\nLAST DEPLOYED: %s\nNAMESPACE: %s\nSTATUS: %s\nREVISION: %d\nDESCRIPTION: %s",
		r.Name, r.LastDeployed.Format(time.ANSIC), r.Namespace, r.Status, r.Revision, r.Description)
	for _, h := range r.Hooks {
		if run := h.LastRun; slices.Contains(h.Events, "test") && !run.StartedAt.IsZero() {
			t.sayf("TEST SUITE:     %s\nLast Started:   %s\nLast Completed: %s\nPhase:          %s",
				h.Name, run.StartedAt.Format(time.ANSIC), run.CompletedAt.Format(time.ANSIC), run.Phase)
		}
	}
}

func (t *tool) sayNotes(r *release.Release, hidden bool) {
	if notes := strings.TrimSpace(r.Notes); notes != "" && !hidden {
		t.sayf("NOTES:\n%s", notes)
	}
}

func (t *tool) statusCommand() *cobra.Command {
	var (
		format      outputFormat
		revision    int
		showSecrets bool
	)
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show a release, whether its objects are ready, and why not",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, key, err := t.connect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			status := &action.Status{}
			if revision != 0 {
				status.Release, err = client.Get(cmd.Context(), key, revision)
			} else {
				status, err = client.Status(cmd.Context(), key)
			}
			if err != nil {
				return err
			}
			status.Release = shownRecord(status.Release, showSecrets)
			return t.print(format, statusOutput{status}, func() error { return t.printStatus(status) })
		},
	}
	format.register(cmd.Flags())
	cmd.Flags().IntVar(&revision, "revision", 0, "show this revision's record, without looking at objects")
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "show the values of Secrets, and the user's values")
	return cmd
}

// statusOutput is Helm's record without the chart, and with "objects" added.
type statusOutput struct{ *action.Status }

func (s statusOutput) MarshalJSON() ([]byte, error) {
	var fields map[string]json.RawMessage
	data, err := json.Marshal(s.Release)
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	if err != nil {
		return nil, err
	}
	delete(fields, "chart")
	if fields["objects"], err = json.Marshal(append([]apply.Status{}, s.Objects...)); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func (t *tool) printStatus(status *action.Status) error {
	t.describe(status.Release)
	if len(status.Objects) > 0 {
		rows := [][]string{{"RESOURCE", "STATE", "DETAIL"}}
		for _, s := range status.Objects {
			rows = append(rows, []string{s.Object.String(), string(s.State), s.Message})
		}
		t.sayf("")
		if err := t.table(rows); err != nil {
			return err
		}
		t.sayf("")
	}
	for _, s := range status.Objects {
		if len(s.Causes) > 0 {
			t.sayf("%s\n", s)
		}
	}
	t.sayNotes(status.Release, false)
	return nil
}

// listRow is an item of `helm list -o json`.
type listRow struct {
	Name       string `json:"name"`
	Namespace  string `json:"namespace"`
	Revision   string `json:"revision"`
	Updated    string `json:"updated"`
	Status     string `json:"status"`
	Chart      string `json:"chart"`
	AppVersion string `json:"app_version"`
}

type listFlags struct {
	format                                           outputFormat
	allNamespaces, byDate, reverse, short, noHeaders bool
	filter, selector, timeFormat                     string
	limit, offset                                    uint
	statuses                                         map[string]*bool
}

func (t *tool) listCommand() *cobra.Command {
	f := listFlags{statuses: map[string]*bool{}}
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List releases",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts, err := f.options(t)
			if err != nil {
				return err
			}
			client, err := t.client(cmd.Context())
			if err != nil {
				return err
			}
			// Damaged records give an error beside the sound ones.
			releases, err := client.List(cmd.Context(), opts)
			if len(releases) == 0 && err != nil {
				return err
			}
			return errors.Join(t.printList(f, releases), err)
		},
	}
	flags := cmd.Flags()
	f.format.register(flags)
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "list the releases of every namespace")
	flags.BoolVarP(&f.byDate, "date", "d", false, "sort by date, not by name")
	flags.BoolVarP(&f.reverse, "reverse", "r", false, "reverse the order")
	flags.BoolVarP(&f.short, "short", "q", false, "print only names")
	flags.BoolVar(&f.noHeaders, "no-headers", false, "print no table header")
	flags.StringVarP(&f.filter, "filter", "f", "", "regular expression that names must match")
	flags.StringVarP(&f.selector, "selector", "l", "", "label selector")
	flags.StringVar(&f.timeFormat, "time-format", "2006-01-02 15:04:05.999999999 -0700 MST", "Go layout for times")
	flags.UintVarP(&f.limit, "max", "m", 256, "most releases to print; 0 prints all")
	flags.UintVar(&f.offset, "offset", 0, "releases to skip")
	for _, status := range []string{"deployed", "failed", "pending", "superseded", "uninstalled", "uninstalling"} {
		f.statuses[status] = flags.Bool(status, false, "list "+status+" releases")
	}
	return cmd
}

func (f listFlags) options(t *tool) (opts action.ListOptions, err error) {
	opts.Selector = f.selector
	for status, wanted := range f.statuses {
		if *wanted && status == "pending" {
			opts.Statuses = append(opts.Statuses, release.PendingInstall, release.PendingUpgrade, release.PendingRollback)
		} else if *wanted {
			opts.Statuses = append(opts.Statuses, release.Status(status))
		}
	}
	if opts.Name, err = regexp.Compile(f.filter); err != nil {
		return opts, fmt.Errorf("--filter: %w", err)
	}
	switch {
	case f.allNamespaces:
	case t.storageNamespace != "":
		opts.Namespace = t.storageNamespace
	default:
		opts.Namespace, err = t.settings.ReleaseNamespace()
	}
	return opts, err
}

func (t *tool) printList(f listFlags, releases []release.Summary) error {
	slices.SortStableFunc(releases, func(a, b release.Summary) int {
		if f.byDate {
			return a.LastDeployed.Compare(b.LastDeployed)
		}
		return strings.Compare(a.Name, b.Name)
	})
	if f.reverse {
		slices.Reverse(releases)
	}
	releases = releases[min(f.offset, uint(len(releases))):]
	if f.limit > 0 && uint(len(releases)) > f.limit {
		t.warnf("showing %d of %d releases; --max 0 shows all", f.limit, len(releases))
		releases = releases[:f.limit]
	}
	items, names := []listRow{}, []string{}
	rows := [][]string{{"NAME", "NAMESPACE", "REVISION", "UPDATED", "STATUS", "CHART", "APP VERSION"}}
	if f.noHeaders || f.short {
		rows = nil
	}
	for _, r := range releases {
		item := listRow{r.Name, r.Namespace, strconv.Itoa(r.Revision), r.LastDeployed.Format(f.timeFormat), string(r.Status), r.Chart.Name + "-" + r.Chart.Version, r.Chart.AppVersion}
		row := []string{item.Name, item.Namespace, item.Revision, item.Updated, item.Status, item.Chart, item.AppVersion}
		if f.short {
			row = row[:1]
		}
		items, names, rows = append(items, item), append(names, r.Name), append(rows, row)
	}
	if f.short {
		return t.print(f.format, names, func() error { return t.table(rows) })
	}
	return t.print(f.format, items, func() error { return t.table(rows) })
}

// historyRow is an item of `helm history -o json`.
type historyRow struct {
	Revision         int            `json:"revision"`
	Updated          time.Time      `json:"updated"`
	Status           release.Status `json:"status"`
	Chart            string         `json:"chart"`
	AppVersion       string         `json:"app_version"`
	RollbackRevision int            `json:"rollback_revision,omitempty"`
	Description      string         `json:"description"`
}

func (t *tool) historyCommand() *cobra.Command {
	var (
		format outputFormat
		limit  uint
	)
	cmd := &cobra.Command{
		Use:     "history NAME",
		Aliases: []string{"hist"},
		Short:   "List a release's revisions",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, key, err := t.connect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			revisions, err := client.History(cmd.Context(), key)
			if len(revisions) == 0 && err != nil {
				return err
			}
			if limit > 0 && uint(len(revisions)) > limit {
				revisions = revisions[uint(len(revisions))-limit:]
			}
			items := []historyRow{}
			rows := [][]string{{"REVISION", "UPDATED", "STATUS", "CHART", "APP VERSION", "DESCRIPTION"}}
			for _, r := range revisions {
				item := historyRow{r.Revision, r.LastDeployed, r.Status, r.Chart.Name + "-" + r.Chart.Version, r.Chart.AppVersion, r.RollbackRevision, r.Description}
				items = append(items, item)
				rows = append(rows, []string{strconv.Itoa(r.Revision), r.LastDeployed.Format(time.ANSIC), string(r.Status), item.Chart, item.AppVersion, r.Description})
			}
			return errors.Join(t.print(format, items, func() error { return t.table(rows) }), err)
		},
	}
	format.register(cmd.Flags())
	cmd.Flags().UintVar(&limit, "max", 256, "most revisions to print, the newest; 0 prints all")
	return cmd
}
