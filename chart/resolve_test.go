package chart_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

// spec describes a chart. Its key is its place, such as "" or "a/b".
type spec struct{ deps, values, schema string }

type specs map[string]spec

func (s specs) files() []chart.File {
	var files []chart.File
	for place, c := range s {
		dir, name := "", "top"
		if place != "" {
			dir, name = "charts/"+strings.ReplaceAll(place, "/", "/charts/")+"/", path.Base(place)
		}
		metadata := fmt.Sprintf("apiVersion: v2\nname: %s\nversion: 1.0.0\n", name)
		if c.deps != "" {
			metadata += "dependencies: [" + strings.ReplaceAll(c.deps, "{name:", "{version: 1.x, name:") + "]\n"
		}
		files = append(files,
			chart.File{Name: dir + "Chart.yaml", Data: []byte(metadata)},
			chart.File{Name: dir + "values.yaml", Data: []byte(c.values)},
			chart.File{Name: dir + "templates/dump.yaml", Data: []byte("# {{ .Template.BasePath }} {{ toJson .Values }}\n")})
		if c.schema != "" {
			files = append(files, chart.File{Name: dir + "values.schema.json", Data: []byte(c.schema)})
		}
	}
	return files
}

func (s specs) chart() *chart.Chart { return must(chart.New(s.files(), chart.LoadOptions{})) }

func (s specs) resolve(user string) *chart.Resolved {
	return must(s.chart().Resolve(must(values.Parse("user.yaml", []byte(user)))))
}

func asJSON(v any) string { return string(must(json.Marshal(v))) }

func subchartPaths(r *chart.Resolved) []string {
	var paths []string
	for _, sub := range r.Subcharts {
		paths = append(append(paths, strings.ReplaceAll(sub.Path(), "/charts/", "/")[len("top/"):]), subchartPaths(sub)...)
	}
	return paths
}

