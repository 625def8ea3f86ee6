package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// List implements [storage.Store]. It lists metadata, then fetches only the
// newest record of each selected release.
func (s *Store) List(ctx context.Context, q storage.Query) ([]release.Summary, error) {
	if err := s.ready(); err != nil {
		return nil, err
	}
	// For an exact listing, many servers read every record from etcd. So the
	// fetching starts meanwhile, from what the server's cache lists.
	var entries []storage.Entry
	var err error
	var exact sync.WaitGroup
	defer exact.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	exact.Go(func() { entries, err = s.entries(ctx, q.Namespace, "owner=helm", latest) })
	l := listing{Store: s, query: q}
	if cached, err := s.entries(ctx, q.Namespace, "owner=helm", "0"); err == nil {
		_, _ = l.summarizeAll(ctx, cached) // whatever fails is tried again below
	}
	if exact.Wait(); err != nil {
		return nil, fmt.Errorf("listing releases: %w", err)
	}
	return l.summarizeAll(ctx, entries)
}

// listing is one call of List.
type listing struct {
	*Store
	query storage.Query
	read  sync.Map // a recordVersion to its release.Summary
}

type recordVersion struct {
	key      release.Key
	revision int
	version  string
}

func (l *listing) summarizeAll(ctx context.Context, entries []storage.Entry) ([]release.Summary, error) {
	entries, err := l.query.Select(entries)
	if err != nil {
		return nil, err
	}
	summaries := make([]release.Summary, len(entries))
	errs := make([]error, len(entries))
	fetching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err = parallel.Each(fetching, len(entries), transfers, func(i int) error {
		summaries[i], errs[i] = l.summarize(fetching, entries[i])
		if errs[i] != nil && !errors.Is(errs[i], storage.ErrNotFound) && !errors.As(errs[i], new(*storage.CorruptError)) {
			stop(errs[i])
		}
		return nil
	})
	if err = cmp.Or(context.Cause(fetching), err); err != nil {
		return nil, err
	}
	for i := range entries {
		for errors.Is(errs[i], storage.ErrNotFound) {
			summaries[i], errs[i] = l.summarizeInstead(ctx, &entries[i])
		}
		if errs[i] != nil && !errors.As(errs[i], new(*storage.CorruptError)) {
			return nil, errs[i]
		}
	}
	return slices.DeleteFunc(summaries, func(s release.Summary) bool { return s.Name == "" }), errors.Join(errs...)
}

// summarizeInstead replaces an entry that was deleted since it was listed. It
// returns the zero Summary if the release has left the selection.
func (l *listing) summarizeInstead(ctx context.Context, gone *storage.Entry) (release.Summary, error) {
	left, err := l.entries(ctx, gone.Key.Namespace, recordSelector(gone.Key), latest)
	if err == nil {
		left, err = l.query.Select(slices.DeleteFunc(left, func(e storage.Entry) bool { return e.Version == gone.Version }))
	}
	if err != nil || len(left) == 0 {
		return release.Summary{}, err
	}
	*gone = left[0]
	return l.summarize(ctx, left[0])
}

func (l *listing) summarize(ctx context.Context, e storage.Entry) (release.Summary, error) {
	id := recordVersion{e.Key, e.Revision, e.Version}
	if known, ok := l.read.Load(id); ok {
		return known.(release.Summary), nil
	}
	record, err := l.getRecord(ctx, e.Key, e.Revision, e.Version)
	if err != nil {
		return release.Summary{}, err
	}
	summary, err := l.summaryOf(e, record)
	if err == nil {
		l.read.Store(id, summary)
	}
	return summary, err
}

func (s *Store) summaryOf(e storage.Entry, record kubeobject.Stored) (summary release.Summary, err error) {
	payload, err := record.Bytes(kubeobject.Record)
	if err == nil {
		summary, err = s.codec.Summarize(bytes.NewReader(payload))
	}
	if err != nil {
		return release.Summary{}, &storage.CorruptError{Key: e.Key, Revision: e.Revision, Err: err}
	}
	return e.Describe(summary), nil
}

// Summaries implements [storage.SummaryStore], in one request.
func (s *Store) Summaries(ctx context.Context, key release.Key) ([]release.Summary, error) {
	if err := cmp.Or(s.ready(), key.Validate()); err != nil {
		return nil, err
	}
	records, err := s.objects.GetAll(ctx, key.Location().Namespace, recordSelector(key), kubeobject.ReadOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the history of release %s: %w", key, err)
	}
	summaries := make([]release.Summary, len(records))
	err = parallel.Each(ctx, len(records), runtime.GOMAXPROCS(0), func(i int) (err error) {
		if e, ok := entryOf(records[i].Metadata, time.Time{}); ok {
			summaries[i], err = s.summaryOf(e, records[i])
		}
		return err
	})
	slices.SortFunc(summaries, func(a, b release.Summary) int { return cmp.Compare(a.Revision, b.Revision) })
	return slices.DeleteFunc(summaries, func(s release.Summary) bool { return s.Name == "" }), err
}
