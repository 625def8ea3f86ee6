package storage_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

func TestMemory(t *testing.T) {
	store := storage.NewMemory()
	storagetest.Run(t, storagetest.Config{
		Open: func(*testing.T) storage.Store { return store },

		StorageNamespaces: true,
	})
}

func ExampleStore() {
	ctx := context.Background()
	var store storage.Store = storage.NewMemory()
	key := release.Key{Namespace: "shop", Name: "web"}

	held, unlock, err := store.Lock(ctx, key, "nightly job")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = unlock(ctx) }()
	if err := store.Create(held, &release.Release{Key: key, Revision: 1, Status: release.Deployed}); err != nil {
		log.Fatal(err)
	}

	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	_, _, err = store.Lock(brief, key, "someone else")
	if busy, ok := errors.AsType[*storage.BusyError](err); ok {
		fmt.Println("held by", busy.Holder)
	}
	// Output: held by nightly job
}

func ExampleStore_storageNamespace() {
	ctx, store := context.Background(), storage.NewMemory()
	key := release.Key{Namespace: "shop", Name: "web", StorageNamespace: "flux-system"}
	if err := store.Create(ctx, &release.Release{Key: key, Revision: 1, Status: release.Deployed}); err != nil {
		log.Fatal(err)
	}
	releases, err := store.List(ctx, storage.Query{Namespace: "flux-system"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(releases[0].Key, "is stored in", releases[0].StorageNamespace)
	// Output: shop/web is stored in flux-system
}
