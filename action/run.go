package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/executor"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

const (
	// freshFor is how long a plan is trusted while waiting for approval or the lock.
	freshFor = 2 * time.Second
	// maxRestarts bounds how often a run starts over because another wrote first.
	maxRestarts = 20
)

var errPanicked = errors.New("the operation ended in a panic")

// request is an operation that a caller asked for.
type request struct {
	key     release.Key
	op      Operation
	options plan.Options
	// desire returns the state that the operation wants, given the history.
	desire  func(context.Context, *history.History) (*desired.State, error)
	approve Approval
	onEvent func(Event)
	// listed, if set, is the history as a watch shows it. No write is planned on it.
	listed []storage.Entry
	// invalid is what is wrong with the arguments.
	invalid error
	// check, if set, must accept each plan, also one with problems.
	check func(*Plan) error
	// unchanged, if set, may return an empty plan in place of any reading.
	unchanged func(context.Context) *Plan
	// limit, if set, refuses an input that has failed too often.
	limit *failureLimit
}

func (r request) validate() error { return cmp.Or(r.key.Validate(), r.invalid, r.options.Validate()) }

// preview plans an operation and stops there.
func (c *Client) preview(ctx context.Context, r request) (*Plan, error) {
	h, err := c.load(ctx, r)
	if err != nil {
		return nil, err
	}
	var p *Plan
	var identity clusterIdentity
	err = parallel.All(ctx,
		func() error { identity = c.identify(ctx, h.Key); return nil },
		func() error {
			state, err := r.desire(ctx, h)
			if err == nil {
				p, _, err = c.plan(ctx, h, state, nil)
			}
			return err
		})
	if err != nil {
		return nil, err
	}
	if last := h.Last(); last.Status.IsPending() {
		p.Warnings = append(p.Warnings, fmt.Sprintf("revision %d is %s: if that operation is still running, this plan will be stale", last.Revision, last.Status))
	}
	p.cluster = identity
	p.copyObjects()
	return p, p.blocked
}

// plan returns a plan both as callers see it and as the executor runs it.
func (c *Client) plan(ctx context.Context, h *history.History, state *desired.State, mayLock func()) (*Plan, *plan.Plan, error) {
	planned, err := c.planner.Plan(ctx, h, state, mayLock)
	if err != nil {
		return nil, nil, secretsOf(h, state, nil)().Error(publicError(err))
	}
	return newPlan(ctx, state, planned), planned, nil
}

// operation is one call of a verb that writes.
type operation struct {
	client   *Client
	request  request
	observer *observer

	// These describe the latest plan that was accepted.
	report    *Plan
	plan      *plan.Plan
	plannedAt time.Time
	run       *executor.Run
	// writing is set once the client's watches know that the operation writes.
	writing bool

	lockRequest *lockRequest
}

// perform plans an operation and executes it. The lock is taken only when there is
// something to write.
func (c *Client) perform(ctx context.Context, r request) (_ *Result, err error) {
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	o := &operation{client: c, request: r, observer: newObserver(ctx, r.key, r.op, r.onEvent, c.log)}
	outcome := errPanicked // unless the call returns
	defer func() { o.observer.finished(outcome) }()
	o.observer.started()
	defer func() {
		if o.writing {
			c.monitor.endWrite(r.key, o.observer.result)
		}
	}()
	if r.op == OpUninstall {
		err = o.uninstall(ctx)
	} else {
		err = o.perform(ctx)
	}
	outcome = err
	return o.observer.result, err
}

