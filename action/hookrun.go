package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/release"
)

// Lines of a hook's log that go into its error, and that its log policy shows.
const (
	errorLogLines  = 20
	policyLogLines = 1000
)

// generatedName expands a generateName here, so that the record can name the
// hook before it exists. Like the server's, it fits a label value.
func generatedName(u *unstructured.Unstructured) string {
	const longestPrefix, suffix = 58, 5
	prefix := u.GetGenerateName()
	if prefix == "" {
		return ""
	}
	return prefix[:min(len(prefix), longestPrefix)] + rand.String(suffix)
}

// runHooks runs the hooks of one event singly, and deletes those that ask for it
// only after all have run, since one may need another's objects.
func (x *execution) runHooks(ctx context.Context, hooks []*hookStep) error {
	for i, hook := range hooks {
		err := x.runHook(ctx, hook)
		if err == nil {
			continue
		}
		if ctx.Err() == nil {
			cleanUp := errors.Join(x.deleteHooks(ctx, hooks[i:i+1], afterFailure), x.deleteHooks(ctx, hooks[:i], afterSuccess))
			if cleanUp != nil {
				x.warn(ctx, "deleting hooks: %v", cleanUp)
			}
		}
		return err
	}
	return x.deleteHooks(ctx, hooks, afterSuccess)
}

func (x *execution) runHook(ctx context.Context, hook *hookStep) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	stored := &x.revision.Hooks[hook.index]
	if hook.ref.Name == "" {
		hook.setName(generatedName(hook.desired))
		stored.Name = hook.ref.Name
	}
	start := time.Now()
	stored.LastRun = release.HookRun{StartedAt: start, Phase: phaseRunning}
	if len(stored.DeletePolicies) == 0 {
		stored.DeletePolicies = []string{beforeCreation}
	}
	event := Event{Type: EventHookStarted, Object: hook.ref, Hook: hook.event, Message: fmt.Sprintf("running %s hook %s", hook.event, hook.ref)}
	x.events.send(ctx, event)

	var err error
	if done := x.finished[stored.Manifest]; done != nil && slices.Contains(x.pre, hook) {
		hook.stored = done
	} else if err = x.startHook(ctx, hook); err == nil {
		err = x.awaitHook(ctx, hook)
	}
	if err != nil && ctx.Err() != nil {
		return err // it may run on, so the record keeps saying so
	}
	stored.LastRun.CompletedAt, stored.LastRun.Phase = time.Now(), phaseSucceeded
	policy := afterSuccess
	if err != nil {
		stored.LastRun.Phase, policy = phaseFailed, afterFailure
		err = &HookError{Event: hook.event, Object: hook.ref, Source: hook.from.Source, Logs: x.logsOf(ctx, hook, errorLogLines), Err: err}
	}
	if slices.Contains(stored.LogPolicies, policy) || x.showLogs {
		for _, log := range x.logsOf(ctx, hook, policyLogLines) {
			x.events.send(ctx, Event{Type: EventHookLog, Object: hook.ref, Hook: hook.event,
				Message: fmt.Sprintf("log of %s, container %s:\n%s", log.Pod, log.Container, log.Text)})
		}
	}
	event.Type, event.Elapsed, event.Err = EventHookFinished, time.Since(start), err
	event.Message = fmt.Sprintf("%s hook %s: %s", hook.event, hook.ref, stored.LastRun.Phase)
	x.events.send(ctx, event)
	return err
}

