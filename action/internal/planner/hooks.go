package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// collectHooks lists the hooks that will run, those that an interrupted run left
// running, and what hooks leave behind when the release goes.
func (sc *scope) collectHooks(ctx context.Context, d *draft, placer *placer) (err error) {
	pre, post := sc.hookEvents()
	if d.pre, err = sc.hooksFor(ctx, d, placer, pre); err != nil {
		return err
	}
	if d.post, err = sc.hooksFor(ctx, d, placer, post); err != nil {
		return err
	}
	for _, name := range sc.desired.Tests.Only {
		if !slices.ContainsFunc(d.pre, func(h *plan.Hook) bool { return h.Ref.Name == name }) {
			return fmt.Errorf("%w: release %s has no test named %q", plan.ErrInvalidOptions, sc.key, name)
		}
	}
	d.pre = slices.DeleteFunc(d.pre, func(h *plan.Hook) bool { return sc.desired.Tests.Skips(h.Ref.Name) })
	for _, r := range sc.history.Records() {
		hooks, err := sc.pastHooks(ctx, placer, r, func(h release.Hook) bool { return wasInterrupted(h) && !sc.verb.partial })
		if d.interrupted = append(d.interrupted, hooks...); err != nil {
			return err
		}
	}
	if sc.verb.removes {
		return sc.collectLeftovers(ctx, d, placer)
	}
	return nil
}

func wasInterrupted(h release.Hook) bool {
	return h.LastRun.Phase == plan.PhaseRunning && !slices.Contains(h.Events, "test")
}

// hooksFor returns the desired record's hooks of one event.
func (sc *scope) hooksFor(ctx context.Context, d *draft, placer *placer, event string) ([]*plan.Hook, error) {
	hooks, err := sc.hooksOf(ctx, placer, sc.desired.Record, func(h release.Hook) bool { return slices.Contains(h.Events, event) })
	return slices.DeleteFunc(hooks, func(h *plan.Hook) bool {
		h.Event = event
		// A custom kind may come with an earlier hook, unless the release is going.
		gone := !sc.verb.rendered && kindIsGone(&h.Object) && (sc.verb.removes || kinds.RoleOf(h.Ref.GroupKind()) != kinds.Custom)
		if gone {
			d.warnf("skipping the hook %s: %v", h.Ref, h.Unserved)
		}
		return gone
	}), err
}

// pastHooks is hooksOf, with each generated name as it was in the last run.
func (sc *scope) pastHooks(ctx context.Context, placer *placer, r *release.Release, keep func(release.Hook) bool) ([]*plan.Hook, error) {
	hooks, err := sc.hooksOf(ctx, placer, r, keep)
	for _, h := range hooks {
		if h.Ref.Name == "" {
			setName(&h.Object, r.Hooks[h.Index].Name)
		}
	}
	return hooks, err
}

// hooksOf returns a record's hooks that keep accepts, in the order of running.
func (sc *scope) hooksOf(ctx context.Context, placer *placer, r *release.Release, keep func(release.Hook) bool) ([]*plan.Hook, error) {
	var hooks []*plan.Hook
	fresh := r == sc.desired.Record && sc.verb.rendered
	for i, stored := range r.Hooks {
		if !keep(stored) {
			continue
		}
		objects, err := render.ParseManifest(stored.Manifest, nil)
		if err != nil {
			return nil, fmt.Errorf("hook %s of revision %d: %w", stored.Path, r.Revision, err)
		}
		if fresh && sc.desired.Rendered != nil && sc.desired.NewRevision && len(objects) == 1 && objects[0].GetKind() == stored.Kind {
			objects[0] = sc.desired.Rendered.Hooks[i].Object // which can be traced
		}
		for _, o := range objects {
			if o.Source = stored.Path; !ownership.IsHook(o.Unstructured) { // an item of a List, which the next run must know for a hook
				ownership.SetHook(o.Unstructured, stored.Events)
			}
			hook := &plan.Hook{Object: plan.Object{From: o, Role: plan.HookObject}, Revision: r.Revision, Index: i, Weight: stored.Weight, Policies: stored.DeletePolicies}
			if err := placer.place(ctx, &hook.Object, !fresh); err != nil {
				return nil, err
			}
			hooks = append(hooks, hook)
		}
	}
	slices.SortStableFunc(hooks, func(a, b *plan.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), strings.Compare(a.Ref.Name, b.Ref.Name))
	})
	return hooks, nil
}

func setName(o *plan.Object, name string) {
	o.Desired, o.Ref.Name = ownership.Editable(o.Desired), name
	o.Desired.SetName(name)
}

// collectLeftovers adds every hook of the release to the dropped objects.
func (sc *scope) collectLeftovers(ctx context.Context, d *draft, placer *placer) error {
	seen := map[apply.Ref]bool{}
	for _, o := range d.dropped {
		seen[o.Ref] = true
	}
	for _, h := range slices.Concat(d.pre, d.post) {
		seen[h.Ref] = seen[h.Ref] || h.DeletedOn(plan.AfterSuccess)
	}
	for _, r := range sc.history.Owning {
		hooks, err := sc.pastHooks(ctx, placer, r, func(release.Hook) bool { return true })
		if err != nil {
			return err
		}
		for _, h := range hooks {
			if !seen[h.Ref] && h.Unserved == nil && h.Ref.Name != "" {
				seen[h.Ref], h.Role, d.dropped = true, plan.DroppedHook, append(d.dropped, &h.Object)
			}
		}
	}
	return nil
}

