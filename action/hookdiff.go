package action

import (
	"slices"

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
		objects, _ := render.ParseManifest(h.Manifest, nil) // one that does not parse made nothing
		for _, o := range objects {
			o.Source = h.Path
			all = append(all, o)
		}
	}
	return all
}

// earlierHooks finds the stored form of each hook: the one of its name or else, as
// names often hold a revision or a hash, an unclaimed one of its template and kind.
// It is zero for a new hook.
func earlierHooks(stored, hooks []render.Object, namespace string) []render.Object {
	type place struct{ source, kind string }
	named, wanted, unclaimed := map[apply.Ref]render.Object{}, map[apply.Ref]bool{}, map[place][]render.Object{}
	for _, h := range hooks {
		wanted[identityOf(h, namespace)] = true
	}
	for _, o := range stored {
		if id := identityOf(o, namespace); id.Name != "" && wanted[id] {
			named[id] = o
		} else {
			unclaimed[place{o.Source, id.Kind}] = append(unclaimed[place{o.Source, id.Kind}], o)
		}
	}
	earlier := make([]render.Object, len(hooks))
	for i, h := range hooks {
		at := place{h.Source, h.GetKind()}
		if earlier[i] = named[identityOf(h, namespace)]; earlier[i].Unstructured == nil && len(unclaimed[at]) > 0 {
			earlier[i], unclaimed[at] = unclaimed[at][0], unclaimed[at][1:]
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
	all := hookObjects(planned.Record)
	earlier := earlierHooks(hookObjects(base), all, planned.History.Key.Namespace)
	byText := map[string][]int{}
	for i, o := range all {
		byText[o.Text] = append(byText[o.Text], i)
	}
	hooks := make([]Hook, len(planned.Hooks))
	for i, h := range planned.Hooks {
		hooks[i] = Hook{Event: h.Event, Object: h.Ref, Source: h.From.Source, Weight: h.Weight, Replaces: h.Replaces}
		same := byText[h.From.Text]
		if len(same) == 0 {
			same = []int{slices.IndexFunc(all, func(o render.Object) bool { return apply.RefOf(o.Unstructured) == apply.RefOf(h.From.Unstructured) })}
		}
		before, after := render.Object{}, h.From
		if same[0] >= 0 {
			before, after = earlier[same[0]], all[same[0]]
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
