package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

const (
	// discoverFor is how long Discover reuses an answer, and so how long a CRD
	// that someone else installs can go unseen.
	discoverFor = 2 * time.Second
	// ResolveFor is how long Resolve trusts a hit. A miss always asks again.
	ResolveFor = time.Minute
	// announceWithin is how long the server may take to list a new CRD.
	announceWithin = 10 * time.Second
)

// APIs is what a cluster serves. The fields are those of apply.APIs.
type APIs struct {
	KubeVersion      string
	Versions, Broken []string
}

// discoveryCache shares one catalog, and one request for the next, among callers.
type discoveryCache struct {
	client *Client // asks for the catalog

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
	since := time.Now().Add(-discoverFor)
	c.discovery.mu.Lock()
	if known := c.discovery.current; known != nil {
		since = since.Add(-known.took) // or a slow answer would be too old on arrival
	}
	c.discovery.mu.Unlock()
	return c.DiscoverSince(ctx, since)
}

// DiscoverSince is Discover for a caller who knows that nothing has changed
// since the given time.
func (c *Client) DiscoverSince(ctx context.Context, since time.Time) (*APIs, error) {
	known, err := c.catalogSince(ctx, since)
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
// answer a *DiscoveryError. A hit may be up to maxAge old.
func (c *Client) Resolve(ctx context.Context, gvk schema.GroupVersionKind, maxAge time.Duration) (Served, error) {
	if gvk.Kind == "" {
		return Served{}, errors.New("the object has no kind, or its apiVersion is malformed")
	}
	asked := time.Now()
	matches := func(other schema.GroupVersionKind) bool {
		return other == gvk || gvk.Version == "" && other.GroupKind() == gvk.GroupKind()
	}
	known, err := c.catalogSince(ctx, asked.Add(-maxAge))
	if err != nil {
		return Served{}, err
	}
	if found, ok := known.find(gvk); ok {
		return found, nil
	}
	for range retry.Attempts(ctx, 4*time.Millisecond, 400*time.Millisecond) {
		if known, err = c.catalogSince(ctx, asked); err != nil {
			return Served{}, err
		}
		if found, ok := known.find(gvk); ok {
			return found, nil
		}
		if !c.discovery.awaits(known, matches) {
			return c.resolveMissing(ctx, known, gvk)
		}
		asked = time.Now()
	}
	return Served{}, context.Cause(ctx)
}

// LoadDiscovery asks for discovery unless a recent answer is at hand.
func (c *Client) LoadDiscovery(ctx context.Context) error {
	return c.LoadDiscoverySince(ctx, time.Now().Add(-ResolveFor))
}

// LoadDiscoverySince asks for discovery unless it was asked for after since.
func (c *Client) LoadDiscoverySince(ctx context.Context, since time.Time) error {
	_, err := c.catalogSince(ctx, since)
	return err
}

// ResolveSince is Resolve for a caller who knows that nothing has changed since the
// given time. The result is zero for a kind that is not served. If known is
// false, only Resolve can tell.
func (c *Client) ResolveSince(ctx context.Context, gvk schema.GroupVersionKind, since time.Time) (served Served, known bool) {
	catalog, err := c.catalogSince(ctx, since)
	if err != nil {
		return Served{}, false
	}
	served, found := catalog.find(gvk)
	return served, found || !slices.ContainsFunc(catalog.broken, func(gv schema.GroupVersion) bool { return gv.Group == gvk.Group })
}

// NamespacedResources returns, from fresh discovery, one version of each resource
// whose objects go with their namespace. An API that is down is an error.
func (c *Client) NamespacedResources(ctx context.Context) ([]Resource, error) {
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
			if kind.Namespaced && !seen[key] && kind.supports("list", "delete") {
				seen[key], resources = true, append(resources, kind.Resource)
			}
		}
	}
	return resources, nil
}

// resolveMissing tells a kind that is not served from one whose API is broken.
func (c *Client) resolveMissing(ctx context.Context, known *catalog, gvk schema.GroupVersionKind) (Served, error) {
	for _, gv := range known.broken {
		if gv.Group != gvk.Group || gvk.Version != "" && gv.Version != gvk.Version {
			continue
		}
		version, err := c.fetchVersion(ctx, gv)
		if err != nil {
			return Served{}, &DiscoveryError{GroupVersion: gv, Err: err}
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
	return Served{}, unknown
}

// catalogSince returns a catalog that was asked for no earlier than since. The
// load runs under its starter's context; if it fails, the next caller starts one.
func (c *Client) catalogSince(ctx context.Context, since time.Time) (*catalog, error) {
	d := c.discovery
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
	d := c.discovery
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if loaded != nil {
			d.current = loaded
		}
		close(d.loading)
		d.loading = nil
	}()
	return d.client.fetchCatalog(ctx)
}

// ExpectCRD notes that a CRD was written, so that its kinds are about to be listed.
func (c *Client) ExpectCRD(crd *unstructured.Unstructured) {
	d := c.discovery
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

// ForgetKinds drops what was discovered, after a CRD was deleted.
func (c *Client) ForgetKinds() {
	d := c.discovery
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
