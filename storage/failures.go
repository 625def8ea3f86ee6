package storage

import (
	"context"

	"github.com/fairlead-sdk/fairlead/release"
)

// FailureStore is a [Store] that also keeps a count of each release's failed
// deploys. That cannot be in a record, since undoing a failed install leaves
// none. With any other store, the count is kept in memory.
type FailureStore interface {
	// Failures returns what SetFailures last stored, or the zero value.
	Failures(ctx context.Context, key release.Key) (Failures, error)
	// SetFailures replaces the count. The zero value removes it.
	SetFailures(ctx context.Context, key release.Key, f Failures) error
}

// Failures counts the deploys of a release that have failed in a row with one input.
type Failures struct {
	// Input is a digest of the chart, the values and the options.
	Input string `json:"input"`
	Count int    `json:"count"`
	// Revision was the release's newest after the last failure, or 0 if it had none.
	Revision int `json:"revision"`
	// Message is the first line of the last error.
	Message string `json:"message"`
}
