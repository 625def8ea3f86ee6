package render

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// tour uses every built-in object and every function that Helm adds, and the
// corners of cutting and ordering documents.
var tour = files{
	"Chart.yaml": chartYAML("app") + `maintainers: [{name: a}]
annotations: {a: b}
keywords: [k]
dependencies:
- {name: db, version: 1.0.0, alias: store, tags: [x], import-values: [e]}
- {name: lib, version: 1.0.0}
`,
	"values.yaml":                     "one: 1\ntext: '{{ .Release.Name }}<no value>'\nglobal: {g: 1}\ntree: {a10: [1, {b: yes}], a2: \"x\\ny\"}\n",
	"conf/a.txt":                      "line 1\nline 2\n",
	"conf/deep/b.ini":                 "b",
	"crds/a.yaml":                     widgetCRD + "\n",
	"charts/db/Chart.yaml":            chartYAML("db"),
	"charts/db/values.yaml":           "exports: {e: {imported: 1}}\n",
	"charts/db/templates/a.yaml":      "# {{ toJson .Template }} {{ toJson .Values }} {{ .Chart.Name }} {{ $_ := set .Values \"ran\" true }}\n",
	"charts/lib/Chart.yaml":           chartYAML("lib") + "type: library\n",
	"charts/lib/templates/_a.tpl":     `{{ define "name" }}lib{{ end }}{{ define "nothing" }}{{ .x }}{{ end }}`,
	"charts/lib/templates/ignored.md": "{{ broken",
	"templates/NOTES.txt":             "not printed",
	"templates/cuts.yaml":             "  ---\n\n  a: 1  \n\n\n---   \n\n  b: 2\n  \n--- # c\nc: 3\n---\n---\nd: 4\n---e: 5\r\n---\r\n\r\nf: |\n  ---\n\n\n",
	"templates/kinds.yaml":            object("Zebra", "z") + "\n\n---\n" + object("Service", "s") + "---\n" + object("Apple", "a") + "---\n" + object("Namespace", "ns"),
	"templates/tests/hooks.yaml":      hook("t", "helm.sh/hook: test") + hook("gone", "helm.sh/hook: never") + object("Secret", "h") + "  annotations: {helm.sh/hook: pre-install}\n\n",
	"templates/objects.yaml": `# {{ toJson .Chart }} {{ toJson .Release }} {{ toJson .Template }} {{ toJson .Values }} {{ keys .Subcharts.store | sortAlpha }}
# {{ toJson .Capabilities.APIVersions }} {{ .Capabilities.HelmVersion.Version }} {{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}
# {{ with .Capabilities }}{{ toJson .KubeVersion }} {{ .KubeVersion }} {{ .KubeVersion.GitVersion }}{{ end }}
# {{ range $k, $v := . }}{{ $k }}={{ typeOf $v }},{{ printf "%T" $v }} {{ end }}
# {{ .Values.AsMap.one }} {{ .Values.YAML | quote }} {{ .Values.PathValue "global.g" }} {{ .Values.Table "global" }} {{ .Chart.Annotations.x | typeOf }}
# {{ .Files.Get "conf/a.txt" | quote }} {{ .Files.Lines "conf/a.txt" }} {{ .Files.GetBytes "no" }} {{ (.Files.Glob "conf/**").AsConfig | quote }}
# {{ (.Files.Glob "conf/*.{txt,ini}").AsSecrets }} {{ (.Files.Glob "no").AsConfig }} {{ range $name, $_ := .Files.Glob "[" }}{{ $name }} {{ end }}
`,
	"templates/functions.yaml": `# {{ tpl .Values.text . | len }} {{ include "nothing" . | len }} {{ tpl "{{ . }}" 1 }} {{ tpl "" . }} <no value>
# {{ tpl "{{ define \"name\" }}local{{ end }}{{ include \"name\" . }}" . }} {{ include "name" . }} {{ tpl "{{ define \"name\" }}{{ end }}{{ template \"name\" }}" . }}
# {{ required "" 0 }} {{ required "" false }} {{ required "" list }} {{ lookup "v1" "Pod" "" "" }} {{ getHostByName "localhost" | quote }}
# {{ range list .Values.tree nil "a" }}{{ toYaml . | quote }} {{ mustToYaml . | quote }} {{ toYamlPretty . | quote }} {{ mustToJson . }} {{ end }}
# {{ toToml .Values.tree | quote }} {{ mustToToml .Values.global | quote }} {{ toToml (list 1 nil) | quote }} {{ toJson "<&>" }}
{{- range list "" "null" "a" "- a" "a: 1" "a: b: c" "{\"a\": 1}" "[1]" "a = 1" }}
# {{ fromYaml . | toJson }} {{ fromYamlArray . | toJson }} {{ fromJson . | toJson }} {{ fromJsonArray . | toJson }} {{ (fromToml .).a }}
{{- end }}
{{- range list "90m" 90 1.5 "1.5" " 2s " -3 (mustToDuration 2) "x" nil true 1e30 }}
# {{ durationNanoseconds . }} {{ durationMicroseconds . }} {{ durationMilliseconds . }} {{ durationSeconds . }} {{ durationMinutes . }}
# {{ durationHours . }} {{ durationDays . }} {{ durationWeeks . }} {{ durationRoundTo . "1m" }} {{ durationTruncateTo "100s" . }}
{{- end }}
`,
}

