package stack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
)

// Outcome says what happened to a release.
type Outcome string

const (
	// Skipped is a release that was never started.
	Skipped Outcome = "skipped"
	// Unchanged is one that needed no write.
	Unchanged Outcome = "unchanged"
	// Deployed is one that was installed, upgraded or repaired.
	Deployed Outcome = "deployed"
	// Failed is one whose operation, or whose undo, failed.
	Failed Outcome = "failed"
	// Undone is one that was deployed, and then undone because another failed.
	Undone Outcome = "undone"
	// Uninstalled is one that was removed.
	Uninstalled Outcome = "uninstalled"
)

// Result says what happened to each release, in the order of deploying.
type Result struct {
	Releases []ReleaseResult
	// Departed are the releases that have left the stack, and are still installed.
	Departed []release.Key
}

// ReleaseResult is what happened to one release.
type ReleaseResult struct {
	ID      string
	Key     release.Key
	Outcome Outcome
	// Result is nil if nothing ran. Its Undo says how the deploy was undone.
	Result *action.Result
	Err    error
}

func newResult(all members) *Result {
	result := &Result{}
	for _, m := range all {
		result.Releases = append(result.Releases, ReleaseResult{ID: m.ID, Key: m.Key, Outcome: Skipped})
	}
	return result
}

// record notes the outcome of an operation, and returns its error with the release's ID.
func (r *ReleaseResult) record(result *action.Result, err error) error {
	switch r.Result, r.Err = result, err; {
	case err != nil:
		r.Outcome = Failed
		return &ReleaseError{ID: r.ID, Err: err}
	case result.Operation == action.OpUninstall:
		r.Outcome = Uninstalled
	case result.NewRevision || len(result.Changes) > 0:
		r.Outcome = Deployed
	default:
		r.Outcome = Unchanged
	}
	return nil
}

// Deploy plans the stack and, if the plan has no problems, deploys it. A release
// whose plan is stale when it is about to be deployed is planned again. Once
// anything has run, a result is returned even with an error.
//
// Work on one release never waits for the lock of another, so two runs of one
// stack cannot deadlock.
func (s Stack) Deploy(ctx context.Context, opts Options) (*Result, error) {
	plan, err := s.Plan(ctx, opts)
	if err != nil {
		return nil, err
	}
	return s.execute(ctx, plan, opts, true)
}

// Execute carries out a plan, which may come from [ReadPlan]. Only provisional
// releases are rendered again. If any other has changed since, nothing is written
// and the error is [action.ErrStalePlan]; one whose objects have changed fails
// when it is about to be deployed. Of opts, only Approve and OnEvent count: the
// rest is in the plan.
func (s Stack) Execute(ctx context.Context, plan *Plan, opts Options) (*Result, error) {
	return s.execute(ctx, plan, opts, false)
}

// run is the state of one execution.
type run struct {
	stack   Stack
	members members
	opts    Options
	events  events
	result  *Result
	// replans says that a stale plan is made anew.
	replans bool

	mu   sync.Mutex // held around Approve
	plan *Plan
}

func (s Stack) execute(ctx context.Context, plan *Plan, opts Options, replans bool) (*Result, error) {
	if plan == nil {
		return nil, fmt.Errorf("%w: the plan is nil", action.ErrInvalidOptions)
	}
	all, err := s.deployable(ctx, plan.AllOrNothing)
	if err = errors.Join(err, plan.blocked); err != nil {
		return nil, err
	}
	r := &run{stack: s, members: all, opts: opts, events: events{onEvent: opts.OnEvent}, result: newResult(all), replans: replans, plan: plan}
	if err := r.check(ctx); err != nil {
		return nil, err
	}
	if err := r.approve(all); err != nil {
		return nil, err
	}
	var failed atomic.Bool
	planned := plan.Releases
	err = all.graph(false).Run(ctx, len(all), func(m *member) error {
		if failed.Load() && plan.AllOrNothing {
			return nil
		}
		err := r.result.Releases[m.index].record(r.deploy(ctx, m, planned[m.index]))
		failed.CompareAndSwap(false, err != nil)
		return err
	})
	switch {
	case err == nil:
		err = r.prune(ctx)
	case plan.AllOrNothing && ctx.Err() == nil:
		err = errors.Join(err, r.undo(ctx))
	}
	return r.result, err
}