// startHook creates a hook's object, once its last run is out of the way.
func (x *execution) startHook(ctx context.Context, hook *hookStep) (err error) {
	if hook.unserved != nil { // a CRD or hook before it may have brought the kind
		name := hook.ref.Name
		clear(x.kinds)
		if err := x.place(ctx, &hook.step, false); err != nil {
			return err
		}
		hook.setName(name)
	}
	if hook.live, err = x.cluster.Get(ctx, hook.desired.GroupVersionKind(), hook.ref.Namespace, hook.ref.Name); err != nil {
		return err
	}
	if hook.live != nil {
		if err := x.claimHook(hook); err != nil {
			return err
		}
		if !hook.replaces() && hook.live.GetDeletionTimestamp() == nil || x.isHome(hook.ref) {
			return x.updateHook(hook)
		}
		if err := x.letFinish(ctx, hook); err != nil {
			return err
		}
		if err := x.deleteAndWait(ctx, hook.live); err != nil {
			return err
		}
	}
	if hook.runs() {
		// From here on, a run that follows a crash knows to wait for this hook.
		if err := x.save(x.writes); err != nil {
			return err
		}
	}
	start := time.Now()
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if hook.stored, hook.refusal = x.cluster.Create(x.writes, hook.desired, x.apply.Method); hook.refusal == nil {
			return nil
		}
		if time.Since(start) >= x.patienceFor(&hook.step) {
			return x.sourced(ctx, &hook.step, hook.refusal)
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// letFinish gives a hook that an earlier attempt gave up on one more timeout, if
// it is really at work and the chart has not asked for it to be replaced.
func (x *execution) letFinish(ctx context.Context, hook *hookStep) error {
	if !hook.runs() || hook.deletedOn(beforeCreation) {
		return nil
	}
	pods, _ := x.cluster.Pods(ctx, hook.live) // without the right to look, it counts as stuck
	if slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool {
		return nested.Text(pod.Object, "status", "phase") == "Running"
	}) {
		x.events.send(ctx, Event{Type: EventBlocked, Object: hook.ref, Message: fmt.Sprintf("waiting for the last run of the hook %s to end", hook.ref)})
		_ = x.cluster.WaitCompleted(ctx, hook.live, x.waitOptions(ctx)) // whatever became of it, the hook runs again
	}
	return context.Cause(ctx)
}

// updateHook writes a hook over an object that is not to be deleted.
func (x *execution) updateHook(hook *hookStep) error {
	change, err := x.cluster.Plan(x.writes, apply.Request{Desired: hook.desired, Live: hook.live, Method: apply.ClientSide, Local: true})
	if err == nil {
		hook.stored, err = x.cluster.Commit(x.writes, change)
	}
	return err
}

func (x *execution) awaitHook(ctx context.Context, hook *hookStep) error {
	if hook.runs() {
		return x.cluster.WaitCompleted(ctx, hook.stored, x.waitOptions(ctx))
	}
	return x.awaitCRDs(ctx, []*step{&hook.step})
}

func (x *execution) logsOf(ctx context.Context, hook *hookStep, lines int) []apply.Log {
	if hook.stored == nil || !hook.runs() {
		return nil
	}
	logs, _ := x.cluster.Logs(ctx, hook.stored, apply.LogOptions{Lines: lines, Secrets: x.secrets()}) // logs are a courtesy
	return logs
}

func (x *execution) deleteHooks(ctx context.Context, hooks []*hookStep, policy string) error {
	for _, hook := range slices.Backward(hooks) {
		if hook.stored == nil || !hook.deletedOn(policy) || x.isHome(hook.ref) {
			continue
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := x.cluster.Delete(x.writes, hook.stored, apply.DeleteOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (x *execution) deleteAndWait(ctx context.Context, live *unstructured.Unstructured) error {
	if err := x.cluster.Delete(x.writes, live, apply.DeleteOptions{}); err != nil {
		return err
	}
	return x.cluster.WaitDeleted(ctx, []*unstructured.Unstructured{live}, x.waitOptions(ctx))
}

// awaitOrphanedHooks waits for the hooks that an interrupted run left running:
// deleting one, a database migration say, could do harm. It writes their
// outcome into r. One that outlasts the timeout fails this run and no later one.
func (x *execution) awaitOrphanedHooks(ctx context.Context, r *release.Release) error {
	hooks, err := x.hooksOf(ctx, r, "", isOrphaned)
	if err != nil {
		return err
	}
	for _, hook := range hooks {
		stored := &r.Hooks[hook.index]
		if hook.recall(r); hook.runs() {
			if hook.live, err = x.cluster.Get(ctx, hook.desired.GroupVersionKind(), hook.ref.Namespace, hook.ref.Name); err != nil {
				return err
			}
		}
		if stored.LastRun.Phase = "Unknown"; hook.live == nil || hook.live.GetDeletionTimestamp() != nil {
			continue
		}
		x.events.send(ctx, Event{Type: EventBlocked, Object: hook.ref, Message: fmt.Sprintf("waiting for the hook %s, which an interrupted run started", hook.ref)})
		err := x.cluster.WaitCompleted(ctx, hook.live, x.waitOptions(ctx))
		x.stale = true
		var notReady *apply.NotReadyError
		switch {
		case err == nil:
			stored.LastRun.Phase, stored.LastRun.CompletedAt = phaseSucceeded, time.Now()
			if x.resumes(r) {
				x.finished[stored.Manifest] = hook.live
			}
		case ctx.Err() != nil || !errors.As(err, &notReady):
			stored.LastRun.Phase = phaseRunning
			return err
		default:
			stored.LastRun.Phase, stored.LastRun.CompletedAt = phaseFailed, time.Now()
			if errors.Is(err, context.DeadlineExceeded) {
				return &HookError{Event: "interrupted", Object: hook.ref, Source: hook.from.Source, Err: err}
			}
		}
	}
	return nil
}

func isOrphaned(h release.Hook) bool {
	return h.LastRun.Phase == phaseRunning && !slices.Contains(h.Events, "test")
}

// resumes reports whether the work repeats the attempt that r recorded.
func (x *execution) resumes(r *release.Release) bool {
	return x.op == OpUninstall || unsuccessful(r.Status) && r.Manifest == x.record.Manifest
}
