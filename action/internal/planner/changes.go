package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
	"github.com/fairlead-sdk/fairlead/release"
)

func serialized(onConflict func(apply.Conflict) apply.Resolution) func(apply.Conflict) apply.Resolution {
	if onConflict == nil {
		return nil
	}
	var mu sync.Mutex
	return func(c apply.Conflict) apply.Resolution {
		mu.Lock()
		defer mu.Unlock()
		return onConflict(c)
	}
}

func (sc *scope) planObjects(ctx context.Context, d *draft) error {
	objects := slices.Concat(d.shared, sc.compared(d))
	if d.namespace != nil && d.namespace.Role == plan.OwnNamespace {
		objects = append(objects, d.namespace)
	}
	markRemovedAutoscalers(d)
	crds, rest := partition(objects, isCRD)
	if err := sc.checkCRDs(ctx, d, crds); err != nil {
		return err
	}
	if sc.options.Method == apply.ClientSide {
		if err := sc.planChanges(ctx, d.gate, crds); err != nil {
			return err
		}
		linkDefinitions(crds, rest)
		objects = rest
	}
	err := sc.planChanges(ctx, d.gate, objects)
	blameHeldBack(crds, rest)
	return err
}

// planChanges sets each object's Change and Refusal. Objects in a namespace that
// has yet to be created are not sent, since the server could only say so.
func (sc *scope) planChanges(ctx context.Context, g gate, objects []*plan.Object) error {
	missing := map[string]bool{}
	for _, o := range objects {
		if o.Ref.GroupKind() == kinds.Namespace && o.Live == nil && o.Unreadable == nil {
			missing[o.Ref.Name] = true
		}
		if _, known := missing[o.Ref.Namespace]; !known {
			missing[o.Ref.Namespace] = sc.desired.Earlier.CreatesNamespace(o.Ref.Namespace)
		}
	}
	return parallel.EachUntilError(ctx, len(objects), sc.workers, func(i int) error {
		o := objects[i]
		err := sc.planChange(ctx, g, o, sc.options.NoPreflight || missing[o.Ref.Namespace])
		if missing[o.Ref.Namespace] && (o.Refusal == nil || o.Refusal == o.Unreadable) { //nolint:errorlint // the very same error
			o.Refusal = &apply.RefusedError{Object: o.Ref, Reason: apply.ReasonNamespaceMissing, Message: fmt.Sprintf("namespace %q not found", o.Ref.Namespace)}
			if err == nil && sc.desired.Earlier != nil && !sc.options.NoPreflight {
				err = sc.validateElsewhere(ctx, o)
			}
		}
		return err
	})
}

// validateElsewhere has the server validate an object of a missing namespace in
// the default one. A single release finds out once it has created its namespace,
// but one of several would find out only after others have been deployed.
func (sc *scope) validateElsewhere(ctx context.Context, o *plan.Object) error {
	invalid, err := sc.validate(ctx, o, "default", otherName(o.Ref.Name))
	if invalid != nil {
		o.Refusal = invalid
	}
	return err
}

// validate dry-runs the creation of an object in a namespace and under a name.
// It returns only what the schema of a built-in kind refuses.
func (sc *scope) validate(ctx context.Context, o *plan.Object, namespace, name string) (*apply.RefusedError, error) {
	if kinds.RoleOf(o.Ref.GroupKind()) == kinds.Custom {
		return nil, nil
	}
	trial := *o
	setName(&trial, name)
	trial.Desired.SetNamespace(namespace)
	_, err := sc.cluster.Plan(ctx, apply.Request{Desired: trial.Desired, Method: sc.options.Method})
	if refused, ok := errors.AsType[*apply.RefusedError](err); ok && (refused.Reason == apply.ReasonInvalid || refused.Reason == apply.ReasonUnknownField) {
		refused.Object = o.Ref
		return refused, nil
	}
	if plan.Reason(err) != "" {
		return nil, nil
	}
	return nil, err
}

