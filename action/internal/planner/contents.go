package planner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/release"
)

// checkContents is the gate's check of a Namespace or CRD, whose deletion takes
// all that is in it, or of its kind. It returns why the container stays, or ""
// and what goes with it.
func (sc *scope) checkContents(ctx context.Context, g gate, container *unstructured.Unstructured, dropped []*plan.Object) (string, plan.Contents) {
	kind := kinds.DefinedBy(container.Object)
	holds := func(ref apply.Ref) bool {
		return ref.GroupKind() == kind || kind.Empty() && ref.Namespace == container.GetName()
	}
	wanted := slices.DeleteFunc(slices.Collect(maps.Keys(g.wanted)), func(ref apply.Ref) bool { return !holds(ref) })
	if len(wanted) > 0 {
		first := slices.MinFunc(wanted, func(a, b apply.Ref) int { return strings.Compare(a.String(), b.String()) })
		return fmt.Sprintf("deleting it would also delete %s, which the release still needs", first), plan.Contents{}
	}
	c := contents{key: sc.key, deleted: map[apply.Ref]bool{}, orphans: sc.options.Cascade == plan.CascadeOrphan,
		isOwnHook: func(ref apply.Ref) bool { return sc.isOwnHook(ref, nil) },
		get: func(gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
			return sc.cluster.Get(ctx, gvk, namespace, name)
		}}
	for _, o := range dropped {
		if holds(o.Ref) && o.Stays != "" && o.Stays != leftAsHook {
			return fmt.Sprintf("deleting it would also delete %s, which is kept", o.Ref), plan.Contents{}
		}
		c.deleted[o.Ref] = o.Stays == ""
	}
	var objects []*unstructured.Unstructured
	var err error
	if kind.Empty() {
		objects, err = sc.cluster.NamespaceContents(ctx, container.GetName())
	} else {
		objects, err = sc.cluster.ListMetadata(ctx, kind.WithVersion(""), "")
	}
	if sc.options.DeleteContents {
		return "", plan.Contents{Objects: c.unplanned(objects), Unknown: err != nil}
	}
	if err != nil {
		return fmt.Sprintf("its contents could not be listed: %v", err), plan.Contents{}
	}
	if other := c.firstThatStays(objects); other != nil {
		return fmt.Sprintf("deleting it would also delete %s, which does not belong to this release", apply.RefOf(other)), plan.Contents{}
	}
	return "", plan.Contents{Objects: c.unplanned(objects)}
}

// contents decides whether the objects in a container would go in any case.
type contents struct {
	key release.Key
	// deleted holds what the plan deletes, and orphans says that dependents stay.
	deleted   map[apply.Ref]bool
	orphans   bool
	isOwnHook func(apply.Ref) bool
	get       func(gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error)

	listed map[types.UID]*unstructured.Unstructured
	going  map[types.UID]bool
}

// unplanned returns the objects that the plan does not name as deletions.
func (c contents) unplanned(objects []*unstructured.Unstructured) []apply.Ref {
	var refs []apply.Ref
	for _, o := range objects {
		if ref := apply.RefOf(o); !c.deleted[ref] && !c.isAutomatic(o) && !c.isOwnRecord(o) {
			refs = append(refs, ref)
		}
	}
	return refs
}

func (c contents) firstThatStays(objects []*unstructured.Unstructured) *unstructured.Unstructured {
	c.listed, c.going = map[types.UID]*unstructured.Unstructured{}, map[types.UID]bool{}
	for _, o := range objects {
		c.listed[o.GetUID()] = o
	}
	for _, o := range objects {
		if !c.goes(o) && !c.isAutomatic(o) {
			return o
		}
	}
	return nil
}

// goes reports whether an object is the release's to delete, or is owned only by
// such objects.
func (c contents) goes(o *unstructured.Unstructured) bool {
	if going, known := c.going[o.GetUID()]; known {
		return going
	}
	c.going[o.GetUID()] = false // ends a cycle of owners
	ref, owners := apply.RefOf(o), o.GetOwnerReferences()
	going := c.deleted[ref] || o.GetDeletionTimestamp() != nil || c.isOwnRecord(o) ||
		ownership.IsHook(o) && c.isOwnHook(ref) && !kinds.HoldsData(ref.GroupKind()) && !ownership.AsksToBeKept(o)
	if !going && len(owners) > 0 && !c.orphans {
		going = !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return !c.ownerGoes(owner, o.GetNamespace()) })
	}
	c.going[o.GetUID()] = going
	return going
}

func (c contents) ownerGoes(ref metav1.OwnerReference, namespace string) bool {
	if going, known := c.going[ref.UID]; known {
		return going
	}
	owner := c.listed[ref.UID]
	if owner == nil {
		var err error
		if owner, err = c.get(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), namespace, ref.Name); err != nil {
			return false
		}
	}
	return owner == nil || owner.GetUID() != ref.UID || c.goes(owner)
}

// isOwnRecord matches the release's records, their parts, its lock and its count of failures.
func (c contents) isOwnRecord(o *unstructured.Unstructured) bool {
	return ownership.StoredFor(o) == c.key.Location()
}

// isAutomatic matches what Kubernetes puts into a namespace by itself.
func (c contents) isAutomatic(o *unstructured.Unstructured) bool {
	ref := apply.RefOf(o)
	deleted := func(kind, name string) bool {
		return c.deleted[apply.Ref{Kind: kind, Namespace: ref.Namespace, Name: name}]
	}
	switch ref.GroupKind().String() {
	case "Event", "Event.events.k8s.io", "Lease.coordination.k8s.io":
		return true
	case "ServiceAccount":
		return ref.Name == "default"
	case "ConfigMap":
		return ref.Name == "kube-root-ca.crt" || ref.Name == "openshift-service-ca.crt"
	case "Endpoints":
		return deleted("Service", ref.Name)
	case "Secret":
		account := ownership.Annotation(o, "kubernetes.io/service-account.name")
		return account == "default" || deleted("ServiceAccount", account)
	}
	return false
}
