package action

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

const (
	// pendingMark begins the description of our pending records. It stands there
	// because Helm drops annotations and unknown fields, and copies labels on.
	pendingMark = "fairlead: "
	// abandonedAfter is the age at which Helm's pending record counts as dead.
	abandonedAfter = time.Hour
	// recordReaders bounds the records that are held undecoded at once.
	recordReaders = 4
)

// history is a release's revisions at one moment.
type history struct {
	key     release.Key
	entries []storage.Entry // oldest first
	// owning are the revisions whose objects may be live, oldest first: the
	// newest deployed or uninstalled one and all after it, or else all.
	owning []*release.Release
	// strays are older revisions that nobody pruned after: failed attempts that
	// Helm went past, and any that is still pending or deployed.
	strays   []*release.Release
	warnings []string
}

// mark identifies the state of one stored revision.
type mark struct {
	Revision int            `json:"revision"`
	Status   release.Status `json:"status"`
	Version  string         `json:"version"`
}

func marks(entries []storage.Entry) []mark {
	out := make([]mark, len(entries))
	for i, e := range entries {
		out[i] = mark{e.Revision, e.Status, e.Version}
	}
	return out
}

func unsuccessful(s release.Status) bool { return s == release.Failed || s.IsPending() }

func (c *Client) readHistory(ctx context.Context, key release.Key) (*history, error) {
	for tries := 1; ; tries++ {
		entries, err := c.store.History(ctx, key)
		if err != nil {
			return nil, err
		}
		h := &history{key: key, entries: entries}
		err = c.readOwning(ctx, h)
		// A record that has gone was pruned by a run that finished meanwhile.
		if !errors.Is(err, storage.ErrNotFound) || tries == 5 {
			return h, err
		}
	}
}

func (c *Client) readOwning(ctx context.Context, h *history) (err error) {
	first := 0
	for i, e := range h.entries {
		if e.Status == release.Deployed || e.Status == release.Uninstalled {
			first = i
		}
	}
	if h.owning, err = c.readRecords(ctx, h, h.entries[first:]); err != nil {
		return err
	}
	tail := first
	if d := h.deployed(); d != nil && d.Inputs.Source == "" {
		for tail > 0 && unsuccessful(h.entries[tail-1].Status) {
			tail--
		}
	}
	open := slices.DeleteFunc(slices.Clone(h.entries[:tail]), func(e storage.Entry) bool { return e.Status != release.Deployed && !e.Status.IsPending() })
	h.strays, err = c.readRecords(ctx, h, append(open, h.entries[tail:first]...))
	return err
}

// readRecords passes over an undecodable record with a warning, unless it is
// the deployed one, without which nobody can tell what the release owns.
func (c *Client) readRecords(ctx context.Context, h *history, entries []storage.Entry) ([]*release.Release, error) {
	records, damage := make([]*release.Release, len(entries)), make([]error, len(entries))
	err := parallel.Each(ctx, len(entries), recordReaders, func(i int) (err error) {
		records[i], err = c.store.Get(ctx, h.key, entries[i].Revision)
		if corrupt := new(*storage.CorruptError); errors.As(err, corrupt) {
			if entries[i].Status == release.Deployed {
				return fmt.Errorf("%w; restore this record, or delete it to go on from the revision before", err)
			}
			records[i], damage[i], err = nil, err, nil
		}
		return err
	})
	for _, d := range damage {
		if d != nil {
			h.warnings = append(h.warnings, fmt.Sprintf("%v; objects that only this revision names cannot be pruned", d))
		}
	}
	return slices.DeleteFunc(records, func(r *release.Release) bool { return r == nil }), err
}

// last returns the newest entry, which is zero if there is none.
func (h *history) last() storage.Entry {
	if len(h.entries) == 0 {
		return storage.Entry{}
	}
	return h.entries[len(h.entries)-1]
}

// latest returns the newest readable record, or nil.
func (h *history) latest() *release.Release {
	if len(h.owning) == 0 {
		return nil
	}
	return h.owning[len(h.owning)-1]
}

// deployed returns the newest deployed record, or nil.
func (h *history) deployed() *release.Release {
	if len(h.owning) > 0 && h.owning[0].Status == release.Deployed {
		return h.owning[0]
	}
	return nil
}

// base returns the record that values and labels are inherited from, or nil.
func (h *history) base() *release.Release {
	if d := h.deployed(); d != nil {
		return d
	}
	return h.latest()
}

// loaded returns a revision's record if it has been read.
func (h *history) loaded(revision int) *release.Release {
	for _, r := range slices.Concat(h.owning, h.strays) {
		if r.Revision == revision {
			return r
		}
	}
	return nil
}

// installed reports whether a revision has succeeded since the last uninstall.
func (h *history) installed() bool {
	for _, e := range slices.Backward(h.entries) {
		switch e.Status {
		case release.Deployed, release.Superseded:
			return true
		case release.Uninstalled, release.Uninstalling:
			return false
		}
	}
	return false
}

// current returns the deployed record if nothing has been tried since, or nil.
func (h *history) current() *release.Release {
	if h.last().Status != release.Deployed {
		return nil
	}
	return h.deployed()
}

// tidy reports whether no record is pending, and at most one deployed.
func (h *history) tidy() bool {
	deployed := 0
	for _, e := range h.entries {
		if e.Status == release.Deployed {
			deployed++
		}
		if e.Status.IsPending() || deployed > 1 {
			return false
		}
	}
	return true
}

// foreignPending returns a revision that Helm may still be working on.
func (h *history) foreignPending() (storage.Entry, bool) {
	for _, e := range h.entries {
		if !e.Status.IsPending() || e.Age >= abandonedAfter || e.Revision != h.last().Revision && !h.reused(e) {
			continue
		}
		if r := h.loaded(e.Revision); r == nil || !strings.HasPrefix(r.Description, pendingMark) {
			return e, true
		}
	}
	return storage.Entry{}, false
}

// reused reports whether a pending revision below the last was created out of
// turn, by a Helm whose number was pruned while it rendered. The other way to
// get one is a rollback past a dead Helm. Ages are in whole seconds.
func (h *history) reused(e storage.Entry) bool {
	rolledBack := slices.ContainsFunc(h.owning, func(r *release.Release) bool { return strings.HasPrefix(r.Description, "Rollback") })
	return e.Age < h.last().Age-time.Second || !rolledBack && e.Age < 30*time.Second
}

var failureDescription = regexp.MustCompile(`^(Release|Upgrade|Rollback) "[^"]*" failed`)

// lastGood returns the newest revision below before that succeeded, or nil.
func (c *Client) lastGood(ctx context.Context, h *history, before int) (*release.Release, error) {
	for _, e := range slices.Backward(h.entries) {
		if e.Revision >= before || e.Status != release.Deployed && e.Status != release.Superseded {
			continue
		}
		r, err := c.readRevision(ctx, h, e.Revision)
		// When a rollback fails, Helm marks even a failed revision superseded.
		if err != nil || !failureDescription.MatchString(r.Description) {
			return r, err
		}
	}
	return nil, nil
}

// readRevision returns any revision of h, reading it if need be.
func (c *Client) readRevision(ctx context.Context, h *history, revision int) (*release.Release, error) {
	if r := h.loaded(revision); r != nil {
		return r, nil
	}
	r, err := c.store.Get(ctx, h.key, revision)
	if errors.Is(err, storage.ErrNotFound) {
		return nil, fmt.Errorf("revision %d of release %s: %w", revision, h.key, ErrNotFound)
	}
	return r, err
}
