package render

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

type corpusCase struct {
	name  string
	chart *chart.Chart
	input Input
}

// corpus returns the cases that render, or only each chart's first that
// generates no password, key or time.
func corpus(t testing.TB, onePerChart bool) []corpusCase {
	dir := testcorpus.Dir(t)
	reader := csv.NewReader(strings.NewReader(string(must(os.ReadFile(filepath.Join(dir, "cases.tsv"))))))
	reader.Comma = '\t'
	var cases []corpusCase
	charts := map[string]*chart.Chart{}
	for _, row := range must(reader.ReadAll())[1:] {
		name, stable := row[0], row[3] == "yes"
		if row[2] != "ok" || onePerChart && (!stable || charts[name] != nil) {
			continue
		}
		if charts[name] == nil {
			charts[name] = must(chart.LoadPath(filepath.Join(dir, "charts", name+".tgz"), chart.LoadOptions{}))
		}
		var flags values.Flags
		for file := range strings.SplitSeq(row[1], ",") {
			if file != "-" {
				flags.Files = append(flags.Files, filepath.Join(dir, file))
			}
		}
		in := Input{Name: "rel", Namespace: "ns", Values: must(flags.Values()), Capabilities: Capabilities{KubeVersion: "1.34.3"}}
		cases = append(cases, corpusCase{name + " " + row[1], charts[name], in})
	}
	return cases
}

func TestCorpusEveryLineMapsToATemplateLine(t *testing.T) {
	lines := 0
	for _, c := range corpus(t, false) {
		r := must(Chart(c.chart, ChartOptions{}).Render(t.Context(), c.input)).rendering
		traced := must(r.trace(t.Context()))
		for file, output := range r.outputs {
			if !traced.matches(file) || traced.failures[file] != nil {
				t.Errorf("%s: the traced run of %s differs: %v", c.name, file, traced.failures[file])
				continue
			}
			start := 0
			for line := range strings.Lines(output) {
				if text := strings.TrimSpace(line); text != "" {
					at := start + strings.Index(line, text)
					frames := traced.run.SourceMap(file).Origin(at, at+len(text)).Frames
					if lines++; len(frames) == 0 || frames[len(frames)-1].File != file {
						t.Fatalf("%s: %s: line %q has the frames %v", c.name, file, line, frames)
					}
				}
				start += len(line)
			}
		}
	}
	t.Logf("%d lines", lines)
}

// leaves calls visit for each scalar below tree, with its keys.
func leaves(tree any, path []string, visit func(path []string, v any)) {
	switch c := tree.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(c)) {
			leaves(c[key], append(slices.Clip(path), key), visit)
		}
	case []any:
		for i, item := range c {
			leaves(item, append(slices.Clip(path), "["+strconv.Itoa(i)+"]"), visit)
		}
	default:
		visit(path, tree)
	}
}

func fieldName(path []string) string {
	var b strings.Builder
	for _, key := range path {
		if !strings.HasPrefix(key, "[") {
			key = fmt.Sprintf("[%q]", key)
		}
		b.WriteString(key)
	}
	return b.String()
}

// fieldsOf returns the scalars of a result by object and field. Objects go by
// their position, as a value may be part of a name.
func fieldsOf(r *Result) map[[2]string]any {
	fields := map[[2]string]any{}
	for i, o := range r.Objects {
		leaves(o.Object, nil, func(path []string, v any) { fields[[2]string{strconv.Itoa(i), fieldName(path)}] = v })
	}
	return fields
}

// withValue returns a layer that sets one value of tree, and leaves the rest.
func withValue(tree any, path []string, v any) any {
	if len(path) == 0 {
		return v
	}
	list, isList := tree.([]any)
	if !isList {
		return map[string]any{path[0]: withValue(nested.Value(tree, path[0]), path[1:], v)}
	}
	list = yamltree.Copy(list).([]any)
	i := must(strconv.Atoi(strings.Trim(path[0], "[]")))
	var lay func(base, layer any) any
	lay = func(base, layer any) any {
		m, ok := base.(map[string]any)
		if entries, isMap := layer.(map[string]any); ok && isMap {
			for key, item := range entries {
				m[key] = lay(m[key], item)
			}
			return m
		}
		return layer
	}
	list[i] = lay(list[i], withValue(list[i], path[1:], v))
	return list
}

