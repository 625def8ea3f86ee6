package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// latest, as the version to read, rules out an answer from a cache that lags.
const latest = ""

// entries lists records by their metadata.
func (s *Store) entries(ctx context.Context, namespace, selector, version string) ([]storage.Entry, error) {
	items, now, err := s.objects.List(ctx, namespace, selector, kubeobject.ReadOptions{NotOlderThan: version})
	var entries []storage.Entry
	for _, m := range items {
		if e, ok := entryOf(m, now); ok {
			entries = append(entries, e)
		}
	}
	return entries, err
}

// entryOf is not ok for a copy of a record under another name, such as a backup.
func entryOf(m kubeobject.Metadata, now time.Time) (e storage.Entry, ok bool) {
	name := m.Labels["name"]
	revision, ok := revisionOf(m.Name, name)
	return storage.Entry{
		Key: release.Key{Namespace: m.Namespace, Name: name}, Revision: revision,
		Status: release.Status(m.Labels["status"]), Labels: userLabels(m.Labels),
		Age: max(0, now.Sub(m.CreationTimestamp)), Version: m.ResourceVersion,
	}, ok
}

// revisionOf reverses [storedname.Record].
func revisionOf(object, name string) (int, bool) {
	start := min(len(storedname.Record(name, 0))-1, len(object))
	revision, err := strconv.Atoi(object[start:])
	return revision, err == nil && object == storedname.Record(name, revision)
}

// History implements [storage.Store], in one request.
func (s *Store) History(ctx context.Context, key release.Key) ([]storage.Entry, error) {
	if err := s.ready(); err != nil {
		return nil, err
	}
	if err := key.Validate(); err != nil {
		return nil, err
	}
	entries, err := s.listHistory(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("reading the history of release %s: %w", key, err)
	}
	slices.SortFunc(entries, byRevision)
	return entries, nil
}

// Get implements [storage.Store].
func (s *Store) Get(ctx context.Context, key release.Key, revision int) (*release.Release, error) {
	if err := s.ready(); err != nil {
		return nil, err
	}
	if err := key.Validate(); err != nil {
		return nil, err
	}
	head, names, err := s.getHead(ctx, key, revision)
	if err != nil || len(names) == 0 {
		return head, err
	}
	head, names, err = s.codec.DeferSubcharts(head, func(ctx context.Context, names []string) ([]release.Part, error) { return s.getParts(ctx, key, names) })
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
		if _, err := s.getRecord(ctx, key, revision, latest); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, &storage.CorruptError{Key: key, Revision: revision, Err: err}
	}
	return r, nil
}

func (s *Store) getRecord(ctx context.Context, key release.Key, revision int, version string) (kubeobject.Stored, error) {
	record, err := s.objects.Get(ctx, key.Location().Namespace, storedname.Record(key.Name, revision), kubeobject.ReadOptions{NotOlderThan: version})
	if apierrors.IsNotFound(err) {
		err = storage.ErrNotFound
	}
	return record, failure("reading", key, revision, err)
}

// getHead returns a record without its parts, and their names.
func (s *Store) getHead(ctx context.Context, key release.Key, revision int) (*release.Release, []string, error) {
	record, err := s.getLatest(ctx, key, revision)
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
	head.Key, head.Revision, head.Labels = head.FoundAt(key), revision, userLabels(record.Labels)
	head.OwnerReferences = record.OwnerReferences
	return head, names, nil
}
