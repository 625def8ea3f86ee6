package helm2_test

import (
	"errors"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/helm2"
)

func TestOnlyListedRecordsAreTouched(t *testing.T) {
	store, err := helm2.New(&rest.Config{Host: "http://127.0.0.1:1"}, helm2.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if err := store.Delete(t.Context(), helm2.Record{Release: "web", Kind: helm2.ConfigMap}); !errors.Is(err, storage.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
