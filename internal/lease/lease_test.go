package lease

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/writegate"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

var web = release.Key{Namespace: "shop", Name: "web"}

// server holds one lock record.
type server struct {
	mu     sync.Mutex
	record Record // zero if there is none
	writes int
}

// link is one client's way to the server.
type link struct {
	*server
	hangs, losesReplies                         atomic.Bool
	refusesCreate, refusesUpdate, refusesDelete atomic.Bool
	replyDelay                                  time.Duration // of Create
	writeDelay                                  atomic.Int64  // before Create and Update take effect
}

var errPolicy = errors.New("denied by a policy")

// reach waits for as long as the request takes to arrive.
func (l *link) reach(ctx context.Context, delay time.Duration, refused bool) error {
	if err := writegate.Wait(ctx); err != nil {
		return err
	}
	if l.hangs.Load() {
		delay = time.Hour
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
	}
	if refused {
		return &RefusedError{errPolicy}
	}
	return nil
}

func (l *link) put(ctx context.Context, r Record, refused bool) (Record, error) {
	if err := l.reach(ctx, time.Duration(l.writeDelay.Load()), refused); err != nil {
		return Record{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.has(r) {
		return Record{}, ErrChanged
	}
	l.writes++
	r.ID, r.Version = cmp.Or(r.ID, r.Token), strconv.Itoa(l.writes)
	l.record = r
	if l.losesReplies.Load() { // and the retry meets the first try's effect
		return Record{}, ErrChanged
	}
	return r, nil
}

func (s *server) has(r Record) bool { return s.record.ID == r.ID && s.record.Version == r.Version }

func (l *link) Create(ctx context.Context, _ release.Key, r Record) (Record, error) {
	defer time.Sleep(l.replyDelay)
	return l.put(ctx, r, l.refusesCreate.Load())
}

func (l *link) Update(ctx context.Context, _ release.Key, r Record) (Record, error) {
	return l.put(ctx, r, l.refusesUpdate.Load())
}

func (l *link) Read(ctx context.Context, _ release.Key) (Record, error) {
	if err := l.reach(ctx, 0, false); err != nil {
		return Record{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.record.ID == "" {
		return Record{}, ErrChanged
	}
	return l.record, nil
}

func (l *link) Delete(ctx context.Context, _ release.Key, r Record) error {
	if err := l.reach(ctx, 0, l.refusesDelete.Load()); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.has(r) {
		return ErrChanged
	}
	l.record = Record{}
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

// write returns how long a write under held had to wait.
func write(held context.Context) (time.Duration, error) {
	start := time.Now()
	err := writegate.Wait(context.WithoutCancel(held))
	return time.Since(start), err
}

func mustLock(t *testing.T, l *link, wait time.Duration) context.Context {
	t.Helper()
	held, err := lock(t, l, storage.LockTimings{}, wait)
	if err != nil {
		t.Fatal(err)
	}
	return held
}

func TestWritesPauseDuringAnOutageAndResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder := &link{server: new(server)}
		held := mustLock(t, holder, 5*time.Minute)
		holder.hangs.Store(true)
		time.AfterFunc(time.Minute, func() { holder.hangs.Store(false) })
		time.Sleep(10*time.Second - time.Nanosecond)
		if waited, err := write(held); waited > 0 || err != nil {
			t.Errorf("within the grace, a write waited %v: %v", waited, err)
		}
		time.Sleep(time.Nanosecond)
		if waited, err := write(held); waited < 50*time.Second || waited > 87*time.Second || err != nil {
			t.Errorf("after the grace, a write waited %v: %v", waited, err)
		}
		if time.Sleep(time.Hour); held.Err() != nil {
			t.Errorf("the lock ended later: %v", context.Cause(held))
		}
	})
}

func TestPausedHolderDoesNotWriteAfterItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder := &link{server: new(server)}
		held := mustLock(t, holder, time.Hour)
		holder.hangs.Store(true)
		start := time.Now()
		next := mustLock(t, &link{server: holder.server}, time.Minute)
		if taken := time.Since(start); taken < 15*time.Second || taken > 16*time.Second {
			t.Errorf("taken after %v", taken)
		}
		holder.hangs.Store(false)
		if waited, err := write(held); !errors.Is(err, storage.ErrLockLost) || waited > time.Minute || !errors.Is(context.Cause(held), storage.ErrLockLost) {
			t.Errorf("after %v the write got %v, and the holder %v", waited, err, context.Cause(held))
		}
		if time.Sleep(time.Minute); next.Err() != nil {
			t.Errorf("the successor: %v", context.Cause(next))
		}
	})
}

