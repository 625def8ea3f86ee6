// Package lint checks a chart, or another source, without a cluster: its
// metadata, values and templates, and the objects that they produce.
//
// What is wrong with the source comes back as findings. An error means that the
// check itself could not be done: an argument is unusable, a path cannot be
// read, or the context has ended.
package lint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/render"
)

// Options configure a lint. The zero value checks a chart with its own values.
type Options struct {
	// Input is what the source is rendered for. Its Capabilities.KubeVersion
	// is the target of the API checks. Without one, the default version stands
	// in, and what only some clusters refuse is a warning instead of an error.
	// Its APIVersions default to the built-in ones that the target serves.
	Input render.Input
	// Render configures the rendering of a chart. Lenient is implied.
	Render render.ChartOptions
	// Load bounds what [Path] loads.
	Load chart.LoadOptions
	// Subcharts also checks the metadata and files of every subchart, and
	// renders the disabled ones. Enabled ones are always rendered and checked.
	Subcharts bool
}

// Path checks a chart's directory or archive. A chart that does not load gives
// a finding.
func Path(ctx context.Context, name string, opts Options) (*Report, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	c, err := chart.LoadPath(name, opts.Load)
	if errors.Is(err, fs.ErrPermission) {
		return nil, err
	} else if err == nil {
		return Chart(ctx, c, opts)
	}
	f := Finding{Severity: Error, Rule: RuleLoad, File: name, Message: err.Error()}
	if bad, ok := errors.AsType[*chart.FileError](err); ok && info.IsDir() {
		f.File, f.Line, f.Message = filepath.Join(name, bad.File), bad.Line, bad.Err.Error()
	}
	return newReport([]Finding{f}), nil
}

// Chart checks a chart under every rule.
func Chart(ctx context.Context, c *chart.Chart, opts Options) (*Report, error) {
	if c == nil || c.Metadata().Name == "" {
		return nil, fmt.Errorf("%w: the chart is nil or was never loaded", render.ErrInvalidInput)
	}
	l, err := newLinter(opts)
	if err != nil {
		return nil, err
	}
	return parallel.Detach(ctx, func() (*Report, error) {
		l.checkFiles(c, c.Metadata().Name)
		resolved := l.checkRendering(ctx, c)
		if opts.Subcharts && resolved != nil {
			l.checkSubcharts(ctx, c, resolved, resolved.Path())
		}
		return l.report(ctx)
	})
}

// Source checks what any source renders, such as plain manifests: its errors,
// warnings and objects. For a chart, [Chart] checks more.
func Source(ctx context.Context, source render.Source, opts Options) (*Report, error) {
	if source == nil {
		return nil, fmt.Errorf("%w: the source is nil", render.ErrInvalidInput)
	}
	l, err := newLinter(opts)
	if err != nil {
		return nil, err
	}
	if result, err := source.Render(ctx, l.opts.Input); err != nil {
		l.addError(err, "")
	} else {
		l.checkResult(ctx, result)
	}
	return l.report(ctx)
}

type linter struct {
	opts        Options
	kubeVersion string
	minor       int
	// onTarget is the severity of what the target version refuses.
	onTarget Severity
	// derived says that the values are what a parent gives its subchart.
	derived bool

	findings []Finding
	err      error // the first that is no fault of the source
}

func newLinter(opts Options) (*linter, error) {
	l := &linter{opts: opts, kubeVersion: opts.Input.Capabilities.KubeVersion, onTarget: Error}
	if l.kubeVersion == "" {
		l.kubeVersion, l.onTarget = render.DefaultCapabilities().KubeVersion, Warning
	}
	if _, err := fmt.Sscanf(strings.TrimPrefix(l.kubeVersion, "v"), "1.%d", &l.minor); err != nil {
		return nil, fmt.Errorf("%w: %q is not a Kubernetes version such as 1.34.3", render.ErrInvalidInput, l.kubeVersion)
	}
	if capabilities := &l.opts.Input.Capabilities; len(capabilities.APIVersions) == 0 {
		// A chart that picks its API versions by asking must get true answers.
		capabilities.APIVersions = kinds.Builtins().Served(l.minor)
	}
	return l, nil
}

func (l *linter) add(f Finding) { l.findings = append(l.findings, f) }

func (l *linter) report(ctx context.Context) (*Report, error) {
	if err := cmp.Or(ctx.Err(), l.err); err != nil {
		return nil, err
	}
	return newReport(l.findings), nil
}
