// Command watcher is the least operator: it watches all releases of a cluster,
// and deploys each when it is first checked and whenever it drifts. The benchmark
// runs it as a process of its own, to measure its memory and processor time.
//
// It prints one line of figures once every release has been deployed, and another
// for each line of its input.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"log"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

const workers = 16

// counter counts requests by what they do.
type counter struct {
	next                    http.RoundTripper
	watches, writes, others atomic.Int64
}

func (c *counter) RoundTrip(r *http.Request) (*http.Response, error) {
	switch query := r.URL.Query(); {
	case query.Has("watch"):
		c.watches.Add(1)
	case r.Method != http.MethodGet && !query.Has("dryRun"):
		c.writes.Add(1)
	default:
		c.others.Add(1)
	}
	return c.next.RoundTrip(r)
}

func main() {
	kubeconfig, archive := os.Args[1], os.Args[2]
	releases := must(strconv.Atoi(os.Args[3]))
	config, requests := must(clientcmd.BuildConfigFromFlags("", kubeconfig)), &counter{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { requests.next = next; return requests })
	client := must(action.New(config, action.Options{}))
	source := render.Chart(must(chart.LoadPath(archive, chart.LoadOptions{})), render.ChartOptions{})

	ctx, queue := context.Background(), workqueue.NewTyped[release.Key]()
	var seen sync.Map
	var first sync.WaitGroup
	first.Add(releases)
	for range workers {
		go func() {
			for {
				key, _ := queue.Get()
				must(client.Deploy(ctx, key, source, action.DeployOptions{Apply: action.ApplyOptions{OnConflict: apply.ForceAll}, Run: action.RunOptions{NoHooks: true}}))
				if _, again := seen.LoadOrStore(key, true); !again {
					first.Done()
				}
				queue.Done(key)
			}
		}()
	}
	go func() {
		log.Fatal(client.Watch(ctx, action.WatchOptions{}, func(e action.WatchEvent) {
			if e.Err != nil {
				log.Fatal(e.Err)
			} else if e.Type == action.ReleaseChecked || e.Type == action.ReleaseDrifted {
				queue.Add(e.Key)
			}
		}))
	}()

	first.Wait()
	for input := bufio.NewScanner(os.Stdin); ; {
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		must(0, json.NewEncoder(os.Stdout).Encode(map[string]int64{"Watches": requests.watches.Load(), "Writes": requests.writes.Load(),
			"Others": requests.others.Load(), "Heap": int64(memory.HeapAlloc)}))
		if !input.Scan() {
			return
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
