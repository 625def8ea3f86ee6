package storagetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// patience bounds every wait that should succeed.
const patience = time.Minute

func (s *suite) lock(store storage.Store, holder string) (context.Context, func(context.Context) error) {
	s.Helper()
	return s.lockWithin(patience, store, holder)
}

func (s *suite) lockWithin(timeout time.Duration, store storage.Store, holder string) (context.Context, func(context.Context) error) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), timeout)
	defer cancel()
	held, unlock, err := store.Lock(ctx, s.key, holder)
	s.must(err)
	s.Cleanup(func() { _ = unlock(context.Background()) }) // after a failed check, or a kill
	return held, unlock
}

// busy checks that the lock is held by holder.
func (s *suite) busy(holder string) {
	s.Helper()
	store := s.cfg.Open(s.T)
	// On a slow machine, time may run out before the store has answered once.
	for wait := 50 * time.Millisecond; wait < patience; wait *= 2 {
		ctx, cancel := context.WithTimeout(s.Context(), wait)
		_, unlock, err := store.Lock(ctx, s.key, "latecomer")
		cancel()
		if err == nil {
			s.must(unlock(s.Context()))
			s.Fatal("two writers held the lock")
		}
		s.is("Lock of a busy release", err, context.DeadlineExceeded)
		if busy, ok := errors.AsType[*storage.BusyError](err); ok {
			if busy.Holder != holder || busy.Key != s.key {
				s.Errorf("got %v, want holder %q", err, holder)
			}
			return
		}
	}
	s.Error("Lock never gave a *storage.BusyError")
}

func lockExcludes(s *suite) {
	const holder = `upgrade by "ci" on host-1/é`
	held, unlock := s.lock(s.store, holder)
	s.busy(holder)

	// The lock is no record, and covers no other release.
	summaries, err := s.store.List(held, storage.Query{Namespace: s.key.Namespace})
	if s.must(err); len(summaries) > 0 || len(s.history()) > 0 {
		s.Errorf("the lock shows as a record: %v", summaries)
	}
	for _, key := range []release.Key{{Namespace: s.key.Namespace, Name: "api"}, {Namespace: s.cfg.Namespace(s.T), Name: s.key.Name}} {
		other := *s
		other.key = key
		_, unlock := other.lock(s.store, "other")
		s.must(unlock(s.Context()))
	}

	s.must(unlock(held))
	if held.Err() == nil || errors.Is(context.Cause(held), storage.ErrLockLost) {
		s.Errorf("after unlock, the held context's cause is %v", context.Cause(held))
	}
	s.lock(s.cfg.Open(s.T), "next")
	s.must(unlock(s.Context())) // a second call must not free the next holder's lock
	s.busy("next")
}

func lockOutlivesContext(s *suite) {
	type traceKey struct{}
	ctx, cancel := context.WithCancel(context.WithValue(s.Context(), traceKey{}, "trace"))
	held, unlock, err := s.store.Lock(ctx, s.key, "cancelled run")
	cancel()
	s.must(err)
	s.must(s.store.Create(held, Sample(s.key, 1)))
	if held.Value(traceKey{}) != "trace" {
		s.Error("the held context lacks the caller's values")
	}
	s.busy("cancelled run")
	s.must(unlock(s.Context()))
}

// lockUnderContention has writers count by reading and then writing, which loses
// counts unless they take turns.
func lockUnderContention(s *suite) {
	const writers, turns = 4, 2
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	counter := Sample(s.key, 1)
	counter.Description = ""
	s.create(counter)
	turn := func(store storage.Store, holder string) error {
		held, unlock, err := store.Lock(ctx, s.key, holder)
		if err != nil {
			return err
		}
		r, err := store.Get(held, s.key, 1)
		if err == nil {
			r.Description += "+"
			err = store.Update(held, r)
		}
		return errors.Join(err, unlock(ctx))
	}
	var all sync.WaitGroup
	for i := range writers {
		store := s.cfg.Open(s.T)
		all.Go(func() {
			for range turns {
				if err := turn(store, fmt.Sprint("writer ", i)); err != nil {
					s.Error(err)
				}
			}
		})
	}
	all.Wait()
	r, err := s.store.Get(ctx, s.key, 1)
	if s.must(err); len(r.Description) != writers*turns {
		s.Errorf("counted %d of %d turns", len(r.Description), writers*turns)
	}
}

func lockOfTheDead(s *suite) {
	mortal, kill := s.cfg.OpenMortal(s.T)
	// A holder that is cut off may pause for as long as it would have waited.
	old, _ := s.lockWithin(10*time.Second, mortal, "doomed")
	kill()
	s.lock(s.store, "heir")
	select {
	case <-old.Done():
		s.is("the dead holder's context", context.Cause(old), storage.ErrLockLost)
	case <-time.After(patience):
		s.Error("the holder never noticed that it had lost the lock")
	}
	s.busy("heir")
}
