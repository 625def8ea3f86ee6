package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// List returns the objects of a kind that match a label selector. An empty
// namespace means all namespaces.
func (c *Client) List(ctx context.Context, gvk schema.GroupVersionKind, namespace, labelSelector string) ([]*unstructured.Unstructured, error) {
	resource, err := c.Resolve(ctx, gvk)
	if err != nil {
		return nil, err
	}
	return c.list(ctx, resource, kubeapi.Query{Namespace: namespace, Selector: labelSelector})
}

// ListMetadata returns the apiVersion, kind and metadata of all objects of a
// kind, which is found as by [Client.Locate]. An empty namespace means all
// namespaces.
func (c *Client) ListMetadata(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (objects []*unstructured.Unstructured, err error) {
	err = c.withResource(ctx, gvk, func(resource Resource) error {
		objects, err = c.list(ctx, resource, kubeapi.Query{Namespace: namespace, MetadataOnly: true})
		return err
	})
	return objects, err
}

// NamespaceContents returns the apiVersion, kind and metadata of every object that
// would be deleted with a namespace. It never returns a partial list: it fails if a
// kind cannot be listed, or a registered API is down.
func (c *Client) NamespaceContents(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	if namespace == "" {
		return nil, errors.New("apply: NamespaceContents needs a namespace")
	}
	resources, err := c.api.NamespacedResources(ctx)
	if err != nil {
		return nil, publicError(err)
	}
	lists, failures := make([][]*unstructured.Unstructured, len(resources)), make([]error, len(resources))
	err = parallel.Each(ctx, len(resources), workers, func(i int) error {
		lists[i], failures[i] = c.list(ctx, Resource(resources[i]), kubeapi.Query{Namespace: namespace, MetadataOnly: true})
		if errors.As(failures[i], new(*UnknownKindError)) { // its CRD has just changed or gone
			lists[i], failures[i] = c.ListMetadata(ctx, resources[i].GroupVersionKind(), namespace)
		}
		return nil
	})
	for _, err := range append(failures, err) {
		if err != nil && !errors.As(err, new(*UnknownKindError)) {
			return nil, err
		}
	}
	return slices.Concat(lists...), nil
}

func (c *Client) list(ctx context.Context, resource Resource, query kubeapi.Query) ([]*unstructured.Unstructured, error) {
	if !isPathSegment(query.Namespace) {
		return nil, fmt.Errorf("listing %s: %q is not a namespace", resource.Name, query.Namespace)
	}
	objects, err := c.api.ListObjects(ctx, kubeapi.Resource(resource), query)
	if err != nil {
		all := Ref{Group: resource.Group, Kind: resource.Kind, Namespace: query.Namespace, Name: "*"}
		return nil, fmt.Errorf("listing %s: %w", resource.Name, explainReadFailure(all, err))
	}
	return objects, nil
}
