package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/helm2"
)

// ErrConflict reports that a release exists in both places with histories that do
// not agree: the name belongs to another release, or both histories gained
// revisions after a conversion.
var ErrConflict = errors.New("the new store holds a different history under this name")

// legacy is a Helm 2 release, as read.
type legacy struct {
	key       release.Key
	records   []helm2.Record     // those that decode, oldest first
	revisions []*release.Release // by the same index
	// current is the index of the first revision whose objects may be live.
	current int
	damage  []error // of older records that do not decode
}

func (l *legacy) newest() *release.Release { return l.revisions[len(l.revisions)-1] }

// refusal is a fault of one release, which need not stop work on the others.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// currentIndex returns the index of the last record that says what is installed.
func currentIndex(records []helm2.Record) int {
	for _, settled := range [][]release.Status{{release.Deployed, release.Uninstalling, release.Uninstalled}, {release.Superseded}} {
		for i, r := range slices.Backward(records) {
			if slices.Contains(settled, r.Status) {
				return i
			}
		}
	}
	return 0
}

// read decodes a release's records. It refuses the release if one that says
// what is installed is damaged.
func (m *Migrator) read(ctx context.Context, records []helm2.Record) (*legacy, error) {
	if slices.ContainsFunc(records, func(r helm2.Record) bool { return r.Kind != records[0].Kind }) {
		return nil, refusal{errors.New("it has records in both ConfigMaps and Secrets: say which kind Tiller uses")}
	}
	l, current := new(legacy), currentIndex(records)
	for i, record := range records {
		r, err := m.from.Get(ctx, record)
		if errors.As(err, new(*storage.CorruptError)) {
			if i >= current {
				return nil, refusal{err}
			}
			l.damage = append(l.damage, err)
			continue
		} else if err != nil {
			return nil, err
		}
		if i == current {
			l.current = len(l.revisions)
		}
		l.records, l.revisions = append(l.records, record), append(l.revisions, r)
	}
	l.key = l.newest().Key
	if err := l.key.Validate(); err != nil {
		return nil, refusal{err}
	}
	return l, nil
}

// progress is how far a release's conversion has come.
type progress struct {
	stored map[int]release.Status // by revision, in the new store
	// complete: the newest Helm 2 revision, which is written last, is or was there.
	complete bool
	// movedOn: the release has since been upgraded, rolled back or uninstalled.
	movedOn bool
}

// compare looks for l in the new store, and refuses it with ErrConflict if
// something else is there.
func (m *Migrator) compare(ctx context.Context, l *legacy) (progress, error) {
	p := progress{stored: map[int]release.Status{}}
	entries, err := m.to.History(ctx, l.key)
	if err != nil || len(entries) == 0 {
		return p, err
	}
	for _, e := range entries {
		p.stored[e.Revision] = e.Status
	}
	last, newest := entries[len(entries)-1], l.newest()
	p.complete = last.Revision >= newest.Revision
	p.movedOn = last.Revision > newest.Revision ||
		p.complete && last.Status != newest.Status && (last.Status == release.Uninstalled || last.Status == release.Uninstalling)

	// The newest revision that both have decides, or else the nearest two.
	old, revision := newest, entries[0].Revision
	if !p.complete {
		old, revision = l.revisions[0], last.Revision
	}
	for _, r := range l.revisions {
		if _, ok := p.stored[r.Revision]; ok {
			old, revision = r, r.Revision
		}
	}
	found, err := m.to.Get(ctx, l.key, revision)
	if errors.As(err, new(*storage.CorruptError)) {
		return p, refusal{err}
	} else if err != nil {
		return p, err
	}
	if !oneHistory(old, found) {
		return p, refusal{fmt.Errorf("%w: see revision %d of release %s", ErrConflict, revision, l.key)}
	}
	return p, nil
}

// oneHistory reports whether two revisions can belong to the same history: every
// upgrade passes on the time of the first install, and comes later.
func oneHistory(a, b *release.Release) bool {
	return a.FirstDeployed.Equal(b.FirstDeployed) && a.LastDeployed.Compare(b.LastDeployed) == cmp.Compare(a.Revision, b.Revision) &&
		(a.Revision != b.Revision || a.Manifest == b.Manifest)
}
