package planner

import (
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// markRemovedAutoscalers finds the workloads whose autoscalers all go with this
// plan, so that the chart's replica count holds again.
func markRemovedAutoscalers(d *draft) {
	autoscalers := func(objects []*plan.Object) []*plan.Object {
		return slices.DeleteFunc(slices.Clone(objects), func(o *plan.Object) bool { return nested.Map(o.Desired.Object, "spec", "scaleTargetRef") == nil })
	}
	removed := autoscalers(changing(d.dropped))
	if len(removed) == 0 {
		return
	}
	staying := autoscalers(d.wanted)
	for _, o := range d.wanted {
		scales := func(autoscaler *plan.Object) bool {
			return autoscaler.Desired != nil && kinds.Scales(autoscaler.Desired.Object, o.Ref.Kind, o.Ref.Namespace, o.Ref.Name)
		}
		o.AutoscalerRemoved = slices.ContainsFunc(removed, scales) && !slices.ContainsFunc(staying, scales)
	}
}

func (sc *scope) warnOfUnusedRules(d *draft) {
	if sc.desired.Undo != nil || sc.verb.removes || sc.verb.hooksOnly {
		return
	}
	objects := slices.Concat(d.wanted, d.shared)
	for _, rule := range sc.options.Ignore {
		if !slices.ContainsFunc(objects, func(o *plan.Object) bool { return rule.Names(o.Desired, o.Live) }) {
			d.warnf("the ignore rule %q matches nothing", rule)
		}
	}
}
