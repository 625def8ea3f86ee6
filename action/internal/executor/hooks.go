package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
	"github.com/fairlead-sdk/fairlead/release"
)

// Lines of a hook's log that go into its error, and that its log policy shows.
const (
	errorLogLines  = 20
	policyLogLines = 1000
)

// hookRun is the state of one hook.
type hookRun struct {
	hook *plan.Hook    // as last planned
	made *apply.Change // nil until its object is written
}

func (r *Run) runHooks(ctx context.Context, op plan.RunHooks) error {
	runs := make([]*hookRun, len(op.Hooks))
	for i, hook := range op.Hooks {
		runs[i] = &hookRun{hook: hook}
		err := r.runHook(ctx, op, runs[i])
		if err == nil {
			continue
		}
		if ctx.Err() == nil {
			if err := errors.Join(r.deleteHooks(ctx, runs[i:i+1], plan.AfterFailure), r.deleteHooks(ctx, runs[:i], plan.AfterSuccess)); err != nil {
				r.observer.Warn(fmt.Sprintf("deleting hooks: %v", err))
			}
			if op.FailLast && errors.As(err, new(*plan.HookError)) {
				r.hookFailure, err = err, nil
			}
		}
		return err
	}
	return r.deleteHooks(ctx, runs, plan.AfterSuccess)
}

func (r *Run) runHook(ctx context.Context, op plan.RunHooks, run *hookRun) (err error) {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if run.hook, err = r.plan.Replanner.Hook(ctx, run.hook); err != nil {
		return err
	}
	start := time.Now()
	stored := &r.records.Record.Hooks[run.hook.Index]
	stored.LastRun = release.HookRun{StartedAt: start, Phase: plan.PhaseRunning}
	if run.hook.From.GetName() == "" {
		stored.Name = run.hook.Ref.Name
	}
	if len(stored.DeletePolicies) == 0 {
		stored.DeletePolicies = []string{plan.BeforeCreation}
	}
	finished := r.observer.HookStarted(run.hook)
	if live := r.finished[stored.Manifest]; live != nil && op.SkipFinished {
		run.made = &apply.Change{Object: apply.RefOf(live), Action: apply.Unchanged, Live: live, Result: live}
	} else if err = r.startHook(ctx, run); err == nil {
		err = r.awaitHook(ctx, run)
	}
	r.mu.Lock()
	r.progress.HooksRan, r.lastWrite = true, time.Now()
	r.mu.Unlock()
	if err != nil && ctx.Err() != nil {
		finished(stored.LastRun.Phase, err)
		return err // it may run on, so the record keeps saying so
	}
	stored.LastRun.CompletedAt, stored.LastRun.Phase = time.Now(), plan.PhaseSucceeded
	policy := plan.AfterSuccess
	if err != nil {
		stored.LastRun.Phase, policy = plan.PhaseFailed, plan.AfterFailure
		err = &plan.HookError{Event: run.hook.Event, Object: run.hook.Ref, Source: run.hook.From.Source, Logs: r.logs(ctx, run, errorLogLines), Err: err}
	}
	if op.Logs || slices.Contains(stored.LogPolicies, policy) {
		for _, log := range r.logs(ctx, run, policyLogLines) {
			r.observer.HookLog(run.hook, log)
		}
	}
	finished(stored.LastRun.Phase, err)
	return err
}

// startHook writes a hook's object, and tries again while what came before may
// still end a refusal.
func (r *Run) startHook(ctx context.Context, run *hookRun) error {
	return preflight.Retry(ctx, time.Now(), func(attempt int) (time.Duration, error) {
		if attempt > 0 {
			hook, err := r.plan.Replanner.Hook(ctx, run.hook)
			if err != nil {
				return 0, err
			}
			run.hook = hook
		}
		err := run.hook.Refusal
		if err == nil {
			err = r.writeHook(ctx, run)
		}
		if plan.Reason(err) == "" {
			return 0, err
		}
		problem, patience := r.plan.Replanner.Explain(ctx, r.Progress(), &run.hook.Object, err)
		return patience, &problem
	})
}

