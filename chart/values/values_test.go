package values_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/fairlead-sdk/fairlead/chart/values"
)

type tree = map[string]any

var files = fstest.MapFS{
	"base.yaml": {Data: []byte("l: [1, {x: 1}]\ns: text\n")},
	"a.yaml":    {Data: []byte("# first\nimage:\n  tag: a\n  pull: Always\nenv:\n  - name: A\n")},
	"b.yaml":    {Data: []byte("other: 1\n---\nimage:\n  tag: b\n")},
	"note.txt":  {Data: []byte("hello\n")},
}

func asJSON(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

func set(args ...string) values.Flags { return values.Flags{Set: args} }

// The results are those of Helm 4.3.2.
func TestFlags(t *testing.T) {
	base := []string{"base.yaml"}
	for _, c := range []struct {
		flags values.Flags
		want  string
	}{
		{set("a=1,b.c=x,", "b.d="), `{"a":1,"b":{"c":"x","d":""}}`},
		{set(`a\.b=x\,y=z,c=[],d=\{x}`), `{"a.b":"x,y=z","c":"[]","d":"{x}"}`},
		{set("a[2]=x,b[0][1]=y,c[0].d=1,c[0].e=2"), `{"a":[null,null,"x"],"b":[[null,"y"]],"c":[{"d":1,"e":2}]}`},
		{set("a={1,x,null},b={}"), `{"a":[1,"x",null],"b":[""]}`},
		{set("a=-007,b=+5,c=007,d=1.5,e=0,f=TRUE,g=False,h=Null,i=99999999999999999999"),
			`{"a":-7,"b":5,"c":"007","d":"1.5","e":0,"f":true,"g":false,"h":null,"i":"99999999999999999999"}`},
		{values.Flags{Files: base, Set: []string{"l[1].y=2,l[0].z=3"}}, `{"l":[{"z":3},{"x":1,"y":2}],"s":"text"}`},
		{values.Flags{SetString: []string{"a=1,b={null}"}}, `{"a":"1","b":["null"]}`},
		{values.Flags{SetFile: []string{"a=note.txt"}}, `{"a":"hello\n"}`},
		{values.Flags{SetLiteral: []string{`a.b[0]=x,y\z={}`}}, `{"a":{"b":["x,y\\z={}"]}}`},
		{values.Flags{SetJSON: []string{`a={"b":1} ,c=[2],d=`, ` {"a":{"e":2}}`}}, `{"a":{"b":1,"e":2},"c":[2],"d":null}`},
		{values.Flags{
			Files: base, SetJSON: []string{"s=1,a=1"}, Set: []string{"a=2,b=2"}, SetString: []string{"b=3,c=3"},
			SetFile: []string{"c=note.txt,l=note.txt"}, SetLiteral: []string{"l=5"},
		}, `{"a":2,"b":"3","c":"hello\n","l":"5","s":1}`},
	} {
		c.flags.ReadFile = files.ReadFile
		if got, err := c.flags.Values(); err != nil || asJSON(got) != c.want {
			t.Errorf("%+v gave %s, %v; want %s", c.flags, asJSON(got), err, c.want)
		}
	}
}

func TestNumberTypes(t *testing.T) {
	got, err := values.Flags{
		Files: []string{"f"}, Set: []string{"set=1"}, SetJSON: []string{"json=[1,9007199254740993]"},
		ReadFile: func(string) ([]byte, error) { return []byte("file: [1000000, 9007199254740993]"), nil },
	}.Values()
	want := tree{"set": int64(1), "json": []any{1.0, int64(9007199254740993)}, "file": []any{1e6, int64(9007199254740993)}}
	if err != nil || !reflect.DeepEqual(got.Map(), want) {
		t.Errorf("got %#v, %v", got.Map(), err)
	}
}

func TestBadFlags(t *testing.T) {
	for _, c := range []struct {
		flags values.Flags
		want  string
		limit bool
	}{
		{set("a.b"), "--set a.b: the key has no value", false},
		{set("password:hunter2"), "--set password: the key has no value", false},
		{set("password=x,hunter2"), `--set password: what follows the comma`, false},
		{set("a..b=1"), "a name in the key is empty", false},
		{set("a[-1]=1"), "list index", false},
		{set("a[0]b=1"), `"]" must be followed`, false},
		{set("a={hunter2"), "a list must end", false},
		{set("a=hunter2,a.b=1"), `--set a.b: cannot set the key "b"`, false},
		{set("a.b=1,a[0]=1"), "not a list", false},
		{values.Flags{SetJSON: []string{"a=hunter2"}}, "--set-json a: invalid JSON", false},
		{values.Flags{SetJSON: []string{`{"a":1}x`}}, "text follows", false},
		{set("a[65537]=1"), "65536", true},
		{set("a" + strings.Repeat("[65536]", 20) + "=1"), "pad lists", true},
		{set(strings.Repeat("a.", 1000) + "a=1"), "depth", true},
		{values.Flags{SetJSON: []string{"a=" + strings.Repeat("[", 600) + strings.Repeat("]", 600)}}, "depth", true},
		{values.Flags{Set: []string{"a[3]=1"}, Limits: values.Limits{ListIndex: 2}}, "limit of 2", true},
	} {
		_, err := c.flags.Values()
		_, typed := errors.AsType[*values.Error](err)
		_, limit := errors.AsType[*values.LimitError](err)
		if !typed || limit != c.limit || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %.200v, want %q", err, c.want)
		}
	}
	if _, err := (values.Flags{Files: []string{t.TempDir() + "/none"}}).Values(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"":                                        `{}`,
		"# nothing\n---\nnull\n":                  `{}`,
		"\ufeffa: |\r\n  x\r\n\r\nb: yes":         `{"a":"x\n","b":true}`,
		"\xff\xfea\x00:\x00 \x001\x00":            `{"a":1}`,
		"a: {b: 1, c: 2}\n---\na: {b: null}":      `{"a":{"b":null,"c":2}}`,
		"a: 1\n---\nb: 1\n\tc: 2\n":               "f.yaml:4: invalid YAML: found a tab character that violates indentation; indent with spaces, not tabs",
		"a: &a [" + strings.Repeat("{a},", 1<<20): "f.yaml: the number of items in a document exceeds the limit of 1048576",
		"- a\n":                      "f.yaml:1: values must be a map of names to values",
		strings.Repeat("#", 8<<20+1): "f.yaml: the size of a values file, in bytes, exceeds the limit of 8388608",
	} {
		v, err := values.Parse("f.yaml", []byte(text))
		got := asJSON(v)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("Parse(%.40q) = %s, want %s", text, got, want)
		}
	}
}

