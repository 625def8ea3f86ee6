package merge

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

type object = map[string]any

func parse(t testing.TB, text string) (out object) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	check(t, err)
	check(t, utiljson.Unmarshal(data, &out))
	return out
}

func parseAll(t testing.TB, stream string) (out []object) {
	t.Helper()
	decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(stream))
	for {
		var o object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return out
		}
		check(t, err)
		if o != nil {
			out = append(out, parse(t, show(o)))
		}
	}
}

func load(t testing.TB, name string) []object {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	check(t, err)
	return parseAll(t, string(data))
}

func widgetSchema(t testing.TB) *Schema {
	t.Helper()
	s, err := SchemaFromCRD(load(t, "widgets.yaml")[0], "v1")
	check(t, err)
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func show(v any) string     { return string(appendJSON(nil, v)) }
func clone(o object) object { return asMap(deepCopy(o)) }

func kindAndName(o object) string {
	return fmt.Sprint(o["kind"], " ", asMap(o["metadata"])["name"])
}

func mustPath(t testing.TB, text string) Path {
	t.Helper()
	p, err := ParsePath(text)
	check(t, err)
	return p
}

func changeLines(changes []Change) (lines []string) {
	for _, c := range changes {
		lines = append(lines, fmt.Sprint(c.Kind, " ", c.Path, " ", show(c.Before), " ", show(c.After)))
	}
	return lines
}

func wantLines(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func wantInvalid(t testing.TB, err error, text string) {
	t.Helper()
	if _, ok := errors.AsType[*InvalidError](err); !ok || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want an InvalidError with %q", err, text)
	}
}

// Wrappers that put a fragment of YAML in its place in an object.
const (
	inConfigMap  = `{apiVersion: v1, kind: ConfigMap, %s}`
	inSecret     = `{apiVersion: v1, kind: Secret, %s}`
	inService    = `{apiVersion: v1, kind: Service, spec: {%s}}`
	inWidget     = `{apiVersion: example.com/v1, kind: Widget, spec: {%s}}`
	inDeployment = `{apiVersion: apps/v1, kind: Deployment, spec: {%s}}`
	inPod        = `{apiVersion: v1, kind: Pod, spec: {%s}}`
	inContainer  = `{apiVersion: v1, kind: Pod, spec: {containers: [{name: web, %s}]}}`
)

func wrap(t testing.TB, wrapper, fragment string) object {
	t.Helper()
	return parse(t, fmt.Sprintf(wrapper, fragment))
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// places lists every field and item below v, by position.
func places(v any, at trail) (out []Path) {
	for _, name := range sortedKeys(asMap(v)) {
		at.pushField(name)
		out = append(append(out, at.path()), places(asMap(v)[name], at)...)
		at.pop()
	}
	for i, item := range asList(v) {
		at.push(step{kind: indexStep, index: i})
		out = append(append(out, at.path()), places(item, at)...)
		at.pop()
	}
	return out
}

// mutate makes one random edit, with a liking for edits that look like none.
func mutate(r *rand.Rand, o object) object {
	content := schemaless().ownable(o, nil)
	delete(content, "status")
	if len(content) == 0 {
		o, _ = FieldPath("metadata", "labels", "added").Set(o, "x")
		return o
	}
	at := pick(r, places(content, nil)...)
	value, _ := at.Get(o)
	if at.String() == "metadata" {
		return o
	}
	switch r.IntN(6) {
	case 0:
		return at.Remove(o)
	case 1:
		value = nil
	default:
		value = variant(r, value)
	}
	out, _ := at.Set(o, value)
	return out
}

func variant(r *rand.Rand, value any) any {
	switch v := value.(type) {
	case bool:
		return !v
	case int64:
		return pick[any](r, int64(0), int64(1), v+1)
	case string:
		return pick(r, "", v+"0", strings.TrimSuffix(v, "0"), "1", "1000m", "1Gi", "1073741824", "UDP", "TCP", "Always", "Block", "Cluster", "eA==")
	case []any:
		if len(v) == 0 {
			return pick(r, []any{"x"}, []any{object{"name": "x"}})
		}
		reversed := slices.Clone(v)
		slices.Reverse(reversed)
		extra := deepCopy(v[0])
		if fields := asMap(extra); fields != nil && r.IntN(3) > 0 {
			fields["name"] = "extra"
		}
		return pick(r, []any{}, reversed, append(slices.Clone(v), extra), append([]any{extra}, v...))
	case object:
		more := shallowCopy(v)
		more[pick(r, "extra", "optional", "protocol", "weight", "scope", "readOnly")] = pick[any](r, "UDP", false, true, int64(2), nil)
		return pick(r, object{}, more, more)
	}
	return pick[any](r, "x", int64(3), object{}, object{"extra": "x"}, []any{}, []any{object{"name": "x"}})
}
