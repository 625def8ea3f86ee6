package action

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// This file decides whether a request is the same as the deployed revision:
// before rendering, by a digest of the inputs, and after, by the output.

// unknownSource stands in a record of ours for a source that has no digest.
const unknownSource = "none"

// holdStill aims g at the current revision if that was rendered from the same
// inputs, so that random values and times stay as they are.
func (c *Client) holdStill(ctx context.Context, g *goal, current *release.Release, source render.Source, in render.Input) (bool, error) {
	was := current.Inputs
	if was.Digest == "" || was.Source != source.Digest() {
		return false, nil
	}
	lookups := &lookupLog{source: in.Lookup, key: current.Key}
	var objects []render.Object
	err := parallel.Each(ctx, len(was.Lookups)+1, c.workers, func(i int) (err error) {
		if i == len(was.Lookups) {
			objects, err = storedObjects(current, nil)
			return err
		}
		q := was.Lookups[i]
		_, err = lookups.Lookup(ctx, q.APIVersion, q.Kind, q.Namespace, q.Name)
		return err
	})
	if err != nil {
		return false, err
	}
	now, err := lookups.inputs(was.Source, in, current.Values, was.APIs, was.CRDs, nil)
	if err != nil || now.Digest != was.Digest {
		return false, err
	}
	g.record, g.objects = current, objects
	if g.crdPolicy == SkipCRDs || c.crdsSettled(ctx, g, was.CRDs) {
		return true, nil
	}
	// A record does not hold the CRDs of subcharts; only the source does.
	rendered, err := source.Render(ctx, in)
	if err == nil {
		g.crds, err = rendered.CRDs()
	}
	return true, err
}

// lookupLog remembers what the templates' lookups found.
type lookupLog struct {
	source render.Lookup
	key    release.Key

	mu    sync.Mutex
	found map[release.Lookup][]byte
}

func (l *lookupLog) Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	object, err := l.source.Lookup(ctx, apiVersion, kind, namespace, name)
	if err != nil {
		return nil, err
	}
	// Encoded now, since the template may change what it is given.
	text, err := json.Marshal(l.essence(object, name == ""))
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.found == nil {
		l.found = map[release.Lookup][]byte{}
	}
	l.found[release.Lookup{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}] = text
	return object, nil
}

// essence leaves out of a lookup's result what deploying the release itself
// changes, and what changes with every write.
func (l *lookupLog) essence(object map[string]any, isList bool) []map[string]any {
	items := []any{object}
	if isList {
		items, _ = object["items"].([]any)
	}
	var kept []map[string]any
	for _, item := range items {
		tree, _ := item.(map[string]any)
		u := &unstructured.Unstructured{Object: tree}
		if len(tree) == 0 || isList && (ownerOf(u) == l.key || strings.HasPrefix(u.GetName(), "sh.helm.release.") || strings.HasPrefix(u.GetName(), "fairlead.")) {
			continue
		}
		u = editable(u)
		u.SetResourceVersion("")
		u.SetManagedFields(nil)
		kept = append(kept, u.Object)
	}
	return kept
}

