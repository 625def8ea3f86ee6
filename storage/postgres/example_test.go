package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/postgres"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := postgres.Open(ctx, os.Getenv("HELM_DRIVER_SQL_CONNECTION_STRING"), postgres.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	releases, err := store.List(ctx, storage.Query{})
	fmt.Println(len(releases), err)
}
