package action

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/fairlead-sdk/fairlead/apply"
)

// Execute carries out a plan, which may come from [ReadPlan]. Nothing is
// rendered again: exactly the reviewed objects are applied. If the history has
// moved, or the changes would no longer be the reviewed ones, it writes nothing
// and gives [ErrStalePlan].
func (c *Client) Execute(ctx context.Context, plan *Plan, opts ExecuteOptions) (*Result, error) {
	if plan == nil || plan.goal == nil {
		return nil, fmt.Errorf("%w: the plan was not made by a Client or by ReadPlan", ErrInvalidOptions)
	}
	if plan.blocked != nil {
		return nil, plan.blocked
	}
	return c.perform(ctx, request{key: plan.goal.record.Key, op: plan.goal.op, run: plan.goal.run, onEvent: opts.OnEvent,
		aim: plan.aim, check: plan.matches})
}

// aim returns the plan's own goal, with conflicts decided as they were.
func (p *Plan) aim(_ context.Context, h *history) (*goal, error) {
	if !slices.Equal(marks(h.entries), p.basis) {
		return nil, fmt.Errorf("%w: the history of %s has changed", ErrStalePlan, h.key)
	}
	g := *p.goal
	if stored := h.loaded(g.record.Revision); stored != nil && !g.newRevision {
		g.record = stored
	}
	type field struct {
		object apply.Ref
		path   string
	}
	decided := map[field]apply.Resolution{}
	for _, change := range p.revealed() {
		for _, c := range change.Conflicts {
			decided[field{c.Object, c.Path.String()}] = c.Resolution
		}
	}
	for _, c := range p.yielded {
		decided[field{c.Object, c.Path}] = apply.Yield
	}
	g.apply.OnConflict = nil
	if len(decided) > 0 {
		g.apply.OnConflict = func(c apply.Conflict) apply.Resolution {
			if resolution, ok := decided[field{c.Object, c.Path.String()}]; ok {
				return resolution
			}
			return apply.Fail
		}
	}
	return &g, nil
}

// yieldedField is a conflict in an object that, once it was yielded, needed no write.
type yieldedField struct {
	Object apply.Ref `json:"object"`
	Path   string    `json:"path"`
}

// matches refuses work that differs from what was reviewed.
func (p *Plan) matches(w *work) error {
	reviewed := map[apply.Ref]string{}
	for _, change := range p.revealed() {
		reviewed[change.Object] = change.fingerprint()
	}
	for _, s := range slices.Concat(w.writing(), w.deletions) {
		if s.report().fingerprint() != reviewed[s.ref] {
			return fmt.Errorf("%w: %s has changed", ErrStalePlan, s.ref)
		}
		delete(reviewed, s.ref)
	}
	for ref := range maps.Keys(reviewed) {
		// The run itself creates the namespace before it can take the lock.
		if !w.isHome(ref) || p.goal.op == OpUninstall {
			return fmt.Errorf("%w: %s has changed", ErrStalePlan, ref)
		}
	}
	return nil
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
	for _, field := range c.Fields {
		before, _ := json.Marshal(field.Before) // it was decoded from JSON
		fmt.Fprintf(sum, "%s %s %s\n", field.Path, field.Kind, before)
	}
	return string(sum.Sum(nil))
}
