package engine

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

type gadget struct {
	Name   string
	Parts  []string
	Inner  *gadget
	Any    any
	hidden int
}

func (g gadget) Greet(who string, times int) string {
	return strings.Repeat(g.Name+who, times+g.hidden)
}
func (g *gadget) Fails() (string, error) { return "", fmt.Errorf("%s fails", g.Name) }

func sampleData() map[string]any {
	return map[string]any{
		"s": "text", "e": "", "n": 3.0, "f": 1.5, "z": 0.0, "i": int64(2), "u": uint8(2), "t": true, "no": false, "null": nil,
		"l": []any{"a", 2.0, nil, map[string]any{"k": "v"}}, "el": []any{}, "ls": []string{"b", "a"}, "ml": "one\ntwo\n",
		"m":  map[string]any{"k": "v", "e": "", "null": nil, "m": map[string]any{"k": 1.0, "l": []any{1.0}}, "z": 0.0, "em": map[string]any{}},
		"m2": map[string]any{"k": nil, "e": "x", "null": 1.0, "m": map[string]any{"k": "", "l": []any{}, "x": false}, "z": []any{2.0}, "em": map[string]any{"a": "b"}},
		"em": map[string]any{}, "ms": map[string]string{"k": "v"}, "mi": map[int]string{2: "b", 1: "a"},
		"g": &gadget{Name: "g", Parts: []string{"p"}}, "when": time.Unix(86400, 0).UTC(),
	}
}

const sampleDefines = `{{define "dot"}}[{{.}}]{{end}}{{define "k"}}{{.k}}{{end}}{{define "var"}}{{$}}{{end}}`

// byReference renders with text/template and Sprig, set up as Helm documents.
func byReference(text string) (string, error) {
	t := template.New("file").Option("missingkey=zero").Funcs(sprig.TxtFuncMap())
	t.Funcs(template.FuncMap{"include": func(name string, data any) (string, error) {
		var b strings.Builder
		err := t.ExecuteTemplate(&b, name, data)
		return b.String(), err
	}})
	if _, err := t.Parse(text); err != nil {
		return "", err
	}
	var b strings.Builder
	err := t.Execute(&b, sampleData())
	return strings.ReplaceAll(b.String(), noValue, ""), err
}

// byEngine renders plainly, and checks that a traced run agrees and maps every
// byte.
func byEngine(t *testing.T, text string) (string, error) {
	e, _ := New(Options{})
	parsed, err := e.Parse("file", text)
	if err != nil {
		return "", err
	}
	var set Set
	set.Add("file", parsed)
	run := e.NewRun(t.Context(), &set, nil)
	out, err := run.Execute("file", sampleData())

	traced, data := e.NewTracedRun(t.Context(), &set, run.Tape()), sampleData()
	traced.Watch(".Values", data)
	again, tracedErr := traced.Execute("file", data)
	if again != out || (err == nil) != (tracedErr == nil) {
		t.Fatalf("%s\nplain: %q, %v\ntraced: %q, %v", text, out, err, again, tracedErr)
	}
	at := 0
	for _, s := range traced.SourceMap("file").spans {
		if s.start != at || s.end < s.start || s.chain == nil {
			t.Fatalf("%s\nspan %+v follows offset %d", text, s, at)
		}
		at = s.end
	}
	if at != len(out) {
		t.Fatalf("%s\nspans cover %d of %d bytes", text, at, len(out))
	}
	return out, err
}

// agree reports whether the text renders, and fails the test if the two
// evaluators differ.
func agree(t *testing.T, text string) bool {
	t.Helper()
	want, wantErr := byReference(sampleDefines + text)
	got, err := byEngine(t, sampleDefines+text)
	if (err == nil) != (wantErr == nil) || err == nil && got != want {
		t.Errorf("%s\n got %q, %v\nwant %q, %v", text, got, err, want, wantErr)
	}
	return wantErr == nil
}

