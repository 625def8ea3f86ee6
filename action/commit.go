package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// settleTime is how long the server may take to act on a new schema, role,
// quota or policy.
const settleTime = 15 * time.Second

// stages splits ordered steps into runs of one kind.
func stages(steps []*step) [][]*step {
	var out [][]*step
	for i, s := range steps {
		if i == 0 || s.ref.Kind != steps[i-1].ref.Kind {
			out = append(out, nil)
		}
		out[len(out)-1] = append(out[len(out)-1], s)
	}
	return out
}

// commitAll writes the steps stage by stage. One that the work itself may cure
// is tried after the others of its stage, or last if its cure comes later.
func (x *execution) commitAll(ctx context.Context, steps []*step) error {
	var postponed []*step
	for _, stage := range stages(slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return !s.writes() || s.stored != nil })) {
		if time.Since(x.lastLooked) > time.Second {
			if err := x.checkHistory(ctx); err != nil {
				return err
			}
		}
		err := x.each(ctx, stage, func(s *step) error {
			if s.deferred != "" {
				return nil
			}
			if s.refusal = x.commit(ctx, s); reasonOf(s.refusal) != "" {
				return nil
			}
			return s.refusal
		})
		if err != nil {
			return err
		}
		var due []*step
		var refusals []error
		for _, s := range stage {
			if s.stored != nil {
				continue
			}
			switch remedy := x.cure(s, s.refusal); {
			case remedy == nil && s.deferred == "":
				refusals = append(refusals, x.sourced(ctx, s, s.refusal))
			case remedy != nil && slices.ContainsFunc(remedy.by, func(by *step) bool { return by.stored == nil }):
				postponed = append(postponed, s)
			default:
				due = append(due, s)
			}
		}
		if err := errors.Join(refusals...); err != nil {
			return err
		}
		if err := x.awaitCRDs(ctx, stage); err != nil {
			return err
		}
		if err := x.commitDeferred(ctx, due); err != nil {
			return err
		}
	}
	for _, stage := range stages(postponed) {
		if err := x.commitDeferred(ctx, stage); err != nil {
			return err
		}
	}
	return nil
}

func (x *execution) each(ctx context.Context, steps []*step, fn func(*step) error) error {
	err := parallel.Each(ctx, len(steps), x.workers, func(i int) error { return fn(steps[i]) })
	if lost := new(*apply.UnreachableError); errors.As(err, lost) {
		return *lost // one outage is not three hundred errors
	}
	return err
}

func (x *execution) commit(ctx context.Context, s *step) error {
	stored, err := x.cluster.Commit(x.writes, s.change)
	if err != nil {
		return err
	}
	if s.stored = stored; s.writes() {
		x.done(ctx, s)
	}
	return nil
}

