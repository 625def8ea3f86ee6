package kube_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/kube"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

// helm runs a real Helm in the fixture's namespace.
type helm struct {
	*fixture
	program, driver string
}

func (h helm) try(args ...string) (string, error) {
	cmd := testtools.Command(h.T, h.program, append(args, "--namespace", h.key.Namespace, "--kubeconfig", h.cluster.Kubeconfig())...)
	cmd.Env = append(cmd.Env, "HELM_DRIVER="+h.driver)
	return testtools.Output(cmd)
}

func (h helm) says(want string, args ...string) {
	h.Helper()
	if out, err := h.try(args...); err != nil || !strings.Contains(out, want) {
		h.Fatalf("%s %v: want %q in %.1000q: %v", h.program, args, want, out, err)
	}
}

func eachHelm(t *testing.T, fn func(h helm)) {
	t.Parallel()
	for _, program := range []string{"helm3", "helm4"} {
		t.Run(program, func(t *testing.T) { fn(helm{setUp(t), program, "secret"}) })
	}
}

func TestTakeTurnsWithHelm(t *testing.T) {
	t.Parallel()
	for _, c := range []helm{{nil, "helm3", "secret"}, {nil, "helm4", "secret"}, {nil, "helm4", "configmap"}} {
		t.Run(c.program+"-"+c.driver, func(t *testing.T) {
			h := helm{setUp(t), c.program, c.driver}
			h.direct = open(t, h.cluster.Config(), kube.Options{ConfigMaps: h.driver == "configmap"})
			h.says("deployed", "install", "web", "testdata/web", "--set", "colour=red,id=9007199254740993", "--labels", "team=shop")

			loaded, err := chart.LoadPath("testdata/web", chart.LoadOptions{})
			must(t, err)
			resolved, err := loaded.Resolve(values.Values{})
			must(t, err)
			first := h.get(1)
			if !first.Chart.Equal(release.ChartOf(resolved)) || first.Values["id"] != int64(1<<53+1) || first.LastDeployed.IsZero() ||
				!reflect.DeepEqual(first.Labels, map[string]string{"team": "shop"}) || !strings.Contains(first.Manifest, "red") ||
				first.Notes != "It is red.\n" || len(first.Hooks) != 1 || first.Hooks[0].Weight != -2 || first.Hooks[0].LastRun != (release.HookRun{}) {
				t.Fatalf("read %#v", *first)
			}

			held, unlock, err := h.direct.Lock(t.Context(), h.key, "test") // which Helm must not see
			must(t, err)
			first.Status = release.Superseded
			must(t, h.direct.Update(held, first))
			must(t, h.direct.Create(held, storagetest.Sample(h.key, 2)))
			h.says(`"revision":"2"`, "list", "--selector", "team=shop", "--output", "json")
			h.says("a\\\"b", "get", "all", "web")
			must(t, unlock(t.Context()))

			h.says("success", "rollback", "web", "1")
			if h.get(2).Status != release.Superseded || h.get(3).Manifest != first.Manifest {
				t.Error("the rollback is not in the history")
			}
		})
	}
}

func TestHelmWorksWithoutTheChartsFiles(t *testing.T) {
	eachHelm(t, func(h helm) {
		r := withLargeChart(storagetest.Sample(h.key, 1))
		must(h, h.direct.Create(h.Context(), r))
		h.says("colour: red", "get", "values", "web", "--all")
		h.says("Succeeded", "test", "web")                           // rewrites the head
		h.says("deployed", "upgrade", "web", "testdata/web")         // supersedes it
		h.says("success", "rollback", "web", "1", "--history-max=2") // copies it, and prunes the original

		h.sweep()
		if copied := h.get(3); !copied.Chart.Equal(r.Chart) || copied.Manifest != r.Manifest {
			h.Error("the copy has lost its parts")
		}
		h.says("uninstalled", "uninstall", "web")
		h.sweep()
		h.clean()
	})
}

func TestHelmRefusesAManifestInParts(t *testing.T) {
	eachHelm(t, func(h helm) {
		_, err := h.cluster.Kubectl(h.T, "", "create", "configmap", "web", "--namespace", h.key.Namespace, "--from-literal", "revision=1")
		must(h, err)
		r := withLargeManifest(storagetest.Sample(h.key, 1), 1400<<10)
		r.Status, r.Values["large"] = release.Deployed, storagetest.Noise(2, 1400<<10)
		must(h, h.direct.Create(h.Context(), r))

		h.says("deployed", "list")
		for _, args := range [][]string{{"upgrade", "web", "testdata/web"}, {"test", "web"}, {"uninstall", "web"}, {"rollback", "web", "1"}} {
			if _, err := h.try(args...); err == nil || !strings.Contains(err.Error(), "ReleaseTooLargeForHelm") {
				h.Errorf("%v: %v", args, err)
			}
		}
		if out, err := h.cluster.Kubectl(h.T, "", "get", "configmap", "web", "--namespace", h.key.Namespace, "-o", "jsonpath={.data.revision}"); out != "1" {
			h.Errorf("Helm touched the object: %q, %v", out, err)
		}
		entries, err := h.direct.History(h.Context(), h.key)
		must(h, err)
		for _, e := range entries { // the original, and the failed rollback's copy
			got := h.get(e.Revision)
			if got.Manifest != r.Manifest || !reflect.DeepEqual(got.Values, r.Values) || got.Notes != r.Notes ||
				len(got.Hooks) != 1 || got.Hooks[0].Manifest != r.Hooks[0].Manifest {
				h.Errorf("revision %d is not what was stored", e.Revision)
			}
		}
	})
}
