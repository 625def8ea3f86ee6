package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

// Commit makes a planned change and returns the stored object. For an Unchanged
// one it sends nothing.
//
// If someone else writes first, Commit reads and plans again, so that their
// change is merged or raised as a conflict, and never silently overwritten. It
// may be called again after any failure, and leaves the Change as it is.
func (c *Client) Commit(ctx context.Context, change *Change) (*unstructured.Unstructured, error) {
	made, err := c.Write(ctx, change)
	if err != nil {
		return nil, err
	}
	return made.Result.DeepCopy(), nil
}

// Write is [Client.Commit] for a caller who needs to know what happened. It
// returns the change as it was made: with the stored object as its Result, with
// the server's warnings, and with another Action if it had to be planned again.
func (c *Client) Write(ctx context.Context, change *Change) (*Change, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	if change == nil || change.steps == nil {
		return nil, errors.New("apply: only a Change that Plan returned can be committed")
	}
	planned, request := change, change.steps.request
	// A client-side write is its own check, and leaving out the dry run gives
	// others less time to overtake it again.
	request.Local = !request.Recreate && (request.Method == ClientSide || request.Method == LastApplied)
	var p *planner
	for attempt := range retry.Attempts(ctx, firstPause, longestPause) {
		var err error
		if attempt > 0 {
			if p == nil {
				if p, err = c.newPlanner(ctx, request, planned.steps.decided); err != nil {
					return nil, err
				}
			}
			if err := p.reread(ctx); err != nil {
				return nil, err
			}
			if change, err = p.run(ctx); err != nil {
				return nil, err
			}
		}
		answer, err := c.execute(ctx, change, attempt == 0)
		if err == nil {
			return asMade(planned, change, answer), nil
		}
		// Without a dry run, it takes the write to show that a change is immutable.
		unforeseen := attempt == 0 && request.Recreate && change.Action == Update && refusedFor(err, ReasonImmutable)
		if lost := lostVersion(err); lost != "" {
			if err := c.forgetVersion(ctx, change.steps.target, lost); err != nil {
				return nil, err
			}
			unforeseen = true
		}
		if errors.Is(err, errPatched) {
			p, request.Previous = nil, []*unstructured.Unstructured{request.Desired}
			if change.Replaces {
				request.ForceReplace, request.OnConflict = false, ForceAll
			}
		}
		if !isStale(err) && !unforeseen {
			return nil, err
		}
		if attempt == attempts {
			return nil, fmt.Errorf("gave up after %d attempts: %w", attempts, err)
		}
	}
	return nil, context.Cause(ctx)
}

// The pauses before planning again, after someone else has written first.
const (
	firstPause   = 2 * time.Millisecond
	longestPause = 400 * time.Millisecond
)

func asMade(planned, last *Change, answer reply) *Change {
	made := *last
	if last.Action == Unchanged || planned.steps.patch != nil || planned.Replaces { // an earlier write has made the change
		made = *planned
	}
	made.Result, made.Warnings = answer.object, slices.Clone(made.Warnings)
	// Callers keep both changes, and the stored object differs little from the planned one.
	if like := last.steps.answered; like != nil {
		made.Result = &unstructured.Unstructured{Object: nested.Share(answer.object.Object, like)}
	}
	for _, warning := range answer.warnings {
		if !slices.Contains(made.Warnings, warning) {
			made.Warnings = append(made.Warnings, warning)
		}
	}
	return &made
}

// execute runs the steps of a change once. Unless it is the first time, the
// live object has just been read.
func (c *Client) execute(ctx context.Context, change *Change, first bool) (reply, error) {
	s := change.steps
	stale := fmt.Errorf("%s: %w", change.Object, errStale)
	w := s.write
	switch {
	case change.Action == Unchanged:
		return reply{object: change.Live}, nil
	case s.provisional || w.body == nil:
		return reply{}, stale
	case change.Action == Recreate:
		return c.recreate(ctx, change, first)
	case s.patch != nil:
		_, err := c.store(ctx, s.target, write{content: contentMerge, body: s.patch})
		return reply{}, cmp.Or(err, errPatched)
	case change.Replaces:
		_, err := c.store(ctx, s.target, w)
		return reply{}, cmp.Or(err, errPatched)
	case change.Action != Update:
		if err := c.waitForDeletion(ctx, change); err != nil {
			return reply{}, err
		}
		if w.content == contentApply && first {
			return c.applyIfAbsent(ctx, s.target, w)
		}
	case s.repair != nil:
		repair := with(nil, map[string]any{"managedFields": s.repair, "resourceVersion": kubeapi.ResourceVersion(change.Live)}, "metadata")
		if _, err := c.store(ctx, s.target, write{content: contentMerge, body: repair}); err != nil {
			return reply{}, err
		}
		if w.force {
			return reply{}, stale // now the server can say what forcing would take
		}
	}
	return c.store(ctx, s.target, w)
}

// applyIfAbsent creates an object by an apply, which by itself would also
// overwrite one that has appeared since the plan. So it looks first.
//
// For a built-in kind one request does both: kube-apiserver ignores the
// resourceVersion of an apply that creates, and no object has the one sent here.
// Other servers, and some policies, refuse a new object that has a version.
func (c *Client) applyIfAbsent(ctx context.Context, t *target, w write) (reply, error) {
	if t.kind.isBuiltIn() {
		guarded := w
		guarded.body = with(w.body, "1", "metadata", "resourceVersion")
		answer, err := c.store(ctx, t, guarded)
		if status := new(*apierrors.StatusError); !errors.As(err, status) || apierrors.IsUnauthorized(err) {
			return answer, err
		}
	}
	live, err := c.fetch(ctx, t.kind.Resource, t.ref.Namespace, t.ref.Name)
	if live != nil {
		err = fmt.Errorf("%s: %w", t.ref, errStale)
	}
	if err != nil {
		return reply{}, err
	}
	return c.store(ctx, t, w)
}

// store makes one write. Finding the object gone, or terminating, calls for a
// new plan.
func (c *Client) store(ctx context.Context, t *target, w write) (reply, error) {
	answer, err := c.send(ctx, t, w, false)
	if err == nil && answer.object.GetDeletionTimestamp() != nil || c.vanished(ctx, t, w, err) {
		return reply{}, fmt.Errorf("%s: %w", t.ref, errStale)
	}
	return answer, err
}

// vanished reports whether an update failed because its object no longer exists.
func (c *Client) vanished(ctx context.Context, t *target, w write, err error) bool {
	if w.content != contentMerge && !w.put || !apierrors.IsNotFound(err) {
		return false
	}
	live, err := c.fetch(ctx, t.kind.Resource, t.ref.Namespace, t.ref.Name)
	return err == nil && live == nil
}

// waitForDeletion waits until the object whose name a creation needs is gone.
func (c *Client) waitForDeletion(ctx context.Context, change *Change) error {
	if change.Live == nil {
		return nil
	}
	return c.WaitDeleted(ctx, []*unstructured.Unstructured{change.Live}, WaitOptions{Timeout: change.steps.request.Timeout})
}
