package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Helm's policies for deleting a hook and for showing its log.
const (
	beforeCreation = "before-hook-creation"
	afterSuccess   = "hook-succeeded"
	afterFailure   = "hook-failed"
)

// Helm's phases of a hook's run.
const (
	phaseRunning   = "Running"
	phaseSucceeded = "Succeeded"
	phaseFailed    = "Failed"
)

const leftAsHook = "it is a hook"

// hookStep is one run of a hook.
type hookStep struct {
	step
	event    string
	index    int // in the record's Hooks
	weight   int
	policies []string
}

func (h *hookStep) deletedOn(policy string) bool {
	return h.ref.GroupKind() != crdKind && (slices.Contains(h.policies, policy) || policy == beforeCreation && len(h.policies) == 0)
}

// runs reports whether the hook is a process, not just an object.
func (h *hookStep) runs() bool {
	return h.ref.Group == "batch" && h.ref.Kind == "Job" || h.ref.Group == "" && h.ref.Kind == "Pod"
}

// replaces reports whether an existing object of the hook's name is deleted. An
// earlier run of a Job or Pod is, whatever the policy: it could not run again,
// and would block the release for good. What holds data is only if the chart
// says so in as many words.
func (h *hookStep) replaces() bool {
	if h.ref.Group == "" && slices.Contains([]string{"Namespace", "PersistentVolume", "PersistentVolumeClaim"}, h.ref.Kind) {
		return strings.Contains(annotation(h.desired, "helm.sh/hook-delete-policy"), beforeCreation)
	}
	return h.deletedOn(beforeCreation) || h.runs()
}

func storedHook(h render.Hook) release.Hook {
	return release.Hook{Name: h.GetName(), Kind: h.GetKind(), Path: h.Source, Manifest: h.Text,
		Events: h.Events, Weight: h.Weight, DeletePolicies: h.DeletePolicies, LogPolicies: h.LogPolicies}
}

// hooksOf returns the runs of a record's hooks that wanted accepts, in order.
func (w *work) hooksOf(ctx context.Context, r *release.Release, event string, wanted func(release.Hook) bool) ([]*hookStep, error) {
	var steps []*hookStep
	for i, hook := range r.Hooks {
		if !wanted(hook) {
			continue
		}
		objects, err := render.ParseManifest(hook.Manifest, nil)
		if err != nil {
			return nil, fmt.Errorf("hook %s of revision %d: %w", hook.Path, r.Revision, err)
		}
		if r == w.record && w.rendered != nil && w.newRevision && len(objects) == 1 && objects[0].GetKind() == hook.Kind {
			objects[0] = w.rendered.Hooks[i].Object // which can be traced
		}
		for _, o := range objects {
			o.Source = hook.Path
			steps = append(steps, &hookStep{step: step{from: o, unowned: true}, event: event, index: i, weight: hook.Weight, policies: hook.DeletePolicies})
		}
	}
	slices.SortStableFunc(steps, func(a, b *hookStep) int {
		return cmp.Or(cmp.Compare(a.weight, b.weight), strings.Compare(a.from.GetName(), b.from.GetName()))
	})
	for _, s := range steps {
		if err := w.place(ctx, &s.step, r != w.record || w.replays()); err != nil {
			return nil, err
		}
		if annotation(s.desired, hookAnnotation) == "" { // an item of a List, which the next run must know for a hook
			ownMap(ownMap(s.desired.Object, "metadata"), "annotations")[hookAnnotation] = strings.Join(r.Hooks[s.index].Events, ",")
		}
	}
	return steps, nil
}

// hooksFor returns the goal's hooks of one event.
func (w *work) hooksFor(ctx context.Context, event string) ([]*hookStep, error) {
	steps, err := w.hooksOf(ctx, w.record, event, func(h release.Hook) bool { return slices.Contains(h.Events, event) })
	return slices.DeleteFunc(steps, func(s *hookStep) bool {
		gone := w.replays() && s.unserved != nil && !isCustom(s.ref.Group) || w.op == OpUninstall && s.unserved != nil
		if gone {
			w.warnf("skipping the hook %s: %v", s.ref, s.unserved)
		}
		return gone
	}), err
}

