package render

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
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
	check(big+`{{ regexFindAll "." $s -1 }}`, "Items", "Steps")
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

// These need more than the small limits above allow before they go wrong.
func TestLibrariesAreBounded(t *testing.T) {
	t.Parallel()
	limits := Limits{Size: 8 << 20, Items: 20_000, Memory: 8 << 20, Steps: 250_000}
	for text, want := range map[string]string{
		`{{ printf "a: &a %s\nb: [%s]" (repeat 100000 "x") (repeat 4000 "*a,") | fromYaml }}`:                                   "aliases",
		`{{ printf "- &a !!binary %s\n- [%s]" (repeat 25000 "QUJD") (repeat 4000 "*a,") | fromYamlArray }}`:                     "aliases",
		`{{ print (repeat 600 "[") (repeat 600 "]") | fromYamlArray }}`:                                                         "depth",
		`{{ printf "[%s]" (repeat 100 (print (repeat 400 "[") (repeat 400 "]") ",")) | fromYamlArray }}`:                        "Limits.Items",
		`{{ printf "[%s1]" (repeat 100 (print (repeat 400 "[") (repeat 400 "]") ",")) | fromJsonArray }}`:                       "Limits.Items",
		`a: [{{ repeat 100 (print (repeat 400 "[") (repeat 400 "]") ",") }}]`:                                                   "Limits.Items",
		`{{ print "k" (repeat 4900 ".a") "=1" | fromToml }}`:                                                                    "nesting",
		`{{ print "[" (repeat 100000 "k") "]\n" (repeat 1000 "a=1\n") | fromToml }}`:                                            "Limits.Size",
		`{{ $m := dict }}{{ range 999 }}{{ $_ := set $m (toString .) dict }}{{ end }}{{ dict (repeat 99999 "k") $m | toToml }}`: "Limits.Size",
		`{{ .Files.Glob (repeat 1000000 "{") }}`:                                                                                "glob",
		`{{ .Files.Glob (repeat 1000 "{") }}`:                                                                                   "wildcards",
		`{{ .Files.Glob (repeat 12 "{a*,*a}") }}`:                                                                               "Limits.Steps",
		`{{ .Files.Lines "lines" }}`:                                                                                            "Limits.Items",
		`{{ regexMatch (repeat 100 "[ab]{1000}") (repeat 1000000 "a") }}`:                                                       "times the length",
		`{{ regexReplaceAll (repeat 5000 "(a?)") "aaaa" "$1" }}`:                                                                "repetitions",
		`{{ regexMatch (print "(?i)" (repeat 999 "[B-\\x{1e942}]")) "a" }}`:                                                     "Limits.Steps",
		`{{ regexReplaceAll "a*b|a" (repeat 100000 "a") "" }}`:                                                                  "Limits.Steps",
		`{{ trimAll (repeat 100000 "é") (repeat 100000 "é") }}`:                                                                 "Limits.Steps",
		`{{ $l := until 19999 }}{{ range 999 }}{{ has -1 $l }}{{ end }}`:                                                        "Limits.Steps",
		`{{ int (repeat 3000000 "a") }}`:                                                                                        "Limits.Size",
		big + `{{ range 99999 }}{{ if contains "b" $s }}{{ end }}{{ end }}`:                                                     "Limits.Steps",
		`{{ range 99999 }}` + strings.Repeat("{{ $x := 1 }}", 9999) + `{{ end }}`:                                               "Limits.Steps",
		`{{ define "a" }}{{ repeat 999999 "a" | print (include "a" .) }}{{ end }}{{ include "a" . }}`:                           "Limits.Memory",
		`{{ $t := print "{{ tpl . . }}" (repeat 9999 "{{ . }}") }}{{ tpl $t $t }}`:                                              "Limits.Memory",
		`{{ printf "-----BEGIN A-----\n%s\n-----END A-----" (repeat 9999 "QUJD") | genCAWithKey "a" 1 }}`:                       "private key",
	} {
		c := files{"templates/a.yaml": text, strings.Repeat("a", 100) + "/b": "", "lines": strings.Repeat("\n", 30_000)}.chart()
		_, err := Chart(c, ChartOptions{Limits: limits}).Render(t.Context(), Input{})
		if limit, ok := errors.AsType[*LimitError](err); !ok || !strings.Contains(limit.Error(), want) {
			t.Errorf("%.200s\ngot %.300v, want a limit on %q", text, err, want)
		}
	}
}

