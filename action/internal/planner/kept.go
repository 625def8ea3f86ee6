package planner

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
)

// orphanKept removes the manifest's owner references from each object that the user
// asks to keep. Otherwise the garbage collector would delete it with its owner.
func (sc *scope) orphanKept(d *draft) {
	if !sc.desired.NewRevision && !sc.verb.removes {
		return
	}
	for _, o := range d.dropped {
		if o.Stays != keptByOption && o.Stays != keptByPolicy {
			continue
		}
		var owners []metav1.OwnerReference
		for _, form := range append(slices.Clip(o.Previous), o.Desired) {
			// A manifest that has both wants the garbage collector to delete the object.
			if !ownership.AsksToBeKept(form) {
				owners = append(owners, form.GetOwnerReferences()...)
			}
		}
		if len(owners) > 0 {
			d.orphaned = append(d.orphaned, &plan.Object{Role: plan.Orphaned, Ref: o.Ref, From: o.From, Resource: o.Resource, Live: o.Live,
				Desired: withOnlyOwners(o.Live, nil), Previous: []*unstructured.Unstructured{withOnlyOwners(o.Live, owners)}})
		}
	}
}

// withOnlyOwners returns an object of the same name, with no other field than owners.
func withOnlyOwners(object *unstructured.Unstructured, owners []metav1.OwnerReference) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(object.GroupVersionKind())
	u.SetNamespace(object.GetNamespace())
	u.SetName(object.GetName())
	u.SetOwnerReferences(owners)
	return u
}

// planOrphaned is planChange for an object of orphanKept.
func (sc *scope) planOrphaned(ctx context.Context, o *plan.Object, local bool) error {
	if o.Live == nil || !ownership.BelongsTo(o.Live, sc.key) {
		o.Change, o.Refusal = &apply.Change{Object: o.Ref, Action: apply.Unchanged}, o.Unreadable
		return nil
	}
	removed := o.Previous[0].GetOwnerReferences()
	others := slices.DeleteFunc(o.Live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return slices.ContainsFunc(removed, func(r metav1.OwnerReference) bool { return r.UID == owner.UID })
	})
	if len(others) == 0 {
		others = nil // which removes the field
	}
	live := ownership.Editable(o.Live)
	live.SetManagedFields(nil) // or the patch would convert the release's fields to client-side apply
	change, err := sc.cluster.Plan(ctx, apply.Request{Desired: withOnlyOwners(o.Live, others), Live: live, Method: apply.ClientSide, Local: local,
		Previous: []*unstructured.Unstructured{withOnlyOwners(o.Live, o.Live.GetOwnerReferences())}})
	if err != nil && plan.Reason(err) == "" {
		return err
	}
	o.Change, o.Refusal = cmp.Or(change, unplanned(o)), err
	return nil
}
