package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply/internal/diagnose"
	"github.com/fairlead-sdk/fairlead/apply/internal/pods"
	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/apply/internal/watch"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

const (
	firstDiagnosisAfter = time.Second
	maxDiagnosisPause   = 10 * time.Second
	maxFailFastPause    = 2 * time.Second
	finalDiagnosisTime  = 5 * time.Second
	// firstStatusWithin is how long a new custom resource is given to get a
	// status, once all else is ready, as its controller may be among the rest.
	firstStatusWithin = 5 * time.Second
	// recheckEvery is how often a wait looks at what no watch reports.
	recheckEvery = time.Second
)

// waiter is the state of one wait. Only the caller's goroutine touches it;
// watchers, diagnoses and logs send it what they find.
type waiter struct {
	client    *Client
	until     waitKind
	opts      WaitOptions
	failFast  bool
	judge     *readiness.Judge
	lookup    *readiness.Lookup
	diagnoser *diagnose.Diagnoser
	clean     *logCleaner

	objects  []*awaited
	open     int // objects that are still waited for
	noStatus int // those of them that only lack a status
	failed   int

	statusTimeIsUp bool
	logsRefused    bool
	hasWaited      bool
	events         chan []watch.Event
	running        sync.WaitGroup
}

// run returns when the outcome is known or ctx ends, and leaves no goroutine.
// It gives an error only if the objects cannot be read.
func (w *waiter) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer w.running.Wait()
	defer cancel()
	for _, o := range w.objects {
		w.report(o)
	}
	logs := w.startLogs(ctx)
	if err := w.follow(ctx, logs); err != nil {
		return err
	}
	if logs != nil && w.until == untilCompleted {
		w.finishLogs(logs)
	}
	return nil
}

// follow waits for the objects that are open. Those that were ready before may
// have stopped being so meanwhile, so the wait ends with a fresh read.
func (w *waiter) follow(ctx context.Context, logs *pods.Follower) error {
	diagnoses := w.newDiagnosisTimer()
	defer diagnoses.due.Stop()
	recheck := time.NewTicker(recheckEvery)
	defer recheck.Stop()
	var lines <-chan pods.Line
	if logs != nil {
		lines = logs.Lines
	}
	var statusDue <-chan time.Time
	if w.failed == 0 {
		w.watchOpen(ctx)
	}
	for w.failed == 0 {
		if w.open == 0 {
			if err := w.confirm(ctx); err != nil || w.open == 0 || w.failed > 0 {
				return err
			}
			w.watchOpen(ctx)
		}
		if ctx.Err() != nil {
			return nil
		}
		if w.open > w.noStatus {
			statusDue = nil
		} else if statusDue == nil {
			deadline, _ := ctx.Deadline()
			statusDue = time.After(min(firstStatusWithin, time.Until(deadline)/2))
		}
		select {
		case batch := <-w.events:
			for _, event := range batch {
				if event.Fatal {
					return publicError(event.Err)
				}
				w.observe(ctx, event)
			}
		case <-statusDue:
			statusDue = nil
			w.stopAwaitingStatus(ctx)
		case <-recheck.C:
			w.recheckClaims(ctx)
			if logs != nil {
				_, unready := w.unready()
				logs.Set(unready)
			}
		case <-diagnoses.due.C:
			w.startDiagnosis(ctx, diagnoses)
		case finish := <-diagnoses.done:
			finish()
		case line, ok := <-lines:
			if ok {
				w.reportLine(line)
			}
		case <-ctx.Done():
		}
	}
	return nil
}

// watchOpen starts watching the objects that are open, and for as long as there
// are any, those that a controller may make unready again.
func (w *waiter) watchOpen(ctx context.Context) {
	if w.open == 0 {
		return
	}
	w.hasWaited = true
	var targets []watch.Target
	for i, o := range w.objects {
		if !o.watched && !w.isFinal(o) && !o.isStablyReady() {
			o.watched = true
			targets = append(targets, watch.Target{ID: i, Object: o.latest(), Known: o.status.State != "" && o.status.State != Missing})
		}
	}
	for _, watcher := range watch.New(w.client.api, targets, w.until == untilDeleted) {
		w.running.Go(func() { watcher.Run(ctx, w.events) })
	}
}

// confirm reads the objects whose last known state may be out of date.
func (w *waiter) confirm(ctx context.Context) error {
	var ids []int
	var objects []*unstructured.Unstructured
	for i, o := range w.objects {
		// Watches lag, which matters only between objects.
		current := o.watched && len(w.objects) == 1 || o.isStablyReady() && (o.watched || !w.hasWaited)
		if !current && !w.isFinal(o) {
			ids, objects = append(ids, i), append(objects, o.given)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	var live []*unstructured.Unstructured
	var err error
	for attempt := range retry.Attempts(ctx, 50*time.Millisecond, 2*time.Second) {
		live, err = w.client.Read(ctx, objects, ReadOptions{Selector: sharedSelector(objects)})
		if apierrors.IsForbidden(err) {
			return nil // what is known has to do
		}
		if apierrors.IsUnauthorized(err) && attempt > 0 {
			return err
		}
		if err == nil {
			break
		}
	}
	for i, id := range ids {
		if err == nil {
			w.observe(ctx, watch.Event{ID: id, Live: live[i], Gone: live[i] == nil})
			continue
		}
		w.update(w.objects[id], readiness.Result{State: readiness.Pending, Message: "its state could not be read again in time"})
		if !errors.Is(err, ctx.Err()) {
			w.objects[id].readErr = err
		}
	}
	return nil
}

// stopAwaitingStatus goes on without the custom resources that have no status.
func (w *waiter) stopAwaitingStatus(ctx context.Context) {
	w.statusTimeIsUp = true
	for _, o := range w.objects {
		if o.lacksStatus() {
			w.warn(o.status.Object.String() + " counts as ready, though no controller has written its status")
			w.update(o, w.evaluate(ctx, o))
		}
	}
}

// recheckClaims asks again whether unbound claims wait for their first use.
func (w *waiter) recheckClaims(ctx context.Context) {
	for _, o := range w.objects {
		if o.result.Unbound {
			w.update(o, w.evaluate(ctx, o))
		}
	}
}

// warnOfMisspeltRules reports a rule that matches no object, but would with the
// right group or capitals. Other rules may be meant for other calls.
func (w *waiter) warnOfMisspeltRules(objects []*unstructured.Unstructured) {
	for _, rule := range w.opts.Policy.Rules {
		kind := schema.GroupKind{Group: rule.Group, Kind: rule.Kind}
		i := slices.IndexFunc(objects, func(u *unstructured.Unstructured) bool { return strings.EqualFold(u.GetKind(), rule.Kind) })
		if i >= 0 && !slices.ContainsFunc(objects, func(u *unstructured.Unstructured) bool { return readiness.KindOf(u) == kind }) {
			meant := readiness.KindOf(objects[i])
			w.warn(fmt.Sprintf("the readiness rule for %s matches no object; did you mean kind %q in group %q?", kind, meant.Kind, meant.Group))
		}
	}
}

func (w *waiter) warn(text string) {
	if w.opts.OnWarning != nil {
		w.opts.OnWarning(w.clean.line(text))
	}
}
