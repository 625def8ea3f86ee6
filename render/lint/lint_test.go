package lint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/render"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type files map[string]string

const (
	shop      = "apiVersion: v2\nname: shop\nversion: 1.0.0\nicon: https://example.com/i.png\n"
	db        = "apiVersion: v2\nname: db\nversion: 1.0.0\nicon: https://example.com/i.png\n"
	needsDB   = shop + "dependencies:\n- name: db\n  version: 1.x\n  condition: db.enabled\n"
	configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n"
	pod       = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\nspec:\n  containers:\n  - name: web\n"
	page      = "templates/t.yaml"
)

// build adds files to a chart in which there is nothing to find.
func build(more files) *chart.Chart {
	all := files{"Chart.yaml": shop, "values.yaml": "", page: configMap}
	maps.Copy(all, more)
	var list []chart.File
	for name, text := range all {
		list = append(list, chart.File{Name: name, Data: []byte(text)})
	}
	return must(chart.New(list, chart.LoadOptions{}))
}

func given(text string) Options {
	return Options{Input: render.Input{Values: must(values.Parse("my.yaml", []byte(text)))}}
}

func target(version string) Options {
	return Options{Input: render.Input{Capabilities: render.Capabilities{KubeVersion: version}}}
}

func head(apiVersion, kind, name string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n", apiVersion, kind, name)
}

