package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"text/template/parse"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
)

// dump spells out all that the evaluator reads of a tree. Of a position, that
// is the exact offset for a text and the line for the rest.
func dump(b *strings.Builder, lines []int, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			dump(b, lines, v.Elem())
		}
	case reflect.Slice:
		if data, ok := v.Interface().([]byte); ok {
			b.Write(data)
			break
		}
		for i := range v.Len() {
			dump(b, lines, v.Index(i))
		}
	case reflect.Struct:
		b.WriteString(v.Type().Name() + "{")
		for i := range v.NumField() {
			switch f := v.Type().Field(i); {
			case !f.IsExported() || f.Name == "Line":
			case f.Name != "Pos":
				dump(b, lines, v.Field(i))
			case v.Type() == reflect.TypeFor[parse.TextNode]():
				fmt.Fprint(b, v.Field(i).Int())
			case !strings.Contains("ListNode BreakNode ContinueNode", v.Type().Name()):
				fmt.Fprint(b, lines[v.Field(i).Int()])
			}
		}
		b.WriteByte('}')
	default:
		fmt.Fprint(b, v.Interface())
	}
	b.WriteByte(';')
}

func dumped(p *Parsed) string {
	lines := make([]int, len(p.text)+1)
	for i := range len(p.text) {
		if lines[i+1] = lines[i]; p.text[i] == '\n' {
			lines[i+1]++
		}
	}
	var b strings.Builder
	dump(&b, lines, reflect.ValueOf(p.top))
	for _, name := range sortedKeys(p.defines) {
		b.WriteString("\n" + name)
		dump(&b, lines, reflect.ValueOf(p.defines[name]))
	}
	return b.String()
}

var functionNames = sync.OnceValue(func() map[string]any {
	names := map[string]any{}
	for name := range standardFuncs() {
		names[name] = true
	}
	return names
})

// parsesAlike reports whether the text is valid, and fails the test if
// text/template/parse reads it otherwise.
func parsesAlike(t *testing.T, text string) bool {
	const top = "\x00 top level"
	e, _ := New(Options{})
	got, err := e.Parse("file", text)
	trees, wantErr := parse.Parse(top, text, "", "", functionNames())
	if (err == nil) != (wantErr == nil) {
		t.Fatalf("%.300q\n got %v\nwant %v", text, err, wantErr)
	} else if err != nil {
		return false
	}
	want := &Parsed{text: text, top: trees[top].Root, defines: map[string]*parse.ListNode{}}
	for name, tree := range trees {
		if name != top {
			want.defines[name] = tree.Root
		}
	}
	if got, want := dumped(got), dumped(want); got != want {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("%.300q\n got %.400q\nwant %.400q", text, got[max(at-200, 0):], want[max(at-200, 0):])
	}
	return true
}

var parserSeeds = []string{
	"a \n{{- /* c */ -}}\n b {{/* }} */}} {{-3}} {{- 1.5 -}} {{ 010 | print 0x1F -1e3 }}{",
	`{{ define "a" -}} {{ $.b.c }}{{ end }}{{ template "a" }} {{ template "a" $x := . }}{{ $x }}`,
	`{{ if(not .a) }}1{{ else if $v := .b }}{{ $v = 2 }}{{ else }}{{ $v }}{{ end }}`,
	`{{ with .a }}{{ else with $b:=now.Year }}{{ $b.c }}{{ end -}}`,
	"{{ range $i, $v := .a }}{{ if $i }}{{ break }}{{ end }}{{ continue }}{{ else }}{{ end }}",
	"{{ (dict \"a\\\"}}\" `b\r\n` nil true).a.b|quote\n| upper ( . ) }}",
	`{{ block "b" $é := .ü }}{{ end }}{{ define "b" }}{{ list 'x' '\'' +1 .5 1+2i 0x1p-2 | }}{{ end }}{{ range $a, $a }}{{ if.a }}{{ end }}{{ end }}`,
}

func TestParserAgreesWithTextTemplate(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	pieces := append(strings.Fields("{{ }} {{- -}} - /* */ ( ) | . $ $v , := = \" ` \\ ' 1 .5 a é if else end range with define block break nil {{end}} {{else}}"), " ", "\n", "\x00", "")
	taken := 0
	for i := range 30_000 {
		text := parserSeeds[i%len(parserSeeds)]
		if i%20 == 0 {
			text = "{{$v := 1}}" + g.block(2)
		}
		if i < 100 && !parsesAlike(t, text) && i%20 != 0 {
			t.Fatalf("%q is not valid", text)
		}
		for range 1 + g.IntN(2) {
			at := g.IntN(len(text))
			text = text[:at] + pieces[g.IntN(len(pieces))] + text[min(at+g.IntN(3), len(text)):]
		}
		if parsesAlike(t, text) {
			taken++
		}
	}
	if taken < 1500 {
		t.Errorf("only %d of the altered texts were valid", taken)
	}
}

func FuzzParser(f *testing.F) {
	for _, seed := range parserSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { parsesAlike(t, text) })
}

func TestCorpusParsesAlike(t *testing.T) {
	seen := map[string]bool{}
	for _, archive := range testcorpus.Archives(t) {
		c, err := chart.LoadPath(archive, chart.LoadOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range c.AllFiles() {
			if !seen[string(f.Data)] && strings.Contains(f.Name, "templates/") {
				seen[string(f.Data)] = true
				parsesAlike(t, string(f.Data))
			}
		}
	}
}

func TestSyntaxErrors(t *testing.T) {
	e, _ := New(Options{})
	for text, want := range map[string]string{
		"a\n{{ if .a }}\n\n":                  "2: unexpected EOF: this {{if}} has no {{end}}",
		"a\n\n{{ end }}":                      "3: unexpected {{end}}",
		"{{ .a\nb: {{ .c }}":                  `2: function "b" not defined`,
		"\n{{ .a \n\n":                        "2: unclosed action",
		"{{ .a }\n{{ .b }}":                   `1: unexpected "}" in command`,
		"{{ .Values.my-key }}":                "1: bad character U+002D '-' in a field's name; read such a key with index",
		"{{ with $a := 1 }}{{ end }}{{ $a }}": `1: undefined variable "$a"`,
		"{{ quote \u201ca\u201d }}":           "1: unrecognized character in action: U+201C '\u201c'",
		"{{ quote \"a }}\n\"":                 "1: unterminated quoted string",
		"{{ (list 1 }}":                       "1: unclosed left paren",
		"{{/* a */ }}":                        "1: comment ends before closing delimiter",
	} {
		_, err := e.Parse("file", text)
		if failure, ok := errors.AsType[*Error](err); !ok || fmt.Sprint(failure.Frames[0].Line, ": ", err) != want {
			t.Errorf("%q: got %+v, want %s", text, failure, want)
		}
	}
}
