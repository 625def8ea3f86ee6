package action

import (
	"context"
	"slices"
	"time"

	"k8s.io/client-go/util/flowcontrol"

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
	// checkNow takes a channel to close once any check that is due has been made or postponed.
	checkNow chan chan struct{}

	// monitor.mu guards these.
	watchers []*watcher
	// result is nil until the first check, and from a write of the client's until the next.
	result *checkResult
	// requested counts the requests for a check. One that was made during a check
	// invalidates its result.
	requested int
	// repairs counts the client's operations that changed objects, after which the
	// same drift as before is reported again.
	repairs int
}

func (m *monitor) startRelease(key release.Key, records *recordWatch) *watchedRelease {
	ctx, stop := context.WithCancel(context.Background())
	r := &watchedRelease{monitor: m, key: key, records: records, stop: stop, done: make(chan struct{}),
		wake: make(chan struct{}, 1), checkNow: make(chan chan struct{}), lookups: &lookupAnswers{client: m.client}}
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
	var last *checkResult
	defer func() { last.close(); r.lookups.clear(true) }()
	select {
	case <-r.records.started:
	case <-ctx.Done():
		return
	}
	poll, backoff := time.NewTimer(r.monitor.poll), retry.Exponential(min(time.Second, r.monitor.poll), r.monitor.poll)
	defer poll.Stop()
	limiter := flowcontrol.NewTokenBucketRateLimiter(float32(1/checkInterval.Seconds()), checkBurst)
	var waiting chan struct{}
	for polling := false; ctx.Err() == nil; {
		var postponed <-chan time.Time
		switch {
		case !r.isDue(last, polling):
		case !polling && !limiter.TryAccept():
			postponed = time.After(checkInterval)
		default:
			next := r.checkAndPublish(ctx, last, &waiting)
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
		case <-postponed:
		case waiting = <-r.checkNow:
		case <-poll.C:
			polling = true
			poll.Reset(r.monitor.poll)
		case <-ctx.Done():
		}
	}
}

// isDue reports whether the release needs a check. polling says that the poll
// interval has passed.
func (r *watchedRelease) isDue(last *checkResult, polling bool) bool {
	m := r.monitor
	m.mu.Lock()
	writing, requested, entries, unlisted := m.writing[r.key.Location()] > 0, r.requested, r.records.histories[r.key.Location()], r.records.err != nil
	m.mu.Unlock()
	switch {
	case writing:
		return false
	case last == nil || last.requested != requested:
		return true
	case !endsWith(last.versions, entries) && (polling || !slices.Equal(history.VersionsOf(entries), last.watched)):
		return true // a watch that shows what it did before the check is probably only behind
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

// checkAndPublish checks the release, and queues the result for the watchers. Unless a
// caller is waiting, it first waits for a free slot. It returns nil only if ctx has ended.
func (r *watchedRelease) checkAndPublish(ctx context.Context, last *checkResult, waiting *chan struct{}) *checkResult {
	m, location := r.monitor, r.key.Location()
	if *waiting == nil {
		select {
		case m.checks <- struct{}{}:
			defer func() { <-m.checks }()
		case *waiting = <-r.checkNow:
		case <-ctx.Done():
			return nil
		}
	}
	m.mu.Lock()
	requested, watched := r.requested, history.VersionsOf(r.records.histories[location])
	m.mu.Unlock()

	checked := r.check(ctx, last)
	checked.requested, checked.watched = requested, watched

	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil || r.requested != requested || m.writing[location] > 0 {
		return checked
	}
	own, wrote := m.written[location]
	checked.own = wrote && (own.revisionStamp == checked.revision || own.mayBeGone && checked.state.Revision == 0)
	if !checked.own && checked.state.Err == nil {
		delete(m.written, location)
	}
	if checked.drift.sum != 0 {
		checked.drift.repairs = r.repairs
	}
	r.result = checked
	for _, w := range slices.Clone(r.watchers) {
		member := w.releases[location]
		w.enqueue(notice{location: location, checkResult: checked, appeared: member.appeared, last: member.leaving})
		if member.leaving {
			m.leave(w, location)
		}
	}
	return checked
}

// checkWait bounds how long an operation waits for a check, which may save it
// requests of its own.
const checkWait = 2 * time.Second

// unchanged returns a watched release's last check if it found nothing to write, and the
// watches show that no object has changed since. It waits for a check that is due.
func (m *monitor) unchanged(ctx context.Context, key release.Key) (*watchedRelease, *checkResult) {
	m.mu.Lock()
	r := m.releases[key.Location()]
	m.mu.Unlock()
	if r == nil {
		return nil, nil
	}
	checked := r.latest()
	if checked == nil || checked.objects.State() == informer.Changed {
		r.waitForCheck(ctx)
		checked = r.latest()
	}
	sameKey := checked != nil && (key == r.key || key.StoredIn(key.Location().Namespace) == checked.state.Key)
	if !sameKey || checked.record == nil || checked.objects.State() != informer.Unchanged {
		return nil, nil
	}
	return r, checked
}

func (r *watchedRelease) latest() *checkResult {
	r.monitor.mu.Lock()
	defer r.monitor.mu.Unlock()
	return r.result
}

// waitForCheck starts a check that is due, and waits for it.
func (r *watchedRelease) waitForCheck(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	checked := make(chan struct{})
	for checkNow := r.checkNow; ; checkNow = nil {
		select {
		case checkNow <- checked:
			continue
		case <-checked:
		case <-r.done:
		case <-ctx.Done():
		}
		return
	}
}

// isCurrent reports whether nothing has changed since a check. It asks the store if
// the records are not being watched.
func (r *watchedRelease) isCurrent(ctx context.Context, checked *checkResult) bool {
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
	return ctx.Err() == nil && endsWith(checked.versions, entries) && checked.objects.State() == informer.Unchanged && r.latest() == checked
}
