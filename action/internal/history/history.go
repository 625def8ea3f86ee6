// Package history classifies a release's revisions, takes its lock, and writes
// its records in an order that survives a crash: a record names an object
// before it is written, and until after it is deleted.
package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/readahead"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// Readers bounds the records that are held undecoded at once.
const Readers = 4

// Reader is the part of a [storage.Store] that cannot write.
type Reader interface {
	History(ctx context.Context, key release.Key) ([]storage.Entry, error)
	Get(ctx context.Context, key release.Key, revision int) (*release.Release, error)
}

// History is a release's revisions at one moment. It is not changed once read.
type History struct {
	Key     release.Key
	Entries []storage.Entry // oldest first
	// Owning are the revisions whose objects may be live, oldest first: the
	// newest deployed or uninstalled one and all after it, or else all.
	Owning []*release.Release
	// Unpruned are older revisions that nobody pruned after: failed attempts
	// that Helm or a rollback went past, and any that is still pending or deployed.
	Unpruned []*release.Release
	Warnings []string

	store Reader
}

// Read reads a release's history, and the records that may own objects.
// If listed has entries, they stand for the history unless one of them is gone.
func Read(ctx context.Context, store Reader, key release.Key, listed []storage.Entry) (*History, error) {
	if len(listed) > 0 {
		h := &History{Key: key, Entries: listed, store: store}
		if err := h.readRecords(ctx); !errors.Is(err, storage.ErrNotFound) {
			return h, err
		}
	}
	const tries = 5
	for try := 1; ; try++ {
		ctx := readahead.With(ctx)
		entries, err := store.History(ctx, key)
		if err != nil {
			return nil, err
		}
		h := &History{Key: key, Entries: entries, store: store}
		// A record that has gone was pruned by a run that finished meanwhile.
		if err = h.readRecords(ctx); !errors.Is(err, storage.ErrNotFound) || try == tries {
			return h, err
		}
	}
}

func (h *History) readRecords(ctx context.Context) (err error) {
	first := 0
	for i, e := range h.Entries {
		if e.Status == release.Deployed || e.Status == release.Uninstalled {
			first = i
		}
	}
	if h.Owning, err = h.read(ctx, h.Entries[first:]); err != nil {
		return err
	}
	// Helm prunes nothing that a failed attempt left, and an automatic rollback
	// only what its own attempt created.
	failed := first
	if d := h.Deployed(); d != nil && (d.Inputs.Source == "" || d.RollbackRevision > 0) {
		for failed > 0 && Unsuccessful(h.Entries[failed-1].Status) {
			failed--
		}
	}
	open := slices.DeleteFunc(slices.Clone(h.Entries[:failed]), func(e storage.Entry) bool { return e.Status != release.Deployed && !e.Status.IsPending() })
	h.Unpruned, err = h.read(ctx, append(open, h.Entries[failed:first]...))
	return err
}

// read passes over an undecodable record with a warning, unless it is the
// deployed one, without which nobody can tell what the release owns.
func (h *History) read(ctx context.Context, entries []storage.Entry) ([]*release.Release, error) {
	records, damage := make([]*release.Release, len(entries)), make([]error, len(entries))
	err := parallel.Each(ctx, len(entries), Readers, func(i int) (err error) {
		records[i], err = h.store.Get(ctx, h.Key, entries[i].Revision)
		if errors.As(err, new(*storage.CorruptError)) {
			if entries[i].Status == release.Deployed {
				return fmt.Errorf("%w; restore this record, or delete it to continue from the previous revision", err)
			}
			records[i], damage[i], err = nil, err, nil
		}
		return err
	})
	for _, d := range damage {
		if d != nil {
			h.Warnings = append(h.Warnings, fmt.Sprintf("%v; objects that are listed only in this revision cannot be pruned", d))
		}
	}
	return slices.DeleteFunc(records, func(r *release.Release) bool { return r == nil }), err
}

// As returns the history as that of the release key, whatever its records say.
func (h *History) As(key release.Key) *History {
	rekey := func(records []*release.Release) []*release.Release {
		out := make([]*release.Release, len(records))
		for i, r := range records {
			out[i] = withKey(r, key)
		}
		return out
	}
	return &History{Key: key, Entries: h.Entries, Owning: rekey(h.Owning), Unpruned: rekey(h.Unpruned), Warnings: h.Warnings, store: h.store}
}

func withKey(r *release.Release, key release.Key) *release.Release {
	if r.Key != key {
		r = Copy(r)
		r.Key = key
	}
	return r
}

// Copy copies the parts of a record that an operation changes.
func Copy(r *release.Release) *release.Release {
	c := *r
	c.Hooks, c.Labels = slices.Clone(r.Hooks), maps.Clone(r.Labels)
	c.Annotations, c.OwnerReferences = maps.Clone(r.Annotations), slices.Clone(r.OwnerReferences)
	return &c
}