func TestFrom(t *testing.T) {
	type image struct {
		Tag    string `json:"tag"`
		Digest string `json:"digest,omitempty"`
		Port   uint16 `json:"port"`
	}
	three := 3
	list := []string{"a"}
	v, err := values.From(tree{
		"image": &image{Tag: "v1", Port: 80}, "n": &three, "f": 2.0, "list": list, "none": nil, "empty": tree(nil),
		"ports": map[int]bool{80: true}, "raw": json.RawMessage(`{"a":1.5}`), "at": time.Unix(0, 0).UTC(),
	})
	list[0] = "changed"
	want := tree{
		"image": tree{"tag": "v1", "port": int64(80)}, "n": int64(3), "f": 2.0, "list": []any{"a"}, "none": nil, "empty": tree{},
		"ports": tree{"80": true}, "raw": tree{"a": 1.5}, "at": "1970-01-01T00:00:00Z",
	}
	if err != nil || !reflect.DeepEqual(v.Map(), want) {
		t.Errorf("got %#v, %v", v.Map(), err)
	}
	if v, err := values.From(nil); err != nil || !v.IsZero() {
		t.Errorf("From(nil) = %v, %v", v, err)
	}

	cyclic := tree{}
	cyclic["self"] = []any{cyclic}
	type node struct{ Next *node }
	ring := &node{}
	ring.Next = ring
	var pointer any
	pointer = &pointer
	for i, bad := range []any{cyclic, ring, pointer, []int{1}, "text", tree{"f": func() {}}, tree{"n": math.NaN()}} {
		_, err := values.From(bad)
		_, typed := errors.AsType[*values.Error](err)
		if _, limit := errors.AsType[*values.LimitError](err); !typed || limit != (i < 3) {
			t.Errorf("From(%T) = %v", bad, err)
		}
	}
}

