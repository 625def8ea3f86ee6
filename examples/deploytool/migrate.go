package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairlead-sdk/fairlead/action/migrate"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/helm2"
)

type migrateFlags struct {
	tiller      helm2.Options
	storage     string
	home        string
	dryRun, yes bool
}

func (f *migrateFlags) register(flags *pflag.FlagSet, getenv func(string) string) {
	flags.StringVarP(&f.tiller.Namespace, "tiller-namespace", "t", cmp.Or(getenv("TILLER_NAMESPACE"), "kube-system"), "namespace of Tiller and its records")
	flags.StringVar(&f.tiller.Owner, "tiller-owner", "TILLER", "value of the OWNER label on Tiller's records")
	flags.StringVar(&f.storage, "release-storage", "", "look only in configmaps or in secrets")
	flags.StringVar(&f.home, "helm2-home", cmp.Or(getenv("HELM_V2_HOME"), getenv("HELM_HOME")), "Helm 2's home directory (default ~/.helm)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "only list the steps")
	flags.BoolVarP(&f.yes, "yes", "y", false, "delete without asking")
}

func (f *migrateFlags) tillerOptions() helm2.Options {
	opts := f.tiller
	opts.Kind = cmp.Or(map[string]helm2.Kind{"configmaps": helm2.ConfigMap, "secrets": helm2.Secret}[f.storage], helm2.Kind(f.storage))
	return opts
}

func (t *tool) migrateCommand() *cobra.Command {
	f := new(migrateFlags)
	cmd := group("migrate", "Move releases and settings from Helm 2",
		t.migrateListCommand(f), t.migrateConvertCommand(f), t.migrateConfigCommand(f), t.migrateCleanupCommand(f))
	f.register(cmd.PersistentFlags(), t.getenv)
	return cmd
}

func (t *tool) migrator(ctx context.Context, f *migrateFlags) (*migrate.Migrator, error) {
	client, err := t.client(ctx)
	if err != nil {
		return nil, err
	}
	if _, ok := client.Store().(*storage.Memory); ok {
		return nil, errors.New("HELM_DRIVER is memory, which would lose the converted releases")
	}
	cfg, err := t.settings.Config()
	if err != nil {
		return nil, err
	}
	return migrate.New(cfg, migrate.Options{Tiller: f.tillerOptions(), Store: client.Store(), FieldManager: t.fieldManager})
}

func (t *tool) migratePaths(f *migrateFlags) migrate.Paths {
	paths := migrate.Paths{From: f.home, RepositoryFile: t.paths.RepositoryFile, StarterDir: t.paths.StarterDir, PluginDir: t.getenv("HELM_PLUGINS")}
	if home := cmp.Or(t.getenv("HOME"), t.getenv("USERPROFILE")); paths.From == "" && home != "" {
		paths.From = filepath.Join(home, ".helm")
	}
	if paths.PluginDir == "" && paths.StarterDir != "" {
		paths.PluginDir = filepath.Join(filepath.Dir(paths.StarterDir), "plugins")
	}
	return paths
}

// printSteps shows what was done even if err says that not all was.
func (t *tool) printSteps(dryRun bool, steps []migrate.Step, err error) error {
	for _, step := range steps {
		switch {
		case step.Action == migrate.Leave:
			t.warnf("left %s: %s", step.Subject, step.Reason)
		case dryRun:
			t.sayf("would %s", step)
		default:
			t.sayf("%s", step)
		}
	}
	if len(steps) == 0 && err == nil {
		t.sayf("Nothing to do.")
	}
	return err
}

func (t *tool) migrateListCommand(f *migrateFlags) *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List Tiller's records",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := t.settings.Config()
			if err != nil {
				return err
			}
			store, err := helm2.New(cfg, f.tillerOptions())
			if err != nil {
				return err
			}
			records, err := store.List(cmd.Context())
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "REVISION", "STATUS", "STORED IN"}}
			for _, r := range records {
				rows = append(rows, []string{r.Release, strconv.Itoa(r.Revision), string(r.Status), r.String()})
			}
			return t.print(format, append([]helm2.Record{}, records...), func() error { return t.table(rows) })
		},
	}
	format.register(cmd.Flags())
	return cmd
}

func (t *tool) migrateConvertCommand(f *migrateFlags) *cobra.Command {
	var opts migrate.ConvertOptions
	var all bool
	cmd := &cobra.Command{
		Use:   "convert NAME | --all",
		Short: "Convert releases, and add ownership metadata to their live objects",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if all == (len(args) == 1) {
				return errors.New("give either a release name or --all")
			}
			m, err := t.migrator(cmd.Context(), f)
			if err != nil {
				return err
			}
			opts.DryRun = f.dryRun
			var steps []migrate.Step
			if all {
				steps, err = m.ConvertAll(cmd.Context(), opts)
			} else {
				steps, err = m.Convert(cmd.Context(), args[0], opts)
			}
			return t.printSteps(f.dryRun, steps, err)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&all, "all", false, "convert every release")
	flags.IntVar(&opts.MaxRevisions, "release-versions-max", 0, "convert only this many of the newest revisions (default: all)")
	flags.BoolVar(&opts.DeleteRecords, "delete-v2-releases", false, "delete the Helm 2 records once converted")
	flags.StringVar(&t.fieldManager, "field-manager", "", `name under which the releases will be upgraded (default "helm")`)
	return cmd
}

func (t *tool) migrateConfigCommand(f *migrateFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "config",
		Short: "Copy repositories, starters and plugins, overwriting nothing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			steps, err := migrate.CopyConfig(cmd.Context(), t.migratePaths(f), migrate.ConfigOptions{DryRun: f.dryRun})
			return t.printSteps(f.dryRun, steps, err)
		},
	}
}

func (t *tool) migrateCleanupCommand(f *migrateFlags) *cobra.Command {
	var opts migrate.CleanupOptions
	var home bool
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Delete converted releases' old records, then Tiller and Helm 2's home",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if opts.Records = opts.Records || opts.Name != ""; !opts.Records && !opts.Tiller && !home {
				opts.Records, opts.Tiller, home = true, true, t.migratePaths(f).From != ""
			}
			if paths := t.migratePaths(f); home {
				opts.Home = &paths
			}
			m, err := t.migrator(ctx, f)
			if err != nil {
				return err
			}
			if f.dryRun || !f.yes {
				opts.DryRun = true
				steps, err := m.Cleanup(ctx, opts)
				if err := t.printSteps(true, steps, err); err != nil || f.dryRun || len(steps) == 0 {
					return err
				}
				if err := t.confirm(ctx); err != nil {
					return err
				}
			}
			opts.DryRun = false
			steps, err := m.Cleanup(ctx, opts)
			return t.printSteps(false, steps, err)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Name, "name", "", "delete only this release's records")
	flags.BoolVar(&opts.Records, "release-cleanup", false, "delete records (default: records, Tiller and home)")
	flags.BoolVar(&opts.Tiller, "tiller-cleanup", false, "delete Tiller")
	flags.BoolVar(&home, "config-cleanup", false, "delete Helm 2's home")
	return cmd
}

func (t *tool) confirm(ctx context.Context) error {
	fmt.Fprint(t.stderr, "Go ahead? [y/N] ")
	line, _ := interruptible(ctx, func() ([]byte, error) { return bufio.NewReader(t.stdin).ReadBytes('\n') }) // no answer is a no
	if answer := strings.ToLower(strings.TrimSpace(string(line))); answer != "y" && answer != "yes" {
		fmt.Fprintln(t.stderr)
		return errors.New("nothing was deleted; confirm, or use --yes")
	}
	return nil
}
