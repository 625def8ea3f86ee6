package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/release"
)

// Memory is a Store that keeps records in the process's memory. It holds records
// encoded, so they come back just as from the other stores.
type Memory struct {
	mu       sync.Mutex
	releases map[release.Key]map[int]memoryRecord
	locks    map[release.Key]*memoryLock
	failures map[release.Key]Failures
	writes   int
}

type memoryRecord struct {
	entry   Entry
	created time.Time
	payload []byte
	owners  []metav1.OwnerReference
}

type memoryLock struct {
	holder string
	freed  chan struct{}
}

var _ Store = (*Memory)(nil)

// NewMemory returns an empty store.
func NewMemory() *Memory { return &Memory{} }

func (r memoryRecord) snapshot() Entry {
	e := r.entry
	e.Labels, e.Age = maps.Clone(e.Labels), time.Since(r.created)
	return e
}

func copyOwners(owners []metav1.OwnerReference) (copies []metav1.OwnerReference) {
	for _, owner := range owners {
		copies = append(copies, *owner.DeepCopy())
	}
	return copies
}

var errNilMemory = errors.New("the *storage.Memory is nil")

func (m *Memory) checkRequest(ctx context.Context, key release.Key) error {
	if m == nil {
		return errNilMemory
	}
	if err := key.Validate(); err != nil {
		return err
	}
	return ctx.Err()
}

// History implements Store.
func (m *Memory) History(ctx context.Context, key release.Key) ([]Entry, error) {
	if err := m.checkRequest(ctx, key); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var entries []Entry
	for _, revision := range slices.Sorted(maps.Keys(m.releases[key.Location()])) {
		entries = append(entries, m.releases[key.Location()][revision].snapshot())
	}
	return entries, nil
}

// Get implements Store.
func (m *Memory) Get(ctx context.Context, key release.Key, revision int) (*release.Release, error) {
	if err := m.checkRequest(ctx, key); err != nil {
		return nil, err
	}
	m.mu.Lock()
	record, ok := m.releases[key.Location()][revision]
	m.mu.Unlock()
	if !ok {
		return nil, revisionError(key, revision, ErrNotFound)
	}
	r, err := release.Decode(record.payload)
	if err != nil {
		return nil, &CorruptError{Key: key, Revision: revision, Err: err}
	}
	r.Key, r.Labels, r.OwnerReferences = r.FoundAt(key), record.snapshot().Labels, copyOwners(record.owners)
	return r, nil
}

