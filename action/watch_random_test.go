package action_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// unreliableWatches passes watches through pipes that a test can hold up, cut or expire.
type unreliableWatches struct {
	mu      sync.Mutex
	open    map[*io.PipeWriter]bool
	held    chan struct{} // not nil while events are delayed
	refused bool
}

func (u *unreliableWatches) fault(req *http.Request, next http.RoundTripper) (*http.Response, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.refused {
		return faults.Status(http.StatusServiceUnavailable)(req, next)
	}
	reply, err := next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body := reply.Body
	out, in := io.Pipe()
	reply.Body, u.open[in] = out, true
	context.AfterFunc(req.Context(), func() { in.CloseWithError(req.Context().Err()) })
	go func() {
		defer body.Close()
		for buffer := make([]byte, 1<<16); ; {
			n, err := body.Read(buffer)
			u.mu.Lock()
			held := u.held
			u.mu.Unlock()
			if held != nil {
				select {
				case <-held:
				case <-req.Context().Done():
				}
			}
			if _, writeErr := in.Write(buffer[:n]); err != nil || writeErr != nil {
				in.CloseWithError(err)
				return
			}
		}
	}()
	return reply, nil
}

func (u *unreliableWatches) delay() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.held == nil {
		u.held = make(chan struct{})
	}
}

