package engine

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"sigs.k8s.io/yaml"
)

// A function that Sprig or this package gains has to be read before it is
// listed in costs: can it take more time or memory than its arguments' size?
func TestEveryFunctionHasOneStatedCost(t *testing.T) {
	funcs, listed := standardFuncs(), map[*function]int{}
	for _, names := range costs {
		eachNamed(funcs, names, func(fn *function) { listed[fn]++ })
	}
	for name, fn := range funcs {
		if listed[fn] != 1 {
			t.Errorf("%s is listed %d times in costs", name, listed[fn])
		}
	}
	guarded := map[*function]bool{}
	for _, guards := range []map[string]guard{textGuards(), listGuards(), cryptoGuards()} {
		for names := range guards {
			eachNamed(funcs, names, func(fn *function) {
				if guarded[fn] {
					t.Errorf("%s has two guards, and would lose one", fn.name)
				}
				guarded[fn] = true
			})
		}
	}
}

func TestPartsDoNotKeepTheirTextInMemory(t *testing.T) {
	whole := strings.Repeat("a,", longText)
	start := reflect.ValueOf(whole).Pointer()
	var parts []string
	e, _ := New(Options{Funcs: map[string]any{"see": func(part string) string {
		parts = append(parts, part)
		return ""
	}}})
	parsed, err := e.Parse("file", `{{ trunc 1 . | see }}{{ splitList "," . | first | see }}{{ (split "," .)._1 | see }}{{ regexFind "a" . | see }}`)
	if err != nil {
		t.Fatal(err)
	}
	var set Set
	set.Add("file", parsed)
	if _, err := e.NewRun(t.Context(), &set, nil).Execute("file", whole); err != nil || len(parts) != 4 {
		t.Fatal(err, parts)
	}
	for i, part := range parts {
		if at := reflect.ValueOf(part).Pointer(); at >= start && at < start+uintptr(len(whole)) {
			t.Errorf("part %d points into the text", i)
		}
	}
}

func TestFromYamlWordsFailuresAsItsLibrary(t *testing.T) {
	e, _ := New(Options{})
	r := e.NewRun(t.Context(), &Set{}, nil)
	for _, text := range []string{"", "~", "text", "1.5", "true", "[1]", "a: 1", "a: b: c", "a: *x", "a: &x [*x", "a: .nan", "~: 1", "a: !!int x", "{{a}}"} {
		object, list := map[string]any{}, []any{}
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			object["Error"] = err.Error()
		}
		if err := yaml.Unmarshal([]byte(text), &list); err != nil {
			list = []any{err.Error()}
		}
		for name, want := range map[string]any{"fromYaml": object, "fromYamlArray": list} {
			if got := e.funcs[name].call(r, []any{text}); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s %q = %v, want %v", name, text, got, want)
			}
		}
	}
}

// extent returns the depth of a tree, and its entries and items.
func extent(tree any) (depth, items int) {
	if rv := reflect.ValueOf(tree); rv.Kind() == reflect.Map || rv.Kind() == reflect.Slice {
		for _, item := range rv.Seq2() {
			d, n := extent(item.Interface())
			depth, items = max(depth, d+1), items+n+1
		}
	}
	return depth, items
}

func FuzzMeasureTOML(f *testing.F) {
	f.Add("a.b = 1.5 # it's\n[c.'d.e']\nf = [[1, {g.h = \"\\\"\"}], '''\n'''', 2]\n[[i.j]]\nk = \"\"\"#\"\"\"\"\"\nl.m.n.o.p.q.r.s.t.u = 1")
	f.Fuzz(func(t *testing.T, text string) {
		bound := measureTOML(text)
		var tree map[string]any
		if bound.depth > 100 || toml.Unmarshal([]byte(text), &tree) != nil {
			return
		}
		// An array of tables adds a level that is not part of any key's path.
		if depth, items := extent(tree); depth > 2*bound.depth || items > bound.items {
			t.Fatalf("%q has depth %d and %d items, beyond %+v", text, depth, items, bound)
		}
	})
}

// FuzzRun checks that any template ends within small limits, with an *Error at worst.
func FuzzRun(f *testing.F) {
	for _, seed := range parserSeeds {
		f.Add(seed)
	}
	f.Add(`{{ range $k, $v := merge .m .m2 }}{{ printf "%s=%v" $k $v | quote }}{{ end }}{{ toYaml .l | fromYamlArray | toJson }}`)
	f.Add(`{{ .Files.Glob "{a,b*}/**[c-e]?" | len }}{{ regexReplaceAll "(t)e" .s "$1" | splitList "" | uniq | join "," }}{{ tpl .s . }}`)
	e, _ := New(Options{Limits: Limits{Size: 1 << 16, Items: 1000, Memory: 1 << 20, Steps: 5000}})
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := e.Parse("file", text)
		if err == nil {
			var set Set
			set.Add("file", parsed)
			data := sampleData()
			data["Files"] = Files{"a/b/cd": nil, "bé/e.": []byte("x\n")}
			_, err = e.NewRun(t.Context(), &set, nil).Execute("file", data)
		}
		if failure, ok := errors.AsType[*Error](err); err != nil && (!ok || len(failure.Frames) == 0) {
			t.Fatalf("%q: %#v", text, err)
		}
	})
}
