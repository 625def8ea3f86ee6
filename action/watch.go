package action

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// WatchOptions choose the releases that [Client.Watch] follows. The zero value
// chooses all, in every namespace.
type WatchOptions struct {
	// Releases names the releases, which need not exist yet. It cannot be combined
	// with Namespace or Selector.
	Releases []release.Key
	// Namespace is the one that holds the records. If it is empty and no releases
	// are named, every kind is watched across the whole cluster.
	Namespace string
	// Selector is a label selector over the releases' labels.
	Selector string
}

// WatchEventType says what a [WatchEvent] reports.
type WatchEventType string

const (
	// ReleaseChecked is the first event of each release: it has been compared with
	// the cluster. If it has drifted, a ReleaseDrifted follows.
	ReleaseChecked WatchEventType = "checked"
	// ReleaseDrifted reports new drift, or a change in existing drift.
	ReleaseDrifted WatchEventType = "drifted"
	// ReleaseRestored reports that the drift has gone.
	ReleaseRestored WatchEventType = "restored"
	// ReleaseReadinessChanged reports that Ready has changed.
	ReleaseReadinessChanged WatchEventType = "readiness-changed"
	// ReleaseRevised reports that another tool or client has added a revision,
	// changed the status of the newest, or uninstalled the release.
	ReleaseRevised WatchEventType = "revised"
	// WatchFailed reports that a release could not be checked or, with no Key,
	// that the records could not be listed. It is tried again.
	WatchFailed WatchEventType = "failed"
)

// WatchEvent reports a change to a watched release. Whatever its type, it has the
// release's whole state, with secrets masked. Events share that state, so it must
// not be modified.
type WatchEvent struct {
	Type WatchEventType
	Key  release.Key
	// Message describes the event in one sentence.
	Message string

	// Revision and Status are those of the newest record. Revision is 0 if the
	// release does not exist.
	Revision int
	Status   release.Status
	// Drift is nil unless the newest revision is deployed. While it is pending or
	// failed, the objects are a mix of two revisions, and are not compared.
	Drift *Drift
	// Ready is what [Status.Ready] would say. NotReady lists the unready objects, without
	// the diagnosis that [Client.Status] adds.
	Ready    bool
	NotReady []apply.Status
	// Err is set only for WatchFailed, which carries no state.
	Err error
}

// Watch follows releases until ctx ends, and calls handle when one drifts, changes
// readiness or gets a revision from another tool. Status updates, ignored fields and
// this client's own writes do not count as drift.
//
// While a release is watched, a [Client.Deploy] or [Client.Drift] that finds it
// unchanged makes no request. Writes are always planned on fresh reads.
//
// handle runs in the caller's goroutine, and may call the client. If it is slow, it
// receives only the latest state of each release. All calls of Watch on a client share
// one watch of each kind and scope, and poll where the user may not watch.
//
// Watch returns an error only for invalid options. When ctx ends it stops its
// goroutines, and returns nil.
func (c *Client) Watch(ctx context.Context, opts WatchOptions, handle func(WatchEvent)) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	if err := opts.validate(); err != nil {
		return err
	}
	if handle == nil {
		return fmt.Errorf("%w: the function that handles events is nil", ErrInvalidOptions)
	}
	w := c.monitor.add(opts)
	defer c.monitor.remove(w)
	reported := map[release.Key]reportedState{}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-w.wake:
		}
		for ctx.Err() == nil {
			next, ok := c.monitor.next(w)
			if !ok {
				break
			}
			var events []WatchEvent
			events, reported[next.location] = next.events(reported[next.location])
			if next.last {
				delete(reported, next.location)
			}
			for _, e := range events {
				if ctx.Err() == nil {
					handle(e)
				}
			}
		}
	}
}

func (o WatchOptions) validate() error {
	if len(o.Releases) > 0 && (o.Namespace != "" || o.Selector != "") {
		return fmt.Errorf("%w: name the releases to watch, or give a namespace and a selector, but not both", ErrInvalidOptions)
	}
	keys := slices.Clone(o.Releases)
	if o.Namespace != "" {
		keys = append(keys, release.Key{Namespace: o.Namespace, Name: "any"})
	}
	for _, key := range keys {
		if err := key.Validate(); err != nil {
			return err
		}
	}
	if _, err := (storage.Query{Selector: o.Selector}).Select(nil); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidOptions, err)
	}
	return nil
}

// notice is a release's latest state, on its way to one call of Watch.
type notice struct {
	location release.Key
	*checkResult
	// appeared says that the release was selected after the call had begun, and
	// last that it no longer is.
	appeared, last bool
}

// reportedState is what a call of Watch last reported of a release.
type reportedState struct {
	checked  bool
	revision revisionStamp
	drift    driftStamp
	drifted  bool // stays set while a revision is pending or failed
	ready    bool
	failure  string
}

// events returns what has changed since was, and the state that they lead to.
func (n notice) events(was reportedState) (events []WatchEvent, now reportedState) {
	add := func(kind WatchEventType, format string, args ...any) {
		e := n.state
		e.Type, e.Message = kind, fmt.Sprintf(format, args...)
		events = append(events, e)
	}
	key := n.state.Key
	if err := n.state.Err; err != nil {
		if was.failure != err.Error() {
			add(WatchFailed, "%v", err)
		}
		was.failure = err.Error()
		return events, was
	}
	now = reportedState{checked: true, revision: n.revision, drift: n.drift, drifted: n.drift != driftStamp{}, ready: n.state.Ready}
	if key == (release.Key{}) { // the records can be listed again
		return nil, now
	}
	if !was.checked {
		add(ReleaseChecked, "%s %s", key, n.describeRevision())
	}
	if now.revision != was.revision && !n.own && (was.checked || n.appeared) {
		add(ReleaseRevised, "%s was changed by another tool, and %s", key, n.describeRevision())
	}
	switch {
	case n.state.Drift == nil:
		now.drifted = was.drifted && n.state.Revision > 0
	case now.drifted && now.drift != was.drift:
		var objects []string
		for _, o := range n.state.Drift.Objects {
			objects = append(objects, o.Object.String())
		}
		add(ReleaseDrifted, "%s has drifted: %s", key, strings.Join(objects, ", "))
	case was.drifted && !now.drifted:
		add(ReleaseRestored, "%s no longer drifts", key)
	}
	switch {
	case !was.checked || now.ready == was.ready:
	case now.ready:
		add(ReleaseReadinessChanged, "%s is ready", key)
	case len(n.state.NotReady) > 0:
		add(ReleaseReadinessChanged, "%s is not ready: %s", key, n.state.NotReady[0])
	default:
		add(ReleaseReadinessChanged, "%s is not ready: it %s", key, n.describeRevision())
	}
	return events, now
}

func (n notice) describeRevision() string {
	if n.state.Revision == 0 {
		return "is not installed"
	}
	return fmt.Sprintf("is at revision %d, which is %s", n.state.Revision, n.state.Status)
}