// expectLeftovers counts the hooks that are about to run among those that exist,
// and forgets the others that the user may not read.
func expectLeftovers(d *draft) {
	for _, o := range d.dropped {
		if o.Role != plan.DroppedHook {
			continue
		}
		if o.Unreadable = nil; o.Live == nil && slices.ContainsFunc(slices.Concat(d.pre, d.post), func(h *plan.Hook) bool { return h.Ref == o.Ref }) {
			o.Live = o.Desired
		}
	}
}

func (sc *scope) readHooks(ctx context.Context, d *draft) error {
	var objects []*plan.Object
	for _, h := range slices.Concat(d.pre, d.post, d.interrupted) {
		if h.Ref.Name != "" {
			objects = append(objects, &h.Object)
		}
	}
	return sc.read(ctx, objects)
}

// isOwnHook reports whether any revision at hand has a hook of that identity,
// which keep, if not nil, accepts.
func (sc *scope) isOwnHook(ref apply.Ref, keep func(*release.Release, release.Hook) bool) bool {
	return slices.ContainsFunc(append(sc.history.Records(), sc.desired.Record), func(r *release.Release) bool { return sc.hasHook(r, ref, keep) })
}

func (sc *scope) hasHook(r *release.Release, ref apply.Ref, keep func(*release.Release, release.Hook) bool) bool {
	return slices.ContainsFunc(r.Hooks, func(h release.Hook) bool {
		if (h.Name != ref.Name || h.Kind != ref.Kind) && !strings.HasSuffix(h.Kind, "List") || keep != nil && !keep(r, h) {
			return false
		}
		objects, _ := render.ParseManifest(h.Manifest, nil) // one that does not parse made nothing
		return slices.ContainsFunc(objects, func(o render.Object) bool {
			named := apply.RefOf(o.Unstructured)
			inNamespace := ref.Namespace == "" || cmp.Or(named.Namespace, sc.key.Namespace) == ref.Namespace
			return named.GroupKind() == ref.GroupKind() && cmp.Or(named.Name, h.Name) == ref.Name && inNamespace
		})
	})
}

// hookCandidate gathers the evidence about the live object of a hook's name. The
// annotation counts as proof, since an uninstall leaves hooks and no record.
func (sc *scope) hookCandidate(h *plan.Hook, live *unstructured.Unstructured) candidate {
	ran := func(r *release.Release, h release.Hook) bool {
		return h.LastRun.Phase != "" && r.Status != release.Uninstalled
	}
	earlierRun := !ownership.HasOwner(live) && (ownership.IsHook(live) || sc.isOwnHook(h.Ref, ran))
	return candidate{ref: h.Ref, live: live, stored: []*unstructured.Unstructured{h.Desired}, hook: true, claimed: earlierRun || sc.options.Adopts(h.Ref)}
}

// decideReplacement says whether an existing object of the hook's name is deleted
// or updated in place, or refuses to touch someone else's. An earlier run of a Job
// or Pod goes whatever its policy: it could not run again, and would block the
// release for good.
func (sc *scope) decideReplacement(ctx context.Context, g gate, h *plan.Hook) error {
	if h.Replaces = false; h.Live == nil || h.Ref.GroupKind() == kinds.CRD {
		return nil
	}
	c := sc.hookCandidate(h, h.Live)
	c.replaced = true
	c.explicit = h.Runs() || strings.Contains(ownership.Annotation(h.Desired, "helm.sh/hook-delete-policy"), plan.BeforeCreation)
	replace := h.Runs() || h.DeletedOn(plan.BeforeCreation)
	// Once written, a stranger's object would pass for the hook, and go with it.
	everDeleted := (replace || len(h.Policies) > 0) && !kinds.HoldsData(h.Ref.GroupKind())
	if g.checkOwner(c) != "" && (everDeleted || ownership.HasOwner(h.Live)) {
		return &plan.OwnershipError{Object: h.Ref, Owner: ownership.Owner(h.Live)}
	}
	h.Replaces = replace && sc.reasonToKeepHook(ctx, g, c) == ""
	return nil
}

func (sc *scope) reasonToKeepHook(ctx context.Context, g gate, c candidate) string {
	reason := g.reasonToKeep(c)
	if reason == "" && kinds.RoleOf(c.ref.GroupKind()) == kinds.Container {
		reason, _ = sc.checkContents(ctx, g, c.live, nil)
	}
	return reason
}

// dryRunHooks asks the server whether the hooks are valid. Nothing else is judged,
// since a hook may depend on any hook or object before it.
func (sc *scope) dryRunHooks(ctx context.Context, d *draft) error {
	hooks := slices.Concat(d.pre, d.post)
	return parallel.EachUntilError(ctx, len(hooks), sc.workers, func(i int) error {
		h := hooks[i]
		builtIn := kinds.RoleOf(h.Ref.GroupKind()) != kinds.Custom
		if h.Refusal = sc.decideReplacement(ctx, d.gate, h); h.Unserved != nil && builtIn {
			h.Refusal = h.Unserved
		}
		if h.Refusal != nil || sc.options.NoPreflight || sc.verb.hooksOnly || h.Live != nil && !h.Runs() {
			return nil //nolint:nilerr // a refusal stays with its hook
		}
		name := h.Ref.Name
		if name == "" {
			name = kubeapi.GenerateName(h.Desired.GetGenerateName())
		} else if h.Live != nil { // its last run is in the way
			name = otherName(name)
		}
		invalid, err := sc.validate(ctx, &h.Object, h.Ref.Namespace, name)
		if invalid != nil {
			h.Refusal = invalid
		}
		return err
	})
}

// otherName returns a different name that is as valid as the given one.
func otherName(name string) string {
	if strings.HasSuffix(name, "q") {
		return name[:len(name)-1] + "z"
	}
	return name[:len(name)-1] + "q"
}
