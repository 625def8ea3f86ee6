//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

const (
	fleetWorkers = 16
	// timedEdits are made one at a time, and editsPerRelease by fleetWorkers at once.
	timedEdits, editsPerRelease = 200, 10
)

// fleet is what an operator's work cost, for some number of releases.
type fleet struct {
	install, helmInstall cost
	restart, slowRepair  time.Duration
	restartWrites        int64
	idle                 watcherStats // the difference over a minute
	idleCPU              float64      // as a share of a core
	heapBefore, heap     float64
	peakRSS              float64
}

func measureOperator(t *testing.T, out *table) {
	program := build(t, ".", "./watcher")
	var small, large fleet
	t.Run("100", func(t *testing.T) { small = runFleet(t, program, 100) })
	t.Run("1000", func(t *testing.T) { large = runFleet(t, program, 1000) })
	if small.peakRSS == 0 || large.peakRSS == 0 { // one has failed, or ROWS left it out
		t.Logf("for 100: %+v\nfor 1,000: %+v", small, large)
		return
	}
	add := func(work, target string, met bool, figure func(fleet) float64, describe func(fleet) string) {
		growth := figure(large) / figure(small)
		out.add(row{work: work, fairlead: fmt.Sprintf("%s; for 100, %s; grows %.1f×", describe(large), describe(small), growth), target: target, met: met}.and("at most 10×", growth <= 10))
	}
	out.add(faster("Install 100 releases of 6 objects, 16 at once", small.helmInstall, small.install, 5))
	out.add(faster("Install 1,000", large.helmInstall, large.install, 5).and("at most 10× the time of 100", large.install.seconds <= 10*small.install.seconds))
	add("Watch 1,000 for an idle minute", "only watches, under 1% of a core", large.idle.Others+large.idle.Writes == 0 && large.idleCPU < 0.01,
		func(f fleet) float64 { return f.idleCPU },
		func(f fleet) string {
			return fmt.Sprintf("%d watches, %d other requests, %.3f%% of a core", f.idle.Watches, f.idle.Others+f.idle.Writes, 100*f.idleCPU)
		})
	add("One edit until it is repaired, 99th percentile", "1 s", large.slowRepair < time.Second,
		func(f fleet) float64 { return f.slowRepair.Seconds() }, func(f fleet) string { return f.slowRepair.Round(time.Millisecond).String() })
	add("Peak memory, and live heap before and after 10 edits of each release", "120 MB, heap grows under 5%", large.peakRSS < 120*megabyte && large.heap < 1.05*large.heapBefore,
		func(f fleet) float64 { return f.peakRSS },
		func(f fleet) string {
			return fmt.Sprintf("%.0f MB, heap %.1f and %.1f MB", f.peakRSS/megabyte, f.heapBefore/megabyte, f.heap/megabyte)
		})
	add("Restart until all are verified", "10 s, no write", large.restart < 10*time.Second && large.restartWrites == 0,
		func(f fleet) float64 { return f.restart.Seconds() },
		func(f fleet) string { return fmt.Sprintf("%.2f s, %d writes", f.restart.Seconds(), f.restartWrites) })
}

func runFleet(t *testing.T, program string, releases int) (f fleet) {
	c := generated(t, 6)
	t.Run("helm", func(t *testing.T) { f.helmInstall, _ = installFleet(t, startCluster(t), c, releases, false) })
	cluster := startCluster(t)
	var s *side
	f.install, s = installFleet(t, cluster, c, releases, true)
	archive := filepath.Join(t.TempDir(), "chart.tgz")
	check(t, os.WriteFile(archive, c.archive, 0o600))

	start := time.Now()
	w := startWatcher(t, program, cluster.Kubeconfig(), s.namespace, archive, strconv.Itoa(releases))
	f.restartWrites, f.restart = w.read().Writes, time.Since(start)

	before := w.stats()
	cpu := w.cpu()
	time.Sleep(time.Minute)
	f.idleCPU = (w.cpu() - cpu).Seconds() / 60
	after := w.stats()
	f.idle = watcherStats{Watches: after.Watches - before.Watches, Writes: after.Writes - before.Writes, Others: after.Others - before.Others}

	e := newEditor(t, s)
	var took []time.Duration
	for i := range timedEdits {
		took = append(took, must(e.edit(i*7%releases))(t))
	}
	slices.Sort(took)
	f.slowRepair = took[len(took)*99/100]
	// The heap is first read after one round, which fills every buffer and pool.
	for round := range editsPerRelease {
		check(t, parallel.EachUntilError(t.Context(), releases, fleetWorkers, func(i int) error { _, err := e.edit(i); return err }))
		if round == 0 {
			f.heapBefore = w.settledHeap()
		}
	}
	f.heap, f.peakRSS = w.settledHeap(), w.peakRSS()
	s.expectHistory(releases, 1)
	return f
}

