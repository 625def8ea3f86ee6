package action

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// excess returns how many older records are over the limit, beside the new one.
func (x *execution) excess() int {
	limit := cmp.Or(x.run.MaxHistory, defaultMaxHistory)
	if limit < 0 {
		return 0
	}
	return max(len(x.history.entries)+1-limit, 0)
}

// pruneHistory follows a success, when older records own nothing. Failed ones
// go first, so that they do not push out the revisions worth rolling back to.
func (x *execution) pruneHistory(ctx context.Context) error {
	var failed, good []storage.Entry
	for _, e := range x.history.entries {
		if unsuccessful(e.Status) {
			failed = append(failed, e)
		} else {
			good = append(good, e)
		}
	}
	for _, e := range slices.Concat(failed, good)[:x.excess()] {
		// A Helm in the same race may still mean to create this very number, and
		// only the record stops it from applying a stale upgrade.
		if x.raced && e.Age < time.Minute {
			continue
		}
		if err := x.store.Delete(ctx, e.Key, e.Revision); err != nil {
			return err
		}
	}
	return nil
}

func overQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// makeRoom answers a quota that refuses the new record: it prunes now what success
// would, as far as that owns nothing, and tries again until the quota has noticed.
func (x *execution) makeRoom(ctx context.Context, refusal error) error {
	deployed := x.history.deployed()
	if deployed == nil || x.excess() == 0 || x.history.entries[0].Revision >= deployed.Revision {
		return refusal
	}
	for x.excess() > 0 && x.history.entries[0].Revision < deployed.Revision {
		if err := x.store.Delete(x.writes, x.history.key, x.history.entries[0].Revision); err != nil {
			return err
		}
		x.history.entries = x.history.entries[1:]
	}
	for start := time.Now(); overQuota(refusal) && time.Since(start) < settleTime; refusal = x.store.Create(x.writes, x.revision) {
		if err := sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
	return refusal
}

// pruneFailures follows a failure, so that endless retries do not pile up. A
// failed record is the only trace of what its attempt wrote, so it goes only
// if a later one names all of that too.
func (x *execution) pruneFailures(ctx context.Context) error {
	excess := x.excess()
	if excess == 0 {
		return nil
	}
	records := append(slices.Clone(x.history.owning), x.revision)
	objects := make([]map[apply.Ref]render.Object, len(records))
	for i, r := range records {
		parsed, err := storedObjects(r, x.objects)
		if err != nil {
			return err
		}
		objects[i] = make(map[apply.Ref]render.Object, len(parsed))
		for _, o := range parsed {
			objects[i][apply.RefOf(o.Unstructured)] = o
		}
	}
	for i, r := range records[:len(records)-1] {
		if excess == 0 || r.Status != release.Failed || !covered(objects[i], objects[i+1:]) {
			continue
		}
		if err := x.store.Delete(ctx, r.Key, r.Revision); err != nil {
			return err
		}
		excess--
	}
	return nil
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
