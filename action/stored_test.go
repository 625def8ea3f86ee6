package action_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

var stored = action.StoredChart(action.StoredChartOptions{})

// umbrella has an aliased subchart, a disabled one, and a value that is imported.
func (r *rig) umbrella(more ...string) *chart.Chart {
	return r.chart(append([]string{
		"Chart.yaml", `{apiVersion: v2, name: app, version: 1.0.0, dependencies: [
			{name: db, version: 1.0.0, alias: main, import-values: [{child: shared, parent: imported}]},
			{name: cache, version: 1.0.0, condition: cache.enabled}]}`,
		"values.yaml", "{v: one, cache: {enabled: false}}",
		"templates/a.yaml", configMap("app", "{{ .Values.v }}-{{ .Values.imported.port }}"),
		"charts/db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/values.yaml", "{v: db, shared: {port: 5432}}",
		"charts/db/templates/a.yaml", configMap("{{ .Chart.Name }}", "{{ .Values.v }}"),
		"charts/cache/Chart.yaml", "{apiVersion: v2, name: cache, version: 1.0.0}",
		"charts/cache/values.yaml", "v: cache",
		"charts/cache/templates/a.yaml", configMap("{{ .Chart.Name }}", "{{ .Values.v }}"),
	}, more...)...)
}

func (r *rig) set(values string) action.DeployOptions {
	return action.DeployOptions{Values: r.values(values), ReuseValues: true}
}

func (r *rig) lacks(source render.Source, want action.Missing) {
	r.Helper()
	r.equal(string(as[*action.StoredChartError](r, r.refused(source, r.set("v=new"))).Missing), string(want))
}

// rewriteAsHelm drops from the newest record all that Helm does not know.
func (r *rig) rewriteAsHelm() {
	r.Helper()
	record := must(r.client.Get(r.Context(), r.key, 0))(r)
	record.Inputs, record.Chart = release.Inputs{}, release.NewChart(record.Chart.Metadata, must(record.Chart.Content())(r))
	if err := r.client.Store().Update(r.Context(), record); err != nil {
		r.Fatal(err)
	}
}

func aboutParts(r faults.Request) bool { return strings.Contains(r.String(), "fairlead.part") }

func TestStoredChartKeepsSubcharts(t *testing.T) {
	for name, files := range map[string][]string{
		"in the record": nil,
		"in parts":      {"charts/db/noise", storagetest.Noise(1, 200<<10)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if _, err := r.try(stored, plain); !errors.Is(err, action.ErrNotFound) {
				t.Fatalf("with no release: %v", err)
			}
			original := render.Chart(r.umbrella(files...), render.ChartOptions{})
			r.deploy(original, r.set("main.v=mine"))
			r.equal(fmt.Sprint(r.kubectl("", "get", "secrets", "-l", "fairlead-role=part", "-o", "name") != ""), fmt.Sprint(files != nil))
			r.deploy(stored, r.set("cache.enabled=true"))
			r.equal(r.configMaps(), "app=one-5432 cache=cache main=mine")
			before := len(r.in.Requests(aboutParts))
			r.writesNothing(func() { r.deploy(original, r.set("cache.enabled=true")) })
			must(r.client.List(t.Context(), action.ListOptions{Namespace: r.key.Namespace}))(t)
			r.equal(fmt.Sprint(r.in.Requests(aboutParts)[before:]), "[]")

			r.deploy(r.source(configMap("other", "1")), plain)
			must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{Revision: 1}))(t)
			must(r.client.Undo(t.Context(), r.deploy(r.source(configMap("other", "2")), plain), action.UndoOptions{}))(t)
			var saved bytes.Buffer
			if err := must(r.client.PlanUpgrade(t.Context(), r.key, stored, r.set("v=two")))(t).Save(&saved); err != nil {
				t.Fatal(err)
			}
			must(r.client.Execute(t.Context(), must(action.ReadPlan(&saved))(t), action.ExecuteOptions{}))(t)
			r.equal(r.configMaps(), "app=two-5432 main=mine")
			r.contains(must(r.client.Template(t.Context(), r.key, stored, r.set("main.v=next")))(t).Manifest, "'next'")

			if files != nil {
				r.kubectl("", "delete", "secrets", "-l", "fairlead-role=part")
				r.lacks(stored, action.MissingSubcharts)
			}
			r.uninstall()
			r.equal(r.kubectl("", "get", "secrets", "-o", "name"), "")
		})
	}
}

