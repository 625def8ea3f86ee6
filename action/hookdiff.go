package action

import (
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// hookObjects parses the hooks of a record, which may be nil.
func hookObjects(r *release.Release) []render.Object {
	if r == nil {
		return nil
	}
	var all []render.Object
	for _, h := range r.Hooks {
		all = append(all, objectsOfHook(h)...)
	}
	return all
}

func objectsOfHook(h release.Hook) []render.Object {
	objects, _ := render.ParseManifest(h.Manifest, nil) // one that does not parse made nothing
	for i := range objects {
		objects[i].Source = h.Path
	}
	return objects
}

// earlierHooks finds the stored form of each hook, which is zero for a new one.
// Hooks of different events may share a name, and names often hold a revision or a
// hash. So it matches by name and events, then by name, and then by template and kind.
func earlierHooks(stored, hooks []render.Object, namespace string) []render.Object {
	type key struct {
		ref            apply.Ref
		events, source string
	}
	events := func(o render.Object) string { return ownership.Annotation(o.Unstructured, "helm.sh/hook") }
	byName := func(o render.Object) key {
		if o.GetName() == "" {
			return key{ref: identityOf(o, namespace), source: o.Source}
		}
		return key{ref: identityOf(o, namespace)}
	}
	earlier, claimed := make([]render.Object, len(hooks)), make([]bool, len(stored))
	for _, keyOf := range []func(render.Object) key{
		func(o render.Object) key { k := byName(o); k.events = events(o); return k },
		byName,
		func(o render.Object) key { return key{apply.Ref{Kind: o.GetKind()}, events(o), o.Source} },
		func(o render.Object) key { return key{apply.Ref{Kind: o.GetKind()}, "", o.Source} },
	} {
		unclaimed := map[key][]int{}
		for i, o := range stored {
			if k := keyOf(o); !claimed[i] {
				unclaimed[k] = append(unclaimed[k], i)
			}
		}
		for i, h := range hooks {
			k := keyOf(h)
			if found := unclaimed[k]; earlier[i].Unstructured == nil && len(found) > 0 {
				earlier[i], claimed[found[0]], unclaimed[k] = stored[found[0]], true, found[1:]
			}
		}
	}
	return earlier
}

// hooksOf returns the hooks that will run, each compared with its form in the
// revision in force.
func hooksOf(planned *plan.Plan) []Hook {
	if len(planned.Hooks) == 0 {
		return nil
	}
	var base *release.Release
	if planned.History.Installed() {
		base = planned.History.Base()
	}
	type place struct {
		index int // in the record
		ref   apply.Ref
	}
	var all []render.Object
	positions := map[place]int{}
	for i, h := range planned.Record.Hooks {
		for _, o := range objectsOfHook(h) {
			positions[place{i, apply.RefOf(o.Unstructured)}], all = len(all), append(all, o)
		}
	}
	earlier := earlierHooks(hookObjects(base), all, planned.History.Key.Namespace)
	hooks := make([]Hook, len(planned.Hooks))
	for i, h := range planned.Hooks {
		hooks[i] = Hook{Event: h.Event, Object: h.Ref, Source: h.From.Source, Weight: h.Weight, Replaces: h.Replaces}
		before, after := render.Object{}, h.From
		if at, found := positions[place{h.Index, apply.RefOf(h.From.Unstructured)}]; found {
			before, after = earlier[at], all[at]
		}
		change := difference(h.Ref, before, after)
		if h.Replaces && kinds.HoldsData(h.Ref.GroupKind()) {
			change.Action, change.Risk = apply.Recreate, RiskData
		}
		if change.Action != apply.Unchanged {
			hooks[i].Change = &change
		}
	}
	return hooks
}
