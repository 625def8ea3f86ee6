package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// This file holds the executor's writes to the release's history.

// recoverHistory closes what dead runs left open. With the lock held and no
// Helm at work, every pending revision is one.
func (x *execution) recoverHistory(ctx context.Context) error {
	x.lastLooked = time.Now()
	for _, e := range x.history.entries {
		r := x.history.loaded(e.Revision)
		if !e.Status.IsPending() && (r == nil || !slices.ContainsFunc(r.Hooks, isOrphaned)) {
			continue
		}
		r, err := x.readRevision(ctx, x.history, e.Revision)
		if errors.As(err, new(*storage.CorruptError)) {
			x.warn(ctx, "deleting a pending record: %v", err)
			if err := x.store.Delete(x.writes, e.Key, e.Revision); err != nil {
				return err
			}
			continue
		} else if err != nil {
			return err
		}
		r = copyRecord(r)
		waited := x.awaitOrphanedHooks(ctx, r)
		if r.Status.IsPending() {
			r.Description = fmt.Sprintf("%s %q failed: it was interrupted", verbOf(r.Status), r.Name)
			r.Status = release.Failed
			x.warn(ctx, "revision %d was interrupted, and is now marked failed", r.Revision)
		}
		if err := cmp.Or(x.store.Update(x.writes, r), waited); err != nil {
			return err
		}
		x.history.replace(r)
		if r.Revision == x.revision.Revision {
			*x.revision = *copyRecord(r)
		}
	}
	return nil
}

// replace notes that a revision has been stored anew.
func (h *history) replace(r *release.Release) {
	for i, old := range h.owning {
		if old.Revision == r.Revision {
			h.owning[i] = r
		}
	}
	for i, e := range h.entries {
		if e.Revision == r.Revision {
			h.entries[i].Status = r.Status
		}
	}
}

// verbOf returns the word by which Helm's descriptions name an operation.
func verbOf(pending release.Status) string {
	switch pending {
	case release.PendingInstall:
		return "Release"
	case release.PendingRollback:
		return "Rollback"
	}
	return "Upgrade"
}

func (g *goal) markPending(r *release.Release) {
	r.Status = release.Status("pending-" + g.op)
	r.Description = fmt.Sprintf("%s%s in progress", pendingMark, g.op)
	r.LastDeployed = time.Now()
	if r.FirstDeployed.IsZero() {
		r.FirstDeployed = r.LastDeployed
	}
}

// begin stores the new revision as pending, which also holds off Helm's upgrade.
func (x *execution) begin(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	r := x.revision
	x.markPending(r)
	err := x.store.Create(x.writes, r)
	if overQuota(err) {
		err = x.makeRoom(ctx, err)
	}
	if err == nil {
		x.result.NewRevision = true
		return nil
	}
	if !errors.Is(err, storage.ErrExists) {
		_ = x.recordFailure(err) // in case the record was stored all the same
	}
	return fmt.Errorf("recording revision %d: %w", r.Revision, err)
}

// save stores the execution's revision as it now is.
func (x *execution) save(ctx context.Context) error {
	if err := x.store.Update(ctx, x.revision); errors.Is(err, storage.ErrNotFound) {
		return ErrOvertaken
	} else if err != nil {
		return fmt.Errorf("recording revision %d: %w", x.revision.Revision, err)
	}
	return nil
}

// saveOutcome is save for what must be recorded even after a cancel.
func (x *execution) saveOutcome() error {
	closing, cancel := x.closing()
	defer cancel()
	return x.save(closing)
}

// checkHistory fails if Helm has gone past us: its rollback and uninstall take
// no notice of a pending record.
func (x *execution) checkHistory(ctx context.Context) error {
	entries, err := x.store.History(ctx, x.history.key)
	if err != nil {
		return err
	}
	x.lastLooked = time.Now()
	last, want := (&history{entries: entries}).last(), x.history.last()
	if x.result.NewRevision {
		want = storage.Entry{Revision: x.revision.Revision, Status: x.revision.Status}
	}
	if last.Revision > want.Revision || last.Revision == want.Revision && last.Status != want.Status || last.Revision < x.revision.Revision && x.result.NewRevision || len(entries) == 0 {
		return ErrOvertaken
	}
	return nil
}

// finish records success. It goes on after a cancel: all is done but this.
func (x *execution) finish(ctx context.Context) error {
	closing, cancel := x.closing()
	defer cancel()
	r, pending := x.revision, x.revision.Status
	r.Status, r.Description = release.Deployed, "Upgrade complete"
	switch x.op {
	case OpInstall:
		r.Description = "Install complete"
	case OpRollback:
		r.Description = fmt.Sprintf("Rollback to %d", r.RollbackRevision)
	}
	r.Description = cmp.Or(x.run.Description, r.Description)
	if err := x.save(closing); err != nil {
		r.Status = pending
		return errors.Join(err, x.recordFailure(err))
	}
	if err := x.supersede(r.Revision); err != nil {
		return err
	}
	if err := x.pruneHistory(closing); err != nil {
		x.warn(ctx, "pruning the history: %v", err)
	}
	return nil
}

// supersede retires every revision but one that is marked as the release's state.
func (x *execution) supersede(except int) error {
	closing, cancel := x.closing()
	defer cancel()
	for _, e := range x.history.entries {
		if e.Revision >= except || e.Status != release.Deployed && e.Status != release.Uninstalled && e.Status != release.Uninstalling {
			continue
		}
		r, err := x.readRevision(closing, x.history, e.Revision)
		if err == nil {
			r = copyRecord(r)
			r.Status = release.Superseded
			err = x.store.Update(closing, r)
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return fmt.Errorf("superseding revision %d: %w", e.Revision, err)
		}
	}
	return nil
}

// recordFailure marks the new revision failed, if it is still ours and pending.
func (x *execution) recordFailure(cause error) error {
	closing, cancel := x.closing()
	defer cancel()
	r := x.revision
	const longest = 500
	summary, _, _ := strings.Cut(cause.Error(), "\n") // what follows may be a container's log
	r.Description = strings.ToValidUTF8(fmt.Sprintf("%s %q failed: %s", verbOf(r.Status), r.Name, summary[:min(len(summary), longest)]), "")
	r.Status = release.Failed
	stored, err := x.store.Get(closing, r.Key, r.Revision)
	if errors.Is(err, storage.ErrNotFound) || err == nil && (!stored.Status.IsPending() || !strings.HasPrefix(stored.Description, pendingMark)) {
		return nil
	}
	if err != nil {
		return err
	}
	if !x.result.NewRevision { // it may have been stored in part
		stored.Status, stored.Description = r.Status, r.Description
		r = stored
	}
	return x.store.Update(closing, r)
}
