package lease

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

var web = release.Key{Namespace: "shop", Name: "web"}

// server holds one lock record.
type server struct {
	mu     sync.Mutex
	record *Record
	writes int
}

// link is one client's way to the server.
type link struct {
	*server
	hangs, losesReplies atomic.Bool
	createDelay         time.Duration // of the reply
}

func (l *link) do(ctx context.Context, ok func() bool, next *Record) (r Record, err error) {
	if l.hangs.Load() {
		<-ctx.Done()
		return r, ctx.Err()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !ok() {
		return r, ErrChanged
	}
	if next == nil {
		return *l.record, nil
	}
	l.writes++
	next.ID, next.Version, l.record = next.Token, strconv.Itoa(l.writes), next
	if l.losesReplies.Load() { // and the retry meets the first try's effect
		return r, ErrChanged
	}
	return *next, nil
}

func (l *link) Create(ctx context.Context, _ release.Key, r Record) (Record, error) {
	defer time.Sleep(l.createDelay)
	return l.do(ctx, func() bool { return l.record == nil }, &r)
}

func (l *link) Read(ctx context.Context, _ release.Key) (Record, error) {
	return l.do(ctx, func() bool { return l.record != nil }, nil)
}

func (l *link) Renew(ctx context.Context, _ release.Key, r Record) (Record, error) {
	return l.do(ctx, func() bool { return l.record != nil && *l.record == r }, &r)
}

func (l *link) Delete(_ context.Context, _ release.Key, r Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.record != nil && l.record.ID == r.ID && (r.Version == "" || r.Version == l.record.Version) {
		l.record = nil
	}
	return nil
}

func lock(t *testing.T, l *link, timings storage.LockTimings, wait time.Duration) (context.Context, error) {
	locker, err := New(l, timings)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	held, unlock, err := locker.Lock(ctx, web, "test", nil)
	if err == nil {
		t.Cleanup(func() { _ = unlock(context.Background()) })
	}
	return held, err
}

func TestLivingHolderKeepsTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder := &link{server: new(server)}
		holder.losesReplies.Store(true)
		held, err := lock(t, holder, storage.LockTimings{}, time.Second)
		if err != nil {
			t.Fatal(err)
		}
		// The waiter's own expiry is shorter than the holder's heartbeat.
		hasty := storage.LockTimings{Heartbeat: 100 * time.Millisecond, Grace: 200 * time.Millisecond, Expiry: 300 * time.Millisecond}
		time.AfterFunc(time.Minute, func() { holder.hangs.Store(true) })
		time.AfterFunc(time.Minute+3*time.Second, func() { holder.hangs.Store(false) })
		if _, err := lock(t, &link{server: holder.server}, hasty, 5*time.Minute); !errors.As(err, new(*storage.BusyError)) || held.Err() != nil {
			t.Errorf("the waiter got %v; the holder %v", err, context.Cause(held))
		}
	})
}

func TestCutOffHolderStopsBeforeItsLockIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder := &link{server: new(server)}
		held, _ := lock(t, holder, storage.LockTimings{}, time.Second)
		holder.hangs.Store(true)
		start, stopped := time.Now(), make(chan time.Duration, 1)
		context.AfterFunc(held, func() { stopped <- time.Since(start) })

		_, err := lock(t, &link{server: holder.server}, storage.LockTimings{}, time.Minute)
		if taken := time.Since(start); err != nil || taken < 15*time.Second || taken > 16*time.Second {
			t.Errorf("taken after %v: %v", taken, err)
		}
		if after := <-stopped; after != 10*time.Second || !errors.Is(context.Cause(held), storage.ErrLockLost) {
			t.Errorf("the holder stopped after %v: %v", after, context.Cause(held))
		}
	})
}

func TestSlowReplyDoesNotYieldAnExpiredLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &link{server: new(server), createDelay: 20 * time.Second}
		var rival sync.WaitGroup
		rival.Go(func() {
			time.Sleep(time.Second)
			if _, err := lock(t, &link{server: slow.server}, storage.LockTimings{}, time.Minute); err != nil {
				t.Error(err)
			}
		})
		if _, err := lock(t, slow, storage.LockTimings{}, time.Minute); !errors.As(err, new(*storage.BusyError)) {
			t.Errorf("got %v", err)
		}
		rival.Wait()
	})
}

func TestUnlockJoinsAChoreThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &link{server: new(server)}
		locker, _ := New(l, storage.LockTimings{})
		var ended bool
		_, unlock, _ := locker.Lock(t.Context(), web, "test", func(held context.Context) { <-held.Done(); ended = true })
		if err := unlock(t.Context()); err != nil || !ended || l.record != nil {
			t.Errorf("error %v, chore ended %v, record %v", err, ended, l.record)
		}
	})
}

func TestTimingsMustRise(t *testing.T) {
	for _, timings := range []storage.LockTimings{{Heartbeat: -1}, {Expiry: time.Second}, {Grace: time.Second}} {
		if _, err := New(nil, timings); err == nil {
			t.Errorf("accepted %+v", timings)
		}
	}
}
