package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
)

// reportFlags say how differences are shown. The zero value is masked text.
type reportFlags struct {
	format            string
	showSecrets, full bool
}

func (f *reportFlags) register(flags *pflag.FlagSet) {
	f.format = "text"
	flags.VarP(choice{&f.format, []string{"text", "markdown", "html", "json", "yaml"}}, "output", "o", "output format: text, markdown, html, json or yaml")
	flags.BoolVar(&f.showSecrets, "show-secrets", false, "show the values of Secrets")
	flags.BoolVar(&f.full, "full", false, "leave nothing out: show new objects whole, and each object by itself")
}

// printReport writes r, or for JSON and YAML the data that it was made from.
func (t *tool) printReport(f reportFlags, r *report.Report, data any) error {
	if f.full {
		r = r.Full()
	}
	switch f.format {
	case "markdown":
		return r.WriteMarkdown(t.stdout, report.MarkdownOptions{})
	case "html":
		return r.WriteHTML(t.stdout)
	}
	return t.print(outputFormat(f.format), data, func() error {
		color := t.color == "always" || t.color == "auto" && isTerminal(t.stdout) && t.getenv("TERM") != "dumb"
		return r.WriteText(t.stdout, report.TextOptions{Color: color})
	})
}

// showPlan prints a plan, even one that err says cannot be executed, and saves
// it if a path is given.
func (t *tool) showPlan(plan *action.Plan, err error, f reportFlags, savePath string) error {
	if plan == nil {
		return err
	}
	shown := plan
	if f.showSecrets {
		shown = plan.WithSecrets()
	}
	if err := errors.Join(t.printReport(f, report.Plan(shown), shown), err); err != nil || savePath == "" {
		return err
	}
	var saved bytes.Buffer
	if err := plan.Save(&saved); err != nil {
		return err
	}
	return t.savePlan(savePath, saved.Bytes())
}

func (t *tool) savePlan(savePath string, saved []byte) error {
	if err := writePrivate(savePath, saved); err != nil {
		return fmt.Errorf("saving the plan: %w", err)
	}
	fmt.Fprintf(t.stderr, "Saved the plan to %s. It holds the release's secrets.\n", printable(savePath))
	return nil
}

// writePrivate replaces a file by one that only its owner can read.
func writePrivate(path string, data []byte) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".plan-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func differs(different bool, err error) error {
	if err == nil && different {
		return errDifferent
	}
	return err
}

func (t *tool) diffCommand() *cobra.Command {
	var (
		deploy  deployFlags
		preview previewFlags
		show    reportFlags
		plain   plainFiles
	)
	cmd := &cobra.Command{
		Use:   "diff (NAME SOURCE | -f PATH | -k DIR)",
		Short: "Show what upgrade --install, or apply, would change; exit 2 if anything",
		Long: "With NAME and SOURCE, show what upgrade --install would change; -f names values.\n" +
			"Without them, show what apply would change; -f names manifests.\nExit with 2 if there is a difference.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if plain.files = deploy.source.values.Files; len(args) == 0 && len(plain.files)+len(plain.kustomizations) > 0 {
				if preview.savePlan != "" {
					return errors.New("--save-plan needs a release: give NAME and SOURCE")
				}
				return differs(t.diffFiles(cmd.Context(), plain, deploy.write, show))
			}
			if len(args) != 2 || len(plain.kustomizations) > 0 {
				return errors.New("diff takes NAME and SOURCE, or else -f or -k")
			}
			source, opts, err := deploy.load(cmd, t, args[1])
			if err != nil {
				return err
			}
			client, key, err := t.connect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			plan, err := client.PlanDeploy(cmd.Context(), key, source, opts)
			return differs(!plan.Empty(), t.showPlan(plan, err, show, preview.savePlan))
		},
	}
	deploy.register(t, cmd)
	preview.registerSave(cmd.Flags())
	show.register(cmd.Flags())
	cmd.Flags().BoolVar(&deploy.opts.Explain, "explain", false, "say which value or template line changes each field")
	plain.register(cmd.Flags())
	return cmd
}

func (t *tool) executeCommand() *cobra.Command {
	var (
		show   reportFlags
		dryRun bool
	)
	cmd := &cobra.Command{
		Use:   "execute PLAN",
		Short: "Execute a plan written by --save-plan, unless the release or its objects have changed since",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			plan, err := action.ReadPlan(file)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if cmd.Flags().Changed("namespace") && t.settings.Namespace != plan.Key.Namespace {
				return fmt.Errorf("the plan is for the release %s, not for the namespace %s", plan.Key, t.settings.Namespace)
			}
			if dryRun {
				return t.showPlan(plan, nil, show, "")
			}
			client, err := t.client(cmd.Context())
			if err != nil {
				return err
			}
			return t.finish(client.Execute(cmd.Context(), plan, action.ExecuteOptions{OnEvent: t.newProgress().show}))
		},
	}
	show.register(cmd.Flags())
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the plan; needs no cluster")
	t.registerFieldManager(cmd.Flags())
	return cmd
}
