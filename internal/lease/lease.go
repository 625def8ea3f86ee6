// Package lease is the lock that the Kubernetes and PostgreSQL stores share: a
// small record that its holder keeps changing, and that a waiter removes once it
// has seen no change for a while. Every duration is measured on one machine's
// monotonic clock, so the machines' clocks need not agree.
package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// ErrChanged is a Backend's answer when the record is not as the caller assumed:
// present for Create, absent for Read, absent or changed for Renew.
var ErrChanged = errors.New("the lock has changed")

// Record is the stored state of a lock.
type Record struct {
	Token  string // random, and different for every acquisition
	Holder string
	Expiry time.Duration
	// ID tells this record from a later one for the same release, and Version
	// changes with every renewal. The Backend sets both.
	ID, Version string
}

// Backend stores lock records. Any write may take effect and still fail.
type Backend interface {
	Create(ctx context.Context, key release.Key, r Record) (Record, error)
	Read(ctx context.Context, key release.Key) (Record, error)
	// Renew changes the Version of a record that still has r's ID and Version.
	Renew(ctx context.Context, key release.Key, r Record) (Record, error)
	// Delete removes the record if it has r's ID and, unless that is empty, its
	// Version. That it does not is no error.
	Delete(ctx context.Context, key release.Key, r Record) error
}

// Locker hands out the locks of one Backend.
type Locker struct {
	backend Backend
	timings storage.LockTimings

	// watched outlives a call of Lock, so that a caller who retries with short
	// timeouts still comes to see a dead holder's lock expire.
	mu      sync.Mutex
	watched map[release.Key]sighting
}

type sighting struct {
	record Record
	since  time.Time
}

// New checks the timings and fills in their defaults.
func New(backend Backend, t storage.LockTimings) (*Locker, error) {
	t.Heartbeat = cmp.Or(t.Heartbeat, 2*time.Second)
	t.Grace = cmp.Or(t.Grace, 10*time.Second)
	t.Expiry = cmp.Or(t.Expiry, 15*time.Second)
	if t.Heartbeat <= 0 || t.Grace <= t.Heartbeat || t.Expiry <= t.Grace {
		return nil, fmt.Errorf("lock timings must rise from heartbeat (%v) to grace (%v) to expiry (%v)", t.Heartbeat, t.Grace, t.Expiry)
	}
	return &Locker{backend: backend, timings: t, watched: map[release.Key]sighting{}}, nil
}

// Lock implements storage.Store's Lock. If chore is not nil, it runs in the
// background once the lock is held, and unlock waits for it.
func (l *Locker) Lock(ctx context.Context, key release.Key, holder string, chore func(held context.Context)) (context.Context, func(context.Context) error, error) {
	if err := key.Validate(); err != nil {
		return nil, nil, err
	}
	h := &hold{Locker: l, key: key, record: Record{Token: rand.Text(), Holder: holder, Expiry: l.timings.Expiry}}
	other, err := h.acquire(ctx)
	if err != nil && other != nil && ctx.Err() != nil {
		return nil, nil, &storage.BusyError{Key: key, Holder: other.Holder, Err: ctx.Err()}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("locking release %s: %w", key, err)
	}
	l.mu.Lock()
	delete(l.watched, key)
	l.mu.Unlock()
	held, unlock := h.keep(ctx, chore)
	return held, unlock, nil
}

// expired notes a sighting of r, and reports whether r has been like this for
// its whole expiry, as of a read that was sent at the given time.
func (l *Locker) expired(key release.Key, r Record, sent time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if seen, ok := l.watched[key]; ok && seen.record == r {
		return sent.Sub(seen.since) >= cmp.Or(r.Expiry, l.timings.Expiry)
	}
	l.watched[key] = sighting{r, time.Now()}
	return false
}

// hold is one acquisition.
type hold struct {
	*Locker
	key     release.Key
	record  Record
	renewed time.Time // when the last successful write was sent
	tried   time.Time // when the first heartbeat since then was sent, or zero
}

// acquire returns the last other holder that it saw, if any.
func (h *hold) acquire(ctx context.Context) (other *Record, err error) {
	pause := 10 * time.Millisecond
	for free := true; ctx.Err() == nil; {
		if free {
			if err := h.create(ctx); !errors.Is(err, ErrChanged) {
				return other, err
			}
		}
		sent := time.Now()
		current, err := h.backend.Read(ctx, h.key)
		switch free = errors.Is(err, ErrChanged); {
		case free:
			continue
		case err != nil:
			h.abandon(ctx, other == nil)
			return other, err
		case current.Token == h.record.Token: // created, but the reply was lost
			h.record = current
			if err := h.confirm(ctx); !errors.Is(err, ErrChanged) {
				return other, err
			}
			continue
		}
		other = &current
		if free = h.expired(h.key, current, sent); free {
			if err := h.backend.Delete(ctx, h.key, current); err != nil {
				return other, err
			}
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
			pause = min(2*pause, h.timings.Heartbeat/4)
		}
	}
	h.abandon(ctx, other == nil && !h.renewed.IsZero())
	return other, ctx.Err()
}

