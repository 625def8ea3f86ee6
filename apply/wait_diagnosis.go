package apply

import (
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fairlead-sdk/fairlead/apply/internal/diagnose"
	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

// diagnosisTimer runs rounds of diagnosis one at a time and ever more rarely.
// They take at most a tenth of the time.
type diagnosisTimer struct {
	due    *time.Timer
	pauses backoff.BackOff
	done   chan func() // what the waiter's goroutine must do at the end of a round
}

func (w *waiter) newDiagnosisTimer() *diagnosisTimer {
	longest := maxDiagnosisPause
	if w.failFast {
		longest = maxFailFastPause
	}
	t := &diagnosisTimer{due: time.NewTimer(firstDiagnosisAfter), pauses: retry.Exponential(2*firstDiagnosisAfter, longest), done: make(chan func(), 1)}
	if w.opts.OnStatus == nil && !w.failFast {
		t.due.Stop()
	}
	return t
}

func (w *waiter) startDiagnosis(ctx context.Context, t *diagnosisTimer) {
	objects, live := w.unready()
	w.running.Go(func() {
		start := time.Now()
		causes := w.diagnoser.Diagnose(ctx, live)
		took := time.Since(start)
		t.done <- func() {
			if ctx.Err() == nil {
				w.attachCauses(objects, causes)
				w.failOnLastingCauses(objects, causes)
			}
			t.due.Reset(max(t.pauses.NextBackOff(), 10*took))
		}
	})
}

func (w *waiter) attachCauses(objects []*awaited, causes [][]diagnose.Cause) {
	for i, o := range objects {
		// A failed Job's pods may be gone, so what was found earlier is kept.
		if o.status.State == Pending || o.status.State == Failed && len(causes[i]) > 0 {
			o.status.Causes = diagnoses(causes[i], w.clean)
			w.report(o)
		}
	}
}

func (w *waiter) failOnLastingCauses(objects []*awaited, causes [][]diagnose.Cause) {
	for i, o := range objects {
		if w.failFast && o.status.State == Pending && slices.ContainsFunc(causes[i], func(c diagnose.Cause) bool { return c.Lasting }) {
			w.update(o, readiness.Result{State: readiness.Failed, Message: o.result.Message})
		}
	}
}