// resolveCases are checked against Helm as well: Helm 3, and unless a chart's
// own null is involved, Helm 4.
var resolveCases = []struct {
	name          string
	charts        specs
	user          string
	enabled, want string // want is YAML, and may be left out
	only3         bool
}{
	{
		name: "maps merge and lists are replaced", charts: specs{"": {values: "{m: {a: 1, b: 2}, l: [1, 2], s: {x: 1}}"}},
		user: "{m: {b: 3}, l: [9], s: text}", want: "{m: {a: 1, b: 3}, l: [9], s: text}",
	},
	{
		name: "a user's null removes a default, and otherwise stays", charts: specs{"": {values: "{a: 1, m: {b: 1, c: 1}}"}},
		user: "{a: null, new: null, m: {b: null, new: null}}", want: "{new: null, m: {c: 1, new: null}}",
	},
	{
		name: "a chart's own nulls stay", charts: specs{"": {values: "{a: null, m: {b: null, c: null}}"}}, only3: true,
		user: "m: {c: null}", want: "{a: null, m: {b: null}}",
	},
	{
		name: "nulls reach subcharts at any depth", enabled: "a a/b", only3: true,
		charts: specs{
			"":    {deps: "{name: a}", values: "a: {ids: {user: null}}"},
			"a":   {deps: "{name: b}", values: "{ids: {user: 1, group: 2}, b: {p: 1}}"},
			"a/b": {values: "{p: 2, q: 2, r: 2}"},
		},
		user: "a: {b: {p: null, q: null}}", want: "a: {global: {}, ids: {group: 2}, b: {global: {}, r: 2}}",
	},
	{
		name: "a declared subchart loses its own nulls", enabled: "a", only3: true,
		charts: specs{"": {deps: "{name: a}"}, "a": {values: "m: {k: null}"}},
		want:   "a: {global: {}, m: {}}",
	},
	{
		name: "globals flow down only", enabled: "a b",
		charts: specs{
			"":  {deps: "{name: a}, {name: b}", values: "global: {p: top, m: {x: top}}"},
			"a": {values: "global: {p: a, q: a, m: {x: a, z: a}}"}, "b": {},
		},
		user: "{global: {u: user}, a: {global: {p: user}}}",
		want: "{global: &g {p: top, u: user, m: {x: top}}, a: {global: {p: top, q: a, u: user, m: {x: top, z: a}}}, b: {global: *g}}",
	},
	{
		name: "deep globals are pooled", enabled: "a b",
		charts: specs{"": {deps: "{name: a}, {name: b}"}, "a": {}, "b": {values: "global: {db: {auth: {user: b, name: b}}}"}},
		user:   "global: {db: {auth: {user: u}}}",
		want:   "{global: &g {db: {auth: {user: u, name: b}}}, a: {global: *g}, b: {global: *g}}",
	},
	{
		name: "aliases", enabled: "one a",
		charts: specs{
			"":  {deps: "{name: a, alias: one}, {name: a, alias: two, condition: two.up}, {name: a}", values: "one: {v: 1}"},
			"a": {values: "{v: 0, up: true}"},
		},
		user: "two: {up: false}", want: "{one: {global: {}, v: 1, up: true}, two: {up: false}, a: {global: {}, v: 0, up: true}}",
	},
	{
		name: "the first boolean condition decides, before tags", enabled: "b c e",
		charts: specs{
			"": {
				deps: "{name: a, condition: 'text,none,down,up'}, {name: b, condition: up, tags: [t0]}, {name: c, condition: 'none, down'}," +
					"{name: d, tags: [t0, none]}, {name: e, tags: [t0, t1]}, {name: f, condition: f.enabled}",
				values: "{text: 'true', up: true, down: false, tags: {t0: false, t1: true}}",
			},
			"a": {}, "b": {}, "c": {}, "d": {}, "e": {}, "f": {values: "enabled: false"},
		},
	},
	{
		name: "nested conditions and tags", enabled: "x x/c x/e",
		charts: specs{
			"": {deps: "{name: a, alias: x}", values: "tags: {t1: true}"},
			"a": {
				deps:   "{name: b, condition: b.enabled}, {name: c, condition: c.enabled}, {name: d, tags: [t0]}, {name: e, tags: [t1]}",
				values: "{c: {enabled: false}, tags: {t0: false, t1: false}}",
			},
			"a/b": {values: "enabled: false"}, "a/c": {}, "a/d": {}, "a/e": {},
		},
		user: "x: {c: {enabled: true}}",
	},
	{
		name: "undeclared subcharts are always on", enabled: "a a/b",
		charts: specs{"": {}, "a": {deps: "{name: b, condition: b.enabled}", values: "b: {enabled: false}"}, "a/b": {}},
	},
	{
		name: "an empty list of dependencies lets conditions work below", enabled: "a",
		charts: specs{"": {deps: " "}, "a": {deps: "{name: b, condition: b.enabled}", values: "b: {enabled: false}"}, "a/b": {}},
	},
	{
		name: "a version out of range gets no alias", enabled: "a",
		charts: specs{"": {deps: "{version: 2.x, name: a, alias: x}"}, "a": {}},
	},
	{
		name: "imports bring defaults only, and lose to the parent", enabled: "a a/b",
		charts: specs{
			"":    {deps: "{name: a, import-values: [e, {child: deep, parent: got.it}, {child: s, parent: scalar}]}", values: "got: {it: {k: top}}"},
			"a":   {deps: "{name: b, import-values: [{child: m, parent: deep}]}", values: "{exports: {e: {port: 1}}, s: 1}"},
			"a/b": {values: "m: {k: b, j: b}"},
		},
		user: "a: {exports: {e: {port: 2}}}",
		want: "{port: 1, got: {it: {k: top, j: b}}, a: {global: {}, s: 1, exports: {e: {port: 2}}, deep: &m {k: b, j: b}, b: {global: {}, m: *m}}}",
	},
}

func TestResolve(t *testing.T) {
	for _, c := range resolveCases {
		t.Run(c.name, func(t *testing.T) {
			r := c.charts.resolve(c.user)
			if got := strings.Join(subchartPaths(r), " "); got != c.enabled {
				t.Errorf("enabled: %s, want %s", got, c.enabled)
			}
			if want := asJSON(must(values.Parse("want", []byte(c.want)))); c.want != "" && asJSON(r.Values) != want {
				t.Errorf("values:\n got %s\nwant %s", asJSON(r.Values), want)
			}
		})
	}
}

func TestResolvedMetadataAndDefaults(t *testing.T) {
	files := append(specs{
		"":  {deps: "{name: a, alias: x, import-values: [e]}, {name: b, condition: up}", values: "up: false"},
		"a": {values: "exports: {e: {port: 1}}"}, "b": {values: "k: 1"},
	}.files(), chart.File{Name: "crds/z.yaml"}, chart.File{Name: "crds/README.md"},
		chart.File{Name: "charts/a/crds/sub/a.json"}, chart.File{Name: "charts/b/crds/b.yaml"})
	r := must(must(chart.New(files, chart.LoadOptions{})).Resolve(must(values.From(map[string]int{"port": 2}))))
	for _, c := range [][2]string{
		{asJSON(r.Metadata.Dependencies), `[{"name":"x","version":"1.x","repository":"","enabled":true,"import-values":[{"child":"exports.e","parent":"."}],"alias":"x"}]`},
		{asJSON(r.Chart.Metadata().Dependencies[0]), `{"name":"a","version":"1.x","repository":"","import-values":["e"],"alias":"x"}`},
		{asJSON(r.Defaults()), `{"port":1,"up":false,"x":{"exports":{"e":{"port":1}},"global":{}}}`},
		{asJSON(r.CRDs()), `[{"name":"top/crds/z.yaml","data":""},{"name":"top/charts/x/crds/sub/a.json","data":""}]`},
	} {
		if c[0] != c[1] {
			t.Errorf("got  %s\nwant %s", c[0], c[1])
		}
	}
}

