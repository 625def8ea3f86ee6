// Package lease is the lock that the Kubernetes and PostgreSQL stores share: a
// small record that its holder keeps changing, and that a waiter removes once it
// has seen no change for a while. Every duration is measured on one machine, so
// the machines' clocks need not agree.
package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/writegate"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// ErrChanged is a Backend's answer when the record is not as the caller assumed:
// present for Create, absent for Read, absent or changed for Update and Delete.
var ErrChanged = errors.New("the lock has changed")

// RefusedError is a Backend's answer when the server works, but does not allow
// a write.
type RefusedError struct{ Err error }

func (e *RefusedError) Error() string { return e.Err.Error() }

func (e *RefusedError) Unwrap() error { return e.Err }

func isRefused(err error) bool { return errors.As(err, new(*RefusedError)) }

// Record is the stored state of a lock.
type Record struct {
	Token  string // random, and different for every acquisition
	Holder string
	Expiry time.Duration
	// Labels are the release's. A Backend may add to them, or ignore them.
	Labels map[string]string
	// ID tells this record from a later one for the same release, and Version
	// changes with every write. The Backend sets both.
	ID, Version string
}

// released is the Expiry of a lock that its holder gave up but may not delete.
// A waiter that does not know this value still finds the lock expired.
const released = time.Nanosecond

// Backend stores lock records. Its keys are locations. Any write may take effect
// and still fail.
type Backend interface {
	Create(ctx context.Context, key release.Key, r Record) (Record, error)
	Read(ctx context.Context, key release.Key) (Record, error)
	// Update replaces the record that has r's ID and Version.
	Update(ctx context.Context, key release.Key, r Record) (Record, error)
	// Delete removes the record that has r's ID and Version.
	Delete(ctx context.Context, key release.Key, r Record) error
}

// Locker hands out the locks of one Backend.
type Locker struct {
	backend Backend
	timings storage.LockTimings

	// observed outlives a call of Lock, so that a caller who retries with short
	// timeouts still comes to see a dead holder's lock expire.
	observed sync.Map // a release.Key to its observation
}

// New checks the timings and fills in their defaults.
func New(backend Backend, t storage.LockTimings) (*Locker, error) {
	t.Heartbeat = cmp.Or(t.Heartbeat, 2*time.Second)
	t.Grace = cmp.Or(t.Grace, 10*time.Second)
	t.Expiry = cmp.Or(t.Expiry, 15*time.Second)
	if t.Heartbeat <= 0 || t.Grace <= t.Heartbeat || t.Expiry <= t.Grace {
		return nil, fmt.Errorf("lock timings must rise from heartbeat (%v) to grace (%v) to expiry (%v)", t.Heartbeat, t.Grace, t.Expiry)
	}
	return &Locker{backend: backend, timings: t}, nil
}

const (
	// defaultMaxPause applies if the caller of Lock set no deadline.
	defaultMaxPause = 5 * time.Minute
	// cleanupTimeout bounds work that nobody waits for any more.
	cleanupTimeout = 2 * time.Second
)

// Lock implements storage.Store's Lock. If cleanup is not nil, it runs in the
// background once the lock is held, and unlock waits for it.
func (l *Locker) Lock(ctx context.Context, key release.Key, holder string, cleanup func(held context.Context)) (context.Context, func(context.Context) error, error) {
	if err := key.Validate(); err != nil {
		return nil, nil, err
	}
	maxPause := defaultMaxPause
	if deadline, ok := ctx.Deadline(); ok {
		maxPause = time.Until(deadline)
	}
	ctx = writegate.With(ctx, nil) // the caller may hold another release's lock
	c := &candidate{locker: l, key: key.Location(),
		want: Record{Token: rand.Text(), Holder: holder, Expiry: l.timings.Expiry, Labels: storage.LockLabels(ctx)}}
	record, err := c.acquire(ctx)
	if err != nil && c.rival != nil && ctx.Err() != nil {
		return nil, nil, &storage.BusyError{Key: key, Holder: c.rival.Holder, Err: ctx.Err()}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("locking release %s: %w", key, err)
	}
	l.observed.Delete(c.key)
	h := &hold{locker: l, key: c.key, token: record.Token, record: record, maxPause: maxPause}
	return h.start(ctx, c.sent, cleanup), h.unlock, nil
}

// readOwn fails with ErrChanged unless the lock has the token.
func (l *Locker) readOwn(ctx context.Context, key release.Key, token string) (Record, error) {
	current, err := l.backend.Read(ctx, key)
	if err == nil && current.Token != token {
		err = ErrChanged
	}
	return current, err
}

// release deletes the lock, or marks it released where deleting is not allowed.
// It leaves alone a lock that has passed to another.
func (l *Locker) release(ctx context.Context, key release.Key, own Record) error {
	for {
		err := l.backend.Delete(ctx, key, own)
		if isRefused(err) {
			own.Expiry = released
			_, err = l.backend.Update(ctx, key, own)
		}
		if !errors.Is(err, ErrChanged) {
			return err
		}
		// The change may be a heartbeat whose reply never came.
		current, err := l.readOwn(ctx, key, own.Token)
		switch {
		case errors.Is(err, ErrChanged):
			return nil
		case err != nil:
			return err
		case current.Version == own.Version:
			return errors.New("the server did not remove the lock")
		}
		own = current
	}
}

// age is the time since t. The monotonic clock stops while a machine sleeps, and
// the wall clock can be set back, so the larger of the two counts.
func age(t time.Time) time.Duration {
	return max(time.Since(t), time.Since(t.Round(0)))
}
