package pods

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

// Remaining returns the metadata of the pods that the garbage collector has yet
// to remove after their owners, or their owners' owners, were deleted.
func Remaining(ctx context.Context, api *kubeapi.Client, deleted []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	byNamespace := map[string][]*unstructured.Unstructured{}
	for _, u := range deleted {
		kind := readiness.KindOf(u)
		if role := kinds.RoleOf(kind); u.GetNamespace() != "" && kind != kinds.Pod && (role == kinds.Workload || role == kinds.Custom) {
			byNamespace[u.GetNamespace()] = append(byNamespace[u.GetNamespace()], u)
		}
	}
	var remaining []*unstructured.Unstructured
	for namespace, owners := range byNamespace {
		pods, err := api.ListObjects(ctx, resource, kubeapi.Query{Namespace: namespace, MetadataOnly: true})
		if err != nil {
			return nil, err
		}
		o := ownership{api: api, namespace: namespace, deleted: owners, known: map[types.UID]bool{}}
		for _, pod := range pods {
			goes, err := o.goesToo(ctx, pod)
			if err != nil {
				return nil, err
			}
			if goes {
				remaining = append(remaining, pod)
			}
		}
	}
	return remaining, nil
}

// ownership follows owner references in one namespace.
type ownership struct {
	api       *kubeapi.Client
	namespace string
	deleted   []*unstructured.Unstructured
	known     map[types.UID]bool // whether an owner goes
}

// goesToo reports whether an object has owners, and all of them go.
func (o *ownership) goesToo(ctx context.Context, u *unstructured.Unstructured) (bool, error) {
	owners := u.GetOwnerReferences()
	for _, owner := range owners {
		goes, known := o.known[owner.UID]
		if !known {
			o.known[owner.UID] = false // references can form a cycle
			var err error
			if goes, err = o.ownerGoes(ctx, owner); err != nil {
				return false, err
			}
			o.known[owner.UID] = goes
		}
		if !goes {
			return false, nil
		}
	}
	return len(owners) > 0, nil
}

func (o *ownership) ownerGoes(ctx context.Context, owner metav1.OwnerReference) (bool, error) {
	if slices.ContainsFunc(o.deleted, func(u *unstructured.Unstructured) bool { return names(owner, u) }) {
		return true, nil
	}
	// An owner in between, such as a ReplicaSet, is often gone already. Only its
	// name then tells whose it was.
	if !slices.ContainsFunc(o.deleted, func(u *unstructured.Unstructured) bool { return namedAfter(owner, u) }) {
		return false, nil
	}
	served, err := o.api.Resolve(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), kubeapi.ResolveFor)
	if err != nil {
		return false, err
	}
	live, err := o.api.Get(ctx, served.Resource, o.namespace, owner.Name)
	switch {
	case apierrors.IsForbidden(err):
		return isGeneratedName(owner, o.deleted), nil
	case err != nil:
		return false, err
	case live == nil || live.GetUID() != owner.UID:
		return true, nil
	}
	return o.goesToo(ctx, live)
}

func names(owner metav1.OwnerReference, u *unstructured.Unstructured) bool {
	if u.GetUID() != "" {
		return owner.UID == u.GetUID()
	}
	return owner.Kind == u.GetKind() && owner.Name == u.GetName()
}

// namedAfter reports whether a controller may have made a built-in workload for u.
func namedAfter(owner metav1.OwnerReference, u *unstructured.Unstructured) bool {
	if kinds.RoleOf(readiness.KindOf(u)) != kinds.Custom {
		return isGeneratedName(owner, []*unstructured.Unstructured{u})
	}
	// Operators put words before and after the name, as in prometheus-main.
	isWorkload := kinds.RoleOf(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()) == kinds.Workload
	return isWorkload && strings.Contains("-"+owner.Name+"-", "-"+u.GetName()+"-")
}

// isGeneratedName reports whether owner is named as a ReplicaSet of one of the
// Deployments, or a Job of one of the CronJobs, would be.
func isGeneratedName(owner metav1.OwnerReference, parents []*unstructured.Unstructured) bool {
	parentKind := map[string]string{"ReplicaSet": "Deployment", "Job": "CronJob"}[owner.Kind]
	parentName := owner.Name[:max(0, strings.LastIndex(owner.Name, "-"))]
	return slices.ContainsFunc(parents, func(u *unstructured.Unstructured) bool { return u.GetKind() == parentKind && u.GetName() == parentName })
}