func (o *operation) perform(ctx context.Context) error {
	if r := o.request; r.unchanged != nil && r.validate() == nil {
		if report := r.unchanged(ctx); report != nil {
			o.observer.planned(report)
			o.observer.start(report)
			return nil
		}
	}
	defer o.unlock(ctx)
	h, err := o.client.load(ctx, o.request)
	if err != nil {
		return err
	}
	// Beside a running operation, a plan would describe a state that is passing.
	if status := h.Last().Status; !status.IsPending() && status != release.Uninstalling {
		// Taking the lock while planning saves a round trip, but nobody must
		// wait for an approval or a check that may say no.
		report, planned, err := o.prepare(ctx, h, o.request.approve == nil && o.request.check == nil)
		if err == nil {
			err = o.start(ctx, report, planned)
		} else if h.HasChanged(ctx) {
			err = nil
		}
		if err != nil {
			return err
		}
	}
	if o.plan != nil && o.plan.ReadOnly {
		lock := history.NoLock(ctx)
		defer lock.Release() //nolint:errcheck // there is no lock to remove
		return o.execute(lock, false)
	}
	lock, err := o.lock(ctx, h)
	if err != nil {
		return o.unstarted(err)
	}
	return o.executeLocked(lock, h)
}

// executeLocked plans again if the plan is old, and whenever the history has moved.
func (o *operation) executeLocked(lock *history.Lock, first *history.History) error {
	ctx := lock.Running
	stale := o.plan == nil || !first.Consistent() || time.Since(o.plannedAt) > freshFor
	for restarts := 0; ; restarts, stale = restarts+1, true {
		if stale {
			if err := o.planLocked(ctx); err != nil {
				return o.unstarted(err)
			}
		}
		err := o.execute(lock, !slices.Equal(o.plan.History.Versions(), first.Versions()))
		if errors.Is(err, history.ErrChanged) && restarts < maxRestarts {
			continue
		}
		cancelled := err != nil && errors.Is(ctx.Err(), context.Canceled)
		if err = o.undo(lock, err); !cancelled {
			if err := o.countOutcome(lock, err); err != nil {
				o.observer.Warn(err.Error())
			}
		}
		return err
	}
}

func (o *operation) planLocked(ctx context.Context) error {
	h, err := o.readWhenIdle(ctx)
	if err != nil {
		return err
	}
	report, planned, err := o.prepare(ctx, h, false)
	if err != nil {
		return err
	}
	return o.start(ctx, report, planned)
}

// helmGrace is how long a rollback or uninstall waits for Helm's pending revision.
// Helm's own do not wait at all, and are how people get past a dead run.
const helmGrace = 15 * time.Second

func (o *operation) readWhenIdle(ctx context.Context) (*history.History, error) {
	read := func() (*history.History, error) { return o.client.readHistory(ctx, o.request.key, nil) }
	if o.request.options.TakeOver {
		return read()
	}
	limit, recovers := o.request.options.WaitLimit(), o.request.op == OpRollback || o.request.op == OpUninstall
	if recovers {
		limit = min(limit, helmGrace)
	}
	h, err := history.ReadWhenIdle(ctx, limit, read, func(message string) { o.observer.Blocked(apply.Ref{}, message) })
	if busy, ok := errors.AsType[*storage.BusyError](err); ok && recovers && ctx.Err() == nil {
		o.observer.Warn("no longer waiting for " + busy.Holder)
		return read()
	}
	return h, err
}

// unstarted drops the result of a plan that has written nothing.
func (o *operation) unstarted(err error) error {
	if result := o.observer.result; result != nil && len(result.Changes) == 0 {
		o.observer.result = nil
	}
	return err
}

// prepare plans the operation. While the history stands, nothing is rendered twice.
func (o *operation) prepare(ctx context.Context, h *history.History, lock bool) (*Plan, *plan.Plan, error) {
	var state *desired.State
	var err error
	if o.report != nil && slices.Equal(h.Versions(), o.report.basis) {
		state = o.report.state
	} else if state, err = o.request.desire(ctx, h); err != nil {
		return nil, nil, err
	}
	if err := o.request.limit.check(ctx, h, state); err != nil {
		return nil, nil, err
	}
	var mayLock func()
	if lock {
		mayLock = func() { o.requestLock(ctx, h.Key, state.Record) }
	}
	report, planned, err := o.client.plan(ctx, h, state, mayLock)
	if err == nil && o.request.check != nil {
		err = o.request.check(report)
	}
	if err != nil {
		return nil, nil, err
	}
	report.cluster.Server = o.client.server
	if o.request.approve != nil || o.observer.onEvent != nil { // which may edit what they are shown
		report.copyObjects()
	}
	o.observer.planned(report)
	return report, planned, report.blocked
}

