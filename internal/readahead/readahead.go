// Package readahead lets a store fetch a release's deployed record in the same
// round trip as its history. The record is kept in the context, so it also
// passes through a store that wraps another, and is dropped with the call.
package readahead

import (
	"context"
	"sync"
)

type key struct{}

// With returns a context for a call of a store's History, and for the calls of
// Get that follow at once. Those may return a record as History saw it.
func With(ctx context.Context) context.Context {
	return context.WithValue(ctx, key{}, new(sync.Map))
}

// From returns where a store may keep records, under keys of a type of its own.
// It is nil unless ctx comes from [With].
func From(ctx context.Context) *sync.Map {
	records, _ := ctx.Value(key{}).(*sync.Map)
	return records
}
