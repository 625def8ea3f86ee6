package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// execution carries out one piece of work.
type execution struct {
	*work
	lease
	events *progress
	// revision is the execution's own copy of the goal's record.
	revision *release.Release

	mu     sync.Mutex // guards result while a stage runs
	result *Result

	stale      bool      // the cluster has changed since the steps were planned
	raced      bool      // others wrote to the history while this run waited its turn
	lastLooked time.Time // at the history
	// finished holds, by manifest, the hooks that an interrupted run began and
	// that have since succeeded.
	finished map[string]*unstructured.Unstructured
	showLogs bool // of every test
}

func newExecution(w *work, events *progress) *execution {
	revision := copyRecord(w.record)
	return &execution{work: w, events: events, revision: revision, finished: map[string]*unstructured.Unstructured{},
		result: &Result{Operation: w.op, Release: revision, Left: w.left}}
}

// execute does the work under the lock. The order is what lets the next run
// finish the job wherever this one is cut off: the record names an object
// before it is written, and until after it is deleted.
func (x *execution) execute(ctx context.Context) error {
	if err := x.recoverHistory(ctx); err != nil {
		return err
	}
	if x.stale {
		if err := x.replan(ctx); err != nil {
			return err
		}
	}
	switch {
	case x.op == OpUninstall:
		return x.remove(ctx)
	case x.newRevision:
		return x.addRevision(ctx)
	}
	if err := x.converge(ctx); err != nil {
		return err
	}
	return x.supersede(x.revision.Revision)
}

func (x *execution) addRevision(ctx context.Context) error {
	if err := x.begin(ctx); err != nil {
		return err
	}
	returned := false
	defer func() {
		if !returned {
			_ = x.recordFailure(errors.New("the program panicked")) // the panic is what the caller gets
		}
	}()
	err := x.converge(ctx)
	if err == nil {
		err = x.checkHistory(ctx)
	}
	returned = true
	if err != nil {
		return x.fail(ctx, err)
	}
	return x.finish(ctx)
}

// converge brings the cluster to the goal.
func (x *execution) converge(ctx context.Context) error {
	if err := x.commitAll(ctx, x.crdSteps); err != nil {
		return err
	}
	if err := x.runHooks(ctx, x.pre); err != nil {
		return err
	}
	if x.hooksAhead {
		x.hooksAhead = false
		if err := x.replan(ctx); err != nil {
			return err
		}
	}
	if err := x.commitAll(ctx, x.steps); err != nil {
		return err
	}
	if len(x.deletions) > 0 {
		if err := x.checkHistory(ctx); err != nil {
			return err
		}
		if err := x.refreshDeletions(ctx); err != nil {
			return err
		}
		if err := x.deleteAll(ctx, x.deletions); err != nil {
			return err
		}
	}
	if err := x.awaitReady(ctx); err != nil {
		return err
	}
	return x.runHooks(ctx, x.post)
}

// replan looks again at the objects, after hooks or a new namespace have changed
// the cluster. It fails if the server now refuses one for good.
func (x *execution) replan(ctx context.Context) error {
	x.stale = false
	steps := slices.DeleteFunc(slices.Clone(x.steps), func(s *step) bool { return s.stored != nil })
	versions := make(map[*step]string, len(steps))
	clear(x.kinds)
	for _, s := range steps {
		versions[s] = versionOf(s.live)
		if s.unserved != nil {
			if err := x.place(ctx, s, false); err != nil {
				return err
			}
		}
	}
	if err := x.readLive(ctx, steps); err != nil {
		return err
	}
	steps = slices.DeleteFunc(steps, func(s *step) bool { return s.refusal == nil && versions[s] == versionOf(s.live) })
	if err := x.planSteps(ctx, steps); err != nil {
		return err
	}
	x.judge(ctx)
	x.flushWarnings(ctx)
	return x.blocked()
}

func versionOf(live *unstructured.Unstructured) string {
	if live == nil {
		return ""
	}
	return live.GetResourceVersion()
}

func (x *execution) awaitReady(ctx context.Context) error {
	if !x.run.waits() {
		return nil
	}
	var objects []*unstructured.Unstructured
	for _, s := range x.steps {
		if object := cmp.Or(s.stored, s.live); object != nil && s.skipped == "" {
			objects = append(objects, object)
		}
	}
	return x.cluster.Wait(ctx, objects, x.waitOptions(ctx))
}

func (x *execution) waitOptions(ctx context.Context) apply.WaitOptions {
	return apply.WaitOptions{Timeout: x.run.timeout(), Jobs: x.run.Wait == WaitJobs, Readiness: x.readiness, Secrets: x.secrets(),
		OnStatus: func(s apply.Status) {
			x.events.send(ctx, Event{Type: EventStatus, Object: s.Object, Status: s, Message: s.String()})
		}}
}

// secrets returns the release's Secrets, whose values must not show in logs.
func (w *work) secrets() []*unstructured.Unstructured {
	steps := slices.Concat(w.steps, w.deletions)
	for _, hook := range slices.Concat(w.pre, w.post) {
		steps = append(steps, &hook.step)
	}
	var found []*unstructured.Unstructured
	for _, s := range steps {
		if s.ref.Group == "" && s.ref.Kind == "Secret" {
			found = append(found, s.desired, cmp.Or(s.live, s.desired))
		}
	}
	return found
}

// done records a write and tells the caller.
func (x *execution) done(ctx context.Context, s *step) {
	change := s.report().masked()
	x.mu.Lock()
	x.result.Changes = append(x.result.Changes, change)
	x.mu.Unlock()
	x.events.send(ctx, Event{Type: EventChanged, Object: s.ref, Action: change.Action,
		Message: fmt.Sprintf("%sd %s", strings.ToLower(string(change.Action)), s.ref)})
}

// flushWarnings tells the caller of the warnings that are new.
func (x *execution) flushWarnings(ctx context.Context) {
	for _, text := range x.warnings[len(x.result.Warnings):] {
		x.result.Warnings = append(x.result.Warnings, text)
		x.events.warn(ctx, text)
	}
}

func (x *execution) warn(ctx context.Context, format string, args ...any) {
	x.warnf(format, args...)
	x.flushWarnings(ctx)
}
