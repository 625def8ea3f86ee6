package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/render/lint"
)

type lintFlags struct {
	opts          lint.Options
	values        valuesFlags
	strict, quiet bool
	format        outputFormat
}

// linted is the outcome for one path.
type linted struct {
	Path     string         `json:"path"`
	Failed   bool           `json:"failed"`
	Findings []lint.Finding `json:"findings"`
}

func (t *tool) lintCommand() *cobra.Command {
	var f lintFlags
	cmd := &cobra.Command{
		Use:   "lint [PATH...]",
		Short: "Check charts, and values for them, without a cluster",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				paths = []string{"."}
			}
			return t.lint(cmd.Context(), paths, &f)
		},
	}
	flags := cmd.Flags()
	f.values.register(flags)
	f.format.register(flags)
	registerLoad(flags, &f.opts.Load)
	flags.BoolVar(&f.strict, "strict", false, "fail on warnings too")
	flags.BoolVar(&f.quiet, "quiet", false, "print only warnings and errors")
	flags.BoolVar(&f.opts.Subcharts, "with-subcharts", false, "check the files of subcharts too, and render the disabled ones")
	flags.BoolVar(&f.opts.Render.SkipSchema, "skip-schema-validation", false, "do not check the values against the chart's schema")
	flags.StringVar(&f.opts.Input.Capabilities.KubeVersion, "kube-version", "", "Kubernetes version to render for; APIs that it has removed are errors")
	return cmd
}

func (t *tool) lint(ctx context.Context, paths []string, f *lintFlags) (err error) {
	if f.opts.Input.Values, err = t.loadValues(ctx, &f.values); err != nil {
		return err
	}
	if f.opts.Input.Namespace, err = t.settings.ReleaseNamespace(); err != nil {
		f.opts.Input.Namespace = "default" // a broken kubeconfig does not matter here
	}
	var all []linted
	failed := 0
	for _, path := range paths {
		report, err := lint.Path(ctx, path, f.opts)
		if unreadable := (*fs.PathError)(nil); errors.As(err, &unreadable) {
			// The other charts are still checked.
			report = &lint.Report{Findings: []lint.Finding{{Severity: lint.Error, Rule: lint.RuleLoad, File: path, Message: unreadable.Error()}}}
		} else if err != nil {
			return err
		}
		one := linted{path, report.Failed(f.strict), report.Findings}
		if one.Failed {
			failed++
		}
		one.Findings = slices.DeleteFunc(one.Findings, func(found lint.Finding) bool { return f.quiet && found.Severity == lint.Info })
		all = append(all, one)
	}
	summary := fmt.Sprintf("%d chart(s) linted, %d chart(s) failed", len(all), failed)
	err = t.print(f.format, all, func() error {
		for _, one := range all {
			if f.quiet && len(one.Findings) == 0 {
				continue
			}
			t.sayf("==> Linting %s", one.Path)
			for _, found := range one.Findings {
				t.sayf("%s", found)
			}
			t.sayf("")
		}
		if failed == 0 && !f.quiet {
			t.sayf("%s", summary)
		}
		return nil
	})
	if err == nil && failed > 0 {
		return errors.New(summary)
	}
	return err
}
