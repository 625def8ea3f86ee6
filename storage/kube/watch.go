package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

var _ storage.Watcher = (*Store)(nil)

// Watch implements [storage.Watcher], with one watch of the records' metadata.
func (s *Store) Watch(ctx context.Context, namespace string, poll time.Duration, handle func(storage.Update)) {
	if handle == nil {
		return
	}
	if err := s.ready(); err != nil {
		handle(storage.Update{Err: err})
		return
	}
	s.objects.API.Follow(ctx, kubeapi.Collection{
		Locate:       func(context.Context) (kubeapi.Resource, error) { return s.objects.Resource(), nil },
		Query:        kubeapi.Query{Namespace: namespace, Selector: "owner=helm", MetadataOnly: true},
		PollInterval: poll,
	}, &recordFollower{api: s.objects.API, handle: handle})
}

// recordFollower groups records by release.
type recordFollower struct {
	api       *kubeapi.Client
	handle    func(storage.Update)
	histories map[release.Key][]storage.Entry // a slice is replaced, never changed
	unsent    map[release.Key][]storage.Entry // what the last list has changed
}

func (f *recordFollower) entry(m kubeapi.Metadata) (storage.Entry, bool) {
	return entryOf(kubeobject.Metadata{Name: m.Name, Namespace: m.Namespace, ResourceVersion: m.ResourceVersion,
		CreationTimestamp: m.CreationTimestamp, Labels: m.Labels}, f.api.ServerTime())
}

func (f *recordFollower) Listed(objects []kubeapi.Metadata) {
	listed := map[release.Key][]storage.Entry{}
	for _, m := range objects {
		if e, ok := f.entry(m); ok {
			listed[e.Key] = append(listed[e.Key], e)
		}
	}
	f.unsent = map[release.Key][]storage.Entry{}
	for key := range f.histories {
		if listed[key] == nil {
			f.unsent[key] = nil
		}
	}
	for key, entries := range listed {
		slices.SortFunc(entries, byRevision)
		if !slices.EqualFunc(entries, f.histories[key], func(a, b storage.Entry) bool { return a.Version == b.Version }) {
			f.unsent[key] = entries
		}
	}
	f.histories = listed
}

func (f *recordFollower) Changed(m kubeapi.Metadata, event kubeapi.WatchEvent) {
	e, ok := f.entry(m)
	if !ok {
		return
	}
	entries := slices.DeleteFunc(slices.Clone(f.histories[e.Key]), func(old storage.Entry) bool { return old.Revision == e.Revision })
	if !event.Deleted() {
		entries = append(entries, e)
		slices.SortFunc(entries, byRevision)
	}
	if f.histories[e.Key] = entries; len(entries) == 0 {
		delete(f.histories, e.Key)
	}
	f.handle(storage.Update{Histories: map[release.Key][]storage.Entry{e.Key: entries}, Current: true})
}

// StateChanged follows every list, and so sends what that has changed.
func (f *recordFollower) StateChanged(state kubeapi.FollowState, err error) {
	if err != nil {
		err = fmt.Errorf("listing releases: %w", err)
	}
	f.handle(storage.Update{Histories: f.unsent, Current: state == kubeapi.Current, Err: err})
	f.unsent = nil
}

func byRevision(a, b storage.Entry) int { return cmp.Compare(a.Revision, b.Revision) }
