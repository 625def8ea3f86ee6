package planner

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
)

// ownersToRemove returns the owner references that a manifest gave to an object
// which the user asks to keep. The garbage collector would delete it with them.
func (g gate) ownersToRemove(c candidate) (o plan.Owners) {
	if !g.removesOwners || c.live == nil || c.live.GetDeletionTimestamp() != nil || c.hook || g.checkOwner(c) != "" {
		return o
	}
	if o.Required = apply.Chosen(c.ref, false, g.keep); !o.Required && !ownership.AsksToBeKept(c.live) {
		return o
	}
	for _, owner := range c.live.GetOwnerReferences() {
		if slices.ContainsFunc(c.stored, func(form *unstructured.Unstructured) bool {
			// A manifest with both the annotation and an owner leaves the deletion to the garbage collector.
			return (o.Required || !ownership.AsksToBeKept(form)) && hasOwner(form, owner)
		}) {
			o.References = append(o.References, owner)
		}
	}
	return o
}

func hasOwner(object *unstructured.Unstructured, owner metav1.OwnerReference) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(has metav1.OwnerReference) bool { return has.UID == owner.UID })
}

func warnOfRemovedOwners(d *draft) {
	for _, o := range d.dropped {
		for _, owner := range o.RemoveOwners.References {
			d.warnf("%s is kept, so its reference to the owner %s %s will be removed", o.Ref, owner.Kind, owner.Name)
		}
	}
}

// addOwnerRemoval has kept objects lose their owners. It has to come before whatever
// may delete such an owner: a hook, a write that recreates, or a deletion.
func addOwnerRemoval(c *chain, dropped []*plan.Object) {
	owned, _ := partition(dropped, func(o *plan.Object) bool { return o.Live != nil && len(o.Live.GetOwnerReferences()) > 0 })
	if len(owned) > 0 {
		c.then(plan.RemoveOwners{Objects: ids(owned)})
	}
}
