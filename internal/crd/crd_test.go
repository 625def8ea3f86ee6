package crd

import (
	"cmp"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	tree, err := yamltree.Decode([]byte(text), yamltree.Integers)
	if err != nil {
		t.Fatal(err)
	}
	return tree.(map[string]any)
}

func withField(schema string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {}, status: {storedVersions: [v1]},
  spec: {versions: [{name: v1, served: true, schema: {openAPIV3Schema: {type: object, properties: {a: {` + schema + `}}}}}]}}`
}

func TestLost(t *testing.T) {
	const open = "type: object, x-kubernetes-preserve-unknown-fields: true"
	for _, c := range [][4]string{ // live, desired, stored value, lost
		{"type: integer", "type: integer, minimum: 5", "1", ""},
		{"type: integer", "type: number", "1", ""},
		{"type: string", "x-kubernetes-int-or-string: true", "a", ""},
		{"type: string", "type: object", "a", "a"},
		{"properties: {b: {}, c: {}}", "properties: {b: {}}", "{b: 1}", ""},
		{"properties: {b: {}, c: {}}", "properties: {b: {}}", "{c: 1}", "a.c"},
		{"properties: {b: {default: 1}}", "type: object", "{b: 1}", ""},
		{"properties: {b: {default: 1}}", "type: object", "{b: 2}", "a.b"},
		{"properties: {b: {}}", open, "{b: 1}", ""},
		{"items: {properties: {b: {}}}", "items: {type: object}", "[{}, {b: 1}, {b: 2}]", "a[*].b"},
		{"additionalProperties: {type: string}", "type: object", "{key: a}", "a.key"},
		{open, "type: object", "{any: 1}", "a.any"},
		{open, open + ", properties: {b: {type: string}}", "{b: [1]}", "a.b"},
	} {
		live, desired := parse(t, withField(c[0])), parse(t, withField(c[1]))
		var lost []string
		for _, version := range Narrowed(live, desired) {
			lost = Lost(live, desired, version, parse(t, "{kind: K, metadata: {name: n}, a: "+c[2]+"}"))
		}
		if got := strings.Join(lost, " "); got != c[3] {
			t.Errorf("from %s to %s, %s loses %q, want %q", c[0], c[1], c[2], got, c[3])
		}
	}
}

func TestWhichIsNewer(t *testing.T) {
	one, two := withField("properties: {b: {}}"), withField("properties: {b: {}, c: {}}")
	stating := func(crd, annotations string) string {
		return strings.Replace(crd, "metadata: {}", "metadata: {annotations: {"+annotations+"}}", 1)
	}
	for _, c := range []struct {
		live, desired string
		want          int
	}{
		{one, two, 1},
		{one, withField("properties: {b: {default: 1}}"), 0},
		{two, strings.Replace(one, "name: v1,", "name: v2alpha1,", 1), -1},
		{two, strings.Replace(one, "name: v1,", "name: v2,", 1), 1},
		{stating(two, "example.com/version: 0.9.0"), stating(one, "example.com/version: v0.10.0"), 1},
		{stating(one, "example.com/version: abc"), stating(one, "example.com/version: def"), 0},
		{stating(one, generatorVersion+": v0.2.0"), stating(two, generatorVersion+": v0.1.0"), 1},
		{stating(one, generatorVersion+": v0.1.0"), stating(one, generatorVersion+": v0.2.0"), 1},
	} {
		order := func(live, desired string) int {
			return cmp.Compare(cmp.Or(CompareStated(parse(t, live), parse(t, desired)), CompareContent(parse(t, live), parse(t, desired))), 0)
		}
		if got, back := order(c.live, c.desired), order(c.desired, c.live); got != c.want || back != -c.want {
			t.Errorf("from %s\nto %s: got %d and back %d, want %d", c.live, c.desired, got, back, c.want)
		}
	}
	if got := DroppedStoredVersions(parse(t, one), parse(t, strings.Replace(one, "name: v1,", "name: v2,", 1))); len(got) != 1 {
		t.Errorf("dropped versions: %v", got)
	}
}