// check refuses a plan that is of another stack or cluster, or is out of date.
func (r *run) check(ctx context.Context) error {
	if !slices.EqualFunc(r.members, r.plan.Releases, func(m *member, p ReleasePlan) bool { return m.ID == p.ID }) {
		return fmt.Errorf("%w: the stack's releases are not those of the plan", action.ErrStalePlan)
	}
	if r.replans {
		return nil
	}
	for _, d := range r.plan.Departed {
		if d.Plan == nil {
			continue
		}
		if err := r.stack.clientOf(d, r.members).CheckPlan(ctx, d.Plan); err != nil {
			return &ReleaseError{ID: d.Key.String(), Err: err}
		}
	}
	return parallel.Each(ctx, len(r.members), concurrency, func(i int) error {
		if m, plan := r.members[i], r.plan.Releases[i].Plan; plan != nil {
			return m.failed(m.Client.CheckPlan(ctx, plan))
		}
		return nil
	})
}

// approve asks about the plan as it now is: each of the given releases' own
// Approve, and then the stack's.
func (r *run) approve(changed members) error {
	for _, m := range changed {
		if plan := r.plan.Releases[m.index].Plan; m.Options.Approve != nil && !plan.Empty() {
			if err := m.Options.Approve(plan); err != nil {
				return err
			}
		}
	}
	if r.opts.Approve == nil || r.plan.Empty() {
		return nil
	}
	return r.opts.Approve(r.plan)
}

// deploy executes one release's plan, or makes a new one where it has to.
func (r *run) deploy(ctx context.Context, m *member, planned ReleasePlan) (*action.Result, error) {
	const tries = 5
	execute := action.ExecuteOptions{OnEvent: r.events.of(m.Options.OnEvent)}
	for try := 1; ; try++ {
		if planned.Provisional || try > 1 {
			var err error
			if planned, err = r.planAgain(ctx, m); err != nil {
				return nil, err
			}
		}
		result, err := m.Client.Execute(ctx, planned.Plan, execute)
		if !r.replans || !errors.Is(err, action.ErrStalePlan) || try == tries {
			return result, err
		}
	}
}

func (r *run) planAgain(ctx context.Context, m *member) (ReleasePlan, error) {
	r.mu.Lock()
	plan := r.plan.clone()
	r.mu.Unlock()
	plan.Releases[m.index].Plan = nil // it may now drop what that plan had
	planned, err := m.plan(ctx, nil, plan.Handovers, newInUse(r.members, plan.Releases))
	if err != nil || planned.Plan.Empty() {
		return planned, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plan = r.plan.clone() // the caller may still hold the old one
	r.plan.Releases[m.index] = planned
	return planned, r.approve(members{m})
}

// undo takes back each release that got a revision, after those that need it.
func (r *run) undo(ctx context.Context) error {
	errs := make([]error, len(r.members))
	err := r.members.undoGraph(r.plan.Handovers).Run(ctx, len(r.members), func(m *member) error {
		done := &r.result.Releases[m.index]
		if done.Outcome != Deployed || !done.Result.NewRevision {
			return nil
		}
		done.Outcome = Undone
		if done.Result.Undo, done.Err = m.Client.Undo(ctx, done.Result, action.UndoOptions{OnEvent: r.events.of(m.Options.OnEvent)}); done.Err != nil {
			done.Outcome, errs[m.index] = Failed, m.failed(fmt.Errorf("undoing the deploy: %w", done.Err))
		}
		return nil // the others go back all the same
	})
	return errors.Join(append(errs, err)...)
}

// prune uninstalls the departed releases that the plan says to.
func (r *run) prune(ctx context.Context) error {
	for _, d := range r.plan.Departed {
		if d.Plan == nil {
			r.result.Departed = append(r.result.Departed, d.Key)
			continue
		}
		done := ReleaseResult{ID: d.Key.String(), Key: d.Key}
		err := done.record(r.stack.clientOf(d, r.members).Execute(ctx, d.Plan, action.ExecuteOptions{OnEvent: r.events.of(nil)}))
		if r.result.Releases = append(r.result.Releases, done); err != nil {
			return err
		}
	}
	return nil
}
