package stack

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// lookup answers a release's lookups as if the earlier plans had been executed,
// and notes where that is a guess.
type lookup struct {
	cluster   render.Lookup
	namespace string
	earlier   []*action.Plan

	mu sync.Mutex
	// touched is set once an answer has come from an earlier plan.
	touched bool
	// missed found nothing, which an earlier release's controller may change.
	missed []release.Lookup
}

func newLookup(m *member, earlier []*action.Plan) *lookup {
	l := &lookup{cluster: m.Options.Lookup, namespace: m.Key.Namespace, earlier: earlier}
	if l.cluster == nil {
		l.cluster = m.Client.Lookup()
	}
	return l
}

func (l *lookup) Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	found, err := l.cluster.Lookup(ctx, apiVersion, kind, namespace, name)
	if err != nil || len(l.earlier) == 0 {
		return found, err
	}
	items := []map[string]any{found}
	if name == "" || len(found) == 0 {
		items = nested.Maps(found, "items")
	}
	touched := false
	for _, plan := range l.earlier {
		for _, c := range plan.WithSecrets().Changes {
			ref := c.Object
			if ref.GroupKind() != schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind() ||
				name != "" && ref.Name != name || namespace != "" && ref.Namespace != "" && ref.Namespace != namespace {
				continue
			}
			touched, items = true, slices.DeleteFunc(items, func(item map[string]any) bool {
				return nested.Text(item, "metadata", "name") == ref.Name && nested.Text(item, "metadata", "namespace") == ref.Namespace
			})
			if c.Action != apply.Delete && c.Result != nil {
				items = append(items, yamltree.CopyMap(c.Result.Object))
			}
		}
	}
	l.note(release.Lookup{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}, touched, len(items) == 0)
	switch {
	case !touched:
		return found, nil
	case name == "":
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = item
		}
		return map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "metadata": map[string]any{}, "items": list}, nil
	case len(items) == 0:
		return nil, nil
	}
	return items[0], nil
}

func (l *lookup) note(query release.Lookup, touched, missed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.touched = l.touched || touched; missed {
		l.missed = append(l.missed, query)
	}
}

// dependsOnEarlier reports whether the render may come out otherwise in the
// release's turn. Its own objects, which charts look for to keep a password, do
// not count. Without a plan, those are taken to be all in its namespace.
func (l *lookup) dependsOnEarlier(plan *action.Plan) bool {
	return l.touched || slices.ContainsFunc(l.missed, func(q release.Lookup) bool {
		if plan == nil {
			return q.Namespace != l.namespace
		}
		return !slices.ContainsFunc(plan.Objects(), func(own apply.Ref) bool { return own.Kind == q.Kind && own.Name == q.Name })
	})
}
