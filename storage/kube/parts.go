package kube

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// A part that a record needs has that record's owners, but is not owned by the record. That would let
// Helm's pruning collect it, but a restore from backup changes UIDs, and the
// garbage collector would then delete the parts of a deployed release.

func (s *Store) partsMutex(key release.Key) *sync.RWMutex {
	return &s.partsMu[maphash.Comparable(s.seed, key.Location())%uint64(len(s.partsMu))]
}

func (s *Store) listParts(ctx context.Context, key release.Key) ([]kubeobject.Metadata, error) {
	var opts kubeobject.ReadOptions
	if version, ok := s.lockedAt.Load(key.Location()); ok {
		opts.NotOlderThan = version.(string)
	}
	parts, _, err := s.objects.List(ctx, key.Location().Namespace, roleLabel+"=part", opts)
	return slices.DeleteFunc(parts, func(m kubeobject.Metadata) bool {
		return cmp.Or(m.Labels[releaseLabel], m.Labels["name"]) != key.Name
	}), err
}

// getParts leaves a part empty if it is missing.
func (s *Store) getParts(ctx context.Context, key release.Key, names []string) ([]release.Part, error) {
	parts := make([]release.Part, len(names))
	return parts, parallel.Each(ctx, len(names), transfers, func(i int) error {
		obj, err := s.objects.Get(ctx, key.Location().Namespace, storedname.Part(key.Name, names[i]), kubeobject.ReadOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err == nil {
			parts[i].Name = names[i]
			parts[i].Data, _ = obj.Bytes(kubeobject.Part) // what cannot be read counts as missing
		}
		return err
	})
}

// afterParts stores the parts that are missing, then calls then. If it sent any,
// it sweeps afterwards: they may have replaced others, or have found no head.
func (s *Store) afterParts(ctx context.Context, r *release.Release, parts []release.Part, then func() error) error {
	if len(parts) == 0 {
		return then()
	}
	key := r.Key
	var sent bool
	defer func() {
		if sent {
			s.sweep(ctx, key)
		}
	}()
	mu := s.partsMutex(key)
	mu.Lock()
	defer mu.Unlock()

	stored, err := s.partsBeforeWriting(ctx, key)
	if err != nil {
		return err
	}
	sent = slices.ContainsFunc(parts, func(p release.Part) bool { return stored[storedname.Part(key.Name, p.Name)].Name == "" })
	err = parallel.Each(ctx, len(parts), transfers, func(i int) error {
		if m, found := stored[storedname.Part(key.Name, parts[i].Name)]; found {
			return s.sharePart(ctx, r, parts[i], m)
		}
		return s.createPart(ctx, r, parts[i], partOwners(r.OwnerReferences))
	})
	if err != nil {
		return err
	}
	return then()
}

// partsBeforeWriting returns a release's parts by their objects' names.
func (s *Store) partsBeforeWriting(ctx context.Context, key release.Key) (map[string]kubeobject.Metadata, error) {
	s.lockedAt.Delete(key.Location())
	existing, err := s.listParts(ctx, key)
	stored := map[string]kubeobject.Metadata{}
	for _, m := range existing {
		stored[m.Name] = m
	}
	return stored, err
}

// sharePart makes a stored part last as long as r too. It adds r's owners to the
// part's, or removes them all if r has none.
func (s *Store) sharePart(ctx context.Context, r *release.Release, part release.Part, stored kubeobject.Metadata) error {
	owners := partOwners(slices.Concat(stored.OwnerReferences, r.OwnerReferences))
	if len(r.OwnerReferences) == 0 {
		owners = nil
	}
	if len(stored.OwnerReferences) == 0 || len(owners) == len(stored.OwnerReferences) {
		return nil
	}
	return s.setOwners(ctx, r.Key, part, stored, owners)
}

// setOwners sends the whole part again, since Helm's permissions do not include patch.
func (s *Store) setOwners(ctx context.Context, key release.Key, part release.Part, stored kubeobject.Metadata, owners []metav1.OwnerReference) error {
	obj := ownObject(key, "part", stored.Name, nil, isRecordLike(stored.Labels))
	obj.Labels, obj.Annotations, obj.OwnerReferences = stored.Labels, stored.Annotations, owners
	obj.Field, obj.Data = kubeobject.Part, part.Data
	_, err := s.objects.Update(ctx, obj)
	return err
}

// partOwners names each owner once, and none as the controller: an object can
// have only one, and revisions that share a part may have different ones.
func partOwners(all []metav1.OwnerReference) (owners []metav1.OwnerReference) {
	for _, owner := range all {
		if !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return o.UID == owner.UID }) {
			owner.Controller = nil
			owners = append(owners, owner)
		}
	}
	return owners
}

// createPart takes a webhook that hangs to have shown itself on the lock: a part
// may be slow just because it is large.
func (s *Store) createPart(ctx context.Context, r *release.Release, part release.Part, owners []metav1.OwnerReference) error {
	create := func(recordLike bool) error {
		obj := ownObject(r.Key, "part", storedname.Part(r.Name, part.Name), r.Labels, recordLike)
		obj.Annotations, obj.OwnerReferences = r.Annotations, owners
		obj.Field, obj.Data = kubeobject.Part, part.Data
		_, _, err := s.objects.Create(ctx, obj)
		return err
	}
	stored, _ := s.recordLike.Load(r.Location())
	recordLike, _ := stored.(bool)
	err := create(recordLike)
	if !recordLike && isRefusal(err) {
		err = create(true)
	}
	if apierrors.IsAlreadyExists(err) { // the name stands for the content
		return nil
	}
	return err
}

// sweep deletes the parts that no record refers to. If it fails, the next
// writer tries again.
func (s *Store) sweep(ctx context.Context, key release.Key) {
	parts, err := s.listParts(ctx, key)
	if err == nil {
		err = s.deleteUnused(ctx, key, parts)
	}
	s.logCleanup(key, err)
}

func (s *Store) logCleanup(key release.Key, err error) {
	if err != nil {
		s.log.Debug("clean-up of a large record is left to the next writer", "release", key.String(), "error", err)
	}
}

// deleteUnused deletes those of parts that no record refers to. It has to read
// the records: a Helm rollback copies one, and the copy shares its parts.
func (s *Store) deleteUnused(ctx context.Context, key release.Key, parts []kubeobject.Metadata) error {
	if len(parts) == 0 {
		return nil
	}
	mu := s.partsMutex(key)
	mu.RLock()
	defer mu.RUnlock()

	entries, err := s.History(ctx, key)
	if err != nil {
		return err
	}
	for _, e := range slices.Backward(entries) {
		_, names, err := s.getHead(ctx, key, e.Revision)
		if errors.As(err, new(*storage.CorruptError)) {
			return nil // it may be repaired, and need any of them
		}
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			return err
		}
		for _, name := range names {
			parts = slices.DeleteFunc(parts, func(m kubeobject.Metadata) bool { return m.Name == storedname.Part(key.Name, name) })
		}
		if len(parts) == 0 {
			return nil
		}
	}
	return parallel.Each(ctx, len(parts), transfers, func(i int) error { return s.objects.Delete(ctx, parts[i]) })
}
