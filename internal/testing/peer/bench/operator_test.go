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
	"github.com/fairlead-sdk/fairlead/release"
)

const (
	fleetWorkers, releasesPerNamespace = 16, 10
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
	repairsPerSecond     float64
	peakRSS              float64
}

func measureOperator(t *testing.T, out *table) {
	program := build(t, ".", "./watcher")
	var small, large fleet
	t.Run("100", func(t *testing.T) { small = runFleet(t, program, 100, releasesPerNamespace) })
	t.Run("1000", func(t *testing.T) { large = runFleet(t, program, 1000, releasesPerNamespace) })
	t.Run("no-preflight", func(t *testing.T) {
		var helm cost
		c := generated(t, 6)
		t.Run("helm", func(t *testing.T) {
			helm, _ = installFleet(newSide(t, startCluster(t), "", false), c, 1000, releasesPerNamespace)
		})
		s := newSide(t, startCluster(t), "", true)
		s.sdk = fairleadSDK{client: s.sdk.(fairleadSDK).client, noPreflight: true}
		ours, _ := installFleet(s, c, 1000, releasesPerNamespace)
		out.add(faster("Install 1,000 with `NoPreflight`", helm, ours, 5))
	})
	t.Run("one-namespace", func(t *testing.T) {
		f, _, _ := startFleet(t, program, 1000, 1000)
		out.add(faster("Install 1,000 in one namespace", f.helmInstall, f.install, 5))
		out.add(row{work: "Restart with 1,000 in one namespace, and one edit until it is repaired", target: "10 s, no write, 1 s",
			fairlead: fmt.Sprintf("%.2f s, %d writes, %v", f.restart.Seconds(), f.restartWrites, f.slowRepair.Round(time.Millisecond)),
			met:      f.restart < 10*time.Second && f.restartWrites == 0 && f.slowRepair < time.Second})
	})
	if small.peakRSS == 0 || large.peakRSS == 0 { // one has failed, or ROWS left it out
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
	out.add(row{work: "Repairs a second, 16 at once", fairlead: fmt.Sprintf("%.0f; for 100, %.0f", large.repairsPerSecond, small.repairsPerSecond)})
	add("Restart until all are verified", "10 s, no write", large.restart < 10*time.Second && large.restartWrites == 0,
		func(f fleet) float64 { return f.restart.Seconds() },
		func(f fleet) string { return fmt.Sprintf("%.2f s, %d writes", f.restart.Seconds(), f.restartWrites) })
}

// startFleet installs the releases, starts a watcher on them, and times its repairs.
func startFleet(t *testing.T, program string, releases, perNamespace int) (f fleet, w *watcherProcess, e *editor) {
	c := generated(t, 6)
	t.Run("helm", func(t *testing.T) {
		f.helmInstall, _ = installFleet(newSide(t, startCluster(t), "", false), c, releases, perNamespace)
	})
	cluster := startCluster(t)
	var keys []release.Key
	f.install, keys = installFleet(newSide(t, cluster, "", true), c, releases, perNamespace)
	archive := filepath.Join(t.TempDir(), "chart.tgz")
	check(t, os.WriteFile(archive, c.archive, 0o600))

	start := time.Now()
	w = startWatcher(t, program, cluster.Kubeconfig(), archive, strconv.Itoa(releases))
	f.restartWrites, f.restart = w.read().Writes, time.Since(start)

	e = newEditor(t, cluster, keys)
	var took []time.Duration
	for i := range timedEdits {
		took = append(took, must(e.edit(i*7%releases))(t))
	}
	slices.Sort(took)
	f.slowRepair = took[len(took)*99/100]
	return f, w, e
}

func runFleet(t *testing.T, program string, releases, perNamespace int) fleet {
	f, w, e := startFleet(t, program, releases, perNamespace)
	w.settledHeap()
	before := w.stats()
	cpu := w.cpu()
	time.Sleep(time.Minute)
	f.idleCPU = (w.cpu() - cpu).Seconds() / 60
	after := w.stats()
	f.idle = watcherStats{Watches: after.Watches - before.Watches, Writes: after.Writes - before.Writes, Others: after.Others - before.Others}

	// The heap is first read after one round, which fills every buffer and pool.
	start := time.Now()
	for round := range editsPerRelease {
		check(t, parallel.EachUntilError(t.Context(), releases, fleetWorkers, func(i int) error { _, err := e.edit(i); return err }))
		if round == 0 {
			f.heapBefore, start = w.settledHeap(), time.Now()
		}
	}
	f.repairsPerSecond = float64((editsPerRelease-1)*releases) / time.Since(start).Seconds()
	f.heap, f.peakRSS = w.settledHeap(), w.peakRSS()
	return f
}

func installFleet(s *side, c sample, releases, perNamespace int) (cost, []release.Key) {
	t := s.t
	keys, workers := make([]release.Key, releases), make([]sdk, releases)
	namespaces := make([]string, releases/perNamespace)
	for i := range namespaces {
		namespaces[i] = s.server.Namespace(t)
	}
	for i := range releases {
		keys[i] = release.Key{Namespace: namespaces[i%len(namespaces)], Name: fmt.Sprint("r", i)}
		workers[i] = s.another(t, keys[i].Namespace)
	}
	took := s.measure(fmt.Sprint("install-", releases, "-releases"), func() error {
		return parallel.EachUntilError(t.Context(), releases, fleetWorkers, func(i int) error {
			l, err := workers[i].load(c)
			if workers[i] = nil; err != nil {
				return err
			}
			return l.install(t.Context(), keys[i].Name)
		})
	})
	s.expectHistory(releases, 1)
	return took, keys
}

// editor makes a release drift, and sees it repaired.
type editor struct {
	t          *testing.T
	keys       []release.Key
	configMaps dynamic.NamespaceableResourceInterface
	repaired   sync.Map // a ConfigMap's name to a channel
}

func newEditor(t *testing.T, cluster *testcluster.Cluster, keys []release.Key) *editor {
	e := &editor{t: t, keys: keys, configMaps: must(dynamic.NewForConfig(cluster.Config()))(t).Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"})}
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

func (e *editor) edit(i int) (time.Duration, error) {
	name, repaired, start := e.keys[i].Name+"-part0", make(chan struct{}), time.Now()
	e.repaired.Store(name, repaired)
	if _, err := e.configMaps.Namespace(e.keys[i].Namespace).Patch(e.t.Context(), name, types.MergePatchType, []byte(`{"data":{"greeting":"edited"}}`), metav1.PatchOptions{FieldManager: "someone"}); err != nil {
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
