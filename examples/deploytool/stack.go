package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/stack"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/render"
)

// stackFlags apply to every release of a stack file.
type stackFlags struct {
	chart chartFlags
	write writeFlags
	run   runFlags
	name  string
	opts  stack.Options
}

func (t *tool) stackCommand() *cobra.Command {
	return group("stack", "Work on the releases of a stack file as one",
		t.stackDiffCommand(), t.stackApplyCommand(), t.stackDriftCommand(), t.stackDestroyCommand())
}

func (f *stackFlags) registerName(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.name, "stack-name", "", "label the releases with this name and that of -n, to find those that are later removed from the file")
}

func (f *stackFlags) register(t *tool, cmd *cobra.Command) {
	flags := cmd.Flags()
	f.registerName(cmd)
	f.chart.accessFlags.register(flags)
	f.chart.verifyFlags.register(flags)
	flags.BoolVar(&f.chart.fetchDependencies, "dependency-update", false, "fetch missing dependencies, in memory")
	f.write.registerRelease(t, cmd)
	f.run.register(flags)
	f.run.registerRevision(flags, t.settings.MaxHistory)
	flags.BoolVar(&f.opts.AllOrNothing, "rollback-on-failure", false, "if a release fails, undo all changes of this run; implies --wait")
	flags.BoolVar(&f.opts.Prune, "prune", false, "with --stack-name, uninstall the releases that were removed from the file")
}

// load reads a stack file. Without withSources it fetches no chart and reads no values.
func (f *stackFlags) load(ctx context.Context, t *tool, path string, withSources bool) (stack.Stack, error) {
	s := stack.Stack{Name: f.name}
	if f.opts.Prune && f.name == "" {
		return s, errors.New("--prune needs --stack-name")
	}
	namespace, err := t.settings.ReleaseNamespace()
	if err != nil {
		return s, err
	}
	s.Namespace, f.opts.PruneOptions = namespace, f.run.options()
	data, err := os.ReadFile(path)
	if err != nil {
		return s, err
	}
	listed, err := stack.ParseFile(data, namespace)
	if err != nil {
		return s, fmt.Errorf("%s: %w", path, err)
	}
	for _, entry := range listed {
		r := stack.Release{Key: entry.Key.StoredIn(t.storageNamespace), Needs: entry.Needs,
			Options: action.DeployOptions{CreateNamespace: entry.CreateNamespace, Apply: f.write.options(), Run: f.run.options()}}
		if withSources {
			if r.Source, r.Options.Values, err = f.loadSource(ctx, t, filepath.Dir(path), entry); err != nil {
				return s, fmt.Errorf("release %s: %w", r.Key, err)
			}
		}
		s.Releases = append(s.Releases, r)
	}
	s.Client, err = t.client(ctx)
	return s, err
}

func (f *stackFlags) loadSource(ctx context.Context, t *tool, dir string, entry stack.FileRelease) (render.Source, values.Values, error) {
	beside := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	var layers []values.Values
	for _, given := range entry.Values {
		layer, err := values.From(given.Inline)
		if given.File != "" {
			layer, err = values.Flags{Files: []string{beside(given.File)}}.Values()
		}
		if layers = append(layers, layer); err != nil {
			return nil, layer, err
		}
	}
	source, ref := sourceFlags{chart: f.chart}, entry.Chart
	if _, err := os.Stat(beside(ref)); err == nil || filepath.IsAbs(ref) || ref[0] == '.' {
		ref, _ = filepath.Abs(beside(ref)) // or the loader reports what is wrong with it
	}
	source.chart.version = entry.Version
	loaded, _, err := source.load(ctx, t, ref)
	return loaded, values.Merge(layers...), err
}

