package storagetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

func roundTrip(s *suite) {
	r := Sample(s.key, 1)
	s.create(r)
	// Neither what went in nor what came out may share memory with the store.
	for _, r := range []*release.Release{r, s.stored(Sample(s.key, 1))} {
		r.Labels["team"], r.Values["set"], r.Hooks[0].Name = "changed", "changed", "changed"
	}
	s.history()[0].Labels["team"] = "changed"
	s.stored(Sample(s.key, 1))

	var future release.Release
	s.must(future.UnmarshalJSON([]byte(`{"name":"web","version":2,"info":{"status":"failed","mood":1},"shape":["x"]}`)))
	future.Key = s.key
	s.create(&future)
	s.stored(&future)
}

func absent(s *suite) {
	_, err := s.store.Get(s.Context(), s.key, 1)
	s.is("Get", err, storage.ErrNotFound)
	s.is("Update", s.store.Update(s.Context(), Sample(s.key, 1)), storage.ErrNotFound)
	s.must(s.store.Delete(s.Context(), s.key, 1))
	if entries := s.history(); len(entries) > 0 {
		s.Errorf("History of no release: %v", entries)
	}
}

func createOnce(s *suite) {
	errs := make([]error, 6)
	attempt := func(i int) *release.Release {
		r := Sample(s.key, 1)
		r.Description, r.Labels = fmt.Sprint("writer ", i), map[string]string{fmt.Sprint("writer", i): "yes"}
		return r
	}
	var writers sync.WaitGroup
	for i := range errs {
		writers.Go(func() { errs[i] = s.store.Create(s.Context(), attempt(i)) })
	}
	writers.Wait()
	winner := slices.Index(errs, nil)
	if winner < 0 {
		s.Fatalf("no Create succeeded: %v", errs)
	}
	for _, err := range slices.Delete(errs, winner, winner+1) {
		s.is("a racing Create", err, storage.ErrExists)
	}
	s.is("the same Create again", s.store.Create(s.Context(), attempt(winner)), storage.ErrExists)
	s.stored(attempt(winner))
}

func update(s *suite) {
	s.create(Sample(s.key, 1))
	before := s.history()[0]
	r := s.stored(Sample(s.key, 1))
	r.Status, r.Manifest, r.Labels = release.Superseded, "# another\n", map[string]string{"team": "other"}
	s.must(s.store.Update(s.Context(), r))
	s.stored(r)
	after := s.history()[0]
	if after.Status != release.Superseded || after.Version == before.Version || fmt.Sprint(after.Labels) != "map[team:other]" {
		s.Errorf("entry went from %+v to %+v", before, after)
	}
	if again := s.history()[0]; again.Version != after.Version {
		s.Errorf("Version went from %q to %q with no write", after.Version, again.Version)
	}

	s.must(s.store.Delete(s.Context(), s.key, 1))
	r.Labels = nil
	s.create(r)
	s.stored(r) // without the labels of the deleted record
}

func history(s *suite) {
	s.create(Sample(s.key, 10), Sample(s.key, 2), Sample(s.key, 9), Sample(s.key, 1),
		Sample(release.Key{Namespace: s.key.Namespace, Name: "web.v1"}, 3),
		Sample(release.Key{Namespace: s.cfg.Namespace(s.T), Name: "web"}, 4))
	s.must(s.store.Delete(s.Context(), s.key, 9))
	var revisions []int
	for _, e := range s.history() {
		revisions = append(revisions, e.Revision)
		if e.Key != s.key || e.Status != release.Deployed || e.Age < 0 || e.Age > 10*time.Minute || len(e.Labels) != 2 {
			s.Errorf("entry %+v", e)
		}
	}
	if !slices.Equal(revisions, []int{1, 2, 10}) {
		s.Errorf("History has revisions %v, want 1, 2 and 10", revisions)
	}
	if store, ok := s.store.(storage.SummaryStore); ok {
		summaries, err := store.Summaries(s.Context(), s.key)
		s.must(err)
		if !slices.EqualFunc(summaries, revisions, func(got release.Summary, revision int) bool {
			return fmt.Sprintf("%#v", got) == fmt.Sprintf("%#v", Sample(s.key, revision).Summary())
		}) {
			s.Errorf("Summaries gave %#v, want those of the revisions %v", summaries, revisions)
		}
	}
}

