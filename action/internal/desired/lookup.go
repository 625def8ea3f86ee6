package desired

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// lookupCache asks each of the templates' lookups once, so that all the renders
// of one operation see the same cluster.
type lookupCache struct {
	source render.Lookup

	mu      sync.Mutex
	answers map[release.Lookup]map[string]any
	failure error
}

func newLookupCache(source render.Lookup) *lookupCache {
	return &lookupCache{source: source, answers: map[release.Lookup]map[string]any{}}
}

// get returns an answer, which must not be modified.
func (c *lookupCache) get(ctx context.Context, q release.Lookup) (map[string]any, error) {
	c.mu.Lock()
	answer, known := c.answers[q]
	c.mu.Unlock()
	if known {
		return answer, nil
	}
	answer, err := c.source.Lookup(ctx, q.APIVersion, q.Kind, q.Namespace, q.Name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.answers[q] = answer
	} else if plan.Reason(err) == "" {
		c.failure = err
	}
	return answer, err
}

// fetch asks several lookups at once.
func (c *lookupCache) fetch(ctx context.Context, queries []release.Lookup) error {
	queries = slices.Compact(sortedLookups(queries))
	return parallel.Each(ctx, len(queries), len(queries), func(i int) error {
		_, err := c.get(ctx, queries[i])
		return err
	})
}

// answer returns what a lookup that has been asked found.
func (c *lookupCache) answer(q release.Lookup) map[string]any {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answers[q]
}

// asked returns the lookups that have been answered so far.
func (c *lookupCache) asked() []release.Lookup {
	c.mu.Lock()
	defer c.mu.Unlock()
	return sortedLookups(slices.Collect(maps.Keys(c.answers)))
}

// interrupted returns an error if a render may have failed for a reason that
// passes, and so says nothing about the chart.
func (c *lookupCache) interrupted(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return c.failure
}

func sortedLookups(queries []release.Lookup) []release.Lookup {
	return slices.SortedFunc(slices.Values(queries), func(a, b release.Lookup) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
}

// lookupFunc is a [render.Lookup] that hands out copies.
type lookupFunc func(context.Context, release.Lookup) (map[string]any, error)

func (f lookupFunc) Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	answer, err := f(ctx, release.Lookup{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name})
	if answer == nil || err != nil {
		return nil, err
	}
	return yamltree.CopyMap(answer), nil
}

// clusterLookup answers the templates' lookups from the cluster.
type clusterLookup struct{ cluster Cluster }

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