func helmOnTour(t *testing.T, command string, flags ...string) []byte {
	if testing.Short() {
		t.Skip("runs Helm")
	}
	home := t.TempDir()
	dir := filepath.Join(home, "app")
	if err := tour.chart().WriteDir(dir); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), testtools.Path(t, "helm4"), append([]string{command, "web", dir, "-n", "shop"}, flags...)...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = []string{"HOME=" + home}, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	return out
}

func TestOutputIsHelms(t *testing.T) {
	r := tour.ok(t, Input{Name: "web", Namespace: "shop", Capabilities: Capabilities{KubeVersion: "v1.30.2-gke.1"}})
	for flags, opts := range map[string]WriteOptions{
		"":                            {},
		"--include-crds --skip-tests": {IncludeCRDs: true, SkipTests: true},
		"--no-hooks":                  {NoHooks: true},
		"-s templates/tests/hooks.yaml -s templates/[ck]*": {ShowOnly: []string{"templates/tests/hooks.yaml", "templates/[ck]*"}},
	} {
		want := helmOnTour(t, "template", strings.Fields(flags+" --kube-version v1.30.2-gke.1")...)
		var got strings.Builder
		if err := r.Write(&got, opts); err != nil {
			t.Fatal(err)
		}
		ours, helms := strings.Split(got.String()+"END", "\n"), strings.Split(string(want)+"END", "\n")
		for i := range min(len(ours), len(helms)) {
			if ours[i] != helms[i] {
				t.Errorf("with %q, line %d is\n%q, and Helm has\n%q", flags, i+1, ours[i], helms[i])
				break
			}
		}
	}
}

func TestManifestIsTheOneHelmStores(t *testing.T) {
	var stored struct {
		Manifest string
		Info     struct{ Notes string }
		Hooks    []struct{ Path, Manifest string }
	}
	if err := json.Unmarshal(helmOnTour(t, "install", "--dry-run=client", "-o", "json"), &stored); err != nil {
		t.Fatal(err)
	}
	r := tour.ok(t, Input{Name: "web", Namespace: "shop"})
	if r.Manifest != stored.Manifest || r.Notes != stored.Info.Notes || len(r.Hooks) != len(stored.Hooks) {
		t.Fatalf("got %q\nwant %q", r.Manifest, stored.Manifest)
	}
	for i, h := range stored.Hooks {
		if r.Hooks[i].Source != h.Path || r.Hooks[i].Text != h.Manifest {
			t.Errorf("got the hook %q, want %q", r.Hooks[i].Text, h.Manifest)
		}
	}
}
