package stack

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/release"
)

// Handover is an object that passes from one release to another. It is neither
// deleted nor created again.
type Handover struct {
	Object apply.Ref   `json:"object"`
	From   release.Key `json:"from"`
	// To is the ID of the release that takes it.
	To string `json:"to"`
}

// OverlapError reports an object that two releases both want.
type OverlapError struct {
	Object apply.Ref
	IDs    [2]string
}

func (e *OverlapError) Error() string {
	return fmt.Sprintf("the releases %s and %s both have %s", e.IDs[0], e.IDs[1], e.Object)
}

type clusterObject struct {
	client *action.Client
	ref    apply.Ref
}

// findHandovers finds the objects that one release wants, and that another of
// the stack owns and no longer wants. That needs no memory of an earlier run, so
// a handover that a crash has cut short is found again. It reports
// whether nothing stands against them.
func (p *planning) findHandovers(s Stack) (ok bool) {
	ok = true
	wantedBy := map[clusterObject]*member{}
	inStack := map[place]bool{}
	for _, d := range p.plan.Departed {
		inStack[place{s.clientOf(d, p.members), d.Key.StoredIn(d.Key.Namespace)}] = true
	}
	for _, m := range p.members {
		planned := p.plan.Releases[m.index].Plan
		inStack[place{m.Client, m.Key.StoredIn(m.Key.Namespace)}] = planned != nil // or nobody knows what it wants
		for _, ref := range planned.Objects() {
			if other := wantedBy[clusterObject{m.Client, ref}]; other != nil {
				p.errs[m.index], ok = errors.Join(&OverlapError{Object: ref, IDs: [2]string{other.ID, m.ID}}, p.errs[m.index]), false
			}
			wantedBy[clusterObject{m.Client, ref}] = m
		}
	}
	if !ok {
		return false
	}
	for _, m := range p.members {
		planned := p.plan.Releases[m.index].Plan
		if planned == nil {
			continue
		}
		if err := p.checkDeletions(m.Client, planned); err != nil {
			p.errs[m.index] = errors.Join(err, p.errs[m.index])
			return false
		}
		for _, c := range planned.WithSecrets().Changes {
			if c.Live == nil {
				continue
			}
			owner := ownership.Owner(c.Live)
			if c.Action != apply.Delete && !ownership.BelongsTo(c.Live, m.Key) && inStack[place{m.Client, owner}] {
				p.plan.Handovers = append(p.plan.Handovers, Handover{Object: c.Object, From: owner, To: m.ID})
			}
		}
	}
	return true
}

// checkDeletions refuses a plan that deletes anything while a release on its
// cluster has no plan, and no fault either.
func (p *planning) checkDeletions(client *action.Client, plan *action.Plan) error {
	deleted := deletions(plan)
	if len(deleted) == 0 {
		return nil
	}
	for _, m := range p.members {
		if m.Client == client && p.plan.Releases[m.index].Plan == nil && p.errs[m.index] == nil {
			return fmt.Errorf("it deletes %s, which %s may need, but that release cannot be rendered until the releases it needs are deployed; deploy the two changes one after the other", deleted[0].Object, m.ID)
		}
	}
	return nil
}

// affected returns the releases whose first plan does not hold: those that take
// an object over or delete one that is in use, and all that need them.
func (p *planning) affected(used inUse) map[*member]bool {
	affected := map[*member]bool{}
	for _, m := range p.members {
		affected[m] = slices.ContainsFunc(p.plan.Handovers, func(h Handover) bool { return h.To == m.ID }) ||
			len(used.deletedBy(m.Client, p.plan.Releases[m.index].Plan)) > 0 ||
			slices.ContainsFunc(m.needs, func(need *member) bool { return affected[need] })
	}
	return affected
}

// withHandovers returns the release's options, by which it adopts what it takes.
func (m *member) withHandovers(handovers []Handover) action.DeployOptions {
	opts := m.Options
	for _, h := range handovers {
		adoptsAll := opts.Apply.Adopt && len(opts.Apply.AdoptOnly) == 0
		if h.To == m.ID && !adoptsAll {
			opts.Apply.AdoptOnly = append(slices.Clip(opts.Apply.AdoptOnly), apply.Selector(h.Object))
		}
	}
	return opts
}

// undoGraph is the reversed graph, in which a release that took an object also goes
// before the one that gave it, unless that makes a cycle. The giver's rollback then
// finds the object returned, and applies it.
func (all members) undoGraph(handovers []Handover) *graph.Graph[*member] {
	type edge struct{ giver, taker graph.Node }
	with := func(edges []edge) *graph.Graph[*member] {
		g := all.graph(true)
		for _, e := range edges {
			g.Follow(e.giver, e.taker)
		}
		return g
	}
	var edges []edge
	tried := map[edge]bool{} // many objects pass between the same two releases
	for _, h := range handovers {
		taker := slices.IndexFunc(all, func(m *member) bool { return m.ID == h.To })
		giver := slices.IndexFunc(all, func(m *member) bool {
			return taker >= 0 && m.Client == all[taker].Client && m.Key.StoredIn(m.Key.Namespace) == h.From
		})
		if e := (edge{graph.Node(giver), graph.Node(taker)}); giver >= 0 && !tried[e] {
			tried[e] = true
			if _, err := with(append(edges, e)).Sorted(); err == nil {
				edges = append(edges, e)
			}
		}
	}
	return with(edges)
}