func (sc *scope) planChange(ctx context.Context, g gate, o *plan.Object, local bool) error {
	o.Refusal, o.Deferred, o.Stays = nil, "", ""
	request := apply.Request{Desired: o.Desired, Previous: o.Previous, Live: o.Live, Method: sc.options.Method,
		OnConflict: sc.onConflict, Always: sc.options.Always, Local: local, Timeout: sc.options.WaitLimit(),
		Ignore: sc.options.Ignore, AutoscalerRemoved: o.AutoscalerRemoved, CRD: o.Definition}
	unenforced := sc.desired.Unenforced(o.Ref, o.From, o.Live != nil)
	switch {
	case unenforced.Object:
		o.Change = &apply.Change{Object: o.Ref, Action: apply.Unchanged, Live: o.Live, Result: o.Live}
		return nil
	case o.Role == plan.SharedCRD && (o.Live != nil || o.Unreadable != nil && sc.servesKindOf(ctx, o)):
		return sc.planCRDUpgrade(ctx, o, local)
	case o.Role == plan.OwnNamespace:
		request.Method = apply.ClientSide // which needs no permission but to create
	case o.Unreadable != nil:
		o.Change, o.Refusal = unplanned(o), o.Unreadable
		return nil //nolint:nilerr // a refusal stays with its object
	case o.Live == nil && (o.Role == plan.Restored || Expires(o) && !sc.desired.NewRevision):
		o.Change = &apply.Change{Object: o.Ref, Action: apply.Unchanged}
		return nil
	case o.Role == plan.Restored:
		request.Method = apply.ClientSide
	case o.Role == plan.SharedCRD && isCRD(o):
		request.Desired = sc.withChartAnnotation(o.Desired)
	case o.HeldBack != "":
		request.Keep, o.Stays = heldBackFields, o.HeldBack
	}
	readBack := sc.desired.ReadBack(o)
	request.Keep = slices.Concat(request.Keep, unenforced.Fields, readBack)
	var foreign error
	if request.Adopt, foreign = sc.claim(g, o); foreign != nil {
		request.Local, request.OnConflict = true, nil
	} else if request.Adopt && request.Method == apply.ClientSide && len(o.Previous) == 0 {
		request.Previous = formerOwners(o.Live)
	}
	if o.Unserved != nil {
		o.Change, o.Refusal = unplanned(o), cmp.Or(foreign, o.Unserved)
		return nil //nolint:nilerr // a refusal stays with its object
	}
	request.ForceReplace = o.Role == plan.Wanted && o.HeldBack == "" && foreign == nil && apply.Chosen(o.Ref, sc.options.ForceReplace, sc.options.ForceReplaceOnly)
	var kept string
	if apply.Chosen(o.Ref, sc.options.Recreate, sc.options.RecreateOnly) && o.Live != nil && foreign == nil {
		kept = g.reasonToKeep(candidate{ref: o.Ref, live: o.Live, stored: append(slices.Clip(o.Previous), o.Desired), claimed: true, replaced: true})
		request.Recreate = kept == ""
	}
	change, err := sc.cluster.Plan(ctx, request)
	if err != nil && plan.Reason(err) == "" {
		return err
	}
	if refused, ok := errors.AsType[*apply.RefusedError](err); ok && refused.Reason == apply.ReasonInvalid && o.Live != nil && sc.runsHooksFirst() {
		if err := sc.blameLiveObject(ctx, o, refused); err != nil {
			return err
		}
	}
	if kept != "" && plan.Reason(err) == preflight.Immutable {
		err = fmt.Errorf("%w (it is not recreated: %s)", err, kept)
	}
	o.Change, o.Refusal = cmp.Or(change, unplanned(o)), cmp.Or(foreign, err)
	if len(readBack) > 0 {
		o.Change.Warnings = append(o.Change.Warnings, "changed values are not restored, because the chart may read them with lookup; deploy the chart to render them again")
	}
	return nil
}

// blameLiveObject marks an invalid update as immutable if the object could be
// created as it is wanted, since a hook may then delete or mend the live one.
func (sc *scope) blameLiveObject(ctx context.Context, o *plan.Object, refused *apply.RefusedError) error {
	if kinds.RoleOf(o.Ref.GroupKind()) == kinds.Custom {
		return nil
	}
	invalid, err := sc.validate(ctx, o, o.Ref.Namespace, otherName(o.Ref.Name))
	if invalid == nil {
		refused.Reason = apply.ReasonImmutable
	}
	return err
}

// unplanned stands in for the change of an object that the server cannot judge yet.
func unplanned(o *plan.Object) *apply.Change {
	change := &apply.Change{Object: o.Ref, Action: apply.Create, Live: o.Live, Result: o.Desired}
	if o.Live != nil || o.Unreadable != nil && len(o.Previous) > 0 {
		change.Action = apply.Update
	}
	if strings.HasPrefix(strings.ToLower(o.Ref.Kind), "secret") && kinds.RoleOf(o.Ref.GroupKind()) != kinds.Custom {
		change.Result = nil // misspelled, it would not be masked
	}
	return change
}

// Expires reports whether the cluster deletes the object once it has run. Its
// absence is no drift: creating it at every pass would run it for ever.
func Expires(o *plan.Object) bool {
	return o.Ref.GroupKind() == kinds.Job && nested.Value(o.Desired.Object, "spec", "ttlSecondsAfterFinished") != nil
}

// claim decides whether the release may write to a live object, and whether
// that takes the object over from someone.
func (sc *scope) claim(g gate, o *plan.Object) (adopt bool, err error) {
	if o.Live == nil || o.Role != plan.Wanted || ownership.BelongsTo(o.Live, sc.key) {
		return false, nil
	}
	unowned := !ownership.HasOwner(o.Live)
	switch {
	case unowned && slices.ContainsFunc(o.ListedBy, provesOwnership):
		// Its ownership metadata was removed, or it was applied under Tiller's name.
		return g.listedBeforeMetadata(o.ListedBy), nil
	case unowned && ownership.IsHook(o.Live) && sc.isOwnHook(o.Ref, nil), sc.options.Adopts(o.Ref):
		return true, nil
	}
	return true, &plan.OwnershipError{Object: o.Ref, Owner: ownership.Owner(o.Live)}
}

// provesOwnership reports whether a revision's manifest is evidence that a live
// object is the release's. One that failed may never have written it, and after
// an uninstall someone else may have.
func provesOwnership(r *release.Release) bool {
	return !history.Unsuccessful(r.Status) && r.Status != release.Uninstalled
}
