package merge

import (
	"strings"
	"testing"
)

// TestTablesAreWhole catches a misspelt type or field in the written tables.
func TestTablesAreWhole(t *testing.T) {
	c := newCatalog()
	for name, expression := range c.lines {
		if strings.Contains(name, "/") {
			c.node(expression)
		}
	}
	fields := map[string]bool{}
	for name, n := range c.structs {
		if n.shape != structShape {
			continue
		}
		if _, ok := c.lines[name]; !ok {
			t.Errorf("the struct %s is used but not described", name)
		}
		parts := strings.Split(name, ".")
		for field := range n.fields {
			fields[parts[0]+"."+parts[2]] = true
			fields[parts[0]+"."+parts[2]+"."+field] = true
		}
	}
	for name, r := range structRules() {
		if !fields[name] {
			t.Errorf("there are rules for %s, but no such struct", name)
		}
		for field := range r.defaults {
			shared := strings.HasPrefix(name, "admissionregistration.")
			if !fields[name+"."+field] && !shared {
				t.Errorf("there is a default for %s.%s, but no such field", name, field)
			}
		}
	}
	if !IsBuiltin("apiregistration.k8s.io/v1", "APIService") || IsBuiltin("gateway.networking.k8s.io/v1", "Gateway") {
		t.Error("IsBuiltin is wrong")
	}
}

func TestBadSchemas(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:               "it is empty",
		`{type: string}`:   "not an object",
		`{properties: []}`: "not a map",
		`{properties: {a: {type: array, x-kubernetes-list-type: map}}}`: "a: a list of type map needs",
		`{properties: {a: {type: array, x-kubernetes-list-type: bag}}}`: "not atomic, set or map",
		`{properties: {a: {$ref: nowhere}}}`:                            "cannot be resolved",
	} {
		_, err := newSchema(parse(t, text))
		wantInvalid(t, err, want)
	}
	_, err := SchemaFromCRD(load(t, "widgets.yaml")[0], "v2")
	wantInvalid(t, err, `no version "v2"`)
	_, err = SchemaFromOpenAPI(nil, "example.com/v1", "Widget")
	wantInvalid(t, err, "does not describe")
}

func TestRecursiveOpenAPI(t *testing.T) {
	schema, err := SchemaFromOpenAPI(parse(t, `
components:
  schemas:
    Widget:
      type: object
      x-kubernetes-group-version-kind: [{group: example.com, version: v1, kind: Widget}]
      properties: {spec: {allOf: [{$ref: "#/components/schemas/Tree"}]}}
    Tree:
      type: object
      properties:
        kids: {type: array, x-kubernetes-patch-strategy: merge, x-kubernetes-patch-merge-key: id, items: {$ref: "#/components/schemas/Tree"}}
`), "example.com/v1", "Widget")
	check(t, err)
	runStories(t, ThreeWay, Options{Schema: schema}, []story{
		{"nested", inWidget, ``, `kids: [{id: a, kids: [{id: b}]}]`, `kids: [{id: a, kids: [{id: c}]}]`, `kids: [{id: a, kids: [{id: c}, {id: b}]}]`},
	})
}
