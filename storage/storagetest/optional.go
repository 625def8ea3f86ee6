package storagetest

import (
	"context"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// This file checks the interfaces that a store may have besides storage.Store.

func failures(s *suite) {
	store, ok := s.store.(storage.FailureStore)
	if !ok {
		s.Skip("the store is no storage.FailureStore")
	}
	for _, want := range []storage.Failures{{}, {Input: "a", Count: 1, Message: "it said \"no\""}, {Input: "b", Count: 2, Revision: 7}, {}} {
		s.must(store.SetFailures(s.Context(), s.key, want))
		got, err := s.cfg.Open(s.T).(storage.FailureStore).Failures(s.Context(), s.key)
		if s.must(err); got != want {
			s.Errorf("got %+v, want %+v", got, want)
		}
		other, err := store.Failures(s.Context(), release.Key{Namespace: s.key.Namespace, Name: "api"})
		if s.must(err); other != (storage.Failures{}) {
			s.Errorf("another release has the failures %+v", other)
		}
		summaries, err := s.store.List(s.Context(), storage.Query{Namespace: s.key.Namespace})
		if s.must(err); len(summaries) > 0 || len(s.history()) > 0 {
			s.Errorf("the count shows as a record: %v", summaries)
		}
	}
}

func watch(s *suite) {
	store, ok := s.store.(storage.Watcher)
	if !ok {
		s.Skip("the store is no storage.Watcher")
	}
	s.must(s.store.Create(s.Context(), Sample(s.key, 1)))
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	lengths := make(chan int)
	go func() {
		defer close(lengths)
		store.Watch(ctx, s.key.Namespace, time.Second, func(u storage.Update) {
			if entries, changed := u.Histories[s.key]; changed {
				lengths <- len(entries)
			}
		})
	}()
	defer func() {
		cancel()
		for range lengths { // until Watch has returned
		}
	}()
	expect := func(want int) {
		if got, open := <-lengths; !open || got != want {
			s.Fatalf("got a history of %d revisions (the watch is open: %v), want %d", got, open, want)
		}
	}
	expect(1)
	s.must(s.store.Create(s.Context(), Sample(s.key, 2)))
	expect(2)
	for revision := 1; revision <= 2; revision++ {
		s.must(s.store.Delete(s.Context(), s.key, revision))
		expect(2 - revision)
	}
}
