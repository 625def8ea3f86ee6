package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/deps"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

// chartFlags say which chart a SOURCE argument means, and how to get it.
type chartFlags struct {
	accessFlags
	verifyFlags
	version, repository string
	devel               bool
	fetchDependencies   bool
	load                chart.LoadOptions
}

// register declares the flags of commands that render a chart.
func (f *chartFlags) register(flags *pflag.FlagSet) {
	f.registerLocation(flags)
	registerLoad(flags, &f.load)
	flags.BoolVar(&f.fetchDependencies, "dependency-update", false, "fetch missing dependencies, in memory")
}

func (f *chartFlags) registerLocation(flags *pflag.FlagSet) {
	f.accessFlags.register(flags)
	f.verifyFlags.register(flags)
	flags.StringVar(&f.version, "version", "", "version or range of the chart (default: the newest)")
	flags.StringVar(&f.repository, "repo", "", "URL of the repository that holds the chart")
	flags.BoolVar(&f.devel, "devel", false, "consider prereleases too, unless --version is given")
	flags.BoolVar(&f.access.PassCredentials, "pass-credentials", false, "also send the credentials to other servers that the index names")
}

func registerLoad(flags *pflag.FlagSet, opts *chart.LoadOptions) {
	flags.BoolVar(&opts.FollowOutsideSymlinks, "follow-symlinks", false, "follow symbolic links that lead out of the chart")
}

func versionRange(version string, devel bool) string {
	if version == "" && devel {
		return ">=0.0.0-0"
	}
	return version
}

// fetchChart gets the chart that ref names, as it was published.
func (t *tool) fetchChart(ctx context.Context, ref string, f *chartFlags, withProvenance bool) (*fetch.Result, error) {
	keyring, err := t.keyring(f.verifyFlags)
	if err != nil {
		return nil, err
	}
	result, err := t.fetcher(f.load).Get(ctx, fetch.Request{
		Ref: ref, Repository: f.repository, Version: versionRange(f.version, f.devel),
		Access: f.access, PlainHTTP: f.plainHTTP, Keyring: keyring, Provenance: withProvenance,
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range result.Warnings {
		t.warnf("%s", warning)
	}
	return result, nil
}

// loadChart turns a directory, archive, URL, repo/name or oci:// reference into
// a chart that is ready to render.
func (t *tool) loadChart(ctx context.Context, ref string, f *chartFlags) (*chart.Chart, error) {
	result, err := t.fetchChart(ctx, ref, f, false)
	if err != nil {
		return nil, err
	}
	if !f.fetchDependencies {
		return result.Chart, nil
	}
	opts, err := t.dependencyOptions(f.accessFlags, f.verifyFlags, f.load)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(result.Source); err == nil && info.IsDir() {
		opts.Dir = result.Source
	} else {
		opts.Access = opts.Access.Anonymous() // the credentials were for the chart's own server
	}
	return deps.Resolve(ctx, result.Chart, opts)
}

// valuesFlags are -f and the --set family.
type valuesFlags struct {
	values.Flags
}

func (f *valuesFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVarP(&f.Files, "values", "f", nil, "values from a YAML file, a URL, or - for stdin (repeatable)")
	f.registerSet(flags)
}

// registerSet leaves out -f, for a command that gives it another meaning.
func (f *valuesFlags) registerSet(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.Set, "set", nil, "set values: a.b=1,c=x (repeatable)")
	flags.StringArrayVar(&f.SetString, "set-string", nil, "like --set, but every value is a string")
	flags.StringArrayVar(&f.SetJSON, "set-json", nil, "set values from JSON: a={\"b\":1}, or one whole object")
	flags.StringArrayVar(&f.SetFile, "set-file", nil, "set values to the content of files: a=path")
	flags.StringArrayVar(&f.SetLiteral, "set-literal", nil, "set one value to the rest of the argument, verbatim")
}

// loadValues reads the files and applies the flags.
func (t *tool) loadValues(ctx context.Context, f *valuesFlags) (values.Values, error) {
	flags := f.Flags
	// A file's name appears in errors and origins, so a URL goes by one without
	// its credentials.
	urls := map[string]string{}
	flags.Files = nil
	for _, name := range f.Files {
		shown := remote.Redact(name)
		for urls[shown] != "" && urls[shown] != name {
			shown += "'"
		}
		urls[shown] = name
		flags.Files = append(flags.Files, shown)
	}
	stdinRead := false
	flags.ReadFile = func(name string) ([]byte, error) {
		if full, ok := urls[name]; ok {
			name = full
		}
		switch {
		case strings.TrimSpace(name) == "-":
			if stdinRead {
				return nil, errors.New("stdin can be read only once")
			}
			stdinRead = true
			return t.readStdin(ctx)
		case strings.HasPrefix(name, "http://"), strings.HasPrefix(name, "https://"):
			return t.fetcher(chart.LoadOptions{}).ReadURL(ctx, name, remote.Access{})
		}
		return os.ReadFile(name)
	}
	return flags.Values()
}

// readStdin reads to the end of the input, or until a signal cancels the run.
func (t *tool) readStdin(ctx context.Context) ([]byte, error) {
	return interruptible(ctx, func() ([]byte, error) { return io.ReadAll(t.stdin) })
}

// interruptible abandons a blocked read; the process is about to end.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
