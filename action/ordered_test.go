package action_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/render"
)

var ordered = action.DeployOptions{Run: action.RunOptions{Wait: action.WaitOrdered}}

func dependsOn(kind, name string) string {
	return fmt.Sprintf("config.kubernetes.io/depends-on: '%s/namespaces/{{ .Release.Namespace }}/%s'", kind, name)
}

func TestObjectsAreWrittenInTheOrderThatTheyAskFor(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	source := func(v string) render.Source {
		return r.source(
			annotated(configMap("a-grouped", v), `argocd.argoproj.io/sync-wave: "2", helm.sh/depends-on/resource-groups: '["late", "absent"]'`),
			annotated(configMap("b-late", v), `argocd.argoproj.io/sync-wave: "2", helm.sh/resource-group: late`),
			annotated(configMap("c-after-job", v), dependsOn("batch", "Job/migrate-"+v)),
			job("migrate-"+v, "1", ""),
			annotated(configMap("z-first", v), `argocd.argoproj.io/sync-wave: "-1"`))
	}
	opts := ordered
	opts.OnEvent = func(e action.Event) {
		if r.record(e); e.Type == action.EventChanged && e.Object.Name == "c-after-job" && r.field("Job/migrate-1", "status.succeeded") != "1" {
			t.Error("the ConfigMap did not wait for the Job")
		}
	}
	must(r.client.Deploy(t.Context(), r.key, source("1"), opts))(t)
	r.equal(r.seen(action.EventChanged), "z-first migrate-1 c-after-job b-late a-grouped")
	r.deploy(source("2"), plain) // the annotation that the server refuses is stripped all the same
	r.seen(action.EventChanged)

	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{OnEvent: r.record}))(t)
	r.equal(r.seen(action.EventChanged), "z-first migrate-1 c-after-job b-late a-grouped migrate-2")
	r.uninstall()
	r.equal(r.seen(action.EventChanged), "a-grouped b-late c-after-job migrate-1 z-first")
}

func TestSubchartsAndObjectsOfOthersAreWaitedFor(t *testing.T) {
	r := newRig(t)
	c := must(chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: a, version: 1.0.0, depends-on: [db]}, {name: b, alias: db, version: 1.0.0}]}")},
		{Name: "charts/a/Chart.yaml", Data: []byte("{apiVersion: v2, name: a, version: 1.0.0}")},
		{Name: "charts/a/templates/a.yaml", Data: []byte(configMap("a", "1"))},
		{Name: "charts/b/Chart.yaml", Data: []byte("{apiVersion: v2, name: b, version: 1.0.0}")},
		{Name: "charts/b/templates/b.yaml", Data: []byte(annotated(configMap("b", "1"), dependsOn("", "ConfigMap/theirs")))},
	}, chart.LoadOptions{}))(t)
	opts := ordered
	opts.OnEvent = func(e action.Event) {
		if r.record(e); e.Type == action.EventStatus && e.Status.State == apply.Missing && r.configMaps() == "" {
			r.kubectl(configMap("theirs", "0"), "create", "-f", "-")
		}
	}
	must(r.client.Deploy(t.Context(), r.key, render.Chart(c, render.ChartOptions{}), opts))(t)
	r.equal(r.seen(action.EventChanged)+", "+r.configMaps(), "b a, a=1 b=1 theirs=0")
}

func TestAnOrderThatCannotBeKept(t *testing.T) {
	r := newRig(t)
	cycle := r.refused(r.source(annotated(configMap("a", "1"), dependsOn("", "ConfigMap/b")), annotated(configMap("b", "1"), dependsOn("", "ConfigMap/a"))), ordered)
	r.equal(strings.ReplaceAll(strings.Join(as[*action.CycleError](t, cycle).Path, " "), "ConfigMap "+r.key.Namespace+"/", ""), "a b a")
	for _, annotation := range []string{"argocd.argoproj.io/sync-wave: soon", "config.kubernetes.io/depends-on: Pod/db", "helm.sh/depends-on/resource-groups: db"} {
		name, _, _ := strings.Cut(annotation, ":")
		r.contains(as[*apply.RefusedError](t, r.refused(r.source(annotated(configMap("a", "1"), annotation)), ordered)).Message, name)
	}
}

func TestANamespaceComesNoLaterThanTheWaveOfItsObjects(t *testing.T) {
	r := newRig(t)
	source := r.source("apiVersion: v1\nkind: Namespace\nmetadata: {name: {{ .Release.Namespace }}-more}",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: early, namespace: {{ .Release.Namespace }}-more, annotations: {argocd.argoproj.io/sync-wave: '-1'} }")
	opts := ordered
	opts.OnEvent = r.record
	must(r.client.Deploy(t.Context(), r.key, source, opts))(t)
	r.equal(r.seen(action.EventChanged), r.key.Namespace+"-more early")
}

func TestAnOrderedReleaseCanWaitForAllJobs(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	must(r.client.Deploy(t.Context(), r.key, r.source(job("migrate", "1", "")), action.DeployOptions{Run: action.RunOptions{Wait: action.WaitOrderedJobs}}))(t)
	r.equal(r.field("Job/migrate", "status.succeeded"), "1")
}