// commitDeferred writes steps whose cure has run, giving the server time to notice.
func (x *execution) commitDeferred(ctx context.Context, steps []*step) error {
	if len(steps) == 0 {
		return nil
	}
	// A dropped object that holds a port or name has to go first.
	var inTheWay []*step
	for _, s := range steps {
		if remedy := x.cure(s, s.refusal); remedy != nil {
			inTheWay = append(inTheWay, remedy.by...)
		}
	}
	if err := x.deleteAll(ctx, slices.DeleteFunc(slices.Clone(x.deletions), func(s *step) bool { return !slices.Contains(inTheWay, s) })); err != nil {
		return err
	}
	all, start := steps, time.Now()
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if err := x.tryAgain(ctx, steps); err != nil {
			return err
		}
		steps = slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.refusal == nil })
		if len(steps) == 0 {
			return x.awaitCRDs(ctx, all)
		}
		if slices.ContainsFunc(steps, func(s *step) bool { return time.Since(start) >= x.patienceFor(s) }) {
			var refusals []error
			for _, s := range steps {
				refusals = append(refusals, x.sourced(ctx, s, s.refusal))
			}
			return errors.Join(refusals...)
		}
		for _, s := range steps {
			if reasonOf(s.refusal) == apply.ReasonWebhookUnreachable && pause == 20*time.Millisecond {
				x.events.send(ctx, Event{Type: EventBlocked, Object: s.ref, Message: fmt.Sprintf("waiting for a webhook: %v", s.refusal)})
			}
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// patienceFor returns how long a refused step is tried again.
func (x *execution) patienceFor(s *step) time.Duration {
	reason := reasonOf(s.refusal)
	switch {
	case reason == "" || x.cure(s, s.refusal) == nil:
		return 0
	case reason == apply.ReasonWebhookUnreachable || reason == apply.ReasonUnknownKind:
		return x.run.timeout() // a pod has to start
	}
	return min(settleTime, x.run.timeout())
}

// tryAgain plans and commits steps afresh, and leaves each verdict in its step.
func (x *execution) tryAgain(ctx context.Context, steps []*step) error {
	clear(x.kinds)
	for _, s := range steps {
		if s.unserved == nil {
			continue
		}
		// An API that the release registers does not answer until its pod runs.
		if err := x.place(ctx, s, false); err != nil && !errors.As(err, new(*apply.DiscoveryError)) {
			return err
		}
	}
	if err := x.readLive(ctx, slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.unserved != nil })); err != nil {
		return err
	}
	return x.each(ctx, steps, func(s *step) error {
		deferred := s.deferred
		if err := x.planStep(ctx, s, false); err != nil {
			return err
		}
		if s.deferred = deferred; s.refusal != nil {
			return nil //nolint:nilerr // a refusal stays in its step, to be judged with the others
		}
		if s.refusal = x.commit(ctx, s); s.refusal != nil && !isVerdict(s.refusal) {
			return s.refusal
		}
		return nil
	})
}

// awaitCRDs waits until the CRDs that were written are established.
func (x *execution) awaitCRDs(ctx context.Context, steps []*step) error {
	var crds []*unstructured.Unstructured
	for _, s := range steps {
		if s.ref.GroupKind() == crdKind && s.stored != nil {
			crds = append(crds, s.stored)
		}
	}
	if len(crds) == 0 {
		return nil
	}
	return x.cluster.Wait(ctx, crds, x.waitOptions(ctx))
}

// deleteAll deletes ordered steps stage by stage. Custom resources are awaited
// if a workload follows, since that may be the controller that finalizes them.
func (x *execution) deleteAll(ctx context.Context, steps []*step) error {
	opts := apply.DeleteOptions{Propagation: map[Cascade]metav1.DeletionPropagation{
		CascadeForeground: metav1.DeletePropagationForeground, CascadeOrphan: metav1.DeletePropagationOrphan}[x.cascade]}
	steps = slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.stored != nil })
	var finalizing []*unstructured.Unstructured
	controller := slices.ContainsFunc(steps, func(s *step) bool { return isWorkload(s.ref) })
	for _, stage := range stages(steps) {
		if deletionRank(stage[0].ref) != rankCustom && len(finalizing) > 0 && controller {
			if err := x.cluster.WaitDeleted(ctx, finalizing, x.waitOptions(ctx)); err != nil {
				return err
			}
			finalizing = nil
		}
		err := x.each(ctx, stage, func(s *step) error {
			if err := x.cluster.Delete(x.writes, s.live, opts); err != nil {
				return err
			}
			s.stored = s.live
			x.done(ctx, s)
			return nil
		})
		if err != nil {
			return err
		}
		for _, s := range stage {
			if deletionRank(s.ref) == rankCustom && len(s.live.GetFinalizers()) > 0 {
				finalizing = append(finalizing, s.live)
			}
		}
	}
	return nil
}

// refreshDeletions looks again at what is to be deleted, after hooks or a wait
// gave others the time to take an object over or to mark it as kept.
func (x *execution) refreshDeletions(ctx context.Context) error {
	x.deletions = slices.DeleteFunc(x.deletions, func(s *step) bool { return s.stored != nil })
	if err := x.readLive(ctx, x.deletions); err != nil {
		return err
	}
	x.decideDeletions(ctx)
	x.result.Left = x.left
	x.flushWarnings(ctx)
	return nil
}
