package planner

import (
	"cmp"
	"context"
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/order"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
)

const leftAsHook = "it is a hook"

// decideDeletions puts objects before the gate, and sets the Change of those
// that go and the Stays of the others. all holds every dropped object of the
// plan. It returns the objects that exist, in the order of deletion.
func (sc *scope) decideDeletions(ctx context.Context, g gate, objects, all []*plan.Object) []*plan.Object {
	var existing, owners, containers []*plan.Object
	for _, o := range objects {
		if o.Change, o.Stays = nil, ""; o.Live == nil && o.Unreadable == nil {
			continue
		}
		existing = append(existing, o)
		c := sc.candidate(g, o)
		o.RemoveOwners = g.ownersToRemove(c)
		if o.Role == plan.DroppedHook && !sc.options.DeleteHooks {
			o.Stays = leftAsHook
		} else if o.Stays = g.reasonToKeep(c); o.Stays == "" {
			o.Change = &apply.Change{Object: o.Ref, Action: apply.Delete, Live: o.Live}
		}
		switch {
		case o.Change == nil:
		case kinds.RoleOf(o.Ref.GroupKind()) == kinds.Container:
			containers = append(containers, o)
		case mayOwnClaims(o.Ref) && c.leftover && !g.created[o.Live.GetUID()]:
			owners = append(owners, o)
		}
	}
	claims := sc.claimLists(ctx, owners)
	sc.keepIf(ctx, owners, func(o *plan.Object) string { return sc.checkDependents(ctx, o.Live, claims[o.Ref.Namespace]) })
	sc.keepIf(ctx, containers, func(o *plan.Object) (reason string) {
		reason, o.Contents = sc.checkContents(ctx, g, o.Live, all)
		return reason
	})
	slices.SortStableFunc(existing, func(a, b *plan.Object) int {
		return cmp.Or(cmp.Compare(order.Ref(a.Ref).DeletionLevel(), order.Ref(b.Ref).DeletionLevel()), kinds.CompareUninstall(a.Ref.Kind, b.Ref.Kind))
	})
	return existing
}

// keepIf keeps the objects for which check, called concurrently, gives a reason.
func (sc *scope) keepIf(ctx context.Context, objects []*plan.Object, check func(*plan.Object) string) {
	reasons := make([]string, len(objects))
	err := parallel.Each(ctx, len(objects), sc.workers, func(i int) error {
		reasons[i] = check(objects[i])
		return nil
	})
	for i, o := range objects {
		if o.Stays = reasons[i]; err != nil {
			o.Stays = err.Error()
		}
		if o.Stays != "" {
			o.Change = nil
		}
	}
}

// candidate gathers the evidence about a dropped object.
func (sc *scope) candidate(g gate, o *plan.Object) candidate {
	c := candidate{ref: o.Ref, live: o.Live, unreadable: o.Unreadable, stored: append(slices.Clip(o.Previous), o.Desired)}
	if o.Role == plan.DroppedHook {
		c.hook, c.claimed = true, o.Live != nil && ownership.IsHook(o.Live)
		return c
	}
	c.claimed = g.listedBeforeMetadata(o.ListedBy)
	// Helm prunes against the deployed revision when it upgrades, and otherwise
	// against the last one.
	deployed, latest := slices.Contains(o.ListedBy, sc.history.Deployed()), slices.Contains(o.ListedBy, sc.history.Latest())
	switch {
	case sc.verb.removes:
		c.current = latest && sc.history.Latest().Status != release.Uninstalled
	case sc.verb.rendered:
		c.current = deployed
	default:
		c.current = deployed && latest
	}
	c.leftover = !latest
	if sc.verb.rendered && sc.history.Deployed() != nil {
		c.leftover = !deployed
	}
	return c
}

// dryRunDeletions asks whether a policy or webhook forbids pruning an object, so
// that the plan can say so. An uninstall does not ask, as it can be resumed.
func (sc *scope) dryRunDeletions(ctx context.Context, d *draft) error {
	if sc.verb.removes || sc.options.NoPreflight {
		return nil
	}
	return parallel.EachUntilError(ctx, len(d.dropped), sc.workers, func(i int) error {
		o := d.dropped[i]
		if !o.Changes() {
			return nil
		}
		err := sc.cluster.DryRunDelete(ctx, o.Live)
		if plan.Reason(err) == "" {
			return err
		}
		o.Refusal, o.Deferred = err, "the deletion is retried after the other changes, and the object is kept if it is refused again"
		return nil
	})
}
