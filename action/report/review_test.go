package report_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
)

// wantText wants the parts in order, and none of those that start with "not ".
func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	rest := got
	for _, part := range parts {
		unwanted, negated := strings.CutPrefix(part, "not ")
		_, after, found := strings.Cut(rest, part)
		if negated && strings.Contains(got, unwanted) || !negated && !found {
			t.Fatalf("want %q in:\n%s", part, got)
		} else if !negated {
			rest = after
		}
	}
}

const busyChart = `{{ range until 120 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: dashboard-{{ . }}, labels: {version: "{{ $.Values.v }}"}}
data: {a: "{{ if lt . 40 }}{{ . }}-{{ $.Values.v }}{{ end }}"}
{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {version: "{{ .Values.v }}"}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:{{ .Values.v }}"}]}
{{ if eq (int .Values.v) 1 }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{ end }}`

func TestTheRiskiestComesFirstAndGoesLast(t *testing.T) {
	r := report.Plan(upgrade(t, busyChart, "v=1", "v=2"))
	text := asText(t, r, false)
	wantText(t, text, "destroys data", "restarts pods", "changes configuration", "only metadata           80", "web:1 → 2",
		"- delete PersistentVolumeClaim default/data", "~ update Deployment default/web", "dashboard-39", "~ update 121 objects", "metadata.labels.version  (from v by --set v)")
	if n := strings.Count(text, "metadata.labels.version"); n != 1 {
		t.Errorf("the shared change shows %d times", n)
	}
	if n := strings.Count(asText(t, r.Full(), false), "metadata.labels.version"); n != 121 {
		t.Errorf("in full, it shows %d times", n)
	}
	for size := 400; size < 12_000; size += 197 {
		got := asMarkdown(t, r, size)
		if wantText(t, got, "PersistentVolumeClaim default/data"); len(got) > size {
			t.Fatalf("%d bytes for a bound of %d", len(got), size)
		}
		if strings.Contains(got, "# data.a") && !strings.Contains(got, "+ web:2") || strings.Contains(got, "# metadata.labels") && strings.Count(got, "# data.a") < 40 {
			t.Fatalf("a diff is shown in place of a riskier one:\n%s", got)
		}
	}
}

func TestCombinedReportsShareOneBound(t *testing.T) {
	quiet, risky := upgrade(t, busyChart, "v=2", "v=3"), upgrade(t, busyChart, "v=1", "v=2")
	r := report.Combine("stack", report.Plan(quiet), nil, report.Plan(risky))
	got := asMarkdown(t, r, 2000)
	if wantText(t, got, "## `stack`", "242 to update, 1 to delete", "### ", "### ", "PersistentVolumeClaim default/data"); len(got) > 2000 {
		t.Errorf("%d bytes", len(got))
	}
	wantText(t, asText(t, r, false), "stack", "web:2 → 3", "web:1 → 2", "In all: 242 to update")
	wantText(t, written(t, r.WriteHTML), "<h1>stack", "web:2 → 3", "web:1 → 2")
}

func TestHooksAreComparedWithTheirStoredForm(t *testing.T) {
	const job = `apiVersion: batch/v1
kind: Job
metadata: {%s, annotations: {helm.sh/hook: pre-upgrade}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: db, args: [{{ .Values.command }}]}]}}}`
	for _, name := range []string{"name: migrate", "name: migrate-{{ .Release.Revision }}", "generateName: migrate-"} {
		r := report.Plan(upgrade(t, fmt.Sprintf(job, name), "command=add-column", "command=drop-tables"))
		for _, got := range []string{asText(t, r, false), asMarkdown(t, r, 0), written(t, r.WriteHTML)} {
			wantText(t, got, "pre-upgrade hook", "- add-column", " drop-tables", "not No object changes")
		}
	}
	added := upgrade(t, "{{ if .Values.command }}\n"+fmt.Sprintf(job, "name: migrate")+"{{ end }}", "command=", "command=drop-tables")
	wantText(t, asText(t, report.Plan(added), false), "+ create Job default/migrate, pre-upgrade hook", "runs db drop-tables")
	same := upgrade(t, fmt.Sprintf(job, "name: migrate")+"\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: {{ .Values.a }}}}", "command=x,a=b", "command=x,a=c")
	if len(same.Hooks) != 1 || same.Hooks[0].Change != nil {
		t.Errorf("an unchanged hook: %+v", same.Hooks)
	}
}

