package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Commit makes a planned change and returns the stored object. For an Unchanged
// one it sends nothing.
//
// If someone else writes first, Commit reads and plans again, so that their
// change is merged or raised as a conflict, and never lost unseen. It may be
// called again after any failure, and leaves the Change as it is.
func (c *Client) Commit(ctx context.Context, change *Change) (*unstructured.Unstructured, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	if change == nil || change.steps == nil {
		return nil, errors.New("apply: only a Change that Plan returned can be committed")
	}
	request, decided := change.steps.request, change.steps.decided
	var p *planner
	for attempt := 0; ; attempt++ {
		stored, err := c.execute(ctx, change, attempt == 0)
		// Without a dry run, it takes the write to show that a change is immutable.
		unforeseen := attempt == 0 && request.Recreate && change.Action == Update && refusedFor(err, ReasonImmutable)
		if lost := lostVersion(err); lost != "" {
			if err := c.forgetVersion(ctx, change.steps.target, lost); err != nil {
				return nil, err
			}
			unforeseen = true
		}
		if !isStale(err) && !unforeseen {
			return stored, err
		}
		if attempt == attempts {
			return nil, fmt.Errorf("gave up after %d attempts: %w", attempts, err)
		}
		if p == nil {
			// A client-side write is its own check, and leaving out the dry run
			// gives others less time to overtake it again.
			request.Local = !request.Recreate && (request.Method == ClientSide || request.Method == LastApplied)
			if p, err = c.newPlanner(ctx, request, decided); err != nil {
				return nil, err
			}
		}
		if err := p.catchUp(ctx, attempt); err != nil {
			return nil, err
		}
		if change, err = p.run(ctx); err != nil {
			return nil, err
		}
	}
}

// execute runs the steps of a change once.
func (c *Client) execute(ctx context.Context, change *Change, first bool) (*unstructured.Unstructured, error) {
	s := change.steps
	stale := fmt.Errorf("%s: %w", change.Object, errStale)
	w := s.write
	switch {
	case change.Action == Unchanged:
		return change.Live, nil
	case s.provisional || w.body == nil:
		return nil, stale
	case change.Action != Update:
		if err := c.clearWay(ctx, change); err != nil {
			return nil, err
		}
		if w.content == contentApply && first {
			// An apply ignores the version when it creates, and no object has
			// this one: so it cannot land on one that has appeared meanwhile.
			guarded := w
			guarded.body = with(w.body, "1", "metadata", "resourceVersion")
			stored, err := c.store(ctx, s.target, guarded)
			// Old servers refuse that for a Service, having found none of its name.
			if err == nil || !strings.Contains(err.Error(), "resourceVersion should not be set") {
				return stored, err
			}
		}
	case s.repair != nil:
		repair := with(nil, map[string]any{"managedFields": s.repair, "resourceVersion": versionOf(change.Live)}, "metadata")
		if _, err := c.store(ctx, s.target, write{content: contentMerge, body: repair}); err != nil {
			return nil, err
		}
		if w.force {
			return nil, stale // now the server can say what forcing would take
		}
	}
	return c.store(ctx, s.target, w)
}

// store makes one write. Finding the object gone, or on its way out, calls for a
// new plan.
func (c *Client) store(ctx context.Context, t *target, w write) (*unstructured.Unstructured, error) {
	answer, err := c.send(ctx, t, w, false)
	if err == nil && answer.object.GetDeletionTimestamp() != nil || c.vanished(ctx, t, w, err) {
		return nil, fmt.Errorf("%s: %w", t.ref, errStale)
	}
	return answer.object, err
}

// vanished reports whether a patch failed because its object no longer exists.
func (c *Client) vanished(ctx context.Context, t *target, w write, err error) bool {
	if w.content != contentMerge || !apierrors.IsNotFound(err) {
		return false
	}
	live, err := c.fetch(ctx, t.kind.Resource, t.ref.Namespace, t.ref.Name)
	return err == nil && live == nil
}

// clearWay sees off the object whose name a creation needs.
func (c *Client) clearWay(ctx context.Context, change *Change) error {
	if change.Live == nil {
		return nil
	}
	if change.Action == Recreate {
		if err := c.Delete(ctx, change.Live, DeleteOptions{Propagation: propagationFor(change.Live)}); err != nil {
			return err
		}
	}
	return c.WaitDeleted(ctx, []*unstructured.Unstructured{change.Live}, WaitOptions{})
}
