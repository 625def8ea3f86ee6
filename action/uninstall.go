package action

import (
	"context"
	"fmt"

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
	return request{key: key, op: OpUninstall, run: opts.Run, onEvent: opts.OnEvent,
		aim: func(_ context.Context, h *history) (*goal, error) { return aimAtNothing(h, opts) }}
}

func aimAtNothing(h *history, opts UninstallOptions) (*goal, error) {
	last := h.last()
	if last.Revision == 0 {
		return nil, notFound(h.key)
	}
	if last.Status == release.Uninstalled && opts.KeepHistory {
		return nil, fmt.Errorf("release %s is already uninstalled: %w", h.key, ErrNotFound)
	}
	record := h.latest()
	if record == nil { // only an undecodable attempt exists, and is replaced
		record = &release.Release{Key: h.key, Revision: last.Revision, Status: last.Status}
	}
	opts.Run.OnFailure = KeepOnFailure
	return &goal{op: OpUninstall, record: record, run: opts.Run, keepHistory: opts.KeepHistory, cascade: opts.Cascade,
		apply: ApplyOptions{Method: h.method(), NoPreflight: opts.NoPreflight}}, nil
}
