package values

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// From copies a Go map or struct under the default limits; nil gives no values.
//
// Integers become int64, as with --set, and floats float64. A struct, or any
// type that marshals itself, takes its JSON form, so use omitempty on fields
// that should leave the chart's default alone. Cyclic data is refused. The
// error is an *Error.
func From(tree any) (Values, error) {
	return Limits{}.From(tree)
}

// From is the package's From under these limits.
func (l Limits) From(tree any) (Values, error) {
	if v, ok := tree.(Values); ok {
		return v, nil
	}
	if err := l.withDefaults().yaml().Check(tree); err != nil {
		return Values{}, &Error{Err: err}
	}
	converted, err := fromGo(tree)
	if err != nil {
		return Values{}, &Error{Err: err}
	}
	if converted == nil {
		return Values{}, nil
	}
	root, ok := converted.(map[string]any)
	if !ok {
		return Values{}, &Error{Err: fmt.Errorf("%w, not %T", errNotMap, tree)}
	}
	return Values{root, []*layer{{value: root}}}, nil
}

var errNotFinite = errors.New("NaN and infinity have no JSON form")

func fromGo(value any) (any, error) {
	switch t := value.(type) {
	case nil, string, bool, int64:
		return value, nil
	case Values:
		return t.Map(), nil
	case json.Number, json.Marshaler, encoding.TextMarshaler, []byte, float32:
		return viaJSON(value)
	}
	v := reflect.ValueOf(value)
	switch {
	case v.CanInt():
		return v.Int(), nil
	case v.CanFloat():
		if math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0) {
			return nil, errNotFinite
		}
		return v.Float(), nil
	case v.Kind() == reflect.Pointer && !v.IsNil() && v.Elem().Kind() != reflect.Struct:
		return fromGo(v.Elem().Interface())
	case v.Kind() == reflect.Map:
		out := make(map[string]any, v.Len())
		for k, item := range v.Seq2() {
			key := fmt.Sprint(k.Interface())
			converted, err := fromGo(item.Interface())
			if err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
			out[key] = converted
		}
		return out, nil
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Array:
		out := make([]any, v.Len())
		for i := range out {
			var err error
			if out[i], err = fromGo(v.Index(i).Interface()); err != nil {
				return nil, fmt.Errorf("[%d]: %w", i, err)
			}
		}
		return out, nil
	}
	return viaJSON(value)
}

func viaJSON(value any) (any, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	tree, _, err := decodeJSON(bytes.NewReader(data), yamltree.Integers)
	return tree, err
}

// decodeJSON reads the JSON value that data starts with, and tells its length.
// Its errors quote nothing from data.
func decodeJSON(data io.Reader, numbers yamltree.Numbers) (tree any, length int, err error) {
	decoder := json.NewDecoder(data)
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, 0, fmt.Errorf("invalid JSON at byte %d of the value", syntax.Offset)
		}
		return nil, 0, errors.New("invalid JSON: it ends too early")
	}
	tree, err = typeNumbers(tree, numbers)
	return tree, int(decoder.InputOffset()), err
}

func typeNumbers(tree any, numbers yamltree.Numbers) (_ any, err error) {
	switch t := tree.(type) {
	case json.Number:
		if i, err := t.Int64(); err == nil {
			return numbers.Int(i), nil
		}
		f, err := t.Float64()
		if err != nil {
			return nil, errors.New("a number is too large")
		}
		return f, nil
	case map[string]any:
		for key, value := range t {
			if t[key], err = typeNumbers(value, numbers); err != nil {
				return nil, err
			}
		}
	case []any:
		for i, value := range t {
			if t[i], err = typeNumbers(value, numbers); err != nil {
				return nil, err
			}
		}
	}
	return tree, nil
}
