package desired

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// Cluster is what rendering reads of a cluster.
type Cluster interface {
	Discover(ctx context.Context) (*apply.APIs, error)
	Resolve(ctx context.Context, gvk schema.GroupVersionKind) (apply.Resource, error)
	Get(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error)
	List(ctx context.Context, gvk schema.GroupVersionKind, namespace, selector string) ([]*unstructured.Unstructured, error)
}

// Deploy is a request to install or upgrade. Package action documents its fields.
type Deploy struct {
	Cluster       Cluster
	Source        render.Source
	Values        values.Values
	ReuseValues   bool
	Lookup        render.Lookup
	AlwaysRender  bool
	ForceRevision bool
	Labels        map[string]string
	Options       plan.Options
}

// State renders the source, unless the current revision has the same inputs.
func (d Deploy) State(ctx context.Context, h *history.History) (*State, error) {
	s := &State{Verb: Install, Options: d.Options}
	if h.Installed() {
		s.Verb = Upgrade
	}
	s.Options.Method = cmp.Or(d.Options.Method, currentMethod(h))
	s.Options.Ignore = ignoreRules(h, d.Options.Ignore)
	in, err := d.Input(ctx, h)
	if err != nil {
		return nil, err
	}
	next := &release.Release{Key: h.Key, Revision: in.Revision, Values: in.Values.Map(), Method: string(s.Options.Method)}
	next.Inputs.Ignore = recordedRules(s.Options.Ignore)
	if next.Labels, err = recordLabels(h, d.Labels); err != nil {
		return nil, err
	}
	current := h.Current()
	if current != nil && !d.AlwaysRender && sameSettings(current, next) {
		if reused, err := d.reuseRender(ctx, s, current, in); reused || err != nil {
			return s, err
		}
	}
	if err := d.render(ctx, s, current, next, in); err != nil {
		return nil, err
	}
	if base := h.Base(); base != nil && s.Verb == Upgrade {
		next.FirstDeployed = base.FirstDeployed
		s.DroppedValues = droppedPaths("", base.Values, next.Values)
	}
	if s.Record, s.NewRevision = next, true; current != nil && !d.ForceRevision && sameRevision(current, next, s.Objects) {
		s.Record, s.NewRevision = current, false
	}
	return s, nil
}

// render fills in the objects of s, and the rest of next.
func (d Deploy) render(ctx context.Context, s *State, current, next *release.Release, in render.Input) (err error) {
	lookups := &lookupLog{source: in.Lookup, key: next.Key}
	in.Lookup = lookups
	if s.Rendered, err = d.Source.Render(ctx, in); err != nil {
		return err
	}
	s.Objects, s.Warnings = s.Rendered.Objects, s.Rendered.Warnings
	next.Chart, next.Manifest, next.Notes = release.ChartOf(s.Rendered.Chart), s.Rendered.Manifest, s.Rendered.Notes
	own := slices.Clone(s.Objects)
	for _, h := range s.Rendered.Hooks {
		own = append(own, h.Object)
		next.Hooks = append(next.Hooks, release.Hook{Name: h.GetName(), Kind: h.GetKind(), Path: h.Source, Manifest: h.Text,
			Events: h.Events, Weight: h.Weight, DeletePolicies: h.DeletePolicies, LogPolicies: h.LogPolicies})
	}
	crds, err := d.addCRDs(ctx, s, current)
	if err != nil {
		return err
	}
	next.Inputs, err = lookups.inputs(d.Source.Digest(), in, next.Values, s.Rendered.APIsAsked, crds.Kinds, own)
	next.Inputs.CRDsNotUpgraded, next.Inputs.Ignore = crds.NotUpgraded, recordedRules(s.Options.Ignore)
	return err
}

// Input returns what the source is rendered with.
func (d Deploy) Input(ctx context.Context, h *history.History) (render.Input, error) {
	apis, err := d.Cluster.Discover(ctx)
	if err != nil {
		return render.Input{}, err
	}
	in := render.Input{
		Name:         h.Key.Name,
		Namespace:    h.Key.Namespace,
		Revision:     h.Last().Revision + 1,
		IsUpgrade:    h.Installed(),
		Values:       d.Values,
		Capabilities: render.Capabilities{KubeVersion: apis.KubeVersion, APIVersions: apis.Versions},
		OwnCRDs:      d.Options.CRDs != plan.SkipCRDs,
		Lookup:       d.Lookup,
	}
	if in.Lookup == nil {
		in.Lookup = clusterLookup{d.Cluster}
	}
	if base := h.Base(); d.ReuseValues && base != nil && base.Status != release.Uninstalled {
		old, err := values.From(base.Values)
		if err != nil {
			return in, fmt.Errorf("values of revision %d: %w", base.Revision, err)
		}
		in.Values = values.Merge(old, d.Values)
	}
	return in, nil
}

func recordLabels(h *history.History, given map[string]string) (map[string]string, error) {
	labels := map[string]string{}
	if base := h.Base(); base != nil && h.Installed() {
		maps.Copy(labels, base.Labels)
	}
	maps.Copy(labels, given)
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "null" })
	if err := storage.ValidateLabels(labels); err != nil {
		return nil, fmt.Errorf("%w: %w", plan.ErrInvalidOptions, err)
	}
	return labels, nil
}

// droppedPaths lists the keys that before has and after has not.
func droppedPaths(prefix string, before, after map[string]any) []string {
	var paths []string
	for _, key := range slices.Sorted(maps.Keys(before)) {
		value, kept := after[key]
		old, isMap := before[key].(map[string]any)
		if now, stillMap := value.(map[string]any); isMap && len(old) > 0 && (stillMap || !kept) {
			paths = append(paths, droppedPaths(prefix+key+".", old, now)...)
		} else if !kept {
			paths = append(paths, prefix+key)
		}
	}
	return paths
}
