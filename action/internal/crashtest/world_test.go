package crashtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

func TestMain(m *testing.M) {
	code := testcluster.Run(m)
	// With the servers gone, their connections' goroutines have ended too.
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Version v of the chart has one object that all versions share, with a key of
// its own, one object of its own, and one of another kind for a second stage.
const template = `apiVersion: v1
kind: ConfigMap
metadata: {name: shared}
data: {v: "{{ .Values.v }}", "only-{{ .Values.v }}": x}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "own-{{ .Values.v }}"}
data: {v: "{{ .Values.v }}"}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: "own-{{ .Values.v }}"}
template: {spec: {containers: [{name: c, image: example.invalid/c}]} }
---
apiVersion: v1
kind: Secret
metadata:
  name: hook
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback,pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
`

var app = sync.OnceValues(func() (*chart.Chart, error) {
	return chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n")},
		{Name: "templates/all.yaml", Data: []byte(template)},
	}, chart.LoadOptions{})
})

// world is one release in a namespace of its own.
type world struct {
	*testing.T
	cluster *testcluster.Cluster
	client  *action.Client // meets no fault
	admin   *apply.Client
	key     release.Key
	source  render.Source
	method  apply.Method
	keep    int

	doomedClients sync.Map
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// healthy holds the clients that all worlds share, to spare each its own discovery.
var healthy struct {
	sync.Once
	client *action.Client
	admin  *apply.Client
}

func newWorld(t *testing.T) *world {
	cluster := testcluster.Shared(t)
	healthy.Do(func() {
		healthy.client = must(action.New(cluster.Config(), action.Options{}))(t)
		healthy.admin = must(apply.New(cluster.Config(), apply.Options{FieldManager: "someone"}))(t)
	})
	return &world{T: t, cluster: cluster, keep: 10, client: healthy.client, admin: healthy.admin,
		key:    release.Key{Namespace: cluster.Namespace(t), Name: "web"},
		source: render.Chart(must(app())(t), render.ChartOptions{})}
}

// doomed returns a client whose lock expires soon after it dies. If a busy
// machine makes it lose the lock while it lives, that is one more way to die.
func (w *world) doomed(in *faults.Injector) *action.Client {
	cfg := in.Config(w.cluster.Config())
	timings := storage.LockTimings{Heartbeat: 400 * time.Millisecond, Grace: 900 * time.Millisecond, Expiry: time.Second}
	client := must(action.New(cfg, action.Options{Store: must(kube.New(cfg, kube.Options{Lock: timings}))(w)}))(w)
	w.doomedClients.Store(client, true)
	return client
}

// dead answers as no server does, and is not retried: the process is gone.
func dead(*http.Request, http.RoundTripper) (*http.Response, error) {
	return nil, fmt.Errorf("killed: %w", context.Canceled)
}

// kill lets the nth request take effect, and nothing after it.
func kill(in *faults.Injector, n int) {
	in.Add(faults.Nth(n), faults.After(dead))
	in.Add(faults.From(n+1), dead)
}

func (w *world) deployWith(ctx context.Context, c *action.Client, v string) error {
	_, err := c.Deploy(ctx, w.key, w.source, action.DeployOptions{
		Values: must(values.From(map[string]any{"v": v}))(w),
		Apply:  action.ApplyOptions{Method: w.method, OnConflict: apply.ForceAll},
		Run:    w.runOptions(c)})
	return err
}

// runOptions gives a doomed client a short timeout: that is how long it pauses
// if its lock is in doubt when it dies.
func (w *world) runOptions(c *action.Client) action.RunOptions {
	if _, doomed := w.doomedClients.Load(c); doomed {
		return action.RunOptions{MaxHistory: w.keep, Timeout: 5 * time.Second}
	}
	return action.RunOptions{MaxHistory: w.keep}
}

func (w *world) deploy(v string) {
	w.Helper()
	if err := w.deployWith(w.Context(), w.client, v); err != nil {
		w.Fatalf("deploying %s: %v", v, err)
	}
}

func (w *world) list(kind, selector string) []*unstructured.Unstructured {
	w.Helper()
	return must(w.admin.List(w.Context(), schema.GroupVersionKind{Version: "v1", Kind: kind}, w.key.Namespace, selector))(w)
}

// objects prints the live objects of the release.
func (w *world) objects() string {
	w.Helper()
	var lines []string
	const ours = "app.kubernetes.io/managed-by=Helm"
	for _, o := range slices.Concat(w.list("ConfigMap", ours), w.list("PodTemplate", ours)) {
		lines = append(lines, fmt.Sprint(o.GetName(), " ", o.Object["data"]))
	}
	return strings.Join(lines, "; ")
}

// settled checks that the cluster is exactly the one deployed revision, which is
// the last, and returns its version.
func (w *world) settled() string {
	w.Helper()
	history := must(w.client.History(w.Context(), w.key))(w)
	for i, s := range history {
		if s.Status.IsPending() || s.Status == release.Uninstalling || (s.Status == release.Deployed) != (i == len(history)-1) {
			w.Fatalf("revision %d of %d is %s", s.Revision, history[len(history)-1].Revision, s.Status)
		}
	}
	v := fmt.Sprint(must(w.client.Get(w.Context(), w.key, 0))(w).Values["v"])
	if got, want := w.objects(), fmt.Sprintf("own-%[1]s map[v:%[1]s]; shared map[only-%[1]s:x v:%[1]s]; own-%[1]s <nil>", v); got != want {
		w.Fatalf("objects: %s\nwant:    %s", got, want)
	}
	return v
}

func (w *world) settledAt(v string) {
	w.Helper()
	if got := w.settled(); got != v {
		w.Fatalf("version %s is deployed, not %s", got, v)
	}
}

// uninstalled uninstalls, if there is still a release, and checks that all is gone.
func (w *world) uninstalled() {
	w.Helper()
	if _, err := w.client.Uninstall(w.Context(), w.key, action.UninstallOptions{}); err != nil && !errors.Is(err, action.ErrNotFound) {
		w.Fatal(err)
	}
	if objects, records := w.objects(), w.list("Secret", "owner=helm"); objects != "" || len(records) > 0 {
		w.Fatalf("%d records are left, and: %s", len(records), objects)
	}
}
