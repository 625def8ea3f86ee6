package desired

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/sensitive"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Render renders a source with no history, and returns it as a record too.
func Render(ctx context.Context, source render.Source, in render.Input) (*release.Release, *render.Result, error) {
	key := release.Key{Name: cmp.Or(in.Name, "release-name"), Namespace: cmp.Or(in.Namespace, "default")}
	r := &release.Release{Key: key, Values: in.Values.Map(), Sensitive: release.Sensitive{Paths: in.Sensitive}}
	cache := newLookupCache(in.Lookup)
	if in.Lookup != nil {
		in.Lookup = lookupFunc(cache.get)
	}
	rendered, err := renderInto(ctx, r, source, in, cache)
	return r, rendered, err
}

// renderInto gives a record what a source renders. in's lookups go through cache.
func renderInto(ctx context.Context, r *release.Release, source render.Source, in render.Input, cache *lookupCache) (*render.Result, error) {
	rendered, err := source.Render(ctx, in)
	if err != nil {
		return nil, sensitive.Sources{Records: []*release.Release{r}}.Set().Error(err)
	}
	r.Chart, r.Manifest, r.Notes, r.Hooks = release.ChartOf(rendered.Chart), rendered.Manifest, rendered.Notes, recordedHooks(rendered)
	r.Sensitive.LookedUp = sensitive.Used(secretsRead(cache), rendered)
	return rendered, nil
}

// secretsRead returns the values of the Secrets that lookups found.
func secretsRead(cache *lookupCache) (values []string) {
	for _, q := range cache.asked() {
		if q.Kind != "Secret" {
			continue
		}
		secrets := []map[string]any{cache.answer(q)}
		if q.Name == "" {
			secrets = nested.Maps(secrets[0], "items")
		}
		for _, secret := range secrets {
			if q.Name != "" || nested.Text(secret, "type") != storedname.RecordType {
				values = append(values, redact.Values(secret)...)
			}
		}
	}
	return values
}

// sensitivePaths adds the paths that the release has marked before.
func sensitivePaths(h *history.History, given []string) []string {
	paths := slices.Clone(given)
	for _, r := range h.Records() {
		paths = append(paths, r.Sensitive.Paths...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// renderingOf returns what a record must say for its chart to be rendered again.
func renderingOf(source render.Source, rendered *render.Result) *release.Rendering {
	inner, opts := rendered.ChartSource()
	if inner == nil || rendered.Chart == nil {
		return &release.Rendering{}
	}
	c := rendered.Chart.Chart
	return &release.Rendering{
		ChartDigest: cmp.Or(opts.ChartDigest, c.Digest()), Subcharts: len(c.Subcharts()) > 0, SubchartsDigest: subchartsDigest(c),
		PostRendered: inner != source, PostRenderers: rendered.PostRenderers,
		Funcs: slices.Sorted(maps.Keys(opts.Funcs)), EnableDNS: opts.EnableDNS, SkipSchema: opts.SkipSchema, SubchartNotes: opts.SubchartNotes,
	}
}

// subchartsDigest is empty for a chart without subcharts. Unlike the chart's own
// digest, it stays the same when only the time in Chart.lock changes.
func subchartsDigest(c *chart.Chart) string {
	if len(c.Subcharts()) == 0 {
		return ""
	}
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(c.Metadata().Dependencies) // records hold them as JSON
	for _, sub := range c.Subcharts() {
		fmt.Fprintln(sum, sub.Digest())
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}
