package kube

import (
	"context"
	"crypto/rand"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/lease"
	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// Lock implements [storage.Store]. A free lock takes one request, and so does
// unlocking. Meanwhile it removes any parts that a killed writer left behind.
func (s *Store) Lock(ctx context.Context, key release.Key, holder string) (context.Context, func(context.Context) error, error) {
	if err := s.ready(); err != nil {
		return nil, nil, err
	}
	return s.locker.Lock(ctx, key, holder, func(held context.Context) { s.sweep(held, key) })
}

// locks keeps each lease in the annotations of an object. Its requests skip the
// queue, or a busy client would starve its own heartbeat.
type locks struct{ store *Store }

const (
	tokenAnnotation  = "fairlead-token"
	holderAnnotation = "fairlead-holder"
	expiryAnnotation = "fairlead-expiry"
	beatAnnotation   = "fairlead-beat" // the server drops an update that changes nothing

	// hangsAfter is how long the ordinary lock may take to be created.
	hangsAfter = 2 * time.Second
)

// lockObject has none of the record's owners: deleting an owner often starts an
// uninstall, and the garbage collector would take the lock from it.
func lockObject(key release.Key, r lease.Record, recordLike bool) kubeobject.Object {
	obj := ownObject(key, "lock", storedname.Lock(key.Name), r.Labels, recordLike)
	obj.UID, obj.ResourceVersion, obj.Urgent = r.ID, r.Version, true
	obj.Annotations = map[string]string{
		tokenAnnotation: r.Token, holderAnnotation: r.Holder, expiryAnnotation: r.Expiry.String(), beatAnnotation: rand.Text(),
	}
	return obj
}

func lockRecord(m kubeobject.Metadata) lease.Record {
	expiry, _ := time.ParseDuration(m.Annotations[expiryAnnotation]) // 0 means the waiter's own
	return lease.Record{Token: m.Annotations[tokenAnnotation], Holder: m.Annotations[holderAnnotation],
		Expiry: expiry, Labels: m.Labels, ID: m.UID, Version: m.ResourceVersion}
}

// writeError returns the error of a write in the terms of lease.Backend.
func writeError(err error, changed bool) error {
	switch {
	case changed:
		return lease.ErrChanged
	case isRefusal(err):
		return &lease.RefusedError{Err: err}
	}
	return err
}

func (l locks) Create(ctx context.Context, key release.Key, r lease.Record) (lease.Record, error) {
	quick, cancel := context.WithTimeout(ctx, hangsAfter)
	defer cancel()
	m, _, err := l.store.objects.Create(quick, lockObject(key, r, false))
	if hung := err != nil && quick.Err() != nil; hung || isRefusal(err) {
		m, _, err = l.store.objects.Create(ctx, lockObject(key, r, true))
	}
	if err == nil {
		l.store.lockedAt.Store(key, m.ResourceVersion)
		l.store.recordLike.Store(key, isRecordLike(m.Labels))
	}
	return lockRecord(m), writeError(err, apierrors.IsAlreadyExists(err))
}

func (l locks) Read(ctx context.Context, key release.Key) (lease.Record, error) {
	obj, err := l.store.objects.Get(ctx, key.Namespace, storedname.Lock(key.Name), kubeobject.ReadOptions{Urgent: true})
	if apierrors.IsNotFound(err) {
		err = lease.ErrChanged
	}
	return lockRecord(obj.Metadata), err
}

func (l locks) Update(ctx context.Context, key release.Key, r lease.Record) (lease.Record, error) {
	m, err := l.store.objects.Update(ctx, lockObject(key, r, isRecordLike(r.Labels)))
	return lockRecord(m), writeError(err, apierrors.IsNotFound(err) || apierrors.IsConflict(err))
}

func (l locks) Delete(ctx context.Context, key release.Key, r lease.Record) error {
	l.store.lockedAt.Delete(key)
	l.store.recordLike.Delete(key)
	err := l.store.objects.DeleteExactly(ctx, lockObject(key, r, false).Metadata, true)
	return writeError(err, apierrors.IsNotFound(err) || apierrors.IsConflict(err))
}