// inputs digests all that a render depended on, but for the release's own objects.
func (l *lookupLog) inputs(source string, in render.Input, values map[string]any, asked, crds []string, own []render.Object) (release.Inputs, error) {
	out := release.Inputs{Source: cmp.Or(source, unknownSource), APIs: asked, CRDs: crds}
	if source == "" {
		return out, nil
	}
	ours := map[release.Lookup]bool{}
	for _, o := range own {
		ours[release.Lookup{Kind: o.GetKind(), Namespace: cmp.Or(o.GetNamespace(), in.Namespace), Name: o.GetName()}] = true
	}
	out.Lookups = slices.SortedFunc(maps.Keys(l.found), func(a, b release.Lookup) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	out.Lookups = slices.DeleteFunc(out.Lookups, func(q release.Lookup) bool {
		return q.Name != "" && ours[release.Lookup{Kind: q.Kind, Namespace: cmp.Or(q.Namespace, in.Namespace), Name: q.Name}]
	})
	valuesText, err := json.Marshal(values)
	if err != nil {
		return out, fmt.Errorf("values: %w", err)
	}
	if len(values) == 0 {
		valuesText = nil
	}
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %v %q", source, valuesText, in.Capabilities.KubeVersion, in.OwnCRDs, answers(in.Capabilities.APIVersions, asked, crds))
	for _, q := range out.Lookups {
		fmt.Fprintf(sum, "%q %q", q, l.found[q])
	}
	out.Digest = fmt.Sprintf("sha256:%x", sum.Sum(nil))
	return out, nil
}

// answers returns the served APIs that the templates asked about. Others may
// come and go, and the groups of the chart's own CRDs come with the release.
func answers(served, asked, crds []string) []string {
	all := slices.Contains(asked, "*")
	var found []string
	for _, api := range served {
		group, _, _ := strings.Cut(api, "/")
		if (all || slices.Contains(asked, api)) && !slices.ContainsFunc(crds, func(kind string) bool { return schema.ParseGroupKind(kind).Group == group }) {
			found = append(found, api)
		}
	}
	slices.Sort(found)
	return found
}

// clusterLookup answers the templates' lookups from the cluster.
type clusterLookup struct{ cluster *apply.Client }

func (l clusterLookup) Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	resource, err := l.cluster.Resolve(ctx, gvk)
	if unknown := new(*apply.UnknownKindError); errors.As(err, unknown) || err == nil && name != "" && resource.Namespaced && namespace == "" {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if name != "" {
		object, err := l.cluster.Get(ctx, gvk, namespace, name)
		if object == nil {
			return nil, err
		}
		return object.Object, nil
	}
	objects, err := l.cluster.List(ctx, gvk, namespace, "")
	items := make([]any, len(objects))
	for i, o := range objects {
		items[i] = o.Object
	}
	return map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "metadata": map[string]any{}, "items": items}, err
}

// sameSettings compares what the caller chose.
func sameSettings(current, next *release.Release) bool {
	if methodOf(current) != methodOf(next) || !maps.Equal(current.Labels, next.Labels) {
		return false
	}
	// As JSON, since a record that Helm wrote keeps no number's type.
	a, errA := json.Marshal(current.Values)
	b, errB := json.Marshal(next.Values)
	return len(current.Values)+len(next.Values) == 0 || errA == nil && errB == nil && string(a) == string(b)
}

// sameRevision reports whether next would only repeat current. Objects are
// compared, not text: Helm 3 and 4 differ in white space and in order.
func sameRevision(current, next *release.Release, objects []render.Object) bool {
	if !sameSettings(current, next) || len(current.Hooks) != len(next.Hooks) {
		return false
	}
	if (current.Inputs.Source != next.Inputs.Source || next.Inputs.Digest == "") && !sameChart(current, next) {
		return false
	}
	if current.Manifest != next.Manifest {
		stored, err := storedObjects(current, objects)
		if err != nil || !sameObjects(stored, objects) {
			return false
		}
	}
	return slices.Equal(hookTexts(current), hookTexts(next))
}

func sameChart(current, next *release.Release) bool {
	if current.Inputs.Digest != "" {
		return current.Chart.Equal(next.Chart)
	}
	// Helm's versions disagree on the defaults that they store, and what those
	// do to the objects is compared anyway.
	a, errA := current.Chart.Content()
	b, errB := next.Chart.Content()
	a.Values, b.Values = nil, nil
	return errA == nil && errB == nil && release.NewChart(current.Chart.Metadata, a).Equal(release.NewChart(next.Chart.Metadata, b))
}

func sameObjects(a, b []render.Object) bool {
	byRef := make(map[apply.Ref]map[string]any, len(a))
	for _, o := range a {
		byRef[apply.RefOf(o.Unstructured)] = o.Object
	}
	return len(byRef) == len(b) && !slices.ContainsFunc(b, func(o render.Object) bool {
		return !reflect.DeepEqual(byRef[apply.RefOf(o.Unstructured)], o.Object)
	})
}

func hookTexts(r *release.Release) []string {
	texts := make([]string, len(r.Hooks))
	for i, hook := range r.Hooks {
		texts[i] = strings.TrimSpace(hook.Manifest)
	}
	slices.Sort(texts)
	return texts
}
