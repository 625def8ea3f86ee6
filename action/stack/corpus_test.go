package stack_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/stack"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// TestABaseOfPublicCharts has five releases whose ServiceMonitors need the CRDs
// of an earlier one, on an empty cluster.
func TestABaseOfPublicCharts(t *testing.T) {
	corpus := testcorpus.Dir(t)
	// No pod runs, so the charts' own webhooks would never answer.
	cluster := testcluster.Start(t, testcluster.Options{APIServerFlags: []string{"--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook"}})
	testkubelet.Run(t, cluster.Config(), testkubelet.Options{})
	client := must(action.New(cluster.Config(), action.Options{}))(t)
	base := func(replicas int) stack.Stack {
		s := stack.Stack{Client: client}
		for i, r := range []struct{ chart, set string }{
			{"kube-prometheus-stack", "grafana.enabled=false,alertmanager.enabled=false,prometheus.enabled=false,defaultRules.create=false,kubeStateMetrics.enabled=false,nodeExporter.enabled=false"},
			{"bitnami-cert-manager", "installCRDs=true,metrics.enabled=true,metrics.serviceMonitor.enabled=true"},
			{"ingress-nginx", "controller.metrics.enabled=true,controller.metrics.serviceMonitor.enabled=true"},
			{"kube-state-metrics", fmt.Sprint("prometheus.monitor.enabled=true,replicas=", replicas)},
			{"prometheus-blackbox-exporter", fmt.Sprint("serviceMonitor.selfMonitor.enabled=true,replicas=", replicas)},
			{"grafana", "serviceMonitor.enabled=true"},
		} {
			c := must(chart.LoadPath(filepath.Join(corpus, "charts", r.chart+".tgz"), chart.LoadOptions{}))(t)
			own := stack.Release{ID: r.chart, Key: release.Key{Namespace: r.chart, Name: fmt.Sprint("r", i)}, Source: render.Chart(c, render.ChartOptions{}),
				Options: action.DeployOptions{Values: must(values.Flags{Set: []string{r.set}}.Values())(t), CreateNamespace: true}}
			if i > 0 {
				own.Needs = []string{"kube-prometheus-stack"}
			}
			s.Releases = append(s.Releases, own)
		}
		return s
	}
	monitors := func() int {
		return strings.Count(must(cluster.Kubectl(t, "", "get", "servicemonitors", "-A", "-o", "name"))(t), "/r")
	}
	r := &rig{T: t}
	if must(base(1).Plan(t.Context(), stack.Options{}))(t).Empty() {
		t.Fatal("the plan is empty")
	}
	r.equal(must(r.deploy(base(1), stack.Options{}))(t), "r0=deployed r1=deployed r2=deployed r3=deployed r4=deployed r5=deployed")
	if monitors() < 6 {
		t.Errorf("there are %d ServiceMonitors", monitors())
	}
	r.equal(must(r.deploy(base(2), stack.Options{}))(t), "r0=unchanged r1=unchanged r2=unchanged r3=deployed r4=deployed r5=unchanged")
	must(base(2).Uninstall(t.Context(), action.UninstallOptions{}))(t)
	r.equal(fmt.Sprint(monitors(), len(must(client.List(t.Context(), action.ListOptions{}))(t))), "0 0")
}
