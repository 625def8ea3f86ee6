package action

import (
	"context"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/release"
)

// Uninstall deletes the release's objects, those of failed attempts included,
// and then its records. [Result.Left] names what stays.
func (c *Client) Uninstall(ctx context.Context, key release.Key, opts UninstallOptions) (*Result, error) {
	return c.perform(ctx, uninstallation(key, opts))
}

// PlanUninstall returns what [Client.Uninstall] would do, and writes nothing.
func (c *Client) PlanUninstall(ctx context.Context, key release.Key, opts UninstallOptions) (*Plan, error) {
	return c.preview(ctx, uninstallation(key, opts))
}

func uninstallation(key release.Key, opts UninstallOptions) request {
	options := planOptions(ApplyOptions{NoPreflight: opts.NoPreflight}, opts.Run)
	options.KeepHistory, options.Cascade, options.DeleteHooks = opts.KeepHistory, string(opts.Cascade), opts.DeleteHooks
	return request{key: key, op: OpUninstall, options: options, approve: opts.Approve, onEvent: opts.OnEvent, invalid: opts.Run.checkFor(OpUninstall),
		desire: func(_ context.Context, h *history.History) (*desired.State, error) {
			return desired.ForUninstall(h, options)
		}}
}