// Objects parses a record's manifest, except for the documents in known.
func Objects(r *release.Release, known []render.Object) ([]render.Object, error) {
	objects, err := render.ParseManifest(r.Manifest, known)
	if err != nil {
		return nil, fmt.Errorf("the manifest of revision %d of %s: %w", r.Revision, r.Key, err)
	}
	return objects, nil
}

// Unsuccessful reports whether a revision has failed, or has yet to succeed.
func Unsuccessful(s release.Status) bool { return s == release.Failed || s.IsPending() }

// Last returns the newest entry, which is zero if there is none.
func (h *History) Last() storage.Entry { return last(h.Entries) }

func last(entries []storage.Entry) storage.Entry {
	if len(entries) == 0 {
		return storage.Entry{}
	}
	return entries[len(entries)-1]
}

// Latest returns the newest readable record, or nil.
func (h *History) Latest() *release.Release {
	if len(h.Owning) == 0 {
		return nil
	}
	return h.Owning[len(h.Owning)-1]
}

// Deployed returns the newest deployed record, or nil.
func (h *History) Deployed() *release.Release {
	if len(h.Owning) > 0 && h.Owning[0].Status == release.Deployed {
		return h.Owning[0]
	}
	return nil
}

// Base returns the record that values and labels are inherited from, or nil.
func (h *History) Base() *release.Release {
	if d := h.Deployed(); d != nil {
		return d
	}
	return h.Latest()
}

// Current returns the deployed record if nothing has been tried since, or nil.
func (h *History) Current() *release.Release {
	if h.Last().Status != release.Deployed {
		return nil
	}
	return h.Deployed()
}

// Records returns all records that have been read, oldest first.
func (h *History) Records() []*release.Release { return slices.Concat(h.Unpruned, h.Owning) }

// Loaded returns a revision's record if it has been read, or nil.
func (h *History) Loaded(revision int) *release.Release {
	for _, r := range h.Records() {
		if r.Revision == revision {
			return r
		}
	}
	return nil
}

// Revision returns any revision's record, reading it if need be.
func (h *History) Revision(ctx context.Context, revision int) (*release.Release, error) {
	if r := h.Loaded(revision); r != nil {
		return r, nil
	}
	r, err := h.store.Get(ctx, h.Key, revision)
	if errors.Is(err, storage.ErrNotFound) {
		return nil, fmt.Errorf("revision %d of release %s: %w", revision, h.Key, storage.ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	return withKey(r, h.Key), nil
}

// Installed reports whether a revision has succeeded since the last uninstall.
func (h *History) Installed() bool {
	for _, e := range slices.Backward(h.Entries) {
		switch e.Status {
		case release.Deployed, release.Superseded:
			return true
		case release.Uninstalled, release.Uninstalling:
			return false
		}
	}
	return false
}

// Consistent reports whether no record is pending, and at most one deployed.
func (h *History) Consistent() bool {
	deployed := 0
	for _, e := range h.Entries {
		if e.Status == release.Deployed {
			deployed++
		}
		if e.Status.IsPending() || deployed > 1 {
			return false
		}
	}
	return true
}

// failure matches the description of a failed revision, which outlasts its
// status: an uninstall or a failed Helm rollback goes on to mark it superseded.
var failure = regexp.MustCompile(`^(Release|Upgrade|Rollback) "[^"]*" failed`)

// LastGood returns the newest revision below before that succeeded, or nil.
func (h *History) LastGood(ctx context.Context, before int) (*release.Release, error) {
	for _, e := range slices.Backward(h.Entries) {
		if e.Revision >= before || e.Status != release.Deployed && e.Status != release.Superseded {
			continue
		}
		if r, err := h.Revision(ctx, e.Revision); err != nil || !failure.MatchString(r.Description) {
			return r, err
		}
	}
	return nil, nil
}

// Version identifies the state of one stored revision.
type Version struct {
	Revision int            `json:"revision"`
	Status   release.Status `json:"status"`
	Version  string         `json:"version"`
}

// Versions identifies the state of the whole history.
func (h *History) Versions() []Version { return VersionsOf(h.Entries) }

// VersionsOf identifies the state of each entry.
func VersionsOf(entries []storage.Entry) []Version {
	out := make([]Version, len(entries))
	for i, e := range entries {
		out[i] = Version{e.Revision, e.Status, e.Version}
	}
	return out
}

// HasChanged reports whether the stored history may differ from h.
func (h *History) HasChanged(ctx context.Context) bool {
	entries, err := h.store.History(ctx, h.Key)
	if err != nil {
		return ctx.Err() == nil
	}
	return !slices.Equal(VersionsOf(entries), h.Versions())
}
