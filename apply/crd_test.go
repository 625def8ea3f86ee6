package apply_test

import (
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/apply"
)

func TestUpgradeCRD(t *testing.T) {
	field := func(schema string) string { return gadgetCRD("properties: {a: {" + schema + "}}") }
	plain := field("type: string")
	for _, c := range []struct{ live, desired, unsafe string }{
		{plain, field("type: string, description: more, default: x"), ""},
		{plain, gadgetCRD("properties: {a: {type: string}, b: {type: object, required: [c]}}"), ""},
		{plain, gadgetCRD("properties: {b: {type: string}}"), "v1.spec.a is removed"},
		{plain, gadgetCRD("required: [a], properties: {a: {type: string}}"), "required"},
		{plain, field("type: integer"), "type"},
		{plain, field("type: string, pattern: x"), "pattern"},
		{plain, field("type: string, enum: [a]"), "enum"},
		{plain, field("type: string, x-kubernetes-validations: [{rule: 'true'}]"), "validations"},
		{plain, field("x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]"), ""},
		{plain, strings.Replace(plain, "name: v1", "name: v2", 1), "version v1 is removed"},
		{plain, strings.Replace(plain, "served: true", "served: false", 1), "no longer served"},
		{plain, strings.Replace(plain, "Namespaced", "Cluster", 1), "scope"},
		{field("enum: [a]"), field("enum: [b, a]"), ""},
		{field("enum: [a, b]"), field("enum: [a]"), "enum"},
		{field("minimum: 1, maximum: 5"), field("minimum: 0.5, maximum: 6"), ""},
		{field("maximum: 5"), field("maximum: 4.5"), "maximum"},
		{field("x-kubernetes-validations: [{rule: a, message: one}]"), field("x-kubernetes-validations: [{rule: a, message: two}]"), ""},
		{field("items: {properties: {b: {}}}"), field("items: {properties: {}}"), "v1.spec.a[*].b is removed"},
		{field("items: {}"), field("items: {}, x-kubernetes-list-type: atomic"), ""},
		{field("items: {}"), field("items: {}, x-kubernetes-list-type: set"), "list-type"},
		{field("additionalProperties: {type: string}"), field(""), "additionalProperties"},
		{field("x-kubernetes-preserve-unknown-fields: true"), field(""), "preserve-unknown"},
		{field("x-kubernetes-preserve-unknown-fields: true"), field("x-kubernetes-preserve-unknown-fields: true, properties: {b: {type: string}}"), "v1.spec.a.b"},
	} {
		_, unsafe := apply.UpgradeCRD(parseObject(t, c.live), parseObject(t, c.desired))
		if got := strings.Join(unsafe, "; "); !strings.Contains(got, c.unsafe) || c.unsafe == "" && got != "" {
			t.Errorf("from %s\nto %s:\ngot %q, want %q", c.live, c.desired, got, c.unsafe)
		}
	}
	live := parseObject(t, strings.Replace(plain, "scope:", "conversion: {strategy: Webhook, webhook: {clientConfig: {caBundle: injected}}}, scope:", 1))
	desired := parseObject(t, plain)
	if upgraded, _ := apply.UpgradeCRD(live, desired); !strings.Contains(asJSON(upgraded), "injected") || strings.Contains(asJSON(desired), "injected") {
		t.Errorf("the live conversion belongs in a copy: %s", asJSON(upgraded))
	}
}
