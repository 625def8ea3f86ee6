package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart/values"
)

func names(list []Value) string {
	var all []string
	for _, v := range list {
		all = append(all, v.Name)
	}
	return strings.Join(all, " ")
}

func positions(frames []Frame) string {
	var all []string
	for _, f := range frames {
		all = append(all, position(strings.TrimPrefix(f.File, "app/templates/"), f.Line))
	}
	return strings.Join(all, " ")
}

func TestExplainFollowsAFieldThroughASubchart(t *testing.T) {
	in := Input{Values: values.Merge(must(values.Parse("prod.yaml", []byte("# production\ndb:\n  tag: prod\n"))), set("db.tag=hotfix").Values)}
	r := files{
		"values.yaml": "global:\n  registry: example.test\n", "charts/db/Chart.yaml": chartYAML("db"),
		"charts/db/values.yaml":       "pull: true\ntag: default\n",
		"charts/db/templates/_db.tpl": "{{- define \"image\" -}}\nother: {{ .other }}\nimage: {{ .global.registry }}/db:{{ .tag }}\n{{- end }}",
		"charts/db/templates/a.yaml":  object("ConfigMap", "db") + "data:\n{{- if .Values.pull }}\n  {{- include \"image\" .Values | nindent 2 }}\n{{- end }}\n",
	}.ok(t, in)
	const want = `ConfigMap/db data.image
  at app/charts/db/templates/_db.tpl:3, in "image"
      1 | {{- define "image" -}}
      2 | other: {{ .other }}
    > 3 | image: {{ .global.registry }}/db:{{ .tag }}
      4 | {{- end }}
  included from app/charts/db/templates/a.yaml:7
    > 7 |   {{- include "image" .Values | nindent 2 }}
  rendered as
      5 | data:
      6 |   other:
    > 7 |   image: example.test/db:hotfix
  values
    global.registry = "example.test" (app/values.yaml:2)
    db.tag = "hotfix" (--set db.tag)
      overrides prod.yaml:3 = "prod"
      overrides app/charts/db/values.yaml:2 = "default"
  decided by
    db.pull = true (app/charts/db/values.yaml:1)`
	changed := Object{Unstructured: r.Objects[0].DeepCopy()}
	changed.SetNamespace("shop")
	if got := must(r.Explain(t.Context(), changed, "data.image")).String(); got != want {
		t.Errorf("got\n%s", got)
	}
	if e := must(r.Explain(t.Context(), changed, "data.missing")); e.Exact || positions(e.Frames) != "app/charts/db/templates/a.yaml:5" {
		t.Errorf("got\n%s", e)
	}
	changed.SetName("other")
	if _, err := r.Explain(t.Context(), changed, ""); !errors.Is(err, ErrNoOrigin) {
		t.Errorf("got %v", err)
	}
}

