package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// checkShape compares a tree with a type of the table. unknown is the severity
// of a field that the type lacks.
func (o *object) checkShape(shape string, tree any, field string, unknown Severity) {
	if tree == nil || shape == "any" || len(o.flaws) >= maxPerObject {
		return
	}
	if want, got := wanted(shape), typeOf(tree); want != got && (shape != "amount" || !isAmount(tree)) {
		f := Finding{Severity: Error, Rule: RuleFieldType, Field: field, Message: fmt.Sprintf("field %s must be %s, not %s", field, want, got)}
		if shape == "string" && got != "a map" && got != "a list" {
			f.Message += ": put it in quotes"
		}
		o.add(flaw{Finding: f, onKey: got == "a map" || got == "a list"})
		return
	}
	switch tree := tree.(type) {
	case []any:
		for i, item := range tree {
			o.checkShape(shape[len("[]"):], item, fmt.Sprintf("%s[%d]", field, i), unknown)
		}
	case map[string]any:
		element, isMap := strings.CutPrefix(shape, "{}")
		fields := kinds.Builtins().Structs[shape]
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			child := joinField(field, key)
			if isMap {
				before := len(o.flaws)
				o.checkShape(element, tree[key], child, unknown)
				if len(o.flaws) > before && o.flaws[before].Field == child {
					o.flaws[before].key, o.flaws[before].isEntry = key, true
				}
			} else if known, ok := fields[key]; ok {
				o.checkShape(known, tree[key], child, unknown)
			} else {
				f := Finding{Severity: unknown, Rule: RuleUnknownField, Field: child, Message: "unknown field " + child}
				o.add(flaw{Finding: f.suggesting(nearest(key, slices.Collect(maps.Keys(fields)))), key: key, onKey: true})
			}
		}
	}
}

func wanted(shape string) string {
	switch {
	case shape == "string":
		return "a string"
	case shape == "bool":
		return "a boolean"
	case shape == "int":
		return "a whole number"
	case shape == "amount":
		return "a number or a string"
	case strings.HasPrefix(shape, "[]"):
		return "a list"
	}
	return "a map"
}

func typeOf(tree any) string {
	switch tree.(type) {
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case int64:
		return "a whole number"
	case []any:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return "a fraction"
}

func isAmount(tree any) bool {
	switch tree.(type) {
	case string, int64, float64:
		return true
	}
	return false
}

// joinField extends a path in the form that Result.Explain takes.
func joinField(parent, key string) string {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }
	switch {
	case key == "" || strings.ContainsFunc(key, odd):
		return fmt.Sprintf("%s[%q]", parent, key)
	case parent == "":
		return key
	}
	return parent + "." + key
}
