package planner

import (
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/order"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
	"github.com/fairlead-sdk/fairlead/release"
)

// This file puts the phases of every verb in order. The edges between objects
// within a phase are in package order.

// headStart bounds how long custom resources may finalize before their
// controller is deleted.
const headStart = 10 * time.Second

// chain adds operations to a graph, each after the one before.
type chain struct {
	graph *plan.Graph
	last  graph.Node
}

func newChain() *chain {
	g := &plan.Graph{}
	return &chain{g, g.Join()}
}

func (c *chain) then(op plan.Operation) { c.last = c.graph.Add(op, c.last) }

// addGraphs gives p its graphs. next are the objects that can be written first.
func (sc *scope) addGraphs(p *plan.Plan, d *draft, next []*plan.Object) {
	setup, c := newChain(), newChain()
	p.Setup, p.Graph = setup.graph, c.graph
	wanted := slices.DeleteFunc(slices.Clone(sc.compared(d)), func(o *plan.Object) bool { return o == d.namespace })
	if p.ReadOnly = sc.writesNothing(p, d); p.ReadOnly {
		sc.addWait(c, d)
		return
	}
	if d.namespace != nil {
		sc.addWrites(setup, []*plan.Object{d.namespace}, false)
	}

	verified := sc.addRecovery(c, d)
	stale := d.namespace != nil || len(d.interrupted) > 0
	if stale { // a refusal now leaves no failed revision
		c.then(plan.ReplanWrites{Objects: ids(slices.Concat(d.shared, wanted)), All: true, CheckOnly: true, HooksFirst: len(d.pre) > 0})
	}
	if sc.desired.NewRevision && verified {
		c.then(plan.WriteRecord{Step: plan.Begin, Status: sc.verb.pending})
	} else if sc.desired.NewRevision {
		c.then(plan.WriteRecord{Step: plan.VerifyAndBegin, Status: sc.verb.pending})
	}
	addOwnerRemoval(c, slices.DeleteFunc(slices.Clone(d.dropped), (*plan.Object).Changes))
	sc.addWrites(c, d.shared, stale)
	sc.addHooks(c, plan.RunHooks{Hooks: d.pre, SkipFinished: true, Logs: sc.desired.Tests.Logs})
	if sc.verb.removes && sc.desired.Record.Status != release.Uninstalled {
		c.then(plan.WriteRecord{Step: plan.Supersede})
		c.then(plan.WriteRecord{Step: plan.SetStatus, Status: release.Uninstalling, Description: "Uninstall in progress"})
	}

	// What has been planned is written as it is, unless something has come between.
	if stale = stale || len(d.pre) > 0; !stale && len(d.waves) < 2 && !slices.ContainsFunc(next, func(o *plan.Object) bool { return o.Role == plan.SharedCRD }) {
		c.last = sc.addRound(c.graph, c.last, next)
	}
	if len(d.waves) < 2 {
		c.last = c.graph.Resume(plan.ReplanWrites{Objects: ids(wanted), All: len(d.pre) > 0}, c.last)
	} else {
		sc.addWaves(c, d)
	}

	// Namespaces stay until the last hook has run in them.
	late, early := partition(changing(d.dropped), func(o *plan.Object) bool { return o.Role == plan.DroppedHook || o.Ref.GroupKind() == kinds.Namespace })
	for i, w := range sc.deletionWaves(early) {
		sc.addDeletions(c, w.objects, stale || i > 0 || !sc.verb.removes)
		if len(w.objects) < len(early) {
			c.then(plan.Wait{Objects: ids(w.objects), Until: plan.Gone})
		}
	}
	sc.addWait(c, d)
	sc.addHooks(c, plan.RunHooks{Hooks: d.post, FailLast: sc.verb.removes})
	sc.addDeletions(c, late, true)
	sc.addOutcome(c, d, late)
}

func (sc *scope) writesNothing(p *plan.Plan, d *draft) bool {
	writesRecords := sc.desired.NewRevision || sc.verb.removes || sc.desired.Undo != nil && sc.desired.Undo.Purge
	repairsHistory := !sc.verb.partial && !sc.history.Consistent()
	removesOwners := slices.ContainsFunc(d.dropped, (*plan.Object).LosesOwners)
	return !writesRecords && !repairsHistory && !removesOwners && len(d.pre) == 0 && len(changing(p.Objects)) == 0
}

