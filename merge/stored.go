package merge

import (
	"encoding/base64"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// stored gives what the server would keep if want replaced have: quantities in
// canonical form, zero values left out, and the defaults that have shows. The
// result equals have only if the write would change nothing. It may share
// memory with both arguments.
func stored(n *node, want, have any) any {
	if n == nil {
		return want
	}
	if want == nil && n.compiled {
		want = zeroValue(n)
	}
	switch want := want.(type) {
	case map[string]any:
		if n.isObject() {
			return storedObject(n, want, asMap(have))
		}
	case []any:
		if n.is(listShape) {
			return storedList(n, want, asList(have))
		}
	}
	switch n.shape {
	case quantityShape, amountShape:
		if !equal(want, have) {
			return canonicalQuantity(want, n.shape == amountShape)
		}
	case bytesShape:
		if text, ok := want.(string); ok && !equal(want, have) {
			if data, err := base64.StdEncoding.DecodeString(text); err == nil {
				return base64.StdEncoding.EncodeToString(data)
			}
		}
	}
	return want
}

func storedObject(n *node, want, have map[string]any) map[string]any {
	out := make(map[string]any, len(want))
	for name, value := range want {
		if value, ok := storedField(n, name, value, have); ok {
			out[name] = value
		}
	}
	for name := range have {
		if _, named := want[name]; !named && n.field(name) != nil {
			if value, ok := unsetField(n, name, have); ok {
				out[name] = value
			}
		}
	}
	return out
}

func storedList(n *node, want, have []any) []any {
	out := make([]any, len(want))
	if n.associative() {
		before := n.index(have)
		for i, id := range n.index(want).ids {
			counterpart, _ := before.get(id)
			out[i] = stored(n.elem, want[i], counterpart)
		}
		return out
	}
	for i, item := range want {
		var counterpart any
		if i < len(have) {
			counterpart = have[i]
		}
		out[i] = stored(n.elem, item, counterpart)
	}
	return out
}

// storedField is stored for one field of the object parent, of type n. It
// reports whether the field would be there at all.
func storedField(n *node, name string, want any, parent map[string]any) (any, bool) {
	f := n.field(name)
	if f == nil {
		return stored(n.child(name), want, parent[name]), true
	}
	if want == nil && !f.nullable || n.compiled && !f.pointer && isZero(f.node, want) {
		return unsetField(n, name, parent)
	}
	return stored(f.node, want, parent[name]), true
}

// unsetField gives what a declared field of parent becomes once it is unset.
func unsetField(n *node, name string, parent map[string]any) (any, bool) {
	have, has := parent[name]
	f := n.fields[name]
	switch {
	case !has:
		return nil, false
	case isDefault(n, name, parent):
		return have, true
	case !n.compiled:
		return nil, false
	case have == nil || !f.pointer && isZero(f.node, have):
		return have, true
	case !f.pointer && f.node.is(structShape):
		return storedObject(f.node, nil, asMap(have)), true
	}
	return nil, false
}

// isDefault reports whether a field of parent holds its known default.
func isDefault(n *node, name string, parent map[string]any) bool {
	f := n.field(name)
	if f == nil || f.fallback == nil {
		return false
	}
	value := f.fallback(parent)
	return value != nil && equivalent(f.node, value, parent[name])
}

// equivalent reports whether replacing have by want would change nothing.
func equivalent(n *node, want, have any) bool {
	return equal(want, have) || equal(stored(n, want, have), have)
}

// equivalentField is equivalent for one field of parent, which may be absent.
func equivalentField(n *node, name string, want any, parent map[string]any) bool {
	have, has := parent[name]
	if has && equal(want, have) {
		return true
	}
	value, present := storedField(n, name, want, parent)
	return present == has && equal(value, have)
}

func zeroValue(n *node) any {
	switch n.shape {
	case stringShape, bytesShape:
		return ""
	case quantityShape, amountShape:
		return "0"
	case structShape:
		return map[string]any{}
	}
	return nil
}

// isZero reports whether v decodes to the zero value of the Go type n.
func isZero(n *node, v any) bool {
	if n == nil || n.shape == opaqueShape || v == nil {
		return v == nil
	}
	switch n.shape {
	case stringShape, bytesShape:
		return v == ""
	case quantityShape, amountShape:
		return v == "0" || equal(v, int64(0))
	case listShape:
		items, ok := v.([]any)
		return ok && len(items) == 0
	case structShape, mapShape:
		fields, ok := v.(map[string]any)
		return ok && len(fields) == 0
	}
	return v == false || equal(v, int64(0))
}

func canonicalQuantity(v any, round bool) any {
	text, ok := v.(string)
	if !ok {
		text = string(appendJSON(nil, v))
	}
	// Parsing takes time in proportion to the exponent's value.
	if i := strings.IndexAny(text, "eE"); len(text) > 64 || i >= 0 && len(text)-i > 4 {
		return v
	}
	q, err := resource.ParseQuantity(strings.TrimSpace(text))
	if err != nil {
		return v
	}
	if round {
		q.RoundUp(resource.Milli)
	}
	return q.String()
}
