//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/stack"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// stackCharts install side by side with their default values, and run no hook.
var stackCharts = strings.Fields(`alertmanager argo-events argo-rollouts argocd-image-updater bitnami-external-dns
	bitnami-grafana-loki bitnami-nginx bitnami-postgresql bitnami-rabbitmq bitnami-redis bitnami-thanos grafana
	kube-state-metrics prometheus prometheus-blackbox-exporter prometheus-node-exporter prometheus-pushgateway
	prometheus-snmp-exporter promtail traefik`)

// stackFile writes the one file that both tools read.
func stackFile(t *testing.T) string {
	text, fallback := "releases:\n", generated(t, 12).write(t)
	for i, name := range stackCharts {
		path := fallback
		if dir := os.Getenv("FAIRLEAD_CORPUS"); dir != "" {
			path = filepath.Join(dir, "charts", name+".tgz")
		}
		text += fmt.Sprintf("- {name: r%d, namespace: %s, chart: %q}\n", i, name, path)
	}
	file := filepath.Join(t.TempDir(), "helmfile.yaml")
	check(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// timeStack runs a command twice on a new cluster that is a round trip away.
func timeStack(t *testing.T, name string, roundTrip time.Duration, revision int, command func(*testing.T) *exec.Cmd) (first, again cost) {
	t.Run(name, func(t *testing.T) {
		cluster := startCluster(t)
		kubeconfig := distantKubeconfig(t, cluster, roundTrip)
		run := func() cost {
			cmd := command(t)
			cmd.Env = append(cmd.Env, "KUBECONFIG="+kubeconfig)
			start := time.Now()
			must(testtools.Output(cmd))(t)
			return cost{seconds: time.Since(start).Seconds()}
		}
		first, again = run(), run()
		deployed := must(cluster.Kubectl(t, "", "get", "secrets", "-A", "-o", "name", "-l", fmt.Sprint("owner=helm,status=deployed,version=", revision)))(t)
		if found := strings.Count(deployed, "\n"); found != len(stackCharts) {
			t.Fatalf("%d releases are deployed at revision %d, want %d", found, revision, len(stackCharts))
		}
	})
	if first.seconds == 0 || t.Failed() {
		t.FailNow()
	}
	return first, again
}

func compareStack(t *testing.T, out *table) {
	const roundTrip = 50 * time.Millisecond
	file, tool := stackFile(t), build(t, root, "./examples/deploytool")
	first, again := timeStack(t, "deploytool", roundTrip, 1, func(t *testing.T) *exec.Cmd {
		cmd := exec.Command(tool, "stack", "apply", file)
		cmd.Env = testtools.Command(t, "helm4").Env
		return cmd
	})
	var bestFirst, bestAgain cost
	for i, concurrency := range []string{"5", "10", "20"} {
		theirFirst, theirAgain := timeStack(t, "helmfile-"+concurrency, roundTrip, 2, func(t *testing.T) *exec.Cmd {
			return testtools.Command(t, "helmfile", "sync", "--file", file, "--helm-binary", testtools.Path(t, "helm4"), "--concurrency", concurrency)
		})
		if i == 0 || theirFirst.seconds < bestFirst.seconds {
			bestFirst = theirFirst
		}
		if i == 0 || theirAgain.seconds < bestAgain.seconds {
			bestAgain = theirAgain
		}
	}
	work := fmt.Sprintf("a stack of %d releases, %d ms away, beside helmfile", len(stackCharts), roundTrip.Milliseconds())
	out.add(faster("First deploy of "+work, bestFirst, first, 2))
	out.add(faster("Unchanged deploy of "+work, bestAgain, again, 10))
}

func measureStackGrowth(t *testing.T, out *table) {
	const base, objects = 20, 12
	cluster := startCluster(t)
	client, namespace := must(action.New(cluster.Config(), action.Options{}))(t), cluster.Namespace(t)
	source := render.Chart(must(chart.LoadArchive(bytes.NewReader(generated(t, objects).archive), chart.LoadOptions{}))(t), render.ChartOptions{})
	plan := func(releases int) cost {
		s := stack.Stack{Client: client}
		for i := range releases {
			s.Releases = append(s.Releases, stack.Release{ID: fmt.Sprint("r", i), Key: release.Key{Namespace: namespace, Name: fmt.Sprint("r", i)}, Source: source})
			if i > 0 {
				s.Releases[i].Needs = []string{fmt.Sprint("r", (i-1)/4)}
			}
		}
		return repeat(*rounds, func() cost {
			var planned *stack.Plan
			took := measure(t, "stack-plan", func() (err error) { planned, err = s.Plan(t.Context(), stack.Options{}); return err })
			for _, r := range planned.Releases {
				if len(r.Plan.Changes) != objects {
					t.Fatalf("%s has %d changes, want %d", r.ID, len(r.Plan.Changes), objects)
				}
			}
			return took
		})
	}
	small, large := plan(base), plan(growth*base)
	r := grown(fmt.Sprintf("Growth: Plan a stack of %d releases", growth*base), small, large)
	r.target, r.met = "time at most 11×", r.ratio <= 11
	out.add(r)
}