func TestLimitsStayAboveRealUse(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{{ range 450 }}{{ $_ := genPrivateKey "ed25519" }}{{ $_ = genPrivateKey "ecdsa" }}{{ end }}ok`:                      "ok",
		`{{ $s := repeat 1000000 "a" }}{{ range 999 }}{{ if regexMatch "^[b-z]{1,253}$" $s }}?{{ end }}{{ end }}ok`:          "ok",
		`{{ print "a = '" (repeat 9999 "{1.5} [x] ") "'\nb = [" (repeat 9999 "1.5, ") "]" | fromToml | len }}`:               "2",
		`{{ printf "{%q: %q}" "a" (repeat 1100000 ",") | fromJson | len }}`:                                                  "1",
		`{{ semverCompare ">=1.27.0-0 <1.35.0" "v1.32.6-eks-1a2b3c4" }} {{ .Files.Glob "{*.yaml,**/*.json,?[a-c]}" | len }}`: "true 0",
	} {
		if got := (files{"templates/NOTES.txt": text}).ok(t, Input{}).Notes; got != want {
			t.Errorf("%s = %s, want %s", text, got, want)
		}
	}
}

func TestHasPaysOnlyForWhatItCompares(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{{ $l := list }}{{ range 600 }}{{ if not (has (toString .) $l) }}{{ $l = append $l (toString .) }}{{ end }}{{ end }}{{ len $l }}`: "600",
		`{{ $_ := set . "root" . }}{{ has "a" (list . "a") }}`:                                                                             "true",
	} {
		result, err := Chart(files{"templates/NOTES.txt": text}.chart(), ChartOptions{Limits: Limits{Steps: 100_000}}).Render(t.Context(), Input{})
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if result.Notes != want {
			t.Errorf("%s = %s, want %s", text, result.Notes, want)
		}
	}
}

func TestCancellingLeavesACallThatCannotStop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	release := make(chan struct{})
	defer close(release)
	opts := ChartOptions{Funcs: map[string]any{"slow": func() string {
		cancel()
		<-release
		return ""
	}}}
	if _, err := Chart(files{"templates/a.yaml": `{{ slow }}`}.chart(), opts).Render(ctx, Input{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestErrorsGrowWithTheWidthOfValues(t *testing.T) {
	allocated := func(width int) uint64 {
		var values strings.Builder
		for i := range width {
			fmt.Fprintf(&values, "  t%d: {host: h%[1]d}\n", i)
		}
		f := files{"values.yaml": "m:\n" + values.String(), "templates/a.yaml": "a: {{ toJson .Values.m }}: b"}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if e := f.fails(t, Input{}); len(e.Values) != width || e.Values[1].Origins[0].Line != 3 {
			t.Fatalf("%d values in %.300v", len(e.Values), e)
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if narrow, wide := allocated(200), allocated(2000); wide > 20*narrow {
		t.Errorf("ten times the width allocates %d times as much", wide/narrow)
	}
}

func TestSubchartOutsideItsRangeIsWarnedOf(t *testing.T) {
	for _, c := range []struct {
		dependency, version string
		rendered, warned    bool
	}{
		{"version: 1.x, alias: db, condition: up", "2.0.0", true, true},
		{"version: 1.x, alias: db, condition: up", "1.0.0", false, false},
		{"version: '>=1.0.0-0 <2.0.0', alias: db, condition: up", "1.1.0-rc.1", false, false},
		{"version: 1.x, condition: up", "2.0.0", false, false},
		{"version: 1.x", "2.0.0", true, false},
	} {
		r := files{
			"Chart.yaml": chartYAML("app") + "dependencies: [{name: sub, " + c.dependency + "}]", "values.yaml": "up: false",
			"charts/sub/Chart.yaml":       "apiVersion: v2\nname: sub\nversion: " + c.version,
			"charts/sub/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
		}.ok(t, Input{})
		if warned := strings.Contains(fmt.Sprint(r.Warnings), "app/charts/sub is rendered only because"); warned != c.warned || (len(r.Objects) == 1) != c.rendered {
			t.Errorf("%+v: %d objects, warnings %q", c, len(r.Objects), r.Warnings)
		}
	}
}
