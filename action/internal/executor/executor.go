// Package executor runs a plan. It does not know which verb the plan is for: it
// carries out each operation of the graph, and keeps the state of the run.
package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// Executor holds what all runs of a client share.
type Executor struct {
	Cluster   *apply.Client
	Store     storage.Store
	Readiness map[schema.GroupKind]apply.Rule
	Workers   int
}

// Observer hears what a run does. Its methods are called concurrently.
type Observer interface {
	// Mask returns an error without the release's secrets.
	Mask(err error) error
	Changed(o *plan.Object, made *apply.Change)
	Left(leftover plan.Leftover)
	HookStarted(hook *plan.Hook) (finished func(phase string, err error))
	HookLog(hook *plan.Hook, log apply.Log)
	WaitStarted(objects []apply.Ref, until plan.Condition) (finished func(err error))
	Status(status apply.Status)
	Log(line apply.LogLine)
	Blocked(object apply.Ref, message string)
	Warn(message string)
}

// undoTime is the most of a context's time that is kept for undoing a failure.
const undoTime = 30 * time.Second

// Run is the state of one execution of a plan.
type Run struct {
	executor Executor
	plan     *plan.Plan
	observer Observer
	lock     *history.Lock
	records  *history.Writer // nil until Execute
	// waitsEnd, if set, leaves time before the context's deadline to undo a failure.
	waitsEnd time.Time

	mu        sync.Mutex
	progress  plan.Progress
	lastWrite time.Time
	// hookFailure is the error of a hook that the run has gone past.
	hookFailure error
	// finished holds, by manifest, the hooks that an interrupted run began and
	// that have since succeeded.
	finished map[string]*unstructured.Unstructured
}

// Start returns a run that has done nothing yet.
func (e Executor) Start(p *plan.Plan, observer Observer) *Run {
	r := &Run{executor: e, plan: p, observer: observer, lastWrite: time.Now(), finished: map[string]*unstructured.Unstructured{}}
	for _, o := range p.Objects {
		r.progress.Objects = append(r.progress.Objects, plan.Status{Object: o})
	}
	return r
}

// Progress returns what has been done so far.
func (r *Run) Progress() plan.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return plan.Progress{Objects: slices.Clone(r.progress.Objects), HooksRan: r.progress.HooksRan}
}

// Record returns the run's revision as it now is, and whether the run added it.
func (r *Run) Record() (record *release.Release, added bool) {
	if r.records == nil {
		return history.Copy(r.plan.Record), false
	}
	return r.records.Record, r.records.Added
}

// Setup runs the part of the plan that comes before the lock.
func (r *Run) Setup(ctx context.Context) error {
	r.lock = history.NoLock(ctx)
	defer r.lock.Release() //nolint:errcheck // there is no lock to remove
	return r.runGraph(r.lock.Running, r.plan.Setup)
}

// Execute runs the rest, and records a failure or a panic. contended says that
// others wrote to the history while this run waited for the lock.
func (r *Run) Execute(lock *history.Lock, contended bool) (err error) {
	r.lock = lock
	if deadline, ok := lock.Running.Deadline(); ok && r.plan.Options.OnFailure != "" {
		r.waitsEnd = deadline.Add(-min(time.Until(deadline)/5, undoTime))
	}
	r.records = history.NewWriter(r.executor.Store, lock, r.plan.History, r.plan.Record,
		history.WriterOptions{MaxHistory: r.plan.Options.HistoryLimit(), Contended: contended, Warn: r.observer.Warn})
	err = errors.New("the program panicked")
	defer func() {
		if err != nil {
			err = r.recordFailure(err)
		}
		if r.hookFailure != nil {
			err = errors.Join(r.hookFailure, err)
		}
	}()
	return r.runGraph(lock.Running, r.plan.Graph)
}

func (r *Run) recordFailure(cause error) error {
	stopped := context.Cause(r.lock.Running)
	if stopped != nil && !errors.Is(cause, stopped) {
		cause = errors.Join(stopped, cause)
	}
	var err error
	switch {
	case r.lock.Lost(): // its next holder closes the record
	case r.records.Added && r.records.Record.Status.IsPending():
		if err = r.records.Fail(r.observer.Mask(cause)); err == nil && stopped == nil && !errors.Is(cause, history.ErrOvertaken) {
			if err := r.records.PruneFailures(); err != nil {
				r.observer.Warn(fmt.Sprintf("pruning the history: %v", err))
			}
		}
	case !r.records.Added && r.Progress().HooksRan:
		err = r.records.SaveOutcome()
	}
	if err != nil {
		return errors.Join(cause, fmt.Errorf("recording the failure: %w", err))
	}
	return cause
}

// runGraph starts no further operation after a failure, and returns the first:
// one outage is not three hundred errors.
func (r *Run) runGraph(ctx context.Context, g *plan.Graph) error {
	scheduling, stop := context.WithCancel(ctx)
	defer stop()
	var once sync.Once
	var first error
	err := g.Run(scheduling, r.executor.Workers, func(op plan.Operation) error {
		err := r.do(ctx, op)
		if err != nil && !errors.Is(err, graph.ErrPostponed) {
			once.Do(func() { first = err; stop() })
		}
		return err
	})
	if first != nil {
		return first
	}
	return err
}

func (r *Run) do(ctx context.Context, op plan.Operation) error {
	switch op := op.(type) {
	case plan.Apply:
		return r.apply(ctx, op)
	case plan.Delete:
		return r.delete(ctx, op)
	case plan.RemoveOwners:
		return r.removeOwners(ctx, op)
	case plan.Wait:
		return r.wait(ctx, op)
	case plan.RunHooks:
		return r.runHooks(ctx, op)
	case plan.AwaitHook:
		return r.awaitInterrupted(ctx, op)
	case plan.WriteRecord:
		return r.writeRecord(ctx, op)
	case plan.ReplanWrites:
		return r.replanWrites(ctx, op)
	case plan.ReplanDeletions:
		return r.replanDeletions(ctx, op)
	}
	return fmt.Errorf("unknown operation %T", op)
}

func (r *Run) writeRecord(ctx context.Context, op plan.WriteRecord) (err error) {
	switch op.Step {
	case plan.Verify:
		err = r.records.Verify(ctx)
	case plan.CloseInterrupted:
		err = r.records.CloseInterrupted(ctx, op.Revision)
	case plan.Begin, plan.VerifyAndBegin:
		err = r.records.Begin(ctx, op.Status, op.Step == plan.VerifyAndBegin)
	case plan.Check:
		err = r.records.Check(ctx)
	case plan.Complete:
		err = r.records.Complete(op.Description, op.Spare)
	case plan.Supersede:
		err = r.records.Supersede()
	case plan.SetStatus:
		r.records.SetStatus(op.Status, op.Description)
		// In a namespace that is being deleted, the record may be gone already.
		if err = r.records.SaveOutcome(); errors.Is(err, history.ErrOvertaken) {
			err = nil
		}
	case plan.Save:
		err = r.records.SaveOutcome()
	case plan.Purge:
		r.records.SetStatus(op.Status, op.Description)
		err = r.records.Purge()
	}
	if op.Optional {
		return nil
	}
	return err
}

func (r *Run) status(id plan.ID) plan.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress.Objects[id]
}

func (r *Run) setStatus(s plan.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.progress.Objects[s.Object.ID] = s; s.State == plan.Done {
		r.lastWrite = time.Now()
	}
}
