package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

const (
	// listFrom is the number of objects from which a list is cheaper than GETs.
	listFrom = 4
	// listRatio is how many objects a list may bring for each one that is wanted.
	listRatio = 10
)

// Get returns an object, or nil if there is none. The namespace is ignored for a
// kind that has none.
func (c *Client) Get(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	resource, err := c.Resolve(ctx, gvk)
	if err != nil {
		return nil, err
	}
	return c.fetch(ctx, resource, namespace, name)
}

// fetch is Get for a resolved kind.
func (c *Client) fetch(ctx context.Context, resource Resource, namespace, name string) (*unstructured.Unstructured, error) {
	ref, err := resource.ref(namespace, name)
	if err != nil {
		return nil, err
	}
	object, err := c.api.Get(ctx, kubeapi.Resource(resource), namespace, name)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, explainReadFailure(ref, err))
	}
	return object, nil
}

// explainReadFailure gives a *RefusedError if a conversion webhook failed a read.
func explainReadFailure(ref Ref, err error) error {
	if kubeapi.IsConversionFailure(err) {
		return explainFailure(ref, err, secretsOf())
	}
	return publicError(err)
}

// ref checks that a namespace and name address exactly one object.
func (r Resource) ref(namespace, name string) (Ref, error) {
	ref := Ref{Group: r.Group, Kind: r.Kind, Name: name}
	if r.Namespaced {
		ref.Namespace = namespace
	}
	problem := Cause{Field: "metadata.name"}
	switch {
	case name == "":
		problem.Message = "a name is required"
	case !isPathSegment(name):
		problem.Message = `may not be "." or "..", nor contain "/" or "%"`
	case r.Namespaced && (namespace == "" || !isPathSegment(namespace)):
		problem = Cause{Field: "metadata.namespace", Message: "a valid namespace is required"}
	default:
		return ref, nil
	}
	return ref, invalid(ref, problem)
}

func isPathSegment(name string) bool {
	return name != "." && name != ".." && !strings.ContainsAny(name, "/%")
}

// ReadOptions tunes Read.
type ReadOptions struct {
	// Selector is a label selector that most of the objects are expected to
	// match. It makes lists shorter; an object that does not match is still found.
	Selector string
	// MostlyAbsent says that few of the objects are expected to exist. Read then lists
	// names first, which takes one request if none exists.
	MostlyAbsent bool
}

// Read returns the live counterpart of each object, by index: nil if it is
// absent, or its kind is gone. An object whose version is no longer served is
// read where [Client.Locate] finds it. Many objects of one kind and namespace
// cost one list, where listing is allowed.
func (c *Client) Read(ctx context.Context, objects []*unstructured.Unstructured, opts ReadOptions) ([]*unstructured.Unstructured, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	type key struct {
		gvk       schema.GroupVersionKind
		namespace string
	}
	var keys []key
	indexes := map[key][]int{}
	for i, object := range objects {
		if object == nil {
			return nil, fmt.Errorf("apply: object %d is nil", i)
		}
		k := key{object.GroupVersionKind(), object.GetNamespace()}
		if indexes[k] == nil {
			keys = append(keys, k)
		}
		indexes[k] = append(indexes[k], i)
	}
	if len(keys) == 0 {
		return nil, nil
	}
	// Asked here, an unreachable cluster is reported once and not for each kind.
	if err := c.api.LoadDiscovery(ctx); err != nil {
		return nil, err
	}
	live := make([]*unstructured.Unstructured, len(objects))
	err := parallel.Each(ctx, len(keys), workers, func(i int) error {
		k := keys[i]
		names := make([]string, len(indexes[k]))
		for j, index := range indexes[k] {
			names[j] = objects[index].GetName()
		}
		err := c.withResource(ctx, k.gvk, func(resource Resource) error {
			found, err := c.readKind(ctx, resource, k.namespace, names, opts)
			for j, object := range found {
				live[indexes[k][j]] = object
			}
			return err
		})
		if errors.As(err, new(*UnknownKindError)) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return live, nil
}

// readKind reads named objects of one kind and namespace.
func (c *Client) readKind(ctx context.Context, resource Resource, namespace string, names []string, opts ReadOptions) ([]*unstructured.Unstructured, error) {
	live := make([]*unstructured.Unstructured, len(names))
	var open []int
	for i, name := range names {
		// An object that cannot be addressed does not exist; Plan says why.
		if _, err := resource.ref(namespace, name); err == nil {
			open = append(open, i)
		}
	}
	// tryList lists one page, and leaves open what it does not decide. A list
	// that fails decides nothing: the GETs give the answer, or the error.
	listable := true
	tryList := func(q kubeapi.Query) {
		if len(open) < listFrom || !listable {
			return
		}
		q.Namespace = namespace
		items, all, err := c.api.FirstObjects(ctx, kubeapi.Resource(resource), q, listRatio*len(open))
		if listable = err == nil; !listable {
			return
		}
		byName := make(map[string]*unstructured.Unstructured, len(items))
		for _, item := range items {
			byName[item.GetName()] = item
		}
		open = slices.DeleteFunc(open, func(i int) bool {
			item := byName[names[i]]
			if item != nil && !q.MetadataOnly {
				live[i] = item
				return true
			}
			return item == nil && all && q.Selector == ""
		})
	}
	if opts.MostlyAbsent {
		tryList(kubeapi.Query{MetadataOnly: true})
	}
	// Without a selector, a list of Secrets would bring every release record.
	if opts.Selector != "" || resource.Kind != "Secret" {
		tryList(kubeapi.Query{Selector: opts.Selector})
	}
	if !opts.MostlyAbsent {
		tryList(kubeapi.Query{MetadataOnly: true})
	}

	failures := make([]error, len(open))
	err := parallel.Each(ctx, len(open), workers, func(i int) error {
		live[open[i]], failures[i] = c.fetch(ctx, resource, namespace, names[open[i]])
		return nil
	})
	// The objects of one kind fail for one reason, so the first stands for all.
	return live, cmp.Or(append(failures, err)...)
}