// brief gives a line for each finding: severity, rule, place, suggestion, origins.
func brief(r *Report) string {
	var lines []string
	for _, f := range r.Findings {
		line := fmt.Sprint(f.Severity, " ", f.Rule, " ", place(strings.TrimPrefix(f.File, "shop/"), f.Line), " ", f.Suggestion)
		for _, o := range f.Origins {
			line += " <" + o.String()
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return strings.Join(lines, "\n")
}

func TestFindings(t *testing.T) {
	withSubcharts := Options{Subcharts: true}
	brokenDB := files{"Chart.yaml": needsDB, "values.yaml": "db: {enabled: false, name: Bad}", "charts/db/Chart.yaml": db + "appVersion: 1.10\n",
		"charts/db/values.yaml": "name: good", "charts/db/" + page: head("v1", "Secret", "{{ .Values.name }}")}
	for name, c := range map[string]struct {
		files files
		opts  Options
		want  string
	}{
		"clean":             {},
		"BOM and CRLF":      {files: files{"Chart.yaml": "\ufeff" + strings.ReplaceAll(shop+"appVersion: 1.10\n", "\n", "\r\n")}, want: "error metadata Chart.yaml:5"},
		"metadata key":      {files: files{"Chart.yaml": shop + "apVersion: x\n"}, want: "warning metadata Chart.yaml:5 apiVersion"},
		"maintainer":        {files: files{"Chart.yaml": shop + "maintainers:\n- name: a\n  email: a\n"}, want: "error metadata Chart.yaml:7"},
		"no apiVersion":     {files: files{"Chart.yaml": strings.TrimPrefix(shop, "apiVersion: v2\n")}, want: "error metadata Chart.yaml"},
		"deprecated":        {files: files{"Chart.yaml": shop + "deprecated: true\n"}, want: "info metadata Chart.yaml:5"},
		"extension":         {files: files{"templates/a.json": ""}, want: "error layout templates/a.json"},
		"undeclared":        {files: files{"charts/db/Chart.yaml": db}, want: "error dependency Chart.yaml"},
		"missing":           {files{"Chart.yaml": needsDB, page: head("v1", "Secret", "A")}, given("db: {any: 1}"), "warning dependency Chart.yaml:6\nerror name templates/t.yaml:4"},
		"other version":     {files: files{"Chart.yaml": needsDB, "charts/db/Chart.yaml": strings.Replace(db, "1.0.0", "2.0.0", 1)}, want: "warning dependency Chart.yaml:7"},
		"kubeVersion":       {files{"Chart.yaml": shop + "kubeVersion: <1.30\n", page: "{{ nope }}"}, target("1.30"), "error kube-version Chart.yaml:5\nerror template templates/t.yaml:1"},
		"library":           {files: files{"Chart.yaml": shop + "type: library\n", page: "{{ .a.b.c }}", "templates/_h.tpl": "\n{{ nope }}"}, want: "error template templates/_h.tpl:2"},
		"schema":            {files{"values.schema.json": `{"required": ["b"], "properties": {"a": {"type": "string"}}}`}, given("\na: 1"), "error schema my.yaml:2\nerror schema values.schema.json"},
		"schema skipped":    {files{"values.schema.json": `{"required": ["b"]}`}, Options{Render: render.ChartOptions{SkipSchema: true}}, ""},
		"schema broken":     {files: files{"values.schema.json": "{\n,"}, want: "error schema values.schema.json:2"},
		"schema external":   {files: files{"values.schema.json": `{"$ref": "https://example.invalid/s.json"}`}, want: "warning schema values.schema.json"},
		"required":          {files: files{page: configMap + "data:\n  a: {{ required `a` .Values.a | b64enc }}\n{{ fail `b` }}\nnope: 1"}, want: "info required-value templates/t.yaml:6\ninfo required-value templates/t.yaml:7\nerror unknown-field templates/t.yaml:8"},
		"required name":     {files: files{page: head("v1", "Secret", "{{ required `a` .Values.a }}")}, want: "info required-value templates/t.yaml:4\nwarning name templates/t.yaml:4"},
		"values refused":    {files{page: "{{ if .Values.a }}{{ fail `no` }}{{ end }}"}, given("a: 1"), "warning required-value templates/t.yaml:1"},
		"after required":    {files: files{page: "{{ $a := required `a` .Values.a }}\n{{ .Values.a.b }}"}, want: "info required-value templates/t.yaml:1\nerror template templates/t.yaml:2"},
		"hook event":        {files: files{page: configMap + "  annotations:\n    helm.sh/hook: pre-instal\n"}, want: "warning template templates/t.yaml:6"},
		"hook checked":      {files: files{page: configMap + "  annotations:\n    helm.sh/hook: test\ndate: {}"}, want: "error unknown-field templates/t.yaml:7 data"},
		"no kind":           {files: files{page: "a: 1"}, want: "error template templates/t.yaml:1"},
		"long CronJob":      {files: files{page: head("batch/v1", "CronJob", strings.Repeat("a", 53))}, want: "error name templates/t.yaml:4"},
		"no name":           {files: files{page: "apiVersion: v1\nkind: Secret\nmetadata: {}\n---\napiVersion: a.test/v1\nkind: A"}, want: "error name templates/t.yaml:3\nerror name templates/t.yaml:5"},
		"generated name":    {files: files{page: "apiVersion: v1\nkind: Secret\nmetadata: {generateName: a-}"}, want: "warning name templates/t.yaml:3"},
		"generated hook":    {files: files{page: "apiVersion: v1\nkind: Secret\nmetadata: {generateName: a-, annotations: {helm.sh/hook: test}}"}},
		"no name in a List": {files: files{page: "apiVersion: v1\nkind: List\nmetadata: {annotations: {helm.sh/hook: test}}\nitems: [{apiVersion: v1, kind: Secret}]"}, want: "error name templates/t.yaml"},
		"role name":         {files: files{page: head("rbac.authorization.k8s.io/v1", "Role", "system:Web")}},
		"service name":      {files{page: head("v1", "Service", "1a")}, target("1.30"), "error name templates/t.yaml:4"},
		"label":             {files: files{page: configMap + "  labels:\n    a.b/c: 1.0+x\n"}, want: "error name templates/t.yaml:6"},
		"selector":          {files: files{page: head("apps/v1", "Deployment", "d") + "spec:\n  selector:\n    matchLabels:\n      a: b\n"}, want: "error selector templates/t.yaml:8"},
		"field":             {files: files{page: "{{/* a\nb */}}\n" + pod + "    resource:\n      limits: {}\n"}, want: "error unknown-field templates/t.yaml:10 resources"},
		"field in helper":   {files: files{page: pod + "    {{ include `h` . }}", "templates/_h.tpl": "\n{{ define `h` }}imge: a{{ end }}"}, want: "error unknown-field templates/_h.tpl:2 image"},
		"field in values":   {files{page: pod + "    resources: {{- toYaml .Values.r | nindent 6 }}"}, given("r:\n  requests: {}\n  limts: {cpu: 1}"), "error unknown-field templates/t.yaml:8 limits <my.yaml:3"},
		"field in List":     {files: files{page: "apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: ConfigMap\n  metadata: {name: a}\n  dta: {}"}, want: "error unknown-field templates/t.yaml:7 data"},
		"field too new":     {files{page: configMap + "shiny: 1"}, target("1.99"), "warning unknown-field templates/t.yaml:5"},
		"field type":        {files{page: pod + "    env:\n    - name: A\n      value: {{ .Values.a }}"}, given("a: 1"), "error field-type templates/t.yaml:10 <my.yaml:1"},
		"custom kind":       {files: files{page: head("example.com/v1", "Deployment", "d") + "any: 1"}},
		"kind":              {files: files{page: head("v1", "Servcie", "d")}, want: "error unknown-kind templates/t.yaml:2 Service"},
		"group":             {files: files{page: head("v1", "Deployment", "d")}, want: "error unknown-kind templates/t.yaml:1 apps/v1"},
		"API served":        {files{page: head("batch/v1beta1", "CronJob", "j")}, target("1.20.9"), ""},
		"API deprecated":    {files{page: head("batch/v1beta1", "CronJob", "j")}, target("v1.24.1-gke.2"), "warning deprecated-api templates/t.yaml:1 batch/v1"},
		"API removed":       {files{page: head("batch/v1beta1", "CronJob", "j")}, target("1.25"), "error removed-api templates/t.yaml:1 batch/v1"},
		"API, no target":    {files: files{page: head("policy/v1beta1", "PodSecurityPolicy", "j")}, want: "warning removed-api templates/t.yaml:1"},
		"API twice moved":   {files{page: head("flowcontrol.apiserver.k8s.io/v1beta1", "FlowSchema", "j")}, target("1.33"), "error removed-api templates/t.yaml:1 flowcontrol.apiserver.k8s.io/v1"},
		"API too new":       {files{page: head("batch/v1", "CronJob", "j")}, target("1.20"), "warning unknown-kind templates/t.yaml:1"},
		"crds":              {files{"crds/a.yaml": configMap + "---\n" + head("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "a.b")}, target("1.22"), "warning layout crds/a.yaml:2\nerror removed-api crds/a.yaml:6 apiextensions.k8s.io/v1"},
		"API by asking":     {files{page: head("apiregistration.k8s.io/{{ .Capabilities.APIVersions.Has `apiregistration.k8s.io/v1` | ternary `v1` `v1beta1` }}", "APIService", "v1.a")}, target("1.34"), ""},
		"API not offered":   {files{page: "{{ if .Capabilities.APIVersions.Has `batch/v1beta1` }}{{ fail `old` }}{{ end }}"}, target("1.25"), ""},
		"subchart needs parent": {files{"Chart.yaml": needsDB, "values.yaml": "db: {enabled: false}", "charts/db/Chart.yaml": db, "charts/db/values.yaml": "",
			"templates/_h.tpl": "{{ define `h` }}{{ end }}", "charts/db/" + page: "{{ include `h` . }}"}, withSubcharts, "warning template charts/db/templates/t.yaml:1"},
		"subchart off":   {files: brokenDB},
		"with subcharts": {brokenDB, withSubcharts, "error metadata charts/db/Chart.yaml:5\nerror name charts/db/templates/t.yaml:4"},
	} {
		t.Run(name, func(t *testing.T) {
			report := must(Chart(t.Context(), build(c.files), c.opts))
			if got := brief(report); got != c.want {
				t.Errorf("got\n%s\nwant\n%s\n%v", got, c.want, report.Findings)
			}
			if report.Failed(false) != strings.Contains(c.want, "error ") || report.Failed(true) != (report.Failed(false) || strings.Contains(c.want, "warning ")) {
				t.Errorf("Failed = %v, strictly %v", report.Failed(false), report.Failed(true))
			}
		})
	}
}

func TestUnusedValues(t *testing.T) {
	c := build(files{
		"Chart.yaml":            shop + "dependencies:\n- {name: db, version: 1.x, alias: store, condition: 'use.store, other', tags: [backend]}\n",
		"values.yaml":           "replicaCount: 1\nimage: {tag: a}\nunread: 1\nextra: {enabled: false, labels: {a: b}}\nuse: {store: false}\nctx: {enabled: false}\nprobe: {port: 1}",
		"values.schema.json":    `{"$defs": {"n": {"properties": {"next": {"$ref": "#/$defs/n"}}}}, "properties": {"tree": {"$ref": "#/$defs/n"}}}`,
		"charts/db/Chart.yaml":  db,
		"charts/db/values.yaml": "size: 1",
		"charts/db/" + page:     "# {{ .Values.global.storageClass }} {{ .Values.hidden }}",
		"templates/_h.tpl":      `{{ define "image" }}{{ .root.tag }}{{ if false }}{{ .root.digest }}{{ end }}{{ end }}{{ define "probe" }}{{ toYaml .p }}{{ end }}`,
		page: `# {{ .Values.replicaCount }} {{ include "image" (dict "root" .Values.image) }} {{ index .Values "dashed-key" }}
{{- if .Values.extra.enabled }}{{ toYaml .Values.extra.labels }}{{ with .Values.extra }}{{ .host }}{{ end }}
{{- $e := $.Values.extra }}{{ $e.path }}{{ tpl .Values.text . }}{{ include "probe" (dict "p" .Values.probe) }}{{ end }}
{{- if .Values.ctx.enabled }}{{ omit .Values.ctx "enabled" | toYaml }}{{ end }}`,
	})
	for text, want := range map[string]string{
		"replicaCuont: 2":           "replicaCuont replicaCount",
		"replicas: 2":               "replicas replicaCount",
		"image: {tga: b}":           "image.tga image.tag",
		"imgae: {tag: b, other: 1}": "imgae image",
		"tag: b":                    "tag image.tag",
		"image.tag: b":              `image\.tag image.tag`,
		"extra: {hots: a}":          "extra.hots extra.host",
		"store: {sise: 2}":          "store.sise store.size",
		"store: {replicaCount: 2}":  "store.replicaCount replicaCount",
		"db: {size: 2}":             "db",
		"tags: {backedn: true}":     "tags.backedn tags.backend",
		"global: {storageClas: a}":  "global.storageClas global.storageClass",
		"tree: {next: {nxt: 1}}":    "tree.next.nxt tree.next.next",

		"{unread: 2, dashed-key: 1, x-anchors: {a: 1}}":             "",
		"image: {digest: a}":                                        "",
		"extra: {host: a, path: b, labels: {c: d}}":                 "",
		"{ctx: {runAsUser: 1}, probe: {scheme: a}}":                 "",
		"{text: '{{ .Values.mine }}', mine: 1}":                     "",
		"{store: {hidden: 1}, other: true, tags: {backend: false}}": "",
		"global: {storageClass: a, forAnotherChart: 1}":             "",
		"tree: {next: {next: {}}}":                                  "",
	} {
		var got []string
		for _, f := range must(Chart(t.Context(), c, given(text))).Findings {
			if got = append(got, f.Field, f.Suggestion); f.Rule != RuleUnusedValue || f.File != "my.yaml" || f.Line != 1 {
				t.Errorf("%s: %v", text, f)
			}
		}
		if got := strings.TrimSpace(strings.Join(got, " ")); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestTypoIsFoundWhenItBreaksTheRender(t *testing.T) {
	opts := Options{Input: render.Input{Values: must(values.Flags{Set: []string{"imgae.tag=a"}}.Values())}}
	got := brief(must(Chart(t.Context(), build(files{page: "{{ .Values.image.tag }}"}), opts)))
	if !strings.HasPrefix(got, "warning unused-value image <--set imgae.tag\nerror template") {
		t.Error(got)
	}
}

func TestSecretsAppearInNoFinding(t *testing.T) {
	secret := head("v1", "Secret", "s") + "stringData:\n  a: {{ .Values.word }}\n"
	for name, c := range map[string]struct{ template, values string }{
		"lost indentation": {secret, `word: "a\nhunter2: b"`},
		"entry":            {secret, `word: "a\n  hunter2: 1"`},
		"number":           {secret, `word: 7654321`},
		"name":             {secret + "---\n" + head("v1", "Service", "{{ .Values.word }}"), "word: hunter2_"},
		"label":            {secret + "---\n" + configMap + "  labels:\n    {{ .Values.word }}: {{ .Values.word }}", "word: hunter2_"},
		"kind":             {secret + "---\n" + head("v1", "{{ .Values.word }}", "a"), "word: hunter2"},
		"fail":             {"{{ fail (printf `weak: %s` .Values.word) }}\n" + secret, "word: hunter2"},
		"function":         {secret + "  b: {{ semver .Values.word }}", "word: hunter2"},
		"typo":             {secret, "wrod: hunter2"},
	} {
		report := must(Chart(t.Context(), build(files{page: c.template}), given(c.values)))
		text := string(must(json.Marshal(report)))
		if len(report.Findings) == 0 || strings.Contains(text, "hunter2") || strings.Contains(text, "654321") {
			t.Errorf("%s: %s", name, text)
		}
	}
}

type manifest string

func (manifest) Digest() string { return "" }

func (m manifest) Render(ctx context.Context, in render.Input) (*render.Result, error) {
	return render.Assemble(ctx, in, must(build(nil).Resolve(in.Values)), []render.Document{{Source: "pod.yaml", Text: string(m), Line: 11}})
}

func TestSource(t *testing.T) {
	for text, want := range map[string]string{pod + "    imge: a": "error unknown-field pod.yaml:18 image", "a: b\n c: d": "error template pod.yaml:12", pod: ""} {
		if got := brief(must(Source(t.Context(), manifest(text), Options{}))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPath(t *testing.T) {
	dir := t.TempDir()
	if err := must(chart.Starter("web")).WriteDir(dir); err != nil {
		t.Fatal(err)
	}
	if report := must(Path(t.Context(), dir, Options{})); report.Failed(true) {
		t.Errorf("the starter chart: %v", report.Findings)
	}
	file := filepath.Join(dir, "values.yaml")
	if err := os.WriteFile(file, []byte("a: 1\nb: c: d\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if got := must(Path(t.Context(), dir, Options{})).Findings; len(got) != 1 || got[0].Rule != RuleLoad || got[0].File != file || got[0].Line != 2 {
		t.Errorf("broken values: %v", got)
	}
	if _, err := Path(t.Context(), filepath.Join(dir, "none"), Options{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing path: %v", err)
	}
}

func TestUnusableArguments(t *testing.T) {
	second := func(_ *Report, err error) error { return err }
	for i, err := range []error{
		second(Chart(t.Context(), nil, Options{})), second(Chart(t.Context(), &chart.Chart{}, Options{})),
		second(Source(t.Context(), nil, Options{})), second(Chart(t.Context(), build(nil), target("new"))),
		second(Chart(t.Context(), build(nil), Options{Render: render.ChartOptions{Funcs: map[string]any{"f": 1}}})),
	} {
		if !errors.Is(err, render.ErrInvalidInput) {
			t.Errorf("%d: %v", i, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Chart(ctx, build(nil), given("a: 1")); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}
