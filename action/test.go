package action

import (
	"context"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/release"
)

// TestOptions configure [Client.Test].
type TestOptions struct {
	// Only names the test hooks to run. By default all run.
	Only []string
	// Skip names test hooks not to run.
	Skip []string
	// Logs sends each test's log as an [EventHookLog].
	Logs bool
	// StreamLogs sends each line as an [EventLog], while the test runs.
	StreamLogs bool
	// Timeout applies to the lock and to each test. The default is five minutes.
	Timeout time.Duration
	OnEvent func(Event)
}

// Test runs the test hooks of a release's newest revision, until one fails with
// a [*HookError]. Each outcome is in the LastRun of the record's hook.
func (c *Client) Test(ctx context.Context, key release.Key, opts TestOptions) (*Result, error) {
	options := plan.Options{Timeout: opts.Timeout, StreamLogs: opts.StreamLogs}
	return c.perform(ctx, request{key: key, op: OpTest, options: options, onEvent: opts.OnEvent,
		desire: func(_ context.Context, h *history.History) (*desired.State, error) {
			return desired.ForTest(h, desired.Tests{Only: opts.Only, Skip: opts.Skip, Logs: opts.Logs}, options)
		}})
}
