package chart

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
)

// comparePrecheck fails if the precheck proves what the full validator refuses.
// It tells whether the precheck proved it, and whether the validator accepts.
func comparePrecheck(t *testing.T, schema string, trees ...any) (proved, valid int) {
	t.Helper()
	c := &content{opts: LoadOptions{}.withDefaults(), files: []File{{Name: schemaFile, Data: []byte(schema)}}}
	full, err := c.compileSchema(t.Context(), SchemaOptions{})
	if c.schemaRules() != nil && err != nil {
		t.Fatalf("the precheck takes the schema %.3000s, but: %v", schema, err)
	}
	for _, tree := range trees {
		accepted := err == nil && full.Validate(tree) == nil
		if accepted {
			valid++
		}
		if c.schemaRules().proves(tree) {
			if proved++; !accepted {
				t.Fatalf("the precheck wrongly proves that %#v meets %.3000s", tree, schema)
			}
		}
	}
	return proved, valid
}

func randomValue(r *rand.Rand, depth int) any {
	switch r.IntN(2 + 2*min(depth, 1)) {
	case 2:
		return []any{randomValue(r, depth-1), randomValue(r, depth-1)}[:r.IntN(3)]
	case 3:
		entries := map[string]any{}
		for range r.IntN(3) {
			entries[[]string{"a", "b", "ab"}[r.IntN(3)]] = randomValue(r, depth-1)
		}
		return entries
	}
	return []any{nil, true, false, "", "a", "éé", "(", 0.0, 1.0, 1.5, int64(1), int64(2), -1.0}[r.IntN(13)]
}

// randomSchema gives a keyword a wrong kind of value one time in twenty.
func randomSchema(r *rand.Rand, depth int) any {
	if depth == 0 || r.IntN(10) == 0 {
		return r.IntN(4) > 0
	}
	pick := func(words string) string { all := strings.Fields(words); return all[r.IntN(len(all))] }
	const types = "null boolean string array object number integer"
	schema := map[string]any{}
	for range 1 + r.IntN(3) {
		var name string
		var value any
		switch r.IntN(12) {
		case 0:
			name, value = "type", []any{pick(types), []any{pick(types), pick(types)}}[r.IntN(2)]
		case 1:
			name, value = pick("required enum examples"), []any{pick("a b"), pick("ab b")}[:r.IntN(3)]
		case 2:
			name, value = pick("const default enum nullable"), randomValue(r, 1)
		case 3, 4:
			name, value = pick("minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems minProperties maxProperties"), r.IntN(3)
		case 5:
			name, value = pick("pattern format title"), pick("^a b$ email")
		case 6, 7:
			name, value = pick("properties patternProperties definitions $defs"), map[string]any{pick("a b"): randomSchema(r, depth-1)}
		case 8, 9:
			name, value = pick("additionalProperties items not uniqueItems if if then else"), randomSchema(r, depth-1)
		case 10:
			name, value = pick("allOf anyOf oneOf"), []any{randomSchema(r, depth-1), randomSchema(r, depth-1)}
		default:
			name, value = "$ref", "#/definitions/a"
		}
		if r.IntN(20) == 0 {
			value = randomValue(r, 1)
		}
		schema[name] = value
	}
	return schema
}

func TestPrecheckAgreesWithValidator(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(3, 4))
	proved, valid := 0, 0
	for range 800 {
		schema := map[string]any{"allOf": []any{randomSchema(r, 3)}, "definitions": map[string]any{"a": randomSchema(r, 2)}}
		if r.IntN(2) == 0 {
			schema["$schema"] = "http://json-schema.org/draft-07/schema#"
		}
		text, _ := json.Marshal(schema)
		trees := make([]any, 20)
		for i := range trees {
			trees[i] = randomValue(r, 2)
		}
		p, v := comparePrecheck(t, string(text), trees...)
		proved, valid = proved+p, valid+v
	}
	if proved < valid/2 {
		t.Errorf("the precheck proved only %d of %d valid values", proved, valid)
	}
}

func FuzzPrecheck(f *testing.F) {
	f.Add(`{"$id":"https://example.test/s.json","required":["a"],"properties":{"a":{"type":["integer"],"minimum":1,"enum":[1,2]}}}`, "a: 1")
	f.Add(`{"$schema":"http://json-schema.org/draft-07/schema#","definitions":{"d":{"not":{"$ref":"#/definitions/d"}}},"items":{"$ref":"#/definitions/d"}}`, "a: [x]")
	f.Fuzz(func(t *testing.T, schema, document string) {
		if v, err := values.Parse("", []byte(document)); err == nil {
			comparePrecheck(t, schema, v.Map(), v.Map()["a"])
		}
	})
}

func TestPrecheckOnCorpus(t *testing.T) {
	t.Parallel()
	names := testcorpus.Archives(t)
	proved, valid := 0, 0
	for _, name := range names {
		c, err := LoadPath(name, LoadOptions{})
		if err != nil {
			t.Fatal(err)
		}
		root, err := c.Resolve(values.Values{})
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range root.withSchemas(nil) {
			p, v := comparePrecheck(t, string(r.Chart.Schema()), r.final)
			if proved, valid = proved+p, valid+v; p < v {
				t.Logf("%s needs the full validator", r.Path())
			}
		}
	}
	if proved < valid/2 {
		t.Errorf("the precheck proved only %d of %d", proved, valid)
	}
}
