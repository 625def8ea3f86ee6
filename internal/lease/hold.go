package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/internal/writegate"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// maxLatency is the longest that an admission webhook may take.
const maxLatency = 30 * time.Second

// hold is a lock that has been taken.
type hold struct {
	locker   *Locker
	key      release.Key
	token    string
	maxPause time.Duration

	held               context.Context // without the gate
	end                context.CancelCauseFunc
	pauseTimer         *time.Timer // ends held when a pause has lasted for maxPause
	status             atomic.Pointer[status]
	heartbeat, cleanup sync.WaitGroup

	// These belong to the heartbeat until it has stopped.
	record      Record
	latency     time.Duration // of the last write, if that was slow
	unconfirmed time.Time     // when the first heartbeat since the last good one was sent, or zero

	unlocking sync.Mutex
	unlocked  bool
}

// status is what the last heartbeat showed.
type status struct {
	renewed  time.Time     // when the last successful write was sent
	grace    time.Duration // how long after that the holder may write
	refused  bool          // the lock is ours, but the server does not allow renewing it
	outdated chan struct{} // closed when there is a newer status
}

// start begins the heartbeat and the clean-up of a lock whose write was sent at
// the given time. It returns the context for writes.
func (h *hold) start(ctx context.Context, sent time.Time, cleanup func(context.Context)) context.Context {
	h.held, h.end = context.WithCancelCause(context.WithoutCancel(ctx))
	h.pauseTimer = time.AfterFunc(defaultMaxPause, func() { h.end(storage.ErrLockLost) })
	h.noteLatency(sent)
	h.publish(status{renewed: sent, grace: h.locker.timings.Grace})
	h.heartbeat.Go(func() { h.beat(sent) })
	gated := writegate.With(h.held, h.gate)
	if cleanup != nil {
		h.cleanup.Go(func() { cleanup(gated) })
	}
	return gated
}

// gate is the lock's writegate.Gate.
func (h *hold) gate(ctx context.Context) error {
	for h.held.Err() == nil {
		s := h.status.Load()
		if age(s.renewed) < s.grace || s.refused && h.stillOwn(ctx) {
			return nil
		}
		select {
		case <-s.outdated:
		case <-h.held.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return context.Cause(h.held)
}

// stillOwn reads the lock. Where renewals are refused, as by a webhook that the
// release has just installed, a pause would never end; so each write asks this.
func (h *hold) stillOwn(ctx context.Context) bool {
	sent := time.Now()
	_, err := h.locker.readOwn(writegate.With(ctx, nil), h.key, h.token)
	if errors.Is(err, ErrChanged) {
		h.end(storage.ErrLockLost)
	}
	return err == nil && age(sent) < h.locker.timings.Grace
}

func (h *hold) publish(s status) {
	untilPause := max(0, s.grace-time.Since(s.renewed))
	if s.refused {
		untilPause = h.locker.timings.Grace + 2*h.latency
	}
	h.pauseTimer.Reset(max(untilPause+h.maxPause, h.maxPause)) // the sum may overflow
	s.outdated = make(chan struct{})
	if old := h.status.Swap(&s); old != nil {
		close(old.outdated)
	}
}

// beat renews the lock until held ends.
func (h *hold) beat(last time.Time) {
	defer h.pauseTimer.Stop()
	interval := h.locker.timings.Heartbeat
	for {
		select {
		case <-h.held.Done():
			return
		case <-time.After(interval - time.Since(last)):
		}
		for range retry.Attempts(h.held, interval/40, interval/2) {
			last = time.Now()
			err := h.renew()
			if errors.Is(err, ErrChanged) {
				h.end(storage.ErrLockLost)
			}
			if err == nil {
				break
			}
		}
	}
}

// renew sends one heartbeat, and publishes what it shows. ErrChanged means that
// the lock is no longer ours.
//
// Where writes are slow, the heartbeat asks waiters for enough extra time to
// cover itself and the next one.
func (h *hold) renew() error {
	timings, extra := h.locker.timings, 2*h.latency
	// One request that hangs must not use up the whole grace.
	ctx, cancel := context.WithTimeout(h.held, timings.Grace/2+min(extra, maxLatency))
	defer cancel()

	next, sent := h.record, time.Now()
	next.Expiry, h.unconfirmed = timings.Expiry+extra, cmp.Or(h.unconfirmed, sent)
	stored, err := h.locker.backend.Update(ctx, h.key, next)
	h.noteLatency(sent)
	if errors.Is(err, ErrChanged) || isRefused(err) {
		// A change may be a heartbeat whose reply was lost. Not knowing which,
		// count from the first.
		stored, err = h.locker.readOwn(ctx, h.key, h.token)
		sent = h.unconfirmed
	}
	if err != nil {
		return err
	}
	s := *h.status.Load()
	if s.refused = stored.Version == h.record.Version; !s.refused {
		s.renewed, s.grace = sent, timings.Grace+stored.Expiry-timings.Expiry
	}
	h.record, h.unconfirmed = stored, time.Time{}
	h.publish(s)
	return nil
}

func (h *hold) noteLatency(sent time.Time) {
	h.latency = 0
	if took := time.Since(sent); took >= h.locker.timings.Grace/4 {
		h.latency = min(took, maxLatency)
	}
}

func (h *hold) unlock(ctx context.Context) error {
	h.unlocking.Lock()
	defer h.unlocking.Unlock()
	if ctx.Done() == h.held.Done() { // about to end, so of no use for the last request
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), h.locker.timings.Grace)
		defer cancel()
	}
	// The clean-up may finish, but must leave time to delete the lock.
	hurry := time.AfterFunc(cleanupTimeout, func() { h.end(nil) })
	h.cleanup.Wait()
	hurry.Stop()
	h.end(nil)
	h.heartbeat.Wait()
	if h.unlocked {
		return nil
	}
	if err := h.locker.release(writegate.With(ctx, nil), h.key, h.record); err != nil {
		return fmt.Errorf("unlocking release %s: %w", h.key, err)
	}
	h.unlocked = true
	return nil
}
