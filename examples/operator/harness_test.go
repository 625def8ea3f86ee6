package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
	"github.com/fairlead-sdk/fairlead/release"
)

// With this variable set the test binary is the operator, so that a replica is
// a process that can be killed, and is under the race detector too.
const beOperator = "FAIRLEAD_TEST_OPERATOR"

const password = "open-sesame"

func TestMain(m *testing.M) {
	if os.Getenv(beOperator) != "" {
		main()
		return
	}
	ctrl.SetLogger(logr.Discard())
	testcluster.Main(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(4 * time.Minute)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(pause)
	}
}

type repository struct {
	*httptest.Server
	requests atomic.Int32
	status   atomic.Int32 // if set, the answer to everything
}

// serveCharts starts a repository of testdata/web, which wants a password under /private.
func serveCharts(t *testing.T) *repository {
	web, err := chart.LoadPath("testdata/web", chart.LoadOptions{})
	check(t, err)
	var archive bytes.Buffer
	check(t, web.WriteArchive(&archive))
	server := &repository{}
	server.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, given, _ := r.BasicAuth()
		server.requests.Add(1)
		switch status := server.status.Load(); {
		case status != 0:
			w.WriteHeader(int(status))
		case strings.HasPrefix(r.URL.Path, "/private") && given != password:
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/index.yaml"):
			fmt.Fprint(w, "apiVersion: v1\nentries:\n  web:\n  - {apiVersion: v2, name: web, version: 1.0.0, urls: [web-1.0.0.tgz]}\n")
		default:
			_, _ = w.Write(archive.Bytes())
		}
	}))
	t.Cleanup(server.Close)
	return server
}

// A world is a cluster with config/ applied, as its administrator sees it.
type world struct {
	cluster    *testcluster.Cluster
	kube       client.Client
	releases   *action.Client
	repository string
	kubeconfig string // of the operator's ServiceAccount
	operator   *replica
}

func newWorld(t *testing.T) *world {
	w := &world{cluster: testcluster.Start(t, testcluster.Options{}), repository: serveCharts(t).URL, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	manifests, err := filepath.Abs("config")
	check(t, err)
	w.kubectl(t, "", "apply", "-f", manifests)
	w.kubectl(t, "", "wait", "--for=condition=Established", "--timeout=2m", "crd/chartreleases.fairlead.example.com")

	token := strings.TrimSpace(w.kubectl(t, "", "create", "token", "fairlead-operator", "-n", "fairlead-system"))
	kubeconfig, err := clientcmd.LoadFromFile(w.cluster.Kubeconfig())
	check(t, err)
	for name := range kubeconfig.AuthInfos {
		kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token}
	}
	check(t, clientcmd.WriteToFile(*kubeconfig, w.kubeconfig))

	w.kube, err = client.New(w.cluster.Config(), client.Options{})
	check(t, err)
	w.releases, err = action.New(w.cluster.Config(), action.Options{})
	check(t, err)
	return w
}

func (w *world) kubectl(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	out, err := w.cluster.Kubectl(t, stdin, args...)
	check(t, err)
	return out
}

// tenant returns a namespace whose deployer may manage the resources.
func (w *world) tenant(t *testing.T, resources ...string) string {
	namespace := w.cluster.Namespace(t)
	for _, resource := range resources {
		w.grant(t, namespace, resource)
	}
	return namespace
}

func (w *world) grant(t *testing.T, namespace, resource string) {
	name := metav1.ObjectMeta{Namespace: namespace, Name: resource}
	check(t, w.kube.Create(t.Context(), &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{"get", "list", "watch", "create", "update", "patch", "delete"},
	}}}))
	check(t, w.kube.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: resource},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: namespace, Name: "deployer"}},
	}))
}

// create makes a ChartRelease, by default of the served chart, and with an interval that no test waits for.
func (w *world) create(t *testing.T, namespace, name string, spec Spec) *ChartRelease {
	if spec.Chart.Ref == "" {
		spec.Chart = Chart{Ref: "web", Repository: w.repository, Version: "^1"}
	}
	spec.IntervalSeconds = cmp.Or(spec.IntervalSeconds, 3600)
	cr := &ChartRelease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}
	check(t, w.kube.Create(t.Context(), cr))
	return cr
}

func keyOf(cr *ChartRelease) release.Key { return release.Key{Namespace: cr.Namespace, Name: cr.Name} }

func parse(t *testing.T, text string) values.Values {
	vals, err := values.Parse("test", []byte(text))
	if err != nil {
		t.Error(err)
	}
	return vals
}

func raw(json string) runtime.RawExtension { return runtime.RawExtension{Raw: []byte(json)} }

func (w *world) patch(t *testing.T, object client.Object, json string) {
	t.Helper()
	check(t, w.kube.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, []byte(json))))
}