// TestCorpusFieldsNameTheRightValue finds out which fields a value feeds by
// changing it and rendering again, without help from the trace. The field's
// explanation is right if it lists that value, and wrong if it lists a value
// whose change leaves the field as it was.
func TestCorpusFieldsNameTheRightValue(t *testing.T) {
	const sample = 500
	cases := corpus(t, true)
	random := rand.New(rand.NewPCG(5, 500))
	var total, right, asCondition, wrong int
	for round := 0; total < sample; round++ {
		c := cases[round%len(cases)]
		source := Chart(c.chart, ChartOptions{SkipSchema: true})
		base := must(source.Render(t.Context(), c.input))
		before, tree := fieldsOf(base), must(c.chart.Resolve(c.input.Values)).Values
		// changed returns the fields that differ, unless the objects' shape does.
		changed := func(path []string, v any) (fields [][2]string, ok bool) {
			switch old := v.(type) {
			case string:
				if v = "x" + old; len(old) > 0 && old[0] >= '0' && old[0] <= '9' {
					v = "1" + old
				}
			case float64:
				v = old + 1
			case bool:
				v = !old
			default:
				return nil, false
			}
			in := c.input
			in.Values = values.Merge(in.Values, must(values.From(withValue(tree, path, v))))
			r, err := source.Render(t.Context(), in)
			if err != nil || len(r.Objects) != len(base.Objects) {
				return nil, false
			}
			after := fieldsOf(r)
			for field, old := range before {
				if now, ok := after[field]; !ok {
					return nil, false
				} else if now != old {
					fields = append(fields, field)
				}
			}
			slices.SortFunc(fields, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
			return fields, len(after) == len(before)
		}
		current := map[string]any{}
		var paths [][]string
		leaves(tree, nil, func(path []string, v any) {
			if current[fieldName(path)] = v; v != nil && v != "" {
				paths = append(paths, path)
			}
		})
		for found, tries := 0, 0; found < 9 && tries < 60 && len(paths) > 0 && total < sample; tries++ {
			path := paths[random.IntN(len(paths))]
			fields, ok := changed(path, current[fieldName(path)])
			if !ok || len(fields) == 0 {
				continue
			}
			found, total = found+1, total+1
			field := fields[random.IntN(len(fields))]
			e := must(base.Explain(t.Context(), base.Objects[must(strconv.Atoi(field[0]))], field[1]))
			if isIt := func(v Value) bool { return slices.Equal(v.Path, path) }; slices.ContainsFunc(e.Values, isIt) {
				right++
			} else if slices.ContainsFunc(e.Conditions, isIt) {
				right, asCondition = right+1, asCondition+1
			} else {
				t.Logf("%s: %s is missing from\n%.1500s", c.name, valuepath.Format(path), e)
			}
			for _, v := range e.Values[:min(len(e.Values), 4)] { // a checksum has hundreds
				if v.Path == nil || slices.Equal(v.Path, path) {
					continue
				}
				if fields, ok := changed(v.Path, current[fieldName(v.Path)]); ok && !slices.Contains(fields, field) {
					t.Logf("%s: %s has no effect on\n%.1500s", c.name, v.Name, e)
					wrong++
					break
				}
			}
		}
	}
	t.Logf("of %d fields, %d name the right value (%d as a condition) and %d a wrong one", total, right, asCondition, wrong)
	if right < total*95/100 || wrong > total*2/100 {
		t.Error("want at least 95% right and at most 2% wrong")
	}
}

// benchmarkRender times the cases together: from an archive, from a loaded
// chart, again with other values, and the run with a trace that Explain adds.
func benchmarkRender(b *testing.B, cases []corpusCase) {
	sources := make([]Source, len(cases))
	for i, c := range cases {
		sources[i] = Chart(c.chart, ChartOptions{})
		must(sources[i].Render(b.Context(), c.input))
	}
	turn := 0
	again := func(i int) *Result {
		turn++
		in := cases[i].input
		in.Values = values.Merge(in.Values, set(fmt.Sprint("nameOverride=app", turn)).Values)
		return must(sources[i].Render(b.Context(), in))
	}
	each := func(name string, fn func(i int)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				for i := range cases {
					fn(i)
				}
			}
		})
	}
	archives := make([]bytes.Buffer, len(cases))
	for i, c := range cases {
		if err := c.chart.WriteArchive(&archives[i]); err != nil {
			b.Fatal(err)
		}
	}
	each("archive", func(i int) {
		c := must(chart.LoadArchive(bytes.NewReader(archives[i].Bytes()), chart.LoadOptions{}))
		must(Chart(c, ChartOptions{}).Render(b.Context(), cases[i].input))
	})
	each("first", func(i int) { must(Chart(cases[i].chart, ChartOptions{}).Render(b.Context(), cases[i].input)) })
	each("again", func(i int) { again(i) })
	results := make([]*Result, len(cases))
	for i := range cases {
		results[i] = again(i)
	}
	each("traced", func(i int) {
		must(results[i].rendering.trace(b.Context()))
		results[i].rendering.traced = nil
	})
}

