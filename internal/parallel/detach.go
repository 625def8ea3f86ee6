package parallel

import (
	"context"
	"time"
)

// grace is how long cancelled work has to stop by itself.
const grace = 250 * time.Millisecond

// Detach returns what fn returns, or the context's error soon after ctx ends.
// It is for computations that watch ctx, but call libraries that cannot be
// interrupted. If fn is in such a call, it is left to finish in the background,
// so it must end in bounded time, and must not touch what the caller may change.
// A panic in fn is raised again in the caller's goroutine.
func Detach[T any](ctx context.Context, fn func() (T, error)) (T, error) {
	if ctx.Done() == nil {
		return fn()
	}
	type outcome struct {
		value    T
		err      error
		panicked any
	}
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		defer func() {
			o.panicked = recover()
			done <- o
		}()
		o.value, o.err = fn()
	}()
	var o outcome
	select {
	case o = <-done:
	case <-ctx.Done():
		select {
		case o = <-done:
		case <-time.After(grace):
			o.err = ctx.Err()
		}
	}
	if o.panicked != nil {
		panic(o.panicked)
	}
	return o.value, o.err
}
