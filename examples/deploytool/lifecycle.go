package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/action"
)

func (t *tool) rollbackCommand() *cobra.Command {
	var (
		write   writeFlags
		run     runFlags
		preview previewFlags
	)
	cmd := &cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Roll back to a revision, by default the last successful one before the newest",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			opts := action.RollbackOptions{Apply: write.options(), Run: run.options()}
			if len(args) == 2 {
				if opts.Revision, err = strconv.Atoi(args[1]); err != nil {
					return fmt.Errorf("the revision %q is not a number", args[1])
				}
			}
			client, key, err := t.connect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if preview.wanted() {
				opts.Apply.NoPreflight = opts.Apply.NoPreflight || preview.local()
				plan, err := client.PlanRollback(cmd.Context(), key, opts)
				return t.showPlan(plan, err, reportFlags{}, preview.savePlan)
			}
			opts.OnEvent = t.newProgress().show
			return t.finish(client.Rollback(cmd.Context(), key, opts))
		},
	}
	write.registerRelease(t, cmd)
	run.register(cmd.Flags())
	run.registerRevision(cmd.Flags(), t.settings.MaxHistory)
	preview.register(cmd.Flags())
	return cmd
}

func (t *tool) finish(result *action.Result, err error) error {
	if err == nil {
		t.sayOutcome(result)
	}
	return err
}

func (t *tool) uninstallCommand() *cobra.Command {
	var (
		opts           action.UninstallOptions
		run            runFlags
		preview        previewFlags
		cascade        string
		ignoreNotFound bool
	)
	uninstall := func(ctx context.Context, name string) error {
		client, key, err := t.connect(ctx, name)
		if err != nil {
			return err
		}
		if preview.wanted() {
			plan, err := client.PlanUninstall(ctx, key, opts)
			return t.showPlan(plan, err, reportFlags{}, preview.savePlan)
		}
		opts.OnEvent = t.newProgress().show
		return t.finish(client.Uninstall(ctx, key, opts))
	}
	cmd := &cobra.Command{
		Use:     "uninstall NAME...",
		Aliases: []string{"del", "delete", "un"},
		Short:   "Delete releases and their objects",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			if preview.savePlan != "" && len(names) > 1 {
				return errors.New("--save-plan takes one release")
			}
			opts.Run, opts.Cascade = run.options(), action.Cascade(strings.TrimPrefix(cascade, "background"))
			for _, name := range names {
				if err := uninstall(cmd.Context(), name); ignoreNotFound && errors.Is(err, action.ErrNotFound) {
					t.sayf("release %q does not exist", name)
				} else if err != nil {
					return err
				}
			}
			return nil
		},
	}
	flags := cmd.Flags()
	run.register(flags)
	preview.register(flags)
	addChoice(flags, &cascade, "cascade", "", "when to delete the objects' dependents", "background", "foreground", "orphan")
	flags.BoolVar(&opts.KeepHistory, "keep-history", false, "keep the records, marked uninstalled")
	flags.BoolVar(&opts.DeleteHooks, "delete-hooks", false, "also delete the objects that hooks left behind")
	flags.BoolVar(&opts.NoPreflight, "no-preflight", false, "skip the check of permissions before the first write")
	flags.BoolVar(&ignoreNotFound, "ignore-not-found", false, "succeed if there is no such release")
	return cmd
}

func (t *tool) testCommand() *cobra.Command {
	var (
		opts    action.TestOptions
		filters []string
	)
	cmd := &cobra.Command{
		Use:   "test NAME",
		Short: "Run a release's test hooks",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, filter := range filters {
				if name, ok := strings.CutPrefix(filter, "name="); ok {
					opts.Only = append(opts.Only, name)
				} else if name, ok := strings.CutPrefix(filter, "!name="); ok {
					opts.Skip = append(opts.Skip, name)
				} else {
					return fmt.Errorf("the filter %q is neither name=TEST nor !name=TEST", filter)
				}
			}
			client, key, err := t.connect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			var logs []string
			progress := t.newProgress()
			opts.OnEvent = func(e action.Event) {
				if e.Type == action.EventHookLog && opts.Logs {
					logs = append(logs, e.Message)
				} else {
					progress.show(e)
				}
			}
			result, err := client.Test(cmd.Context(), key, opts)
			if result != nil && result.Release != nil {
				t.describe(result.Release)
			}
			for _, log := range logs {
				t.sayf("\n%s", log)
			}
			return err
		},
	}
	cmd.Flags().StringSliceVar(&filters, "filter", nil, "tests to run, as name=TEST, or to skip, as !name=TEST")
	cmd.Flags().BoolVar(&opts.Logs, "logs", false, "print the tests' logs")
	cmd.Flags().BoolVar(&opts.StreamLogs, "stream-logs", false, "print the tests' logs while they run")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", 5*time.Minute, "timeout for each test")
	return cmd
}