func TestResolvedValuesAreFresh(t *testing.T) {
	c := specs{"": {deps: "{name: a}", values: "global: {m: {k: 1}}"}, "a": {values: "l: [{k: 1}]"}}.chart()
	want := asJSON(must(c.Resolve(values.Values{})).Values)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			r := must(c.Resolve(values.Values{}))
			if got := asJSON(r.Values); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			sub := r.Subcharts[0].Values
			sub["l"].([]any)[0].(map[string]any)["k"] = 2
			sub["global"].(map[string]any)["m"].(map[string]any)["k"] = 2
			if got := asJSON(r.Values); got != `{"a":{"global":{"m":{"k":2}},"l":[{"k":2}]},"global":{"m":{"k":1}}}` {
				t.Errorf("after a subchart's changes its parent sees %s", got)
			}
		})
	}
	wg.Wait()
}

func TestResolveErrors(t *testing.T) {
	_, err := specs{"": {deps: "{name: a}, {name: b, condition: up}", values: "up: false"}, "a": {}}.chart().Resolve(values.Values{})
	if e, ok := errors.AsType[*chart.MissingDependencyError](err); !ok || asJSON(e.Names) != `["b"]` {
		t.Errorf("a missing dependency gave %v", err)
	}
	_, err = specs{"": {deps: "{name: a}"}, "a": {}}.chart().Resolve(must(values.Flags{Set: []string{"a=true"}}.Values()))
	if e, ok := errors.AsType[*values.Error](err); !ok || e.Flag != "--set a" {
		t.Errorf("a scalar for a subchart gave %v", err)
	}
	_, err = specs{"": {deps: "{name: a, import-values: [{child: x}]}"}, "a": {}}.chart().Resolve(values.Values{})
	if e, ok := errors.AsType[*chart.FileError](err); !ok || e.File != "top/Chart.yaml" {
		t.Errorf("a bad import gave %v", err)
	}
}

func TestResolveRefusesMultiplyingCharts(t *testing.T) {
	aliases, imports := specs{}, specs{}
	for place := ""; len(place) < 20; place = path.Join(place, "a") {
		var deps, entries []string
		for i := range 20 {
			deps = append(deps, fmt.Sprintf("{name: a, alias: a%d}", i))
			entries = append(entries, fmt.Sprintf("{child: m, parent: m.k%d}", i))
		}
		aliases[place] = spec{deps: strings.Join(deps, ",")}
		imports[place] = spec{deps: "{name: a, import-values: [" + strings.Join(entries, ",") + "]}", values: "m: {k: v}"}
	}
	for name, s := range map[string]specs{"aliases": aliases, "imports": imports} {
		if _, err := s.chart().Resolve(values.Values{}); !isLimit(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOrigins(t *testing.T) {
	r := specs{
		"":  {deps: "{name: a, alias: x, import-values: [{child: m, parent: got}]}", values: "x:\n  tag: top\nglobal:\n  g: top\n  p: {q: {}}\n"},
		"a": {values: "tag: a\nglobal:\n  g: a\n  p: {q: {deep: a}}\nm:\n  k: a\n"},
	}.resolve("x:\n  tag: user\n  global: {g: user}\n")
	for path, want := range map[string]string{
		"x.tag":           "[user.yaml:2 top/values.yaml:2 top/charts/x/values.yaml:1]",
		"x.global.g":      "[top/values.yaml:4 user.yaml:3 top/charts/x/values.yaml:3]",
		"global.g":        "[top/values.yaml:4]",
		"global.p.q.deep": "[top/charts/x/values.yaml:4]",
		"got.k":           "[top/charts/x/values.yaml:6]",
		"x.none":          "[]",
	} {
		if got := fmt.Sprint(r.Origins(strings.Split(path, "."))); got != want {
			t.Errorf("Origins(%s) = %s, want %s", path, got, want)
		}
	}
	if got := r.Subcharts[0].Origins([]string{"tag"}); len(got) != 3 || got[0].Value != "user" {
		t.Errorf("from the subchart: %v", got)
	}
}
