package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/render"
)

// plainFiles are the -f and -k arguments of a command that has no release.
type plainFiles struct {
	files, kustomizations []string
	recursive             bool
}

// register leaves out -f, which diff shares with the values.
func (p *plainFiles) register(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&p.kustomizations, "kustomize", "k", nil, "directory with a kustomization")
	flags.BoolVarP(&p.recursive, "recursive", "R", false, "also read the subdirectories of a directory of manifests given with -f")
}

func (p plainFiles) load(ctx context.Context, t *tool, path string, isKustomize bool) (render.Source, error) {
	if isKustomize || p.recursive || path == "-" || !hasSubdirectory(path) {
		return t.loadPlain(ctx, path, isKustomize)
	}
	t.warnf("the subdirectories of %s are read only with -R", path)
	source, err := render.Manifests(topLevel{os.DirFS(path)}, render.ManifestOptions{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return source, nil
}

// objects loads them all. With no release, a hook is an object like any other.
func (p plainFiles) objects(ctx context.Context, t *tool, namespace string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for i, path := range slices.Concat(p.files, p.kustomizations) {
		source, err := p.load(ctx, t, path, i >= len(p.files))
		if err != nil {
			return nil, err
		}
		result, err := source.Render(ctx, render.Input{Name: "apply", Namespace: namespace})
		if err != nil {
			return nil, err
		}
		for _, warning := range result.Warnings {
			t.warnf("%s", warning)
		}
		for _, o := range result.Objects {
			objects = append(objects, o.Unstructured)
		}
		for _, h := range result.Hooks {
			objects = append(objects, h.Unstructured)
		}
	}
	return objects, nil
}

// applyFiles applies or, in a dry run, plans. It returns changes even beside an error.
func (t *tool) applyFiles(ctx context.Context, files plainFiles, write writeFlags, dryRun bool) (*apply.Client, []*apply.Change, error) {
	namespace, err := t.settings.ReleaseNamespace()
	if err != nil {
		return nil, nil, err
	}
	objects, err := files.objects(ctx, t, namespace)
	if err != nil {
		return nil, nil, err
	}
	cfg, err := t.settings.Config()
	if err != nil {
		return nil, nil, err
	}
	client, err := apply.New(cfg, apply.Options{FieldManager: t.fieldManager, Logger: t.logger()})
	if err != nil {
		return nil, nil, err
	}
	how := write.options()
	opts := apply.ApplyOptions{Namespace: namespace, DryRun: dryRun, Adopt: how.Adopt, Recreate: how.Recreate, OnConflict: how.OnConflict,
		AdoptOnly: how.AdoptOnly, RecreateOnly: how.RecreateOnly, Ignore: how.Ignore,
		ForceReplace: how.ForceReplace, ForceReplaceOnly: how.ForceReplaceOnly}
	if how.Method == apply.ServerSide {
		opts.Method = apply.ServerSide
	}
	applied, err := client.Apply(ctx, objects, opts)
	var changes []*apply.Change
	for _, change := range applied {
		if change != nil {
			changes = append(append(changes, change.Claims...), change)
		}
	}
	return client, changes, err
}

func (t *tool) diffFiles(ctx context.Context, files plainFiles, write writeFlags, show reportFlags) (different bool, err error) {
	_, changes, err := t.applyFiles(ctx, files, write, true)
	if len(changes) == 0 && err != nil {
		return false, err
	}
	different = slices.ContainsFunc(changes, func(c *apply.Change) bool { return c.Action != apply.Unchanged })
	if !show.showSecrets {
		changes = report.MaskChanges(changes)
	}
	return different, errors.Join(t.printReport(show, report.Changes(changes, report.ChangesOptions{ShowSecrets: true}), changes), err)
}

var pastTense = map[apply.Action]string{apply.Create: "created", apply.Update: "configured", apply.Recreate: "recreated", apply.Unchanged: "unchanged"}

func (t *tool) applyCommand() *cobra.Command {
	var (
		files      plainFiles
		write      writeFlags
		dryRun     string
		wait, logs bool
		readiness  readinessFlags
		opts       apply.WaitOptions
	)
	cmd := &cobra.Command{
		Use:   "apply (-f PATH | -k DIR)",
		Short: "Apply manifests as kubectl does, with no release",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, changes, err := t.applyFiles(cmd.Context(), files, write, dryRun != "none")
			if err != nil && dryRun != "none" {
				return err
			}
			var stored []*unstructured.Unstructured
			for _, change := range changes {
				line := fmt.Sprint(change.Object, " ", pastTense[change.Action])
				if dryRun != "none" {
					line += " (dry run)"
				}
				t.sayf("%s", line)
				for _, warning := range change.Warnings {
					t.warnf("%s: %s", change.Object, warning)
				}
				stored = append(stored, change.Result)
			}
			if err != nil || !wait || dryRun != "none" {
				return err
			}
			progress := t.newProgress()
			defer progress.show(action.Event{Type: action.EventFinished})
			opts.OnStatus = func(s apply.Status) {
				progress.show(action.Event{Type: action.EventStatus, Status: s, Message: s.String()})
			}
			opts.Policy, opts.OnWarning = readiness.policy(""), func(text string) { progress.show(action.Event{Type: action.EventWarning, Message: text}) }
			if logs {
				opts.OnLog = func(line apply.LogLine) { progress.show(action.Event{Type: action.EventLog, Message: line.String()}) }
			}
			return client.Wait(cmd.Context(), stored, opts)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVarP(&files.files, "filename", "f", nil, "file or directory of manifests")
	files.register(flags)
	cmd.MarkFlagsOneRequired("filename", "kustomize")
	write.register(t, cmd)
	addChoice(flags, &dryRun, "dry-run", "server", "change nothing; both client and server send dry runs to the API server", "none", "client", "server")
	flags.BoolVar(&wait, "wait", false, "wait until the objects are ready")
	readiness.register(flags)
	flags.BoolVar(&logs, "stream-logs", false, "with --wait, print the logs of pods that are not ready")
	flags.BoolVar(&opts.Jobs, "wait-for-jobs", false, "with --wait, also wait until Jobs complete")
	flags.DurationVar(&opts.Timeout, "timeout", 5*time.Minute, "timeout for --wait")
	return cmd
}