func TestExplainNamesTheValuesBehindAField(t *testing.T) {
	const defaults = "a: A\nb: B\nempty: ''\nflag: true\nm: {x: 1, z: [p, {q: Q}]}\nm2: {x: 2, w: 3}\nl: [i, j]\nt: {x: '{{ .Values.a }}', w: plain}\n"
	const helpers = "{{ define \"pair\" -}}\nx: {{ .Values.a }}\nw: {{ .Values.b }}\n{{- end }}\n{{ define \"arg\" }}{{ .v }}{{ end }}"
	for _, c := range []struct{ text, field, values, conditions, frames string }{
		{`plain`, "", "", "", "a.yaml:5"},
		{`{{ .Values.unset }}`, "", "unset", "", ""},
		{`{{ .Values.empty }}`, "", "empty", "", ""},
		{`{{ .Release.Name }}-{{ .Chart.Version }}`, "", ".Release.Name .Chart.Version", "", ""},
		{`{{ .Values.empty | default .Values.b }}`, "", "b", "empty", ""},
		{`{{ .Values.a | default .Values.b | upper | quote }}`, "", "a", "", ""},
		{`{{ coalesce .Values.unset .Values.b .Values.a }}`, "", "b", "unset", ""},
		{`{{ or .Values.empty .Values.b }}`, "", "b", "empty", ""},
		{`{{ ternary .Values.a .Values.b .Values.flag }}`, "", "a", "flag", ""},
		{`{{ $v := .Values.a }}{{ if .Values.flag }}{{ $v = .Values.b }}{{ end }}{{ $v }}`, "", "b", "flag", ""},
		{`{{ printf "%s-%v" .Values.a .Values.m.x | trunc 63 }}`, "", "a m.x", "", ""},
		{`{{ index .Values.m "z" 1 "q" }}`, "", "m.z[1].q", "", ""},
		{`{{ dig "m" "no" .Values.b .Values.AsMap }}`, "", "b", "m.no", ""},
		{`{{ include "arg" (dict "v" .Values.b "other" .Values.a) }}`, "", "b", "", "_h.tpl:5 a.yaml:5"},
		{`{{ $_ := set .Values "a" .Values.b }}{{ .Values.a }}`, "", "b", "", ""},
		{`{{ toYaml .Values.m | nindent 2 }}`, ".z[1].q", "m.z[1].q", "", ""},
		{`{{ toJson .Values.m }}`, ".z[0]", "m.z[0]", "", ""},
		{`{{ merge (dict) .Values.m .Values.m2 | toYaml | nindent 2 }}`, ".x", "m.x", "", ""},
		{`{{ mergeOverwrite (deepCopy .Values.m) .Values.m2 | toYaml | nindent 2 }}`, ".x", "m2.x", "", ""},
		{`{{ omit .Values.m2 "x" | toYaml | nindent 2 }}`, ".w", "m2.w", "", ""},
		{`{{ concat .Values.l (list .Values.a) | rest | toYaml | nindent 2 }}`, "[0]", "l[1]", "", ""},
		{`{{ range $k, $v := .Values.m2 }}{{ printf "%s: %v" $k $v | nindent 2 }}{{ end }}`, ".x", "m2.x", "", ""},
		{`{{ include "pair" . | fromYaml | toYaml | nindent 2 }}`, ".w", "b", "", "_h.tpl:3 a.yaml:5"},
		{`{{ include "pair" . | replace "A" "AA" | trim | nindent 2 }}`, ".w", "b", "", "_h.tpl:3 a.yaml:5"},
		{`{{ tpl (toYaml .Values.t) . | nindent 2 }}`, ".x", "t.x a", "", "a.yaml:5"},
		{`{{ tpl (toYaml .Values.t) . | nindent 2 }}`, ".w", "t.w", "", "a.yaml:5"},
		{`{{ include "pair" . | sha256sum }}`, "", "a b", "", "a.yaml:5"},
		{`{{ .Files.Get "f.txt" }}`, "", `.Files "f.txt"`, "", ""},
		{`x{{ randAlpha 8 }}`, "", "randAlpha()", "", ""},
	} {
		r := files{"values.yaml": defaults, "f.txt": "f", "templates/_h.tpl": helpers,
			"templates/a.yaml": object("Thing", "a") + "spec: " + c.text + "\nnext: {{ .Values.b }}{{ .Values.l }}\n"}.ok(t, Input{})
		e := must(r.Explain(t.Context(), r.Objects[0], "spec"+c.field))
		if names(e.Values) != c.values || names(e.Conditions) != c.conditions || c.frames != "" && positions(e.Frames) != c.frames || !e.Exact {
			t.Errorf("%s: want %q decided by %q at %q, got\n%s", c.text, c.values, c.conditions, c.frames, e)
		}
	}
}

func TestExplainAnItemOfAList(t *testing.T) {
	r := files{"templates/a.yaml": "kind: List\napiVersion: v1\nitems:\n{{- range .Values.names }}\n- apiVersion: v1\n  kind: Pod\n  metadata: {name: {{ . }}}\n{{- end }}"}.
		ok(t, set("names={a,b}"))
	if e := must(r.Explain(t.Context(), r.Objects[1], ".metadata.name")); names(e.Values) != "names[1]" || positions(e.Frames) != "a.yaml:7" {
		t.Errorf("got\n%s", e)
	}
}

