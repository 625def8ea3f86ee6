package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/release"
)

// remove uninstalls the release.
func (x *execution) remove(ctx context.Context) error {
	r := x.revision
	if err := x.runHooks(ctx, x.pre); err != nil {
		return errors.Join(err, x.saveOutcome())
	}
	if len(x.pre) > 0 || x.history.last().Status == release.Uninstalling {
		if err := x.refreshDeletions(ctx); err != nil {
			return err
		}
	}
	if r.Status != release.Uninstalled {
		if err := x.supersede(r.Revision); err != nil {
			return err
		}
		r.Status, r.Deleted, r.Description = release.Uninstalling, time.Now(), pendingMark+"uninstall in progress"
		// In a namespace that is being deleted, the record may be gone already.
		if err := x.save(x.writes); err != nil && !errors.Is(err, ErrOvertaken) {
			return err
		}
	}
	// Namespaces stay until the last hook has run in them.
	split := slices.IndexFunc(append(slices.Clone(x.deletions), nil), func(s *step) bool { return s == nil || deletionRank(s.ref) == rankNamespace })
	if err := x.deleteForGood(ctx, x.deletions[:split]); err != nil {
		return err
	}
	if err := x.runHooks(ctx, x.post); err != nil {
		return errors.Join(err, x.saveOutcome())
	}
	namespaces := slices.Clone(x.deletions[split:])
	home := slices.IndexFunc(namespaces, func(s *step) bool { return x.isHome(s.ref) })
	if err := x.deleteForGood(ctx, slices.DeleteFunc(slices.Clone(namespaces), func(s *step) bool { return x.isHome(s.ref) })); err != nil {
		return err
	}
	if home >= 0 {
		if err := x.deleteAll(ctx, namespaces[home:home+1]); err != nil {
			return err
		}
	}
	r.Status, r.Description = release.Uninstalled, cmp.Or(x.run.Description, "Uninstallation complete")
	if x.keepHistory {
		return x.saveOutcome()
	}
	closing, cancel := x.closing()
	defer cancel()
	for _, e := range x.history.entries {
		// With the namespace go the lock and the records, whatever happens here.
		if err := x.store.Delete(closing, e.Key, e.Revision); err != nil && home < 0 {
			return fmt.Errorf("deleting revision %d: %w", e.Revision, err)
		}
	}
	return nil
}

// deleteForGood deletes, and waits until all is gone if the caller asked to.
func (x *execution) deleteForGood(ctx context.Context, steps []*step) error {
	if err := x.deleteAll(ctx, steps); err != nil || !x.run.waits() || len(steps) == 0 {
		return err
	}
	objects := make([]*unstructured.Unstructured, len(steps))
	for i, s := range steps {
		objects[i] = s.live
	}
	return x.cluster.WaitDeleted(ctx, objects, x.waitOptions(ctx))
}
