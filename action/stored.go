package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// StoredChartOptions supply what a record cannot hold.
type StoredChartOptions struct {
	// Render must have the template functions that the revision was rendered with,
	// and EnableDNS if that was set. SkipSchema and SubchartNotes are on if they
	// are set here or were set then.
	Render render.ChartOptions
	// PostRender wraps the chart's source in the post-renderers that the revision
	// was rendered with.
	PostRender func(render.Source) render.Source
	// Load limits the size of the chart.
	Load chart.LoadOptions
	// AssumeComplete skips the check that Render and PostRender match the revision's, and
	// accepts a record that Helm wrote as one of a chart without subcharts. A record that
	// refers to subcharts which it lacks is still refused.
	AssumeComplete bool
}

// StoredChart returns a source that stands for the chart in the release's deployed
// revision, or in its newest if none is deployed. Pass it to [Client.Upgrade] or
// [Client.Deploy] to change values without having the chart. If the record and
// opts are not enough to render the chart as before, the operation writes nothing
// and returns a [*StoredChartError].
//
// Only a Client can render the source, so do not wrap it: use opts.PostRender.
func StoredChart(opts StoredChartOptions) render.Source { return storedChart{opts} }

// StoredChartError reports that a revision's chart cannot be rendered from its record.
type StoredChartError struct {
	Key      release.Key
	Revision int
	Missing  Missing
	// Message says what is missing, and what to do about it.
	Message string
}

func (e *StoredChartError) Error() string {
	return fmt.Sprintf("cannot use the chart stored in revision %d of release %s: %s", e.Revision, e.Key, e.Message)
}

// Missing names what a [StoredChart] lacks.
type Missing string

const (
	// MissingChart means that the source was not a chart, or that the stored one is damaged.
	MissingChart Missing = "chart"
	// MissingSubcharts means that the record lacks the chart's subcharts, or does not say
	// whether it had any.
	MissingSubcharts Missing = "subcharts"
	// MissingFuncs means that the options lack a template function, or EnableDNS.
	MissingFuncs Missing = "template functions"
	// MissingPostRenderer means that the options lack the post-renderer, or have another.
	MissingPostRenderer Missing = "post-renderer"
)

type storedChart struct{ opts StoredChartOptions }

func (storedChart) Digest() string { return "" }

func (storedChart) Render(context.Context, render.Input) (*render.Result, error) {
	return nil, fmt.Errorf("%w: a StoredChart must be passed as it is to a Client's Deploy, Upgrade or Template; post-renderers go in its options", ErrInvalidOptions)
}

// resolveSource replaces a [StoredChart] by the chart that it stands for. That is
// done for each history that is planned on, so a chart that someone else has just
// deployed is never replaced by the one before.
func resolveSource(ctx context.Context, source render.Source, h *history.History) (render.Source, error) {
	stored, ok := source.(storedChart)
	if !ok {
		return source, nil
	}
	r := h.Base()
	if r == nil || r.Status == release.Uninstalled {
		return nil, desired.NotFound(h.Key)
	}
	return stored.sourceOf(ctx, r)
}

func (s storedChart) sourceOf(ctx context.Context, r *release.Release) (render.Source, error) {
	if missing, message := s.check(r); missing != "" {
		return nil, refuseStored(r, missing, message)
	}
	c, err := r.Chart.Load(ctx, s.opts.Load)
	if errors.Is(err, release.ErrNoSubcharts) {
		return nil, refuseStored(r, MissingSubcharts, lacksSubcharts)
	} else if err != nil {
		return nil, fmt.Errorf("the chart of revision %d of release %s: %w", r.Revision, r.Key, err)
	}
	was, opts := r.Inputs.Rendering, s.opts.Render
	switch {
	case was != nil && was.Subcharts && c.Digest() != was.ChartDigest:
		return nil, refuseStored(r, MissingChart, "it does not match its digest; "+deployTheChart)
	case was != nil:
		opts.ChartDigest, opts.SkipSchema, opts.SubchartNotes = was.ChartDigest, opts.SkipSchema || was.SkipSchema, opts.SubchartNotes || was.SubchartNotes
	case showsSubcharts(r, c):
		return nil, refuseStored(r, MissingSubcharts, lacksSubcharts)
	case len(c.Templates()) == 0:
		return nil, refuseStored(r, MissingChart, "it has no templates")
	case !s.opts.AssumeComplete:
		return nil, refuseStored(r, MissingSubcharts, "Helm or an older fairlead wrote the record, so it does not say whether there were subcharts or a post-renderer; "+
			deployTheChart+", or set AssumeComplete if there were none")
	}
	return s.postRender(r, render.Chart(c, opts))
}