func list(s *suite) {
	ns, otherNS := s.key.Namespace, s.cfg.Namespace(s.T)
	newest, api := Sample(s.key, 10), Sample(release.Key{Namespace: ns, Name: "api"}, 1)
	newest.Status, newest.Labels = release.Failed, map[string]string{"team": "new"}
	far := Sample(release.Key{Namespace: otherNS, Name: "far"}, 3)
	s.create(Sample(s.key, 9), newest, api, far)
	both := []string{"api 1", "web 10", "far 3"}
	if otherNS < ns {
		both = []string{"far 3", "api 1", "web 10"}
	}
	for _, c := range []struct {
		query storage.Query
		want  []string
	}{
		{storage.Query{Namespace: ns}, []string{"api 1", "web 10"}},
		{storage.Query{Namespace: ns, Selector: "team=shop"}, []string{"api 1"}}, // not web's older revision
		{storage.Query{Namespace: ns, Selector: "status in (failed),name=web"}, []string{"web 10"}},
		{storage.Query{Namespace: ns, Match: func(e storage.Entry) bool { return e.Status == release.Deployed }}, []string{"api 1"}},
		{storage.Query{Namespace: ns, Selector: "team=none"}, nil},
		{storage.Query{Match: func(e storage.Entry) bool { return e.Key.Namespace == ns || e.Key.Namespace == otherNS }}, both},
	} {
		summaries, err := s.store.List(s.Context(), c.query)
		s.must(err)
		var got []string
		for _, summary := range summaries {
			got = append(got, fmt.Sprint(summary.Name, " ", summary.Revision))
			if want := map[string]*release.Release{"api": api, "web": newest, "far": far}[summary.Name]; want != nil {
				type fields release.Summary // %#v shows them all
				if a, b := fmt.Sprintf("%#v", fields(summary)), fmt.Sprintf("%#v", fields(want.Summary())); a != b {
					s.Errorf("listed\n%s\nwant\n%s", a, b)
				}
			}
		}
		if !slices.Equal(got, c.want) {
			s.Errorf("List(%+v) = %v, want %v", c.query, got, c.want)
		}
	}
	if _, err := s.store.List(s.Context(), storage.Query{Namespace: ns, Selector: "a in ("}); err == nil {
		s.Error("List accepted a malformed selector")
	}
}

// storageNamespace keeps a release's records apart from its objects.
func storageNamespace(s *suite) {
	place, own := s.key, release.Key{Namespace: s.cfg.Namespace(s.T), Name: s.key.Name}
	apart := own.StoredIn(place.Namespace)
	s.key = apart
	_, unlock := s.lock(s.store, "apart")
	s.busy("apart")
	s.key = place
	s.busy("apart")

	r := Sample(apart, 1)
	r.Manifest += "# " + Noise(1, 3<<19)
	s.create(r)
	s.is("Create at the same location", s.store.Create(s.Context(), Sample(place, 1)), storage.ErrExists)
	r.Status = release.Failed
	s.must(s.store.Update(s.Context(), r))
	s.stored(r)
	for _, s.key = range []release.Key{place, apart} {
		got, err := s.store.Get(s.Context(), s.key, 1)
		if s.must(err); got.Key != apart {
			s.Errorf("Get(%#v) has the key %#v, want %#v", s.key, got.Key, apart)
		}
		if entries := s.history(); len(entries) != 1 || entries[0].Key != place {
			s.Errorf("History(%#v) = %+v, want one entry at %s", s.key, entries, place)
		}
	}
	summaries, err := s.store.List(s.Context(), storage.Query{Namespace: place.Namespace})
	if s.must(err); len(summaries) != 1 || summaries[0].Key != apart {
		s.Errorf("List gave %#v, want the key %#v", summaries, apart)
	}
	summaries, err = s.store.List(s.Context(), storage.Query{Namespace: own.Namespace})
	if s.must(err); len(summaries) > 0 {
		s.Errorf("List found %v in the namespace of the objects", summaries)
	}
	_, err = s.store.Get(s.Context(), own, 1)
	s.is("Get in the namespace of the objects", err, storage.ErrNotFound)

	s.must(s.store.Delete(s.Context(), apart, 1))
	if entries := s.history(); len(entries) > 0 {
		s.Errorf("History after Delete: %v", entries)
	}
	s.must(unlock(s.Context()))
	s.key = place
	s.lock(s.store, "next")
}