func TestHooksOfOneNameAreEachShown(t *testing.T) {
	const hooks = `{apiVersion: v1, kind: ConfigMap, metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}, data: {run: {{ .Values.pre }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: migrate, annotations: {helm.sh/hook: post-upgrade}}, data: {run: {{ .Values.post }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: both, annotations: {helm.sh/hook: "pre-upgrade,post-upgrade"}}, data: {run: {{ .Values.both }} }}`
	got := asText(t, report.Plan(upgrade(t, hooks, "pre=a,post=add-column,both=x", "pre=b,post=drop-tables,both=z")), false)
	wantText(t, got, "migrate, pre-upgrade hook", "- a\n", "+ b\n", "migrate, post-upgrade hook", "- add-column", "+ drop-tables", "3 hooks changed", "not helm.sh/hook")
}

func TestWhatADeletionTakesIsNamed(t *testing.T) {
	client, config := newClient(t)
	must(client.Deploy(t.Context(), key, chartOf(t, "templates/a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: jobs}}"), action.DeployOptions{}))(t)
	theirs := &unstructured.Unstructured{Object: tree{"apiVersion": "v1", "kind": "ConfigMap", "metadata": tree{"name": "theirs"}}}
	must(must(apply.New(config, apply.Options{}))(t).Apply(t.Context(), []*unstructured.Unstructured{theirs}, apply.ApplyOptions{Namespace: "jobs"}))(t)
	r := report.Plan(must(client.PlanUninstall(t.Context(), key, action.UninstallOptions{Run: action.RunOptions{DeleteContents: true}}))(t))
	for _, got := range []string{asText(t, r, false), asMarkdown(t, r, 0), written(t, r.WriteHTML)} {
		wantText(t, got, "destroys data", "Namespace jobs", "also deletes ConfigMap jobs/theirs")
	}
}

func TestCauses(t *testing.T) {
	client, config := newClient(t)
	const template = `apiVersion: v1
kind: ConfigMap
metadata: {name: c}
data:
  edited: fixed
  literal: %s
  value: {{ .Values.same }}-{{ .Values.colour }}
  {{- if .Values.extra }}
  removed: here
  {{- end }}
`
	must(client.Deploy(t.Context(), key, chartOf(t, "values.yaml", "same: a\ncolour: red\nextra: true", "templates/c.yaml", fmt.Sprintf(template, "old")), action.DeployOptions{}))(t)
	edit := &unstructured.Unstructured{Object: tree{"apiVersion": "v1", "kind": "ConfigMap", "metadata": tree{"name": "c"}, "data": tree{"edited": "by hand"}}}
	must(must(apply.New(config, apply.Options{FieldManager: "alice"}))(t).Apply(t.Context(), []*unstructured.Unstructured{edit},
		apply.ApplyOptions{Namespace: "default", Method: apply.ServerSide, OnConflict: apply.ForceAll}))(t)
	source := chartOf(t, "values.yaml", "same: a\ncolour: blue\nextra: true", "templates/c.yaml", fmt.Sprintf(template, "new"))
	plan := must(client.PlanDeploy(t.Context(), key, source, action.DeployOptions{Values: set(t, "extra=false"), Explain: true, Apply: action.ApplyOptions{OnConflict: apply.ForceAll}}))(t)
	wantText(t, asText(t, report.Plan(plan), false), "data.edited  (edited in the cluster, set by alice", "data.literal  (written at shop/templates/c.yaml:6)",
		"data.removed  (from extra by --set extra)", "data.value  (from colour in shop/values.yaml:2)")
}

