package apply

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

const resolveFor = kubeapi.ResolveFor

// Resource says where the server keeps the objects of a kind.
type Resource struct {
	Group, Version, Kind string
	// Name is the plural in the URL, such as "deployments".
	Name       string
	Namespaced bool
}

// GroupVersionKind returns the kind at the version that was resolved.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return kubeapi.Resource(r).GroupVersionKind()
}

// path gives the URL path of an object, or of the collection if name is empty.
func (r Resource) path(namespace, name string) string {
	return kubeapi.Resource(r).Path(namespace, name)
}

// servedKind is a resource with its subresources.
type servedKind struct {
	Resource
	hasStatus bool // status is a subresource, which a write to the object ignores
	hasScale  bool
}

// APIs is what a cluster serves.
type APIs struct {
	// KubeVersion is the server's version, such as "v1.34.3".
	KubeVersion string
	// Versions holds every "group/version" and "group/version/Kind", sorted.
	Versions []string
	// Broken holds each "group/version" that is registered but does not answer. It is left
	// out of Versions.
	Broken []string
}

// UnknownKindError reports that the cluster does not serve a kind, or not at the
// version asked for.
type UnknownKindError struct {
	Kind schema.GroupVersionKind
	// Served holds the versions at which the kind is served, the preferred first.
	Served []string
}

func (e *UnknownKindError) Error() string { return (*kubeapi.UnknownKindError)(e).Error() }

// DiscoveryError reports that an API group is registered but does not answer, so
// nothing can be said of its kinds or their objects.
type DiscoveryError struct {
	GroupVersion schema.GroupVersion
	Err          error
}

func (e *DiscoveryError) Error() string { return (*kubeapi.DiscoveryError)(e).Error() }

// Unwrap returns the failure of the request.
func (e *DiscoveryError) Unwrap() error { return e.Err }

// publicError gives kubeapi's errors the types that this package documents.
func publicError(err error) error {
	if unknown, ok := errors.AsType[*kubeapi.UnknownKindError](err); ok {
		return (*UnknownKindError)(unknown)
	}
	if down, ok := errors.AsType[*kubeapi.DiscoveryError](err); ok {
		return (*DiscoveryError)(down)
	}
	return err
}

// Discover returns the cluster's version and APIs. The result is cached for two
// seconds, unless this client has since written a CRD.
func (c *Client) Discover(ctx context.Context) (*APIs, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	apis, err := c.api.Discover(ctx)
	return (*APIs)(apis), err
}

// Resolve finds where a kind is served; an empty Version means the preferred one.
// A kind that is not there gives an *UnknownKindError, and one whose API does not
// answer a *DiscoveryError.
func (c *Client) Resolve(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	if err := c.ready(); err != nil {
		return Resource{}, err
	}
	found, err := c.resolve(ctx, gvk, resolveFor)
	return found.Resource, err
}

func (c *Client) resolve(ctx context.Context, gvk schema.GroupVersionKind, maxAge time.Duration) (servedKind, error) {
	found, err := c.api.Resolve(ctx, gvk, maxAge)
	return servedKind{Resource: Resource(found.Resource), hasStatus: found.HasStatus, hasScale: found.HasScale}, publicError(err)
}

// Locate finds where the existing objects of a kind can be reached: at the
// version given, at another that is served, or in the group that the kind has
// moved to.
//
// An *UnknownKindError means that the kind is gone, and its objects with it.
// Discovery can briefly lack a custom kind, so its CRD is looked for too. If
// Locate cannot tell, or the API is down, it gives a *DiscoveryError.
func (c *Client) Locate(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	if err := c.ready(); err != nil {
		return Resource{}, err
	}
	resource, err := c.api.Locate(ctx, gvk)
	return Resource(resource), publicError(err)
}

// withResource calls use with the resource that Locate finds, and again if that
// has stopped being served.
func (c *Client) withResource(ctx context.Context, gvk schema.GroupVersionKind, use func(Resource) error) error {
	if err := c.ready(); err != nil {
		return err
	}
	return publicError(c.api.WithResource(ctx, gvk, func(resource kubeapi.Resource) error {
		err := use(Resource(resource))
		if unknown, ok := errors.AsType[*UnknownKindError](err); ok {
			return (*kubeapi.UnknownKindError)(unknown)
		}
		return err
	}))
}
