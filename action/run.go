package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

const (
	// freshFor is how long a plan is trusted while waiting for the lock.
	freshFor = 2 * time.Second
	// writeGrace is how long after a cancel the writes in flight may take to end,
	// so that none lands after the call has returned.
	writeGrace = 3 * time.Second
	// closingTime bounds recording the outcome, and unlocking.
	closingTime = 20 * time.Second
)

// request is an operation that a caller asked for.
type request struct {
	key     release.Key
	op      Operation
	aim     aim
	run     RunOptions
	onEvent func(Event)
	invalid error // what is wrong with the arguments
	quiet   bool  // the history shows no operation under way
	// check, if set, must accept the work before it is done.
	check func(*work) error
}

// survey reads the history while discovery warms up.
func (c *Client) survey(ctx context.Context, r request) (h *history, err error) {
	if err := c.readyFor(ctx, r.key); err != nil {
		return nil, err
	}
	if err := cmp.Or(r.invalid, r.run.validate()); err != nil {
		return nil, err
	}
	err = parallel.All(ctx,
		func() (err error) { h, err = c.readHistory(ctx, r.key); return err },
		func() error { _, _ = c.cluster.Discover(ctx); return nil }) // whoever needs the answer reports a failure
	return h, err
}

func (c *Client) planFor(ctx context.Context, r request, h *history) (*work, error) {
	g, err := r.aim(ctx, h)
	if err != nil {
		return nil, err
	}
	return c.plan(ctx, h, g)
}

// preview plans an operation and stops there.
func (c *Client) preview(ctx context.Context, r request) (*Plan, error) {
	h, err := c.survey(ctx, r)
	if err != nil {
		return nil, err
	}
	w, err := c.planFor(ctx, r, h)
	if err != nil {
		return nil, err
	}
	if last := h.last(); last.Status.IsPending() {
		w.warnf("revision %d is %s: if that operation is still running, this plan will be stale", last.Revision, last.Status)
	}
	return w.report()
}

// perform plans an operation and executes it. The lock is taken only when there is
// something to write.
func (c *Client) perform(ctx context.Context, r request) (result *Result, err error) {
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	events := &progress{key: r.key, op: r.op, onEvent: r.onEvent, log: c.log}
	defer func(start time.Time) { events.finished(ctx, start, result, err) }(time.Now())
	h, err := c.survey(ctx, r)
	if err != nil {
		return nil, err
	}
	var x *execution
	// Beside a running operation, a plan would describe a state that is passing.
	if status := h.last().Status; !status.IsPending() && status != release.Uninstalling {
		x, err = c.prepare(ctx, r, h, events)
		switch {
		case err != nil && !c.hasMoved(ctx, h):
			return nil, err
		case err != nil:
			x = nil
		case x.idle():
			return x.result, x.awaitReady(ctx)
		default:
			if err := x.createNamespace(ctx); err != nil {
				return x.result, err
			}
		}
	}
	planned := time.Now()
	r.quiet = !h.last().Status.IsPending()
	err = c.locked(ctx, r, events, func(ctx context.Context, l lease) error {
		if x != nil && (time.Since(planned) > freshFor || c.hasMoved(ctx, h)) {
			x = nil
		}
		return c.executeLocked(ctx, r, l, events, h, &x)
	})
	if x == nil {
		return nil, err
	}
	return x.result, err
}

// executeLocked executes *x, planning first if it is nil, and again if Helm
// takes the revision's number.
func (c *Client) executeLocked(ctx context.Context, r request, l lease, events *progress, surveyed *history, x **execution) error {
	for tries := 1; ; tries++ {
		if *x == nil || !(*x).history.tidy() {
			h, err := c.awaitHelm(ctx, r, events)
			if err != nil {
				return err
			}
			if *x, err = c.prepare(ctx, r, h, events); err != nil {
				return err
			}
			(*x).raced = !slices.Equal(marks(h.entries), marks(surveyed.entries))
		}
		(*x).lease = l
		err := (*x).execute(ctx)
		if !errors.Is(err, storage.ErrExists) || tries == 20 {
			return err
		}
		*x = nil
	}
}

