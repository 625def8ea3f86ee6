package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

var (
	// ErrChanged says that the history is no longer the one that was planned on.
	// Nothing has been written, so the run can start over.
	ErrChanged = errors.New("the release's history changed while the operation was planned")
	// ErrOvertaken is documented in package action.
	ErrOvertaken = errors.New("another tool changed the release's history during the operation")
)

// Writer makes one run's writes to a release's history. Only [Writer.Check],
// [Writer.CheckIfOlder] and [Writer.FreeQuota] may be called concurrently.
type Writer struct {
	store   storage.Store
	lock    *Lock
	history *History
	opts    WriterOptions

	// Record is the run's own copy of its revision.
	Record *release.Release
	// Added reports that Record has been stored as a new revision.
	Added bool

	mu      sync.Mutex
	entries []storage.Entry // the older revisions, as this run has left them
	records map[int]*release.Release
	checked time.Time

	quota sync.Mutex
	freed bool
}

// WriterOptions configure a [Writer].
type WriterOptions struct {
	// MaxHistory is the number of revisions to keep, or negative for all.
	MaxHistory int
	// Contended says that others wrote to the history while this run waited.
	Contended bool
	// Warn hears of what did not stop the run.
	Warn func(message string)
}

// NewWriter returns the writer for a run that was planned on h.
func NewWriter(store storage.Store, lock *Lock, h *History, record *release.Release, opts WriterOptions) *Writer {
	return &Writer{store: store, lock: lock, history: h, opts: opts, Record: Copy(record),
		entries: slices.Clone(h.Entries), records: map[int]*release.Release{}, checked: time.Now()}
}

// Revision returns the run's own copy of a stored revision, to be changed and saved.
func (w *Writer) Revision(ctx context.Context, revision int) (*release.Release, error) {
	if revision == w.Record.Revision {
		return w.Record, nil
	}
	if r := w.records[revision]; r != nil {
		return r, nil
	}
	r, err := w.history.Revision(ctx, revision)
	if err != nil {
		return nil, err
	}
	w.records[revision] = Copy(r)
	return w.records[revision], nil
}

