package render

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// OwnedBy returns a post-renderer that gives objects an owner reference, so that
// Kubernetes deletes them when the owner is deleted. owner is an object that was
// read from the cluster, and kind is its kind. It becomes the controller of each
// object that has none. Make it the last post-renderer, so that it sees the objects
// as they will be written.
//
// These objects get no reference:
//   - hooks, and objects with the annotation helm.sh/resource-policy: keep;
//   - Namespaces, CRDs, PersistentVolumes and PersistentVolumeClaims, whose deletion
//     destroys data;
//   - if the owner is namespaced, cluster-scoped objects and those in other
//     namespaces, for which Kubernetes does not allow it. The result has a warning
//     for each.
func OwnedBy(owner metav1.Object, kind schema.GroupVersionKind) PostRenderer {
	o := ownerRef{kind: kind}
	if v := reflect.ValueOf(owner); v.IsValid() && (v.Kind() != reflect.Pointer || !v.IsNil()) {
		o.namespace, o.name, o.uid = owner.GetNamespace(), owner.GetName(), string(owner.GetUID())
	}
	return PostRenderer{ID: idOf("owner", kind, o.namespace, o.name, o.uid), Func: o.addToAll, SkipHooks: true}
}

type ownerRef struct {
	kind                 schema.GroupVersionKind
	namespace, name, uid string
}

func (o ownerRef) addToAll(ctx context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	if o.name == "" || o.uid == "" || o.kind.Version == "" || o.kind.Kind == "" {
		return nil, fmt.Errorf("%w: an owner needs a name, a UID, an API version and a kind", ErrInvalidInput)
	}
	run := postRunOf(ctx)
	if o.namespace == "" {
		// The garbage collector would look for it in each object's own namespace.
		if namespaced, _, err := run.namespaced(ctx, o.kind.GroupKind()); err != nil {
			return nil, err
		} else if namespaced {
			return nil, fmt.Errorf("%w: the owner has no namespace, but %s is a namespaced kind", ErrInvalidInput, o.kind.Kind)
		}
	}
	for _, u := range objects {
		kind, namespace := u.GroupVersionKind().GroupKind(), cmp.Or(u.GetNamespace(), run.input.Namespace)
		isOwner := kind == o.kind.GroupKind() && u.GetName() == o.name && (o.namespace == "" || namespace == o.namespace)
		if isOwner || kinds.HoldsData(kind) || kinds.AsksToBeKept(u.Object) || annotatedAsHook(u.Object) {
			continue
		}
		why, err := o.whyNot(ctx, run, kind, namespace)
		if err != nil {
			return nil, err
		} else if why != "" {
			run.warnf("%s gets no owner reference: %s", Object{Unstructured: u}.label(), why)
			continue
		}
		o.addTo(u)
	}
	return objects, nil
}

// whyNot says why the reference would be invalid on an object, if it would.
func (o ownerRef) whyNot(ctx context.Context, run *postRun, kind schema.GroupKind, namespace string) (string, error) {
	if o.namespace == "" {
		return "", nil
	}
	switch namespaced, known, err := run.namespaced(ctx, kind); {
	case err != nil:
		return "", err
	case !known:
		return "it is not known whether its kind is namespaced", nil
	case !namespaced:
		return "it is cluster-scoped, and the owner is namespaced", nil
	case namespace != o.namespace:
		return "it is in another namespace than the owner", nil
	}
	return "", nil
}

func (o ownerRef) addTo(u *unstructured.Unstructured) {
	others := nested.Maps(u.Object, "metadata", "ownerReferences")
	if slices.ContainsFunc(others, func(other map[string]any) bool { return other["uid"] == o.uid }) {
		return
	}
	ref := map[string]any{"apiVersion": o.kind.GroupVersion().String(), "kind": o.kind.Kind, "name": o.name, "uid": o.uid}
	if !slices.ContainsFunc(others, func(other map[string]any) bool { return other["controller"] == true }) {
		ref["controller"] = true
	}
	list, _ := metadataOf(u)["ownerReferences"].([]any)
	metadataOf(u)["ownerReferences"] = append(list, ref)
}
