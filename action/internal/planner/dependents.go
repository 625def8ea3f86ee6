package planner

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// mayOwnClaims reports whether the garbage collector may delete claims with an object.
func mayOwnClaims(ref apply.Ref) bool {
	return ref.Group == "apps" && ref.Kind == "StatefulSet" || kinds.RoleOf(ref.GroupKind()) == kinds.Custom
}

// claimList returns the claims of one namespace.
type claimList func() ([]*unstructured.Unstructured, error)

// claimLists returns a list for each namespace of the objects, which is read once.
func (sc *scope) claimLists(ctx context.Context, objects []*plan.Object) map[string]claimList {
	lists := map[string]claimList{}
	for _, o := range objects {
		lists[o.Ref.Namespace] = sync.OnceValues(func() ([]*unstructured.Unstructured, error) {
			return sc.cluster.ListMetadata(ctx, schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}, o.Ref.Namespace)
		})
	}
	return lists
}

// checkDependents is the gate's check of an object that Helm would leave. It
// returns why the object stays: a claim would go with it.
func (sc *scope) checkDependents(ctx context.Context, owner *unstructured.Unstructured, list claimList) string {
	claims, err := list()
	if err != nil {
		return fmt.Sprintf("the claims that it may own could not be listed: %v", err)
	}
	seen := map[types.UID]bool{}
	for _, claim := range claims {
		for queue := []*unstructured.Unstructured{claim}; len(queue) > 0; queue = queue[1:] {
			for _, ref := range queue[0].GetOwnerReferences() {
				if ref.UID == owner.GetUID() {
					return fmt.Sprintf("deleting it would also delete %s, which holds data", apply.RefOf(claim))
				}
				if seen[ref.UID] || ref.Kind == "Pod" { // a pod's claim is an ephemeral volume
					continue
				}
				seen[ref.UID] = true
				next, err := sc.cluster.Get(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), claim.GetNamespace(), ref.Name)
				if err != nil {
					return fmt.Sprintf("the owner of %s could not be read: %v", apply.RefOf(claim), err)
				} else if next != nil {
					queue = append(queue, next)
				}
			}
		}
	}
	return ""
}