func TestValuesNeverChange(t *testing.T) {
	low, _ := values.Parse("low", []byte("a: {b: 1}\nl: [{x: 1}]"))
	high, _ := set("a.c=2").Values()
	merged := values.Merge(low, high)
	merged.Map()["l"].([]any)[0].(tree)["x"] = 9
	merged.Origins([]string{"a"})[1].Value.(tree)["b"] = 9
	if got := asJSON([]any{low, high, merged}); got != `[{"a":{"b":1},"l":[{"x":1}]},{"a":{"c":2}},{"a":{"b":1,"c":2},"l":[{"x":1}]}]` {
		t.Error(got)
	}
}

func TestOrigins(t *testing.T) {
	flags, err := values.Flags{
		Files: []string{"a.yaml", "b.yaml"}, Set: []string{"image.tag=c,env[0].value=1,other=null"}, ReadFile: files.ReadFile,
	}.Values()
	if err != nil {
		t.Fatal(err)
	}
	program, _ := values.From(tree{"image": tree{"pull": "Never"}})
	v := values.Merge(program, flags)
	for path, want := range map[string]string{
		"image tag":     "--set image.tag=c, b.yaml:4=b, a.yaml:3=a, ",
		"image pull":    "a.yaml:4=Always, values passed by the program=Never, ",
		"env 0 name":    "a.yaml:6=A, ",
		"env [0] value": "--set env[0].value=1, ",
		"env":           "--set env[0].value=[map[value:1]], a.yaml:5=[map[name:A]], ",
		"other":         "--set other=<nil>, b.yaml:1=1, ",
		"nothing":       "",
	} {
		got := ""
		for _, o := range v.Origins(strings.Fields(path)) {
			got += fmt.Sprintf("%s=%v, ", o, o.Value)
		}
		if got != want {
			t.Errorf("Origins(%s) = %s, want %s", path, got, want)
		}
	}
}

func TestExcerptShowsOnlyKeys(t *testing.T) {
	v, _ := values.Parse("f", []byte("a: 1\n---\nkey: |\n  hunter2: x\nusers: # hunter2\n  - hunter2\n  - name: hunter2\nz: 1\n"))
	want := "     3 | key: …\n>    5 | users:\n     6 |   - …\n     7 |   - name: …\n"
	if got := v.Excerpt(v.Origins([]string{"users"})[0]); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func FuzzFlags(f *testing.F) {
	for _, seed := range []string{`a.b[1][0].c={x,1},d\.e=null`, `a={"b":[1]},c=`, `{"l":2}`, "l[1].x=,s[0]=1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		args := []string{arg}
		for _, flags := range []values.Flags{{Set: args}, {SetJSON: args}, {SetFile: args}, {SetLiteral: args}} {
			flags.Files, flags.ReadFile, flags.Limits.ListIndex = []string{"base.yaml"}, files.ReadFile, 100
			v, err := flags.Values()
			if _, typed := errors.AsType[*values.Error](err); err != nil && !typed {
				t.Fatalf("untyped error %v", err)
			}
			for key := range v.Map() {
				if len(v.Origins([]string{key})) == 0 {
					t.Fatalf("%q has no origin", key)
				}
			}
		}
		// Any text, escaped, comes back as it was.
		escaped := strings.NewReplacer(`\`, `\\`, ",", `\,`, "{", `\{`).Replace(arg)
		if v, err := (values.Flags{SetString: []string{"k=" + escaped}}).Values(); err != nil || v.Map()["k"] != arg {
			t.Fatalf("got %v, %v", v.Map(), err)
		}
	})
}
