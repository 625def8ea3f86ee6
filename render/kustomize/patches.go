package kustomize

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render"
)

// Patch is an entry of a kustomization's patches.
type Patch struct {
	// Text is one strategic merge patch, or a JSON patch, in YAML or JSON.
	Text string
	// Target chooses the objects, and may match none. Without it, the patch
	// itself must name an object that exists, by kind and name.
	Target Target
}

// Target chooses objects as in a kustomization. An empty field matches all, and
// all but the selectors are anchored regular expressions.
type Target struct {
	Group, Version, Kind, Namespace, Name string
	LabelSelector, AnnotationSelector     string
}

// Patches returns a post-renderer that applies the patches in order.
func Patches(patches ...Patch) render.PostRenderer {
	patches = slices.Clone(patches)
	return render.PostRenderer{
		ID: fmt.Sprintf("patches-%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", patches))),
		Func: func(ctx context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
			return parallel.Detach(ctx, func() (_ []*unstructured.Unstructured, err error) {
				for i, patch := range patches {
					if objects, err = patch.apply(ctx, objects); err != nil {
						return nil, fmt.Errorf("patch %d: %w", i+1, err)
					}
				}
				return objects, nil
			})
		},
	}
}

// applyOperations applies a JSON patch. Each copy operation can double the
// object, so it must have at most so many bytes before each.
func applyOperations(ctx context.Context, r *resource.Resource, patch any, most int) error {
	operations, isList := patch.([]any)
	if !isList {
		return errors.New("it is neither a map nor a list of operations")
	}
	for len(operations) > 0 && ctx.Err() == nil {
		copied := slices.IndexFunc(operations, func(op any) bool { return fieldAt(op, "op") == "copy" })
		if copied >= 0 && nodeBytes(r.YNode()) > most {
			return limit.Exceeded("the size of an object before a copy operation, in bytes,", most)
		}
		count := cmp.Or(copied+1, len(operations))
		text, err := json.Marshal(operations[:count])
		if err == nil {
			err = r.ApplyFilter(patchjson6902.Filter{Patch: string(text)})
		}
		if err != nil {
			return err
		}
		operations = operations[count:]
	}
	return ctx.Err()
}

func nodeBytes(n *yaml.Node) int {
	size := nodeSize + len(n.Value)
	for _, child := range n.Content {
		size += nodeBytes(child)
	}
	return size
}

func (p Patch) apply(ctx context.Context, objects []*unstructured.Unstructured) (kept []*unstructured.Unstructured, err error) {
	library.Lock()
	defer library.Unlock()
	defer recoverInto(&err)
	factory := provider.NewDepProvider().GetResourceFactory()
	tree, err := yamltree.Decode([]byte(p.Text), yamltree.Integers)
	if err != nil {
		return nil, err
	}
	t, edit := p.Target, func(r *resource.Resource) error { return applyOperations(ctx, r, tree, maxCopiedBytes/2) }
	fields, isMerge := tree.(map[string]any)
	switch {
	case isMerge && len(slices.Collect(yamltree.Documents([]byte(p.Text)))) > 1:
		return nil, errors.New("it holds several documents: make each a Patch")
	case isMerge:
		patch, err := factory.FromMap(fields)
		if err != nil {
			return nil, errors.New("a strategic merge patch needs a kind and a metadata.name")
		}
		if t == (Target{}) {
			t = Target{Group: patch.GetGvk().Group, Kind: patch.GetKind(), Name: patch.GetName()}
		}
		edit = func(r *resource.Resource) error {
			own := patch.DeepCopy()
			own.SetGvk(r.GetGvk())
			return r.ApplySmPatch(own)
		}
	case t == Target{}:
		return nil, errors.New("a JSON patch needs a Target")
	}
	selector := types.Selector{LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector,
		ResId: resid.ResId{Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace}}
	matched := false
	for _, object := range objects {
		// A target without a namespace in its manifest is in the release's.
		if ns, _, _ := unstructured.NestedString(fields, "metadata", "namespace"); p.Target == (Target{}) && ns != "" && object.GetNamespace() != "" && object.GetNamespace() != ns {
			kept = append(kept, object)
			continue
		}
		hit, err := patchOne(factory, object, selector, edit)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, fmt.Errorf("%s/%s: %w", object.GetKind(), object.GetName(), err)
		}
		if matched = matched || hit; object.Object != nil {
			kept = append(kept, object)
		}
	}
	if !matched && p.Target == (Target{}) {
		return nil, fmt.Errorf("there is no %s named %s", t.Kind, t.Name)
	}
	return kept, nil
}

// patchOne edits an object in place if it is selected, and empties one that the
// patch deletes. Objects go singly, since hooks may share a name or have none.
func patchOne(factory *resource.Factory, object *unstructured.Unstructured, selector types.Selector, edit func(*resource.Resource) error) (bool, error) {
	named := object.DeepCopy()
	if named.GetName() == "" {
		named.SetName(named.GetGenerateName())
	}
	r, err := factory.FromMap(named.Object)
	if err != nil {
		return false, errors.New("it needs a kind and a name")
	}
	one := resmap.New()
	if err := one.Append(r); err != nil {
		return false, err
	}
	if selected, err := one.Select(selector); err != nil || len(selected) == 0 {
		return false, err
	}
	if err := edit(r); err != nil && object.GetKind() == "Secret" && !errors.As(err, new(*limit.Error)) {
		return true, errors.New("the patch cannot be applied; the cause is hidden, as it may repeat a secret value")
	} else if err != nil {
		return true, err
	}
	if r.IsNilOrEmpty() {
		object.Object = nil
		return true, nil
	}
	text, err := r.MarshalJSON()
	if err != nil {
		return true, err
	}
	generated := object.GetName() == ""
	if err := object.UnmarshalJSON(text); err != nil {
		return true, errors.New("the patched document is not a Kubernetes object")
	}
	if generated {
		object.SetName("")
	}
	return true, nil
}