func TestAgreesWithTextTemplate(t *testing.T) {
	for text := range strings.Lines(`{{.x}}|{{(.x).y.z}}|{{$v := .x}}{{$v.y}}|{{.m.null}}|{{.ms.x}}|{{.ms.k}}
{{.x.y}}
{{.s.y}}
{{.m.k 1}}
{{1 | .m.k}}
{{range .l}}{{.k}}{{end}}
{{range $v := slice .l 2}}{{$v.k}}{{end}}
{{range slice .l 2}}{{with .}}{{.k}}{{else}}none{{end}}{{end}}
{{hasKey .x "a"}}
{{hasKey (.x) "a"}} {{hasKey nil "a"}}
{{upper .x}}
{{.x | upper}}
{{indent .n "a"}}
{{indent .i "a"}}
{{indent 2.0 .ml}}{{nindent 0 .ml}}{{nindent 3 ""}}
{{indent 2.5 "a"}}
{{nil}}
{{1 2}}
{{0x1E}} {{1e2}} {{'e'}} {{0x1p2}} {{2i}} {{-0x1E}} {{017}} {{1_000}} {{typeOf 1.0}}
{{18446744073709551615}}
{{range $i, $v := .mi}}{{$i}}{{$v}}{{end}} {{index .mi 1}} {{index .mi .i}} {{index .mi 9}} {{index .s 1}}
{{range 3}}{{.}}{{end}} {{range $v := .u}}{{typeOf $v}}{{end}} {{range 0}}x{{else}}none{{end}}
{{range $i, $v := 3}}{{end}}
{{range .s}}{{end}}
{{$i := 9}}{{$v := 9}}{{range $i, $v = .ls}}{{end}}{{$i}}{{$v}}
{{range $v := .el}}{{else}}{{$v}}{{end}}
{{range until 5}}{{if eq . 1}}{{continue}}{{end}}{{with eq . 3}}{{break}}{{end}}{{.}}{{end}}
{{range until 2}}{{range $.el}}{{else}}{{continue}}{{end}}x{{end}}
{{range until 2}}{{range $.el}}{{else}}{{break}}{{end}}x{{end}}
{{$a := 1}}{{if $a := 2}}{{$a}}{{$a = 3}}{{end}}{{$a}}{{with .e}}1{{else with .s}}{{.}}{{end}}
{{print ($a := 1) $a}}
{{$nowhere = 1}}
{{template "dot"}}{{template "dot" .m.m}}{{template "var" 1}}{{block "b" .s}}{{.}}{{end}}
{{template "missing"}}
{{include "dot" .x | len}} {{include "k" .m | quote}}
{{and .x (fail "no")}} {{or .s (fail "no")}} {{.s | and 1}} {{0 | or .e}}
{{and}}
{{.g.Name}} {{.g.Greet "x" 2}} {{2 | .g.Greet "y"}} {{.g.Inner}} {{.g.Any}} {{index .g.Parts 0}}
{{.g.Inner.Name}}
{{.g.Any.Name}}
{{.g.hidden}}
{{.g.Fails}}
{{.g.Name 1}}
{{.when.Year}} {{.when.Format "2006"}} {{.when}} {{(.when.Add 1000000000).Unix}} {{date "2006" .when}}
{{(semver "1.2.3-a").Minor}} {{semver "1.2.3"}} {{(semver "1.2.3").Compare (semver "1.3.0")}} {{semverCompare "^1" "1.2.0"}}
{{semverCompare "what" "1.2.0"}}
{{printf "%5s|%-4d|%T|%[1]q|%v|%%|%*d" "a" 1 .n}} {{printf "%v %v" 1}} {{printf "%d" .n}} {{printf "%*d" 3 1}} {{printf "%"}}
{{regexMatch "(" "a"}} {{regexFindAll "." .s -1}} {{regexSplit "x" .s -1}} {{regexReplaceAll "(t)" .s "${1}1"}} {{regexReplaceAllLiteral "t" .s "$1"}}
{{regexFind "(" "a"}}
{{mustRegexMatch "(" "a"}}
{{html "<a>" 1}} {{js "'"}} {{urlquery "a b"}} {{println 1 "a"}}
{{dig "m" "k" 0 .m}} {{dig "x" "k" 0 .m}} {{pluck "k" .m .em .m2}} {{pick .m "k"}} {{omit .m "m"}} {{keys .m | sortAlpha}}
{{$c := deepCopy .m}}{{$_ := set $c.m "k" 2}}{{$c.m.k}}{{.m.m.k}} {{deepCopy .ls}} {{(deepCopy .g).Name}}
{{merge (dict "a" .ms) (dict "a" (split "," "x,y"))}}
{{$a := merge (dict) .m}}{{$_ := set $a.m "new" 1}}{{.m.m.new}}
{{toJson .m | mustFromJson | toPrettyJson}} {{toRawJson "<"}} {{chunk 2 .l}} {{seq 3}} {{untilStep 5 0 -2}}
`) {
		agree(t, text)
	}
}

