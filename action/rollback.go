package action

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Rollback deploys an earlier revision's stored manifest as a new revision.
func (c *Client) Rollback(ctx context.Context, key release.Key, opts RollbackOptions) (*Result, error) {
	return c.perform(ctx, c.rollback(key, opts))
}

// PlanRollback returns what [Client.Rollback] would do, and writes nothing.
func (c *Client) PlanRollback(ctx context.Context, key release.Key, opts RollbackOptions) (*Plan, error) {
	return c.preview(ctx, c.rollback(key, opts))
}

func (c *Client) rollback(key release.Key, opts RollbackOptions) request {
	return request{key: key, op: OpRollback, run: opts.Run, onEvent: opts.OnEvent,
		aim: func(ctx context.Context, h *history) (*goal, error) {
			var target *release.Release
			var err error
			switch {
			case opts.Revision < 0:
				return nil, fmt.Errorf("%w: revision %d is negative", ErrInvalidOptions, opts.Revision)
			case len(h.entries) == 0:
				return nil, notFound(key)
			case opts.Revision > 0:
				target, err = c.readRevision(ctx, h, opts.Revision)
			default:
				target, err = c.lastGood(ctx, h, h.last().Revision)
			}
			if err != nil {
				return nil, err
			}
			if target == nil {
				return nil, fmt.Errorf("a good revision of release %s before revision %d: %w", key, h.last().Revision, ErrNotFound)
			}
			return aimAtRevision(h, target, opts.Apply, opts.Run)
		}}
}

func aimAtRevision(h *history, target *release.Release, how ApplyOptions, run RunOptions) (*goal, error) {
	if target.Incomplete() {
		return nil, fmt.Errorf("revision %d of release %s: %w", target.Revision, h.key, release.ErrIncomplete)
	}
	how.Method = cmp.Or(how.Method, h.method())
	next := copyRecord(target)
	next.Revision, next.RollbackRevision = h.last().Revision+1, target.Revision
	next.Method, next.Deleted = methodName(how.Method), time.Time{}
	next.Inputs.Source = cmp.Or(next.Inputs.Source, unknownSource)
	for i := range next.Hooks {
		next.Hooks[i].LastRun = release.HookRun{}
	}
	objects, err := storedObjects(target, nil)
	return &goal{op: OpRollback, record: next, newRevision: true, objects: objects, apply: how, run: run}, err
}

// storedObjects parses a record's manifest, except for the documents in known.
func storedObjects(r *release.Release, known []render.Object) ([]render.Object, error) {
	objects, err := render.ParseManifest(r.Manifest, known)
	if err != nil {
		return nil, fmt.Errorf("the manifest of revision %d of %s: %w", r.Revision, r.Key, err)
	}
	return objects, nil
}