func TestComparisons(t *testing.T) {
	source := chartOf(t, "templates/all.yaml", busyChart)
	client, _ := newClient(t)
	for _, v := range []string{"v=1", "v=2"} {
		must(client.Deploy(t.Context(), key, source, action.DeployOptions{Values: set(t, v)}))(t)
	}
	for _, plan := range []*action.Plan{
		must(client.CompareRevisions(t.Context(), key, 1, 0))(t),
		must(action.CompareSources(t.Context(), action.Version{Source: source, Values: set(t, "v=1")}, action.Version{Source: source, Values: set(t, "v=2")}, action.CompareOptions{}))(t),
	} {
		wantText(t, asText(t, report.Plan(plan), false), "Comparison", "destroys data", "restarts pods", "web:1 → 2", "- remove PersistentVolumeClaim data", "121 changed, 1 removed")
		if _, err := client.Execute(t.Context(), plan, action.ExecuteOptions{}); err == nil || plan.Save(io.Discard) == nil {
			t.Error("a comparison was executed or saved")
		}
	}
	if plan := must(client.CompareRevisions(t.Context(), key, 2, 0))(t); !plan.Empty() {
		t.Errorf("a revision differs from itself: %v", plan.Changes)
	}
}

func reportOf(object apply.Ref, before, after tree) *report.Report {
	return report.Changes([]*apply.Change{{Object: object, Action: apply.Update, Fields: merge.DiffByContent(before, after, merge.Options{}),
		Live: &unstructured.Unstructured{Object: before}, Result: &unstructured.Unstructured{Object: after}}}, report.ChangesOptions{})
}

func TestLongLinesShowWhatChanged(t *testing.T) {
	filler := strings.Repeat(`"panel":"größe",`, 500)
	r := reportOf(ref("ConfigMap", "c"), tree{"data": tree{"a": filler + "one," + filler + "two," + filler}}, tree{"data": tree{"a": filler + "uno," + filler + "dos," + filler}})
	got := asText(t, r, false)
	if wantText(t, got, "- …", "one,", "…", "two,", "+ …", "uno,", "dos,"); len(got) > 700 {
		t.Errorf("%d bytes:\n%s", len(got), got)
	}
	if n := strings.Count(asText(t, r.Full(), false), "panel"); n != 3000 {
		t.Errorf("the full report has %d of 3000 words", n)
	}
}

