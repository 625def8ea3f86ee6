package action

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/informer"
	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

const (
	defaultPollInterval = 30 * time.Second
	// concurrentChecks leaves most of the client's requests to its operations.
	concurrentChecks = 8
	// A release gets checkBurst checks at once, and then one in each checkInterval.
	// That slows down a controller that keeps editing an object, or undoes each repair.
	checkBurst    = 30
	checkInterval = time.Second
)

// monitor keeps what all calls of Watch on a client share: the watches of records,
// and the releases that they choose. Releases are keyed by their location.
type monitor struct {
	client  *Client
	poll    time.Duration
	objects *informer.Informer
	checks  chan struct{} // a semaphore
	// finishedWrites counts the client's operations that have written, to any release.
	finishedWrites atomic.Uint64

	// mu guards these, and the fields of watcher, recordWatch and watchedRelease that say so.
	mu       sync.Mutex
	records  map[string]*recordWatch // by namespace
	releases map[release.Key]*watchedRelease
	// writing counts the client's operations that are writing to each release.
	writing map[release.Key]int
	// written holds the last revision that the client added to each release that
	// is or may come to be watched.
	written map[release.Key]ownRevision
}

// ownRevision is what an operation of this client left as a release's newest revision.
type ownRevision struct {
	revisionStamp
	mayBeGone bool
}

func newMonitor(c *Client, poll time.Duration) *monitor {
	return &monitor{client: c, poll: poll, objects: informer.New(c.api, poll, c.digest), checks: make(chan struct{}, concurrentChecks),
		records: map[string]*recordWatch{}, releases: map[release.Key]*watchedRelease{}, writing: map[release.Key]int{}, written: map[release.Key]ownRevision{}}
}

// watcher is one call of Watch.
type watcher struct {
	opts WatchOptions
	wake chan struct{}
	// stopping counts the goroutines that end because this call no longer needs them.
	stopping sync.WaitGroup

	// monitor.mu guards these.
	records  []*recordWatch
	releases map[release.Key]*membership
	queue    []release.Key
	notices  map[release.Key]notice // one for each key in the queue
}

// membership ties a release to a watcher.
type membership struct {
	appeared bool
	// leaving is set if the watcher gets the result of one more check, and no later one.
	leaving bool
}

// recordWatch follows the records of one namespace, or of all.
type recordWatch struct {
	namespace string
	stop      context.CancelFunc
	started   chan struct{} // closed after the first update
	done      chan struct{}

	// monitor.mu guards these.
	watchers  []*watcher
	selecting []*watcher // those of them that name no releases
	users     int        // watchers and releases
	histories map[release.Key][]storage.Entry
	listed    bool
	current   bool
	err       error
}

func (m *monitor) add(opts WatchOptions) *watcher {
	w := &watcher{opts: opts, wake: make(chan struct{}, 1), releases: map[release.Key]*membership{}, notices: map[release.Key]notice{}}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range opts.Releases {
		m.join(w, key, m.followRecords(w, key.Location().Namespace), false)
	}
	if len(opts.Releases) == 0 {
		records := m.followRecords(w, opts.Namespace)
		records.selecting = append(records.selecting, w)
		for key := range records.histories {
			m.reselect(w, key, records, false)
		}
	}
	return w
}

// remove returns once all that only w needed has stopped.
func (m *monitor) remove(w *watcher) {
	m.mu.Lock()
	for key := range w.releases {
		m.leave(w, key)
	}
	for _, records := range w.records {
		isW := func(other *watcher) bool { return other == w }
		records.watchers, records.selecting = slices.DeleteFunc(records.watchers, isW), slices.DeleteFunc(records.selecting, isW)
		m.releaseRecords(w, records)
	}
	m.mu.Unlock()
	w.stopping.Wait()
}

// followRecords returns the watch that has a namespace's records, and starts it if necessary.
func (m *monitor) followRecords(w *watcher, namespace string) *recordWatch {
	if all := m.records[""]; all != nil && all.listed && all.err == nil {
		namespace = ""
	}
	records := m.records[namespace]
	if records == nil {
		ctx, stop := context.WithCancel(context.Background())
		records = &recordWatch{namespace: namespace, stop: stop, started: make(chan struct{}), done: make(chan struct{}), histories: map[release.Key][]storage.Entry{}}
		m.records[namespace] = records
		store, ok := m.client.store.(storage.Watcher)
		if !ok {
			store = polledStore{m.client.store}
		}
		go func() {
			defer close(records.done)
			start := sync.OnceFunc(func() { close(records.started) })
			store.Watch(ctx, namespace, m.poll, func(u storage.Update) {
				if ctx.Err() == nil {
					m.update(records, u)
					start()
				}
			})
		}()
	}
	if !slices.Contains(w.records, records) {
		w.records, records.watchers = append(w.records, records), append(records.watchers, w)
		if records.users++; records.err != nil {
			w.enqueue(notice{checkResult: &checkResult{state: WatchEvent{Err: records.err}}})
		}
	}
	return records
}

func (m *monitor) releaseRecords(w *watcher, records *recordWatch) {
	if records.users--; records.users > 0 {
		return
	}
	delete(m.records, records.namespace)
	records.stop()
	w.stopping.Go(func() { <-records.done })
	if len(m.records) == 0 {
		clear(m.written)
	}
}