// postRender wraps the source of r's chart in the caller's post-renderers.
func (s storedChart) postRender(r *release.Release, bare render.Source) (render.Source, error) {
	source := bare
	if s.opts.PostRender != nil {
		source = s.opts.PostRender(bare)
	}
	switch {
	case source == nil:
		return nil, fmt.Errorf("%w: PostRender returned nil", ErrInvalidOptions)
	case s.opts.AssumeComplete || !r.Inputs.Rendering.PostRendered:
		return source, nil
	case source == bare:
		return nil, refuseStored(r, MissingPostRenderer, "it was rendered with a post-renderer; pass that as PostRender")
	}
	return samePostRenderers{source, r}, nil
}

// samePostRenderers is a source that fails unless it runs the post-renderers that
// a record names. Only a render can tell, since a caller's own source may wrap them.
type samePostRenderers struct {
	render.Source
	record *release.Release
}

func (s samePostRenderers) Render(ctx context.Context, in render.Input) (*render.Result, error) {
	result, err := s.Source.Render(ctx, in)
	if want := s.record.Inputs.Rendering.PostRenderers; err == nil && !slices.Equal(result.PostRenderers, want) {
		return nil, refuseStored(s.record, MissingPostRenderer,
			fmt.Sprintf("its post-renderers had the IDs %q, not %q; set AssumeComplete to change them", want, result.PostRenderers))
	}
	return result, err
}

func refuseStored(r *release.Release, missing Missing, message string) error {
	return &StoredChartError{Key: r.Key, Revision: r.Revision, Missing: missing, Message: message}
}

const (
	deployTheChart = "deploy the chart itself once, with ForceRevision"
	lacksSubcharts = "the record lacks the chart's subcharts; " + deployTheChart
)

// check compares the options with what the record says of its rendering.
func (s storedChart) check(r *release.Release) (Missing, string) {
	was := r.Inputs.Rendering
	switch {
	case r.Incomplete():
		return MissingChart, "the record was never completely written"
	case was == nil:
		return "", ""
	case was.ChartDigest == "":
		return MissingChart, "the revision's source was not a chart"
	case was.Subcharts && !r.Chart.HasSubcharts():
		return MissingSubcharts, lacksSubcharts
	case s.opts.AssumeComplete:
		return "", ""
	case was.EnableDNS && !s.opts.Render.EnableDNS:
		return MissingFuncs, "it was rendered with EnableDNS; set that in Render"
	}
	if absent := slices.DeleteFunc(slices.Clone(was.Funcs), func(name string) bool { return s.opts.Render.Funcs[name] != nil }); len(absent) > 0 {
		return MissingFuncs, fmt.Sprintf("it was rendered with the template functions %s; pass them in Render.Funcs", strings.Join(absent, ", "))
	}
	return "", ""
}

// showsSubcharts reports whether Helm's copy of a chart has signs of subcharts. One
// that is disabled, or is not declared and renders nothing, may leave none.
func showsSubcharts(r *release.Release, c *chart.Chart) bool {
	prefix := c.Metadata().Name + "/charts/"
	return len(c.Metadata().Dependencies) > 0 || c.Lock() != nil && len(c.Lock().Dependencies) > 0 ||
		strings.Contains(r.Manifest, "# Source: "+prefix) ||
		slices.ContainsFunc(r.Hooks, func(h release.Hook) bool { return strings.HasPrefix(h.Path, prefix) })
}
