package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/postgres"
)

// client returns a client for the configured cluster and store.
func (t *tool) client(ctx context.Context) (*action.Client, error) {
	opts := action.Options{FieldManager: t.fieldManager, Logger: t.logger()}
	if t.settings.UsesSQL() {
		if t.settings.SQLConnection == "" {
			return nil, errors.New("HELM_DRIVER is sql, but HELM_DRIVER_SQL_CONNECTION_STRING is not set")
		}
		store, err := postgres.Open(ctx, t.settings.SQLConnection, postgres.Options{})
		if err != nil {
			return nil, err
		}
		t.closers, opts.Store = append(t.closers, store.Close), store
	}
	return t.settings.Client(opts)
}

// connect returns a client, and the key of the named release.
func (t *tool) connect(ctx context.Context, name string) (*action.Client, release.Key, error) {
	key, err := t.releaseKey(name)
	if err != nil {
		return nil, key, err
	}
	client, err := t.client(ctx)
	return client, key, err
}

func (t *tool) releaseKey(name string) (release.Key, error) {
	namespace, err := t.settings.ReleaseNamespace()
	if err != nil {
		return release.Key{}, err
	}
	key := release.Key{Namespace: namespace, Name: name}.StoredIn(t.storageNamespace)
	return key, key.Validate()
}

func (t *tool) logger() *slog.Logger {
	if !t.debug {
		return nil
	}
	return slog.New(slog.NewTextHandler(t.stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
}
