package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

// missingFor is how long discovery must go on lacking a custom kind before a
// user who may not read CRDs believes that it is gone.
const missingFor = 1500 * time.Millisecond

var crdResource = Resource{Group: kinds.CRD.Group, Version: "v1", Kind: kinds.CRD.Kind, Name: "customresourcedefinitions"}

// Locate finds where the existing objects of a kind can be reached: at the
// version given, at another that is served, or in the group that the kind has
// moved to.
//
// An *UnknownKindError means that the kind is gone, and its objects with it.
// Discovery can briefly lack a custom kind, so its CRD is looked for too. If
// Locate cannot tell, or the API is down, it gives a *DiscoveryError.
func (c *Client) Locate(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	resource, err := c.Resolve(ctx, gvk)
	var unknown *UnknownKindError
	if !errors.As(err, &unknown) && !errors.As(err, new(*DiscoveryError)) {
		return resource, err
	}
	known, err := c.catalogSince(ctx, time.Now().Add(-resolveFor))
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
	resource, err := c.locateByCRD(ctx, known, gvk)
	if resource.Name != "" || err != nil && !apierrors.IsForbidden(err) {
		return resource, err
	}
	mayReadCRDs, start := err == nil, time.Now()
	for range retry.Attempts(ctx, missingFor/6, missingFor/3) {
		if gvk.Version != "" {
			version, err := c.fetchVersion(ctx, gvk.GroupVersion())
			if err != nil && !apierrors.IsNotFound(err) {
				return Resource{}, err
			}
			if i := slices.IndexFunc(version.kinds, func(k servedKind) bool { return k.Kind == gvk.Kind }); i >= 0 {
				return version.kinds[i].Resource, nil
			}
		}
		if mayReadCRDs {
			break
		}
		found, err := c.resolve(ctx, gvk.GroupKind().WithVersion(""), 0)
		if !errors.As(err, new(*UnknownKindError)) {
			return found.Resource, err
		}
		if time.Since(start) > missingFor {
			break
		}
	}
	return Resource{}, nil
}

// locateByCRD returns the resource that a kind's CRD defines, or the zero
// Resource if there is no such CRD.
func (c *Client) locateByCRD(ctx context.Context, known *catalog, gvk schema.GroupVersionKind) (Resource, error) {
	crds, err := c.list(ctx, crdResource, pageQuery{accept: acceptNames})
	if err != nil {
		return Resource{}, err
	}
	for _, head := range crds {
		plural, group, _ := strings.Cut(head.GetName(), ".")
		if group != gvk.Group || known.lists(group, plural) {
			continue
		}
		crd, err := c.fetch(ctx, crdResource, "", head.GetName())
		if err != nil {
			return Resource{}, err
		}
		// A CRD that was never established has no objects.
		if crd != nil && kinds.DefinedBy(crd.Object) == gvk.GroupKind() && findCondition(crd, "Established").status == "True" {
			return resourceOfCRD(crd, gvk)
		}
	}
	return Resource{}, nil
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
		return version.Group == group && slices.ContainsFunc(version.kinds, func(kind servedKind) bool { return kind.Name == plural })
	})
}

// withResource calls use with the located resource, and once more if that has
// stopped being served since it was discovered. Only Locate may call a kind gone.
func (c *Client) withResource(ctx context.Context, gvk schema.GroupVersionKind, use func(Resource) error) error {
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

// explainReadFailure gives a *RefusedError if a conversion webhook failed a read.
func explainReadFailure(ref Ref, err error) error {
	if kubeapi.IsConversionFailure(err) {
		return explainFailure(ref, err, secretsOf())
	}
	return err
}