func TestLargeSubchartsNeverStopAnyone(t *testing.T) {
	r := newRig(t)
	source := render.Chart(r.umbrella("charts/db/noise", storagetest.Noise(1, 200<<10)), render.ChartOptions{})
	r.in.Add(func(req faults.Request) bool { return strings.Contains(req.String(), "role%3Dpart") }, faults.Status(http.StatusForbidden))
	r.deploy(source, plain)
	r.in.Reset()
	r.lacks(stored, action.MissingSubcharts)

	r.deploy(source, r.set("v=two"))
	r.deploy(stored, r.set("v=three"))
	must(r.cluster.Helm4(t, "rollback", "web", "2", "-n", r.key.Namespace))(t)
	r.equal(r.configMaps(), "app=two-5432 main=db")
	r.lacks(stored, action.MissingSubcharts)
}

func TestLargeSubchartsGoWithTheirRecords(t *testing.T) {
	r := newRig(t)
	r.deploy(render.Chart(r.umbrella("charts/db/noise", storagetest.Noise(1, 200<<10)), render.ChartOptions{}), plain)
	r.deploy(stored, r.set("v=two"))
	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{Revision: 1}))(t)
	r.equal(r.metadataOf("fairlead-role=part"), "sh.helm.release.v1.web.v1 sh.helm.release.v1.web.v2 sh.helm.release.v1.web.v3:")
	r.deploy(stored, r.set("v=four"))
	part := strings.TrimSpace(r.kubectl("", "get", "secrets", "-l", "fairlead-role=part", "-o", "name"))
	must(r.cluster.Helm4(t, "uninstall", "web", "-n", r.key.Namespace))(t)
	r.kubectl("", "wait", "--for=delete", part)
}

// The quota has just the room that Helm needs for two records and the chart's Secret.
func TestLargeSubchartsGiveWayToAQuota(t *testing.T) {
	r := newRig(t)
	used := func(n string) { r.kubectl("", "wait", "--for=jsonpath={.status.used.count/secrets}="+n, "quota/q") }
	r.kubectl("", "create", "quota", "q", "--hard=count/secrets=3")
	used("0")
	files := []string{"charts/db/noise", storagetest.Noise(1, 200<<10)}
	r.deploy(render.Chart(r.umbrella(files...), render.ChartOptions{}), plain)
	used("2")
	r.deploy(render.Chart(r.umbrella(append(files, "templates/s.yaml", secret)...), render.ChartOptions{}), plain)
	r.equal(r.kubectl("", "get", "secrets", "-o", "jsonpath={.items[*].metadata.name}"), "login sh.helm.release.v1.web.v1 sh.helm.release.v1.web.v2")
	r.lacks(stored, action.MissingSubcharts)
}

func TestStoredChartDrawsNoNewRandomValues(t *testing.T) {
	r := newRig(t)
	original := r.source(configMap("a", "{{ .Values.v }}{{ randAlpha 9 }}"))
	r.deploy(original, plain)
	r.writesNothing(func() { r.deploy(stored, plain) })
	r.deploy(stored, r.set("v=two"))
	r.contains(r.configMaps(), "a=two")
	r.writesNothing(func() { r.deploy(original, r.set("v=two")) })
}

func TestStoredChartOfHelm(t *testing.T) {
	r := newRig(t)
	assumed := action.StoredChart(action.StoredChartOptions{AssumeComplete: true})
	original := render.Chart(r.umbrella(), render.ChartOptions{})
	r.deploy(original, plain)
	r.rewriteAsHelm()
	r.lacks(stored, action.MissingSubcharts)
	r.lacks(assumed, action.MissingSubcharts)
	r.deploy(original, action.DeployOptions{ForceRevision: true})
	r.deploy(stored, r.set("v=two"))
	r.equal(r.configMaps(), "app=two-5432 main=db")

	undeclared := r.chart("templates/a.yaml", configMap("a", "1"), "charts/db/Chart.yaml", "{name: db, version: 1.0.0}", "charts/db/templates/a.yaml", configMap("db", "1"))
	r.deploy(render.Chart(undeclared, render.ChartOptions{}), plain)
	r.rewriteAsHelm()
	r.lacks(assumed, action.MissingSubcharts)

	r.deploy(r.source(configMap("a", "{{ .Values.v }}")), plain)
	r.rewriteAsHelm()
	r.lacks(stored, action.MissingSubcharts)
	r.deploy(assumed, r.set("v=three"))
	r.deploy(stored, r.set("v=four"))
	r.equal(r.configMaps(), "a=four")
}

