package port_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/peer/port"
	"github.com/fairlead-sdk/fairlead/internal/testing/peer/port/withfairlead"
	"github.com/fairlead-sdk/fairlead/internal/testing/peer/port/withhelm"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

func TestMain(m *testing.M) {
	kube.ManagedFieldsManager = "helm" // and not the name of the test binary
	testcluster.Main(m)
}

type deployer interface {
	Deploy(ctx context.Context, req port.Request) error
	Status(ctx context.Context, name string) (port.Status, error)
	Uninstall(ctx context.Context, name string) error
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

// serveCharts returns the URL of a repository with two versions of the test chart.
func serveCharts(t *testing.T) string {
	c := must(chart.LoadPath("testdata/shop", chart.LoadOptions{}))(t)
	files, index := map[string][]byte{}, "apiVersion: v1\nentries:\n  shop:\n"
	for _, version := range []string{"1.0.0", "1.1.0"} {
		metadata := c.Metadata()
		metadata.Version = version
		var archive bytes.Buffer
		if err := must(c.WithMetadata(metadata))(t).WriteArchive(&archive); err != nil {
			t.Fatal(err)
		}
		files["/shop-"+version+".tgz"] = archive.Bytes()
		index += fmt.Sprintf("  - {apiVersion: v2, name: shop, version: %s, urls: [shop-%[1]s.tgz]}\n", version)
	}
	files["/index.yaml"] = []byte(index)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(files[r.URL.Path]) }))
	t.Cleanup(server.Close)
	return server.URL
}

// isolateHelm keeps both helpers from the user's settings and caches.
func isolateHelm(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HELM_") || strings.HasPrefix(name, "XDG_") || strings.HasPrefix(name, "KUBE") {
			t.Setenv(name, "")
			_ = os.Unsetenv(name) // Setenv has arranged to restore it
		}
	}
	home := t.TempDir()
	for _, name := range []string{"HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"} {
		t.Setenv(name, filepath.Join(home, name))
	}
}

// side is a namespace, and the helpers that take turns in it.
type side struct {
	name, namespace string
	turns           []deployer
}

// state returns the release's status and the namespace's objects, without what the
// server chooses. Of a record it gives the labels, and of a workload the ready pods.
func (s side) state(t *testing.T, d deployer) string {
	status, err := d.Status(t.Context(), "shop")
	text := fmt.Sprintf("%+v, found: %v\n", status, err == nil)
	var list struct{ Items []unstructured.Unstructured }
	listed := must(testcluster.Shared(t).Kubectl(t, "", "get", "configmaps,secrets,services,deployments", "-n", s.namespace, "-o", "json"))(t)
	if err := json.Unmarshal([]byte(strings.ReplaceAll(listed, s.namespace, "NAMESPACE")), &list); err != nil {
		t.Fatal(err)
	}
	for _, o := range list.Items {
		if labels := o.GetLabels(); labels["owner"] == "helm" {
			text += fmt.Sprintln(o.GetName(), labels["status"])
			continue
		} else if o.GetName() == "kube-root-ca.crt" {
			continue
		}
		o.Object["readyReplicas"], _, _ = unstructured.NestedFieldNoCopy(o.Object, "status", "readyReplicas")
		for _, path := range []string{"status", "metadata.uid", "metadata.resourceVersion", "metadata.creationTimestamp", "spec.clusterIP", "spec.clusterIPs"} {
			unstructured.RemoveNestedField(o.Object, strings.Split(path, ".")...)
		}
		text += "---\n" + string(must(yaml.Marshal(o.Object))(t))
	}
	return text
}

