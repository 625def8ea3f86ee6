package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   *string
	allowed []string
}

// addChoice declares a flag whose default is the first allowed word. If bare is
// set, the flag alone means that word.
func addChoice(flags *pflag.FlagSet, value *string, name, bare, usage string, allowed ...string) {
	*value = allowed[0]
	flags.VarPF(choice{value, allowed}, name, "", usage+": "+strings.Join(allowed, ", ")).NoOptDefVal = bare
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "string" }

func (c choice) Set(word string) error {
	if !slices.Contains(c.allowed, word) {
		return fmt.Errorf("want one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = word
	return nil
}

// runFlags say how an operation on a release is carried out.
type runFlags struct {
	opts                    action.RunOptions
	wait                    string
	readiness               readinessFlags
	jobs, rollBack, cleanUp bool
	historyMax              *int // nil if the operation makes no revision
}

func (f *runFlags) register(flags *pflag.FlagSet) {
	addChoice(flags, &f.wait, "wait", "watcher", "wait until objects are ready or, on uninstall, gone", "hookOnly", "watcher", "legacy", "ordered", "true", "false")
	flags.DurationVar(&f.opts.Timeout, "timeout", 5*time.Minute, "timeout for each wait: for the lock, a hook or readiness")
	f.readiness.register(flags)
	flags.BoolVar(&f.opts.StreamLogs, "stream-logs", false, "print the logs of hooks, and of pods that are not ready")
	flags.BoolVar(&f.opts.NoHooks, "no-hooks", false, "run no hooks")
	flags.StringVar(&f.opts.Description, "description", "", "description to record")
	flags.BoolVar(&f.opts.TakeOver, "take-over-pending", false, "treat a revision that Helm left pending as failed")
	flags.BoolVar(&f.opts.DeleteContents, "delete-contents", false, "delete a Namespace or CRD even if it contains objects that do not belong to the release")
	flags.Func("keep", "do not delete the objects that a `selector`, KIND[/NAME], chooses; repeatable", addSelector(&f.opts.Keep))
}

// registerRevision adds the flags of operations that make a revision.
func (f *runFlags) registerRevision(flags *pflag.FlagSet, historyMax int) {
	flags.BoolVar(&f.jobs, "wait-for-jobs", false, "with --wait, also wait until Jobs complete")
	flags.BoolVar(&f.cleanUp, "cleanup-on-fail", false, "on failure, delete the objects that were created")
	f.historyMax = flags.Int("history-max", historyMax, "revisions to keep; 0 keeps all")
}

func (f *runFlags) options() action.RunOptions {
	opts := f.opts
	opts.ReadinessPolicy = f.readiness.policy(f.wait)
	if f.rollBack || f.wait != "hookOnly" && f.wait != "false" {
		if opts.Wait = action.WaitReady; f.jobs {
			opts.Wait = action.WaitJobs
		}
	}
	if f.wait == "ordered" {
		if opts.Wait = action.WaitOrdered; f.jobs {
			opts.Wait = action.WaitOrderedJobs
		}
	}
	if f.rollBack {
		opts.OnFailure = action.RollBackOnFailure
	} else if f.cleanUp {
		opts.OnFailure = action.CleanUpOnFailure
	}
	if f.historyMax != nil {
		opts.MaxHistory = cmp.Or(*f.historyMax, -1)
	}
	return opts
}

// writeFlags say how objects are written.
type writeFlags struct {
	opts         action.ApplyOptions
	serverSide   string
	force, yield bool
}

func (f *writeFlags) register(t *tool, cmd *cobra.Command) {
	flags := cmd.Flags()
	// Helm's upgrade and rollback take the word as the next argument; its
	// install, like kubectl, takes the flag alone.
	bare := "true"
	if cmd.Name() == "upgrade" || cmd.Name() == "rollback" {
		bare = ""
	}
	addChoice(flags, &f.serverSide, "server-side", bare, "use server-side apply; auto keeps the method in use", "auto", "true", "false")
	flags.BoolVar(&f.force, "force-conflicts", false, "overwrite fields that conflict with another field manager")
	flags.BoolVar(&f.yield, "yield-conflicts", false, "leave conflicting fields to their field managers, and continue")
	cmd.MarkFlagsMutuallyExclusive("force-conflicts", "yield-conflicts")
	flags.BoolVar(&f.opts.Adopt, "take-ownership", false, "adopt existing objects that do not belong to the release")
	flags.BoolVar(&f.opts.Recreate, "recreate-immutable", false, "delete and create an object whose immutable fields change")
	flags.Func("take-ownership-of", "adopt only the objects that a `selector`, KIND[/NAME], chooses; repeatable", addSelector(&f.opts.AdoptOnly))
	flags.Func("recreate-only", "recreate only the objects that a `selector` chooses; repeatable", addSelector(&f.opts.RecreateOnly))
	flags.BoolVar(&f.opts.ForceReplace, "force-replace", false, "replace changed objects with a PUT, which removes what others have added")
	flags.Func("force-replace-only", "replace only the objects that a `selector` chooses; repeatable", addSelector(&f.opts.ForceReplaceOnly))
	flags.Func("ignore", "leave a field alone once its object exists, as `KIND[/NAME]:PATH`; repeatable; none drops a release's rules", f.addIgnoredPath)
	flags.Func("ignore-manager", "leave alone the fields of a field manager, as `KIND[/NAME]:MANAGER`; repeatable", f.addIgnoredManager)
	t.registerFieldManager(flags)
}

func addSelector(to *[]apply.Selector) func(string) error {
	return func(text string) error {
		selector, err := apply.ParseSelector(text)
		*to = append(*to, selector)
		return err
	}
}

func (f *writeFlags) addIgnoredPath(text string) error {
	if text == "none" {
		f.opts.Ignore = []apply.IgnoreRule{}
		return nil
	}
	objects, path, _ := strings.Cut(text, ":")
	return f.addRule(objects, apply.IgnoreRule{Path: path})
}

func (f *writeFlags) addIgnoredManager(text string) error {
	objects, manager, _ := strings.Cut(text, ":")
	return f.addRule(objects, apply.IgnoreRule{Manager: manager})
}

func (f *writeFlags) addRule(objects string, rule apply.IgnoreRule) (err error) {
	if rule == (apply.IgnoreRule{}) {
		return errors.New("expected a selector, a colon and what to ignore, as in Deployment:spec.replicas")
	}
	if rule.Selector, err = apply.ParseSelector(objects); err != nil {
		return err
	}
	f.opts.Ignore = append(f.opts.Ignore, rule)
	return rule.Validate()
}

func (t *tool) registerFieldManager(flags *pflag.FlagSet) {
	flags.StringVar(&t.fieldManager, "field-manager", "", `name that owns the written fields (default "helm")`)
}

// registerColor declares --color, whose default comes from the environment.
func (t *tool) registerColor(flags *pflag.FlagSet) {
	addChoice(flags, &t.color, "color", "", "when to colour a diff", "auto", "always", "never")
	if mode := t.getenv("HELM_COLOR"); t.getenv("NO_COLOR") != "" || mode == "never" {
		t.color = "never"
	} else if mode == "always" {
		t.color = mode
	}
}

// registerRelease adds the flags that only a release has.
func (f *writeFlags) registerRelease(t *tool, cmd *cobra.Command) {
	f.register(t, cmd)
	cmd.Flags().BoolVar(&f.opts.NoPreflight, "no-preflight", false, "skip the server's dry run before the first write")
	cmd.Flags().BoolVar(&f.opts.Always, "apply-all", false, "also dry-run the objects that look unchanged")
}

func (f *writeFlags) options() action.ApplyOptions {
	opts := f.opts
	opts.Method = map[string]apply.Method{"true": apply.ServerSide, "false": apply.ClientSide}[f.serverSide]
	if f.force {
		opts.OnConflict = apply.ForceAll
	} else if f.yield {
		opts.OnConflict = apply.YieldAll
	}
	return opts
}

// previewFlags turn an operation into a plan that is not executed.
type previewFlags struct {
	dryRun   string
	savePlan string
}

func (f *previewFlags) register(flags *pflag.FlagSet) {
	addChoice(flags, &f.dryRun, "dry-run", "client", "change nothing; server has the cluster check each object", "none", "client", "server", "true", "false")
	f.registerSave(flags)
}

func (f *previewFlags) registerSave(flags *pflag.FlagSet) {
	flags.StringVar(&f.savePlan, "save-plan", "", "change nothing, and write the plan, secrets included, to a `file` for execute")
}

func (f *previewFlags) wanted() bool { return f.savePlan != "" || f.dryRun == "server" || f.local() }

// local reports a dry run in which the server checks nothing.
func (f *previewFlags) local() bool {
	return f.savePlan == "" && (f.dryRun == "client" || f.dryRun == "true")
}