// settle bounds the clean-up of a lock that the caller no longer wants.
const settle = 2 * time.Second

func (h *hold) create(ctx context.Context) error {
	// A request that is cut off may still take effect, after the clean-up has
	// looked for it. So give it a moment to end by itself.
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(settle, cancel) })()

	h.renewed, h.tried = time.Now(), time.Time{}
	created, err := h.backend.Create(lingering, h.key, h.record)
	if err != nil {
		h.abandon(ctx, !errors.Is(err, ErrChanged) && !errors.Is(err, storage.ErrNoNamespace))
		if lingering.Err() != nil {
			return ctx.Err()
		}
		return err
	}
	h.record = created
	return h.confirm(ctx)
}

// confirm checks that a new lock is still wanted and, if taking it was slow,
// that it is still ours.
func (h *hold) confirm(ctx context.Context) error {
	err := ctx.Err()
	if err == nil && time.Since(h.renewed) > h.timings.Heartbeat {
		err = h.renew(ctx)
	}
	h.abandon(ctx, err != nil)
	return err
}

// abandon removes the lock if it may be ours and is. Failing that, it expires.
func (h *hold) abandon(ctx context.Context, mayBeOurs bool) {
	if !mayBeOurs {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settle)
	defer cancel()
	if current, err := h.backend.Read(ctx, h.key); err == nil && current.Token == h.record.Token {
		_ = h.backend.Delete(ctx, h.key, Record{ID: current.ID})
	}
}

// renew sends one heartbeat. ErrChanged means that the lock is no longer ours.
func (h *hold) renew(ctx context.Context) error {
	for {
		sent := time.Now()
		h.tried = cmp.Or(h.tried, sent)
		next, err := h.backend.Renew(ctx, h.key, h.record)
		if err == nil {
			h.record, h.renewed, h.tried = next, sent, time.Time{}
		}
		if !errors.Is(err, ErrChanged) {
			return err
		}
		// The change may be a heartbeat whose reply was lost. Not knowing which,
		// count from the first.
		current, err := h.backend.Read(ctx, h.key)
		if err != nil {
			return err
		}
		if current.Token != h.record.Token || current.ID != h.record.ID {
			return ErrChanged
		}
		h.record, h.renewed, h.tried = current, h.tried, time.Time{}
		if time.Since(h.renewed) <= h.timings.Heartbeat {
			return nil
		}
	}
}

// keep starts the heartbeat and the chore.
func (h *hold) keep(ctx context.Context, chore func(context.Context)) (context.Context, func(context.Context) error) {
	held, end := context.WithCancelCause(context.WithoutCancel(ctx))
	var heartbeat, chores sync.WaitGroup
	heartbeat.Go(func() {
		h.beat(held)
		end(storage.ErrLockLost)
	})
	if chore != nil {
		chores.Go(func() { chore(held) })
	}
	var mu sync.Mutex
	var deleted bool
	return held, func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Done() != nil && ctx.Done() == held.Done() { // about to end, so no use for the last request
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), h.timings.Grace)
			defer cancel()
		}
		// The chore may finish, but must leave time to delete the lock.
		hurry := time.AfterFunc(settle, func() { end(nil) })
		chores.Wait()
		hurry.Stop()
		end(nil)
		heartbeat.Wait()
		if deleted {
			return nil
		}
		if err := h.backend.Delete(ctx, h.key, Record{ID: h.record.ID}); err != nil {
			return fmt.Errorf("unlocking release %s: %w", h.key, err)
		}
		deleted = true
		return nil
	}
}

// beat renews the lock until held ends or the lock can no longer be relied on.
func (h *hold) beat(held context.Context) {
	for {
		deadline := h.renewed.Add(h.timings.Grace)
		select {
		case <-held.Done():
			return
		case <-time.After(min(h.timings.Heartbeat, time.Until(deadline))):
		}
		// One request that hangs must not use up the whole grace.
		ctx, cancel := context.WithTimeout(held, min(time.Until(deadline), h.timings.Grace/2))
		err := h.renew(ctx)
		cancel()
		if errors.Is(err, ErrChanged) || time.Since(h.renewed) >= h.timings.Grace {
			return
		}
	}
}
