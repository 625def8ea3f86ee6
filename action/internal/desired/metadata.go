package desired

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// setMetadata gives a new record its labels, annotations and owners.
func (d Deploy) setMetadata(ctx context.Context, h *history.History, next *release.Release) error {
	base := h.Base()
	if base == nil || !h.Installed() {
		base = &release.Release{}
	}
	next.Labels, next.Annotations = inherit(base.Labels, d.Labels), inherit(base.Annotations, d.Annotations)
	if next.OwnerReferences = slices.Clone(d.Owners); d.Owners == nil {
		next.OwnerReferences = base.OwnerReferences
	}
	if len(next.Annotations) == 0 {
		next.Annotations = nil
	}
	if err := storage.ValidateMetadata(next); err != nil {
		return fmt.Errorf("%w: %w", plan.ErrInvalidOptions, err)
	}
	for _, owner := range d.Owners {
		if slices.ContainsFunc(base.OwnerReferences, func(old metav1.OwnerReference) bool { return sameOwner(old, owner) }) {
			continue
		}
		namespace := h.Key.Location().Namespace
		if missing, err := OwnerIsMissing(ctx, d.Cluster, owner, namespace); err != nil {
			return err
		} else if missing {
			return fmt.Errorf("%w: the owner %s %s with UID %s is neither cluster-scoped nor in the namespace %s, so Kubernetes would delete the release's record",
				plan.ErrInvalidOptions, owner.Kind, owner.Name, owner.UID, namespace)
		}
	}
	return nil
}

func inherit(old, given map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, old)
	maps.Copy(merged, given)
	maps.DeleteFunc(merged, func(key, _ string) bool { return given[key] == "null" })
	return merged
}

func sameOwner(a, b metav1.OwnerReference) bool { return reflect.DeepEqual(a, b) }

// Getter reads one object, and returns nil if there is none.
type Getter interface {
	Get(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error)
}

// OwnerIsMissing reports whether the garbage collector would not find the owner of
// an object in namespace, and so would delete that object. An owner that may not
// be read is taken to exist.
func OwnerIsMissing(ctx context.Context, cluster Getter, owner metav1.OwnerReference, namespace string) (bool, error) {
	live, err := cluster.Get(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), namespace, owner.Name)
	switch {
	case apierrors.IsForbidden(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("reading the owner %s %s: %w", owner.Kind, owner.Name, err)
	}
	return live == nil || live.GetUID() != owner.UID, nil
}
