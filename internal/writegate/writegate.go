// Package writegate lets a lock hold back the writes that are made under it.
// The lock puts a Gate into its context, and whatever sends a write calls Wait
// before every attempt, retries included.
package writegate

import (
	"context"
	"errors"
	"fmt"
)

// ErrClosed is wrapped by every error of Wait. Trying again cannot help.
var ErrClosed = errors.New("the write was not sent")

// Gate returns nil once a write may be sent. It blocks while the lock is in
// doubt, and fails if the lock is lost or ctx ends.
type Gate func(ctx context.Context) error

type key struct{}

// With returns a context whose writes wait for gate. A nil gate removes any.
func With(ctx context.Context, gate Gate) context.Context {
	return context.WithValue(ctx, key{}, gate)
}

// From returns the gate of a context, or nil.
func From(ctx context.Context) Gate {
	gate, _ := ctx.Value(key{}).(Gate)
	return gate
}

// Wait passes the gate of ctx, if it has one.
func Wait(ctx context.Context) error {
	if gate := From(ctx); gate != nil {
		if err := gate(ctx); err != nil {
			return fmt.Errorf("%w: %w", ErrClosed, err)
		}
	}
	return nil
}
