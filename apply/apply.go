package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

const uncheckedWarning = "not checked, as it depends on other changes: "

// ApplyOptions tunes Apply. The zero value does what kubectl apply does.
type ApplyOptions struct {
	// Namespace is for objects that name none. Empty means "default".
	Namespace string
	// Method is LastApplied if empty. ClientSide has no previous objects to go
	// by here, and so removes no field.
	Method Method
	// DryRun returns the changes without making them.
	DryRun bool
	// Adopt, Recreate and OnConflict are as in a Request. OnConflict is never
	// called concurrently.
	Adopt      bool
	Recreate   bool
	OnConflict func(Conflict) Resolution
}

// Apply brings a set of objects to their desired state, with no release: it
// keeps no history and deletes nothing. Objects go kind by kind, in Helm's order,
// and each CRD is established before the kinds that follow.
//
// Everything is planned before the first write, and all conflicts and refusals
// are reported together. A refusal that other objects of the set may cure, such
// as a missing namespace or kind, is a warning until that object's turn.
//
// The changes are returned in the order of applying; once made, each has the
// stored object as its Result. If a write fails, they are those that were made.
func (c *Client) Apply(ctx context.Context, objects []*unstructured.Unstructured, opts ApplyOptions) ([]*Change, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	objects, err := c.arrange(ctx, objects, cmp.Or(opts.Namespace, "default"))
	if err != nil {
		return nil, err
	}
	changes, deferred, err := c.planAll(ctx, objects, opts)
	if err != nil || opts.DryRun {
		return changes, err
	}
	var made []*Change
	for start, end := 0, 0; start < len(changes); start = end {
		// Within a kind, deferred objects follow the others, which may free a port.
		for end < len(changes) && changes[end].Object.Kind == changes[start].Object.Kind {
			end++
		}
		for _, late := range []bool{false, true} {
			stage := slices.DeleteFunc(slices.Clone(changes[start:end]), func(change *Change) bool { return deferred[change] != late })
			done, err := c.commitStage(ctx, stage)
			if made = append(made, done...); err != nil {
				return made, err
			}
		}
	}
	return made, nil
}

// arrange gives the objects their namespaces and their order, each object once.
func (c *Client) arrange(ctx context.Context, objects []*unstructured.Unstructured, namespace string) ([]*unstructured.Unstructured, error) {
	if i := slices.Index(objects, nil); i >= 0 {
		return nil, fmt.Errorf("apply: object %d is nil", i)
	}
	namespaced := map[Ref]bool{}
	for _, crd := range objects {
		if RefOf(crd).isCRD() {
			kind := Ref{Group: nested.Text(crd.Object, "spec", "group"), Kind: nested.Text(crd.Object, "spec", "names", "kind")}
			namespaced[kind] = nested.Text(crd.Object, "spec", "scope") == "Namespaced"
		}
	}
	var arranged []*unstructured.Unstructured
	seen := map[Ref]*unstructured.Unstructured{}
	for _, object := range objects {
		ref := RefOf(object)
		kind := Ref{Group: ref.Group, Kind: ref.Kind}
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

func (c *Client) planAll(ctx context.Context, objects []*unstructured.Unstructured, opts ApplyOptions) (changes []*Change, deferred map[*Change]bool, err error) {
	live, err := c.Read(ctx, objects, ReadOptions{})
	if err != nil {
		return nil, nil, err
	}
	request := Request{Method: cmp.Or(opts.Method, LastApplied), Adopt: opts.Adopt, Recreate: opts.Recreate}
	if opts.OnConflict != nil {
		var mu sync.Mutex
		request.OnConflict = func(conflict Conflict) Resolution {
			mu.Lock()
			defer mu.Unlock()
			return opts.OnConflict(conflict)
		}
	}
	changes = make([]*Change, len(objects))
	failures := make([]error, len(objects))
	err = parallel.Each(ctx, len(objects), workers, func(i int) error {
		request := request
		request.Desired, request.Live = objects[i], live[i]
		if changes[i], failures[i] = c.Plan(ctx, request); changes[i] == nil {
			return failures[i]
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	deferred = map[*Change]bool{}
	all := &ConflictError{}
	for i, failure := range failures {
		var conflicts *ConflictError
		var refused *RefusedError
		switch {
		case errors.As(failure, &conflicts):
			all.Conflicts, failures[i] = append(all.Conflicts, conflicts.Conflicts...), nil
		case errors.As(failure, &refused) && slices.ContainsFunc(changes, func(other *Change) bool { return other != changes[i] && other.mayCure(refused) }):
			changes[i].Warnings = append(changes[i].Warnings, uncheckedWarning+refused.Message)
			deferred[changes[i]], failures[i] = true, nil
		}
	}
	if len(all.Conflicts) > 0 {
		failures = append(failures, all)
	}
	return changes, deferred, errors.Join(failures...)
}

// mayCure reports whether making a change may remove the cause of a refusal.
func (c *Change) mayCure(refused *RefusedError) bool {
	ref := c.Object
	switch {
	case c.Action == Unchanged:
		return false
	case ref.isCRD():
		return nested.Text(c.Result.Object, "spec", "group") == refused.Object.Group && nested.Text(c.Result.Object, "spec", "names", "kind") == refused.Object.Kind
	case ref.Group == "" && ref.Kind == "Namespace":
		return ref.Name == refused.Object.Namespace && refused.Reason != ReasonInvalid && refused.Reason != ReasonUnknownField && refused.Reason != ReasonImmutable
	}
	switch refused.Reason {
	case ReasonNotFound:
		return c.Action == Create && containsAny(refused.Message, ref.Name)
	case ReasonForbidden, ReasonEscalation:
		return ref.Group == "rbac.authorization.k8s.io"
	case ReasonQuota:
		return ref.Kind == "ResourceQuota" || ref.Kind == "LimitRange"
	case ReasonPolicy, ReasonWebhook, ReasonWebhookUnreachable:
		return ref.Group == "admissionregistration.k8s.io"
	case ReasonAllocated:
		return ref.Kind == "Service" && c.Action != Create
	}
	return false
}

// commitStage makes changes in parallel, and returns those that succeeded.
func (c *Client) commitStage(ctx context.Context, stage []*Change) ([]*Change, error) {
	done := make([]*Change, len(stage))
	err := parallel.Each(ctx, len(stage), workers, func(i int) error {
		stored, err := c.Commit(ctx, stage[i])
		if err == nil {
			stage[i].Result, done[i] = stored, stage[i]
			stage[i].Warnings = slices.DeleteFunc(stage[i].Warnings, func(warning string) bool { return strings.HasPrefix(warning, uncheckedWarning) })
		}
		return err
	})
	done = slices.DeleteFunc(done, func(change *Change) bool { return change == nil })
	var definitions []*unstructured.Unstructured
	for _, change := range done {
		if change.Object.isCRD() {
			definitions = append(definitions, change.Result)
		}
	}
	if err == nil && len(definitions) > 0 {
		err = c.Wait(ctx, definitions, WaitOptions{})
	}
	return done, err
}
