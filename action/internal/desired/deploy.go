package desired

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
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
	Checks        *Checks
	Source        render.Source
	Values        values.Values
	ReuseValues   bool
	Lookup        render.Lookup
	AlwaysRender  bool
	ForceRevision bool
	Labels        map[string]string
	Annotations   map[string]string
	Owners        []metav1.OwnerReference
	Sensitive     []string
	Options       plan.Options
	Earlier       Earlier
	// UnchangedOnly has State return nil, as early as it can tell, where a revision is due.
	UnchangedOnly bool
}

// State renders the source, unless nothing that the current revision read has changed.
func (d Deploy) State(ctx context.Context, h *history.History) (*State, error) {
	s := &State{Verb: Install, Options: d.Options, Earlier: d.Earlier}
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
	next.Sensitive.Paths = in.Sensitive
	if err := d.setMetadata(ctx, h, next); err != nil {
		return nil, err
	}
	current := h.Current()
	if current != nil && !d.AlwaysRender && sameSettings(current, next) {
		if reused, err := d.reuseRender(ctx, s, current, in); reused || err != nil {
			return s, err
		}
	}
	if d.UnchangedOnly && (current == nil || !sameSettings(current, next)) {
		return nil, nil
	}
	in.Draws = new(render.Draws)
	r := &renderer{source: d.Source, in: in, cache: newLookupCache(in.Lookup)}
	if err := d.render(ctx, s, current, next, r); err != nil {
		return nil, err
	}
	if err := recordOrder(s, next); err != nil {
		return nil, err
	}
	if base := h.Base(); base != nil && s.Verb == Upgrade {
		next.FirstDeployed = base.FirstDeployed
		s.DroppedValues = droppedPaths("", base.Values, next.Values)
	}
	if current != nil && !d.ForceRevision && sameRevision(current, next, s) && !laterHooksChanged(ctx, current, next, s) {
		s.Record = current
		return s, nil
	}
	if d.UnchangedOnly {
		return nil, nil
	}
	s.Record, s.NewRevision = next, true
	return s, r.recordInputs(ctx, next, s.Rendered)
}

// render fills in the objects of s, and all of next that comes from the source.
func (d Deploy) render(ctx context.Context, s *State, current, next *release.Release, r *renderer) (err error) {
	in := r.in
	in.Lookup = lookupFunc(r.cache.get)
	s.Source, s.Input = d.Source, in
	if s.Rendered, err = renderInto(ctx, next, d.Source, in, r.cache); err != nil {
		return err
	}
	s.Objects, s.Warnings = s.Rendered.Objects, slices.Concat(s.Rendered.Warnings, unreadValues(ctx, s.Rendered, next.Values))
	crds, err := d.addCRDs(ctx, s, current)
	next.Inputs.Source, next.Inputs.APIs = cmp.Or(d.Source.Digest(), unknownSource), s.Rendered.APIsAsked
	next.Inputs.Rendering = renderingOf(d.Source, s.Rendered)
	next.Inputs.CRDs, next.Inputs.CRDsNotUpgraded = crds.Kinds, crds.NotUpgraded
	return err
}

func recordedHooks(rendered *render.Result) (hooks []release.Hook) {
	for _, h := range rendered.Hooks {
		hooks = append(hooks, release.Hook{Name: h.GetName(), Kind: h.GetKind(), Path: h.Source, Manifest: h.Text,
			Events: h.Events, Weight: h.Weight, DeletePolicies: h.DeletePolicies, LogPolicies: h.LogPolicies})
	}
	return hooks
}

// recordInputs adds to a new revision what later runs need to find it unchanged.
func (r *renderer) recordInputs(ctx context.Context, next *release.Release, rendered *render.Result) error {
	r.own = newOwnObjects(next, rendered.Objects)
	asked := r.cache.asked()
	readsOwn := slices.ContainsFunc(asked, func(q release.Lookup) bool { return q.Name == "" || r.own.names(q) })
	if !r.in.IsUpgrade || readsOwn {
		preview, err := r.previewUpgrade(ctx, rendered)
		if err != nil {
			return err
		}
		next.Inputs.InstallOnly, next.Inputs.ReadsUIDs = preview.installOnly, preview.readsUIDs
	}
	next.Inputs.KubeVersion = r.in.Capabilities.KubeVersion
	for _, q := range r.cache.asked() { // also those that only an upgrade asks
		if q.Name == "" || r.own.names(q) {
			_, matches := r.own.split(q, r.cache.answer(q))
			next.Inputs.OwnLookups = append(next.Inputs.OwnLookups, release.OwnLookup{Lookup: q, Digest: digestObjects(liveObjects(matches))})
		}
	}
	if next.Inputs.Source == unknownSource {
		return nil
	}
	next.Inputs.Lookups = slices.DeleteFunc(asked, r.own.names)
	inputs, err := inputsOf(next, r.in, r.own, r.cache)
	next.Inputs.Digest = inputs.digest(next.Inputs.KubeVersion)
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
		Namespaced:   d.namespaced,
	}
	in.Sensitive = sensitivePaths(h, d.Sensitive)
	for _, crd := range d.Earlier.CRDs() {
		in.Capabilities.APIVersions = slices.Concat(in.Capabilities.APIVersions, kinds.APIsOf(crd))
	}
	if len(d.Earlier) > 0 {
		in.Capabilities.APIVersions = slices.Compact(slices.Sorted(slices.Values(in.Capabilities.APIVersions)))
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

// namespaced serves [render.Input.Namespaced].
func (d Deploy) namespaced(ctx context.Context, kind schema.GroupKind) (namespaced, known bool, err error) {
	resource, err := d.Cluster.Resolve(ctx, kind.WithVersion(""))
	if errors.As(err, new(*apply.UnknownKindError)) {
		namespaced, known = kinds.Namespaced(kind, d.Earlier.CRDs())
		return namespaced, known, nil
	}
	return resource.Namespaced, err == nil, err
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
