package action

import (
	"context"
	"fmt"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
)

// UndoOptions configure [Client.Undo]. All other options are those of the
// operation that is undone.
type UndoOptions struct {
	OnEvent func(Event)
}

// Undo reverts an install, upgrade or rollback that succeeded, as
// [RollBackOnFailure] would have if it had failed: it deletes only what that
// operation created, and gives up ownership of what it adopted. result must be
// that of the operation, from this process, with its objects unmodified. If the
// release has had another revision since, nothing is written and the error is
// [ErrStalePlan].
func (c *Client) Undo(ctx context.Context, result *Result, opts UndoOptions) (*Result, error) {
	if result == nil || result.attempt == nil {
		return nil, fmt.Errorf("%w: only the result of an operation that succeeded, and added a revision, can be undone", ErrInvalidOptions)
	}
	attempt := result.attempt()
	record := attempt.Plan.Record
	return c.perform(ctx, request{key: record.Key, op: OpRollback, options: plan.Options{Timeout: attempt.Plan.Options.Timeout}, onEvent: opts.OnEvent,
		desire: func(ctx context.Context, h *history.History) (*desired.State, error) {
			if current := h.Current(); current == nil || current.Revision != record.Revision {
				return nil, fmt.Errorf("%w: revision %d is no longer the current revision of %s", ErrStalePlan, record.Revision, record.Key)
			}
			return desired.ForUndo(ctx, h, attempt)
		}})
}
