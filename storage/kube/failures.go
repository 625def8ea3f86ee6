package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

var _ storage.FailureStore = (*Store)(nil)

const failuresAnnotation = "fairlead-failures"

// Failures implements [storage.FailureStore]. A damaged count is no count.
func (s *Store) Failures(ctx context.Context, key release.Key) (f storage.Failures, err error) {
	if err := errors.Join(s.ready(), key.Validate()); err != nil {
		return f, err
	}
	stored, err := s.objects.Get(ctx, key.Location().Namespace, storedname.Failures(key.Name), kubeobject.ReadOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return f, fmt.Errorf("reading the failures of release %s: %w", key, err)
	}
	_ = json.Unmarshal([]byte(stored.Annotations[failuresAnnotation]), &f)
	return f, nil
}

// SetFailures implements [storage.FailureStore], with an object beside the records.
// It has the labels that [storage.WithLockLabels] put into ctx.
func (s *Store) SetFailures(ctx context.Context, key release.Key, f storage.Failures) error {
	if err := errors.Join(s.ready(), key.Validate()); err != nil {
		return err
	}
	text, _ := json.Marshal(f) // holds only strings and numbers
	object := func(recordLike bool) kubeobject.Object {
		obj := ownObject(key, "failures", storedname.Failures(key.Name), storage.LockLabels(ctx), recordLike)
		obj.Annotations = map[string]string{failuresAnnotation: string(text)}
		return obj
	}
	// The type of a Secret cannot change, so an old one is not updated.
	err := s.objects.Delete(ctx, object(false).Metadata)
	if err == nil && f != (storage.Failures{}) {
		if _, _, err = s.objects.Create(ctx, object(false)); isRefusal(err) {
			_, _, err = s.objects.Create(ctx, object(true))
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("recording the failures of release %s: %w", key, err)
	}
	return nil
}
