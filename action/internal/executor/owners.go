package executor

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

func (r *Run) removeOwners(ctx context.Context, op plan.RemoveOwners) error {
	return parallel.EachUntilError(ctx, len(op.Objects), r.executor.Workers, func(i int) error {
		o := r.status(op.Objects[i]).Object
		if !o.LosesOwners() {
			return nil
		}
		err := r.removeOwnersOf(ctx, o)
		if err == nil || apierrors.IsNotFound(err) {
			return nil
		}
		err = fmt.Errorf("%s would be deleted with its owner, since removing its owner reference failed: %w", o.Ref, err)
		if o.RemoveOwners.Required || plan.Reason(err) == "" {
			return err
		}
		r.observer.Warn(err.Error())
		return nil
	})
}

// removeOwnersOf leaves an object alone if it has been replaced, or has passed to another release.
func (r *Run) removeOwnersOf(ctx context.Context, o *plan.Object) error {
	const tries = 10
	for try := 1; ; try++ {
		live, err := r.executor.Cluster.Get(ctx, o.Live.GroupVersionKind(), o.Ref.Namespace, o.Ref.Name)
		if err != nil || live == nil || live.GetUID() != o.Live.GetUID() || ownership.Owner(live) != ownership.Owner(o.Live) {
			return err
		}
		made, err := r.executor.Cluster.RemoveOwners(r.lock.Writes, live, o.RemoveOwners.References)
		if err == nil && made.Action != apply.Unchanged {
			r.observer.Changed(o, made)
		}
		if !apierrors.IsConflict(err) || try == tries {
			return err
		}
	}
}
