package history

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/writegate"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

const (
	// writeGrace is how long after a cancel the writes in flight may take to end,
	// so that none lands after the call has returned.
	writeGrace = 3 * time.Second
	// closingTime bounds recording the outcome, and unlocking.
	closingTime = 20 * time.Second
)

// Lock is a run's right to write to a release. Where the cluster allows no lock,
// it holds none, and the pending record alone guards the release.
type Lock struct {
	// Running is the caller's context, which also ends if the lock is lost.
	Running context.Context
	// Writes ends writeGrace after the caller's context, or when the lock is
	// lost. Requests under it wait while the lock cannot be renewed.
	Writes context.Context

	alive  context.Context // ends only if the lock is lost
	held   atomic.Bool
	unlock func(context.Context) error
	stop   func()
}

// NoLock returns a Lock that holds nothing.
func NoLock(ctx context.Context) *Lock { return newLock(ctx, context.WithoutCancel(ctx), nil) }

// Acquire waits up to timeout for the lock of a release.
func Acquire(ctx context.Context, store storage.Store, key release.Key, holder string, timeout time.Duration) (*Lock, error) {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	held, unlock, err := store.Lock(waiting, key, holder)
	if errors.Is(err, storage.ErrLockRefused) || errors.Is(err, storage.ErrNoNamespace) {
		return NoLock(ctx), nil
	} else if err != nil {
		return nil, err
	}
	return newLock(ctx, held, unlock), nil
}

func newLock(ctx, held context.Context, unlock func(context.Context) error) *Lock {
	l := &Lock{unlock: unlock}
	l.held.Store(unlock != nil)
	gate := writegate.From(held)
	gated := writegate.With(context.WithoutCancel(held), func(ctx context.Context) error {
		if gate == nil || !l.Held() {
			return nil
		}
		return gate(ctx)
	})
	alive, lose := context.WithCancelCause(gated)
	running, stopRunning := context.WithCancelCause(ctx)
	writes, stopWrites := context.WithCancelCause(alive)
	l.Running, l.Writes, l.alive = running, writes, alive
	afterLoss := context.AfterFunc(held, func() {
		if l.Held() {
			stopRunning(context.Cause(held))
			lose(context.Cause(held))
		}
	})
	afterCancel := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(writeGrace):
			stopWrites(context.Cause(ctx))
		case <-writes.Done():
		}
	})
	l.stop = func() { afterLoss(); afterCancel(); stopRunning(nil); lose(nil) }
	return l
}

// Held reports whether there is a lock in the store.
func (l *Lock) Held() bool { return l.held.Load() }

// Lost reports whether another run may have taken the release.
func (l *Lock) Lost() bool { return l.alive.Err() != nil }

// Closing returns the context for recording an outcome, even after a cancel.
func (l *Lock) Closing() (context.Context, context.CancelFunc) {
	return context.WithTimeout(l.alive, closingTime)
}

// giveUp removes the lock from the store, and lets the run go on.
func (l *Lock) giveUp() error {
	if !l.held.Swap(false) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.Running), closingTime)
	defer cancel()
	return l.unlock(ctx)
}

// Release ends the contexts, and removes the lock. If that fails, it expires.
func (l *Lock) Release() error {
	defer l.stop()
	return l.giveUp()
}
