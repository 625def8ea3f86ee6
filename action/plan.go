package action

import (
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/action/internal/planner"
	"github.com/fairlead-sdk/fairlead/apply"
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
	// OpRevert takes back the writes of a failed attempt, with no hook and no new revision.
	OpRevert Operation = "revert"
)

// Plan is all that an operation would do. Its fields are a report, with the
// values of Secrets masked; changing them changes nothing in the operation.
//
// When something stands in the way, the Plan… methods return the plan beside a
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
	// Changes are the writes in Helm's order of kinds, and then the deletions.
	Changes []Change `json:"changes"`
	// Unchanged counts the release's objects that need no write.
	Unchanged int `json:"unchanged,omitempty"`
	// Hooks are those that will run, in order.
	Hooks []Hook `json:"hooks,omitempty"`
	// Left are the objects that leave the release and stay in the cluster.
	Left []Leftover `json:"left,omitempty"`
	// DroppedValues are the paths of the user's values that the current revision
	// has and the new one has not.
	DroppedValues []string `json:"droppedValues,omitempty"`
	Warnings      []string `json:"warnings,omitempty"`
	// Problems are the messages of the [*PreflightError], if there is one.
	Problems []string `json:"problems,omitempty"`

	state    *desired.State
	cluster  clusterIdentity
	yielded  []yieldedField
	blocked  error             // the *PreflightError
	basis    []history.Version // the history that the plan was made against
	revealed func() []Change   // Changes without masks, out of reach of printing
}

// Change is the write of one object.
type Change struct {
	apply.Change
	// Source is the template or file that the object comes from.
	Source string `json:"source,omitempty"`
	// Deferred is set if the server refuses the change as things stand. It gives
	// the server's words, and says when the change is tried again. The fields of
	// a deferred change are predicted locally.
	Deferred string `json:"deferred,omitempty"`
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
}

// Empty reports whether executing the plan would change neither an object nor
// the release's revision.
func (p *Plan) Empty() bool {
	return p == nil || len(p.Changes) == 0 && !p.NewRevision && p.Operation != OpUninstall
}

// WithSecrets returns a copy of the plan that shows the values of Secrets.
func (p *Plan) WithSecrets() *Plan {
	if p == nil || p.revealed == nil {
		return p
	}
	revealed := *p
	revealed.Changes = slices.Clone(p.revealed())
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

func (p *Plan) setChanges(changes []Change) {
	p.Changes, p.revealed = masked(changes), func() []Change { return changes }
}

func (c Change) masked() Change {
	c.Change = *c.Masked()
	return c
}

func masked(changes []Change) []Change {
	out := slices.Clone(changes)
	for i, c := range out {
		out[i] = c.masked()
	}
	return out
}

// newPlan returns what callers see of a plan.
func newPlan(state *desired.State, planned *plan.Plan) *Plan {
	metadata := state.Record.Chart.Metadata
	p := &Plan{Operation: Operation(state.Verb), Key: planned.History.Key, Revision: state.Record.Revision, NewRevision: state.NewRevision,
		Chart: metadata.Name + "-" + metadata.Version, Method: state.Options.Method, DroppedValues: state.DroppedValues,
		state: state, basis: planned.History.Versions()}
	var changes []Change
	for _, o := range planned.Objects {
		if o.Changes() {
			changes = append(changes, changeOf(o).withClaims()...)
		} else if o.Role == plan.Wanted && o.Change != nil {
			p.Unchanged++
			for _, c := range o.Change.Conflicts {
				p.yielded = append(p.yielded, yieldedField{o.Ref, c.Path.String()})
			}
		}
	}
	p.setChanges(changes)
	for _, h := range planned.Hooks {
		p.Hooks = append(p.Hooks, Hook{Event: h.Event, Object: h.Ref, Source: h.From.Source, Weight: h.Weight, Replaces: h.Replaces})
	}
	for _, left := range planned.Left {
		p.Left = append(p.Left, Leftover(left))
	}
	for _, warning := range planned.Warnings {
		if !slices.Contains(p.Warnings, warning) {
			p.Warnings = append(p.Warnings, warning)
		}
	}
	if len(planned.Problems) > 0 {
		blocked := &PreflightError{Problems: publicProblems(planned.Problems)}
		for _, problem := range blocked.Problems {
			p.Problems = append(p.Problems, problem.Error())
		}
		p.blocked = blocked
	}
	return p
}

// withClaims lists the claims that grow with a StatefulSet as changes of their
// own, before it.
func (c Change) withClaims() (changes []Change) {
	for _, claim := range c.Claims {
		changes = append(changes, Change{Change: *claim, Source: c.Source})
	}
	c.Claims = nil
	return append(changes, c)
}

func changeOf(o *plan.Object) Change {
	change := Change{Change: *o.Change, Source: o.From.Source}
	if o.Deferred != "" {
		change.Deferred = fmt.Sprintf("%v; %s", o.Refusal, o.Deferred)
	}
	return change
}