func (r *Run) writeHook(ctx context.Context, run *hookRun) (err error) {
	hook, cluster := run.hook, r.executor.Cluster
	if hook.Replaces {
		if err := r.letFinish(ctx, hook); err != nil {
			return err
		}
		if err := cluster.Delete(r.lock.Writes, hook.Live, apply.DeleteOptions{}); err != nil {
			return err
		}
		if err := cluster.WaitDeleted(ctx, []*unstructured.Unstructured{hook.Live}, r.waitOptions()); err != nil {
			return err
		}
	}
	if hook.Runs() { // from here on, a run that follows a crash knows to wait for it
		if err := r.records.Save(); err != nil {
			return err
		}
	}
	run.made, err = r.write(ctx, hook.Change)
	return err
}

// letFinish gives a hook that an earlier attempt gave up on one more timeout, if
// it is really at work and the chart has not asked for it to be replaced.
func (r *Run) letFinish(ctx context.Context, hook *plan.Hook) error {
	if !hook.Runs() || hook.DeletedOn(plan.BeforeCreation) {
		return nil
	}
	pods, _ := r.executor.Cluster.Pods(ctx, hook.Live) // without the permission to look, it counts as stuck
	if slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool {
		return nested.Text(pod.Object, "status", "phase") == "Running"
	}) {
		r.observer.Blocked(hook.Ref, fmt.Sprintf("waiting for the last run of the hook %s to end", hook.Ref))
		_ = r.executor.Cluster.WaitCompleted(ctx, hook.Live, r.waitOptions()) // whatever became of it, the hook runs again
	}
	return context.Cause(ctx)
}

func (r *Run) awaitHook(ctx context.Context, run *hookRun) error {
	switch {
	case run.hook.Runs():
		return r.executor.Cluster.WaitCompleted(ctx, run.made.Result, r.waitOptions())
	case run.hook.Ref.GroupKind() == kinds.CRD:
		return r.executor.Cluster.Wait(ctx, []*unstructured.Unstructured{run.made.Result}, r.waitOptions())
	}
	return nil
}

func (r *Run) logs(ctx context.Context, run *hookRun, lines int) []apply.Log {
	if run.made == nil || !run.hook.Runs() {
		return nil
	}
	logs, _ := r.executor.Cluster.Logs(ctx, run.made.Result, apply.LogOptions{Lines: lines, Secrets: r.plan.Secrets}) // the outcome stands without them
	return logs
}

func (r *Run) deleteHooks(ctx context.Context, runs []*hookRun, policy string) error {
	for _, run := range slices.Backward(runs) {
		if run.made == nil || !run.hook.DeletedOn(policy) {
			continue
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if reason := r.plan.Replanner.HookStays(ctx, run.hook, run.made); reason != "" {
			r.observer.Left(plan.Leftover{Object: run.hook.Ref, Reason: reason})
		} else if err := r.executor.Cluster.Delete(r.lock.Writes, run.made.Result, apply.DeleteOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// awaitInterrupted notes the hook's outcome in the record of the run that began
// it. One that outlasts the timeout fails this run, and no later one.
func (r *Run) awaitInterrupted(ctx context.Context, op plan.AwaitHook) error {
	hook := op.Hook
	record, err := r.records.Revision(ctx, hook.Revision)
	if err != nil {
		return err
	}
	stored := &record.Hooks[hook.Index]
	if hook.Live == nil || !hook.Runs() || hook.Live.GetDeletionTimestamp() != nil {
		stored.LastRun.Phase = plan.PhaseUnknown
		return nil
	}
	r.observer.Blocked(hook.Ref, fmt.Sprintf("waiting for the hook %s, which an interrupted run started", hook.Ref))
	err = r.executor.Cluster.WaitCompleted(ctx, hook.Live, r.waitOptions())
	if err != nil && (ctx.Err() != nil || !errors.As(err, new(*apply.NotReadyError))) {
		return err
	}
	stored.LastRun.Phase, stored.LastRun.CompletedAt = plan.PhaseFailed, time.Now()
	switch {
	case err == nil:
		if stored.LastRun.Phase = plan.PhaseSucceeded; op.Counts {
			r.finished[stored.Manifest] = hook.Live
		}
	case errors.Is(err, context.DeadlineExceeded):
		return errors.Join(&plan.HookError{Event: "interrupted", Object: hook.Ref, Source: hook.From.Source, Err: err},
			r.records.CloseInterrupted(ctx, hook.Revision))
	}
	return nil
}
