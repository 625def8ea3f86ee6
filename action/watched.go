package action

import (
	"context"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/informer"
	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// watchedRelease has a goroutine that checks a release, with fresh reads, whenever
// a watch shows that something which the last check read has changed.
type watchedRelease struct {
	monitor *monitor
	key     release.Key
	records *recordWatch
	lookups *lookupAnswers
	stop    context.CancelFunc
	done    chan struct{}
	wake    chan struct{}
	// hurry takes a channel to close once any check that is due has been made.
	hurry chan chan struct{}

	// monitor.mu guards these.
	watchers []*watcher
	// verdict is nil until the first check, and from a write of the client's until the next.
	verdict *verdict
	// requested counts the requests for a check. One that was made during a check
	// makes its result void.
	requested int
	// repairs counts the client's operations that changed objects, after which the
	// same drift as before is news.
	repairs int
}

func (m *monitor) startRelease(key release.Key, records *recordWatch) *watchedRelease {
	ctx, stop := context.WithCancel(context.Background())
	r := &watchedRelease{monitor: m, key: key, records: records, stop: stop, done: make(chan struct{}),
		wake: make(chan struct{}, 1), hurry: make(chan chan struct{}), lookups: &lookupAnswers{client: m.client}}
	go r.run(ctx)
	return r
}

// requestCheck needs monitor.mu.
func (r *watchedRelease) requestCheck() {
	r.requested++
	signal(r.wake)
}

func (r *watchedRelease) run(ctx context.Context) {
	defer close(r.done)
	var last *verdict
	defer func() { last.close(); r.lookups.clear(true) }()
	select {
	case <-r.records.started:
	case <-ctx.Done():
		return
	}
	poll, backoff := time.NewTimer(r.monitor.poll), retry.Exponential(min(time.Second, r.monitor.poll), r.monitor.poll)
	defer poll.Stop()
	var waiting chan struct{}
	for polling := false; ctx.Err() == nil; {
		if r.isDue(last, polling) {
			next := r.checkInTurn(ctx, last, &waiting)
			last.close()
			if last = next; last != nil && last.state.Err != nil {
				poll.Reset(backoff.NextBackOff())
			} else {
				backoff.Reset()
			}
			signal(r.wake) // an object may have changed before the check had subscribed to it
		}
		if waiting != nil {
			close(waiting)
		}
		polling, waiting = false, nil
		select {
		case <-r.wake:
		case waiting = <-r.hurry:
		case <-poll.C:
			polling = true
			poll.Reset(r.monitor.poll)
		case <-ctx.Done():
		}
	}
}

// isDue reports whether the release needs a check. polling says that the poll
// interval has passed.
func (r *watchedRelease) isDue(last *verdict, polling bool) bool {
	m := r.monitor
	m.mu.Lock()
	writing, requested, entries, unlisted := m.writing[r.key.Location()] > 0, r.requested, r.records.histories[r.key.Location()], r.records.err != nil
	m.mu.Unlock()
	switch {
	case writing:
		return false
	case last == nil || last.requested != requested:
		return true
	case !endsWith(last.versions, entries) && !slices.Equal(history.VersionsOf(entries), last.watched):
		return true // if the watch shows what it did before the check, it is only behind
	case last.state.Err != nil || unlisted:
		return polling
	case last.objects == nil:
		return false
	}
	state := last.objects.State()
	return state == informer.Changed || polling && state == informer.Unwatched
}

// endsWith reports whether entries are the newest of versions. A store that is
// polled shows only one.
func endsWith(versions []history.Version, entries []storage.Entry) bool {
	if len(entries) == 0 || len(entries) > len(versions) {
		return len(entries) == len(versions)
	}
	return slices.Equal(versions[len(versions)-len(entries):], history.VersionsOf(entries))
}

// checkInTurn waits for its turn, unless a caller is waiting, then checks the release
// and tells the watchers. It returns nil only if ctx has ended.
func (r *watchedRelease) checkInTurn(ctx context.Context, last *verdict, waiting *chan struct{}) *verdict {
	m, location := r.monitor, r.key.Location()
	if *waiting == nil {
		select {
		case m.checks <- struct{}{}:
			defer func() { <-m.checks }()
		case *waiting = <-r.hurry:
		case <-ctx.Done():
			return nil
		}
	}
	m.mu.Lock()
	requested, watched := r.requested, history.VersionsOf(r.records.histories[location])
	m.mu.Unlock()

	v := r.check(ctx, last)
	v.requested, v.watched = requested, watched

	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil || r.requested != requested || m.writing[location] > 0 {
		return v
	}
	own, wrote := m.written[location]
	v.own = wrote && (own.revisionStamp == v.revision || own.mayBeGone && v.state.Revision == 0)
	if !v.own && v.state.Err == nil {
		delete(m.written, location)
	}
	if v.drift.sum != 0 {
		v.drift.repairs = r.repairs
	}
	r.verdict = v
	for _, w := range slices.Clone(r.watchers) {
		member := w.releases[location]
		w.tell(notice{location: location, verdict: v, appeared: member.appeared, last: member.leaving})
		if member.leaving {
			m.leave(w, location)
		}
	}
	return v
}

// checkWait bounds how long an operation waits for a check, in the hope of
// needing no requests of its own.
const checkWait = 2 * time.Second

// unchanged returns a watched release's verdict if it found nothing to write, and the
// watches show that no object has changed since. It waits for a check that is due.
func (m *monitor) unchanged(ctx context.Context, key release.Key) (*watchedRelease, *verdict) {
	m.mu.Lock()
	r := m.releases[key.Location()]
	m.mu.Unlock()
	if r == nil {
		return nil, nil
	}
	v := r.latest()
	if v == nil || v.objects.State() == informer.Changed {
		r.await(ctx)
		v = r.latest()
	}
	sameKey := v != nil && (key == r.key || key.StoredIn(key.Location().Namespace) == v.state.Key)
	if !sameKey || v.record == nil || v.objects.State() != informer.Unchanged {
		return nil, nil
	}
	return r, v
}

func (r *watchedRelease) latest() *verdict {
	r.monitor.mu.Lock()
	defer r.monitor.mu.Unlock()
	return r.verdict
}

// await has a check that is due made at once.
func (r *watchedRelease) await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	checked := make(chan struct{})
	for hurry := r.hurry; ; hurry = nil {
		select {
		case hurry <- checked:
			continue
		case <-checked:
		case <-r.done:
		case <-ctx.Done():
		}
		return
	}
}

// holds is the last step before v is taken for the truth. It asks the store
// where the records are not being watched.
func (r *watchedRelease) holds(ctx context.Context, v *verdict) bool {
	m := r.monitor
	m.mu.Lock()
	current, entries := r.records.current, r.records.histories[r.key.Location()]
	m.mu.Unlock()
	if !current {
		var err error
		if entries, err = m.client.store.History(ctx, r.key); err != nil {
			return false
		}
	}
	return ctx.Err() == nil && endsWith(v.versions, entries) && v.objects.State() == informer.Unchanged && r.latest() == v
}
