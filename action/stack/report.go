package stack

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/release"
)

// Report returns one report of all releases' plans, for text, Markdown or HTML.
func (p *Plan) Report() *report.Report {
	if p == nil {
		return report.Combine("Stack")
	}
	var parts []*report.Report
	for _, r := range p.Releases {
		shown := shown(r.Plan, "deploy", r.Key)
		if r.Problem != "" {
			shown.Problems = []string{r.Problem}
		}
		if r.ID != r.Key.String() {
			shown.Warnings = append(shown.Warnings, "its ID in the stack is "+r.ID)
		}
		if r.Provisional && r.Plan == nil {
			shown.Warnings = append(shown.Warnings, "its changes are not known, because it cannot be rendered until the releases it needs are deployed")
		} else if r.Provisional {
			shown.Warnings = append(shown.Warnings, "it looks up objects that an earlier release may change, and is planned again just before it is deployed")
		}
		for _, h := range p.Handovers {
			if h.To == r.ID {
				shown.Warnings = append(shown.Warnings, fmt.Sprintf("it takes %s over from the release %s", h.Object, h.From))
			}
		}
		parts = append(parts, report.Plan(shown))
	}
	for _, d := range p.Departed {
		shown := shown(d.Plan, "keep", d.Key)
		if d.Plan == nil {
			shown.Warnings = []string{departedWarning}
		} else if d.SkipsHooks {
			shown.Warnings = append(shown.Warnings, "its delete hooks do not run, as another release now has some of its objects")
		}
		parts = append(parts, report.Plan(shown))
	}
	return report.Combine("Stack", parts...)
}

const departedWarning = "it is no longer in the stack, and stays installed until the stack is pruned"

// shown returns a copy of a plan to add remarks to, or else one that changes
// nothing and has the given word for its operation.
func shown(plan *action.Plan, word action.Operation, key release.Key) *action.Plan {
	if plan == nil {
		return &action.Plan{Operation: word, Key: key}
	}
	copied := *plan
	copied.Warnings = slices.Clone(copied.Warnings)
	return &copied
}

// Report returns one report of all releases' drift.
func (d *Drift) Report() *report.Report {
	if d == nil {
		return report.Combine("Stack")
	}
	var parts []*report.Report
	for _, id := range slices.Sorted(maps.Keys(d.Releases)) {
		parts = append(parts, report.Drift(d.Releases[id]))
	}
	for _, key := range d.Missing {
		parts = append(parts, report.Drift(&action.Drift{Key: key, Warnings: []string{"it has no deployed revision"}}))
	}
	for _, departed := range d.Departed {
		parts = append(parts, report.Drift(&action.Drift{Key: departed.Key, Warnings: []string{departedWarning}}))
	}
	return report.Combine("Stack", parts...)
}