func TestPauseLastsAsLongAsTheCallerWouldWait(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{time.Minute: time.Minute, 0: 5 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			holder, ctx := &link{server: new(server)}, t.Context()
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, timeout)
				defer cancel()
			}
			locker, _ := New(holder, storage.LockTimings{})
			held, _, _ := locker.Lock(ctx, web, "test", nil)
			holder.hangs.Store(true)
			time.Sleep(10 * time.Second)
			if waited, err := write(held); waited != want || !errors.Is(err, storage.ErrLockLost) {
				t.Errorf("with timeout %v, a write waited %v: %v", timeout, waited, err)
			}
		})
	}
}

func TestSlowWritesNeitherStopTheHolderNorLetARivalIn(t *testing.T) {
	for _, delay := range []time.Duration{3 * time.Second, 6 * time.Second, 10 * time.Second, 30 * time.Second} {
		for _, fromTheStart := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				holder := &link{server: new(server)}
				if fromTheStart {
					holder.writeDelay.Store(int64(delay))
				}
				held := mustLock(t, holder, 5*time.Minute)
				holder.writeDelay.Store(int64(delay))
				time.Sleep(2 * time.Minute)
				for range 100 {
					if waited, err := write(held); waited > 0 || err != nil {
						t.Fatalf("delay %v: a write waited %v: %v", delay, waited, err)
					}
					time.Sleep(time.Second)
				}
				if _, err := lock(t, &link{server: holder.server}, storage.LockTimings{}, 10*time.Minute); !errors.As(err, new(*storage.BusyError)) {
					t.Errorf("delay %v: the rival got %v", delay, err)
				}
			})
		}
	}
}

func TestRefusedRenewalsMakeEachWriteReadTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder := &link{server: new(server)}
		held := mustLock(t, holder, time.Second)
		holder.refusesUpdate.Store(true)
		time.Sleep(time.Minute + time.Second)
		if waited, err := write(held); waited > 0 || err != nil {
			t.Errorf("a write waited %v: %v", waited, err)
		}
		mustLock(t, &link{server: holder.server}, time.Minute)
		if waited, err := write(held); waited > 0 || !errors.Is(err, storage.ErrLockLost) {
			t.Errorf("after the successor, a write waited %v: %v", waited, err)
		}
	})
}

func TestRefusedCandidateWaitsForTheHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder := &link{server: new(server)}
		refused := &link{server: holder.server}
		refused.refusesCreate.Store(true)
		locker, _ := New(holder, storage.LockTimings{})
		_, unlock, _ := locker.Lock(t.Context(), web, "test", nil)
		start := time.Now()
		time.AfterFunc(time.Minute, func() { _ = unlock(context.Background()) })
		_, err := lock(t, refused, storage.LockTimings{}, time.Hour)
		if waited := time.Since(start); !errors.Is(err, storage.ErrLockRefused) || !errors.Is(err, errPolicy) || waited < time.Minute || waited > 61*time.Second {
			t.Errorf("after %v: %v", waited, err)
		}
	})
}

func TestFormerHolderLeavesALockThatWasOverwritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder := &link{server: new(server)}
		heir := &link{server: holder.server}
		heir.refusesDelete.Store(true)
		locker, _ := New(holder, storage.LockTimings{})
		_, unlock, _ := locker.Lock(t.Context(), web, "test", nil)
		holder.hangs.Store(true)
		held := mustLock(t, heir, time.Minute)
		holder.hangs.Store(false)
		err := unlock(t.Context())
		if time.Sleep(time.Minute); err != nil || held.Err() != nil {
			t.Errorf("unlock: %v; the heir: %v", err, context.Cause(held))
		}
	})
}

func TestSlowReplyDoesNotYieldAnExpiredLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &link{server: new(server), replyDelay: 20 * time.Second}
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

func TestUnlockJoinsACleanupThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &link{server: new(server)}
		locker, _ := New(l, storage.LockTimings{})
		var ended bool
		_, unlock, _ := locker.Lock(t.Context(), web, "test", func(held context.Context) { <-held.Done(); ended = true })
		if err := unlock(t.Context()); err != nil || !ended || l.record.ID != "" {
			t.Errorf("error %v, clean-up ended %v, record %v", err, ended, l.record)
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
