//go:build bench

package bench

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"testing"
	"time"
)

const megabyte = 1e6

// cost is what one operation took.
type cost struct {
	seconds   float64
	allocated float64 // bytes
	peak      float64 // bytes of heap above the level at the start
	traffic
}

func (c cost) String() string {
	text := fmt.Sprintf("%.2f s", c.seconds)
	if c.seconds < 1 {
		text = fmt.Sprintf("%.1f ms", 1000*c.seconds)
	}
	if c.requests > 0 {
		text += fmt.Sprintf(", %d requests", c.requests)
	}
	if c.allocated > 0 {
		text += fmt.Sprintf(", %.1f MB allocated", c.allocated/megabyte)
	}
	return text
}

// measure runs op once. If profile is not empty and profiles were asked for, it
// writes one whose name starts so.
func measure(t *testing.T, profile string, op func() error) cost {
	t.Helper()
	runtime.GC()
	runtime.GC() // the second empties the pools
	if profile != "" && *profiles != "" {
		check(t, os.MkdirAll(*profiles, 0o750))
		file := must(os.CreateTemp(*profiles, profile+".*.prof"))(t)
		defer file.Close()
		check(t, pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(heap)
	floor, before := heap[0].Value.Uint64(), heap[1].Value.Uint64()
	peak, done := floor, make(chan error)
	var took time.Duration
	go func() {
		start := time.Now()
		err := op()
		took = time.Since(start)
		done <- err
	}()
	ticker := time.NewTicker(2 * time.Millisecond)
	defer ticker.Stop()
	for running := true; running; {
		select {
		case <-ticker.C:
		case err := <-done:
			check(t, err)
			running = false
		}
		metrics.Read(heap)
		peak = max(peak, heap[0].Value.Uint64())
	}
	return cost{seconds: took.Seconds(), allocated: float64(heap[1].Value.Uint64() - before), peak: float64(peak - floor)}
}

// median returns the run with the middle time, but the most writes of any.
func median(runs []cost) cost {
	runs = slices.SortedFunc(slices.Values(runs), func(a, b cost) int { return int(1e9 * (a.seconds - b.seconds)) })
	middle := runs[len(runs)/2]
	for _, run := range runs {
		middle.writes = max(middle.writes, run.writes)
	}
	return middle
}

func repeat(n int, run func() cost) cost {
	runs := make([]cost, n)
	for i := range runs {
		runs[i] = run()
	}
	return median(runs)
}

func geometricMean(costs []cost) cost {
	mean, share := cost{seconds: 1, allocated: 1}, 1/float64(len(costs))
	for _, c := range costs {
		mean.seconds *= math.Pow(c.seconds, share)
		mean.allocated *= math.Pow(c.allocated, share)
	}
	return mean
}