func TestACRDIsSummarised(t *testing.T) {
	version := func(name string, storage bool, properties tree) tree {
		return tree{"name": name, "served": true, "storage": storage, "schema": tree{"openAPIV3Schema": tree{"properties": tree{"spec": tree{"properties": properties}}}}}
	}
	r := reportOf(apply.Ref{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition", Name: "things.example.test"},
		tree{"spec": tree{"versions": []any{version("v0", false, nil), version("v1", true, tree{"old": tree{}, "size": tree{"description": "was"}})}}},
		tree{"spec": tree{"versions": []any{version("v1", false, tree{"new": tree{}, "size": tree{"description": "prose", "minimum": int64(1)}}), version("v2", true, nil)}}})
	wantText(t, asText(t, r, false), "+ v1 storage: false", "- v1 loses spec.old", "+ v1 gains spec.new", "spec.size (minimum)", "1 description", "+ version v2", "- version v0", "not prose")
	wantText(t, asText(t, r.Full(), false), "prose")
}

// BenchmarkReport compares, masks and writes. The time for each item should not
// grow with their number.
func BenchmarkReport(b *testing.B) {
	run := func(name string, n int, sides func(version string) []tree) {
		before, after := sides("one"), sides("two")
		b.Run(fmt.Sprintf("%s=%d", name, n), func(b *testing.B) {
			for b.Loop() {
				var changes []*apply.Change
				for i := range before {
					live, result := &unstructured.Unstructured{Object: before[i]}, &unstructured.Unstructured{Object: after[i]}
					changes = append(changes, &apply.Change{Object: apply.RefOf(live), Action: apply.Update, Live: live, Result: result,
						Fields: merge.DiffByContent(before[i], after[i], merge.Options{})})
				}
				r := report.Changes(changes, report.ChangesOptions{})
				if r.Full().WriteText(io.Discard, report.TextOptions{}) != nil || r.WriteMarkdown(io.Discard, report.MarkdownOptions{}) != nil || r.WriteHTML(io.Discard) != nil {
					b.Fatal("not written")
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/item")
		})
	}
	for _, n := range []int{30, 300, 3000} {
		run("objects", n, func(version string) (objects []tree) {
			for i := range n {
				kind, field := "ConfigMap", "data"
				if i%2 == 0 {
					kind, field = "Secret", "stringData"
				}
				objects = append(objects, tree{"apiVersion": "v1", "kind": kind, "metadata": tree{"name": fmt.Sprint("o", i), "labels": tree{"version": version}},
					field: tree{"a": fmt.Sprint("made-up-", version, i/2), "b": fmt.Sprint(version, i)}})
			}
			return objects
		})
	}
	for _, n := range []int{100, 1000, 10_000} {
		run("list", n, func(version string) []tree {
			var items []any
			for i := range n {
				if i%10 == 0 && version == "one" {
					items = append(items, "--verbose")
				}
				items = append(items, fmt.Sprint("item-", i))
			}
			return []tree{{"apiVersion": "example.test/v1", "kind": "Thing", "spec": tree{"items": items}}}
		})
	}
}

func TestImagesAreSummarised(t *testing.T) {
	one, two := "@sha256:"+strings.Repeat("1", 64), "@sha256:"+strings.Repeat("2", 64)
	for _, c := range [][3]string{
		{"host:5000/web:1" + one, "host:5000/web:2" + two, "host:5000/web:1@sha256:111111111111… → 2@sha256:222222222222…"},
		{"host:5000/web", "host:5000/api", "host:5000/web → host:5000/api"},
	} {
		thing := apply.Ref{Group: "example.test", Kind: "Thing", Name: "a"}
		wantText(t, asText(t, reportOf(thing, tree{"spec": tree{"image": c[0]}}, tree{"spec": tree{"image": c[1]}}), false), "Images:\n  "+c[2])
	}
}

func TestDeferredRefusalsAreDataAndShown(t *testing.T) {
	client, _ := newClient(t)
	plan := must(client.PlanDeploy(t.Context(), key, chartOf(t, "templates/a.yaml", `
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.example.test}, spec: {group: example.test, scope: Namespaced,
  names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
---
{apiVersion: example.test/v1, kind: Thing, metadata: {name: a}}`), action.DeployOptions{}))(t)
	if refusal := plan.Changes[1].Refusal; refusal == nil || refusal.Reason != apply.ReasonUnknownKind || refusal.Retry == "" {
		t.Fatalf("got %+v", refusal)
	}
	r := report.Plan(plan)
	for _, got := range []string{asText(t, r, false), asMarkdown(t, r, 0), written(t, r.WriteHTML)} {
		wantText(t, got, "Thing default/a", "deferred: the cluster does not serve kind Thing", "tried again")
	}
}

func TestAShiftedListShowsOnlyWhatComesAndGoes(t *testing.T) {
	spec := func(items ...any) tree { return tree{"spec": tree{"items": items}} }
	r := reportOf(ref("Thing", "a"), spec("old", "keep", "--level=1", tree{"name": "a", "v": "1"}), spec("keep", "--level=2", tree{"name": "a", "v": "2"}, "new"))
	wantText(t, asText(t, r, false), "items[0]\n    - old\n", "items[1]\n    - --level=1\n    + --level=2", "items[2].v", "items[3]\n    + new", "not keep")
}
