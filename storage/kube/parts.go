package kube

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// Parts have no owner references. Those would let Helm's pruning collect them,
// but a restore from backup changes UIDs, and the garbage collector would then
// delete the parts of a deployed release.

func partName(key release.Key, part string) string {
	return "fairlead.part.v1." + key.Name + "." + part
}

func (s *Store) partsMutex(key release.Key) *sync.Mutex {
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
		obj, err := s.objects.Get(ctx, key.Location().Namespace, partName(key, names[i]), kubeobject.ReadOptions{})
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

	s.lockedAt.Delete(key.Location())
	existing, err := s.listParts(ctx, key)
	if err != nil {
		return err
	}
	parts = slices.DeleteFunc(parts, func(p release.Part) bool {
		return slices.ContainsFunc(existing, func(m kubeobject.Metadata) bool { return m.Name == partName(key, p.Name) })
	})
	sent = len(parts) > 0
	if err := parallel.Each(ctx, len(parts), transfers, func(i int) error { return s.createPart(ctx, r, parts[i]) }); err != nil {
		return err
	}
	return then()
}

// createPart takes a webhook that hangs to have shown itself on the lock: a part
// may be slow just because it is large.
func (s *Store) createPart(ctx context.Context, r *release.Release, part release.Part) error {
	create := func(recordLike bool) error {
		obj := ownObject(r.Key, "part", partName(r.Key, part.Name), r.Labels, recordLike)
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
	mu.Lock()
	defer mu.Unlock()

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
			parts = slices.DeleteFunc(parts, func(m kubeobject.Metadata) bool { return m.Name == partName(key, name) })
		}
		if len(parts) == 0 {
			return nil
		}
	}
	return parallel.Each(ctx, len(parts), transfers, func(i int) error { return s.objects.Delete(ctx, parts[i]) })
}
