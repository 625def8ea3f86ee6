package action

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/merge"
)

// Execute carries out a plan, which may come from [ReadPlan]. Nothing is rendered
// again: exactly the reviewed objects are applied. If the release's history has
// changed, or the changes would no longer be the reviewed ones, it writes nothing
// and gives [ErrStalePlan]. On another cluster it gives [ErrOtherCluster].
func (c *Client) Execute(ctx context.Context, plan *Plan, opts ExecuteOptions) (*Result, error) {
	if err := plan.executable(); err != nil {
		return nil, err
	}
	return c.perform(ctx, request{key: plan.state.Record.Key, op: Operation(plan.state.Verb), options: plan.state.Options, onEvent: opts.OnEvent,
		desire: func(ctx context.Context, h *history.History) (*desired.State, error) {
			return plan.reviewedState(h), c.checkBasis(ctx, plan, h)
		},
		check: func(now *Plan) error {
			if what := plan.differsFrom(now); what != "" {
				return fmt.Errorf("%w: %s has changed", ErrStalePlan, what)
			}
			return nil
		}})
}

// CheckPlan returns the error that [Client.Execute] would give for a plan of
// another cluster, or one whose release has a new history. It reads no object of
// the release, and writes nothing.
func (c *Client) CheckPlan(ctx context.Context, plan *Plan) error {
	if err := plan.executable(); err != nil {
		return err
	}
	h, err := c.load(ctx, request{key: plan.state.Record.Key})
	if err != nil {
		return err
	}
	return c.checkBasis(ctx, plan, h)
}

func (p *Plan) executable() error {
	if p == nil || p.state == nil {
		return fmt.Errorf("%w: the plan was not made by a Client or by ReadPlan", ErrInvalidOptions)
	}
	return p.blocked
}

func (c *Client) checkBasis(ctx context.Context, p *Plan, h *history.History) error {
	if err := c.checkCluster(ctx, h.Key, p.cluster); err != nil {
		return err
	}
	if !slices.Equal(h.Versions(), p.basis) {
		return fmt.Errorf("%w: the history of %s has changed", ErrStalePlan, h.Key)
	}
	return nil
}

// yieldedField is a conflict in an object that, once it was yielded, needed no write.
type yieldedField struct {
	Object apply.Ref `json:"object"`
	Path   string    `json:"path"`
}

// reviewedState returns the plan's own desired state, with conflicts decided as they were.
func (p *Plan) reviewedState(h *history.History) *desired.State {
	state := *p.state
	state.Earlier = nil // it has happened by now, or the plan is stale
	if stored := h.Loaded(state.Record.Revision); stored != nil && !state.NewRevision {
		state.Record = history.Copy(stored)
		state.Record.Inputs.InstallOnly = p.state.Record.Inputs.InstallOnly // which an older record lacks
	}
	decided := map[yieldedField]apply.Resolution{}
	for _, change := range p.revealed() {
		for _, c := range change.Conflicts {
			decided[yieldedField{c.Object, c.Path.String()}] = c.Resolution
		}
	}
	for _, field := range p.yielded {
		decided[field] = apply.Yield
	}
	if state.Options.OnConflict = nil; len(decided) > 0 {
		state.Options.OnConflict = func(c apply.Conflict) apply.Resolution { return decided[yieldedField{c.Object, c.Path.String()}] }
	}
	return &state
}

// differsFrom names what a later plan does otherwise than p, if anything.
func (p *Plan) differsFrom(later *Plan) string {
	if !slices.Equal(p.basis, later.basis) {
		return "the history"
	}
	reviewed := map[apply.Ref]Change{}
	for _, change := range p.revealed() {
		reviewed[change.Object] = change
	}
	for _, change := range later.revealed() {
		was := reviewed[change.Object]
		if was.Deferred != "" && change.Deferred == "" { // its fields were only predicted
			was.Fields = change.Fields
		}
		if change.fingerprint() != was.fingerprint() {
			return change.Object.String()
		}
		delete(reviewed, change.Object)
	}
	// What the release shares may have been written meanwhile: by another release,
	// or by this run, which creates the namespace before it takes the lock.
	if p.state.Verb == desired.Install {
		delete(reviewed, apply.Ref{Kind: "Namespace", Name: p.state.Record.Namespace})
	}
	for _, crd := range p.state.CRDs {
		delete(reviewed, apply.RefOf(crd.Unstructured))
	}
	for ref := range maps.Keys(reviewed) {
		return ref.String()
	}
	return ""
}

// fingerprint identifies what a change does to which object. New values are left
// out: they follow from the frozen manifest, or the server draws them each time.
func (c Change) fingerprint() string {
	sum := sha256.New()
	fmt.Fprintln(sum, c.Action)
	if c.Live == nil {
		return string(sum.Sum(nil))
	}
	fmt.Fprintln(sum, c.Live.GetUID())
	lists := map[string]bool{}
	passes := c.Result != nil && ownership.Owner(c.Live) != ownership.Owner(c.Result)
	for _, field := range c.Fields {
		if passes && field.Path.HasPrefix(merge.FieldPath("metadata", "ownerReferences")) {
			continue // the former release removes its own, before or after this change
		}
		// A list without keys counts as a whole, however its items were matched.
		path, kind, old := field.Path, field.Kind, field.Before
		if list := wholeList(path); !list.Equal(path) {
			if lists[list.String()] {
				continue
			}
			lists[list.String()], path, kind = true, list, merge.Changed
			old, _ = list.Get(c.Live.Object)
		}
		before, _ := json.Marshal(old) // it was decoded from JSON
		fmt.Fprintf(sum, "%s %s %s\n", path, kind, before)
	}
	for _, ref := range c.Takes {
		if kinds.HoldsData(ref.GroupKind()) { // pods and the like come and go
			fmt.Fprintln(sum, ref)
		}
	}
	return string(sum.Sum(nil))
}
