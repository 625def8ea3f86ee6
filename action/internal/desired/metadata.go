package desired

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		if err := d.checkOwner(ctx, owner, h.Key.Location().Namespace); err != nil {
			return err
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

// checkOwner refuses an owner that the garbage collector would not find, since it
// would then delete the record at once. One that may not be read is trusted.
func (d Deploy) checkOwner(ctx context.Context, owner metav1.OwnerReference, namespace string) error {
	live, err := d.Cluster.Get(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), namespace, owner.Name)
	switch {
	case apierrors.IsForbidden(err):
		return nil
	case err != nil:
		return fmt.Errorf("reading the owner %s %s: %w", owner.Kind, owner.Name, err)
	case live == nil || live.GetUID() != owner.UID:
		return fmt.Errorf("%w: the owner %s %s with UID %s is neither cluster-scoped nor in the namespace %s, so Kubernetes would delete the release's record",
			plan.ErrInvalidOptions, owner.Kind, owner.Name, owner.UID, namespace)
	}
	return nil
}
