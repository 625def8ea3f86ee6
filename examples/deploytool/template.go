package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// sourceFlags say what a SOURCE argument renders, and with which values.
type sourceFlags struct {
	chart  chartFlags
	values valuesFlags
	opts   render.ChartOptions
	post   postRenderFlags
	// stored takes the chart from the release's record, in place of a SOURCE.
	stored, assumeComplete bool
}

func (f *sourceFlags) register(flags *pflag.FlagSet) {
	f.chart.register(flags)
	f.values.register(flags)
	f.post.register(flags)
	flags.BoolVar(&f.opts.SkipSchema, "skip-schema-validation", false, "do not check the values against the chart's schema")
	flags.BoolVar(&f.opts.SubchartNotes, "render-subchart-notes", false, "add the notes of subcharts to the chart's own")
	flags.BoolVar(&f.opts.EnableDNS, "enable-dns", false, "let templates look up host names")
}

func (f *sourceFlags) load(ctx context.Context, t *tool, ref string) (render.Source, values.Values, error) {
	vals, err := t.loadValues(ctx, &f.values)
	if err != nil {
		return nil, vals, err
	}
	if f.stored {
		source, err := f.storedChart(t)
		return source, vals, err
	}
	source, err := f.loadSource(ctx, t, ref)
	if err != nil {
		return nil, vals, err
	}
	source, err = f.post.wrap(t, source, f.chart.plainHTTP)
	return source, vals, err
}

func (f *sourceFlags) storedChart(t *tool) (render.Source, error) {
	opts := action.StoredChartOptions{Render: f.opts, AssumeComplete: f.assumeComplete}
	// Wrapping fails only for bad flags, and gives nil back if they ask for nothing.
	wrapped, err := f.post.wrap(t, nil, f.chart.plainHTTP)
	if wrapped != nil {
		opts.PostRender = func(source render.Source) render.Source {
			source, _ = f.post.wrap(t, source, f.chart.plainHTTP) // a nil source is refused
			return source
		}
	}
	return action.StoredChart(opts), err
}

func (f *sourceFlags) loadSource(ctx context.Context, t *tool, ref string) (render.Source, error) {
	if source, isOther, err := t.loadOther(ctx, ref, &f.chart); isOther {
		return source, err
	}
	c, err := t.loadChart(ctx, ref, &f.chart)
	if err != nil {
		return nil, err
	}
	return render.Chart(c, f.opts), nil
}

// offlineFlags describe a cluster that is not asked, unless dryRun is "server".
type offlineFlags struct {
	source      sourceFlags
	kubeVersion string
	apiVersions []string
	isUpgrade   bool
	dryRun      string
}

func (f *offlineFlags) register(flags *pflag.FlagSet) {
	f.source.register(flags)
	flags.StringVar(&f.kubeVersion, "kube-version", "", "Kubernetes version for .Capabilities.KubeVersion")
	flags.StringSliceVarP(&f.apiVersions, "api-versions", "a", nil, "more entries for .Capabilities.APIVersions (repeatable)")
	flags.BoolVar(&f.isUpgrade, "is-upgrade", false, "set .Release.IsUpgrade instead of .Release.IsInstall")
	addChoice(flags, &f.dryRun, "dry-run", "client", "server takes capabilities, lookups and the revision from the cluster", "client", "server", "true")
}

// render takes the arguments [NAME] SOURCE, and prints the warnings.
func (f *offlineFlags) render(ctx context.Context, t *tool, args []string) (*render.Result, error) {
	in := render.Input{Name: "release-name", IsUpgrade: f.isUpgrade}
	if len(args) > 1 {
		in.Name = args[0]
	}
	var err error
	if in.Namespace, err = t.settings.ReleaseNamespace(); err != nil {
		in.Namespace = "default" // a broken kubeconfig does not matter here
	}
	if err := (release.Key{Namespace: in.Namespace, Name: in.Name}).Validate(); err != nil {
		return nil, err
	}
	in.Capabilities.KubeVersion = f.kubeVersion
	in.Capabilities.APIVersions = append(render.DefaultCapabilities().APIVersions, f.apiVersions...)
	var source render.Source
	if source, in.Values, err = f.source.load(ctx, t, args[len(args)-1]); err != nil {
		return nil, err
	}
	result, err := f.renderSource(ctx, t, source, in)
	if err != nil {
		return nil, err
	}
	for _, warning := range result.Warnings {
		t.warnf("%s", warning)
	}
	return result, nil
}

