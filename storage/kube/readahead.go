package kube

import (
	"context"
	"slices"
	"sync"

	"github.com/fairlead-sdk/fairlead/internal/readahead"
	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// recordID is the key of a record that has been read ahead.
type recordID struct {
	store           *Store
	namespace, name string
}

// listHistory lists a release's records. If ctx asks for it, it fetches the
// deployed ones meanwhile. They come from the server's cache, which is cheap
// but may lag, so only those that have the listed version are kept.
func (s *Store) listHistory(ctx context.Context, key release.Key) ([]storage.Entry, error) {
	namespace, kept := key.Location().Namespace, readahead.From(ctx)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var deployed []kubeobject.Stored
	var fetching sync.WaitGroup
	if kept != nil {
		fetching.Go(func() { // if it fails, Get sends its own request
			deployed, _ = s.objects.GetAll(ctx, namespace, recordSelector(key)+",status=deployed", kubeobject.ReadOptions{NotOlderThan: "0"})
		})
	}
	entries, err := s.entries(ctx, namespace, recordSelector(key), latest)
	if len(entries) == 0 {
		stop()
	}
	fetching.Wait()
	for _, record := range deployed {
		if slices.ContainsFunc(entries, func(e storage.Entry) bool { return e.Version == record.ResourceVersion }) {
			kept.Store(recordID{s, namespace, record.Name}, record)
		}
	}
	return entries, err
}

// getLatest returns a record that has been read ahead, once, or else fetches it.
func (s *Store) getLatest(ctx context.Context, key release.Key, revision int) (kubeobject.Stored, error) {
	if kept := readahead.From(ctx); kept != nil {
		if record, ok := kept.LoadAndDelete(recordID{s, key.Location().Namespace, storedname.Record(key.Name, revision)}); ok {
			return record.(kubeobject.Stored), nil
		}
	}
	return s.getRecord(ctx, key, revision, latest)
}