// end ends every watch, and loses what was being delayed.
func (u *unreliableWatches) end(expire, refuseMore bool) {
	u.mu.Lock()
	open := u.open
	u.open, u.refused = map[*io.PipeWriter]bool{}, refuseMore
	u.mu.Unlock()
	for in := range open {
		if expire {
			_, _ = io.WriteString(in, `{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
		}
		in.CloseWithError(io.ErrUnexpectedEOF)
	}
}

func (u *unreliableWatches) resume() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.refused = false; u.held != nil {
		close(u.held)
		u.held = nil
	}
}

// world is some watched releases, each of a ConfigMap and a Service, and what has
// been done to them.
type world struct {
	*testing.T
	namespace string
	client    *action.Client
	others    dynamic.Interface
	in        faults.Injector
	watches   unreliableWatches
	versions  map[string]int
	// drift has "missing" or the edited value, by release and then kind.
	drift map[string]map[string]string

	mu       sync.Mutex
	deleted  map[string]bool
	reported map[string]map[string]string
	events   int
}

var (
	worldKinds     = []string{"ConfigMap", "Service"}
	worldResources = map[string]schema.GroupVersionResource{"ConfigMap": corev1.SchemeGroupVersion.WithResource("configmaps"), "Service": corev1.SchemeGroupVersion.WithResource("services")}
	worldReleases  = []string{"a", "b", "c"}
)

func newWorld(t *testing.T, cfg *rest.Config, namespace string) *world {
	cfg.QPS = -1
	w := &world{T: t, namespace: namespace, others: must(dynamic.NewForConfig(cfg))(t), versions: map[string]int{},
		drift: map[string]map[string]string{}, deleted: map[string]bool{}, reported: map[string]map[string]string{}}
	w.watches.open = map[*io.PipeWriter]bool{}
	w.in.Add(faults.Request.IsWatch, w.watches.fault)
	w.client = must(action.New(w.in.Config(cfg), action.Options{PollInterval: time.Second}))(t)
	for _, name := range worldReleases {
		w.upgrade(name)
	}
	return w
}

// run watches while fn runs. It returns after Watch has.
func (w *world) run(fn func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		if err := w.client.Watch(ctx, action.WatchOptions{Namespace: w.namespace}, w.note); err != nil {
			w.Error(err)
		}
	})
	w.converge()
	fn()
}

func (w *world) note(e action.WatchEvent) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.events++; e.Type == action.WatchFailed || e.Type == action.ReleaseRevised || e.Drift == nil {
		w.Errorf("the event %s: %s", e.Type, e.Message)
		return
	}
	w.reported[e.Key.Name] = driftByKind(e.Drift)
	for kind, value := range w.reported[e.Key.Name] {
		if !strings.HasPrefix(value, "edited") && (value != "missing" || !w.deleted[e.Key.Name+kind]) {
			w.Errorf("invented drift in the %s of %s: %s", kind, e.Key.Name, value)
		}
	}
}

func driftByKind(drift *action.Drift) map[string]string {
	found := map[string]string{}
	for _, o := range drift.Objects {
		if found[o.Object.Kind] = "missing"; !o.Missing {
			found[o.Object.Kind] = fmt.Sprint(o.Fields[0].Live)
		}
	}
	return found
}

// converge waits until the last event of each release matches the cluster.
func (w *world) converge() {
	w.Helper()
	w.watches.resume()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		w.mu.Lock()
		reported := maps.Clone(w.reported)
		w.mu.Unlock()
		if maps.EqualFunc(reported, w.drift, maps.Equal) {
			return
		} else if time.Now().After(deadline) {
			w.Fatalf("reported %v, want %v", reported, w.drift)
		}
	}
}

func (w *world) key(name string) release.Key { return release.Key{Namespace: w.namespace, Name: name} }

func (w *world) deploy(name string) *action.Result {
	w.Helper()
	metadata := fmt.Sprintf("metadata: {name: %s, labels: {v: v%d, ignored: x}}", name, w.versions[name])
	source := render.Chart((&rig{T: w.T}).chart("templates/all.yaml", "apiVersion: v1\nkind: ConfigMap\n"+metadata+
		"\n---\napiVersion: v1\nkind: Service\n"+metadata+"\nspec: {type: ExternalName, externalName: db.example.test}"), render.ChartOptions{})
	ignore := []apply.IgnoreRule{{Selector: apply.Selector{Name: name}, Path: "metadata.labels.ignored"}}
	return must(w.client.Deploy(w.Context(), w.key(name), source, action.DeployOptions{CreateNamespace: true, Apply: action.ApplyOptions{OnConflict: apply.ForceAll, Ignore: ignore}}))(w)
}

func (w *world) upgrade(name string) {
	w.versions[name]++
	w.deploy(name)
	w.drift[name] = map[string]string{}
}

func (w *world) patch(name, kind, patch string, subresources ...string) {
	w.Helper()
	if w.drift[name][kind] != "missing" {
		must(w.others.Resource(worldResources[kind]).Namespace(w.namespace).Patch(w.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "someone"}, subresources...))(w)
	}
}

func (w *world) edit(name, kind, value string) {
	if w.patch(name, kind, fmt.Sprintf(`{"metadata":{"labels":{"v":%q}}}`, value)); w.drift[name][kind] != "missing" {
		w.drift[name][kind] = value
	}
}

func (w *world) touchStatus(name string, n int) {
	w.patch(name, "Service", fmt.Sprintf(`{"status":{"conditions":[{"type":"Seen","status":"True","reason":"N%d","message":"","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`, n), "status")
}

func (w *world) step(random *rand.Rand, n int) {
	name, kind := worldReleases[random.IntN(len(worldReleases))], worldKinds[random.IntN(len(worldKinds))]
	switch random.IntN(12) {
	case 0, 1:
		w.edit(name, kind, fmt.Sprint("edited", n%2)) // so the same drift comes again
	case 2:
		if w.drift[name][kind] != "missing" {
			w.edit(name, kind, fmt.Sprint("v", w.versions[name]))
			delete(w.drift[name], kind)
		}
	case 3:
		w.mu.Lock()
		w.deleted[name+kind] = true
		w.mu.Unlock()
		_ = w.others.Resource(worldResources[kind]).Namespace(w.namespace).Delete(w.Context(), name, metav1.DeleteOptions{}) // it may be gone already
		w.drift[name][kind] = "missing"
	case 4:
		w.patch(name, kind, fmt.Sprintf(`{"metadata":{"annotations":{"note":"%d"},"labels":{"ignored":"x%[1]d"}}}`, n))
	case 5:
		w.touchStatus(name, n)
	case 6:
		w.upgrade(name)
	case 7:
		must(w.client.Repair(w.Context(), w.key(name), action.RepairOptions{}))(w)
		clear(w.drift[name])
	case 8:
		w.watches.delay()
	case 9:
		w.watches.end(random.IntN(2) == 0, random.IntN(3) == 0)
	case 10:
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
	case 11:
		w.converge()
	}
}

func (w *world) runRandomly(seed uint64, steps int) {
	random := rand.New(rand.NewPCG(seed, 0))
	w.run(func() {
		for n := range steps {
			w.step(random, n)
		}
		w.converge()
	})
}

// inMemory gives fn a world with a simulated clock. The test fails if a goroutine is left.
func inMemory(t *testing.T, fn func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { fn(newWorld(t, memcluster.New(memcluster.Options{}).Config(), "shop")) })
}

func TestRandomEditsUnderUnreliableWatches(t *testing.T) {
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		cluster := testcluster.Shared(t)
		newWorld(t, cluster.Config(), cluster.Namespace(t)).runRandomly(1, 100)
	})
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("in memory ", seed), func(t *testing.T) { inMemory(t, func(w *world) { w.runRandomly(2+seed, 150) }) })
	}
}

func TestAnIdleWatchMakesNoRequestButItsWatches(t *testing.T) {
	inMemory(t, func(w *world) {
		w.run(func() {
			time.Sleep(time.Second)
			before, events := len(w.in.Requests()), w.events
			w.touchStatus("a", 1)
			time.Sleep(10*time.Minute + time.Second)
			w.deploy("a")
			made := w.in.Requests()[before:]
			if len(made) != 3*10 || slices.ContainsFunc(made, func(q faults.Request) bool { return !q.IsWatch() }) || w.events != events {
				t.Errorf("%d events, and the requests %v", w.events-events, made)
			}
		})
	})
}

func TestAWatchThatIsBrokenOrSilentProvesNothing(t *testing.T) {
	for name, disrupt := range map[string]func(*world){
		"broken":  func(w *world) { w.watches.end(false, true) },
		"expired": func(w *world) { w.watches.end(true, true) },
		"silent":  func(w *world) { w.watches.delay(); time.Sleep(70*time.Second + time.Millisecond) },
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(w *world) {
				w.run(func() {
					disrupt(w)
					synctest.Wait()
					w.edit("a", "ConfigMap", "edited")
					if result := w.deploy("a"); len(result.Changes) != 1 {
						t.Errorf("got the changes %v", result.Changes)
					}
				})
			})
		})
	}
}
