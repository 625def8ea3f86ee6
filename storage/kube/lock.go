package kube

import (
	"context"
	"crypto/rand"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/lease"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// locks keeps each lease in the annotations of an object with no data. Its
// requests skip the queue, or a busy client would starve its own heartbeat.
type locks struct{ *Store }

const (
	tokenAnnotation  = "fairlead-token"
	holderAnnotation = "fairlead-holder"
	expiryAnnotation = "fairlead-expiry"
	beatAnnotation   = "fairlead-beat" // the server drops an update that changes nothing
)

func lockName(key release.Key) string { return "fairlead.lock.v1." + key.Name }

func lockObject(key release.Key, r lease.Record) kubeobject.Object {
	return kubeobject.Object{SecretType: "fairlead/lock.v1", Urgent: true, Metadata: kubeobject.Metadata{
		Namespace: key.Namespace, Name: lockName(key), UID: r.ID, ResourceVersion: r.Version, Labels: ownLabels(key, "lock"),
		Annotations: map[string]string{
			tokenAnnotation: r.Token, holderAnnotation: r.Holder, expiryAnnotation: r.Expiry.String(), beatAnnotation: rand.Text(),
		},
	}}
}

func lockRecord(m kubeobject.Metadata, err error, changed bool) (lease.Record, error) {
	if changed {
		return lease.Record{}, lease.ErrChanged
	}
	expiry, _ := time.ParseDuration(m.Annotations[expiryAnnotation]) // 0 means the waiter's own
	return lease.Record{Token: m.Annotations[tokenAnnotation], Holder: m.Annotations[holderAnnotation],
		Expiry: expiry, ID: m.UID, Version: m.ResourceVersion}, err
}

func (l locks) Create(ctx context.Context, key release.Key, r lease.Record) (lease.Record, error) {
	r.ID, r.Version = "", ""
	m, _, err := l.objects.Create(ctx, lockObject(key, r))
	if err == nil {
		l.lockedAt.Store(key, m.ResourceVersion)
	}
	return lockRecord(m, err, apierrors.IsAlreadyExists(err))
}

func (l locks) Read(ctx context.Context, key release.Key) (lease.Record, error) {
	m, err := l.objects.Get(ctx, key.Namespace, lockName(key), kubeobject.ReadOptions{Urgent: true})
	return lockRecord(m.Metadata, err, apierrors.IsNotFound(err))
}

func (l locks) Renew(ctx context.Context, key release.Key, r lease.Record) (lease.Record, error) {
	m, err := l.objects.Update(ctx, lockObject(key, r))
	return lockRecord(m, err, apierrors.IsNotFound(err) || apierrors.IsConflict(err))
}

func (l locks) Delete(ctx context.Context, key release.Key, r lease.Record) error {
	l.lockedAt.Delete(key)
	return l.objects.Delete(ctx, lockObject(key, r).Metadata, true)
}
