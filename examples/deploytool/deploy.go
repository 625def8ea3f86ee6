package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// deployFlags are what install, upgrade and diff share.
type deployFlags struct {
	source sourceFlags
	write  writeFlags
	run    runFlags
	opts   action.DeployOptions

	crds                         string
	skipCRDs                     bool
	reset, reuse, resetThenReuse bool
}

func (f *deployFlags) register(t *tool, cmd *cobra.Command) {
	flags := cmd.Flags()
	f.source.register(flags)
	f.write.registerRelease(t, cmd)
	f.run.register(flags)
	f.run.registerRevision(flags, t.settings.MaxHistory)
	flags.BoolVar(&f.run.rollBack, "rollback-on-failure", false, "on failure, roll back to the last successful revision or uninstall; implies --wait")
	flags.BoolVar(&f.run.rollBack, "atomic", false, "Helm 3's name for --rollback-on-failure")
	flags.BoolVar(&f.opts.CreateNamespace, "create-namespace", false, "create the release's namespace if it is missing")
	flags.StringToStringVarP(&f.opts.Labels, "labels", "l", nil, "labels for the release's record; null removes one")
	flags.StringToStringVar(&f.opts.Annotations, "record-annotations", nil, "annotations for the release's record; null removes one")
	flags.Func("record-owner", "an owner of the release's record, as `APIVERSION,KIND,NAME,UID`; repeatable; none removes all", f.addOwner)
	flags.StringSliceVar(&f.opts.Sensitive, "sensitive", nil, "paths of values to mask like those of a Secret, from now on")
	flags.BoolVar(&f.skipCRDs, "skip-crds", false, "the same as --crds=skip")
	addChoice(flags, &f.crds, "crds", "", "what to do with the chart's crds/", "upgrade", "create", "force", "skip")
	if cmd.Name() == "install" {
		flags.BoolVar(&f.opts.Replace, "replace", false, "reuse the name of a failed or uninstalled release")
		return
	}
	flags.BoolVar(&f.reset, "reset-values", false, "use only the values given now")
	flags.BoolVar(&f.reuse, "reuse-values", false, "merge the given values over the release's current values; defaults come from the new chart")
	flags.BoolVar(&f.resetThenReuse, "reset-then-reuse-values", false, "the same as --reuse-values")
	flags.BoolVar(&f.opts.ForceRevision, "force-revision", false, "add a revision and run hooks even if nothing changed")
}

func (f *deployFlags) addOwner(text string) error {
	switch fields := strings.Split(text, ","); {
	case text == "none":
		f.opts.OwnerReferences = []metav1.OwnerReference{}
	case len(fields) == 4:
		f.opts.OwnerReferences = append(f.opts.OwnerReferences, metav1.OwnerReference{APIVersion: fields[0], Kind: fields[1], Name: fields[2], UID: types.UID(fields[3])})
	default:
		return errors.New("want APIVERSION,KIND,NAME,UID")
	}
	return nil
}

// load returns the source and the options that the flags stand for.
func (f *deployFlags) load(cmd *cobra.Command, t *tool, ref string) (render.Source, action.DeployOptions, error) {
	opts := f.opts
	source, vals, err := f.source.load(cmd.Context(), t, ref)
	if err != nil {
		return nil, opts, err
	}
	opts.Values, opts.Apply, opts.Run, opts.AlwaysRender = vals, f.write.options(), f.run.options(), true
	// Like Helm, an upgrade that is given no value at all keeps the old ones.
	opts.ReuseValues = cmd.Name() != "install" && !f.reset && (f.reuse || f.resetThenReuse || len(vals.Map()) == 0)
	if opts.CRDs = map[string]action.CRDPolicy{"create": action.CreateCRDs, "force": action.ForceCRDs, "skip": action.SkipCRDs}[f.crds]; f.skipCRDs {
		opts.CRDs = action.SkipCRDs
	}
	return source, opts, nil
}

// deployCommand is install or upgrade.
type deployCommand struct {
	*tool
	deploy                deployFlags
	preview               previewFlags
	format                outputFormat
	orInstall             bool
	hideNotes, hideSecret bool
}

func (t *tool) installCommand() *cobra.Command {
	return (&deployCommand{tool: t}).command("install NAME SOURCE", "Install a chart, plain manifests or a kustomization")
}

func (t *tool) upgradeCommand() *cobra.Command {
	c := &deployCommand{tool: t}
	cmd := c.command("upgrade NAME SOURCE", "Upgrade a release")
	source := &c.deploy.source
	cmd.Flags().BoolVar(&source.stored, "stored-chart", false, "use the chart in the release's record, and take no SOURCE")
	cmd.Flags().BoolVar(&source.assumeComplete, "assume-complete", false, "with --stored-chart, trust that the record and the flags lack no subchart or post-renderer")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if source.stored {
			return cobra.ExactArgs(1)(cmd, args)
		} else if source.assumeComplete {
			return errors.New("--assume-complete needs --stored-chart")
		}
		return cobra.ExactArgs(2)(cmd, args)
	}
	cmd.Flags().BoolVarP(&c.orInstall, "install", "i", false, "install the release if it does not exist")
	cmd.Flags().IntVar(&c.deploy.opts.MaxFailures, "max-failures", 0, "with --install, refuse an input that has failed this often; 3 with --rollback-on-failure, and -1 for no limit")
	cmd.Flags().StringVar(&c.deploy.opts.RetryToken, "retry-token", "", "with --install, any text; a new one resets the count of failures")
	return cmd
}

