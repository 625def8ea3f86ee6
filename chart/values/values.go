// Package values holds the values that a user gives to a chart, from files,
// --set flags and Go data, and remembers where each one came from.
//
// Maps merge key by key, anything else is replaced, and a null is kept so that
// it can later remove a chart's default.
package values

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// Values is an immutable stack of value layers. The zero value is empty.
type Values struct {
	tree   map[string]any // all layers merged; shared, so never written to
	layers []*layer       // the lowest precedence first
}

// Parse reads a values file under the default limits. The name appears in
// origins and errors. Several documents in one file merge in order.
//
// Numbers are float64, as under Helm, except that an integer beyond ±2^53 is
// an int64. The error is an *Error.
func Parse(name string, data []byte) (Values, error) {
	return Limits{}.Parse(name, data)
}

// Parse is the package's Parse under these limits.
func (l Limits) Parse(name string, data []byte) (Values, error) {
	l = l.withDefaults()
	if int64(len(data)) > l.FileBytes {
		return Values{}, &Error{File: name, Err: &LimitError{Limit: "bytes in a values file", Max: l.FileBytes}}
	}
	tooLarge := &Error{File: name, Err: &LimitError{Limit: "bytes of values", Max: l.TreeBytes}}
	if limit := l.TreeBytes / bytesPerMark; int64(len(data)) > max(limit, 1<<20) && countMarks(data) > limit {
		return Values{}, tooLarge
	}
	docs := yamltree.Documents(data)
	parts := make([]Values, 0, len(docs))
	left := l.TreeBytes
	for _, doc := range docs {
		decoded, err := l.yaml().Decode(doc.Text, yamltree.Floats)
		if err != nil {
			return Values{}, fileError(name, doc.Line, err)
		}
		if decoded == nil {
			continue
		}
		tree, ok := decoded.(map[string]any)
		if !ok {
			return Values{}, &Error{File: name, Line: doc.Line, Err: errNotMap}
		}
		size, err := l.yaml().Size(tree)
		if left -= size; err != nil || left < 0 {
			return Values{}, tooLarge
		}
		parts = append(parts, Values{tree, []*layer{{file: name, doc: doc, value: tree}}})
	}
	return Merge(parts...), nil
}

// bytesPerMark is roughly what a key, item or collection adds to a tree's size.
const bytesPerMark = 48

// countMarks estimates the nodes in YAML text, so that a large file of tiny
// nodes is refused before parsing it takes gigabytes.
func countMarks(data []byte) (n int64) {
	for _, mark := range []string{",", "[", "{", ": ", "? ", "- ", "\n"} {
		n += int64(bytes.Count(data, []byte(mark)))
	}
	return n
}

var errNotMap = errors.New("values must be a map of names to values")

// Merge stacks layers of values; a later one wins.
func Merge(layers ...Values) Values {
	if len(layers) == 1 {
		return layers[0]
	}
	out := Values{tree: map[string]any{}}
	for _, v := range layers {
		mergeInto(out.tree, v.tree)
		out.layers = append(out.layers, v.layers...)
	}
	return out
}

// mergeInto writes a copy of src over dst.
func mergeInto(dst, src map[string]any) {
	for key, value := range src {
		from, fromMap := value.(map[string]any)
		if into, intoMap := dst[key].(map[string]any); fromMap && intoMap {
			mergeInto(into, from)
		} else {
			dst[key] = yamltree.Copy(value)
		}
	}
}

// Map returns the merged values as a fresh map, never nil, with nulls kept.
func (v Values) Map() map[string]any {
	return yamltree.CopyMap(v.tree)
}

// IsZero reports whether no value is set.
func (v Values) IsZero() bool {
	return len(v.tree) == 0
}

// MarshalJSON writes the merged values as a JSON object, secrets included.
func (v Values) MarshalJSON() ([]byte, error) {
	return json.Marshal(v.Map())
}
