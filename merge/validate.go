package merge

import (
	"errors"
	"fmt"
)

// validator checks the shape of an object as far down as merging goes. What
// lies inside a value that is replaced whole is left to the server.
type validator struct {
	input      string
	uniqueKeys bool
	at         trail
}

func (v *validator) fail(reason string) error {
	return &InvalidError{Input: v.input, Path: v.at.path(), Reason: reason}
}

func validate(s *Schema, object map[string]any, input string, uniqueKeys bool) error {
	v := validator{input: input, uniqueKeys: uniqueKeys, at: make(trail, 0, 12)}
	return v.value(s.root, object)
}

const listedTwice = "the item is listed twice, which server-side apply refuses"

// Duplicate finds a list item whose key an earlier item has too, such as a
// variable that env sets twice. Only a client-side write can store one.
func Duplicate(object map[string]any, opts Options) (path Path, found bool) {
	fault, ok := errors.AsType[*InvalidError](validate(opts.schemaFor(object), object, desiredInput, true))
	if !ok || fault.Reason != listedTwice {
		return Path{}, false
	}
	return fault.Path, true
}

func describe(v any) string {
	switch plain(v).(type) {
	case map[string]any:
		return "a map"
	case []any:
		return "a list"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case int64, float64:
		return "a number"
	}
	return fmt.Sprintf("a Go %T, which is not a JSON type", v)
}

func (v *validator) value(n *node, value any) error {
	if n == nil || n.shape == opaqueShape || value == nil {
		return nil
	}
	switch fields, isMap := value.(map[string]any); {
	case n.isObject() && !isMap:
		return v.fail("expected a map, found " + describe(value))
	case n.isObject() && !n.atomic:
		return v.object(n, fields)
	case n.is(listShape):
		items, ok := value.([]any)
		if !ok {
			return v.fail("expected a list, found " + describe(value))
		}
		if n.associative() {
			return v.list(n, items)
		}
	case !n.isObject() && !isScalar(value):
		return v.fail("expected a single value, found " + describe(value))
	}
	return nil
}

// object reports the fault under the first name in order, so that the same
// input always gives the same error.
func (v *validator) object(n *node, fields map[string]any) (first error) {
	var firstName string
	for name, child := range fields {
		v.at.pushField(name)
		if err := v.value(n.child(name), child); err != nil && (first == nil || name < firstName) {
			first, firstName = err, name
		}
		v.at.pop()
	}
	return first
}

func (v *validator) list(n *node, items []any) (err error) {
	var seen map[string]bool
	if v.uniqueKeys {
		seen = make(map[string]bool, len(items))
	}
	for i := 0; i < len(items) && err == nil; i++ {
		v.at.push(n.step(items[i], i))
		switch id := n.id(items[i]); {
		case id == "":
			err = v.fail(fmt.Sprintf("the item must be a map with the keys %q", n.keys))
		case seen[id]:
			err = v.fail(listedTwice)
		default:
			if seen != nil {
				seen[id] = true
			}
			err = v.value(n.elem, items[i])
		}
		v.at.pop()
	}
	return err
}