func (t *tool) stackDiffCommand() *cobra.Command {
	var (
		f        stackFlags
		show     reportFlags
		savePlan string
	)
	cmd := &cobra.Command{
		Use:   "diff FILE",
		Short: "Show what stack apply would change; exit 2 if anything",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := f.load(cmd.Context(), t, args[0], true)
			if err != nil {
				return err
			}
			plan, err := s.Plan(cmd.Context(), f.opts)
			if plan == nil {
				return err
			}
			shown := plan
			if show.showSecrets {
				shown = plan.WithSecrets()
			}
			if err := errors.Join(t.printReport(show, shown.Report(), shown), err); err != nil || savePlan == "" {
				return differs(!plan.Empty(), err)
			}
			var saved bytes.Buffer
			if err := plan.Save(&saved); err != nil {
				return err
			}
			return differs(!plan.Empty(), t.savePlan(savePlan, saved.Bytes()))
		},
	}
	f.register(t, cmd)
	show.register(cmd.Flags())
	cmd.Flags().StringVar(&savePlan, "save-plan", "", "write the plan, secrets included, to a `file` for stack apply --plan")
	return cmd
}

func (t *tool) stackApplyCommand() *cobra.Command {
	var (
		f        stackFlags
		planPath string
	)
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Plan all releases of a stack, and then deploy them",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := f.load(cmd.Context(), t, args[0], true)
			if err != nil {
				return err
			}
			if f.opts.OnEvent = t.newProgress().show; planPath == "" {
				return t.sayOutcomes(s.Deploy(cmd.Context(), f.opts))
			}
			file, err := os.Open(planPath)
			if err != nil {
				return err
			}
			defer file.Close()
			plan, err := stack.ReadPlan(file)
			if err != nil {
				return fmt.Errorf("%s: %w", planPath, err)
			}
			return t.sayOutcomes(s.Execute(cmd.Context(), plan, f.opts))
		},
	}
	f.register(t, cmd)
	cmd.Flags().StringVar(&planPath, "plan", "", "execute this `file`, written by stack diff --save-plan")
	// The plan has settled these.
	cmd.MarkFlagsMutuallyExclusive("plan", "prune")
	cmd.MarkFlagsMutuallyExclusive("plan", "rollback-on-failure")
	return cmd
}

func (t *tool) stackDriftCommand() *cobra.Command {
	var (
		f    stackFlags
		show reportFlags
	)
	cmd := &cobra.Command{
		Use:   "drift FILE",
		Short: "Show how the cluster differs from a stack's deployed revisions; exit 2 if it does",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := f.load(cmd.Context(), t, args[0], false)
			if err != nil {
				return err
			}
			drift, err := s.Drift(cmd.Context(), action.DriftOptions{ShowSecrets: show.showSecrets})
			if err != nil {
				return err
			}
			return differs(!drift.Empty(), t.printReport(show, drift.Report(), drift))
		},
	}
	f.registerName(cmd)
	show.register(cmd.Flags())
	return cmd
}

func (t *tool) stackDestroyCommand() *cobra.Command {
	var f stackFlags
	cmd := &cobra.Command{
		Use:   "destroy FILE",
		Short: "Uninstall all releases of a stack, each before those that it needs",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := f.load(cmd.Context(), t, args[0], false)
			if err != nil {
				return err
			}
			return t.sayOutcomes(s.Uninstall(cmd.Context(), action.UninstallOptions{Run: f.run.options(), OnEvent: t.newProgress().show}))
		},
	}
	f.registerName(cmd)
	f.run.register(cmd.Flags())
	return cmd
}

// sayOutcomes tells in a line what happened to each release, and passes err on.
func (t *tool) sayOutcomes(result *stack.Result, err error) error {
	if result == nil {
		return err
	}
	for _, r := range result.Releases {
		if t.sayf("%s: %s", r.ID, r.Outcome); r.Result != nil {
			for _, left := range r.Result.Left {
				t.sayf("  left in the cluster: %s (%s)", left.Object, left.Reason)
			}
		}
	}
	for _, key := range result.Departed {
		t.warnf("the release %s is no longer in the stack; stack apply --prune uninstalls it", key)
	}
	return err
}