// await waits until the Ready condition of the current spec has the reason, and says the words.
func (w *world) await(t *testing.T, cr *ChartRelease, reason, words string) {
	t.Helper()
	eventually(t, func() error {
		check(t, w.kube.Get(t.Context(), client.ObjectKeyFromObject(cr), cr))
		ready := meta.FindStatusCondition(cr.Status.Conditions, "Ready")
		if ready == nil || ready.ObservedGeneration != cr.Generation || ready.Reason != reason {
			return fmt.Errorf("%s is %v, want %s", cr.Name, ready, reason)
		}
		if (ready.Status == metav1.ConditionTrue) != (reason == "Deployed") || !strings.Contains(ready.Message, words) {
			t.Fatalf("%s is %v, want it to say %q", cr.Name, ready, words)
		}
		return nil
	})
}

func (w *world) awaitEvent(t *testing.T, cr *ChartRelease, reason string) {
	t.Helper()
	eventually(t, func() error {
		var events corev1.EventList
		check(t, w.kube.List(t.Context(), &events, client.InNamespace(cr.Namespace), client.MatchingFields{"involvedObject.name": cr.Name, "reason": reason}))
		if len(events.Items) == 0 {
			return fmt.Errorf("%s has no event %s", cr.Name, reason)
		}
		return nil
	})
}

// remove deletes an object, and waits until it is gone.
func (w *world) remove(t *testing.T, object client.Object) {
	t.Helper()
	check(t, client.IgnoreNotFound(w.kube.Delete(t.Context(), object)))
	eventually(t, func() error {
		if err := w.kube.Get(t.Context(), client.ObjectKeyFromObject(object), object); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("%s is still there", object.GetName())
	})
}

// contents lists a namespace's Secrets, records and locks included, and its ConfigMaps with their colors.
func (w *world) contents(t *testing.T, namespace string) []string {
	var secrets corev1.SecretList
	var configMaps corev1.ConfigMapList
	check(t, w.kube.List(t.Context(), &secrets, client.InNamespace(namespace)))
	check(t, w.kube.List(t.Context(), &configMaps, client.InNamespace(namespace)))
	var names []string
	for _, secret := range secrets.Items {
		names = append(names, secret.Name)
	}
	for _, configMap := range configMaps.Items {
		if configMap.Name != "kube-root-ca.crt" {
			names = append(names, configMap.Name+"="+configMap.Data["color"])
		}
	}
	slices.Sort(names)
	return names
}

type replica struct {
	*testtools.Process
	cmd     *exec.Cmd
	address string
	log     string
}

func (w *world) startReplica(t *testing.T) *replica {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	r := &replica{address: listener.Addr().String()}
	check(t, listener.Close())
	self, err := os.Executable()
	check(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	r.log = log.Name()
	r.cmd = exec.Command(self, "-kubeconfig", w.kubeconfig, "-metrics", r.address, "-health", "0", "-allow-network", "127.0.0.1/32")
	r.cmd.Env, r.cmd.Stderr = []string{beOperator + "=1"}, log
	r.Process, err = testtools.Start(r.cmd)
	check(t, err)
	t.Cleanup(func() {
		r.Stop()
		check(t, log.Close())
		text, err := os.ReadFile(log.Name())
		check(t, err)
		for _, bad := range []string{"DATA RACE", "panic", password} {
			if bytes.Contains(text, []byte(bad)) {
				t.Errorf("a replica logged %q", bad)
			}
		}
		if t.Failed() {
			t.Logf("a replica's log:\n%s", text)
		}
	})
	eventually(t, func() error { _, err := r.scrape(); return err })
	return r
}

// logged counts the lines of the log that hold all the words.
func (r *replica) logged(t *testing.T, words ...string) (count int) {
	text, err := os.ReadFile(r.log)
	check(t, err)
	for line := range strings.Lines(string(text)) {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			count++
		}
	}
	return count
}

func (r *replica) scrape() (string, error) {
	response, err := http.Get("http://" + r.address + "/metrics")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

// metric returns the value of a series, which is 0 until it is first set.
func (r *replica) metric(t *testing.T, series string) int {
	t.Helper()
	text, err := r.scrape()
	check(t, err)
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), series+" "); ok {
			n, err := strconv.Atoi(value)
			check(t, err)
			return n
		}
	}
	return 0
}

func (r *replica) expect(t *testing.T, series string, want int) {
	t.Helper()
	if got := r.metric(t, series); got != want {
		t.Errorf("%s is %d, want %d", series, got, want)
	}
}

func operations(operation, outcome string) string {
	return fmt.Sprintf("fairlead_operation_duration_seconds_count{operation=%q,outcome=%q}", operation, outcome)
}
