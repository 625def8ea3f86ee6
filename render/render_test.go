package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type files map[string]string

func chartYAML(name string) string { return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" }

// chart returns the files as a chart named "app", unless they say otherwise.
func (f files) chart() *chart.Chart {
	list := []chart.File{{Name: "Chart.yaml", Data: []byte(chartYAML("app"))}}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		list = append(list, chart.File{Name: name, Data: []byte(f[name])})
	}
	return must(chart.New(list, chart.LoadOptions{}))
}

func (f files) render(t testing.TB, in Input) (*Result, error) {
	return Chart(f.chart(), ChartOptions{}).Render(t.Context(), in)
}

func (f files) ok(t testing.TB, in Input) *Result {
	t.Helper()
	r, err := f.render(t, in)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (f files) fails(t testing.TB, in Input) *Error {
	t.Helper()
	_, err := f.render(t, in)
	var e *Error
	if !errors.As(err, &e) {
		t.Fatalf("got %v, want an *Error", err)
	}
	return e
}

func set(assignments ...string) Input {
	return Input{Values: must(values.Flags{Set: assignments}.Values())}
}

func object(kind, name string) string {
	return "apiVersion: v1\nkind: " + kind + "\nmetadata:\n  name: " + name + "\n"
}

func hook(name string, annotations ...string) string {
	return object("Pod", name) + "  annotations:\n    " + strings.Join(annotations, "\n    ") + "\n---\n"
}

func labels(objects []Object) string {
	var list []string
	for _, o := range objects {
		list = append(list, o.label())
	}
	return strings.Join(list, " ")
}

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func TestWholeNumbersPrintInFull(t *testing.T) {
	for text, want := range map[string]string{
		`.n`:                            "10485760",
		`.id`:                           "9007199254740993",
		`.list`:                         "[-2000000 1.5]",
		`toString .n`:                   "10485760",
		`quote .n`:                      `"10485760"`,
		`squote .n`:                     "'10485760'",
		`cat "a" .n`:                    "a 10485760",
		`print .n "Mi"`:                 "10485760Mi",
		`printf "%v|%9v|%.1f" .n .n .n`: "10485760| 10485760|10485760.0",
		`printf "%[2]v %[1]T" .n .list`: "[-2000000 1.5] float64",
		`join "," .list`:                "-2000000,1.5",
		`toStrings .list`:               "[-2000000 1.5]",
		`dict .n 1 | keys`:              "[10485760]",
		`toYaml .n`:                     "10485760",
		`toYamlPretty (dict "a" .n)`:    "a: 10485760",
		`toToml (dict "a" .n) | trim`:   "a = 10485760",
		`toJson .list`:                  "[-2000000,1.5]",
		`mulf .n 2`:                     "20971520",
		`list (kindOf .n) (gt .n 1.0)`:  "[float64 true]",
		`list (print .list) (typeOf (first .list))`: "[[-2000000 1.5] float64]",
	} {
		got := files{
			"values.yaml":         "'n': 10485760\nid: 9007199254740993\nlist: [-2000000, 1.5]\n",
			"templates/NOTES.txt": "{{ with .Values }}{{ " + text + " }}{{ end }}",
		}.ok(t, Input{}).Notes
		if got != want {
			t.Errorf("%s = %s, want %s", text, got, want)
		}
	}
}

func TestObjectsAreSortedFlattenedAndDistinct(t *testing.T) {
	r := files{
		"templates/a.yaml": object("Widget", "w") + "---\n# a comment\n---\n" + object("Service", "s") + "spec: {port: 80}\n",
		"templates/b.yaml": "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Namespace, metadata: {name: new}}\n",
		"templates/c.yaml": object("Service", "s") + "  namespace: shop\nspec:\n  port: 80\n---\n" + object("Service", "s") + "  namespace: other\n",
		"templates/d.yaml": "apiVersion: v1\nkind: List\nitems:\n---\n" + object("AllowList", "a"),
	}.ok(t, Input{Namespace: "shop"})
	if got, want := labels(r.Objects), "Namespace/new Service/s Service/s AllowList/a Widget/w"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if n := strings.Count(r.Manifest, "kind: Service"); n != 3 {
		t.Errorf("the manifest has %d Services, want all 3", n)
	}
	if port := nested.Value(r.Objects[1].Object, "spec", "port"); port != int64(80) {
		t.Errorf("port is %#v", port)
	}
}

func TestDifferentCopiesAreRefused(t *testing.T) {
	e := files{
		"templates/a.yaml": object("ConfigMap", "c") + "data: {from: a}\n",
		"templates/b.yaml": "\n" + object("ConfigMap", "c") + "  namespace: shop\ndata: {from: b}\n",
	}.fails(t, Input{Namespace: "shop"})
	if !errors.Is(e, ErrDuplicateObject) {
		t.Errorf("wrong cause: %v", e.Unwrap())
	}
	wantText(t, e.Error(), "app/templates/b.yaml:5: ConfigMap/c", "app/templates/a.yaml:4")
}

func TestHooks(t *testing.T) {
	r := files{"templates/hooks.yaml": hook("a", "helm.sh/hook: ' Pre-Install ,test-success'", "helm.sh/hook-weight: -5",
		"helm.sh/hook-delete-policy: hook-failed, Hook-Succeeded", "helm.sh/hook-output-log-policy: hook-failed") +
		hook("a", "helm.sh/hook: post-delete", "helm.sh/hook-weight: heavy") +
		hook("typo", "helm.sh/hook: pre-install,preUpgrade") + hook("old", "helm.sh/hook: crd-install"),
	}.ok(t, Input{})
	var got []string
	for _, h := range r.Hooks {
		got = append(got, fmt.Sprint(h.GetName(), h.Events, h.Weight, h.DeletePolicies, h.LogPolicies))
	}
	want := []string{"a[pre-install test] -5 [hook-failed hook-succeeded] [hook-failed]", "a[post-delete] 0 [] []"}
	if !slices.Equal(got, want) || r.Manifest != "" {
		t.Errorf("got %q and the manifest %q", got, r.Manifest)
	}
	wantText(t, strings.Join(r.Warnings, "\n"), `hooks.yaml: hook Pod/a gets weight 0: "heavy"`,
		`hooks.yaml: Pod/typo is left out: "preUpgrade"`, "hooks.yaml: Pod/old is left out: crd-install")
}

func TestTemplateNameCollisions(t *testing.T) {
	r := files{
		"charts/a/Chart.yaml": chartYAML("a"), "charts/b/Chart.yaml": chartYAML("b"),
		"charts/a/templates/_x.tpl": `{{ define "same" }}1{{ end }}{{ define "id" }}a{{ end }}`,
		"charts/b/templates/_x.tpl": `{{define "same"}}1{{end}}{{ define "id" }}b{{ end }}`,
		"templates/_y.tpl":          `{{ define "own" }}y{{ end }}{{ define "id" }} {{ end }}`,
		"templates/_z.tpl":          `{{ define "own" }}z{{ end }}`,
		"templates/NOTES.txt":       `{{ include "id" . }}{{ include "own" . }}`,
	}.ok(t, Input{})
	want := []string{`charts app/charts/a and app/charts/b define "id" differently; both get the version in app/charts/a`}
	if r.Notes != "ay" || !slices.Equal(r.Warnings, want) {
		t.Errorf("got %q and %q", r.Notes, r.Warnings)
	}
}

func TestNotesOfSubcharts(t *testing.T) {
	c := files{"templates/NOTES.txt": "own", "charts/a/Chart.yaml": chartYAML("a"), "charts/a/templates/NOTES.txt": "sub"}.chart()
	for with, want := range map[bool]string{false: "own", true: "own\nsub"} {
		if got := must(Chart(c, ChartOptions{SubchartNotes: with}).Render(t.Context(), Input{})).Notes; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUnusableInput(t *testing.T) {
	render := func(c *chart.Chart, opts ChartOptions, in Input) error {
		_, err := Chart(c, opts).Render(t.Context(), in)
		return err
	}
	strict := files{"values.schema.json": `{"required": ["size"]}`}.chart()
	_, explainErr := (*Result)(nil).Explain(t.Context(), Object{}, "")
	for name, c := range map[string]struct {
		err  error
		want any
	}{
		"nil chart":   {render(nil, ChartOptions{}, Input{}), ErrInvalidInput},
		"nil result":  {explainErr, ErrInvalidInput},
		"no function": {render(strict, ChartOptions{Funcs: map[string]any{"f": 1}}, Input{}), ErrInvalidInput},
		"bad version": {render(strict, ChartOptions{}, Input{Capabilities: Capabilities{KubeVersion: "1"}}), ErrInvalidInput},
		"library":     {render(files{"Chart.yaml": chartYAML("l") + "type: library"}.chart(), ChartOptions{}, Input{}), ErrLibraryChart},
		"kubeVersion": {render(files{"Chart.yaml": chartYAML("k") + "kubeVersion: <1.20"}.chart(), ChartOptions{}, Input{}), new(*chart.KubeVersionError)},
		"schema":      {render(strict, ChartOptions{}, Input{}), new(*chart.SchemaError)},
	} {
		if sentinel, ok := c.want.(error); ok && !errors.Is(c.err, sentinel) || !ok && !errors.As(c.err, c.want) {
			t.Errorf("%s: got %v", name, c.err)
		}
	}
	if err := render(strict, ChartOptions{SkipSchema: true}, Input{}); err != nil {
		t.Error(err)
	}
}

const widgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  names: {kind: Widget}
  versions: [{name: v1, served: true}, {name: v0, served: false}]
`

func TestCapabilities(t *testing.T) {
	f := files{"crds/w.yaml": "# top\n---\n" + widgetCRD, "templates/NOTES.txt": `{{ $apis := .Capabilities.APIVersions }}` +
		`{{ $apis.Has "example.test/v1/Widget" }} {{ (deepCopy .).Capabilities.APIVersions.Has "example.test/v0" }} {{ .Capabilities.KubeVersion }}`}
	r := f.ok(t, Input{OwnCRDs: true, Capabilities: Capabilities{KubeVersion: "1.30.2-gke.1"}})
	if r.Notes != "true false v1.30.2" || !slices.Equal(r.APIsAsked, []string{"example.test/v0", "example.test/v1/Widget"}) {
		t.Errorf("got %q, having asked for %q", r.Notes, r.APIsAsked)
	}
	if got := labels(must(r.CRDs())); got != "CustomResourceDefinition/widgets.example.test" {
		t.Errorf("the CRDs are %s", got)
	}
	if got := f.ok(t, Input{}).Notes; got != "false false v1.37.0" {
		t.Errorf("by default: %q", got)
	}
	for _, read := range []string{`range .Capabilities.APIVersions }}{{ end`, `has "v1" .Capabilities.APIVersions`, `toJson .Capabilities`, `.Capabilities.APIVersions`} {
		if got := (files{"templates/NOTES.txt": "{{ " + read + " }}"}).ok(t, Input{}).APIsAsked; !slices.Equal(got, []string{"*"}) {
			t.Errorf("%s: asked for %q", read, got)
		}
	}
}

type lookupFunc func(kind, name string) (map[string]any, error)

func (f lookupFunc) Lookup(_ context.Context, _, kind, _, name string) (map[string]any, error) {
	return f(kind, name)
}

func TestLookup(t *testing.T) {
	stored, denied := map[string]any{"data": map[string]any{"k": "v"}}, errors.New("denied")
	in := Input{Lookup: lookupFunc(func(_, name string) (map[string]any, error) {
		return map[string]map[string]any{"here": stored}[name], map[string]error{"hidden": denied}[name]
	})}
	r := files{"templates/NOTES.txt": `{{ $o := lookup "v1" "ConfigMap" "" "here" }}{{ $o.data.k }}{{ $_ := set $o.data "k" "changed" }}` +
		` {{ lookup "v1" "ConfigMap" "" "gone" }}`}.ok(t, in)
	if r.Notes != "v map[]" || textAt(stored, "data", "k") != "v" {
		t.Errorf("got %q; the caller's object is now %v", r.Notes, stored)
	}
	if e := (files{"templates/a.yaml": `{{ lookup "v1" "ConfigMap" "" "hidden" }}`}).fails(t, in); !errors.Is(e, denied) {
		t.Errorf("got %v", e)
	}
}

func TestCallersFunctions(t *testing.T) {
	calls := 0
	opts := ChartOptions{Funcs: map[string]any{
		"ticket": func(prefix string, base int64) string { calls++; return fmt.Sprint(prefix, base+int64(calls)) },
		"crash":  func() string { panic("out of tickets") },
	}}
	source := Chart(files{"templates/a.yaml": object("ConfigMap", `{{ ticket "t" 10 }}`) + "{{ if .Values.crash }}{{ crash }}{{ end }}"}.chart(), opts)
	r := must(source.Render(t.Context(), Input{}))
	wantText(t, must(r.Explain(t.Context(), r.Objects[0], "metadata.name")).String(), `ticket() = "t11"`)
	if calls != 1 || source.Digest() != "" {
		t.Errorf("%d calls, digest %q", calls, source.Digest())
	}
	_, err := source.Render(t.Context(), set("crash=true"))
	wantText(t, fmt.Sprint(err), "a.yaml:5: error calling crash: out of tickets")
}

func TestDigest(t *testing.T) {
	digest := func(text string, opts ChartOptions) string {
		return Chart(files{"templates/a.yaml": text}.chart(), opts).Digest()
	}
	a := digest("a", ChartOptions{})
	if a != digest("a", ChartOptions{SkipSchema: true}) || a == digest("b", ChartOptions{}) || a == digest("a", ChartOptions{SubchartNotes: true}) {
		t.Error("the digest does not follow what decides the result")
	}
}

func TestRendersDoNotAffectEachOther(t *testing.T) {
	source := Chart(files{
		"Chart.yaml":  chartYAML("app") + "annotations: {a: b}\ndependencies: [{name: db, version: 1.0.0, condition: db.enabled}]\n",
		"values.yaml": "seen: {}\n", "charts/db/Chart.yaml": chartYAML("db"), "charts/db/templates/a.yaml": object("Service", "db"),
		"templates/a.yaml": `{{ $_ := set .Values.seen .Release.Name 1 }}{{ $_ := set .Chart "Name" (print .Chart.Name "!") }}` +
			object("ConfigMap", `{{ tpl "{{ .Chart.Name }}" . }}{{ keys .Values.seen | join "" }}`),
	}.chart(), ChartOptions{})
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			in := set(fmt.Sprint("db.enabled=", i%2 == 0))
			in.Name = fmt.Sprint("r", i)
			r := must(source.Render(t.Context(), in))
			if want := "ConfigMap/app!" + in.Name + strings.Repeat(" Service/db", 1-i%2); labels(r.Objects) != want {
				t.Errorf("got %s, want %s", labels(r.Objects), want)
			}
			must(r.Explain(t.Context(), r.Objects[0], "metadata.name"))
		})
	}
	wg.Wait()
}

func TestParseManifest(t *testing.T) {
	r := files{
		"templates/a.yaml": object("ConfigMap", "a") + "data:\n  text: |+\n    kept\n\n---\n" + object("ConfigMap", "b") + "data:\n  text: |\n    no newline",
		"templates/b.yaml": "# nothing\n---\napiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: p}\n",
	}.ok(t, Input{})
	if got := must(ParseManifest(r.Manifest, nil)); !reflect.DeepEqual(got, r.Objects) {
		t.Errorf("got %v, want %v", got, r.Objects)
	}
	if got := must(ParseManifest(r.Manifest, r.Objects)); got[0].Unstructured != r.Objects[0].Unstructured || len(got) != 3 {
		t.Error("a known document was parsed again")
	}
	got, err := ParseManifest("no: kind\n---\n# Source: bad.yaml\n"+object("Secret", "s")+"data:\n  a: hunter2: b\n---\r\n"+object("Pod", "p"), nil)
	if labels(got) != "Pod/p" || !errors.Is(err, ErrInvalidDocument) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %s and %v", labels(got), err)
	}
}

func TestAssemble(t *testing.T) {
	resolved := must(files{}.chart().Resolve(values.Values{}))
	own := &Explanation{Field: "from the source"}
	r := must(Assemble(t.Context(), Input{}, resolved, []Document{
		{Source: "all.yaml", Line: 11, Text: object("Service", "s")},
		{Source: "go", Text: object("Secret", "s"), Explain: func(context.Context, Object, string) (*Explanation, error) { return own, nil }},
	}))
	if got := must(r.Explain(t.Context(), r.Objects[0], "data")); got != own {
		t.Errorf("got %v", got)
	}
	wantText(t, must(r.Explain(t.Context(), r.Objects[1], "metadata.name")).String(), "at all.yaml:14", "> 14 |   name: s")
	_, err := Assemble(t.Context(), Input{}, resolved, []Document{{Source: "all.yaml", Line: 11, Text: "a:\n  b: 1\n\tc: 2\n"}})
	wantText(t, fmt.Sprint(err), "all.yaml:13: invalid YAML")
}

func TestValuesRead(t *testing.T) {
	r := files{
		"values.yaml":               "a: {b: 1, unread: 2}\nall: {x: 1}\nglobal: {g: 1}\n",
		"templates/NOTES.txt":       `{{ .Values.a.b }}{{ toYaml .Values.all }}{{ if .Values.unset }}{{ .Values.skipped }}{{ end }}`,
		"charts/db/Chart.yaml":      chartYAML("db"),
		"charts/db/templates/a.yml": `# {{ index .Values.global "g" }}`,
	}.ok(t, Input{})
	var got []string
	for _, read := range must(r.ValuesRead(t.Context())) {
		got = append(got, strings.Join(read.Path, ".")+map[bool]string{true: "!"}[read.Whole])
	}
	if want := "a a.b! all! all.x! db db.global db.global.g! global global.g! unset"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBlankLinesAfterAKeptScalarAreNotData(t *testing.T) {
	for _, end := range []string{"", "\n", "\n\n{{ if false }}x{{ end }}\n\n", "\n\n---\n"} {
		r := files{"templates/a.yaml": object("ConfigMap", "a") + "data:\n  first: |+\n    a\n\n  last: |+\n    b" + end}.ok(t, Input{})
		if got := textAt(r.Objects[0].Object, "data", "first") + textAt(r.Objects[0].Object, "data", "last"); got != "a\n\nb\n" {
			t.Errorf("ending in %q: got %q", end, got)
		}
	}
}