func TestBothHelpersLeaveTheSameCluster(t *testing.T) {
	cluster, repository := testcluster.Shared(t), serveCharts(t)
	newSide := func(name string, order ...string) side {
		s := side{name: name, namespace: cluster.Namespace(t)}
		testkubelet.Run(t, cluster.Config(), testkubelet.Options{Namespace: s.namespace})
		helpers := map[string]deployer{"helm": must(withhelm.New(cluster.Kubeconfig(), s.namespace))(t), "fairlead": must(withfairlead.New(cluster.Kubeconfig(), s.namespace))(t)}
		for _, name := range order {
			s.turns = append(s.turns, helpers[name])
		}
		return s
	}
	isolateHelm(t)
	sides := []side{newSide("Helm", "helm"), newSide("fairlead", "fairlead"), newSide("Helm first", "helm", "fairlead"), newSide("fairlead first", "fairlead", "helm")}

	request := func(version string, set ...string) port.Request {
		return port.Request{Name: "shop", Repository: repository, Chart: "shop", Version: version, Registry: "example.invalid",
			ValuesFiles: []string{"testdata/production.yaml"}, Set: set, Timeout: time.Minute}
	}
	var fetching sync.Mutex // Helm's cache is not made for two downloads of one chart at once
	deploy := func(req port.Request) func(deployer) error {
		return func(d deployer) error {
			if _, isHelm := d.(*withhelm.Deployer); isHelm {
				fetching.Lock()
				defer fetching.Unlock()
			}
			return d.Deploy(t.Context(), req)
		}
	}
	uninstall := func(d deployer) error { return d.Uninstall(t.Context(), "shop") }
	for turn, step := range []struct {
		name  string
		do    func(deployer) error
		fails bool
		shows []string
	}{
		{"install", deploy(request("1.0.0")), false, []string{"Revision:1 Status:deployed", "good morning", "example.invalid/web:1", "example.invalid/migrate:1", `size: "128"`, "readyReplicas: 1"}},
		{"upgrade, and prune a subchart", deploy(request("^1", "tag=2,replicas=2,cache.enabled=false")), false, []string{"shop 1.1.0", "web:2", `upgrade: "true"`, "readyReplicas: 2"}},
		{"drop values", deploy(request("^1", "tag=3")), false, []string{"web:3", "shop-cache", "replicas: 1"}},
		{"a version that does not exist", deploy(request("2.0.0")), true, []string{"Revision:3 Status:deployed"}},
		{"uninstall", uninstall, false, []string{"found: false", "resource-policy: keep"}},
		{"uninstall again", uninstall, false, []string{"found: false"}},
	} {
		errs := make([]error, len(sides))
		var running sync.WaitGroup
		for i, s := range sides {
			running.Go(func() { errs[i] = step.do(s.turns[turn%len(s.turns)]) })
		}
		running.Wait()
		var want string
		for i, s := range sides {
			if (errs[i] != nil) != step.fails {
				t.Fatalf("%s, with %s: error %v", step.name, s.name, errs[i])
			}
			if got := s.state(t, s.turns[turn%len(s.turns)]); i == 0 {
				want = got
			} else if got != want {
				t.Fatalf("%s: %s left\n%s\nand Helm left\n%s", step.name, s.name, got, want)
			}
		}
		for _, part := range step.shows {
			if !strings.Contains(want, part) {
				t.Fatalf("%s: no %q in\n%s", step.name, part, want)
			}
		}
	}
}

func TestNewValuesFromTheRecord(t *testing.T) {
	cluster := testcluster.Shared(t)
	s := side{namespace: cluster.Namespace(t)}
	testkubelet.Run(t, cluster.Config(), testkubelet.Options{Namespace: s.namespace})
	isolateHelm(t)
	helm, ours := must(withhelm.New(cluster.Kubeconfig(), s.namespace))(t), must(withfairlead.New(cluster.Kubeconfig(), s.namespace))(t)
	req := port.Request{Name: "shop", Repository: serveCharts(t), Chart: "shop", Registry: "example.invalid", Timeout: time.Minute}
	change := port.Request{Name: "shop", Registry: req.Registry, Set: []string{"cache.size=7"}}
	if err := helm.Deploy(t.Context(), req); err != nil {
		t.Fatal(err)
	}
	if refused, ok := errors.AsType[*action.StoredChartError](ours.SetValues(t.Context(), change)); !ok || refused.Missing != action.MissingSubcharts {
		t.Fatalf("from Helm's record: %v", refused)
	}
	req.Set = []string{"greeting=hi"}
	if err := errors.Join(ours.Deploy(t.Context(), req), ours.SetValues(t.Context(), change)); err != nil {
		t.Fatal(err)
	}
	if state := s.state(t, helm); !strings.Contains(state, `size: "7"`) || !strings.Contains(state, "Revision:3 Status:deployed Notes:shop 1.1.0 says hi") {
		t.Fatal(state)
	}
}