func longName(s *suite) {
	s.key.Name = strings.Repeat("n", 53)
	_, unlock := s.lock(s.store, "long")
	r := Sample(s.key, 2_000_000_000)
	r.LastDeployed = r.FirstDeployed
	r.Labels[strings.Repeat("k", 63)] = strings.Repeat("v", 63)
	s.create(r)
	s.must(s.store.Update(s.Context(), r))
	s.stored(r)
	s.must(unlock(s.Context()))
}

func large(s *suite) {
	first, second := Sample(s.key, 1), Sample(s.key, 2)
	first.Manifest += "# " + Noise(1, 3<<19)
	first.Values["big"] = Noise(2, 3<<19)
	second.Manifest = first.Manifest
	s.create(first, second)
	first.Status = release.Superseded
	s.must(s.store.Update(s.Context(), first))
	s.stored(first)
	s.must(s.store.Delete(s.Context(), s.key, 1))
	s.stored(second)
	if entries := s.history(); len(entries) != 1 {
		s.Errorf("History: %v", entries)
	}
}

func badInput(s *suite) {
	ctx := s.Context()
	s.is("Create(nil)", s.store.Create(ctx, nil), storage.ErrInvalid)
	s.is("Update(nil)", s.store.Update(ctx, nil), storage.ErrInvalid)
	for what, spoil := range map[string]func(*release.Release){
		"revision 0":       func(r *release.Release) { r.Revision = 0 },
		"no status":        func(r *release.Release) { r.Status = "" },
		"a reserved label": func(r *release.Release) { r.Labels["owner"] = "me" },
		"a bad label":      func(r *release.Release) { r.Labels["team"] = "a b" },
	} {
		r := Sample(s.key, 1)
		spoil(r)
		s.is("Create with "+what, s.store.Create(ctx, r), storage.ErrInvalid)
	}
	for _, key := range []release.Key{{}, {Name: "web"}, {Namespace: s.key.Namespace, Name: "web,owner!=x"}} {
		for method, err := range s.callAll(ctx, key) {
			if !errors.As(err, new(*release.KeyError)) {
				s.Errorf("%s(%q): got %v, want a *release.KeyError", method, key, err)
			}
		}
	}
	if entries := s.history(); len(entries) > 0 {
		s.Errorf("bad input was stored: %v", entries)
	}
}

func cancelled(s *suite) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	for method, err := range s.callAll(ctx, s.key) {
		s.is(method, err, context.Canceled)
	}
	if entries := s.history(); len(entries) > 0 {
		s.Errorf("a cancelled call wrote: %v", entries)
	}
}

// callAll calls each method that takes a key, all of which should fail.
func (s *suite) callAll(ctx context.Context, key release.Key) map[string]error {
	errs := map[string]error{"Delete": s.store.Delete(ctx, key, 1)}
	errs["Create"], errs["Update"] = s.store.Create(ctx, Sample(key, 1)), s.store.Update(ctx, Sample(key, 1))
	_, errs["History"] = s.store.History(ctx, key)
	_, errs["Get"] = s.store.Get(ctx, key, 1)
	_, _, errs["Lock"] = s.store.Lock(ctx, key, "test")
	return errs
}

func damaged(s *suite) {
	s.create(Sample(s.key, 1), Sample(release.Key{Namespace: s.key.Namespace, Name: "sound"}, 1))
	s.cfg.Damage(s.T, s.key, 1)
	_, getErr := s.store.Get(s.Context(), s.key, 1)
	summaries, listErr := s.store.List(s.Context(), storage.Query{Namespace: s.key.Namespace})
	errs := map[string]error{"Get": getErr, "List": listErr}
	if store, ok := s.store.(storage.SummaryStore); ok {
		_, errs["Summaries"] = store.Summaries(s.Context(), s.key)
	}
	for method, err := range errs {
		if corrupt, ok := errors.AsType[*storage.CorruptError](err); !ok || corrupt.Key != s.key || corrupt.Revision != 1 {
			s.Errorf("%s: got %v, want a *storage.CorruptError for %s", method, err, s.key)
		}
	}
	if len(summaries) != 1 || summaries[0].Name != "sound" {
		s.Errorf("List gave %v, want the sound release", summaries)
	}
	if len(s.history()) != 1 {
		s.Error("History hides the damaged record")
	}
	s.must(s.store.Delete(s.Context(), s.key, 1))
	if len(s.history()) != 0 {
		s.Error("the damaged record was not deleted")
	}
}
