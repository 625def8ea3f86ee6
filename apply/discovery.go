package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const (
	// discoverFor is how long Discover reuses an answer, and so how long a CRD
	// that someone else installs can go unseen.
	discoverFor = 2 * time.Second
	// resolveFor is how long Resolve trusts a hit. A miss always asks again.
	resolveFor = time.Minute
	// announceWithin is how long the server may take to list a new CRD.
	announceWithin = 10 * time.Second
)

// Resource says where the server keeps the objects of a kind.
type Resource struct {
	Group, Version, Kind string
	// Name is the plural in the URL, such as "deployments".
	Name       string
	Namespaced bool
}

// GroupVersionKind returns the kind at the version that was resolved.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// path gives the URL path of an object, or of the collection if name is empty.
func (r Resource) path(namespace, name string) string {
	if !r.Namespaced {
		namespace = ""
	}
	return kubeapi.Path(r.Group, r.Version, r.Name, namespace, name)
}

// APIs is what a cluster serves.
type APIs struct {
	// KubeVersion is the server's version, such as "v1.34.3".
	KubeVersion string
	// Versions holds every "group/version" and "group/version/Kind", sorted.
	Versions []string
	// Broken holds each "group/version" that is registered but does not answer.
	// Its kinds may be missing from Versions.
	Broken []string
}

// UnknownKindError reports that the cluster does not serve a kind, or not at the
// version asked for.
type UnknownKindError struct {
	Kind schema.GroupVersionKind
	// Served holds the versions at which the kind is served, the preferred first.
	Served []string
}

func (e *UnknownKindError) Error() string {
	text := "the cluster does not serve kind " + e.Kind.Kind
	switch {
	case e.Kind.Version != "":
		text += " in " + e.Kind.GroupVersion().String()
	case e.Kind.Group != "":
		text += " in " + e.Kind.Group
	}
	if len(e.Served) > 0 {
		return text + "; it is served at " + strings.Join(e.Served, ", ")
	}
	return text + "; check the spelling, and that its CustomResourceDefinition is installed"
}

// DiscoveryError reports that an API group is registered but does not answer, so
// nothing can be said of its kinds or their objects.
type DiscoveryError struct {
	GroupVersion schema.GroupVersion
	Err          error
}

func (e *DiscoveryError) Error() string {
	return fmt.Sprintf("the API %s is registered but does not answer: %v", e.GroupVersion, e.Err)
}

// Unwrap returns the failure of the request.
func (e *DiscoveryError) Unwrap() error { return e.Err }

// discoveryCache shares one catalog, and one request for the next, among callers.
type discoveryCache struct {
	mu      sync.Mutex
	current *catalog
	loading chan struct{} // closed when the load under way ends
	// expected holds the kinds of CRDs that this client has just written, with
	// the time at which to stop waiting for the server to list them.
	expected map[schema.GroupVersionKind]time.Time
}

// Discover returns the cluster's version and APIs. Callers share an answer for
// two seconds, unless this client has since written a CRD.
func (c *Client) Discover(ctx context.Context) (*APIs, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	known, err := c.catalogSince(ctx, time.Now().Add(-discoverFor))
	if err == nil && c.discovery.awaits(known, func(schema.GroupVersionKind) bool { return true }) {
		known, err = c.catalogSince(ctx, time.Now())
	}
	if err != nil {
		return nil, err
	}
	if known.versionErr != nil {
		return nil, fmt.Errorf("reading the cluster's version: %w", known.versionErr)
	}
	return known.apis(), nil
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
	if gvk.Kind == "" {
		return servedKind{}, errors.New("the object has no kind, or its apiVersion is malformed")
	}
	asked := time.Now()
	since := asked.Add(-maxAge)
	matches := func(other schema.GroupVersionKind) bool {
		return other == gvk || gvk.Version == "" && other.GroupKind() == gvk.GroupKind()
	}
	for attempt := 0; ; attempt++ {
		known, err := c.catalogSince(ctx, since)
		if err != nil {
			return servedKind{}, err
		}
		if found, ok := known.find(gvk); ok {
			return found, nil
		}
		if !known.asked.Before(asked) {
			if !c.discovery.awaits(known, matches) {
				return c.resolveMissing(ctx, known, gvk)
			}
			if err := backOff(ctx, attempt); err != nil {
				return servedKind{}, err
			}
		}
		since = time.Now()
	}
}

// resolveMissing tells a kind that is not served from one whose API is broken.
func (c *Client) resolveMissing(ctx context.Context, known *catalog, gvk schema.GroupVersionKind) (servedKind, error) {
	for _, gv := range known.broken {
		if gv.Group != gvk.Group || gvk.Version != "" && gv.Version != gvk.Version {
			continue
		}
		version, err := c.fetchVersion(ctx, gv)
		if err != nil {
			return servedKind{}, &DiscoveryError{GroupVersion: gv, Err: err}
		}
		for _, found := range version.kinds {
			if found.Kind == gvk.Kind {
				return found, nil
			}
		}
	}
	unknown := &UnknownKindError{Kind: gvk}
	for _, other := range known.kinds[gvk.GroupKind()] {
		unknown.Served = append(unknown.Served, other.Version)
	}
	return servedKind{}, unknown
}

// catalogSince returns a catalog that was asked for no earlier than since. The
// load runs under its starter's context; if it fails, the next caller starts one.
func (c *Client) catalogSince(ctx context.Context, since time.Time) (*catalog, error) {
	d := &c.discovery
	for {
		d.mu.Lock()
		current, loading := d.current, d.loading
		if current != nil && !current.asked.Before(since) {
			d.mu.Unlock()
			return current, nil
		}
		if loading == nil {
			d.loading = make(chan struct{})
			d.mu.Unlock()
			return c.reloadCatalog(ctx)
		}
		d.mu.Unlock()
		select {
		case <-loading:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Client) reloadCatalog(ctx context.Context) (loaded *catalog, err error) {
	d := &c.discovery
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if loaded != nil {
			d.current = loaded
		}
		close(d.loading)
		d.loading = nil
	}()
	return c.fetchCatalog(ctx)
}

// expect notes that a CRD was written, so that its kinds are about to be listed.
func (d *discoveryCache) expect(crd *unstructured.Unstructured) {
	group, _ := nested.Value(crd.Object, "spec", "group").(string)
	kind, _ := nested.Value(crd.Object, "spec", "names", "kind").(string)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.current = nil
	if d.expected == nil {
		d.expected = map[schema.GroupVersionKind]time.Time{}
	}
	for _, version := range nested.Maps(crd.Object, "spec", "versions") {
		if name, ok := version["name"].(string); ok && version["served"] == true {
			d.expected[schema.GroupVersionKind{Group: group, Version: name, Kind: kind}] = time.Now().Add(announceWithin)
		}
	}
}

// forget drops what is known, after a CRD was deleted.
func (d *discoveryCache) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.current, d.expected = nil, nil
}

// awaits reports whether a matching kind is expected but not yet in known.
func (d *discoveryCache) awaits(known *catalog, matches func(schema.GroupVersionKind) bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.expected, func(gvk schema.GroupVersionKind, until time.Time) bool {
		_, listed := known.find(gvk)
		return listed || time.Now().After(until)
	})
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.expected)), matches)
}
