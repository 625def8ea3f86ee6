package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// ApplyOptions tunes Apply. The zero value does what kubectl apply does.
type ApplyOptions struct {
	// Namespace is for objects that name none. Empty means "default".
	Namespace string
	// Method is LastApplied if empty. ClientSide has no previous objects to compare
	// with here, and so removes no field.
	Method Method
	// DryRun returns the changes without making them.
	DryRun bool
	// Adopt, Recreate and OnConflict are as in a Request. OnConflict is never
	// called concurrently.
	Adopt      bool
	Recreate   bool
	OnConflict func(Conflict) Resolution
	// AdoptOnly and RecreateOnly turn on Adopt and Recreate for only the objects that they
	// select.
	AdoptOnly, RecreateOnly []Selector
	// ForceReplace is as in a Request, and ForceReplaceOnly limits it likewise.
	ForceReplace     bool
	ForceReplaceOnly []Selector
	// Ignore is as in a Request.
	Ignore []IgnoreRule
}

// Apply brings a set of objects to their desired state, with no release: it
// keeps no history and deletes nothing. Objects are written in parallel, except
// that each waits for what it depends on, as in a release.
//
// Everything is planned before the first write, and all conflicts and refusals
// are reported together. A refusal that other objects of the set may resolve,
// such as a missing namespace or kind, is a warning until those have been
// written.
//
// The changes are returned in Helm's order of kinds; once made, each has the stored
// object as its Result. If a write fails, only the changes that were made are
// returned.
func (c *Client) Apply(ctx context.Context, objects []*unstructured.Unstructured, opts ApplyOptions) ([]*Change, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	for _, selector := range slices.Concat(opts.AdoptOnly, opts.RecreateOnly, opts.ForceReplaceOnly) {
		if err := selector.Validate(); err != nil {
			return nil, fmt.Errorf("apply: %w", err)
		}
	}
	objects, err := c.arrange(ctx, objects, cmp.Or(opts.Namespace, "default"))
	if err != nil {
		return nil, err
	}
	s := c.newSet(objects, opts)
	if err := s.plan(ctx, s.members); err != nil {
		return nil, err
	}
	s.warnOfUnusedRules()
	if _, _, err := s.decide(); err != nil || opts.DryRun {
		return s.planned(), err
	}
	err = s.write(ctx)
	return s.made(), err
}

// arrange gives the objects their namespaces and their order, each object once.
func (c *Client) arrange(ctx context.Context, objects []*unstructured.Unstructured, namespace string) ([]*unstructured.Unstructured, error) {
	if i := slices.Index(objects, nil); i >= 0 {
		return nil, fmt.Errorf("apply: object %d is nil", i)
	}
	namespaced := map[schema.GroupKind]bool{}
	for _, crd := range objects {
		if RefOf(crd).isCRD() {
			namespaced[kinds.DefinedBy(crd.Object)] = nested.Text(crd.Object, "spec", "scope") == "Namespaced"
		}
	}
	var arranged []*unstructured.Unstructured
	seen := map[Ref]*unstructured.Unstructured{}
	for _, object := range objects {
		ref := RefOf(object)
		kind := ref.GroupKind()
		if _, known := namespaced[kind]; !known {
			resource, err := c.Resolve(ctx, object.GroupVersionKind())
			if err != nil {
				return nil, fmt.Errorf("%s: %w", ref, err)
			}
			namespaced[kind] = resource.Namespaced
		}
		tree := without(object.Object, "metadata", "namespace")
		if namespaced[kind] {
			tree = with(tree, cmp.Or(ref.Namespace, namespace), "metadata", "namespace")
		}
		object = &unstructured.Unstructured{Object: tree}
		ref = RefOf(object)
		if first := seen[ref]; first == nil {
			seen[ref], arranged = object, append(arranged, object)
		} else if !sameValue(first.Object, tree) {
			return nil, fmt.Errorf("%s is defined twice, with different content", ref)
		}
	}
	slices.SortStableFunc(arranged, func(a, b *unstructured.Unstructured) int { return kinds.CompareInstall(a.GetKind(), b.GetKind()) })
	return arranged, nil
}