// generator makes templates in which every function meets every kind of value.
type generator struct{ *rand.Rand }

func (g generator) pick(words string) string {
	list := strings.Fields(words)
	return list[g.IntN(len(list))]
}

func (g generator) operand(depth int) string {
	switch n := g.IntN(10); {
	case n < 3 && depth > 0:
		return "(" + g.pipeline(depth-1) + ")" + []string{"", "", "", "", ".k"}[g.IntN(5)]
	case n < 5:
		return g.pick(`"k" "m" "" "a" "%v-%s" 0 1 2 1.5 true nil`)
	}
	return g.pick(`. .k $v $v.k $.s $.s $.ml $.e $.n $.f $.z $.i $.u $.t $.no $.null $.x $.l $.el $.ls $.m $.m2 $.m.m $.em $.ms $.m.null`)
}

func (g generator) call(depth, piped int) string {
	arity := 1 + g.IntN(3)
	name := g.pick([]string{
		1: `not len empty quote squote toString toStrings print upper trim typeOf kindOf first last rest compact list int float64 toJson b64enc uniq`,
		2: `and or eq ne lt le gt ge index default coalesce printf cat quote dict list get hasKey append concat has join nindent indent trimSuffix add pick omit without deepEqual typeIs`,
		3: `and or eq index ternary coalesce printf dict replace print`,
	}[arity])
	for range arity - piped {
		name += " " + g.operand(depth)
	}
	return name
}

func (g generator) pipeline(depth int) string {
	text := g.call(depth, 0)
	if g.IntN(3) == 0 {
		text = g.operand(depth)
	}
	if g.IntN(3) == 0 {
		text += " | " + g.call(depth, 1)
	}
	return text
}

func (g generator) block(depth int) string {
	p := g.pipeline(1)
	switch n := g.IntN(10); {
	case n < 3 && depth > 0:
		return "{{" + []string{"if ", "with ", "range ", "range $i, $v := ", "with $v := "}[g.IntN(5)] + p + "}}" +
			g.block(depth-1) + "\n{{else}}" + g.block(depth-1) + "{{end}}"
	case n == 3:
		return "{{$v = " + p + "}}{{$v}}"
	case n == 4:
		return `{{include "dot" (` + p + `) | nindent 2}} {{template "k" ` + g.operand(0) + `}}`
	}
	return "a: {{" + p + "}}"
}

func TestAgreesOnRandomTemplates(t *testing.T) {
	const total = 4000
	g := generator{rand.New(rand.NewPCG(1, 2))}
	rendered := 0
	for range total {
		if agree(t, "{{$v := .x}}{{with .m}}"+g.block(2)+"{{end}}") {
			rendered++
		}
	}
	if rendered < total/4 {
		t.Errorf("only %d of %d templates render, which tests little", rendered, total)
	}
}

func (g generator) tree(depth int) any {
	if depth > 0 && g.IntN(2) == 0 {
		return g.object(depth - 1)
	}
	return []any{nil, "", "x", "y", 0.0, 1.0, false, true, []any{}, []any{"a"}, []string{"b"}}[g.IntN(11)]
}

func (g generator) object(depth int) map[string]any {
	m := map[string]any{}
	for range g.IntN(4) {
		m[g.pick("a b c")] = g.tree(depth)
	}
	return m
}

func TestMergeAgreesWithSprig(t *testing.T) {
	e, _ := New(Options{})
	for _, name := range []string{"merge", "mergeOverwrite"} {
		reference := sprig.GenericFuncMap()[name].(func(map[string]any, ...map[string]any) any)
		for seed := range uint64(3000) {
			objects := func() (a, b, c map[string]any) {
				g := generator{rand.New(rand.NewPCG(seed, 0))}
				return g.object(3), g.object(3), g.object(3)
			}
			a, b, c := objects()
			got := []any{e.funcs[name].call(e.NewRun(t.Context(), nil, nil), []any{a, b, c}), b, c}
			a, b, c = objects()
			// The sources count too: a merge can change one through a shared map.
			if want := []any{reference(a, b, c), b, c}; !reflect.DeepEqual(got, want) {
				a, b, c = objects()
				t.Fatalf("%s %v %v %v\n got %v\nwant %v", name, a, b, c, got, want)
			}
		}
	}
}
