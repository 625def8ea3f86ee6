package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/deps"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

func (t *tool) dependencyCommand() *cobra.Command {
	update := t.fillCommand("update", "Fetch the newest dependencies in range, and write Chart.lock", deps.Update)
	update.Aliases = []string{"up"}
	build := t.fillCommand("build", "Fetch the dependencies that Chart.lock names", deps.Build)
	cmd := group("dependency", "Manage a chart's dependencies", update, build, t.dependencyListCommand())
	cmd.Aliases = []string{"dep", "dependencies"}
	return cmd
}

func (t *tool) dependencyOptions(access accessFlags, verify verifyFlags, load chart.LoadOptions) (deps.Options, error) {
	keyring, err := t.keyring(verify)
	return deps.Options{
		Client: t.fetcher(load), Access: access.access, PlainHTTP: access.plainHTTP, Keyring: keyring, Load: load,
		OnWarning: func(warning string) { t.warnf("%s", warning) },
	}, err
}

func chartPath(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}

func (t *tool) fillCommand(name, short string, fill func(context.Context, string, deps.Options) (*deps.Result, error)) *cobra.Command {
	var access accessFlags
	var verify verifyFlags
	var load chart.LoadOptions
	var skipRefresh bool
	cmd := &cobra.Command{
		Use:   name + " [CHART]",
		Short: short,
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := t.dependencyOptions(access, verify, load)
			if err != nil {
				return err
			}
			opts.SkipRefresh = skipRefresh
			result, err := fill(cmd.Context(), chartPath(args), opts)
			if err != nil {
				return err
			}
			for _, file := range result.Saved {
				t.sayf("Saved charts/%s", file)
			}
			for _, file := range result.Removed {
				t.sayf("Removed charts/%s", file)
			}
			return nil
		},
	}
	access.register(cmd.Flags())
	verify.register(cmd.Flags())
	registerLoad(cmd.Flags(), &load)
	cmd.Flags().BoolVar(&skipRefresh, "skip-refresh", false, "use the saved repository indexes where possible")
	return cmd
}

func (t *tool) dependencyListCommand() *cobra.Command {
	var width uint
	cmd := &cobra.Command{
		Use:     "list [CHART]",
		Aliases: []string{"ls"},
		Short:   "Compare the declared dependencies with charts/",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			list, err := deps.List(chartPath(args), chart.LoadOptions{})
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "VERSION", "REPOSITORY", "STATUS"}}
			for _, s := range list {
				d := s.Dependency
				rows = append(rows, []string{d.Name, d.Version, shorten(remote.Redact(d.Repository), width), string(s.State)})
			}
			return t.table(rows)
		},
	}
	cmd.Flags().UintVar(&width, "max-col-width", 80, "longest repository to print in full; 0 for no limit")
	return cmd
}
