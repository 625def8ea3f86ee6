package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
)

// checkEvery is how often a run that is writing looks whether Helm has gone past it.
const checkEvery = time.Second

func (r *Run) apply(ctx context.Context, op plan.Apply) error {
	if r.records != nil {
		if err := r.records.CheckIfOlder(ctx, checkEvery); err != nil {
			return err
		}
	}
	o := r.status(op.Object).Object
	made, err := r.write(ctx, o.Change)
	switch {
	case err == nil:
		r.done(o, made)
		return nil
	case plan.Reason(err) == "":
		return err
	case op.Optional:
		r.leave(o, err.Error())
		return nil
	}
	r.setStatus(plan.Status{State: plan.Refused, Object: o, Refusal: err})
	return graph.ErrPostponed
}

// write makes a change, and passes the server's warnings on. If it lacks quota
// that the lock or old records may have taken, those go.
func (r *Run) write(ctx context.Context, change *apply.Change) (made *apply.Change, err error) {
	ref := change.Object
	sharesQuota := r.records != nil && ref.Group == "" && (ref.Kind == "Secret" || ref.Kind == "ConfigMap") && ref.Namespace == r.plan.Record.Location().Namespace
	err = preflight.Retry(ctx, time.Now(), func(int) (time.Duration, error) {
		if made, err = r.executor.Cluster.Write(r.lock.Writes, change); !sharesQuota || plan.Reason(err) != preflight.Quota {
			return 0, err
		}
		if freed, freeErr := r.records.FreeQuota(); !freed {
			return 0, errors.Join(err, freeErr)
		}
		return min(history.QuotaDelay, r.plan.Options.WaitLimit()), err
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range made.Warnings {
		if !slices.Contains(change.Warnings, warning) { // those came with the plan
			r.observer.Warn(fmt.Sprintf("%s: %s", ref, warning))
		}
	}
	return made, nil
}

func (r *Run) done(o *plan.Object, made *apply.Change) {
	r.setStatus(plan.Status{State: plan.Done, Object: o, Made: made})
	r.observer.Changed(o, made)
}

// leave gives up the change to an object.
func (r *Run) leave(o *plan.Object, reason string) {
	left := *o
	left.Change, left.Refusal, left.Stays = nil, nil, reason
	r.setStatus(plan.Status{Object: &left})
	r.observer.Warn(fmt.Sprintf("%s is not changed: %s", o.Ref, reason))
	if o.IsDropped() {
		r.observer.Left(plan.Leftover{Object: o.Ref, Reason: reason})
	}
}

var propagation = map[string]metav1.DeletionPropagation{
	plan.CascadeForeground: metav1.DeletePropagationForeground,
	plan.CascadeOrphan:     metav1.DeletePropagationOrphan,
}

func (r *Run) delete(ctx context.Context, op plan.Delete) error {
	status := r.status(op.Object)
	o := status.Object
	if status.State == plan.Done || !o.Changes() {
		return nil
	}
	err := preflight.Retry(ctx, time.Now(), func(int) (time.Duration, error) {
		err := r.executor.Cluster.Delete(r.lock.Writes, o.Live, apply.DeleteOptions{Propagation: propagation[r.plan.Options.Cascade]})
		if reason := plan.Reason(err); op.Retry && reason != "" && reason != preflight.Forbidden {
			return min(preflight.CacheDelay, r.plan.Options.WaitLimit()), err
		}
		return 0, err
	})
	switch {
	case err == nil:
		r.done(o, o.Change)
	case plan.Reason(err) == "", op.Retry && !op.Optional:
		return err
	case op.Retry:
		r.leave(o, "deleting it failed: "+err.Error())
	default:
		r.setStatus(plan.Status{State: plan.Refused, Object: o, Refusal: err})
	}
	return nil
}

// replanWrites plans and writes in rounds, until nothing is left.
func (r *Run) replanWrites(ctx context.Context, op plan.ReplanWrites) error {
	for {
		var round *plan.Round
		err := preflight.Retry(ctx, r.lastWrite, func(attempt int) (_ time.Duration, err error) {
			if round, err = r.plan.Replanner.Writes(ctx, r.Progress(), op); err != nil {
				return 0, err
			}
			op.All = false
			if r.accept(round); len(round.Problems) == 0 {
				return 0, nil
			}
			if first := round.Problems[0]; attempt == 0 && round.Patience > preflight.CacheDelay {
				r.observer.Blocked(first.Object, fmt.Sprintf("waiting for the server to accept a change: %v", first.Err))
			}
			return round.Patience, plan.Problems(round.Problems)
		})
		if err != nil || round.Graph == nil || op.CheckOnly {
			return err
		}
		before := r.lastWrite
		if err := r.runGraph(ctx, round.Graph); err != nil {
			return err
		}
		// A refused write is worth another try only after some other has succeeded.
		for _, o := range round.Objects {
			if o.Refusal != nil && r.lastWrite.Equal(before) {
				r.setStatus(plan.Status{State: plan.Refused, Object: o, Refusal: o.Refusal})
			}
		}
	}
}

func (r *Run) replanDeletions(ctx context.Context, op plan.ReplanDeletions) error {
	round, err := r.plan.Replanner.Deletions(ctx, r.Progress(), op.Objects)
	if err == nil {
		r.accept(round)
	}
	return err
}

// accept takes over the objects that were planned again.
func (r *Run) accept(round *plan.Round) {
	for _, o := range round.Objects {
		if r.setStatus(plan.Status{Object: o}); o.IsDropped() && o.Stays != "" {
			r.observer.Left(plan.Leftover{Object: o.Ref, Reason: o.Stays})
		}
	}
	for _, warning := range round.Warnings {
		r.observer.Warn(warning)
	}
}
