package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// entries lists records by their metadata.
func (s *Store) entries(ctx context.Context, namespace, selector string) ([]storage.Entry, error) {
	items, now, err := s.objects.List(ctx, namespace, selector)
	var entries []storage.Entry
	for _, m := range items {
		name := m.Labels["name"]
		revision, ok := revisionOf(m.Name, name)
		if !ok {
			continue // a copy under another name, such as a backup
		}
		entries = append(entries, storage.Entry{
			Key: release.Key{Namespace: m.Namespace, Name: name}, Revision: revision,
			Status: release.Status(m.Labels["status"]), Labels: userLabels(m.Labels),
			Age: max(0, now.Sub(m.CreationTimestamp)), Version: m.ResourceVersion,
		})
	}
	return entries, err
}

// revisionOf reverses recordName.
func revisionOf(object, name string) (int, bool) {
	start := min(len(recordName(name, 0))-1, len(object))
	revision, err := strconv.Atoi(object[start:])
	return revision, err == nil && object == recordName(name, revision)
}

// History implements [storage.Store], in one request.
func (s *Store) History(ctx context.Context, key release.Key) ([]storage.Entry, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	entries, err := s.entries(ctx, key.Namespace, recordSelector(key))
	if err != nil {
		return nil, fmt.Errorf("reading the history of release %s: %w", key, err)
	}
	slices.SortFunc(entries, func(a, b storage.Entry) int { return cmp.Compare(a.Revision, b.Revision) })
	return entries, nil
}

// Get implements [storage.Store].
func (s *Store) Get(ctx context.Context, key release.Key, revision int) (*release.Release, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	head, names, err := s.getHead(ctx, key, revision)
	if err != nil || len(names) == 0 {
		return head, err
	}
	parts, err := s.getParts(ctx, key, names)
	if err != nil {
		return nil, failure("reading", key, revision, err)
	}
	r, err := s.codec.Join(head, parts)
	if errors.Is(err, release.ErrIncomplete) {
		// A revision that was deleted meanwhile is not a damaged one.
		if _, err := s.getRecord(ctx, key, revision); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, &storage.CorruptError{Key: key, Revision: revision, Err: err}
	}
	return r, nil
}

func (s *Store) getRecord(ctx context.Context, key release.Key, revision int) (kubeobject.Stored, error) {
	record, err := s.objects.Get(ctx, key.Namespace, recordName(key.Name, revision), false)
	if apierrors.IsNotFound(err) {
		err = storage.ErrNotFound
	}
	return record, failure("reading", key, revision, err)
}

// getHead returns a record without its parts, and their names.
func (s *Store) getHead(ctx context.Context, key release.Key, revision int) (*release.Release, []string, error) {
	record, err := s.getRecord(ctx, key, revision)
	if err != nil {
		return nil, nil, err
	}
	var head *release.Release
	var names []string
	payload, err := record.Bytes(kubeobject.Record)
	if err == nil {
		head, err = s.codec.Decode(payload)
	}
	if err == nil {
		names, err = s.codec.PartNames(head)
	}
	if err != nil {
		return nil, nil, &storage.CorruptError{Key: key, Revision: revision, Err: err}
	}
	// Where the record is counts, so that one restored to another namespace
	// is never written back to, or acted on in, the namespace it came from.
	head.Key, head.Revision, head.Labels = key, revision, userLabels(record.Labels)
	return head, names, nil
}

// List implements [storage.Store]. It lists metadata, then fetches only the
// newest record of each selected release, and unpacks only its beginning.
func (s *Store) List(ctx context.Context, q storage.Query) ([]release.Summary, error) {
	entries, err := s.entries(ctx, q.Namespace, "owner=helm")
	if err != nil {
		return nil, fmt.Errorf("listing releases: %w", err)
	}
	if entries, err = q.Select(entries); err != nil {
		return nil, err
	}
	summaries := make([]release.Summary, len(entries))
	corrupt := make([]error, len(entries))
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err = parallel.Each(ctx, len(entries), transfers, func(i int) error {
		summary, err := s.summarize(ctx, q, entries[i])
		if errors.As(err, new(*storage.CorruptError)) {
			corrupt[i] = err
			return nil
		}
		if summaries[i] = summary; err != nil {
			stop(err)
		}
		return err
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return slices.DeleteFunc(summaries, func(s release.Summary) bool { return s.Name == "" }), errors.Join(corrupt...)
}

// summarize returns the zero Summary if the release has left the selection.
func (s *Store) summarize(ctx context.Context, q storage.Query, e storage.Entry) (release.Summary, error) {
	record, err := s.getRecord(ctx, e.Key, e.Revision)
	if errors.Is(err, storage.ErrNotFound) { // deleted since it was listed
		left, err := s.entries(ctx, e.Key.Namespace, recordSelector(e.Key))
		if err == nil {
			left, err = q.Select(slices.DeleteFunc(left, func(l storage.Entry) bool { return l.Revision == e.Revision }))
		}
		if err != nil || len(left) == 0 {
			return release.Summary{}, err
		}
		return s.summarize(ctx, q, left[0])
	}
	if err != nil {
		return release.Summary{}, err
	}
	var summary release.Summary
	payload, err := record.Open(kubeobject.Record)
	if err == nil {
		summary, err = s.codec.Summarize(payload)
	}
	if err != nil {
		return release.Summary{}, &storage.CorruptError{Key: e.Key, Revision: e.Revision, Err: err}
	}
	return e.Describe(summary), nil
}