// start has a plan approved, and runs what comes before the lock.
func (o *operation) start(ctx context.Context, report *Plan, planned *plan.Plan) error {
	plannedAt := time.Now()
	if approve := o.request.approve; approve != nil && !planned.ReadOnly && (o.report == nil || o.report.differsFrom(report) != "") {
		report.cluster = o.client.identify(ctx, report.Key) // it may be saved
		if err := approve(report); err != nil {
			return err
		}
	}
	if !planned.ReadOnly && !o.writing {
		o.writing = true
		o.client.monitor.beginWrite(o.request.key)
	}
	o.report, o.plan, o.plannedAt, o.run = report, planned, plannedAt, o.client.executor.Start(planned, o.observer)
	o.observer.start(report)
	return o.observer.Mask(publicError(o.run.Setup(ctx)))
}

func (o *operation) execute(lock *history.Lock, contended bool) error {
	err := o.run.Execute(lock, contended)
	o.observer.result.Release, o.observer.result.NewRevision = o.run.Record()
	return err
}

// undo runs the plan that follows a failure, if any does, and returns the error
// as callers see it.
func (o *operation) undo(lock *history.Lock, cause error) error {
	attempt := desired.Attempt{Plan: o.plan, Progress: o.run.Progress(), Err: cause}
	if cause == nil {
		if result := o.observer.result; result.NewRevision {
			result.attempt = func() desired.Attempt { return attempt }
		}
		return nil
	}
	err, result := o.failure(cause), o.observer.result
	if !result.NewRevision || lock.Running.Err() != nil || !attempt.NeedsUndo() {
		return err
	}
	back := &operation{client: o.client, observer: o.observer.startUndo(lock.Running), writing: true}
	back.request = request{key: o.plan.History.Key, options: plan.Options{TakeOver: true},
		desire: func(ctx context.Context, h *history.History) (*desired.State, error) {
			return desired.ForUndo(ctx, h, attempt)
		}}
	undoErr := back.planLocked(lock.Running)
	needless := undoErr == nil && back.plan.ReadOnly
	if undoErr == nil && !needless {
		undoErr = back.failure(back.execute(lock, false))
	}
	if back.observer.finished(undoErr); needless {
		return err
	}
	if result.Undo = back.observer.result; undoErr != nil {
		return errors.Join(err, fmt.Errorf("undoing the operation failed too: %w", undoErr))
	}
	switch result.Undo.Operation {
	case OpRollback:
		return fmt.Errorf("%w\nthe release was rolled back to revision %d", err, result.Undo.Release.RollbackRevision)
	case OpUninstall:
		return fmt.Errorf("%w\nthe release was uninstalled", err)
	}
	return fmt.Errorf("%w\nobjects restored to their previous state: %d", err, len(result.Undo.Changes))
}

// failure returns a run's error as callers see it.
func (o *operation) failure(cause error) error {
	err, result := publicError(cause), o.observer.result
	wroteObject := slices.ContainsFunc(o.run.Progress().Objects, func(s plan.Status) bool {
		return s.State == plan.Done && s.Object.Role == plan.Wanted && s.Object.Ref.Kind != "Namespace"
	})
	if problems, ok := cause.(plan.Problems); ok && !wroteObject { //nolint:errorlint // joined with another, it is not the whole cause
		err = &PreflightError{Problems: publicProblems(problems)}
	}
	if err = o.observer.Mask(err); err != nil && result.NewRevision {
		return fmt.Errorf("%s of %s failed: %w", result.Operation, o.report.Key, err)
	}
	return err
}
