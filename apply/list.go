package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// List returns the objects of a kind that match a label selector. An empty
// namespace means all namespaces.
func (c *Client) List(ctx context.Context, gvk schema.GroupVersionKind, namespace, labelSelector string) ([]*unstructured.Unstructured, error) {
	resource, err := c.Resolve(ctx, gvk)
	if err != nil {
		return nil, err
	}
	return c.list(ctx, resource, pageQuery{namespace: namespace, selector: labelSelector})
}

// ListMetadata returns the apiVersion, kind and metadata of all objects of a
// kind, which is found as by [Client.Locate]. An empty namespace means all
// namespaces.
func (c *Client) ListMetadata(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (objects []*unstructured.Unstructured, err error) {
	err = c.withResource(ctx, gvk, func(resource Resource) error {
		objects, err = c.list(ctx, resource, pageQuery{namespace: namespace, accept: acceptNames})
		if apierrors.IsNotFound(err) {
			if _, unserved := c.resolve(ctx, resource.GroupVersionKind(), 0); unserved != nil {
				return unserved
			}
		}
		return err
	})
	return objects, err
}

// NamespaceContents returns the apiVersion, kind and metadata of all that would
// be deleted with a namespace. The answer is complete or an error: a list that
// fails is one, and so is a registered API that is down.
func (c *Client) NamespaceContents(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	if namespace == "" {
		return nil, errors.New("apply: NamespaceContents needs a namespace")
	}
	known, err := c.catalogSince(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	var resources []Resource
	seen := map[schema.GroupResource]bool{}
	for _, version := range known.versions {
		if gv := version.GroupVersion; version.broken {
			if version, err = c.fetchVersion(ctx, gv); err != nil {
				return nil, &DiscoveryError{GroupVersion: gv, Err: err}
			}
		}
		for _, kind := range version.kinds {
			key := schema.GroupResource{Group: kind.Group, Resource: kind.Name}
			if kind.Namespaced && !seen[key] && slices.Contains(kind.verbs, "list") && slices.Contains(kind.verbs, "delete") {
				seen[key], resources = true, append(resources, kind.Resource)
			}
		}
	}
	lists, failures := make([][]*unstructured.Unstructured, len(resources)), make([]error, len(resources))
	err = parallel.Each(ctx, len(resources), workers, func(i int) error {
		lists[i], failures[i] = c.list(ctx, resources[i], pageQuery{namespace: namespace, accept: acceptNames})
		if apierrors.IsNotFound(failures[i]) { // its CRD may have just been deleted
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

func (c *Client) list(ctx context.Context, resource Resource, query pageQuery) ([]*unstructured.Unstructured, error) {
	if !isPathSegment(query.namespace) {
		return nil, fmt.Errorf("listing %s: %q is not a namespace", resource.Name, query.namespace)
	}
	var all []*unstructured.Unstructured
	query.limit = pageSize
	for {
		items, next, err := c.listPage(ctx, resource, query)
		if err != nil {
			ref := Ref{Group: resource.Group, Kind: resource.Kind, Name: "*"}
			return nil, fmt.Errorf("listing %s: %w", resource.Name, explainReadFailure(ref, err))
		}
		all = append(all, items...)
		if next == "" {
			return all, nil
		}
		query.from = next
	}
}