func (f *offlineFlags) renderSource(ctx context.Context, t *tool, source render.Source, in render.Input) (*render.Result, error) {
	if f.dryRun != "server" {
		return source.Render(ctx, in)
	}
	if f.kubeVersion != "" || len(f.apiVersions) > 0 || f.isUpgrade {
		return nil, errors.New("--kube-version, --api-versions and --is-upgrade cannot be used with --dry-run=server, which takes them from the cluster")
	}
	client, key, err := t.connect(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	return client.Template(ctx, key, source, action.DeployOptions{Values: in.Values})
}

func (t *tool) templateCommand() *cobra.Command {
	var (
		offline   offlineFlags
		opts      render.WriteOptions
		outputDir string
		underName bool
	)
	cmd := &cobra.Command{
		Use:   "template [NAME] SOURCE",
		Short: "Render a source without a cluster",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := offline.render(cmd.Context(), t, args)
			if failure := (*render.Error)(nil); t.debug && errors.As(err, &failure) {
				_, _ = io.WriteString(t.stdout, failure.Output()) // the failure to report is the render's
			}
			if err != nil {
				return err
			}
			for i, pattern := range opts.ShowOnly {
				opts.ShowOnly[i] = filepath.ToSlash(pattern)
			}
			if outputDir == "" {
				return result.Write(t.stdout, opts)
			}
			if underName && len(args) > 1 {
				outputDir = filepath.Join(outputDir, args[0])
			} else if underName {
				outputDir = filepath.Join(outputDir, "release-name")
			}
			return t.writeRendered(outputDir, args[len(args)-1], result, opts)
		},
	}
	flags := cmd.Flags()
	offline.register(flags)
	flags.BoolVar(&opts.IncludeCRDs, "include-crds", false, "print the files of crds/ too")
	flags.BoolVar(&opts.SkipTests, "skip-tests", false, "leave out tests")
	flags.BoolVar(&opts.NoHooks, "no-hooks", false, "leave out hooks and tests")
	flags.StringArrayVarP(&opts.ShowOnly, "show-only", "s", nil, "print only the templates that match, such as templates/*.yaml (repeatable)")
	flags.StringVar(&outputDir, "output-dir", "", "write a file per template into this directory; only the owner can read those with a Secret")
	flags.BoolVar(&underName, "release-name", false, "with --output-dir, write below a directory named like the release")
	// Scripts pass install's flags to Helm's template, where these do nothing.
	for _, name := range []string{"create-namespace", "skip-crds"} {
		flags.Bool(name, false, "accepted for compatibility with Helm; has no effect")
	}
	return cmd
}

func (t *tool) writeRendered(dir, source string, result *render.Result, opts render.WriteOptions) error {
	files, err := result.Files(opts)
	if err != nil {
		return err
	}
	for _, f := range files {
		if target := filepath.Join(dir, f.Name); isSourceOf(target, source, f.Name) {
			return fmt.Errorf("--output-dir would overwrite %s, which is part of the source; choose another directory", target)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir) // the names are the chart's, and must not lead out
	if err != nil {
		return err
	}
	defer root.Close()
	for _, f := range files {
		mode := fs.FileMode(0o644)
		if mayHoldSecret(f.Data) {
			mode = 0o600
		}
		_ = root.Remove(f.Name) // a file that is there would keep its mode, and its readers
		if err := errors.Join(root.MkdirAll(path.Dir(f.Name), 0o755), writeNew(root, f.Name, f.Data, mode)); err != nil {
			return fmt.Errorf("writing into %s: %w", dir, err)
		}
		t.sayf("wrote %s", filepath.Join(dir, f.Name))
	}
	return nil
}

// isSourceOf reports whether target is the file that name was rendered from. A
// name is a path in the source, perhaps below the name of a chart.
func isSourceOf(target, source, name string) bool {
	existing, err := os.Stat(target)
	_, below, _ := strings.Cut(name, "/")
	return err == nil && slices.ContainsFunc([]string{"", name, below}, func(path string) bool {
		original, err := os.Stat(filepath.Join(source, path))
		return err == nil && os.SameFile(existing, original)
	})
}

func writeNew(root *os.Root, name string, data []byte, mode fs.FileMode) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// mayHoldSecret is also true for a file that does not parse, as one of crds/ may not.
func mayHoldSecret(file []byte) bool {
	objects, err := render.ParseManifest(string(file), nil)
	return err != nil || slices.ContainsFunc(objects, func(o render.Object) bool { return holdsSecret(o.Object) })
}

// holdsSecret also looks inside an object that wraps others.
func holdsSecret(tree any) bool {
	switch tree := tree.(type) {
	case map[string]any:
		isSecret := tree["kind"] == "Secret" && tree["metadata"] != nil // a reference to one has no metadata
		return isSecret || slices.ContainsFunc(slices.Collect(maps.Values(tree)), holdsSecret)
	case []any:
		return slices.ContainsFunc(tree, holdsSecret)
	}
	return false
}
