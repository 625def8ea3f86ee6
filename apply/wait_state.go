package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/apply/internal/watch"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// awaited is one object of a wait.
type awaited struct {
	given    *unstructured.Unstructured
	first    *unstructured.Unstructured // the earliest state known to be the server's
	live     *unstructured.Unstructured // the latest; kept when the object goes
	result   readiness.Result
	status   Status // its State is empty until the object has been seen
	reported Status
	watched  bool
	readErr  error // why the latest read of it failed
}

func (o *awaited) latest() *unstructured.Unstructured { return cmp.Or(o.live, o.given) }

func (o *awaited) isStablyReady() bool { return o.result.Stable && o.status.State == Ready }

func (o *awaited) lacksStatus() bool { return o.result.NoStatus && o.status.State == Pending }

// add judges the objects as they were given, and keeps those that matter.
func (w *waiter) add(ctx context.Context, objects []*unstructured.Unstructured) {
	for _, u := range objects {
		runsOnce := readiness.RunsOnce(readiness.KindOf(u))
		if w.until == untilCompleted && !runsOnce || w.until == untilReady && w.judge.Ignores(u) {
			continue
		}
		o := &awaited{given: u, status: Status{Object: RefOf(u)}}
		if w.until != untilDeleted && u.GetResourceVersion() != "" {
			o.first, o.live = u, u
			// A failure that can pass is believed only after a fresh read.
			if result := w.evaluate(ctx, o); result.State != readiness.Failed || runsOnce {
				o.result, o.status.State, o.status.Message = result, State(result.State), w.clean.line(result.Message)
			}
		}
		w.objects = append(w.objects, o)
		w.count(o, 1)
	}
}

func (w *waiter) isDone(o *awaited) bool {
	if w.until == untilDeleted {
		return o.status.State == Missing
	}
	return o.status.State == Ready
}

// isFinal reports whether an object is done, and nothing can undo that.
func (w *waiter) isFinal(o *awaited) bool {
	return w.isDone(o) && (w.until != untilReady || o.result == readiness.Completed || o.status.Object.GroupKind() == kinds.Job)
}

func (w *waiter) count(o *awaited, n int) {
	if !w.isDone(o) {
		w.open += n
	}
	if o.lacksStatus() {
		w.noStatus += n
	}
	if o.status.State == Failed {
		w.failed += n
	}
}

func (w *waiter) evaluate(ctx context.Context, o *awaited) readiness.Result {
	switch w.until {
	case untilDeleted:
		return readiness.Result{State: readiness.Pending, Message: readiness.DeletionMessage(o.live)}
	case untilCompleted:
		return w.judge.Completed(o.live)
	}
	result := w.lookup.AllowUnusedClaim(ctx, o.live, w.judge.Ready(o.live, o.first))
	if result.NoStatus && !w.statusTimeIsUp && w.lookup.ExpectsStatus(ctx, o.live) {
		result.State, result.Message = readiness.Pending, "its controller has not yet written a status"
	}
	return result
}

// observe takes in what a watch or a read says of an object.
func (w *waiter) observe(ctx context.Context, event watch.Event) {
	o := w.objects[event.ID]
	if o.readErr = event.Err; event.Err != nil || w.isFinal(o) || o.status.State == Failed {
		return
	}
	var result readiness.Result
	if event.Live != nil {
		if o.live != nil && watch.IsOlder(event.Live.GetResourceVersion(), o.live.GetResourceVersion()) {
			return
		}
		o.live, o.first = event.Live, cmp.Or(o.first, event.Live)
		result = w.evaluate(ctx, o)
	}
	replaced := event.Live != nil && o.given.GetUID() != "" && event.Live.GetUID() != o.given.GetUID()
	switch {
	case event.Result != nil:
		result = *event.Result
	case w.until == untilDeleted && (event.Gone || replaced):
		result = readiness.Result{State: readiness.Missing}
	case event.Gone && readiness.RunsOnce(o.status.Object.GroupKind()) && o.live != nil:
		if result.State != readiness.Failed && result != readiness.Completed {
			result = readiness.Result{State: readiness.Failed, Message: "deleted before it was seen to finish"}
		}
	case event.Gone:
		result = readiness.Result{State: readiness.Missing}
	}
	w.update(o, result)
}

func (w *waiter) update(o *awaited, result readiness.Result) {
	w.count(o, -1)
	o.result, o.status.State, o.status.Message = result, State(result.State), w.clean.line(result.Message)
	if o.status.State == Ready || o.status.State == Missing {
		o.status.Causes = nil
	}
	w.count(o, 1)
	w.report(o)
}

// report calls OnStatus if the status has changed. It leaves out an object that
// never had to be waited for.
func (w *waiter) report(o *awaited) {
	if w.opts.OnStatus == nil || o.status.sameAs(o.reported) || o.reported.State == "" && w.isDone(o) {
		return
	}
	o.reported = o.status
	s := o.status
	s.Causes = slices.Clone(s.Causes)
	w.opts.OnStatus(s)
}

// unready returns the objects that exist and are not ready, the failed ones
// first, and their latest states.
func (w *waiter) unready() (objects []*awaited, live []*unstructured.Unstructured) {
	for _, state := range []State{Failed, Pending} {
		for _, o := range w.objects {
			if o.status.State == state && o.live != nil {
				objects, live = append(objects, o), append(live, o.live)
			}
		}
	}
	return objects, live
}

// failure builds the error of a wait that ended with objects still open.
func (w *waiter) failure(ctx context.Context) error {
	var why error
	if w.failed == 0 {
		if why = context.Cause(ctx); !errors.Is(why, ctx.Err()) {
			why = fmt.Errorf("%w: %w", ctx.Err(), why)
		}
	}
	// Whoever cancels wants the call to return; a timeout wants an explanation.
	if !errors.Is(ctx.Err(), context.Canceled) {
		extra, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalDiagnosisTime)
		defer cancel()
		objects, live := w.unready()
		w.attachCauses(objects, w.diagnoser.Diagnose(extra, live))
	}
	var failed, others []Status
	for _, o := range w.objects {
		s := o.status
		if s.State == "" {
			s.State, s.Message = Pending, "its state could not be read in time"
		}
		if o.readErr != nil {
			s.Causes = append(slices.Clone(s.Causes), Diagnosis{Problem: ProblemOther, Object: s.Object,
				Message: w.clean.line("the last attempt to read it failed: " + o.readErr.Error())})
		}
		switch {
		case s.State == Failed:
			failed = append(failed, s)
		case !w.isDone(o) && (w.failed == 0 || o.status.State != ""):
			others = append(others, s)
		}
	}
	if w.until == untilDeleted {
		return &NotDeletedError{Objects: others, Err: why}
	}
	return &NotReadyError{Objects: append(failed, others...), Err: why}
}