func TestErrorsNameLineAndValue(t *testing.T) {
	const helpers = "{{ define \"port\" -}}\n{{ .Values.db.port }}\n{{- end }}"
	for _, c := range []struct{ text, message, frames, values string }{
		{"{{ range 40 }}\n  k{{ . }}: v\n{{- end }}\n  note: {{ .Values.colon }}\n", "invalid YAML", "a.yaml:9", "colon"},
		{"  a: \"{{ .Values.plain }}\n  b: 1\n  c: 2\n  d: 3\n", "invalid YAML", "a.yaml:6", "plain"},
		{"  a: [1,\n    2]\n  b: {{ toYaml .Values.tree | indent 2 }}\n  c: 1\n", "invalid YAML", "a.yaml:8", "tree.k"},
		{"  a:\n    b: 1\n   c: {{ .Values.plain }}\n  d: 1\n", "invalid YAML", "a.yaml:8", "plain"},
		{"  a: 1\n  b: {{ .Values.star }}\n  c: 1\n", "invalid YAML", "a.yaml:7", "star"},
		{"---\n{{ .Values.plain }}\n", "not a map", "a.yaml:7", "plain"},
		{"---\nmetadata:\n  annotations:\n    a: {{ toJson .Values.tree }}\n", `annotations["a"] must be a string`, "a.yaml:9", "tree.k"},
		{"  a: {{ include \"port\" . }}", "nil pointer evaluating interface {}.port", "_h.tpl:2 a.yaml:6", "db"},
		{"  a: {{ required \"size is required\" .Values.size }}", "a.yaml:6: size is required", "a.yaml:6", "size"},
		{"\n  a: {{ upper .Values.tree }}", "expected string; got map[string]interface {}", "a.yaml:7", "tree"},
		{"  a: {{ semver .Values.plain }}", "error calling semver", "a.yaml:6", "plain"},
		{"  a: {{ tpl .Values.broken . }}", `a.yaml:6: error calling tpl: function "nope" not defined`, ":1 a.yaml:6", "broken"},
		{"  a: {{ include \"nope\" . }}", `no template "nope"`, "a.yaml:6", ""},
		{"\n\n  a: {{ if }}", "missing value for if", "a.yaml:8", ""},
	} {
		e := files{
			"values.yaml":      "colon: 'a: b'\nplain: text\nstar: '*.example.test'\ntree: {k: v}\nbroken: '{{ nope }}'\n",
			"templates/_h.tpl": helpers, "templates/a.yaml": object("ConfigMap", "a") + "data:\n" + c.text,
		}.fails(t, Input{})
		if !strings.Contains(e.Error(), c.message) || positions(e.Frames) != c.frames || names(e.Values) != c.values {
			t.Errorf("want %q at %s with %q, got\n%s", c.message, c.frames, c.values, e)
		}
	}
}

func TestErrorKeepsTheOutputApart(t *testing.T) {
	e := files{"templates/a.yaml": "a: b: \x1b[2J{{ 1 }}", "templates/b.yaml": "fine: 1"}.fails(t, Input{})
	wantText(t, e.Output(), "# Source: app/templates/a.yaml\na: b: \x1b[2J1", "fine: 1")
	if strings.Contains(e.Error(), "\x1b") {
		t.Errorf("the message can drive a terminal: %q", e)
	}
}

func wantNoSecret(t *testing.T, what string, shown any) {
	t.Helper()
	all := fmt.Sprintf("%v %#v %s", shown, shown, must(json.Marshal(shown)))
	// The last is the start of "hunter2" in base64.
	for _, secret := range []string{"hunter", "HUNTER", "918273", "aHVudGVy"} {
		if strings.Contains(all, secret) {
			t.Errorf("%s shows %s:\n%v", what, secret, shown)
		}
	}
}

const secretValues = "pw: hunter2\npin: 918273\nstar: '*hunter2'\ncolon: 'a: hunter2'\nlines: \"one\\nhunter2: x\"\nbraces: '{{ hunter2 }}'\nfield: '{{ .no.hunter2 }}'\ntag: '!!int hunter2'\n"

