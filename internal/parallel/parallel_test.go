package parallel

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
)

func TestEachRunsAllAndJoinsErrorsInOrder(t *testing.T) {
	var calls atomic.Int32
	err := Each(t.Context(), 20, 4, func(i int) error {
		calls.Add(1)
		if i%7 == 0 {
			return fmt.Errorf("%d", i)
		}
		return nil
	})
	if calls.Load() != 20 || err == nil || err.Error() != "0\n7\n14" {
		t.Fatalf("%d calls, error %q", calls.Load(), err)
	}
}

func TestEachStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	calls := 0
	err := Each(ctx, 5, 1, func(int) error { calls++; cancel(); return nil })
	if calls != 1 || !errors.Is(err, context.Canceled) {
		t.Fatalf("%d calls, error %v", calls, err)
	}
}

func TestEachRaisesPanicInCaller(t *testing.T) {
	defer func() {
		if got := recover(); got != "boom" {
			t.Fatalf("recovered %v", got)
		}
	}()
	_ = Each(t.Context(), 8, 4, func(int) error { panic("boom") })
}
