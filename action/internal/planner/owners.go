package planner

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/merge"
)

// dropMissingOwners keeps a plan from adding a reference to an owner that does not
// exist, for which the garbage collector would delete the object. A manifest has
// one after its owner was recreated, restored from a backup, or deleted alone.
func (sc *scope) dropMissingOwners(ctx context.Context, d *draft) error {
	type ownerID struct{ namespace, uid string }
	missing := map[ownerID]bool{}
	for _, o := range sc.compared(d) {
		if o.Live == nil && sc.verb.rendered {
			continue // if its owner has just been deleted, a new object should go too
		}
		for _, owner := range addedOwners(o) {
			id := ownerID{o.Ref.Namespace, string(owner.UID)}
			if _, asked := missing[id]; !asked {
				var err error
				// A refusal, such as that of an unknown kind, does not show that it is missing.
				if missing[id], err = desired.OwnerIsMissing(ctx, sc.cluster, owner, id.namespace); err != nil && plan.Reason(err) == "" {
					return err
				}
			}
			if missing[id] {
				d.warnf("the owner %s %s with UID %s was not found, so references to it are not added", owner.Kind, owner.Name, owner.UID)
				dropOwner(o, owner)
			}
		}
	}
	return nil
}

// addedOwners returns the owners that an object is to have, and does not have yet.
func addedOwners(o *plan.Object) []metav1.OwnerReference {
	owners := o.Desired.GetOwnerReferences()
	if o.Live == nil {
		return owners
	}
	return slices.DeleteFunc(owners, func(owner metav1.OwnerReference) bool { return hasOwner(o.Live, owner) })
}

func dropOwner(o *plan.Object, owner metav1.OwnerReference) {
	others := slices.DeleteFunc(o.Desired.GetOwnerReferences(), func(other metav1.OwnerReference) bool { return other.UID == owner.UID })
	if len(others) == 0 {
		others = nil // which removes the field
	}
	o.Desired = o.Desired.DeepCopy()
	o.Desired.SetOwnerReferences(others)
}

// formerOwners stands in for the manifest of the release that an object is taken from.
// It has only the owner references written by that release, which client-side apply
// then removes as server-side apply does. They would otherwise get the object deleted.
func formerOwners(live *unstructured.Unstructured) []*unstructured.Unstructured {
	if len(live.GetOwnerReferences()) == 0 || !ownership.HasOwner(live) {
		return nil
	}
	fields, err := merge.ReadOwnership(live.Object)
	if err != nil {
		return nil
	}
	former := fields.Owners(ownership.NamePath)
	owners := slices.DeleteFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		path, err := merge.ParsePath(fmt.Sprintf("metadata.ownerReferences[uid=%q]", owner.UID))
		return err != nil || !slices.ContainsFunc(fields.Owners(path), func(writer merge.Owner) bool { return slices.Contains(former, writer) })
	})
	if len(owners) == 0 {
		return nil
	}
	form := &unstructured.Unstructured{}
	form.SetGroupVersionKind(live.GroupVersionKind())
	form.SetName(live.GetName())
	form.SetNamespace(live.GetNamespace())
	form.SetOwnerReferences(owners)
	return []*unstructured.Unstructured{form}
}
