package merge

import (
	"errors"
	"fmt"
	"slices"
)

// validator checks the shape of an object as far down as merging goes. What
// lies inside a value that is replaced whole is left to the server.
type validator struct {
	input      string
	uniqueKeys bool
}

func (v *validator) fail(reason string) error {
	return &InvalidError{Input: v.input, Reason: reason}
}

// under puts a step before the path of a fault. Paths are built on the way out,
// so that a sound object costs none.
func under(s step, err error) error {
	if fault, ok := errors.AsType[*InvalidError](err); ok {
		fault.Path.steps = slices.Insert(fault.Path.steps, 0, s)
	}
	return err
}

func validate(s *Schema, object map[string]any, input string, uniqueKeys bool) error {
	v := validator{input: input, uniqueKeys: uniqueKeys}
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
		if err := v.value(n.child(name), child); err != nil && (first == nil || name < firstName) {
			first, firstName = under(step{name: name}, err), name
		}
	}
	return first
}

func (v *validator) list(n *node, items []any) (err error) {
	var seen map[string]bool
	if v.uniqueKeys {
		seen = make(map[string]bool, len(items))
	}
	var id []byte
	for i, item := range items {
		switch id = n.appendID(id[:0], item); {
		case len(id) == 0:
			err = v.fail(fmt.Sprintf("the item must be a map with the keys %q", n.keys))
		case seen[string(id)]:
			err = v.fail(listedTwice)
		default:
			err = v.value(n.elem, item)
		}
		if err != nil {
			return under(n.step(item, i), err)
		}
		if seen != nil {
			seen[string(id)] = true
		}
	}
	return nil
}