func (w *work) gatherHooks(ctx context.Context) (err error) {
	pre, post := w.hookEvents()
	if w.pre, err = w.hooksFor(ctx, pre); err != nil {
		return err
	}
	if w.post, err = w.hooksFor(ctx, post); err != nil {
		return err
	}
	w.hooksAhead = len(w.pre) > 0
	// An object may be a hook and in the manifest, now or one after the other.
	w.hookRan = map[[2]string]bool{}
	for _, r := range append(slices.Clone(w.history.owning), w.record) {
		for _, hook := range r.Hooks {
			name := [2]string{hook.Kind, hook.Name}
			w.hookRan[name] = w.hookRan[name] || hook.LastRun.Phase != "" && r.Status != release.Uninstalled
		}
	}
	return nil
}

// tryHooks asks the server whether the hooks are valid. Nothing else is judged,
// since a hook may depend on any hook or object before it.
func (w *work) tryHooks(ctx context.Context) error {
	hooks := slices.Concat(w.pre, w.post)
	return parallel.Each(ctx, len(hooks), w.workers, func(i int) error {
		hook := hooks[i]
		if hook.unserved != nil {
			if !isCustom(hook.ref.Group) {
				hook.refusal = hook.unserved
			}
			return nil
		}
		trial := editable(hook.desired)
		if hook.ref.Name == "" {
			trial.SetName(generatedName(trial))
		} else if hook.live, _ = w.cluster.Get(ctx, trial.GroupVersionKind(), hook.ref.Namespace, hook.ref.Name); hook.live != nil {
			if hook.refusal = w.claimHook(hook); hook.refusal != nil || !hook.runs() {
				return nil //nolint:nilerr // a refusal stays in its step, to be judged with the others
			}
			trial.SetName(otherName(hook.ref.Name)) // its last run is in the way
		}
		_, err := w.cluster.Plan(ctx, apply.Request{Desired: trial, Method: w.apply.Method})
		var refused *apply.RefusedError
		if !errors.As(err, &refused) {
			if isVerdict(err) {
				return nil
			}
			return err
		}
		if (refused.Reason == apply.ReasonInvalid || refused.Reason == apply.ReasonUnknownField) && !isCustom(hook.ref.Group) {
			refused.Object = hook.ref
			hook.refusal = refused
		}
		return nil
	})
}

// claimHook refuses to replace an object that is plainly someone else's.
func (w *work) claimHook(hook *hookStep) error {
	owner := ownerOf(hook.live)
	if w.apply.Adopt || owner == w.history.key || hook.ref.GroupKind() == crdKind {
		return nil
	}
	earlierRun := annotation(hook.live, hookAnnotation) != "" || w.hookRan[[2]string{hook.ref.Kind, hook.ref.Name}]
	if owner != (release.Key{}) || hook.replaces() && !earlierRun {
		return &OwnershipError{Object: hook.ref, Owner: owner}
	}
	return nil
}

// otherName returns a different name that is as valid as the given one.
func otherName(name string) string {
	if strings.HasSuffix(name, "q") {
		return name[:len(name)-1] + "z"
	}
	return name[:len(name)-1] + "q"
}

// noteHookLeftovers reports the hook objects that an uninstall leaves.
func (w *work) noteHookLeftovers(ctx context.Context) error {
	if w.op != OpUninstall {
		return nil
	}
	seen := map[apply.Ref]bool{}
	for _, s := range w.deletions {
		seen[s.ref] = true
	}
	leave := func(ref apply.Ref) { w.left = append(w.left, Leftover{ref, leftAsHook}) }
	for _, hook := range slices.Concat(w.pre, w.post) {
		if !seen[hook.ref] && !hook.deletedOn(afterSuccess) {
			leave(hook.ref)
		}
		seen[hook.ref] = true
	}
	var objects []*unstructured.Unstructured
	for _, r := range w.history.owning {
		hooks, err := w.hooksOf(ctx, r, "", func(release.Hook) bool { return true })
		if err != nil {
			return err
		}
		for _, hook := range hooks {
			if hook.recall(r); !seen[hook.ref] && hook.unserved == nil {
				seen[hook.ref], objects = true, append(objects, hook.desired)
			}
		}
	}
	live, _ := w.cluster.Read(ctx, objects, apply.ReadOptions{}) // without the right to look, the list is shorter
	for _, object := range live {
		if object != nil {
			leave(apply.RefOf(object))
		}
	}
	return nil
}

// recall gives a hook with a generateName the name of its last run.
func (h *hookStep) recall(r *release.Release) {
	if h.ref.Name == "" {
		h.setName(r.Hooks[h.index].Name)
	}
}

func (h *hookStep) setName(name string) {
	h.ref.Name = name
	h.desired.SetName(name)
}
