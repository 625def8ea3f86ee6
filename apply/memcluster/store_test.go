package memcluster

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestOldChangesExpire(t *testing.T) {
	s := newStore()
	for range 2*keptChanges + 1 {
		s.put(key{pods, "a", "b"}, &object{})
	}
	if _, err := s.since(1); !apierrors.IsResourceExpired(err) {
		t.Errorf("got %v, want an expired version", err)
	}
	changes, err := s.since(s.version - keptChanges)
	if err != nil || len(changes) != keptChanges || changes[0].after.GetResourceVersion() != "10002" {
		t.Errorf("%d changes, error %v", len(changes), err)
	}
}
