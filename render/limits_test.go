package render

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
)

const (
	cycle    = `{{ $m := dict }}{{ $_ := set $m "self" $m }}`
	doubling = `{{ $m := dict }}{{ range until 60 }}{{ $m = dict "a" $m "b" $m }}{{ end }}`
	big      = `{{ $s := repeat 500000 "a" }}`
)

// runaways maps a template to the field of Limits that stops it.
var runaways = map[string]string{
	`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`:                                                           "Depth",
	`{{ define "a" }}{{ template "a" . }}{{ end }}{{ template "a" . }}`:                                                         "Depth",
	`{{ $t := "{{ tpl . . }}" }}{{ tpl $t $t }}`:                                                                                "Depth",
	`{{ define "a" }}{{ if . }}{{ template "a" rest . }}{{ template "a" rest . }}{{ end }}{{ end }}{{ template "a" until 60 }}`: "Steps",
	`{{ range 9999999999999 }}{{ end }}`:                                                                                        "Steps",
	`{{ $l := until 50000 }}{{ range $l }}{{ range $l }}{{ end }}{{ end }}`:                                                     "Steps",
	`{{ until 50000 | uniq }}`:                                                                                                  "Steps",
	big + `{{ range 999999 }}{{ $s }}{{ end }}`:                                                                                 "Size",
	`{{ $s := "a" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}`:                                                              "Size",
	`{{ $s := "a" }}{{ range 99 }}{{ $s = printf "%s%s" $s $s }}{{ end }}`:                                                      "Size",
	`{{ $s := "a" }}{{ range 99 }}{{ $s = quote $s }}{{ end }}`:                                                                 "Size",
	`{{ $s := "a" }}{{ range 99 }}{{ $s = b64enc $s }}{{ end }}`:                                                                "Size",
	`{{ repeat 9223372036854775807 "ab" }}`:                                                                                     "Size",
	`{{ indent 9999999999 "a" }}`:                                                                                               "Size",
	`{{ repeat 50000 "\n" | nindent 500000 }}`:                                                                                  "Size",
	`{{ randAlphaNum 9999999999 }}`:                                                                                             "Size",
	`{{ randBytes 9999999999 }}`:                                                                                                "Size",
	`{{ printf (repeat 9999 "%999999[1]d") 1 }}`:                                                                                "Size",
	`{{ printf "%*d" 999999 (until 9999) }}`:                                                                                    "Size",
	big + `{{ printf (repeat 9999 "%[1]s") $s }}`:                                                                               "Size",
	big + `{{ replace "" $s $s }}`:                                                                                              "Size",
	big + `{{ regexReplaceAll "." $s $s }}`:                                                                                     "Size",
	big + `{{ regexReplaceAll ".+" $s (repeat 9999 "$0") }}`:                                                                    "Size",
	big + `{{ wrapWith 1 $s $s }}`:                                                                                              "Size",
	big + `{{ join $s (until 9999) }}`:                                                                                          "Size",
	big + `{{ $l := list $s }}{{ range 12 }}{{ $l = concat $l $l }}{{ end }}{{ toJson $l }}`:                                    "Size",
	`{{ repeat 1000000 "<" | toJson }}`:                                                                                         "Size",
	`{{ repeat 100000 "a: 1\n---\n" }}`:                                                                                         "Memory",
	`{{ range 9 }}a:{{ repeat 9999 "\n- {a: b}" }}{{ "\n---\n" }}{{ end }}`:                                                     "Memory",
	`{{ until 9999999999 }}`:                                                                                                    "Items",
	`{{ untilStep 0 -9999999999 -1 }}`:                                                                                          "Items",
	`{{ untilStep 1 9223372036854775807 4611686018427387904 }}`:                                                                 "Items",
	`{{ seq 9999999999 }}`:                                                                                                      "Items",
	`{{ seq 5 -9999999999 }}`:                                                                                                   "Items",
	`{{ seq 1 2 9999999999 }}`:                                                                                                  "Items",
	`{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}`:                                                          "Items",
	big + `{{ splitList "" $s }}`:                                                                                               "Items",
	big + `{{ regexFindAll "." $s -1 }}`:                                                                                        "Items",
	`{{ repeat 200000 "- 1\n" | fromYamlArray }}`:                                                                               "Items",
	`a: [{{ repeat 200000 "1," }}]`:                                                                                             "Items",
	big + `{{ $m := dict }}{{ range 99999 }}{{ $_ := set $m (toString .) (print $s .) }}{{ end }}`:                              "Memory",
	big + `{{ define "a" }}{{ include "a" (upper . | lower) }}{{ end }}{{ include "a" $s }}`:                                    "Memory",
	`{{ $l := list }}{{ range 99999 }}{{ $l = list $l (until 50000) }}{{ end }}`:                                                "Memory",
	`{{ repeat 400000 "[" | print "a = " | fromToml }}`:                                                                         "",
	cycle + `{{ $n := dict }}{{ $_ := merge $n (dict "self" $n) }}{{ mergeOverwrite $m $n }}`:                                   "",
}

