package apply

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/crd"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// adaptToMethod deals with what charts written for Helm 3 have, and one method
// or the other cannot send: a list key given twice, and patch directives.
func (t *target) adaptToMethod() {
	if !t.kind.isBuiltIn() {
		return
	}
	if t.method == ServerSide {
		if path, found := merge.Duplicate(t.desired, merge.Options{}); found {
			t.method = ClientSide
			t.warnings = append(t.warnings, fmt.Sprintf("%s is listed twice, so this object is applied client-side", path))
		}
	} else if t.lenient && hasFixedSchema(t.kind.Resource) && hasDirective(t.desired) {
		t.desired = withoutDirectives(t.desired).(map[string]any)
		t.warnings = append(t.warnings, "a patch directive such as $patch is not a field, and is left out")
	}
}

// holdTo drops the fields that a CRD lacks, and makes any other unknown field a
// refusal: the server has yet to learn it.
func (t *target) holdTo(definition *unstructured.Unstructured) {
	var unknown []string
	t.desired, unknown = crd.Prune(definition.Object, t.kind.Version, t.desired)
	for _, field := range unknown {
		t.warnings = append(t.warnings, fmt.Sprintf("unknown field %q", field))
	}
	t.lenient = false
}

// isDirective reports whether a key is an instruction of a strategic merge patch.
func isDirective(key string) bool {
	return key == "$patch" || key == "$retainKeys" || strings.HasPrefix(key, "$setElementOrder/") || strings.HasPrefix(key, "$deleteFromPrimitiveList/")
}

func hasDirective(value any) bool {
	if items, ok := value.([]any); ok {
		return slices.ContainsFunc(items, hasDirective)
	}
	for key, field := range nested.Map(value) {
		if isDirective(key) || hasDirective(field) {
			return true
		}
	}
	return false
}

// withoutDirectives also drops what a directive deletes, and a list item that is
// only a directive.
func withoutDirectives(value any) any {
	deleted := func(value any) bool { return nested.Text(value, "$patch") == "delete" }
	switch value := value.(type) {
	case map[string]any:
		fields := maps.Clone(value)
		for key, field := range value {
			if fields[key] = withoutDirectives(field); isDirective(key) || deleted(field) {
				delete(fields, key)
			}
		}
		return fields
	case []any:
		items := []any{}
		for _, item := range value {
			if rest := withoutDirectives(item); !deleted(item) && isEmptyMap(rest) == isEmptyMap(item) {
				items = append(items, rest)
			}
		}
		return items
	}
	return value
}
