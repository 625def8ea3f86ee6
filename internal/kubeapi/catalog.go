package kubeapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// acceptAggregated asks for all resources in one document. Servers before 1.27
// answer with the names of their groups instead.
const acceptAggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
	"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json"

// catalog is one immutable answer to discovery.
type catalog struct {
	asked       time.Time
	took        time.Duration
	kubeVersion string
	versionErr  error
	versions    []servedVersion
	kinds       map[schema.GroupKind][]Served // the preferred version first
	broken      []schema.GroupVersion
}

type servedVersion struct {
	schema.GroupVersion
	kinds    []Served
	subkinds []string // the kinds of subresources, such as Scale
	broken   bool
}

func (k *catalog) find(gvk schema.GroupVersionKind) (Served, bool) {
	for _, found := range k.kinds[gvk.GroupKind()] {
		if gvk.Version == "" || found.Version == gvk.Version {
			return found, true
		}
	}
	return Served{}, false
}

func (k *catalog) apis() *APIs {
	apis := &APIs{KubeVersion: k.kubeVersion}
	for _, version := range k.versions {
		name := version.String()
		if version.broken {
			apis.Broken = append(apis.Broken, name)
			continue
		}
		apis.Versions = append(apis.Versions, name)
		for _, kind := range version.kinds {
			apis.Versions = append(apis.Versions, name+"/"+kind.Kind)
		}
		for _, kind := range version.subkinds {
			apis.Versions = append(apis.Versions, name+"/"+kind)
		}
	}
	slices.Sort(apis.Versions)
	apis.Versions = slices.Compact(apis.Versions)
	return apis
}

func (c *Client) fetchCatalog(ctx context.Context) (*catalog, error) {
	known := &catalog{asked: time.Now(), kinds: map[schema.GroupKind][]Served{}}
	roots := []string{"/api", "/apis"}
	found := make([][]servedVersion, len(roots))
	failures := make([]error, len(roots))
	err := parallel.Each(ctx, len(roots)+1, len(roots)+1, func(i int) error {
		if i < len(roots) {
			found[i], failures[i] = c.fetchRoot(ctx, roots[i])
			return nil
		}
		var version map[string]any
		version, known.versionErr = c.GetTree(ctx, Request{Path: "/version"})
		known.kubeVersion, _ = version["gitVersion"].(string)
		return nil
	})
	for _, err := range append(failures, err, context.Cause(ctx)) {
		if err != nil {
			return nil, fmt.Errorf("discovering the cluster's APIs: %w", err)
		}
	}
	known.versions, known.took = slices.Concat(found...), time.Since(known.asked)
	for _, version := range known.versions {
		if version.broken {
			known.broken = append(known.broken, version.GroupVersion)
			continue
		}
		for _, kind := range version.kinds {
			key := schema.GroupKind{Group: kind.Group, Kind: kind.Kind}
			known.kinds[key] = append(known.kinds[key], kind)
		}
	}
	return known, nil
}

// fetchRoot returns the versions under /api or /apis, each group's preferred first.
func (c *Client) fetchRoot(ctx context.Context, root string) ([]servedVersion, error) {
	document, err := c.GetTree(ctx, Request{Path: root, Accept: acceptAggregated})
	if err != nil {
		return nil, err
	}
	if document["kind"] == "APIGroupDiscoveryList" {
		return aggregatedVersions(document), nil
	}
	names := legacyVersions(document)
	if root == "/api" && len(names) == 0 {
		return nil, fmt.Errorf("%s lists no version: this is not a Kubernetes API server", root)
	}
	versions := make([]servedVersion, len(names))
	return versions, parallel.Each(ctx, len(names), c.MaxInFlight(), func(i int) error {
		version, err := c.fetchVersion(ctx, names[i])
		version.broken = err != nil
		versions[i] = version
		return nil
	})
}

