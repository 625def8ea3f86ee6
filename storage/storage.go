// Package storage keeps release records, and lets only one writer at a time
// change a release.
//
// It defines [Store] and holds the in-memory one. Packages kube and postgres
// share their records with Helm, and package storagetest checks a store of your
// own.
package storage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-sdk/fairlead/release"
)

// Store keeps the revisions of releases. Its methods are safe to call
// concurrently, and neither change nor keep the records that they are given.
// Writes to a release belong under its lock.
//
// Records and locks are kept at [release.Key.Location]. Get and List return the
// key that the record states, as [release.Key.FoundAt] gives it, which may have
// another Namespace than the key that was asked for.
type Store interface {
	// History lists a release's revisions, oldest first, without reading their
	// bodies. It is empty, with no error, if there is no such release.
	History(ctx context.Context, key release.Key) ([]Entry, error)

	// Get reads one revision. It fails with ErrNotFound or a *CorruptError.
	// A pending or failed revision may be [release.Release.Incomplete].
	Get(ctx context.Context, key release.Key, revision int) (*release.Release, error)

	// List returns the newest revision of each release that q selects, ordered
	// by location. If some cannot be decoded, it returns the others and an
	// error that joins a *CorruptError for each.
	List(ctx context.Context, q Query) ([]release.Summary, error)

	// Create adds a revision, or fails with ErrExists. It refuses an incomplete
	// record with [release.ErrIncomplete]. A store that cannot keep owner
	// references refuses a record that has some with ErrInvalid.
	Create(ctx context.Context, r *release.Release) error

	// Update replaces a revision, labels included, or fails with ErrNotFound.
	Update(ctx context.Context, r *release.Release) error

	// Delete removes a revision. It is not an error if it is already gone.
	Delete(ctx context.Context, key release.Key, revision int) error

	// Lock waits until the caller is the release's only writer. If ctx ends
	// first, the error is a *BusyError that names the holder. If nobody holds
	// the lock and none can be stored, it wraps ErrNoNamespace or ErrLockRefused.
	//
	// Do all writes under held. It carries ctx's values but outlives it, so that
	// a cancelled run can still record its outcome. It ends when unlock is
	// called, or with ErrLockLost as its cause if the lock is lost. unlock stops
	// all background work before it returns, and may be called more than once.
	//
	// While the stores of this module cannot renew a lock, the writes that this
	// module makes under held pause. The lock counts as lost once a pause has
	// lasted for the time that ctx had left, or five minutes without a deadline.
	Lock(ctx context.Context, key release.Key, holder string) (held context.Context, unlock func(context.Context) error, err error)
}

// SummaryStore is a [Store] that can summarize a release's revisions faster than
// it can Get them all.
type SummaryStore interface {
	// Summaries returns every revision, oldest first, or none if there is no such
	// release. It treats undecodable records as List does.
	Summaries(ctx context.Context, key release.Key) ([]release.Summary, error)
}

type lockLabelsKey struct{}

// WithLockLabels returns a context that makes Store.Lock put the release's
// labels on the lock, since a policy may demand them of every Secret.
func WithLockLabels(ctx context.Context, labels map[string]string) context.Context {
	return context.WithValue(ctx, lockLabelsKey{}, maps.Clone(labels))
}

// LockLabels returns the labels that WithLockLabels put into ctx. It is for
// implementing Store.Lock.
func LockLabels(ctx context.Context) map[string]string {
	labels, _ := ctx.Value(lockLabelsKey{}).(map[string]string)
	return maps.Clone(labels)
}

// Entry is what a store knows of a revision without reading its body.
type Entry struct {
	Key      release.Key // the location: the release's own namespace is in the body
	Revision int
	Status   release.Status
	Labels   map[string]string // the user's
	// Age is the time since the record was created, by the server's clock.
	Age time.Duration
	// Version changes with every write that changes the record.
	Version string
}

// Describe returns s with the entry's location, revision and labels, which
// [release.Codec.Summarize] leaves out.
func (e Entry) Describe(s release.Summary) release.Summary {
	s.Key, s.Revision, s.Labels = s.FoundAt(e.Key), e.Revision, e.Labels
	return s
}

// Query selects releases by their newest revision. The zero value selects all.
type Query struct {
	// Namespace is the namespace that holds the records, or "" for all.
	Namespace string
	// Selector is a Kubernetes label selector. Besides the user's labels it
	// sees name, owner, status and version.
	Selector string
	// Match, if set, must accept the entry too. It may see an entry twice.
	Match func(Entry) bool
}

// Select returns the newest of each release's entries if q selects it, in the
// order of Store.List. It is for implementing that method.
func (q Query) Select(entries []Entry) ([]Entry, error) {
	selector, err := labels.Parse(q.Selector)
	if err != nil {
		return nil, fmt.Errorf("label selector %q: %w", q.Selector, err)
	}
	newest := slices.SortedFunc(slices.Values(entries), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Key.Namespace, b.Key.Namespace), cmp.Compare(a.Key.Name, b.Key.Name), cmp.Compare(b.Revision, a.Revision))
	})
	newest = slices.CompactFunc(newest, func(a, b Entry) bool { return a.Key == b.Key })
	return slices.DeleteFunc(newest, func(e Entry) bool {
		all := labels.Set{"name": e.Key.Name, "owner": "helm", "status": string(e.Status), "version": strconv.Itoa(e.Revision)}
		maps.Copy(all, e.Labels)
		return q.Namespace != "" && q.Namespace != e.Key.Namespace || !selector.Matches(all) || q.Match != nil && !q.Match(e)
	}), nil
}

// LockTimings tunes a lock that expires when its holder dies. A zero field
// takes its default. Heartbeat < Grace < Expiry must hold.
type LockTimings struct {
	// Heartbeat is how often the holder renews the lock. Default 2 s.
	Heartbeat time.Duration
	// Grace is how long the holder continues after sending its last successful
	// heartbeat, before its writes pause. Default 10 s.
	Grace time.Duration
	// Expiry is how long a waiter must see no heartbeat before it takes the
	// lock. Waiters use the holder's value. Default 15 s.
	Expiry time.Duration
}
