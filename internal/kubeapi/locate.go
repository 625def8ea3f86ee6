package kubeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

// missingFor is how long discovery must go on lacking a custom kind before a
// user who may not read CRDs believes that it is gone.
const missingFor = 1500 * time.Millisecond

// Locate is the one fallback from a version that is not served to another, or to
// the group that the kind has moved to. It gives an *UnknownKindError only on
// evidence that the kind is gone, and a *DiscoveryError if it cannot tell.
func (c *Client) Locate(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	served, err := c.Resolve(ctx, gvk, ResolveFor)
	var unknown *UnknownKindError
	if !errors.As(err, &unknown) && !errors.As(err, new(*DiscoveryError)) {
		return served.Resource, err
	}
	known, err := c.catalogSince(ctx, time.Now().Add(-ResolveFor))
	if err != nil {
		return Resource{}, err
	}
	anyVersion := gvk.GroupKind().WithVersion("")
	if found, ok := known.find(anyVersion); ok {
		return found.Resource, nil
	}
	if group, moved := kinds.Moved(gvk.Group, gvk.Kind); moved {
		return c.Locate(ctx, schema.GroupVersionKind{Group: group, Kind: gvk.Kind})
	}
	if found, err := c.resolveMissing(ctx, known, anyVersion); !errors.As(err, &unknown) {
		return found.Resource, err
	}
	// Only a group with a dot in its name can belong to a CRD.
	if strings.Contains(gvk.Group, ".") {
		resource, err := c.locateUnlisted(ctx, known, gvk)
		if ctx.Err() != nil {
			return Resource{}, context.Cause(ctx)
		}
		if err != nil {
			return Resource{}, &DiscoveryError{GroupVersion: gvk.GroupVersion(), Err: err}
		}
		if resource.Name != "" {
			return resource, nil
		}
	}
	return Resource{}, &UnknownKindError{Kind: gvk}
}

// locateUnlisted looks for a custom kind that discovery lacks. The zero Resource
// means that it is gone.
func (c *Client) locateUnlisted(ctx context.Context, known *catalog, gvk schema.GroupVersionKind) (Resource, error) {
	var defined, listed Resource
	var crdErr error
	err := parallel.All(ctx,
		func() error { defined, crdErr = c.locateByCRD(ctx, known, gvk); return nil },
		func() (err error) { listed, err = c.locateInVersion(ctx, gvk); return err })
	if found := cmp.Or(listed, defined); found.Name != "" {
		return found, nil
	}
	if err != nil || !apierrors.IsForbidden(crdErr) {
		return Resource{}, cmp.Or(err, crdErr)
	}
	start := time.Now()
	for range retry.Attempts(ctx, missingFor/6, missingFor/3) {
		found, err := c.Resolve(ctx, gvk.GroupKind().WithVersion(""), 0)
		if !errors.As(err, new(*UnknownKindError)) {
			return found.Resource, err
		}
		if time.Since(start) > missingFor {
			break
		}
	}
	return c.locateInVersion(ctx, gvk)
}

// locateInVersion asks the version's own document, which the server keeps apart
// from the aggregated one.
func (c *Client) locateInVersion(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	if gvk.Version == "" {
		return Resource{}, nil
	}
	version, err := c.fetchVersion(ctx, gvk.GroupVersion())
	if apierrors.IsNotFound(err) {
		return Resource{}, nil
	}
	for _, kind := range version.kinds {
		if kind.Kind == gvk.Kind {
			return kind.Resource, nil
		}
	}
	return Resource{}, err
}

// crdNames holds the names of the CRDs, as listed for one answer of discovery.
// Unlike discovery, they are not for every user to see.
type crdNames struct {
	turn  chan struct{} // a lock whose waiters can be cancelled
	of    *catalog
	names []string
}

// crdNames lists the CRDs once for each answer of discovery, since the kinds of
// one chart tend to be missing together.
func (c *Client) crdNames(ctx context.Context, known *catalog) ([]string, error) {
	select {
	case c.crds.turn <- struct{}{}:
		defer func() { <-c.crds.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if c.crds.of != known {
		list, err := List[struct{ Metadata struct{ Name string } }](ctx, c, Query{MetadataOnly: true}.request(CRDs), json.Unmarshal)
		if err != nil {
			return nil, err
		}
		c.crds.of, c.crds.names = known, make([]string, len(list.Items))
		for i, crd := range list.Items {
			c.crds.names[i] = crd.Metadata.Name
		}
	}
	return c.crds.names, nil
}

// locateByCRD returns the resource that a kind's CRD defines, or the zero
// Resource if there is no such CRD.
func (c *Client) locateByCRD(ctx context.Context, known *catalog, gvk schema.GroupVersionKind) (Resource, error) {
	names, err := c.crdNames(ctx, known)
	if err != nil {
		return Resource{}, err
	}
	for _, name := range names {
		plural, group, _ := strings.Cut(name, ".")
		if group != gvk.Group || known.lists(group, plural) {
			continue
		}
		crd, err := c.Get(ctx, CRDs, "", name)
		if err != nil {
			return Resource{}, err
		}
		// A CRD that was never established has no objects.
		if crd != nil && kinds.DefinedBy(crd.Object) == gvk.GroupKind() && isEstablished(crd) {
			return resourceOfCRD(crd, gvk)
		}
	}
	return Resource{}, nil
}

func isEstablished(crd *unstructured.Unstructured) bool {
	return slices.ContainsFunc(nested.Maps(crd.Object, "status", "conditions"),
		func(c map[string]any) bool { return c["type"] == "Established" && c["status"] == "True" })
}

func resourceOfCRD(crd *unstructured.Unstructured, gvk schema.GroupVersionKind) (Resource, error) {
	resource := Resource{
		Group: gvk.Group, Kind: gvk.Kind, Name: nested.Text(crd.Object, "spec", "names", "plural"),
		Namespaced: nested.Text(crd.Object, "spec", "scope") == "Namespaced",
	}
	for _, version := range nested.Maps(crd.Object, "spec", "versions") {
		if name := nested.Text(version, "name"); version["served"] == true && (resource.Version == "" || name == gvk.Version) {
			resource.Version = name
		}
	}
	if resource.Version == "" {
		return Resource{}, fmt.Errorf("the CustomResourceDefinition %s serves no version", crd.GetName())
	}
	return resource, nil
}

func (k *catalog) lists(group, plural string) bool {
	return slices.ContainsFunc(k.versions, func(version servedVersion) bool {
		return version.Group == group && slices.ContainsFunc(version.kinds, func(kind Served) bool { return kind.Name == plural })
	})
}

// WithResource calls use with the located resource, and once more if that has
// stopped being served since it was discovered. Only Locate may call a kind gone.
func (c *Client) WithResource(ctx context.Context, gvk schema.GroupVersionKind, use func(Resource) error) error {
	for range 2 {
		resource, err := c.Locate(ctx, gvk)
		if err != nil {
			return err
		}
		if err := use(resource); !errors.As(err, new(*UnknownKindError)) {
			return err
		}
	}
	return &DiscoveryError{GroupVersion: gvk.GroupVersion(), Err: fmt.Errorf("the kind %s is defined but not served", gvk.Kind)}
}
