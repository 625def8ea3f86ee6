package apply

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/merge"
)

// schemaFor is how long a custom resource's schema is reused, unless this client
// writes a CRD.
const schemaFor = time.Minute

type cachedSchema struct {
	turn   chan struct{} // a lock whose waiters can be cancelled
	read   time.Time
	schema *merge.Schema
}

func (r Resource) isBuiltIn() bool {
	return merge.IsBuiltin(r.GroupVersionKind().GroupVersion().String(), r.Kind)
}

// schemaOf returns the schema of a custom resource. It is nil for a built-in
// kind, and where the server has none or will not show it.
func (c *Client) schemaOf(ctx context.Context, resource Resource) (*merge.Schema, error) {
	if resource.isBuiltIn() {
		return nil, nil
	}
	entry, _ := c.schemas.LoadOrStore(resource.GroupVersionKind(), &cachedSchema{turn: make(chan struct{}, 1)})
	cached := entry.(*cachedSchema)
	select {
	case cached.turn <- struct{}{}:
		defer func() { <-cached.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if time.Since(cached.read) > schemaFor {
		schema, err := c.fetchSchema(ctx, resource)
		if err != nil {
			return nil, fmt.Errorf("reading the schema of %s: %w", resource.Kind, err)
		}
		cached.schema, cached.read = schema, time.Now()
	}
	return cached.schema, nil
}

// withoutRefusedNulls drops the nulls that a custom resource's schema does not
// allow. The server prunes them from other writes, but refuses them in an apply.
func (c *Client) withoutRefusedNulls(ctx context.Context, resource Resource, object map[string]any) (map[string]any, error) {
	if _, hasNulls := withoutNulls(object, ""); !hasNulls {
		return object, nil
	}
	schema, err := c.schemaOf(ctx, resource)
	if err != nil || schema == nil {
		return object, err
	}
	// Any other fault in the object is the server's to name.
	if storable, err := merge.ThreeWay(nil, nil, object, merge.Options{Schema: schema}); err == nil {
		object = storable
	}
	return object, nil
}

// fetchSchema prefers the CRD, which is never out of date, to the OpenAPI
// document, which every user may read.
func (c *Client) fetchSchema(ctx context.Context, resource Resource) (*merge.Schema, error) {
	gv := resource.GroupVersionKind().GroupVersion()
	sources := []struct {
		path string
		read func(map[string]any) (*merge.Schema, error)
	}{
		{
			kubeapi.CRDs.Path("", resource.Name+"."+resource.Group),
			func(crd map[string]any) (*merge.Schema, error) { return merge.SchemaFromCRD(crd, resource.Version) },
		},
		{
			"/openapi/v3" + kubeapi.VersionPath(gv),
			func(document map[string]any) (*merge.Schema, error) {
				return merge.SchemaFromOpenAPI(document, gv.String(), resource.Kind)
			},
		},
	}
	for _, source := range sources {
		document, err := c.api.GetTree(ctx, kubeapi.Request{Path: source.path})
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if schema, err := source.read(document); err == nil {
			return schema, nil
		}
	}
	return nil, nil
}