// List implements Store.
func (m *Memory) List(ctx context.Context, q Query) ([]release.Summary, error) {
	if m == nil {
		return nil, errNilMemory
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var entries []Entry
	payloads := map[string][]byte{}
	m.mu.Lock()
	for _, revisions := range m.releases {
		for _, record := range revisions {
			entries = append(entries, record.snapshot())
			payloads[record.entry.Version] = record.payload
		}
	}
	m.mu.Unlock()

	entries, err := q.Select(entries)
	if err != nil {
		return nil, err
	}
	return summarize(entries, payloads)
}

// Summaries implements SummaryStore.
func (m *Memory) Summaries(ctx context.Context, key release.Key) ([]release.Summary, error) {
	if err := m.checkRequest(ctx, key); err != nil {
		return nil, err
	}
	var entries []Entry
	payloads := map[string][]byte{}
	m.mu.Lock()
	for _, record := range m.releases[key.Location()] {
		entries, payloads[record.entry.Version] = append(entries, record.snapshot()), record.payload
	}
	m.mu.Unlock()
	slices.SortFunc(entries, func(a, b Entry) int { return a.Revision - b.Revision })
	return summarize(entries, payloads)
}

// summarize finds each entry's payload by its Version.
func summarize(entries []Entry, payloads map[string][]byte) ([]release.Summary, error) {
	var summaries []release.Summary
	for _, e := range entries {
		s, err := release.Codec{}.Summarize(bytes.NewReader(payloads[e.Version]))
		if err != nil {
			return nil, &CorruptError{Key: e.Key, Revision: e.Revision, Err: err}
		}
		summaries = append(summaries, e.Describe(s))
	}
	return summaries, nil
}

// Create implements Store.
func (m *Memory) Create(ctx context.Context, r *release.Release) error { return m.write(ctx, r, false) }

// Update implements Store.
func (m *Memory) Update(ctx context.Context, r *release.Release) error { return m.write(ctx, r, true) }

func (m *Memory) write(ctx context.Context, r *release.Release, update bool) error {
	if m == nil {
		return errNilMemory
	}
	if err := Validate(r); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.Incomplete() {
		return revisionError(r.Key, r.Revision, release.ErrIncomplete)
	}
	payload, err := release.Codec{}.Encode(r)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	record, exists := m.releases[r.Location()][r.Revision]
	switch {
	case update && !exists:
		return revisionError(r.Key, r.Revision, ErrNotFound)
	case !update && exists:
		return revisionError(r.Key, r.Revision, ErrExists)
	case !update:
		record.created = time.Now()
	}
	m.writes++
	record.payload, record.owners = payload, copyOwners(r.OwnerReferences)
	record.entry = Entry{Key: r.Location(), Revision: r.Revision, Status: r.Status, Version: strconv.Itoa(m.writes)}
	if len(r.Labels) > 0 {
		record.entry.Labels = maps.Clone(r.Labels)
	}
	if m.releases == nil {
		m.releases = map[release.Key]map[int]memoryRecord{}
	}
	if m.releases[r.Location()] == nil {
		m.releases[r.Location()] = map[int]memoryRecord{}
	}
	m.releases[r.Location()][r.Revision] = record
	return nil
}

// Delete implements Store.
func (m *Memory) Delete(ctx context.Context, key release.Key, revision int) error {
	if err := m.checkRequest(ctx, key); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.releases[key.Location()], revision); len(m.releases[key.Location()]) == 0 {
		delete(m.releases, key.Location())
	}
	return nil
}

// Lock implements Store. The lock is never lost.
func (m *Memory) Lock(ctx context.Context, key release.Key, holder string) (context.Context, func(context.Context) error, error) {
	if err := m.checkRequest(ctx, key); err != nil {
		return nil, nil, err
	}
	mine := &memoryLock{holder: holder, freed: make(chan struct{})}
	for current := m.claim(key, mine); current != mine; current = m.claim(key, mine) {
		select {
		case <-current.freed:
		case <-ctx.Done():
			return nil, nil, &BusyError{Key: key, Holder: current.holder, Err: ctx.Err()}
		}
	}
	held, cancel := context.WithCancel(context.WithoutCancel(ctx))
	return held, func(context.Context) error {
		cancel()
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.locks[key.Location()] == mine {
			delete(m.locks, key.Location())
			close(mine.freed)
		}
		return nil
	}, nil
}

// claim returns the release's lock, which is mine if it had none.
func (m *Memory) claim(key release.Key, mine *memoryLock) *memoryLock {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.locks == nil {
		m.locks = map[release.Key]*memoryLock{}
	}
	if m.locks[key.Location()] == nil {
		m.locks[key.Location()] = mine
	}
	return m.locks[key.Location()]
}

func revisionError(key release.Key, revision int, err error) error {
	return fmt.Errorf("release %s revision %d: %w", key, revision, err)
}

// Failures implements FailureStore.
func (m *Memory) Failures(ctx context.Context, key release.Key) (Failures, error) {
	if err := m.checkRequest(ctx, key); err != nil {
		return Failures{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failures[key.Location()], nil
}

// SetFailures implements FailureStore.
func (m *Memory) SetFailures(ctx context.Context, key release.Key, f Failures) error {
	if err := m.checkRequest(ctx, key); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failures == nil {
		m.failures = map[release.Key]Failures{}
	}
	if m.failures[key.Location()] = f; f == (Failures{}) {
		delete(m.failures, key.Location())
	}
	return nil
}
