package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// fail records that the new revision failed, and answers as the policy says.
func (x *execution) fail(ctx context.Context, cause error) error {
	stopped := context.Cause(ctx)
	if stopped != nil && !errors.Is(cause, stopped) {
		cause = fmt.Errorf("%w: %w", stopped, cause)
	}
	err := fmt.Errorf("%s of %s failed: %w", x.op, x.history.key, cause)
	if x.held.Err() != nil {
		return err // the lock's next holder closes the record
	}
	if recordErr := x.recordFailure(cause); recordErr != nil {
		return errors.Join(err, fmt.Errorf("recording the failure: %w", recordErr))
	}
	if stopped != nil {
		return err
	}
	if errors.Is(cause, ErrOvertaken) {
		return errors.Join(err, x.withdraw(ctx))
	}
	if x.run.OnFailure == RollBackOnFailure {
		if undoErr := x.undo(ctx); undoErr != nil {
			return errors.Join(err, fmt.Errorf("undoing it failed too: %w", undoErr))
		}
		if undo := x.result.Undo; undo.Operation == OpRollback {
			return fmt.Errorf("%w\nthe release was rolled back to revision %d", err, undo.Release.RollbackRevision)
		}
		return fmt.Errorf("%w\nthe release was uninstalled", err)
	}
	if x.run.OnFailure == CleanUpOnFailure {
		if cleanErr := x.deleteCreated(ctx, nil); cleanErr != nil {
			return errors.Join(err, fmt.Errorf("cleaning up failed too: %w", cleanErr))
		}
	}
	if pruneErr := x.pruneFailures(x.writes); pruneErr != nil {
		x.warn(ctx, "pruning the history: %v", pruneErr)
	}
	return err
}

// deleteCreated deletes the objects that this attempt brought into being, but
// for those that spare names.
func (x *execution) deleteCreated(ctx context.Context, spare map[apply.Ref]*step) error {
	x.deletions = nil
	for _, s := range x.steps {
		if s.change.Action == apply.Create && s.unserved == nil && spare[s.ref] == nil {
			x.deletions = append(x.deletions, &step{from: s.from, ref: s.ref, desired: s.desired, change: &apply.Change{Object: s.ref, Action: apply.Delete}})
		}
	}
	x.steps = slices.DeleteFunc(slices.Clone(x.steps), func(s *step) bool { return s.change.Action == apply.Create && spare[s.ref] == nil })
	if err := x.refreshDeletions(ctx); err != nil {
		return err
	}
	return x.deleteAll(ctx, x.deletions)
}

// withdraw follows an attempt that Helm overtook. Helm could not prune what was
// created after it looked, and no later run would know of it.
func (x *execution) withdraw(ctx context.Context) error {
	h, err := x.readHistory(ctx, x.history.key)
	if err != nil {
		return err
	}
	theirs := map[apply.Ref]*step{}
	if r := h.latest(); r != nil && r.Status != release.Uninstalled && r.Status != release.Uninstalling {
		if err := x.gatherStored(ctx, r, theirs); err != nil {
			return err
		}
	}
	return x.deleteCreated(ctx, theirs)
}

// undo takes the road back: to the last good revision, or to no release.
func (x *execution) undo(ctx context.Context) error {
	run := x.run
	run.Wait, run.OnFailure, run.Description = cmp.Or(run.Wait, WaitReady), KeepOnFailure, ""
	adopted := map[apply.Ref]bool{}
	for _, s := range x.steps {
		adopted[s.ref] = s.change.Action == apply.Update && len(s.previous) == 0
	}
	back := request{key: x.history.key, aim: func(ctx context.Context, h *history) (g *goal, err error) {
		var good *release.Release
		if h.installed() {
			if good, err = x.lastGood(ctx, h, x.revision.Revision); err != nil {
				return nil, err
			}
		}
		if good == nil {
			// History that was kept through an earlier uninstall stays.
			kept := slices.ContainsFunc(marks(h.entries), func(m mark) bool { return !unsuccessful(m.Status) })
			g, err = aimAtNothing(h, UninstallOptions{KeepHistory: kept, Run: run})
		} else {
			g, err = aimAtRevision(h, good, ApplyOptions{Method: methodOf(good), OnConflict: apply.YieldAll, Recreate: x.apply.Recreate, NoPreflight: x.apply.NoPreflight}, run)
		}
		if err == nil {
			g.undoing, g.adopted = true, adopted
		}
		return g, err
	}}
	h, err := x.readHistory(ctx, back.key)
	if err != nil {
		return err
	}
	defer func(op Operation) { x.events.op = op }(x.events.op)
	undoing, err := x.prepare(ctx, back, h, x.events)
	if err != nil {
		return err
	}
	undoing.lease, x.result.Undo = x.lease, undoing.result
	if err := undoing.execute(ctx); err != nil {
		return err
	}
	return x.each(ctx, x.steps, func(s *step) error {
		if adopted[s.ref] && s.stored != nil {
			return x.handBack(s)
		}
		return nil
	})
}

// handBack gives an adopted object the marks that it had, so that no later run
// takes it for the release's.
func (x *execution) handBack(s *step) error {
	ours := &unstructured.Unstructured{}
	ours.SetGroupVersionKind(s.desired.GroupVersionKind())
	ours.SetNamespace(s.ref.Namespace)
	ours.SetName(s.ref.Name)
	theirs := ours.DeepCopy()
	addMarks(ours, x.history.key)
	if owner := ownerOf(s.change.Live); owner != (release.Key{}) {
		addMarks(theirs, owner)
	} else if manager, set := s.change.Live.GetLabels()[managedByLabel]; set {
		theirs.SetLabels(map[string]string{managedByLabel: manager})
	}
	change, err := x.cluster.Plan(x.writes, apply.Request{Desired: theirs, Previous: []*unstructured.Unstructured{ours}, Live: s.stored, Method: apply.ClientSide, Local: true})
	if err == nil {
		_, err = x.cluster.Commit(x.writes, change)
	}
	return err
}