func TestStoredChartNeedsWhatNoRecordHolds(t *testing.T) {
	r := newRig(t)
	suffix := func(id string) func(render.Source) render.Source {
		return func(source render.Source) render.Source {
			return render.PostRender(source, render.PostRenderer{ID: id, Func: func(_ context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
				objects[0].SetName(objects[0].GetName() + id)
				return objects, nil
			}})
		}
	}
	c := r.chart("templates/a.yaml", configMap("a", "{{ upper .Values.v }}"))
	r.deploy(suffix("-x")(render.Chart(c, render.ChartOptions{})), r.set("v=one"))
	r.lacks(stored, action.MissingPostRenderer)
	r.lacks(action.StoredChart(action.StoredChartOptions{PostRender: suffix("-y")}), action.MissingPostRenderer)
	if err := r.refused(suffix("-x")(stored), plain); !errors.Is(err, action.ErrInvalidOptions) {
		t.Errorf("wrapped: %v", err)
	}
	r.deploy(action.StoredChart(action.StoredChartOptions{PostRender: suffix("-x")}), r.set("v=two"))
	r.equal(r.configMaps(), "a-x=TWO")
	r.lacks(stored, action.MissingPostRenderer)

	funcs := render.ChartOptions{Funcs: map[string]any{"upper": func(s string) string { return strings.Repeat(s, 2) }}}
	r.deploy(render.Chart(c, funcs), r.set("v=a"))
	r.lacks(stored, action.MissingFuncs)
	r.deploy(action.StoredChart(action.StoredChartOptions{Render: funcs}), r.set("v=b"))
	r.equal(r.configMaps(), "a=bb")

	r.deploy(render.Chart(c, render.ChartOptions{EnableDNS: true}), r.set("v=c"))
	r.lacks(stored, action.MissingFuncs)

	r.deploy(must(render.ReadManifests("plain", strings.NewReader(configMap("b", "1")), render.ManifestOptions{}))(t), plain)
	r.lacks(stored, action.MissingChart)
}

func TestStoredChartNeedsEveryPostRenderer(t *testing.T) {
	r := newRig(t)
	with := func(ids ...string) func(render.Source) render.Source {
		return func(source render.Source) render.Source {
			for _, id := range ids {
				source = substituting(source, id, "@", "@"+id)
			}
			return source
		}
	}
	storedWith := func(ids ...string) render.Source {
		return action.StoredChart(action.StoredChartOptions{PostRender: with(ids...)})
	}
	r.deploy(with("a", "", "b")(r.source(configMap("a", "{{ .Values.v }}@"))), plain)
	for _, ids := range [][]string{nil, {"a", "b"}, {"b", "", "a"}, {"a", "", "c"}} {
		r.lacks(storedWith(ids...), action.MissingPostRenderer)
	}
	r.deploy(storedWith("a", "", "b"), r.set("v=one"))
	r.deploy(storedWith("a", "", "b"), r.set("v=two"))
	r.equal(r.configMaps(), "a=two@ba")
}

func TestStoredChartHasTheLastSubchartsDeployed(t *testing.T) {
	r := newRig(t)
	locked := func(day int, more ...string) render.Source {
		lock := fmt.Sprintf("generated: '2026-01-%02dT00:00:00Z'", day)
		return render.Chart(r.umbrella(append(more, "Chart.lock", lock)...), render.ChartOptions{})
	}
	r.deploy(locked(1), plain)
	r.writesNothing(func() { r.deploy(locked(2), plain) })
	r.deploy(locked(2, "charts/cache/values.yaml", "v: changed while disabled"), plain)
	r.deploy(stored, r.set("cache.enabled=true"))
	r.equal(r.configMaps(), "app=one-5432 cache=changed while disabled main=db")
}
