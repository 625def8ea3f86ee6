package action

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply"
)

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

// planNamespace sees to the namespace of a release that has no record yet.
func (w *work) planNamespace(ctx context.Context) error {
	if len(w.history.entries) > 0 || !w.newRevision {
		return nil
	}
	name := w.history.key.Namespace
	ref := apply.Ref{Kind: namespaceKind.Kind, Name: name}
	if i := slices.IndexFunc(w.steps, func(s *step) bool { return s.ref == ref }); i >= 0 {
		if w.steps[i].live == nil {
			w.namespace = w.steps[i]
		}
		return nil
	}
	live, err := w.cluster.Get(ctx, namespaceKind.WithVersion("v1"), "", name)
	switch {
	case live != nil, apierrors.IsForbidden(err): // a tenant's rights imply the namespace
		return nil
	case err != nil:
		return err
	}
	desired := &unstructured.Unstructured{}
	desired.SetGroupVersionKind(namespaceKind.WithVersion("v1"))
	desired.SetName(name)
	desired.SetLabels(map[string]string{"name": name})
	w.namespace = &step{ref: ref, desired: desired, unowned: true}
	if !w.createNamespace {
		w.problems = append(w.problems, fmt.Errorf("namespace %q: %w", name, ErrNoNamespace))
		return nil
	}
	return w.planStep(ctx, w.namespace, w.apply.NoPreflight)
}

// createNamespace runs before the lock, which lives in the namespace.
func (x *execution) createNamespace(ctx context.Context) error {
	if x.namespace == nil {
		return nil
	}
	x.writes = ctx
	err := x.commit(ctx, x.namespace)
	if x.namespace.unowned && reasonOf(err) == apply.ReasonExists {
		x.namespace.stored, err = x.namespace.desired, nil
	}
	x.stale = true // the server can now judge the objects in it
	return err
}

// isHome reports whether ref is the namespace that holds the release's records.
func (w *work) isHome(ref apply.Ref) bool {
	return ref == apply.Ref{Kind: namespaceKind.Kind, Name: w.history.key.Namespace}
}
