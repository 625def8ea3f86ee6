package engine

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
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

// scansAlike reports whether the scanner takes the text, and fails the test if
// text/template/parse then reads it otherwise.
func scansAlike(t *testing.T, text string) bool {
	e, _ := New(Options{})
	got := scan(text, e.names)
	if got == nil {
		return false
	}
	want, err := e.parseInFull("file", text)
	if err != nil {
		t.Fatalf("the scanner takes %q: %v", text, err)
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

var scanSeeds = []string{
	"a \n{{- /* c */ -}}\n b {{/* }} */}} {{-3}} {{- 1.5 -}} {{ 010 | print 0x1F -1e3 }}{",
	`{{ define "a" -}} {{ $.b.c }}{{ end }}{{ template "a" }} {{ template "a" $x := . }}{{ $x }}`,
	`{{ if(not .a) }}1{{ else if $v := .b }}{{ $v = 2 }}{{ else }}{{ $v }}{{ end }}`,
	`{{ with .a }}{{ else with $b:=now.Year }}{{ $b.c }}{{ end -}}`,
	"{{ range $i, $v := .a }}{{ if $i }}{{ break }}{{ end }}{{ continue }}{{ else }}{{ end }}",
	"{{ (dict \"a\\\"}}\" `b\r\n` nil true).a.b|quote\n| upper ( . ) }}",
}

func TestScannerAgreesWithTheParser(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	pieces := append(strings.Fields("{{ }} {{- -}} - /* */ ( ) | . $ $v , := = \" ` \\ ' 1 .5 a é if else end range with define block break nil {{end}} {{else}}"), " ", "\n", "\x00", "")
	taken := 0
	for i := range 30_000 {
		text := scanSeeds[i%len(scanSeeds)]
		if i%20 == 0 {
			text = "{{$v := 1}}" + g.block(2)
		}
		if i < 100 && !scansAlike(t, text) && i%20 != 0 {
			t.Fatalf("the scanner gave up on %q", text)
		}
		for range 1 + g.IntN(2) {
			at := g.IntN(len(text))
			text = text[:at] + pieces[g.IntN(len(pieces))] + text[min(at+g.IntN(3), len(text)):]
		}
		if scansAlike(t, text) {
			taken++
		}
	}
	if taken < 1500 {
		t.Errorf("the scanner took only %d of the altered texts", taken)
	}
}

func FuzzScanner(f *testing.F) {
	for _, seed := range scanSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { scansAlike(t, text) })
}

func TestCorpusScansAlike(t *testing.T) {
	archives := testcorpus.Archives(t)
	taken := map[string]bool{}
	left := 0
	for _, archive := range archives {
		c, err := chart.LoadPath(archive, chart.LoadOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range c.AllFiles() {
			if _, seen := taken[string(f.Data)]; !seen && strings.Contains(f.Name, "templates/") {
				if taken[string(f.Data)] = scansAlike(t, string(f.Data)); !taken[string(f.Data)] {
					t.Logf("left to the parser: %s in %s", f.Name, filepath.Base(archive))
					left++
				}
			}
		}
	}
	if left > len(taken)/50 {
		t.Errorf("the scanner gave up on %d of %d templates", left, len(taken))
	}
}