func BenchmarkCorpus(b *testing.B) { benchmarkRender(b, corpus(b, true)) }

func BenchmarkStarter(b *testing.B) {
	benchmarkRender(b, []corpusCase{{chart: must(chart.Starter("web"))}})
}

func TestCorpusOutputLoadsAsPlainManifests(t *testing.T) {
	trees := func(r *Result) (found []map[string]any) {
		for _, p := range r.places {
			found = append(found, p.Unstructured.Object)
		}
		return found
	}
	for _, c := range corpus(t, false) {
		r := must(Chart(c.chart, ChartOptions{}).Render(t.Context(), c.input))
		if len(r.places) == 0 {
			continue
		}
		var output strings.Builder
		if err := r.Write(&output, WriteOptions{}); err != nil {
			t.Fatal(err)
		}
		plain, err := must(ReadManifests("output.yaml", strings.NewReader(output.String()), ManifestOptions{})).Render(t.Context(), Input{Namespace: "ns"})
		if err != nil || !reflect.DeepEqual(trees(plain), trees(r)) {
			t.Errorf("%s: other objects, or %v", c.name, err)
		}
	}
}

func TestCorpusPostRenderersKeepSourcesAndFindImages(t *testing.T) {
	withoutSources := replacing("---\n"+sourceComment, "---\n# was ")
	images := 0
	for _, c := range corpus(t, true) {
		source := Chart(c.chart, ChartOptions{})
		c.input.Draws = new(Draws)
		want := must(source.Render(t.Context(), c.input))
		source = PostRender(source, withoutSources)
		if got := must(source.Render(t.Context(), c.input)); sourcesOf(got) != sourcesOf(want) || !reflect.DeepEqual(fieldsOf(got), fieldsOf(want)) {
			t.Errorf("%s: a post-renderer that changes only comments changes the objects or their sources", c.name)
		}
		moved := must(PostRender(source, MoveImages(map[string]string{"*": "mirror.test"})).Render(t.Context(), c.input))
		for _, image := range must(moved.Images(t.Context())) {
			if images++; image.Line == 0 || !strings.HasPrefix(image.Name, "mirror.test/") {
				t.Errorf("%s: %+v", c.name, image)
			}
		}
		for field, value := range fieldsOf(moved) {
			if text, _ := value.(string); strings.HasSuffix(field[1], "image") && text != "" && !strings.HasPrefix(text, "mirror.test/") {
				t.Logf("%s: %s is not moved: %s", c.name, field, text)
			}
		}
	}
	if images == 0 {
		t.Error("no image was found")
	}
	t.Logf("%d images", images)
}