func aggregatedVersions(document map[string]any) []servedVersion {
	var versions []servedVersion
	for _, group := range nested.Maps(document, "items") {
		for _, entry := range nested.Maps(group, "versions") {
			version := servedVersion{broken: entry["freshness"] == "Stale"}
			version.Group, version.Version = nested.Text(group, "metadata", "name"), nested.Text(entry, "version")
			for _, resource := range nested.Maps(entry, "resources") {
				kind := Served{Resource: Resource{
					Group: version.Group, Version: version.Version, Kind: nested.Text(resource, "responseKind", "kind"),
					Name: nested.Text(resource, "resource"), Namespaced: resource["scope"] == "Namespaced",
				}}
				verbs, _ := resource["verbs"].([]any)
				for _, verb := range verbs {
					kind.verbs = append(kind.verbs, fmt.Sprint(verb))
				}
				for _, sub := range nested.Maps(resource, "subresources") {
					kind.HasStatus = kind.HasStatus || sub["subresource"] == "status"
					kind.HasScale = kind.HasScale || sub["subresource"] == "scale"
					if subkind := nested.Text(sub, "responseKind", "kind"); subkind != "" {
						version.subkinds = append(version.subkinds, subkind)
					}
				}
				if kind.Kind != "" {
					version.kinds = append(version.kinds, kind)
				}
			}
			version.putStoredFirst()
			versions = append(versions, version)
		}
	}
	return versions
}

func legacyVersions(document map[string]any) []schema.GroupVersion {
	var names []schema.GroupVersion
	core, _ := document["versions"].([]any)
	for _, version := range core {
		names = append(names, schema.GroupVersion{Version: fmt.Sprint(version)})
	}
	for _, group := range nested.Maps(document, "groups") {
		first := len(names)
		for _, entry := range nested.Maps(group, "versions") {
			name := schema.GroupVersion{Group: nested.Text(group, "name"), Version: nested.Text(entry, "version")}
			if name.Version == nested.Text(group, "preferredVersion", "version") {
				names = slices.Insert(names, first, name)
			} else {
				names = append(names, name)
			}
		}
	}
	return names
}

// fetchVersion asks one group and version for its resources.
func (c *Client) fetchVersion(ctx context.Context, gv schema.GroupVersion) (servedVersion, error) {
	version := servedVersion{GroupVersion: gv}
	request := Request{Method: http.MethodGet, Path: VersionPath(gv), Once: true}
	response, err := c.Do(ctx, request)
	// 503 is the lasting answer for an API whose server is down: retrying it
	// would hold up every other group.
	if err != nil && !apierrors.IsServiceUnavailable(err) {
		request.Once = false
		response, err = c.Do(ctx, request)
	}
	if err != nil {
		return version, err
	}
	var list metav1.APIResourceList
	if err := json.Unmarshal(response.Body, &list); err != nil {
		return version, err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(list.APIResources, func(resource metav1.APIResource) bool { return resource.Name == name })
	}
	for _, resource := range list.APIResources {
		if strings.Contains(resource.Name, "/") {
			version.subkinds = append(version.subkinds, resource.Kind)
			continue
		}
		version.kinds = append(version.kinds, Served{
			Resource:  Resource{Group: gv.Group, Version: gv.Version, Kind: resource.Kind, Name: resource.Name, Namespaced: resource.Namespaced},
			HasStatus: has(resource.Name + "/status"), HasScale: has(resource.Name + "/scale"), verbs: resource.Verbs,
		})
	}
	version.putStoredFirst()
	return version, nil
}

// putStoredFirst orders the resources so that, where several share a kind, the
// one that stores its objects is found. OpenShift's processedtemplates, for
// example, takes a Template and keeps nothing.
func (v *servedVersion) putStoredFirst() {
	rank := func(s Served) (missing int) {
		for _, verb := range []string{"get", "list", "create", "patch", "delete"} {
			if !s.supports(verb) {
				missing++
			}
		}
		return missing
	}
	slices.SortStableFunc(v.kinds, func(a, b Served) int { return rank(a) - rank(b) })
}

// VersionPath returns the URL path of a group's version.
func VersionPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}
