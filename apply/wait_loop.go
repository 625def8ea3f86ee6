package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	firstDiagnosisAfter = time.Second
	maxDiagnosisPause   = 10 * time.Second
	finalDiagnosisTime  = 5 * time.Second
)

// waiter is the state of one wait. Only the caller's goroutine touches it;
// watches and diagnoses send it what they find.
type waiter struct {
	client *Client
	goal   waitGoal
	opts   WaitOptions
	clean  *logCleaner
	doctor *diagnoser

	objects []*awaited
	open    int // objects that have not reached the goal
	failed  int
}

// awaited is one object of a wait.
type awaited struct {
	given    *unstructured.Unstructured
	first    *unstructured.Unstructured // the earliest state known to be the server's
	live     *unstructured.Unstructured // the latest; kept when the object goes
	status   Status                     // its State is empty until the object has been seen
	reported Status
	trouble  error // why the latest look at it failed
}

// admit judges the objects as they were given, and keeps those worth following.
func (w *waiter) admit(objects []*unstructured.Unstructured) {
	for _, u := range objects {
		ref := RefOf(u)
		ruled := w.opts.Readiness[ref.GroupKind()] != nil
		if w.goal == untilCompleted && !runsOnce(ref) || w.goal == untilReady && isBatchJob(ref) && !w.opts.Jobs && !ruled {
			continue
		}
		o := &awaited{given: u, status: Status{Object: ref}}
		if w.goal != untilDeleted && u.GetResourceVersion() != "" {
			o.first, o.live = u, u
			v := w.judge(o)
			if v.state == Ready && !v.presumed {
				continue
			}
			// A failure that can pass is believed only after a fresh look.
			if v.state != Failed || runsOnce(ref) {
				o.status.State, o.status.Message = v.state, w.clean.line(v.message)
			}
		}
		w.objects = append(w.objects, o)
		w.count(o, 1)
	}
}

func (w *waiter) reached(o *awaited) bool {
	if w.goal == untilDeleted {
		return o.status.State == Missing
	}
	return o.status.State == Ready
}

func (w *waiter) count(o *awaited, n int) {
	if !w.reached(o) {
		w.open += n
	}
	if o.status.State == Failed {
		w.failed += n
	}
}

func (w *waiter) judge(o *awaited) verdict {
	switch w.goal {
	case untilDeleted:
		return verdict{state: Pending, message: deletionMessage(o.live)}
	case untilCompleted:
		if v, ok := judgeByRule(o.live, &w.opts); ok {
			return v
		}
		if isCorePod(o.status.Object) {
			return judgePod(o.live, true)
		}
		return judgeJob(o.live)
	default:
		return judgeReadiness(o.live, o.first, &w.opts)
	}
}

