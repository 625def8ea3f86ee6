package kube

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// encode returns the object of a record, and the parts that did not fit in it.
func (s *Store) encode(r *release.Release, timeLabel string) (kubeobject.Object, []release.Part, error) {
	if err := storage.Validate(r); err != nil {
		return kubeobject.Object{}, nil, err
	}
	payload, parts, err := s.codec.Split(r, objectLimit)
	labels := map[string]string{"name": r.Name, "owner": "helm", "status": string(r.Status),
		"version": strconv.Itoa(r.Revision), timeLabel: strconv.FormatInt(time.Now().Unix(), 10)}
	maps.Copy(labels, r.Labels)
	return kubeobject.Object{
		Metadata: kubeobject.Metadata{Namespace: r.Location().Namespace, Name: storedname.Record(r.Name, r.Revision), Labels: labels,
			Annotations: r.Annotations, OwnerReferences: r.OwnerReferences},
		SecretType: storedname.RecordType, Field: kubeobject.Record, Data: payload,
	}, parts, failure("encoding", r.Key, r.Revision, err)
}

// Create implements [storage.Store]. A record that fits one object takes one
// request.
func (s *Store) Create(ctx context.Context, r *release.Release) error {
	if err := s.ready(); err != nil {
		return err
	}
	head, parts, err := s.encode(r, "createdAt")
	if err != nil {
		return err
	}
	needed, optional := splitOptional(parts)
	var stored kubeobject.Metadata
	create := func() (err error) {
		stored, err = s.createHead(ctx, head)
		return err
	}
	switch {
	case r.Incomplete():
		err = release.ErrIncomplete
	case !r.Status.IsPending():
		err = s.afterParts(ctx, r, needed, create)
	default:
		// A pending record keeps Helm out, so it does not wait for its parts.
		if err = create(); err != nil {
			break
		}
		if err = s.afterParts(ctx, r, needed, func() error { return nil }); err != nil {
			s.logCleanup(r.Key, s.Delete(ctx, r.Key, r.Revision))
		}
	}
	if err == nil {
		s.keepSubcharts(ctx, r, stored, optional)
	}
	return failure("creating", r.Key, r.Revision, err)
}

func (s *Store) createHead(ctx context.Context, head kubeobject.Object) (kubeobject.Metadata, error) {
	created, retried, err := s.objects.Create(ctx, head)
	if !apierrors.IsAlreadyExists(err) {
		return created, err
	}
	if retried { // it may be our own, if a reply was lost
		existing, err := s.objects.Get(ctx, head.Namespace, head.Name, kubeobject.ReadOptions{})
		if err != nil {
			return kubeobject.Metadata{}, err
		}
		if payload, err := existing.Bytes(kubeobject.Record); err == nil && bytes.Equal(payload, head.Data) {
			return existing.Metadata, nil
		}
	}
	return kubeobject.Metadata{}, storage.ErrExists
}

// Update implements [storage.Store]. A record that fits one object takes one
// request, and parts that are stored already are not sent again.
func (s *Store) Update(ctx context.Context, r *release.Release) error {
	if err := s.ready(); err != nil {
		return err
	}
	head, parts, err := s.encode(r, "modifiedAt")
	if err != nil {
		return err
	}
	needed, optional := splitOptional(parts)
	var stored kubeobject.Metadata
	err = s.afterParts(ctx, r, needed, func() (err error) {
		stored, err = s.objects.Update(ctx, head)
		return err
	})
	if err == nil {
		s.keepSubcharts(ctx, r, stored, optional)
	} else if apierrors.IsNotFound(err) {
		err = storage.ErrNotFound
	}
	return failure("updating", r.Key, r.Revision, err)
}

// Delete implements [storage.Store]. The parts that no other revision shares go
// with the record.
func (s *Store) Delete(ctx context.Context, key release.Key, revision int) error {
	if err := s.ready(); err != nil {
		return err
	}
	if err := key.Validate(); err != nil {
		return err
	}
	var parts []kubeobject.Metadata
	var listErr error
	var listing sync.WaitGroup
	listing.Go(func() { parts, listErr = s.listParts(ctx, key) })
	err := s.objects.Delete(ctx, kubeobject.Metadata{Namespace: key.Location().Namespace, Name: storedname.Record(key.Name, revision)})
	listing.Wait()
	if err = cmp.Or(err, listErr); err == nil {
		err = s.deleteUnused(ctx, key, parts)
	}
	return failure("deleting", key, revision, err)
}