func (w *Writer) update(ctx context.Context, r *release.Release) error {
	if err := w.store.Update(ctx, r); errors.Is(err, storage.ErrNotFound) {
		return ErrOvertaken
	} else if err != nil {
		return fmt.Errorf("recording revision %d: %w", r.Revision, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, e := range w.entries {
		if e.Revision == r.Revision {
			w.entries[i].Status = r.Status
		}
	}
	return nil
}

// Save stores the run's revision as it now is.
func (w *Writer) Save() error { return w.update(w.lock.Writes, w.Record) }

// SaveOutcome is Save for what must be recorded even after a cancel.
func (w *Writer) SaveOutcome() error {
	ctx, cancel := w.lock.Closing()
	defer cancel()
	return w.update(ctx, w.Record)
}

// Verify fails with [ErrChanged] unless the history is as it was planned on.
func (w *Writer) Verify(ctx context.Context) error {
	entries, err := w.store.History(ctx, w.history.Key)
	if err != nil {
		return err
	}
	return w.verify(entries)
}

func (w *Writer) verify(entries []storage.Entry) error {
	if !slices.Equal(VersionsOf(entries), w.history.Versions()) {
		return ErrChanged
	}
	w.checked = time.Now()
	return nil
}

// CloseInterrupted stores a revision that a dead run left open, as failed if it
// was pending. With the lock held and no Helm at work, any pending one is dead.
func (w *Writer) CloseInterrupted(ctx context.Context, revision int) error {
	r, err := w.Revision(ctx, revision)
	if errors.As(err, new(*storage.CorruptError)) {
		w.opts.Warn(fmt.Sprintf("deleting a pending record: %v", err))
		return w.delete(w.lock.Writes, revision)
	} else if err != nil {
		return err
	}
	if r.Status.IsPending() {
		markFailed(r, "it was interrupted")
		w.opts.Warn(fmt.Sprintf("revision %d was interrupted, and is now marked failed", revision))
	}
	return w.update(w.lock.Writes, r)
}

// Begin stores the new revision as pending, which also holds off Helm's upgrade.
// With verify, it does the work of [Writer.Verify] in the same round trip.
func (w *Writer) Begin(ctx context.Context, status release.Status, verify bool) error {
	r := w.Record
	MarkPending(r, status)
	r.Description = pendingDescription(status, w.lock.Held())
	var entries []storage.Entry
	var listErr error
	var listing sync.WaitGroup
	if verify {
		listing.Go(func() { entries, listErr = w.store.History(w.lock.Writes, r.Key) })
	}
	err := w.store.Create(w.lock.Writes, r)
	listing.Wait()
	if errors.Is(err, storage.ErrExists) {
		return ErrChanged
	}
	if verify && listErr == nil && w.verify(slices.DeleteFunc(entries, func(e storage.Entry) bool { return e.Revision == r.Revision })) != nil {
		if err == nil {
			return cmp.Or(w.store.Delete(w.lock.Writes, r.Key, r.Revision), ErrChanged)
		}
		return ErrChanged
	}
	if listErr == nil && overQuota(err) {
		err = w.createWithinQuota(ctx, err)
	}
	if errors.Is(err, storage.ErrExists) {
		return ErrChanged
	} else if err != nil {
		_ = w.Fail(err) // in case the record was stored all the same
		return fmt.Errorf("recording revision %d: %w", r.Revision, err)
	}
	w.Added = true
	return listErr
}

// Check fails with [ErrOvertaken] if Helm has gone past this run: its rollback
// and uninstall take no notice of a pending record.
func (w *Writer) Check(ctx context.Context) error { return w.CheckIfOlder(ctx, 0) }

// CheckIfOlder is Check, unless the last one is more recent than age.
func (w *Writer) CheckIfOlder(ctx context.Context, age time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	want := last(w.entries)
	if w.Added {
		want = storage.Entry{Revision: w.Record.Revision, Status: w.Record.Status}
	}
	if time.Since(w.checked) < age || want.Revision == 0 {
		return nil
	}
	entries, err := w.store.History(ctx, w.history.Key)
	if err != nil {
		return err
	}
	if got := last(entries); got.Revision != want.Revision || got.Status != want.Status {
		return ErrOvertaken
	}
	w.checked = time.Now()
	return nil
}

// Complete records the success of the new revision, and then supersedes and
// prunes older ones but spare. It goes on after a cancel: all is done but this.
func (w *Writer) Complete(description string, spare []int) error {
	ctx, cancel := w.lock.Closing()
	defer cancel()
	done := Copy(w.Record)
	done.Status, done.Description = release.Deployed, description
	if err := w.update(ctx, done); err != nil {
		return err
	}
	*w.Record = *done
	excess := slices.DeleteFunc(w.excessAfterSuccess(), func(revision int) bool { return slices.Contains(spare, revision) })
	kept := slices.DeleteFunc(slices.Clone(w.entries), func(e storage.Entry) bool { return slices.Contains(excess, e.Revision) })
	return parallel.All(ctx,
		func() error { return w.supersede(ctx, kept) },
		func() error {
			if err := w.delete(ctx, excess...); err != nil {
				w.opts.Warn(fmt.Sprintf("pruning the history: %v", err))
			}
			return nil
		})
}

// Supersede marks every older revision that counts as the release's state.
func (w *Writer) Supersede() error {
	ctx, cancel := w.lock.Closing()
	defer cancel()
	return w.supersede(ctx, slices.Clone(w.entries))
}

func (w *Writer) supersede(ctx context.Context, entries []storage.Entry) error {
	for _, e := range entries {
		if e.Revision >= w.Record.Revision || e.Status != release.Deployed && e.Status != release.Uninstalled && e.Status != release.Uninstalling {
			continue
		}
		r, err := w.Revision(ctx, e.Revision)
		if err == nil {
			r.Status = release.Superseded
			err = w.update(ctx, r)
		}
		if err != nil && !errors.Is(err, storage.ErrNotFound) && !errors.Is(err, ErrOvertaken) {
			return fmt.Errorf("superseding revision %d: %w", e.Revision, err)
		}
	}
	return nil
}

// SetStatus changes the status of the run's revision in memory. The description
// of a failure is kept in front, so that no rollback takes the revision for good.
func (w *Writer) SetStatus(status release.Status, description string) {
	r := w.Record
	if r.Status == release.Failed && !failure.MatchString(r.Description) {
		markFailed(r, r.Description)
	}
	if failure.MatchString(r.Description) {
		const separator = "; then: "
		failed, _, _ := strings.Cut(r.Description, separator)
		description = failed + separator + description
	}
	if r.Status, r.Description = status, description; status == release.Uninstalling {
		r.Deleted = time.Now()
	}
}

// Purge deletes every record. The newest goes last, as it names the objects.
func (w *Writer) Purge() error {
	ctx, cancel := w.lock.Closing()
	defer cancel()
	var revisions []int
	for _, e := range w.entries {
		revisions = append(revisions, e.Revision)
	}
	newest := max(len(revisions)-1, 0)
	if err := w.delete(ctx, revisions[:newest]...); err != nil {
		return err
	}
	return w.delete(ctx, revisions[newest:]...)
}

func (w *Writer) delete(ctx context.Context, revisions ...int) error {
	return parallel.Each(ctx, len(revisions), 2*Readers, func(i int) error {
		if err := w.store.Delete(ctx, w.history.Key, revisions[i]); err != nil {
			return fmt.Errorf("deleting revision %d: %w", revisions[i], err)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.entries = slices.DeleteFunc(w.entries, func(e storage.Entry) bool { return e.Revision == revisions[i] })
		return nil
	})
}

// Fail marks the new revision failed, if it is still pending and this run's.
func (w *Writer) Fail(cause error) error {
	ctx, cancel := w.lock.Closing()
	defer cancel()
	r := w.Record
	markFailed(r, cause.Error())
	stored, err := w.store.Get(ctx, r.Key, r.Revision)
	if errors.Is(err, storage.ErrNotFound) || err == nil && (!stored.Status.IsPending() || !stored.LastDeployed.Equal(r.LastDeployed)) {
		return nil
	} else if err != nil {
		return err
	}
	if !w.Added { // it may have been stored in part
		stored.Status, stored.Description = r.Status, r.Description
		r = stored
	}
	return w.store.Update(ctx, r)
}