func fleetRelease(i int) string { return fmt.Sprint("r", i) }

func installFleet(t *testing.T, cluster *testcluster.Cluster, c sample, releases int, ours bool) (cost, *side) {
	s := newSide(t, cluster, cluster.Namespace(t), ours)
	idle := make(chan sdk, fleetWorkers)
	for range fleetWorkers {
		idle <- s.another(t)
	}
	took := s.measure(fmt.Sprint("install-", releases, "-releases"), func() error {
		return parallel.EachUntilError(t.Context(), releases, fleetWorkers, func(i int) error {
			worker := <-idle
			defer func() { idle <- worker }()
			l, err := worker.load(c)
			if err != nil {
				return err
			}
			return l.install(t.Context(), fleetRelease(i))
		})
	})
	s.expectHistory(releases, 1)
	return took, s
}

// editor makes a release drift, and sees it repaired.
type editor struct {
	t          *testing.T
	configMaps dynamic.ResourceInterface
	repaired   sync.Map // a ConfigMap's name to a channel
}

func newEditor(t *testing.T, s *side) *editor {
	e := &editor{t: t, configMaps: s.observer.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(s.namespace)}
	now := must(e.configMaps.List(t.Context(), metav1.ListOptions{Limit: 1}))(t).GetResourceVersion()
	watch := must(e.configMaps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: now}))(t)
	go func() {
		for event := range watch.ResultChan() {
			if o, ok := event.Object.(*unstructured.Unstructured); ok {
				greeting, _, _ := unstructured.NestedString(o.Object, "data", "greeting")
				if waiting, ok := e.repaired.Load(o.GetName()); ok && greeting == "hello" && e.repaired.CompareAndDelete(o.GetName(), waiting) {
					close(waiting.(chan struct{}))
				}
			}
		}
	}()
	return e
}

func (e *editor) edit(release int) (time.Duration, error) {
	name, repaired, start := fleetRelease(release)+"-part0", make(chan struct{}), time.Now()
	e.repaired.Store(name, repaired)
	if _, err := e.configMaps.Patch(e.t.Context(), name, types.MergePatchType, []byte(`{"data":{"greeting":"edited"}}`), metav1.PatchOptions{FieldManager: "someone"}); err != nil {
		return 0, err
	}
	select {
	case <-repaired:
		return time.Since(start), nil
	case <-time.After(time.Minute):
		return 0, fmt.Errorf("the ConfigMap %s was not repaired", name)
	}
}

// watcherProcess is a run of the program in ./watcher. It is measured through Linux's /proc.
type watcherProcess struct {
	t      *testing.T
	proc   string
	input  io.Writer
	output *json.Decoder
}

type watcherStats struct{ Watches, Writes, Others, Heap int64 }

func startWatcher(t *testing.T, program string, args ...string) *watcherProcess {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = os.Stderr
	w := &watcherProcess{t: t, input: must(cmd.StdinPipe())(t), output: json.NewDecoder(must(cmd.StdoutPipe())(t))}
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it has been killed
	w.proc = fmt.Sprint("/proc/", cmd.Process.Pid)
	return w
}

func (w *watcherProcess) read() (s watcherStats) {
	check(w.t, w.output.Decode(&s))
	return s
}

func (w *watcherProcess) stats() watcherStats {
	must(io.WriteString(w.input, "\n"))(w.t)
	return w.read()
}

// settledHeap waits for the checks that follow the last repairs.
func (w *watcherProcess) settledHeap() float64 {
	time.Sleep(2 * time.Second)
	w.stats() // its collection empties half of each pool
	return float64(w.stats().Heap)
}

func (w *watcherProcess) cpu() (total time.Duration) {
	for _, path := range must(filepath.Glob(w.proc + "/task/*/schedstat"))(w.t) {
		total += time.Duration(must(strconv.ParseInt(strings.Fields(string(must(os.ReadFile(path))(w.t)))[0], 10, 64))(w.t))
	}
	return total
}

func (w *watcherProcess) peakRSS() float64 {
	found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(must(os.ReadFile(w.proc + "/status"))(w.t))
	return 1024 * must(strconv.ParseFloat(string(found[1]), 64))(w.t)
}
