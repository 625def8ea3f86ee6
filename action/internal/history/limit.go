package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// This file keeps the history within MaxHistory, and within a quota.

// excess returns how many older records are over the limit, beside the new one.
func (w *Writer) excess() int {
	if w.opts.MaxHistory < 0 {
		return 0
	}
	return max(len(w.entries)+1-w.opts.MaxHistory, 0)
}

// excessAfterSuccess returns the revisions to delete once older records own
// nothing. Failed ones go first, so that they do not push out the good.
func (w *Writer) excessAfterSuccess() []int {
	var failed, good []storage.Entry
	for _, e := range w.entries {
		if Unsuccessful(e.Status) {
			failed = append(failed, e)
		} else {
			good = append(good, e)
		}
	}
	var revisions []int
	for _, e := range slices.Concat(failed, good)[:w.excess()] {
		// A Helm in the same race may still mean to create this very number, and
		// only the record stops it from applying a stale upgrade.
		if !w.opts.Contended || e.Age >= time.Minute {
			revisions = append(revisions, e.Revision)
		}
	}
	return revisions
}

// PruneFailures follows a failure, so that endless retries do not pile up. A
// failed record is the only trace of what its attempt wrote, so it goes only
// if a later one names all of that too.
func (w *Writer) PruneFailures() error {
	if w.excess() == 0 {
		return nil
	}
	records := append(slices.Clone(w.history.Owning), w.Record)
	objects := make([]map[apply.Ref]render.Object, len(records))
	var known []render.Object
	for i, r := range records {
		var err error
		if known, err = Objects(r, known); err != nil {
			return err
		}
		objects[i] = make(map[apply.Ref]render.Object, len(known))
		for _, o := range known {
			objects[i][apply.RefOf(o.Unstructured)] = o
		}
	}
	var revisions []int
	for i, r := range records[:len(records)-1] {
		if len(revisions) < w.excess() && Unsuccessful(r.Status) && covered(objects[i], objects[i+1:]) {
			revisions = append(revisions, r.Revision)
		}
	}
	return w.delete(w.lock.Writes, revisions...)
}

// covered reports whether each object, with all its fields, is in a later manifest.
func covered(objects map[apply.Ref]render.Object, later []map[apply.Ref]render.Object) bool {
	for ref, o := range objects {
		if !slices.ContainsFunc(later, func(manifest map[apply.Ref]render.Object) bool {
			other, named := manifest[ref]
			return named && !slices.ContainsFunc(merge.Diff(o.Object, other.Object, merge.Options{}), func(c merge.Change) bool { return c.Kind == merge.Removed })
		}) {
			return false
		}
	}
	return true
}

// QuotaDelay is how long a quota may take to notice a deletion.
const QuotaDelay = 15 * time.Second

func overQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// createWithinQuota answers a quota that has refused the new record.
func (w *Writer) createWithinQuota(ctx context.Context, refusal error) error {
	if freed, err := w.FreeQuota(); err != nil {
		return err
	} else if !freed {
		return refusal
	}
	return preflight.Retry(ctx, time.Now(), func(int) (time.Duration, error) {
		err := w.store.Create(w.lock.Writes, w.Record)
		if overQuota(err) {
			return QuotaDelay, err
		}
		return 0, err
	})
}

// quotaFreer is a store that keeps objects which a release can do without.
type quotaFreer interface {
	FreeQuota(ctx context.Context, key release.Key) (freed bool, err error)
}

// FreeQuota gives up what this run holds of a quota and Helm would not: the lock,
// stored subcharts, and the records that success would prune, as far as they own
// nothing. It reports whether there was any.
func (w *Writer) FreeQuota() (bool, error) {
	w.quota.Lock()
	defer w.quota.Unlock()
	if w.freed {
		return true, nil
	}
	var revisions []int
	for _, e := range w.entries[:w.excess()] {
		if deployed := w.history.Deployed(); deployed != nil && e.Revision < deployed.Revision {
			revisions = append(revisions, e.Revision)
		}
	}
	if store, ok := w.store.(quotaFreer); ok {
		var err error
		if w.freed, err = store.FreeQuota(w.lock.Writes, w.history.Key); err != nil {
			w.opts.Warn(fmt.Sprintf("deleting stored subcharts to make room in a quota: %v", err))
		}
	}
	if w.freed = w.freed || len(revisions) > 0 || w.lock.Held(); !w.freed {
		return false, nil
	}
	if err := w.delete(w.lock.Writes, revisions...); err != nil {
		return false, err
	}
	if w.Record.Status.IsPending() {
		w.Record.Description = pendingDescription(w.Record.Status, false)
	}
	if w.Added {
		if err := w.Save(); err != nil {
			return false, err
		}
	}
	return true, w.lock.giveUp()
}
