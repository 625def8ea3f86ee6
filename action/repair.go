package action

import (
	"context"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// Repair puts the live objects back as the deployed revision has them. It runs
// no hook and adds no revision.
func (c *Client) Repair(ctx context.Context, key release.Key, opts RepairOptions) (*Result, error) {
	return c.perform(ctx, repair(key, opts))
}

// PlanRepair returns what [Client.Repair] would do, and writes nothing.
func (c *Client) PlanRepair(ctx context.Context, key release.Key, opts RepairOptions) (*Plan, error) {
	return c.preview(ctx, repair(key, opts))
}

func repair(key release.Key, opts RepairOptions) request {
	options := planOptions(opts.Apply, opts.Run)
	if options.OnConflict == nil {
		options.OnConflict = apply.ForceAll
	}
	return request{key: key, op: OpRepair, options: options, approve: opts.Approve, onEvent: opts.OnEvent,
		desire: func(_ context.Context, h *history.History) (*desired.State, error) {
			return desired.ForRepair(h, options)
		}}
}
