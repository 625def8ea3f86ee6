package action

import (
	"context"
	"fmt"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// lockRequest acquires a release's lock in the background.
type lockRequest struct {
	cancel context.CancelFunc
	done   chan struct{}

	// These are set before done is closed.
	lock     *history.Lock
	err      error
	panicked any
}

// requestLock starts to acquire the lock, unless that has been done. The lock
// gets the labels of record, which may be nil.
func (o *operation) requestLock(ctx context.Context, key release.Key, record *release.Release) {
	if o.lockRequest != nil {
		return
	}
	if record != nil {
		ctx = storage.WithLockLabels(ctx, record.Labels)
	}
	ctx, cancel := context.WithCancel(ctx)
	r := &lockRequest{cancel: cancel, done: make(chan struct{})}
	o.lockRequest = r
	go func() {
		defer close(r.done)
		defer func() { r.panicked = recover() }()
		r.lock, r.err = history.Acquire(ctx, o.client.store, key, o.client.holder, o.request.options.WaitLimit())
	}()
}

// lock waits for the lock, and tells the caller if that takes a while.
func (o *operation) lock(ctx context.Context, h *history.History) (*history.Lock, error) {
	record := h.Latest()
	if o.plan != nil {
		record = o.plan.Record
	}
	o.requestLock(ctx, h.Key, record)
	r := o.lockRequest
	select {
	case <-r.done:
	case <-time.After(time.Second):
		o.observer.Blocked(apply.Ref{}, fmt.Sprintf("waiting for another operation on %s", h.Key))
		<-r.done
	}
	if r.panicked != nil {
		panic(r.panicked)
	}
	return r.lock, r.err
}

// unlock stops waiting for the lock, and releases it if it is held.
func (o *operation) unlock(ctx context.Context) {
	r := o.lockRequest
	if r == nil {
		return
	}
	defer r.cancel()
	select {
	case <-r.done:
	default:
		r.cancel()
		<-r.done
	}
	if r.lock == nil {
		return
	}
	// A lock that cannot be released expires, so the outcome stands.
	if err := r.lock.Release(); err != nil {
		o.client.log.WarnContext(ctx, "releasing the lock failed", "release", o.request.key, "error", err)
	}
}
