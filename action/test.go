package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
	// Timeout applies to the lock and to each test. The default is five minutes.
	Timeout time.Duration
	OnEvent func(Event)
}

// Test runs the test hooks of a release's newest revision, until one fails with
// a [*HookError]. Each outcome is in the LastRun of the record's hook.
func (c *Client) Test(ctx context.Context, key release.Key, opts TestOptions) (result *Result, err error) {
	if _, err := c.entries(ctx, key); err != nil {
		return nil, err
	}
	r := request{key: key, run: RunOptions{Timeout: opts.Timeout}}
	if err := r.run.validate(); err != nil {
		return nil, err
	}
	events := &progress{key: key, op: OpTest, onEvent: opts.OnEvent, log: c.log}
	defer func(start time.Time) { events.finished(ctx, start, result, err) }(time.Now())
	err = c.locked(ctx, r, events, func(ctx context.Context, l lease) error {
		h, err := c.awaitHelm(ctx, r, events)
		if err != nil {
			return err
		}
		record := h.latest()
		if record == nil || record.Status == release.Uninstalled {
			return notFound(key)
		}
		w, err := c.inspect(ctx, record)
		if err != nil {
			return err
		}
		w.run = r.run
		if w.pre, err = w.testsOf(ctx, opts); err != nil {
			return err
		}
		x := newExecution(w, events)
		x.lease, x.showLogs, result = l, opts.Logs, x.result
		if x.flushWarnings(ctx); len(x.pre) == 0 {
			return nil
		}
		err = x.runHooks(ctx, x.pre)
		return errors.Join(err, x.saveOutcome())
	})
	return result, err
}

func (w *work) testsOf(ctx context.Context, opts TestOptions) ([]*hookStep, error) {
	tests, err := w.hooksFor(ctx, "test")
	if err != nil {
		return nil, err
	}
	for _, name := range opts.Only {
		if !slices.ContainsFunc(tests, func(t *hookStep) bool { return t.ref.Name == name }) {
			return nil, fmt.Errorf("%w: release %s has no test named %q", ErrInvalidOptions, w.history.key, name)
		}
	}
	return slices.DeleteFunc(tests, func(t *hookStep) bool {
		return slices.Contains(opts.Skip, t.ref.Name) || len(opts.Only) > 0 && !slices.Contains(opts.Only, t.ref.Name)
	}), nil
}