func TestErrorsHoldNoSecrets(t *testing.T) {
	secret := object("Secret", "s") + "stringData:\n"
	other := object("ConfigMap", "c") + "data:\n"
	uses := secret + "  a: {{ .Values.pw | b64enc }}\n  b: {{ .Values.pin | quote }}\n  c: {{ .Values.braces | quote }}\n"
	for _, f := range []files{
		{"templates/a.yaml": secret + "  a: {{ .Values.star }}"},
		{"templates/a.yaml": secret + "  a: {{ .Values.tag }}"},
		{"templates/a.yaml": secret + "  a: {{ .Values.pw | upper }}\n  b: {{ .Values.colon }}\n  c: {{ .Values.pin }}"},
		{"templates/a.yaml": secret + "  a: {{ .Values.lines }}\n  b: 1"},
		{"templates/a.yaml": secret + "  a: |\n    hunter2: 1\n b: hunter2\n  c: {{ .Values.no | default \"hunter2\" }}"},
		{"templates/a.yaml": secret + "  a: hunter2 # 918273\n  b: {{ if }}\n  {{/* was hunter2 */}}"},
		{"templates/a.yaml": secret + "  a: {{ mustToDuration .Values.pw }}"},
		{"templates/a.yaml": secret + "  a: {{ mustToDuration \"hunter2\" }}"},
		{"templates/a.yaml": secret + "  a: {{ range .Values.pw }}{{ end }}"},
		{"templates/a.yaml": secret + "  a: {{ tpl .Values.braces . }}"},
		{"templates/a.yaml": secret + "  a: {{ tpl .Values.field . }}"},
		{"templates/a.yaml": secret + "  a: {{ index (list) (int .Values.pin) }}"},
		{"templates/a.yaml": secret + "  a: {{ include .Values.pw . }}"},
		{"templates/a.yaml": `{{ fail (printf "%s is too weak" (upper .Values.pw)) }}` + secret},
		{"templates/a.yaml": "data:\n  a: {{ mustToDuration .Values.pw }}\nkind: Secret\n"},
		{"templates/a.yaml": `{"kind": "Secret", "data": {"a": {{ .Values.pw }}, "b": [}}`},
		{"templates/a.yaml": "kind: List\nitems:\n- kind: Secret\n  data:\n    a: {{ .Values.colon }}"},
		{"templates/a.yaml": secret + "  a: hunter2\n", "templates/b.yaml": secret + "  a: hunter3\n"},
		{"templates/a.yaml": uses, "templates/z.yaml": other + "  a: {{ mustToDuration (upper .Values.pw) }}"},
		{"templates/a.yaml": uses, "templates/z.yaml": other + "  a: {{ tpl .Values.braces . }}"},
		{"templates/a.yaml": uses, "templates/z.yaml": other + "  a: {{ .Values.pin }}\n  url: db: {{ .Values.pw | upper }}"},
		{"templates/a.yaml": uses, "templates/NOTES.txt": `{{ fail (print "bad: " .Values.pw .Values.pin) }}`},
		{"templates/a.yaml": `{{ (lookup "v1" "Secret" "" "s").data.a | b64dec | mustToDuration }}`},
		{"templates/a.yaml": other + "  a: a: {{ .Values.adminPassword }}"},
		{"templates/a.yaml": secret + "  a: {{ include \"h\" . }}", "templates/_h.tpl": "{{ define \"h\" }}\n{{ $d := \"hunter2\" }}\n{{ .no.x }}{{ end }}"},
	} {
		f["values.yaml"] = secretValues
		in := set("adminPassword=hunter2")
		in.Lookup = lookupFunc(func(_, _ string) (map[string]any, error) {
			return map[string]any{"data": map[string]any{"a": "aHVudGVyMg=="}}, nil
		})
		e := f.fails(t, in)
		wantNoSecret(t, f["templates/a.yaml"]+f["templates/z.yaml"], e)
		for cause := e.Unwrap(); cause != nil; cause = errors.Unwrap(cause) {
			wantNoSecret(t, "the cause of "+f["templates/a.yaml"], cause.Error())
		}
		if e.Line == 0 {
			t.Errorf("masking lost the line: %v", e)
		}
	}
}

func TestExplanationsHoldNoSecrets(t *testing.T) {
	r := files{
		"values.yaml": secretValues + "host: db.example.test\nname: login\n",
		"templates/a.yaml": object("Secret", "{{ .Values.name }}") + "stringData:\n  pw: {{ .Values.pw }}\n  fixed: hunter2\n  pin: {{ .Values.pin | quote }}\n" +
			"{{ $made := print \"hunter\" (randAlpha 4) }}  made: {{ $made }}\n  text: |{{ .Values.lines | nindent 4 }}\n",
		"templates/b.yaml": object("ConfigMap", "c") + "data:\n  host: {{ .Values.host }}\n  url: db://me:{{ .Values.pw }}@{{ .Values.host }}\n",
	}.ok(t, set("pw=hunter3"))
	for _, o := range r.Objects {
		leaves(o.Object, nil, func(path []string, _ any) {
			for n := range len(path) + 1 {
				wantNoSecret(t, fieldName(path[:n]), must(r.Explain(t.Context(), o, fieldName(path[:n]))))
			}
		})
	}
	explain := func(i int, field string) string { return must(r.Explain(t.Context(), r.Objects[i], field)).String() }
	wantText(t, explain(0, "stringData.pw"), "a.yaml:6", "pw: {{ .Values.pw }}", "pw = (hidden) (--set pw)", "overrides app/values.yaml:1 = (hidden)")
	wantText(t, explain(0, "metadata.name"), `name = "login"`)
	wantText(t, explain(1, "data.url"), "url: db://me:(hidden)@db.example.test")
}
