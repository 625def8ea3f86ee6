package action

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/action/internal/planner"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/release"
)

// Operation names what is done to a release.
type Operation string

// The operations. A Deploy is an install or an upgrade.
const (
	OpInstall   Operation = "install"
	OpUpgrade   Operation = "upgrade"
	OpRollback  Operation = "rollback"
	OpUninstall Operation = "uninstall"
	OpRepair    Operation = "repair"
	OpTest      Operation = "test"
	// OpRevert reverts the writes of a failed attempt, with no hook and no new revision.
	OpRevert Operation = "revert"
	// OpCompare marks a comparison of two revisions or sources, which cannot be executed.
	OpCompare Operation = "compare"
)

// Plan describes everything that an operation would do. Its fields are for
// reading, and secrets are masked in all of them. Modifying them does not affect
// the operation.
//
// If the preflight checks fail, the Plan… methods return both the plan and a
// [*PreflightError], so that it can be shown. Such a plan cannot be executed.
type Plan struct {
	Operation Operation   `json:"operation"`
	Key       release.Key `json:"release"`
	// Revision is the release's revision once the plan is executed.
	Revision int `json:"revision"`
	// NewRevision is false where the operation adds none to the history.
	NewRevision bool `json:"newRevision"`
	// Chart is the chart's name and version, as "web-1.2.0".
	Chart  string       `json:"chart,omitempty"`
	Method apply.Method `json:"method,omitempty"`
	// From is what a comparison starts from, as "web-1.1.0, revision 3".
	From string `json:"from,omitempty"`
	// Changes are the writes in Helm's order of kinds, and then the deletions.
	Changes []Change `json:"changes"`
	// Unchanged counts the release's objects that need no write.
	Unchanged int `json:"unchanged,omitempty"`
	// Hooks are those that will run, in order.
	Hooks []Hook `json:"hooks,omitempty"`
	// Left are the objects that the release no longer has, but that are not deleted.
	Left []Leftover `json:"left,omitempty"`
	// DroppedValues are the paths of the user's values that the current revision sets and
	// the new one does not.
	DroppedValues []string `json:"droppedValues,omitempty"`
	Warnings      []string `json:"warnings,omitempty"`
	// Problems are the messages of the [*PreflightError], if there is one.
	Problems []string `json:"problems,omitempty"`

	state         *desired.State
	cluster       clusterIdentity
	yielded       []yieldedField
	blocked       error             // the *PreflightError
	basis         []history.Version // the history that the plan was made against
	revealed      func() []Change   // Changes without masks, out of reach of printing
	revealedHooks func() []Hook
	secrets       func() *redact.Set
	objects       []apply.Ref
}

// Hook is a hook in a plan.
type Hook struct {
	// Event is "pre-install", "post-upgrade" and so on.
	Event  string    `json:"event"`
	Object apply.Ref `json:"object"`
	Source string    `json:"source,omitempty"`
	Weight int       `json:"weight,omitempty"`
	// Replaces is set if an object of the hook's name exists, and will be deleted.
	Replaces bool `json:"replaces,omitempty"`
	// Change is how the hook differs from the current revision's, which is in Change.Live.
	// It is a Create for a new hook, and nil if nothing differs.
	Change *Change `json:"change,omitempty"`
}

// Leftover is an object that is not deleted, and the reason.
type Leftover struct {
	Object apply.Ref `json:"object"`
	Reason string    `json:"reason"`
}

// Result is what an operation did.
type Result struct {
	Operation Operation
	// Release is the record of the release's revision. Like any record, it
	// holds the release's values and Secrets.
	Release *release.Release
	// NewRevision is false where the operation added none to the history.
	NewRevision bool
	// Changes are the writes that were made, with the values of Secrets masked.
	Changes  []Change
	Left     []Leftover
	Warnings []string
	// Undo is the rollback, uninstall or revert that followed a failure.
	Undo *Result

	attempt func() desired.Attempt // for [Client.Undo], out of reach of printing
}

// Empty reports whether executing the plan would change neither an object nor
// the release's revision.
func (p *Plan) Empty() bool {
	return p == nil || len(p.Changes) == 0 && !p.NewRevision && p.Operation != OpUninstall && (p.Operation != OpCompare || len(p.Hooks) == 0)
}

// Objects returns all objects that the release has once the plan is executed, changed
// or not, without hooks and crds/. It returns none for a saved plan of format version
// 1.
func (p *Plan) Objects() []apply.Ref {
	if p == nil {
		return nil
	}
	return slices.Clone(p.objects)
}

