package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
)

type compareFlags struct {
	source      sourceFlags
	fromValues  valuesFlags
	fromVersion string
	opts        action.CompareOptions
}

func (t *tool) compareCommand() *cobra.Command {
	var (
		f    compareFlags
		show reportFlags
	)
	cmd := &cobra.Command{
		Use:   "compare NAME (REVISION REVISION | SOURCE SOURCE)",
		Short: "Show how two revisions, or two sources, differ; exit 2 if they do",
		Long: "Compare two revisions of a release, of which 0 is the newest, or else two sources with no cluster.\n" +
			"Both sources get the same values and version, unless a --from flag gives the first its own.",
		Args: cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			plan, err := f.compare(cmd.Context(), t, args[0], args[1], args[2])
			if err != nil {
				return err
			}
			if show.showSecrets {
				plan = plan.WithSecrets()
			}
			return differs(!plan.Empty(), t.printReport(show, report.Plan(plan), plan))
		},
	}
	flags := cmd.Flags()
	f.source.register(flags)
	show.register(flags)
	flags.StringSliceVar(&f.fromValues.Files, "from-values", nil, "a values file for the first source (repeatable)")
	flags.StringArrayVar(&f.fromValues.Set, "from-set", nil, "values for the first source, as with --set")
	flags.StringVar(&f.fromVersion, "from-version", "", "version of the first chart")
	flags.StringSliceVar(&f.opts.Input.Sensitive, "sensitive", nil, "paths of values to mask like those of a Secret")
	flags.BoolVar(&f.opts.Explain, "explain", false, "say which value or template line changes each field of a source")
	return cmd
}

func (f *compareFlags) compare(ctx context.Context, t *tool, name, from, to string) (*action.Plan, error) {
	first, errFirst := strconv.Atoi(from)
	second, errSecond := strconv.Atoi(to)
	if (errFirst == nil) != (errSecond == nil) {
		return nil, errors.New("compare takes two revisions or two sources; diff compares a release with a source")
	} else if errFirst != nil {
		return f.compareSources(ctx, t, name, from, to)
	}
	client, key, err := t.connect(ctx, name)
	if err != nil {
		return nil, err
	}
	return client.CompareRevisions(ctx, key, first, second)
}

func (f *compareFlags) compareSources(ctx context.Context, t *tool, name, from, to string) (*action.Plan, error) {
	key, err := t.releaseKey(name)
	if err != nil {
		return nil, err
	}
	var before, after action.Version
	if after.Source, after.Values, err = f.source.load(ctx, t, to); err != nil {
		return nil, err
	}
	earlier := f.source
	if earlier.values = f.fromValues; f.fromVersion != "" {
		earlier.chart.version = f.fromVersion
	}
	if before.Source, before.Values, err = earlier.load(ctx, t, from); err != nil {
		return nil, err
	}
	if len(f.fromValues.Files)+len(f.fromValues.Set) == 0 {
		before.Values = after.Values
	}
	f.opts.Input.Name, f.opts.Input.Namespace, f.opts.Input.OwnCRDs = key.Name, key.Namespace, true
	return action.CompareSources(ctx, before, after, f.opts)
}
