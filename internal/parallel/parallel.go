// Package parallel runs indexed work on a bounded number of goroutines.
package parallel

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// Each calls fn for every index below n, at most limit at a time, and returns
// when all calls have ended. A failure does not stop the others: their errors
// are joined in index order. Once ctx has ended no further call starts, and its
// cause is the result. A panic in fn is raised again in the caller's goroutine,
// where deferred clean-up and recover can see it.
func Each(ctx context.Context, n, limit int, fn func(i int) error) error {
	var (
		next     atomic.Int64
		done     atomic.Int64
		panicked atomic.Pointer[func()]
		wg       sync.WaitGroup
	)
	errs := make([]error, n)
	work := func() {
		for ctx.Err() == nil && panicked.Load() == nil {
			i := int(next.Add(1)) - 1
			if i >= n {
				return
			}
			if errs[i] = fn(i); errs[i] == nil {
				done.Add(1)
			}
		}
	}
	if workers := min(n, limit); workers <= 1 {
		work()
	} else {
		for range workers {
			wg.Go(func() {
				defer func() {
					if value := recover(); value != nil {
						raise := func() { panic(value) }
						panicked.CompareAndSwap(nil, &raise)
					}
				}()
				work()
			})
		}
		wg.Wait()
	}
	if raise := panicked.Load(); raise != nil {
		(*raise)()
	}
	if int(done.Load()) < n && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(errs...)
}

// All runs the functions at once, under the rules of [Each].
func All(ctx context.Context, fns ...func() error) error {
	return Each(ctx, len(fns), len(fns), func(i int) error { return fns[i]() })
}

// EachUntilError is [Each], except that no call starts after a failure, and the
// result is the first failure alone: one outage is not three hundred errors.
func EachUntilError(ctx context.Context, n, limit int, fn func(i int) error) error {
	scheduling, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if Each(scheduling, n, limit, func(i int) error {
		err := fn(i)
		if err != nil {
			stop(err)
		}
		return err
	}) != nil {
		return context.Cause(scheduling)
	}
	return nil
}

// First runs the functions at once, under the rules of [EachUntilError].
func First(ctx context.Context, fns ...func() error) error {
	return EachUntilError(ctx, len(fns), len(fns), func(i int) error { return fns[i]() })
}
