package desired

import (
	"cmp"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// ownObjects tells a revision's own objects from others in what lookups find.
// Deploying changes the former, so a difference in them need not be a change.
type ownObjects struct {
	key   release.Key
	byRef map[apply.Ref]*storedObject
	// byPrefix is set for a record without a Kubernetes version, whose digest
	// left out of lists whatever is named like a record, and took in hooks.
	byPrefix bool
}

// storedObject is an object of a revision's manifest, or one of its hooks.
type storedObject struct {
	*unstructured.Unstructured
	hook bool
}

func newOwnObjects(r *release.Release, objects []render.Object) *ownObjects {
	own := &ownObjects{key: r.Key, byRef: make(map[apply.Ref]*storedObject, len(objects))}
	for _, hook := range r.Hooks {
		parsed, _ := render.ParseManifest(hook.Manifest, nil) // what does not parse was never created
		for _, o := range parsed {
			ref := refIn(r.Namespace, o.Unstructured)
			ref.Name = cmp.Or(ref.Name, hook.Name) // as it was generated
			own.byRef[ref] = &storedObject{o.Unstructured, true}
		}
	}
	for _, o := range objects {
		own.byRef[refIn(r.Namespace, o.Unstructured)] = &storedObject{o.Unstructured, false}
	}
	maps.DeleteFunc(own.byRef, func(ref apply.Ref, _ *storedObject) bool { return ref.Name == "" })
	return own
}

// refIn identifies an object without asking whether its kind has namespaces: one
// that names none counts as in the release's.
func refIn(namespace string, u *unstructured.Unstructured) apply.Ref {
	ref := apply.RefOf(u)
	ref.Namespace = cmp.Or(ref.Namespace, namespace)
	return ref
}

func (own *ownObjects) ref(q release.Lookup, namespace, name string) apply.Ref {
	return apply.Ref{Group: schema.FromAPIVersionAndKind(q.APIVersion, q.Kind).Group, Kind: q.Kind, Namespace: cmp.Or(namespace, own.key.Namespace), Name: name}
}

// names reports whether a lookup asks for one of the revision's objects by name.
func (own *ownObjects) names(q release.Lookup) bool {
	return own.byRef[own.ref(q, q.Namespace, q.Name)] != nil
}

// match is one of the release's objects that a lookup covers.
type match struct {
	ref apply.Ref
	// stored is nil if the revision does not list the object, and live if the
	// lookup did not find it.
	stored *storedObject
	live   *unstructured.Unstructured
}

// split divides a lookup's answer. The release's own records are in neither part,
// since every revision changes them. Other releases' records count as matches:
// in the digest, they would have two releases upgrade each other without end.
func (own *ownObjects) split(q release.Lookup, answer map[string]any) (others []*unstructured.Unstructured, matches []match) {
	if q.Name != "" {
		var live *unstructured.Unstructured
		if len(answer) > 0 {
			live = &unstructured.Unstructured{Object: answer}
		}
		if ref := own.ref(q, q.Namespace, q.Name); own.byRef[ref] != nil {
			return nil, []match{{ref, own.byRef[ref], live}}
		} else if live == nil {
			return nil, nil
		}
		return []*unstructured.Unstructured{live}, nil
	}
	items, _ := answer["items"].([]any)
	found := make(map[apply.Ref]bool, len(items))
	for _, item := range items {
		tree, _ := item.(map[string]any)
		live := &unstructured.Unstructured{Object: tree}
		ref := own.ref(q, live.GetNamespace(), live.GetName())
		switch found[ref] = true; {
		case len(tree) == 0:
		case own.isOther(ref, live):
			others = append(others, live)
		case ownership.StoredFor(live) != own.key.Location():
			matches = append(matches, match{ref, own.byRef[ref], live})
		}
	}
	for ref, stored := range own.byRef {
		if !found[ref] && ref == own.ref(q, cmp.Or(q.Namespace, ref.Namespace), ref.Name) {
			matches = append(matches, match{ref: ref, stored: stored})
		}
	}
	return others, matches
}

func (own *ownObjects) isOther(ref apply.Ref, live *unstructured.Unstructured) bool {
	switch {
	case ownership.BelongsTo(live, own.key):
		return false
	case own.byPrefix:
		return !strings.HasPrefix(ref.Name, "sh.helm.release.") && !strings.HasPrefix(ref.Name, "fairlead.")
	}
	return own.byRef[ref] == nil && ownership.StoredFor(live) == release.Key{}
}