func (c *deployCommand) command(use, short string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(2), RunE: c.run}
	c.deploy.register(c.tool, cmd)
	c.preview.register(cmd.Flags())
	c.format.register(cmd.Flags())
	cmd.Flags().BoolVar(&c.hideNotes, "hide-notes", false, "do not print the chart's notes")
	cmd.Flags().BoolVar(&c.hideSecret, "hide-secret", true, "hide secrets in what is printed")
	return cmd
}

func (c *deployCommand) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	source, opts, err := c.deploy.load(cmd, c.tool, args[len(args)-1])
	if err != nil {
		return err
	}
	if cmd.Name() == "install" && c.preview.local() {
		return c.rehearse(ctx, args[0], source, opts)
	}
	client, key, err := c.connect(ctx, args[0])
	if err != nil {
		return err
	}
	plan, execute := client.PlanUpgrade, client.Upgrade
	if cmd.Name() == "install" {
		plan, execute = client.PlanInstall, client.Install
	} else if c.orInstall {
		plan, execute = client.PlanDeploy, client.Deploy
	}
	if c.preview.wanted() {
		opts.Apply.NoPreflight = opts.Apply.NoPreflight || c.preview.local()
		planned, err := plan(ctx, key, source, opts)
		if c.preview.savePlan != "" {
			return c.showPlan(planned, err, reportFlags{}, c.preview.savePlan)
		}
		if err != nil {
			return err
		}
		for _, warning := range planned.Warnings {
			c.warnf("%s", warning)
		}
		c.warnOfDropped(planned)
		return c.printDryRun(planned.Record(), report.Plan(planned).Summary())
	}
	progress := c.newProgress()
	opts.OnEvent = func(e action.Event) {
		if e.Type == action.EventPlanned && e.Operation == action.OpUpgrade {
			c.warnOfDropped(e.Plan)
		}
		progress.show(e)
	}
	result, err := execute(ctx, key, source, opts)
	if err != nil {
		return err
	}
	record := shownRecord(result.Release, !c.hideSecret)
	return c.print(c.format, record, func() error {
		if result.Operation == action.OpUpgrade {
			c.sayOutcome(result)
		}
		c.describe(record)
		if c.sayNotes(record, c.hideNotes); record.Notes != result.Release.Notes && !c.hideNotes {
			c.sayf("\nSecrets are hidden above; \"get notes %s\" shows them.", key.Name)
		}
		return nil
	})
}

func (c *deployCommand) warnOfDropped(plan *action.Plan) {
	if len(plan.DroppedValues) > 0 && !c.deploy.reset {
		c.warnf("this upgrade drops values that were set before: %s (--reuse-values keeps them)", strings.Join(plan.DroppedValues, ", "))
	}
}

// rehearse is the dry run of an install that needs no cluster.
func (c *deployCommand) rehearse(ctx context.Context, name string, source render.Source, opts action.DeployOptions) error {
	key, err := c.releaseKey(name)
	if err != nil {
		return err
	}
	rendered, err := source.Render(ctx, render.Input{Name: key.Name, Namespace: key.Namespace, Revision: 1, Values: opts.Values, Sensitive: opts.Sensitive, OwnCRDs: opts.CRDs != action.SkipCRDs})
	if err != nil {
		return err
	}
	for _, warning := range rendered.Warnings {
		c.warnf("%s", warning)
	}
	now := time.Now()
	record := &release.Release{Key: key, Revision: 1, Status: release.PendingInstall, FirstDeployed: now, LastDeployed: now,
		Chart: release.ChartOf(rendered.Chart), Values: opts.Values.Map(), Manifest: rendered.Manifest, Notes: rendered.Notes,
		Sensitive: release.Sensitive{Paths: opts.Sensitive}}
	for _, h := range rendered.Hooks {
		record.Hooks = append(record.Hooks, release.Hook{Name: h.GetName(), Kind: h.GetKind(), Path: h.Source, Manifest: h.Text,
			Events: h.Events, Weight: h.Weight, DeletePolicies: h.DeletePolicies, LogPolicies: h.LogPolicies})
	}
	return c.printDryRun(record, "")
}

func (c *deployCommand) printDryRun(record *release.Release, summary string) error {
	record.Description = "Dry run complete"
	record = shownRecord(record, !c.hideSecret)
	return c.print(c.format, record, func() error {
		c.describe(record)
		if summary != "" {
			c.sayf("CHANGES: %s", summary)
		}
		c.sayf("HOOKS:\n%sMANIFEST:\n%s", hooksText(record), record.Manifest)
		c.sayNotes(record, c.hideNotes)
		return nil
	})
}

func shownRecord(record *release.Release, showSecrets bool) *release.Release {
	if showSecrets {
		return record
	}
	return report.MaskRecord(record)
}

// sayOutcome tells in a line what an operation did, and what it left behind.
func (t *tool) sayOutcome(result *action.Result) {
	name, revision := result.Release.Name, result.Release.Revision
	for _, left := range result.Left {
		t.sayf("Left in the cluster: %s (%s)", left.Object, left.Reason)
	}
	switch {
	case result.Operation == action.OpUninstall:
		t.sayf("release %q uninstalled", name)
	case !result.NewRevision && len(result.Changes) == 0:
		t.sayf("Release %q is unchanged, at revision %d.", name, revision)
	case !result.NewRevision:
		t.sayf("Release %q has been repaired, at revision %d. Objects written: %d.", name, revision, len(result.Changes))
	case result.Operation == action.OpRollback:
		t.sayf("Release %q has been rolled back to revision %d, as revision %d.", name, result.Release.RollbackRevision, revision)
	case result.Operation == action.OpInstall:
		t.sayf("Release %q has been installed.", name)
	default:
		t.sayf("Release %q has been upgraded.", name)
	}
}