func (m *monitor) update(records *recordWatch, u storage.Update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if (u.Err == nil) != (records.err == nil) {
		for _, w := range records.watchers {
			w.enqueue(notice{checkResult: &checkResult{state: WatchEvent{Err: u.Err}}})
		}
	}
	for key, entries := range u.Histories {
		if records.histories[key] = entries; len(entries) == 0 {
			delete(records.histories, key)
		}
		for _, w := range records.selecting {
			m.reselect(w, key, records, records.listed)
		}
		if r := m.releases[key]; r != nil {
			signal(r.wake)
		}
	}
	records.listed, records.current, records.err = records.listed || u.Err == nil, u.Current, u.Err
}

// reselect adds a release to a watcher whose selector has come to match it, or
// has it leave one whose selector no longer does.
func (m *monitor) reselect(w *watcher, key release.Key, records *recordWatch, appeared bool) {
	selected, _ := storage.Query{Namespace: w.opts.Namespace, Selector: w.opts.Selector}.Select(records.histories[key]) // the selector is valid
	if member := w.releases[key]; member == nil && len(selected) > 0 {
		m.join(w, key, records, appeared)
	} else if member != nil && member.leaving != (len(selected) == 0) {
		member.leaving = !member.leaving
		m.releases[key].requestCheck()
	}
}

func (m *monitor) join(w *watcher, key release.Key, records *recordWatch, appeared bool) {
	location := key.Location()
	if w.releases[location] != nil {
		return
	}
	r := m.releases[location]
	if r == nil {
		r = m.startRelease(key, records)
		m.releases[location] = r
		records.users++
	}
	w.releases[location], r.watchers = &membership{appeared: appeared}, append(r.watchers, w)
	if r.result != nil {
		w.enqueue(notice{location: location, checkResult: r.result, appeared: appeared})
	}
}

func (m *monitor) leave(w *watcher, location release.Key) {
	r := m.releases[location]
	delete(w.releases, location)
	if r.watchers = slices.DeleteFunc(r.watchers, func(other *watcher) bool { return other == w }); len(r.watchers) > 0 {
		return
	}
	delete(m.releases, location)
	delete(m.written, location)
	r.stop()
	w.stopping.Go(func() { <-r.done })
	m.releaseRecords(w, r.records)
}

// enqueue queues a notice, in place of any older one of its release.
func (w *watcher) enqueue(n notice) {
	if _, queued := w.notices[n.location]; !queued {
		w.queue = append(w.queue, n.location)
	}
	w.notices[n.location] = n
	signal(w.wake)
}

// next takes the oldest notice from a watcher's queue.
func (m *monitor) next(w *watcher) (n notice, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(w.queue) == 0 {
		return n, false
	}
	n, w.queue = w.notices[w.queue[0]], w.queue[1:]
	delete(w.notices, n.location)
	return n, true
}

// beginWrite notes that an operation is about to write to a release, so that what
// it does is not taken for drift. It must be followed by endWrite.
func (m *monitor) beginWrite(key release.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.writing[key.Location()]++
	if r := m.releases[key.Location()]; r != nil {
		r.result = nil
		r.requestCheck()
	}
}

func (m *monitor) endWrite(key release.Key, result *Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.finishedWrites.Add(1)
	key = key.Location()
	if m.writing[key]--; m.writing[key] == 0 {
		delete(m.writing, key)
	}
	r := m.releases[key]
	if r != nil {
		r.requestCheck()
	}
	for ; result != nil; result = result.Undo {
		if r != nil && len(result.Changes) > 0 {
			r.repairs++
		}
		removes := result.Operation == OpUninstall || result.Operation == OpRevert
		if m.records[key.Namespace] == nil && m.records[""] == nil || !result.NewRevision && !removes {
			continue
		}
		own := ownRevision{stampOf(result.Release), removes}
		if result.Operation == OpRevert { // it leaves the attempt's record, or none
			own.revisionStamp = m.written[key].revisionStamp
		}
		if m.written[key] = own; r == nil && result.Operation == OpUninstall {
			delete(m.written, key)
		}
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// polledStore lists the newest revisions of a store that cannot watch.
type polledStore struct{ storage.Store }

func (s polledStore) Watch(ctx context.Context, namespace string, poll time.Duration, handle func(storage.Update)) {
	var known map[release.Key]string
	for range retry.Attempts(ctx, poll, poll) {
		var mu sync.Mutex
		versions, changed := map[release.Key]string{}, map[release.Key][]storage.Entry{}
		_, err := s.List(ctx, storage.Query{Namespace: namespace, Match: func(e storage.Entry) bool {
			mu.Lock()
			defer mu.Unlock()
			if versions[e.Key] = e.Version; known[e.Key] != e.Version {
				changed[e.Key] = []storage.Entry{e}
			}
			return false // so no record is read
		}})
		if err != nil {
			handle(storage.Update{Err: err})
			continue
		}
		for key := range known {
			if _, found := versions[key]; !found {
				changed[key] = nil
			}
		}
		known = versions
		handle(storage.Update{Histories: changed})
	}
}
