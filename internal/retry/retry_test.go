package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesGrowUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		last, want, attempts := time.Now(), time.Duration(0), 0
		for attempt := range Attempts(ctx, time.Second, 8*time.Second) {
			if pause := time.Since(last); attempt != attempts || pause < want*3/4 || pause > want*5/4+1 {
				t.Fatalf("attempt %d came as number %d after %v, want about %v", attempts, attempt, pause, want)
			}
			last, want, attempts = time.Now(), min(max(2*want, time.Second), 8*time.Second), attempts+1
		}
		if ctx.Err() == nil {
			t.Error("the loop ended before its context")
		}
	})
}
