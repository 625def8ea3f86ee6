package kube

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// Helm stores no subcharts, so the parts that hold them must never be in its way,
// or in that of a deploy. They are written last, give way to a quota, and are owned
// by the records that use them, so that they go when Helm deletes those.

// subchartsTime bounds storing them, which leaves the caller time to finish.
const subchartsTime = 10 * time.Second

// splitOptional separates the parts that a record needs from those with its subcharts.
func splitOptional(parts []release.Part) (needed, optional []release.Part) {
	for _, p := range parts {
		if p.Optional {
			optional = append(optional, p)
		} else {
			needed = append(needed, p)
		}
	}
	return needed, optional
}

// keepSubcharts follows a write of r, whose object is head. A failure is only logged.
func (s *Store) keepSubcharts(ctx context.Context, r *release.Release, head kubeobject.Metadata, parts []release.Part) {
	if r.Status.IsPending() || r.Incomplete() {
		return
	}
	if len(parts) == 0 && r.RollbackRevision > 0 && (r.Status == release.Deployed || r.Status == release.Failed) {
		// A rollback refers to its target's parts, and has not read them.
		names, _ := s.codec.PartNames(r) // r has just been encoded
		for _, name := range names {
			parts = append(parts, release.Part{Name: name})
		}
	}
	if len(parts) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, subchartsTime)
	defer cancel()
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: s.objects.Resource().Kind, Name: head.Name, UID: types.UID(head.UID)}
	stored, err := s.partsBeforeWriting(ctx, r.Key)
	if err == nil {
		err = parallel.Each(ctx, len(parts), transfers, func(i int) error {
			return s.ownPart(ctx, r, parts[i], stored[storedname.Part(r.Name, parts[i].Name)], owner)
		})
	}
	if err != nil {
		s.log.Warn("the release's subcharts were not stored", "release", r.String(), "error", err)
	}
}

// ownPart makes a record one of the owners of a part. stored is zero if the part
// does not exist, and part has no data if it has not been read.
func (s *Store) ownPart(ctx context.Context, r *release.Release, part release.Part, stored kubeobject.Metadata, record metav1.OwnerReference) error {
	owners := partOwners(append(slices.Clip(stored.OwnerReferences), record))
	switch {
	case stored.Name == "" && part.Data == nil, len(owners) == len(stored.OwnerReferences):
		return nil
	case stored.Name == "":
		return s.createPart(ctx, r, part, owners)
	case part.Data == nil:
		read, err := s.getParts(ctx, r.Key, []string{part.Name})
		if part = read[0]; err != nil || part.Data == nil {
			return err
		}
	}
	return s.setOwners(ctx, r.Key, part, stored, owners)
}

// FreeQuota deletes the parts that hold a release's subcharts, and reports whether
// there were any. A run calls it when a quota refuses a record or an object.
func (s *Store) FreeQuota(ctx context.Context, key release.Key) (freed bool, err error) {
	if err := cmp.Or(s.ready(), key.Validate()); err != nil {
		return false, err
	}
	parts, err := s.listParts(ctx, key)
	if err != nil {
		return false, err
	}
	isRecord := func(owner metav1.OwnerReference) bool {
		_, ok := revisionOf(owner.Name, key.Name)
		return ok
	}
	parts = slices.DeleteFunc(parts, func(m kubeobject.Metadata) bool { return !slices.ContainsFunc(m.OwnerReferences, isRecord) })
	return len(parts) > 0, parallel.Each(ctx, len(parts), transfers, func(i int) error { return s.objects.Delete(ctx, parts[i]) })
}