// addRecovery closes what dead runs left open. It reports whether it has made
// sure that the history is the one that was planned on.
func (sc *scope) addRecovery(c *chain, d *draft) (verified bool) {
	if sc.verb.partial || sc.desired.NewRevision && sc.history.Consistent() && len(d.interrupted) == 0 {
		return false
	}
	c.then(plan.WriteRecord{Step: plan.Verify})
	for _, e := range sc.history.Entries {
		open := e.Status.IsPending()
		for _, h := range d.interrupted {
			if h.Revision == e.Revision {
				r := sc.history.Loaded(e.Revision)
				repeats := sc.verb.removes || history.Unsuccessful(r.Status) && r.Manifest == sc.desired.Record.Manifest
				c.then(plan.AwaitHook{Hook: h, Counts: repeats})
				open = true
			}
		}
		if open {
			c.then(plan.WriteRecord{Step: plan.CloseInterrupted, Revision: e.Revision})
		}
	}
	return true
}

// addWaves writes an ordered revision. Each wave is read again after the wait
// for what it depends on.
func (sc *scope) addWaves(c *chain, d *draft) {
	for i, w := range d.waves {
		c.then(plan.ReplanWrites{Objects: ids(w.objects), All: i > 0 || len(d.pre) > 0})
		if len(w.needed) > 0 {
			c.then(plan.Wait{Objects: ids(w.needed), Until: plan.Ready, Jobs: true})
		}
	}
}

func (sc *scope) addHooks(c *chain, op plan.RunHooks) {
	if len(op.Hooks) > 0 {
		c.then(op)
	}
}

// addWrites writes objects that wait for no others. stale says that they will
// have been planned again by then.
func (sc *scope) addWrites(c *chain, objects []*plan.Object, stale bool) {
	if len(objects) == 0 {
		return
	}
	accepted := slices.DeleteFunc(changing(objects), func(o *plan.Object) bool { return stale || o.Refusal != nil })
	c.last = c.graph.Resume(plan.ReplanWrites{Objects: ids(objects)}, sc.addRound(c.graph, c.last, accepted))
}

// addRound adds the changes that the preflight has picked: writes, or else the
// deletions that make way for one.
func (sc *scope) addRound(g *plan.Graph, after graph.Node, objects []*plan.Object) graph.Node {
	deletions, writes := partition(objects, (*plan.Object).IsDropped)
	if len(deletions) > 0 {
		after = g.Add(plan.ReplanDeletions{Objects: ids(deletions)}, after)
	}
	for _, o := range deletions {
		after = g.Add(plan.Delete{Object: o.ID}, after)
	}
	return order.AddWrites(g, preflight.Plain(changesOf(writes)), after, func(i int, after graph.Node) graph.Node {
		o := writes[i]
		// The namespace may exist by now, and a shared CRD is no reason to fail once it does.
		optional := o.Role == plan.OwnNamespace || o.Role == plan.SharedCRD && o.Live != nil || sc.skipsRefused(o)
		applied := g.Add(plan.Apply{Object: o.ID, Optional: optional}, after)
		if o.Ref.GroupKind() == kinds.CRD {
			return g.Add(plan.Wait{Objects: []plan.ID{o.ID}, Until: plan.Ready}, applied)
		}
		return applied
	})
}