func TestRunawayTemplatesAreRefused(t *testing.T) {
	t.Parallel()
	limits := Limits{Size: 2 << 20, Items: 100_000, Memory: 8 << 20, Steps: 500_000}
	check := func(text string, fields ...string) {
		_, err := Chart(files{"templates/a.yaml": text}.chart(), ChartOptions{Limits: limits}).Render(t.Context(), Input{})
		var limit *LimitError
		if !errors.As(err, &limit) || !slices.Contains(fields, limit.Limit) || !strings.HasPrefix(err.Error(), "app/templates/a.yaml") {
			t.Errorf("%.200s\ngot %.300v, want the limit %q", text, err, fields)
		}
	}
	for text, field := range runaways {
		check(text, field)
	}
	for _, use := range []string{
		"$m", "toYaml $m", "toYamlPretty $m", "toJson $m", "toPrettyJson $m", "toToml $m", "toString $m", "quote $m", "squote $m",
		"print $m", `printf "%v" $m`, "cat $m", `join "" (list $m)`, "deepCopy $m", "deepEqual $m $m", "int $m", "add 1 $m",
		"dict $m 1", "has $m (list $m)", "uniq (list $m $m)", "chunk 1 (list $m)", `sortAlpha (list $m)`, `(set .Values "m" $m | toYaml)`,
		`and (set .Values "m" $m) .Values.YAML`, `slice (list 1) $m`, `urlJoin $m`,
	} {
		check(cycle+"{{ "+use+" }}", "")
		check(doubling+"{{ "+use+" }}", "Items", "Size")
	}
}

func TestStackIsBoundedWhateverTheLimits(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`,
		`{{ tpl (repeat 3000000 "{{if 1}}") . }}`,
		`{{ tpl (print "{{ list \"}}\" " (repeat 3000000 "1 ") "}}") . }}`,
		`{{ $l := list }}{{ range 100000 }}{{ $l = list $l }}{{ end }}{{ toJson $l }}`,
	} {
		_, err := Chart(files{"templates/a.yaml": text}.chart(), ChartOptions{Limits: Limits{Depth: 1 << 30}}).Render(t.Context(), Input{})
		if limit := (*LimitError)(nil); !errors.As(err, &limit) || limit.Limit != "" {
			t.Errorf("%s: got %.300v", text, err)
		}
	}
}

func TestHeavyButSoundTemplatesRender(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{{ $_ := set . "root" . }}{{ $c := merge (dict) . }}{{ tpl "{{ .root.root.Release.Name }}" $c }}`:                  "release-name",
		`{{ define "a" }}{{ if . }}{{ include "a" (rest .) }}{{ else }}end{{ end }}{{ end }}{{ include "a" (until 1000) }}`: "end",
		`{{ $s := "" }}{{ range 4000 }}{{ $s = print $s (repeat 50 "a") }}{{ end }}{{ len $s }}`:                            "200000",
		`{{ $s := repeat 1000000 "a" }}{{ $l := list }}{{ range 3000 }}{{ $l = append $l $s }}{{ end }}{{ len $l }}`:        "3000",
		`{{ regexReplaceAll "^x" (repeat 30000 "x") (repeat 9999 "y") | len }} {{ until 1000000 | len }}`:                   "39998 1000000",
	} {
		if got := (files{"templates/NOTES.txt": text}).ok(t, Input{}).Notes; got != want {
			t.Errorf("%s = %s, want %s", text, got, want)
		}
	}
}

func TestCancellingStopsARender(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	opts := ChartOptions{Limits: Limits{Steps: math.MaxInt}, Funcs: map[string]any{"started": func() string {
		go cancel()
		return ""
	}}}
	_, err := Chart(files{"templates/a.yaml": `{{ started }}{{ range 9999999999999 }}{{ end }}`}.chart(), opts).Render(ctx, Input{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