// WithSecrets returns a copy of the plan that shows the values of Secrets.
func (p *Plan) WithSecrets() *Plan {
	if p == nil || p.revealed == nil {
		return p
	}
	revealed := *p
	revealed.Changes, revealed.Hooks = slices.Clone(p.revealed()), slices.Clone(p.revealedHooks())
	return &revealed
}

// Record returns the revision as the plan would store it, or the current one
// where it adds none. It holds the release's values and Secrets.
func (p *Plan) Record() *release.Release {
	if p == nil || p.state == nil {
		return nil
	}
	r := history.Copy(p.state.Record)
	if p.state.NewRevision {
		history.MarkPending(r, planner.PendingStatus(p.state.Verb))
	}
	return r
}

// setChanges shows the changes and hooks masked, and keeps them as they are.
func (p *Plan) setChanges(changes []Change, hooks []Hook) {
	p.revealed, p.revealedHooks = func() []Change { return changes }, func() []Hook { return hooks }
	p.Changes, p.Hooks = slices.Clone(changes), slices.Clone(hooks)
	for i, c := range changes {
		p.Changes[i] = c.masked(p.secrets())
	}
	for i, h := range hooks {
		if h.Change != nil {
			p.Hooks[i].Change = new(h.Change.masked(p.secrets()))
		}
	}
}

// copyObjects gives the plan objects of its own. Otherwise they share memory with
// each other, and with those that the operation goes on to use.
func (p *Plan) copyObjects() {
	changes, hooks := slices.Clone(p.revealed()), slices.Clone(p.revealedHooks())
	for i, c := range changes {
		changes[i] = c.withCopiedObjects()
	}
	for i, h := range hooks {
		if h.Change != nil {
			hooks[i].Change = new(h.Change.withCopiedObjects())
		}
	}
	p.setChanges(changes, hooks)
}

// newPlan returns what callers see of a plan.
func newPlan(ctx context.Context, state *desired.State, planned *plan.Plan) *Plan {
	p := &Plan{Operation: Operation(state.Verb), Key: planned.History.Key, Revision: state.Record.Revision, NewRevision: state.NewRevision,
		Chart: chartName(state.Record), Method: state.Options.Method, DroppedValues: state.DroppedValues,
		state: state, basis: planned.History.Versions(), secrets: secretsOf(planned.History, state, planned)}
	var why *explainer
	if state.Options.Explain {
		why = newExplainer(planned.History.Base(), state.Record, state.Rendered, renderWithValuesOf(ctx, planned.History.Base(), state))
	}
	var changes []Change
	for _, o := range planned.Objects {
		if o.Role == plan.Wanted {
			p.objects = append(p.objects, o.Ref)
		}
		if o.Changes() {
			change := changeOf(o, Cascade(state.Options.Cascade))
			var stored *unstructured.Unstructured
			if len(o.Previous) == 1 { // after a failed attempt, it may be what changed the object
				stored = o.Previous[0]
			}
			change.Causes = why.causes(ctx, &change, o.From, stored)
			changes = append(changes, change.withClaims()...)
		} else if o.Role == plan.Wanted && o.Change != nil {
			p.Unchanged++
			for _, c := range o.Change.Conflicts {
				p.yielded = append(p.yielded, yieldedField{o.Ref, c.Path.String()})
			}
		}
	}
	hooks := hooksOf(planned)
	for i, h := range hooks {
		if h.Change != nil {
			h.Change.Causes = why.causes(ctx, h.Change, planned.Hooks[i].From, nil)
		}
	}
	p.setChanges(changes, hooks)
	for _, left := range planned.Left {
		p.Left = append(p.Left, Leftover{left.Object, p.secrets().Text(left.Reason)})
	}
	for _, warning := range planned.Warnings {
		if warning = p.secrets().Text(warning); !slices.Contains(p.Warnings, warning) {
			p.Warnings = append(p.Warnings, warning)
		}
	}
	if len(planned.Problems) > 0 {
		blocked := &PreflightError{Problems: publicProblems(planned.Problems)}
		for i, problem := range blocked.Problems {
			blocked.Problems[i] = p.secrets().Error(problem)
			p.Problems = append(p.Problems, blocked.Problems[i].Error())
		}
		p.blocked = blocked
	}
	return p
}
