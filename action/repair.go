package action

import (
	"context"
	"fmt"
	"strings"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// Repair restores the live objects to their state in the deployed revision. It
// runs no hook and adds no revision. It restores a deleted CRD of crds/; if that
// was a subchart's and the record lacks it, it repairs the rest and returns an
// error.
//
// In an object that the chart reads with lookup, it restores what is missing, but
// leaves a changed value, such as a rotated password, with a warning.
func (c *Client) Repair(ctx context.Context, key release.Key, opts RepairOptions) (*Result, error) {
	r := c.repair(key, opts)
	var lost []string
	desire := r.desire
	r.desire = func(ctx context.Context, h *history.History) (state *desired.State, err error) {
		if state, err = desire(ctx, h); err == nil {
			lost = state.LostKinds
		}
		return state, err
	}
	result, err := c.perform(ctx, r)
	if err == nil && len(lost) > 0 {
		err = fmt.Errorf("release %s is not fully repaired: deploy its chart again to restore the CRDs of %s", key, strings.Join(lost, ", "))
	}
	return result, err
}

// PlanRepair returns what [Client.Repair] would do, and writes nothing.
func (c *Client) PlanRepair(ctx context.Context, key release.Key, opts RepairOptions) (*Plan, error) {
	return c.preview(ctx, c.repair(key, opts))
}

func (c *Client) repair(key release.Key, opts RepairOptions) request {
	options := planOptions(opts.Apply, opts.Run)
	if options.OnConflict == nil {
		options.OnConflict = apply.ForceAll
	}
	return request{key: key, op: OpRepair, options: options, approve: opts.Approve, onEvent: opts.OnEvent, invalid: opts.Run.checkFor(OpRepair),
		desire: func(ctx context.Context, h *history.History) (*desired.State, error) {
			state, err := desired.ForRepair(h, options)
			if err != nil {
				return nil, err
			}
			return state, state.AddDeletedCRDs(ctx, c.cluster)
		}}
}
