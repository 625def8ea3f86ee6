package guides_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/examples/guides"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

const chartPath = "../quickstart/chart"

var key = release.Key{Namespace: "default", Name: "web"}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCluster(t *testing.T) (*memcluster.Cluster, *action.Client, render.Source) {
	t.Helper()
	cluster := memcluster.New(memcluster.Options{})
	client, err := action.New(cluster.Config(), action.Options{})
	check(t, err)
	web, err := chart.LoadPath(chartPath, chart.LoadOptions{})
	check(t, err)
	return cluster, client, render.Chart(web, render.ChartOptions{})
}

func set(t *testing.T, flag string) action.DeployOptions {
	t.Helper()
	vals, err := values.Flags{Set: []string{flag}}.Values()
	check(t, err)
	return action.DeployOptions{Values: vals}
}

// expectInGuide fails unless a page shows this output.
func expectInGuide(t *testing.T, page, output string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", "guides", page))
	check(t, err)
	if !strings.Contains(string(text), "```text\n"+output+"```") {
		t.Errorf("%s does not show this output:\n%s", page, output)
	}
}

func TestPipeline(t *testing.T) {
	_, client, _ := newCluster(t)
	valuesFile, planFile := filepath.Join(t.TempDir(), "prod.yaml"), filepath.Join(t.TempDir(), "web.plan")
	var comment strings.Builder
	for _, content := range []string{"replicas: 2", "replicas: 3"} {
		check(t, os.WriteFile(valuesFile, []byte(content), 0o600))
		check(t, guides.Plan(t.Context(), client, chartPath, valuesFile, planFile, &comment))
		check(t, guides.Execute(t.Context(), client, planFile, io.Discard))
	}
	if !strings.Contains(comment.String(), "prod.yaml:1") {
		t.Errorf("the report does not name the value that changed:\n%s", &comment)
	}
	if err := guides.Execute(t.Context(), client, planFile, io.Discard); !errors.Is(err, action.ErrStalePlan) {
		t.Errorf("executing a plan twice gave %v", err)
	}
}

func TestBootstrap(t *testing.T) {
	_, client, _ := newCluster(t)
	t.Chdir("../platform")
	var out strings.Builder
	check(t, guides.Bootstrap(t.Context(), client, &out))
	expectInGuide(t, "bootstrap.md", out.String())
	check(t, guides.Bootstrap(t.Context(), client, &out))
	if !strings.HasSuffix(out.String(), "operators/databases unchanged\nshop/orders unchanged\nshop/web unchanged\n") {
		t.Errorf("the second run changed something:\n%s", &out)
	}
}

func TestReadinessRuleHoldsUpTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, client, _ := newCluster(t)
		var err error
		for _, name := range []string{"operator", "database"} {
			check(t, err)
			c, loadErr := chart.LoadPath(filepath.Join("..", "platform", name), chart.LoadOptions{})
			check(t, loadErr)
			_, err = client.Deploy(t.Context(), release.Key{Namespace: "default", Name: name}, render.Chart(c, render.ChartOptions{}),
				action.DeployOptions{Run: action.RunOptions{Wait: action.WaitReady, ReadinessPolicy: guides.DatabaseIsRunning}})
		}
		if !errors.As(err, new(*apply.NotReadyError)) || !strings.Contains(err.Error(), "status.phase") {
			t.Errorf("a Database with no phase gave %v", err)
		}
	})
}

func TestAutoscaler(t *testing.T) {
	for name, c := range map[string]struct {
		manager         string
		ignore, yield   bool
		expectsConflict bool
	}{
		"a HorizontalPodAutoscaler": {manager: "kube-controller-manager"},
		"a person":                  {manager: "kubectl", expectsConflict: true},
		"an ignore rule":            {manager: "kubectl", ignore: true},
		"a conflict that yields":    {manager: "kubectl", yield: true},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, client, source := newCluster(t)
			if c.ignore {
				check(t, guides.DeployScaled(t.Context(), client, key, source))
			} else {
				_, err := client.Deploy(t.Context(), key, source, action.DeployOptions{})
				check(t, err)
			}
			deployments := kubernetes.NewForConfigOrDie(cluster.Config()).AppsV1().Deployments(key.Namespace)
			scale, err := deployments.GetScale(t.Context(), "web", metav1.GetOptions{})
			check(t, err)
			scale.Spec.Replicas = 5
			_, err = deployments.UpdateScale(t.Context(), "web", scale, metav1.UpdateOptions{FieldManager: c.manager})
			check(t, err)

			opts := set(t, "image=web:2")
			if c.yield {
				opts.Apply.OnConflict = guides.YieldReplicas
			}
			_, err = client.Deploy(t.Context(), key, source, opts)
			if conflict, ok := errors.AsType[*apply.ConflictError](err); ok && c.expectsConflict {
				expectInGuide(t, "autoscaler.md", conflict.Error()+"\n")
				return
			}
			check(t, err)
			web, err := deployments.Get(t.Context(), "web", metav1.GetOptions{})
			check(t, err)
			if image := web.Spec.Template.Spec.Containers[0].Image; c.expectsConflict || *web.Spec.Replicas != 5 || image != "web:2" {
				t.Errorf("the upgrade succeeded with %d replicas of %s", *web.Spec.Replicas, image)
			}
		})
	}
}

func TestDiagnose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, client, source := newCluster(t)
		_, err := client.Deploy(t.Context(), key, source, action.DeployOptions{})
		check(t, err)
		check(t, cluster.Script(memcluster.Script{Image: "web:2", Outcome: memcluster.Crash, Log: "DATABASE_URL is not set\n"}))
		opts := set(t, "image=web:2")
		opts.Run.Wait = action.WaitReady
		if _, err := client.Deploy(t.Context(), key, source, opts); err == nil {
			t.Fatal("the upgrade succeeded")
		}
		var out strings.Builder
		check(t, guides.Diagnose(t.Context(), client, key, &out))
		expectInGuide(t, "debugging.md", regexp.MustCompile(`pod web-\S+:`).ReplaceAllString(out.String(), "pod web-7d69448768-pl686:"))
	})
}