// prepare plans an operation for execution.
func (c *Client) prepare(ctx context.Context, r request, h *history, events *progress) (*execution, error) {
	w, err := c.planFor(ctx, r, h)
	if err != nil {
		return nil, err
	}
	if r.check != nil {
		if err := r.check(w); err != nil {
			return nil, err
		}
	}
	plan, err := w.report()
	x := newExecution(w, events)
	events.planned(ctx, plan)
	x.flushWarnings(ctx)
	if err != nil {
		return nil, err
	}
	return x, nil
}

// hasMoved reports whether the stored history may differ from h.
func (c *Client) hasMoved(ctx context.Context, h *history) bool {
	entries, err := c.store.History(ctx, h.key)
	return err != nil && ctx.Err() == nil || err == nil && !slices.Equal(marks(entries), marks(h.entries))
}

// lease holds the contexts of a run that has the lock.
type lease struct {
	// held lasts as long as the lock, whether or not the caller has cancelled.
	held context.Context
	// writes is held, but ends writeGrace after the caller has cancelled.
	writes context.Context
}

// closing returns the context for recording an outcome.
func (l lease) closing() (context.Context, context.CancelFunc) {
	return context.WithTimeout(l.held, closingTime)
}

// locked calls fn with the release's lock, under a context that also ends if
// the lock is lost. The lock is released even if fn panics.
func (c *Client) locked(ctx context.Context, r request, events *progress, fn func(context.Context, lease) error) (err error) {
	held, unlock, err := c.lock(ctx, r, events)
	if r.op == OpUninstall && r.quiet && (overQuota(err) || errors.Is(err, storage.ErrNoNamespace)) {
		// Where no lock can be created, no other run can begin either; and an
		// uninstall is how room is made, or a dying namespace cleared.
		held, unlock, err = context.WithoutCancel(ctx), func(context.Context) error { return nil }, nil
	}
	if err != nil {
		return err
	}
	defer func() {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingTime)
		defer cancel()
		// A lock that cannot be released expires, so the outcome stands.
		if err := unlock(closing); err != nil {
			c.log.WarnContext(ctx, "releasing the lock failed", "release", r.key, "error", err)
		}
	}()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(held, func() { stop(context.Cause(held)) })()
	writes, stopWrites := context.WithCancelCause(held)
	defer stopWrites(nil)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(writeGrace):
			stopWrites(context.Cause(ctx))
		case <-writes.Done():
		}
	})()
	return fn(running, lease{held: held, writes: writes})
}

// lock waits for the lock, and tells the caller if that takes a while.
func (c *Client) lock(ctx context.Context, r request, events *progress) (context.Context, func(context.Context) error, error) {
	got, told := make(chan struct{}), make(chan struct{})
	defer func() { close(got); <-told }()
	go func() {
		defer close(told)
		defer func() { _ = recover() }() // only the caller's goroutine may pass a callback's panic on
		select {
		case <-time.After(time.Second):
			events.send(ctx, Event{Type: EventBlocked, Message: fmt.Sprintf("waiting for another operation on %s", r.key)})
		case <-got:
		}
	}()
	waiting, cancel := context.WithTimeout(ctx, r.run.timeout())
	defer cancel()
	return c.store.Lock(waiting, r.key, c.holder)
}

// awaitHelm returns the history once no Helm is at work on the release. Helm
// knows no lock, so its pending record is the only sign.
func (c *Client) awaitHelm(ctx context.Context, r request, events *progress) (*history, error) {
	deadline := time.Now().Add(r.run.timeout())
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		h, err := c.readHistory(ctx, r.key)
		if err != nil {
			return nil, err
		}
		pending, busy := h.foreignPending()
		if !busy || r.run.TakeOver {
			return h, nil
		}
		holder := fmt.Sprintf("Helm, whose revision %d is %s", pending.Revision, pending.Status)
		if time.Now().After(deadline) {
			return nil, &storage.BusyError{Key: r.key, Holder: holder,
				Err: fmt.Errorf("%w; if that Helm is dead, take the revision over, which happens by itself after an hour", context.DeadlineExceeded)}
		}
		if pause == 50*time.Millisecond {
			events.send(ctx, Event{Type: EventBlocked, Message: "waiting for " + holder + "; if that Helm is dead, take the revision over"})
		}
		if err := sleep(ctx, min(pause, time.Until(deadline))); err != nil {
			return nil, &storage.BusyError{Key: r.key, Holder: holder, Err: err}
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