// addDeletions deletes objects. stale says that others have had time to change them.
func (sc *scope) addDeletions(c *chain, objects []*plan.Object, stale bool) {
	if len(objects) == 0 {
		return
	}
	g, checks := c.graph, []graph.Node{c.last}
	if stale {
		checks = append(checks, g.Add(plan.ReplanDeletions{Objects: ids(objects)}, c.last))
	}
	if !sc.verb.removes && !sc.verb.partial {
		checks = append(checks, g.Add(plan.WriteRecord{Step: plan.Check}, c.last))
	}
	if c.last = g.Join(checks...); stale { // one may have been marked as kept by now
		addOwnerRemoval(c, objects)
	}
	hasController := slices.ContainsFunc(objects, func(o *plan.Object) bool { return kinds.RoleOf(o.Ref.GroupKind()) == kinds.Workload })
	deleted := order.AddDeletions(g, preflight.Plain(changesOf(objects)), c.last, func(i int, after graph.Node) graph.Node {
		o := objects[i]
		role := kinds.RoleOf(o.Ref.GroupKind())
		if o.Ref.GroupKind() == kinds.CRD { // its objects are judged last thing before it goes
			after = g.Add(plan.ReplanDeletions{Objects: []plan.ID{o.ID}}, after)
		}
		node := g.Add(plan.Delete{Object: o.ID}, after)
		if role == kinds.Custom && hasController && len(o.Live.GetFinalizers()) > 0 {
			return g.Add(plan.Wait{Objects: []plan.ID{o.ID}, Until: plan.Gone, AtMost: min(headStart, sc.options.WaitLimit()/2)}, node)
		}
		return node
	})
	retries := make([]graph.Node, len(objects))
	for i, o := range objects {
		// As under Helm 3, an object that cannot be pruned does not fail the release.
		retries[i] = g.Add(plan.Delete{Object: o.ID, Retry: true, Optional: !sc.verb.removes}, deleted)
	}
	if c.last = g.Join(retries...); sc.verb.removes && sc.options.Waits() {
		// A pod that is slow to stop is no reason for an undo to fail.
		pods := sc.options.Cascade != plan.CascadeOrphan && sc.desired.Undo == nil
		c.then(plan.Wait{Objects: ids(slices.DeleteFunc(slices.Clone(objects), sc.holdsRecords)), Until: plan.Gone, Pods: pods})
	}
}

func (sc *scope) holdsRecords(o *plan.Object) bool {
	return o.Ref == namespaceRef(sc.key.Location().Namespace)
}

func (sc *scope) addWait(c *chain, d *draft) {
	if own, _ := partition(sc.compared(d), func(o *plan.Object) bool { return o.Role == plan.Wanted }); sc.options.Waits() && len(own) > 0 {
		c.then(plan.Wait{Objects: ids(own), Until: plan.Ready})
	}
}

// addOutcome records the success. deleted are the objects that went last.
func (sc *scope) addOutcome(c *chain, d *draft, deleted []*plan.Object) {
	uninstalled := plan.WriteRecord{Step: plan.Purge, Status: release.Uninstalled, Description: sc.description(), Optional: slices.ContainsFunc(deleted, sc.holdsRecords)}
	switch {
	case sc.desired.NewRevision:
		c.then(plan.WriteRecord{Step: plan.Check})
		c.then(plan.WriteRecord{Step: plan.Complete, Description: sc.description(), Spare: sc.stillNeeded(d)})
	case sc.verb.removes && sc.options.KeepHistory:
		uninstalled.Step = plan.SetStatus
		c.then(uninstalled)
	case sc.verb.removes, sc.verb.partial && sc.desired.Undo.Purge:
		c.then(uninstalled)
	case sc.verb.hooksOnly:
		c.then(plan.WriteRecord{Step: plan.Save})
	case !sc.verb.partial:
		c.then(plan.WriteRecord{Step: plan.Supersede})
	}
}

// stillNeeded returns the revisions that name what an undo leaves for the next
// run to prune.
func (sc *scope) stillNeeded(d *draft) (revisions []int) {
	for _, o := range d.dropped {
		if sc.desired.Undo != nil && o.Stays == olderThanAttempt && len(o.ListedBy) > 0 {
			revisions = append(revisions, o.ListedBy[len(o.ListedBy)-1].Revision)
		}
	}
	return revisions
}

func changing(objects []*plan.Object) []*plan.Object {
	matching, _ := partition(objects, (*plan.Object).Changes)
	return matching
}

func partition(objects []*plan.Object, matches func(*plan.Object) bool) (matching, others []*plan.Object) {
	for _, o := range objects {
		if matches(o) {
			matching = append(matching, o)
		} else {
			others = append(others, o)
		}
	}
	return matching, others
}

func ids(objects []*plan.Object) []plan.ID {
	all := make([]plan.ID, len(objects))
	for i, o := range objects {
		all[i] = o.ID
	}
	return all
}
