package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// diamond has b and c after a, d after both, and e after d. x stands alone.
func diamond() *Graph[string] {
	var g Graph[string]
	a := g.Add("a")
	d := g.Add("d", g.Join(g.Add("b", a), g.Add("c", a)))
	g.Resume("e", d)
	g.Add("x")
	return &g
}

func TestRun(t *testing.T) {
	failure := errors.New("failure")
	for name, c := range map[string]struct {
		limit   int
		results map[string]error
		want    string
		err     error
	}{
		"parallel":               {9, nil, "a0 b1 c1 d2 e3 x0", nil},
		"bounded":                {1, nil, "a0 b2 c3 d4 e5 x1", nil},
		"a failure skips":        {9, map[string]error{"b": failure}, "a0 b1 c1 x0", failure},
		"postponed work resumes": {9, map[string]error{"b": ErrPostponed}, "a0 b1 c1 e2 x0", nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				var started []string
				start := time.Now()
				err := diamond().Run(t.Context(), c.limit, func(name string) error {
					mu.Lock()
					started = append(started, fmt.Sprint(name, time.Since(start).Seconds()))
					mu.Unlock()
					time.Sleep(time.Second)
					return c.results[name]
				})
				slices.Sort(started)
				if got := strings.Join(started, " "); got != c.want || !errors.Is(err, c.err) {
					t.Errorf("got %s, %v; want %s, %v", got, err, c.want, c.err)
				}
			})
		})
	}
}

func TestNothingStartsAfterACancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	calls := 0
	err := diamond().Run(ctx, 1, func(string) error { calls++; cancel(); return nil })
	if calls != 1 || !errors.Is(err, context.Canceled) {
		t.Errorf("%d calls, %v", calls, err)
	}
}

func TestAPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if value := recover(); value != "boom" {
			t.Errorf("recovered %v", value)
		}
	}()
	_ = diamond().Run(t.Context(), 2, func(string) error { panic("boom") })
}

func TestOrderAndCycles(t *testing.T) {
	g := diamond()
	sorted, err := g.Sorted()
	if got := fmt.Sprint(sorted, g.Waves(), err); got != "[a b c d e x] [[a x] [b c] [d] [e]] <nil>" {
		t.Error(got)
	}
	g.Follow(0, 4)
	err = g.Run(t.Context(), 1, func(name string) error { t.Errorf("%s ran", name); return nil })
	if cycle, ok := errors.AsType[*CycleError[string]](err); !ok || cycle.Error() != "dependency cycle: a needs d needs b needs a" {
		t.Error(err)
	}
}
