package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// ChartOptions configure the rendering of a chart.
type ChartOptions struct {
	// Funcs add to, or replace, the template functions, under the rules of
	// text/template. They may be called concurrently, and must not change their
	// arguments. A panic in one becomes an error.
	Funcs  map[string]any
	Limits Limits
	// SkipSchema turns off the check against values.schema.json.
	SkipSchema bool
	Schema     chart.SchemaOptions
	// SubchartNotes adds the notes of subcharts to the chart's own.
	SubchartNotes bool
	// EnableDNS lets getHostByName query DNS. Otherwise it returns nothing.
	EnableDNS bool
	// Lenient lets templates go on past fail and required, which then give an
	// empty string; see [Result.Rejections]. Such a result is for checking a
	// chart, not for deploying it.
	Lenient bool
	// ChartDigest, if set, is used in place of the chart's own digest to compute the
	// source's. It lets a chart that was rebuilt from a release record count as unchanged.
	ChartDigest string
}

// Chart returns a source that renders c. Templates are parsed when first
// needed, and only once, so keep the source to render the chart again.
func Chart(c *chart.Chart, opts ChartOptions) Source {
	opts.Funcs = maps.Clone(opts.Funcs)
	s := &chartSource{chart: c, opts: opts}
	s.templates = sync.OnceValues(func() (*templateCache, error) {
		e, err := engine.New(engine.Options{Funcs: opts.Funcs, Limits: engine.Limits(opts.Limits), EnableDNS: opts.EnableDNS, Lenient: opts.Lenient})
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalidInput, err)
		}
		return newTemplateCache(e), nil
	})
	return s
}

type chartSource struct {
	chart     *chart.Chart
	opts      ChartOptions
	templates func() (*templateCache, error)
	crds      crdCache
}

func (s *chartSource) Digest() string {
	if s.chart == nil || len(s.opts.Funcs) > 0 || s.opts.EnableDNS || s.opts.Lenient {
		return ""
	}
	// The version stands for the rules of rendering.
	return fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Appendln(nil, helmVersion, cmp.Or(s.opts.ChartDigest, s.chart.Digest()), s.opts.SubchartNotes)))
}

// ChartSource returns the source, made by [Chart], whose templates gave the result,
// and its options. The source is nil if the result is not that of a chart.
func (r *Result) ChartSource() (Source, ChartOptions) {
	if r == nil || r.rendering == nil {
		return nil, ChartOptions{}
	}
	opts := r.rendering.source.opts
	opts.Funcs = maps.Clone(opts.Funcs)
	return r.rendering.source, opts
}

func (s *chartSource) Render(ctx context.Context, in Input) (*Result, error) {
	return renderAndParse(ctx, s, in)
}

func (s *chartSource) renderText(ctx context.Context, in Input) (*unparsed, error) {
	r, err := s.prepare(ctx, in.withDefaults())
	if err != nil {
		return nil, err
	}
	if err := r.execute(ctx); err != nil {
		return nil, err
	}
	result := &Result{
		Chart:     r.resolved,
		Notes:     r.notes(s.opts.SubchartNotes),
		Warnings:  append([]string(nil), r.templates.warnings...),
		APIsAsked: r.asked,
		crds:      &s.crds,
		rendering: r,
	}
	if r.resolved.Metadata.Deprecated {
		result.Warnings = append(result.Warnings, fmt.Sprintf("chart %s is deprecated", r.resolved.Metadata.Name))
	}
	eachChart(r.resolved, func(c *chart.Resolved) { result.Warnings = append(result.Warnings, c.Warnings...) })
	budget := &parseBudget{limits: r.engine.Limits()}
	u := &unparsed{result: result, output: r.rawOutput, budget: func(int) *parseBudget { return budget }}
	if u.docs, err = r.documents(budget); err != nil {
		return nil, u.withOutput(err)
	}
	return u, nil
}

// prepare does all that comes before the templates run.
func (s *chartSource) prepare(ctx context.Context, in Input) (*rendering, error) {
	if s.chart == nil {
		return nil, fmt.Errorf("%w: the chart is nil", ErrInvalidInput)
	}
	cache, err := s.templates()
	if err != nil {
		return nil, err
	}
	r := &rendering{source: s, engine: cache.engine, input: in}
	if r.resolved, err = s.chart.Resolve(in.Values); err != nil {
		return nil, err
	}
	if m := r.resolved.Metadata; m.Type == chart.TypeLibrary {
		return nil, fmt.Errorf("chart %s: %w", m.Name, ErrLibraryChart)
	}
	var crds []Object
	if in.OwnCRDs {
		if crds, err = s.crds.objects(r.resolved); err != nil {
			return nil, err
		}
	}
	if r.capabilities, err = in.Capabilities.forTemplates(crds); err != nil {
		return nil, err
	}
	if err := s.chart.CheckKubeVersion(r.capabilities.KubeVersion.Version); err != nil {
		return nil, err
	}
	var schemaErr, parseErr error
	err = parallel.All(ctx, func() error {
		if !s.opts.SkipSchema {
			schemaErr = r.resolved.Validate(ctx, s.opts.Schema)
		}
		return nil
	}, func() error {
		r.templates, parseErr = cache.load(ctx, r.resolved)
		return nil
	})
	return r, cmp.Or(err, schemaErr, parseErr)
}
