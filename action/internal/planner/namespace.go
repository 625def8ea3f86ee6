package planner

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

func namespaceRef(name string) apply.Ref { return apply.Ref{Kind: kinds.Namespace.Kind, Name: name} }

// ownNamespace returns the release's namespace if the manifest defines it.
func (sc *scope) ownNamespace(d *draft) *plan.Object {
	if i := slices.IndexFunc(d.wanted, func(o *plan.Object) bool { return o.Ref == namespaceRef(sc.key.Namespace) }); i >= 0 {
		return d.wanted[i]
	}
	return nil
}

// isFirst reports whether the release gets its first record.
func (sc *scope) isFirst() bool { return len(sc.history.Entries) == 0 && sc.desired.NewRevision }

func (sc *scope) newNamespace() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kinds.Namespace.WithVersion("v1"))
	u.SetName(sc.key.Namespace)
	u.SetLabels(map[string]string{"name": sc.key.Namespace})
	return u
}

// namespaceIsMissing looks for the namespace of a release that has no record yet.
func (sc *scope) namespaceIsMissing(ctx context.Context, d *draft) (bool, error) {
	if !sc.isFirst() || sc.ownNamespace(d) != nil || sc.desired.Earlier.CreatesNamespace(sc.key.Namespace) {
		return false, nil
	}
	live, err := sc.cluster.Get(ctx, kinds.Namespace.WithVersion("v1"), "", sc.key.Namespace)
	switch {
	case !apierrors.IsForbidden(err):
		return live == nil && err == nil, err
	case !sc.options.CreateNamespace: // a tenant's permissions imply the namespace
		return false, nil
	}
	// A user may be allowed to create what they may not read.
	_, err = sc.cluster.Plan(ctx, apply.Request{Desired: sc.newNamespace(), Method: apply.ClientSide})
	if plan.Reason(err) != "" {
		return false, nil
	}
	return err == nil, err
}

// addNamespace has the release's namespace created first, if it is missing.
func (sc *scope) addNamespace(d *draft, missing bool) {
	if own := sc.ownNamespace(d); own != nil && own.Live == nil && sc.isFirst() && sc.key.StorageNamespace == "" {
		d.namespace = own
	}
	if !missing {
		return
	}
	if !sc.options.CreateNamespace {
		d.problems = append(d.problems, plan.Problem{Err: fmt.Errorf("namespace %q: %w; the CreateNamespace option creates it", sc.key.Namespace, storage.ErrNoNamespace)})
	}
	// Also without CreateNamespace, so that the problem is not repeated for each object.
	u := sc.newNamespace()
	d.namespace = &plan.Object{Role: plan.OwnNamespace, Ref: apply.RefOf(u), From: render.Object{Unstructured: u}, Desired: u,
		Resource: apply.Resource{Version: "v1", Kind: kinds.Namespace.Kind, Name: "namespaces"}}
}
