package parallel

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestDetach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped := errors.New("stopped by itself")
		for takes, want := range map[time.Duration]error{grace / 2: stopped, time.Hour: context.Canceled} {
			ctx, cancel := context.WithCancel(t.Context())
			start := time.Now()
			_, err := Detach(ctx, func() (int, error) {
				cancel()
				time.Sleep(takes)
				return 0, stopped
			})
			if !errors.Is(err, want) || time.Since(start) > grace {
				t.Errorf("work of %v: got %v after %v", takes, err, time.Since(start))
			}
		}
		time.Sleep(time.Hour)

		defer func() {
			if value := recover(); value != "fault" {
				t.Errorf("recovered %v", value)
			}
		}()
		_, _ = Detach(t.Context(), func() (int, error) { panic("fault") })
	})
}
