package action

import (
	"context"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/release"
)

// Rollback deploys an earlier revision's stored manifest as a new revision.
func (c *Client) Rollback(ctx context.Context, key release.Key, opts RollbackOptions) (*Result, error) {
	return c.perform(ctx, rollback(key, opts))
}

// PlanRollback returns what [Client.Rollback] would do, and writes nothing.
func (c *Client) PlanRollback(ctx context.Context, key release.Key, opts RollbackOptions) (*Plan, error) {
	return c.preview(ctx, rollback(key, opts))
}

func rollback(key release.Key, opts RollbackOptions) request {
	options := planOptions(opts.Apply, opts.Run)
	return request{key: key, op: OpRollback, options: options, approve: opts.Approve, onEvent: opts.OnEvent,
		desire: func(ctx context.Context, h *history.History) (*desired.State, error) {
			return desired.ForRollback(ctx, h, opts.Revision, options)
		}}
}
