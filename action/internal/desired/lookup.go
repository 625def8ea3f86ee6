package desired

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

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
	text, err := json.Marshal(l.stableParts(object, name == ""))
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

// stableParts leaves out of a lookup's result what deploying the release itself
// changes, and what changes with every write.
func (l *lookupLog) stableParts(object map[string]any, isList bool) []map[string]any {
	items := []any{object}
	if isList {
		items, _ = object["items"].([]any)
	}
	var kept []map[string]any
	for _, item := range items {
		tree, _ := item.(map[string]any)
		u := &unstructured.Unstructured{Object: tree}
		if len(tree) == 0 || isList && (ownership.BelongsTo(u, l.key) || strings.HasPrefix(u.GetName(), "sh.helm.release.") || strings.HasPrefix(u.GetName(), "fairlead.")) {
			continue
		}
		u = ownership.Editable(u)
		u.SetResourceVersion("")
		u.SetManagedFields(nil)
		kept = append(kept, u.Object)
	}
	return kept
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