// follow runs until the outcome is known or ctx ends. It returns an error only
// if the objects cannot be looked at.
func (w *waiter) follow(ctx context.Context) error {
	for _, o := range w.objects {
		w.report(o)
	}
	if w.failed > 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	sightings := make(chan []sighting, 64)
	for _, f := range w.feeds(sightings) {
		running.Go(func() { f.run(ctx) })
	}
	// Rounds of diagnosis run one at a time, ever more rarely, and take at most
	// a tenth of the time.
	pause := firstDiagnosisAfter
	due := time.NewTimer(pause)
	defer due.Stop()
	if w.opts.OnStatus == nil {
		due.Stop()
	}
	diagnosed := make(chan func(), 1)
	for w.open > 0 && w.failed == 0 {
		select {
		case batch := <-sightings:
			for _, s := range batch {
				if s.fatal {
					return s.err
				}
				w.see(s)
			}
		case <-due.C:
			objects, subjects := w.patients()
			running.Go(func() {
				start := time.Now()
				causes := w.doctor.diagnose(ctx, subjects)
				took := time.Since(start)
				diagnosed <- func() {
					if ctx.Err() == nil {
						w.attach(objects, causes)
					}
					pause = min(2*pause, maxDiagnosisPause)
					due.Reset(max(pause, 10*took))
				}
			})
		case finish := <-diagnosed:
			finish()
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// feeds returns one feed for each kind and namespace.
func (w *waiter) feeds(out chan<- []sighting) []*objectFeed {
	type key struct {
		gvk       schema.GroupVersionKind
		namespace string
	}
	byKey := map[key]*objectFeed{}
	var feeds []*objectFeed
	for _, o := range w.objects {
		k := key{o.given.GroupVersionKind(), o.given.GetNamespace()}
		f := byKey[k]
		if f == nil {
			f = &objectFeed{client: w.client, gvk: k.gvk, namespace: k.namespace, goal: w.goal, out: out, targets: map[string]*feedTarget{}}
			byKey[k], feeds = f, append(feeds, f)
		}
		f.add(o)
	}
	return feeds
}

// see takes in one sighting.
func (w *waiter) see(s sighting) {
	o := s.object
	if o.trouble = s.err; s.err != nil {
		return
	}
	if w.reached(o) && (w.goal != untilReady || isBatchJob(o.status.Object)) {
		return // nothing can undo it
	}
	var v verdict
	if s.live != nil {
		o.live, o.first = s.live, cmp.Or(o.first, s.live)
		v = w.judge(o)
	}
	replaced := s.live != nil && o.given.GetUID() != "" && s.live.GetUID() != o.given.GetUID()
	switch {
	case s.result != nil:
		v = *s.result
	case w.goal == untilDeleted && (s.gone || replaced):
		v = verdict{state: Missing}
	case s.gone && runsOnce(o.status.Object) && o.live != nil:
		if v.state != Failed && v != ranToEnd {
			v = verdict{state: Failed, message: "deleted before it was seen to finish"}
		}
	case s.gone:
		v = verdict{state: Missing}
	}
	w.count(o, -1)
	o.status.State, o.status.Message = v.state, w.clean.line(v.message)
	if v.state == Ready || v.state == Missing {
		o.status.Causes = nil
	}
	w.count(o, 1)
	w.report(o)
}

// report calls OnStatus if there is news. An object that was never in the way
// is no news.
func (w *waiter) report(o *awaited) {
	if w.opts.OnStatus == nil || o.status.sameAs(o.reported) || o.reported.State == "" && w.reached(o) {
		return
	}
	o.reported = o.status
	s := o.status
	s.Causes = slices.Clone(s.Causes)
	w.opts.OnStatus(s)
}

// patients returns the objects that want a diagnosis, the failed ones first,
// and their latest states.
func (w *waiter) patients() (objects []*awaited, subjects []*unstructured.Unstructured) {
	for _, state := range []State{Failed, Pending} {
		for _, o := range w.objects {
			if o.status.State == state && o.live != nil {
				objects, subjects = append(objects, o), append(subjects, o.live)
			}
		}
	}
	return objects, subjects
}

func (w *waiter) attach(objects []*awaited, causes [][]Diagnosis) {
	for i, o := range objects {
		// A failed Job's pods may be gone, so what was found earlier is kept.
		if o.status.State == Pending || o.status.State == Failed && len(causes[i]) > 0 {
			o.status.Causes = causes[i]
			w.report(o)
		}
	}
}

// giveUp builds the error of a wait that did not reach its goal.
func (w *waiter) giveUp(ctx context.Context) error {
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
		objects, subjects := w.patients()
		w.attach(objects, w.doctor.diagnose(extra, subjects))
	}
	var failed, others []Status
	for _, o := range w.objects {
		s := o.status
		if s.State == "" {
			s.State, s.Message = Pending, "its state could not be read in time"
		}
		if o.trouble != nil {
			s.Causes = append(slices.Clone(s.Causes), Diagnosis{Problem: ProblemOther, Object: s.Object,
				Message: w.clean.line("the latest look at it failed: " + o.trouble.Error())})
		}
		switch {
		case s.State == Failed:
			failed = append(failed, s)
		case !w.reached(o) && (w.failed == 0 || o.status.State != ""):
			others = append(others, s)
		}
	}
	if w.goal == untilDeleted {
		return &NotDeletedError{Objects: others, Err: why}
	}
	return &NotReadyError{Objects: append(failed, others...), Err: why}
}
