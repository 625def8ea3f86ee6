package planner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
)

// replanner implements [plan.Replanner]. It works on copies, so that a plan
// does not change while it runs.
type replanner struct {
	scope *scope
	draft *draft
}

func copyOf(o *plan.Object) *plan.Object {
	copied := *o
	return &copied
}

func (r *replanner) Writes(ctx context.Context, p plan.Progress, op plan.ReplanWrites) (*plan.Round, error) {
	sc, round := r.scope, &plan.Round{}
	var stale []*plan.Object
	for _, id := range op.Objects {
		s := p.Objects[id]
		if s.State == plan.Done || !op.All && !s.Object.Changes() && s.Object.Refusal == nil {
			continue
		}
		o := copyOf(s.Object)
		if round.Objects = append(round.Objects, o); s.State == plan.Refused {
			o.Refusal = s.Refusal // which is newer than a dry run could be
		} else if op.All || o.Refusal != nil {
			stale = append(stale, o)
		}
	}
	if err := r.planAgain(ctx, stale); err != nil {
		return nil, err
	}
	deletions := pendingDeletions(p)
	next, final := sc.decide(slices.Concat(round.Objects, deletions), op.HooksFirst)
	round.Warnings = warningsOf(round.Objects)
	if len(final) > 0 {
		round.Problems, round.Patience = sc.problems(ctx, final), sc.options.WaitLimit()
		done := doneChanges(p)
		for _, o := range final {
			round.Patience = min(round.Patience, preflight.Patience(changeOf(o, o.Refusal), done, p.HooksRan, sc.options.WaitLimit()))
		}
	} else if len(next) > 0 {
		round.Graph = &plan.Graph{}
		sc.addRound(round.Graph, round.Graph.Join(), next)
	}
	return round, nil
}

// planAgain reads objects again, and plans those that were refused or have changed.
func (r *replanner) planAgain(ctx context.Context, objects []*plan.Object) error {
	sc, placer := r.scope, r.scope.newPlacer()
	versions := make(map[*plan.Object]string, len(objects))
	for _, o := range objects {
		if versions[o] = kubeapi.ResourceVersion(o.Live); o.Unserved != nil {
			if err := placer.place(ctx, o, !sc.verb.rendered); err != nil {
				return err
			}
		}
	}
	if err := sc.read(ctx, objects); err != nil {
		return err
	}
	// A hook may have migrated the objects that held a CRD back.
	held, _ := partition(objects, func(o *plan.Object) bool { return o.HeldBack != "" })
	for _, o := range held {
		o.HeldBack, versions[o] = "", ""
	}
	if err := sc.checkCRDs(ctx, r.draft, held); err != nil {
		return err
	}
	return sc.planChanges(ctx, r.draft.gate, slices.DeleteFunc(slices.Clone(objects), func(o *plan.Object) bool {
		return o.Refusal == nil && o.Unreadable == nil && versions[o] == kubeapi.ResourceVersion(o.Live)
	}))
}

// pendingDeletions returns the deletions that have not been tried.
func pendingDeletions(p plan.Progress) (objects []*plan.Object) {
	for _, s := range p.Objects {
		if s.Object.Role == plan.Dropped && s.State == plan.Planned && s.Object.Changes() {
			objects = append(objects, s.Object)
		}
	}
	return objects
}

func doneChanges(p plan.Progress) (changes []preflight.Change) {
	for _, s := range p.Objects {
		if s.State == plan.Done {
			changes = append(changes, changeOf(s.Object, nil))
		}
	}
	return changes
}

func (r *replanner) Deletions(ctx context.Context, p plan.Progress, ids []plan.ID) (*plan.Round, error) {
	round := &plan.Round{}
	var all []*plan.Object
	again := make(map[plan.ID]bool, len(ids))
	for _, id := range ids {
		again[id] = true
	}
	for _, s := range p.Objects {
		o := s.Object
		if again[o.ID] && s.State != plan.Done && o.Changes() {
			o = copyOf(o)
			round.Objects = append(round.Objects, o)
		}
		if o.IsDropped() {
			all = append(all, o)
		}
	}
	if err := r.scope.read(ctx, round.Objects); err != nil {
		return nil, err
	}
	r.scope.decideDeletions(ctx, r.draft.gate, round.Objects, all)
	return round, context.Cause(ctx)
}

func (r *replanner) Hook(ctx context.Context, planned *plan.Hook) (*plan.Hook, error) {
	sc, h := r.scope, *planned
	name := h.Ref.Name
	if name == "" { // chosen here, so that the record can name the hook before it exists
		name = kubeapi.GenerateName(h.Desired.GetGenerateName())
	}
	if h.Unserved != nil { // a CRD or hook before it may have brought the kind
		if err := sc.newPlacer().place(ctx, &h.Object, !sc.verb.rendered); err != nil {
			return nil, err
		}
	}
	setName(&h.Object, name)
	if err := sc.read(ctx, []*plan.Object{&h.Object}); err != nil {
		return nil, err
	}
	if h.Refusal = cmp.Or(h.Unserved, h.Unreadable, sc.decideReplacement(ctx, r.draft.gate, &h)); h.Refusal != nil {
		return &h, nil //nolint:nilerr // a refusal stays with its hook
	}
	request := apply.Request{Desired: h.Desired, Method: sc.options.Method, Local: true, Timeout: sc.options.WaitLimit()}
	if h.Live != nil && !h.Replaces {
		request.Live, request.Method = h.Live, apply.ClientSide
	}
	if h.Change, h.Refusal = sc.cluster.Plan(ctx, request); plan.Reason(h.Refusal) == "" {
		return &h, h.Refusal
	}
	return &h, nil
}

func (r *replanner) HookStays(ctx context.Context, h *plan.Hook, made *apply.Change) string {
	// The evidence is the object as it was, since the write has made it look like a hook.
	c := r.scope.hookCandidate(h, cmp.Or(made.Live, made.Result))
	c.explicit, c.justCreated = true, made.Action == apply.Create
	return r.scope.reasonToKeepHook(ctx, r.draft.gate, c)
}

func (r *replanner) Explain(ctx context.Context, p plan.Progress, o *plan.Object, refusal error) (plan.Problem, time.Duration) {
	return r.scope.tracer.problem(ctx, o, refusal), preflight.Patience(changeOf(o, refusal), doneChanges(p), p.HooksRan, r.scope.options.WaitLimit())
}
