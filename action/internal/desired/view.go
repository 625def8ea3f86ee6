package desired

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// form chooses how a render sees a match. Nil hides it.
type form func(q release.Lookup, m match) *unstructured.Unstructured

// view chooses the form for each lookup.
type view func(release.Lookup) form

func always(as form) view { return func(release.Lookup) form { return as } }

// lookup answers from the cache, with the release's objects as v shows them.
func (own *ownObjects) lookup(cache *lookupCache, v view) render.Lookup {
	return lookupFunc(func(ctx context.Context, q release.Lookup) (map[string]any, error) {
		answer, err := cache.get(ctx, q)
		if err != nil {
			return nil, err
		}
		objects, matches := own.split(q, answer)
		as := v(q)
		for _, m := range matches {
			if u := as(q, m); u != nil {
				objects = append(objects, u)
			}
		}
		if q.Name != "" {
			if len(objects) == 0 {
				return nil, nil
			}
			return objects[0].Object, nil
		}
		slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { // as the server lists them
			return strings.Compare(a.GetNamespace()+"/"+a.GetName(), b.GetNamespace()+"/"+b.GetName())
		})
		items := make([]any, len(objects))
		for i, u := range objects {
			items[i] = u.Object
		}
		list := map[string]any{}
		maps.Copy(list, answer)
		list["items"] = items
		return list, nil
	})
}

// absent is the form in which an install sees the release's objects.
func absent(release.Lookup, match) *unstructured.Unstructured { return nil }

// written is the form that the revision gave an object. What changes with every
// write is as it is now.
func (own *ownObjects) written(q release.Lookup, m match) *unstructured.Unstructured {
	if m.stored == nil || m.stored.hook && m.live == nil {
		return nil
	}
	u := own.applied(q, m, nil)
	if m.live != nil {
		u.SetResourceVersion(m.live.GetResourceVersion())
		u.SetGeneration(m.live.GetGeneration())
		u.SetManagedFields(m.live.GetManagedFields())
	}
	return u
}

// present is the form that an object has now. One that has been deleted is as
// it was written, since it is about to be restored.
func (own *ownObjects) present(q release.Lookup, m match) *unstructured.Unstructured {
	if m.live == nil {
		return own.written(q, m)
	}
	return m.live
}

// predicted is the form that an object will have once the revision is deployed.
func (own *ownObjects) predicted(q release.Lookup, m match) *unstructured.Unstructured {
	switch {
	case m.stored == nil, m.stored.hook && m.live != nil:
		return m.live
	case m.live == nil:
		return own.applied(q, m, nil)
	}
	return own.applied(q, m, m.live.Object)
}

// applied returns the result of writing a stored object over base, which may be nil.
func (own *ownObjects) applied(q release.Lookup, m match, base map[string]any) *unstructured.Unstructured {
	u := ownership.Editable(m.stored.Unstructured)
	if m.live != nil {
		u.SetNamespace(m.live.GetNamespace())
	} else if q.Namespace != "" {
		u.SetNamespace(q.Namespace)
	}
	if !m.stored.hook {
		ownership.Set(u, own.key)
	}
	if merged, err := merge.ThreeWay(nil, base, u.Object, merge.Options{}); err == nil {
		u.Object = merged
	}
	return u
}

// isAsWritten reports whether a match has nothing that the revision did not give
// it, apart from defaults and the server's metadata.
func (own *ownObjects) isAsWritten(q release.Lookup, m match) bool {
	if m.live == nil || m.stored == nil || len(nested.Map(m.live.Object, "status")) > 0 {
		return m.live == nil
	}
	written := own.applied(q, m, nil).Object
	drift, errDrift := merge.Drift(m.live.Object, written, merge.Options{})
	added, errAdded := merge.Additions(m.live.Object, written, merge.Options{})
	return errDrift == nil && errAdded == nil && len(drift) == 0 && !slices.ContainsFunc(added, func(a merge.Addition) bool { return !a.Default })
}
