// Package values holds the values that a user gives to a chart, from files,
// --set flags and Go data, and remembers where each one came from.
//
// Maps merge key by key, anything else is replaced, and a null is kept so that
// it can later remove a chart's default.
package values

import (
	"encoding/json"
	"errors"

	"github.com/fairlead-sdk/fairlead/internal/limit"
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
		return Values{}, &Error{File: name, Err: l.fileTooLarge()}
	}
	var parts []Values
	left := l.TreeBytes
	for doc := range yamltree.Documents(data) {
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
		if left -= size + int64(min(len(parts), 1))*documentBytes; err != nil || left < 0 {
			return Values{}, &Error{File: name, Err: limit.Exceeded("the size of the values, in bytes,", l.TreeBytes)}
		}
		parts = append(parts, Values{tree, []*layer{{file: name, doc: doc, value: tree}}})
	}
	return Merge(parts...), nil
}

// documentBytes is about what it takes to remember where a document came from.
const documentBytes = 256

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
