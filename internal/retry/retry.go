// Package retry paces a loop that tries something again.
package retry

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/cenkalti/backoff/v5"
)

var errAgain = errors.New("try again")

// Attempts yields 0 at once, then 1, 2 and so on after pauses that double from
// first to longest, with jitter. The loop ends by itself only when ctx does.
func Attempts(ctx context.Context, first, longest time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		attempt := -1
		_, _ = backoff.Retry(ctx, func() (struct{}, error) {
			if attempt++; yield(attempt) {
				return struct{}{}, errAgain
			}
			return struct{}{}, nil
		}, backoff.WithBackOff(Exponential(first, longest)), backoff.WithMaxElapsedTime(0))
	}
}

// Exponential returns the pauses that Attempts makes.
func Exponential(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.25}
}
