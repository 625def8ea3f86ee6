package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/order"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
)

// preflight finds all that stands in the plan's way, and marks the refusals that
// are deferred. It returns the objects that can be written first.
func (sc *scope) preflight(ctx context.Context, d *draft, objects []*plan.Object, missing plan.MissingPermissions) ([]*plan.Object, error) {
	next, final := sc.decide(slices.Concat(sc.earlierObjects(objects), objects), len(d.pre) > 0)
	if len(missing) > 0 && sc.mayGainPermissions(d) {
		d.warnf("%v; continuing, because the release's own roles may grant the permission", missing)
		missing = nil
	}
	forbidden := slices.DeleteFunc(slices.Clone(final), func(o *plan.Object) bool { return plan.Reason(o.Refusal) != preflight.Forbidden })
	more, err := sc.missingPermissions(ctx, sc.needsOfForbidden(forbidden))
	if err != nil {
		return nil, err
	}
	if missing = sortPermissions(append(missing, more...)); len(missing) > 0 {
		d.problems = append(d.problems, plan.Problem{Err: missing})
	}
	final = slices.DeleteFunc(final, func(o *plan.Object) bool {
		return plan.Reason(o.Refusal) == preflight.Forbidden && slices.ContainsFunc(more, func(p plan.Permission) bool {
			return p.Group == o.Resource.Group && p.Resource == o.Resource.Name && p.Namespace == o.Ref.Namespace
		})
	})
	for _, h := range slices.Concat(d.pre, d.post) {
		if h.Refusal != nil {
			final = append(final, &h.Object)
		}
	}
	d.problems = append(d.problems, sc.problems(ctx, final)...)
	d.warnings = append(d.warnings, warningsOf(objects)...)
	return next, nil
}

// earlierObjects returns the writes of earlier plans, which may end a refusal of
// the objects. A plan that has any is never run, but made again after them.
func (sc *scope) earlierObjects(objects []*plan.Object) (earlier []*plan.Object) {
	if !slices.ContainsFunc(objects, func(o *plan.Object) bool { return o.Refusal != nil }) {
		return nil
	}
	for _, c := range sc.desired.Earlier {
		if c.Action != apply.Delete && c.Result != nil {
			earlier = append(earlier, &plan.Object{Role: plan.External, Ref: c.Object, Desired: c.Result, Live: c.Live, Change: c})
		}
	}
	return earlier
}

// decide applies the preflight rule to the objects that are to change. It sets
// Deferred, and returns the objects to write next, or the final refusals.
func (sc *scope) decide(objects []*plan.Object, hooksFirst bool) (next, final []*plan.Object) {
	for {
		objects = slices.DeleteFunc(slices.Clone(objects), func(o *plan.Object) bool { return !o.Changes() && o.Refusal == nil })
		decision := preflight.Decide(changesOf(objects), hooksFirst)
		final = pick(objects, decision.Final)
		skipped := slices.DeleteFunc(slices.Clone(final), func(o *plan.Object) bool { return !sc.skipsRefused(o) })
		for _, o := range skipped {
			o.Change, o.Refusal, o.Stays = nil, nil, o.Refusal.Error()
		}
		if len(skipped) > 0 {
			continue
		}
		for i, input := range decision.Deferred {
			objects[i].Deferred = "it is tried again after the hooks"
			if input != preflight.Hooks {
				objects[i].Deferred = fmt.Sprintf("it is tried again after the change to %s", objects[input].Ref)
			}
		}
		return pick(objects, decision.Next), final
	}
}

// skipsRefused reports whether an undo goes on without a refused object.
func (sc *scope) skipsRefused(o *plan.Object) bool {
	return sc.verb.partial || o.Role == plan.Restored || sc.desired.Undo != nil && errors.As(o.Refusal, new(*plan.OwnershipError))
}

func pick(objects []*plan.Object, indexes []int) []*plan.Object {
	picked := make([]*plan.Object, len(indexes))
	for i, index := range indexes {
		picked[i] = objects[index]
	}
	return picked
}

func changesOf(objects []*plan.Object) []preflight.Change {
	changes := make([]preflight.Change, len(objects))
	for i, o := range objects {
		changes[i] = changeOf(o, o.Refusal)
	}
	return changes
}

func changeOf(o *plan.Object, refusal error) preflight.Change {
	c := preflight.Change{Reason: plan.Reason(refusal)}
	switch {
	case o.IsDropped():
		c.Change = order.NewChange(order.Ref(o.Ref), nil, o.Live, nil)
	case o.Change == nil:
		c.Change = order.NewChange(order.Ref(o.Ref), o.Desired, o.Live, nil)
	default:
		c.Change = order.NewChange(order.Ref(o.Ref), o.Desired, o.Live, o.Change.Fields)
	}
	if refusal != nil {
		c.Message = refusal.Error()
	}
	return c
}

// mayGainPermissions reports whether a hook or object may give the user more.
func (sc *scope) mayGainPermissions(d *draft) bool {
	objects := slices.DeleteFunc(slices.Clone(d.wanted), func(o *plan.Object) bool { return !o.Changes() })
	for _, h := range d.pre {
		objects = append(objects, &h.Object)
	}
	denial := preflight.Change{Reason: preflight.Forbidden}
	if i := slices.IndexFunc(objects, func(o *plan.Object) bool { return plan.Reason(o.Refusal) == preflight.Forbidden }); i >= 0 {
		denial.Message = objects[i].Refusal.Error() // which names the user
	}
	return preflight.Input(append(changesOf(objects), denial), len(objects)) >= 0
}

// problems ties refusals to their sources, and merges the conflicts into one.
func (sc *scope) problems(ctx context.Context, refused []*plan.Object) (problems []plan.Problem) {
	var conflicts []apply.Conflict
	for _, o := range refused {
		if conflict, ok := errors.AsType[*apply.ConflictError](o.Refusal); ok {
			conflicts = append(conflicts, conflict.Conflicts...)
		} else {
			problems = append(problems, sc.tracer.problem(ctx, o, o.Refusal))
		}
	}
	if len(conflicts) > 0 {
		problems = append(problems, plan.Problem{Err: &apply.ConflictError{Conflicts: conflicts}})
	}
	return problems
}

// warningsOf returns the objects' warnings. One that many share is given once.
func warningsOf(objects []*plan.Object) (warnings []string) {
	const listed = 3
	var texts []string
	about := map[string][]apply.Ref{}
	for _, o := range objects {
		if o.Stays != "" && !o.IsDropped() {
			warnings = append(warnings, fmt.Sprintf("%s is not changed: %s", o.Ref, o.Stays))
		}
		if o.Change == nil {
			continue
		}
		for _, text := range o.Change.Warnings {
			if about[text] = append(about[text], o.Ref); len(about[text]) == 1 {
				texts = append(texts, text)
			}
		}
	}
	for _, text := range texts {
		if refs := about[text]; len(refs) > listed {
			warnings = append(warnings, fmt.Sprintf("%s and %d more objects: %s", refs[0], len(refs)-1, text))
			continue
		}
		for _, ref := range about[text] {
			warnings = append(warnings, fmt.Sprintf("%s: %s", ref, text))
		}
	}
	return warnings
}
