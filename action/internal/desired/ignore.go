package desired

import (
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// ignoreRules returns the given rules or, if that is nil, those that the release
// has in force.
func ignoreRules(h *history.History, given []apply.IgnoreRule) []apply.IgnoreRule {
	if r := h.Latest(); given == nil && r != nil && r.Status != release.Uninstalled {
		return withRulesOf(r, nil)
	}
	return given
}

// withRulesOf adds a revision's rules to others.
func withRulesOf(r *release.Release, rules []apply.IgnoreRule) []apply.IgnoreRule {
	for _, s := range r.Inputs.Ignore {
		rule := apply.IgnoreRule{Selector: apply.Selector{Group: s.Group, Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}, Path: s.Path, Manager: s.Manager}
		if !slices.Contains(rules, rule) {
			rules = append(slices.Clip(rules), rule)
		}
	}
	return rules
}

func recordedRules(rules []apply.IgnoreRule) (stored []release.IgnoreRule) {
	for _, r := range rules {
		if rule := (release.IgnoreRule{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, Path: r.Path, Manager: r.Manager}); !slices.Contains(stored, rule) {
			stored = append(stored, rule)
		}
	}
	return stored
}

// sameRules does not mind their order, which has no effect.
func sameRules(a, b []release.IgnoreRule) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(rule release.IgnoreRule) bool { return !slices.Contains(b, rule) })
}
