package release

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// beyondFloat reports whether a float64 might not hold n exactly.
func beyondFloat(n int64) bool { return n > 1<<53 || n < -1<<53 }

// encodeValues returns the JSON of values, and the JSON pointers of the numbers
// in it that are integers to Go. JSON has one number type, but a template tells
// the int64 of "--set n=3" from the float64 of a values file.
func encodeValues(values map[string]any) (raw, []string, error) {
	if len(values) == 0 {
		return nil, nil, nil
	}
	text, err := json.Marshal(values) // refuses cycles, so comes before the walk
	if err != nil {
		return nil, nil, fmt.Errorf("values: %w", err)
	}
	var integers []string
	visit(values, nil, func(leaf any, path []byte, _ func(any)) {
		if n := reflect.ValueOf(leaf); n.CanInt() && !beyondFloat(n.Int()) {
			integers = append(integers, string(path))
		}
	})
	slices.Sort(integers)
	return text, integers, nil
}

// decodeValues reverses encodeValues. Other numbers are float64, as in a values
// file, unless that would lose digits.
func decodeValues(text raw, integers []string) (map[string]any, error) {
	var values map[string]any
	d := json.NewDecoder(bytes.NewReader(text.orNull()))
	d.UseNumber()
	if err := d.Decode(&values); err != nil {
		return nil, err
	}
	slices.Sort(integers)
	var failure error
	visit(values, nil, func(leaf any, path []byte, set func(any)) {
		number, ok := leaf.(json.Number)
		if !ok {
			return
		}
		if n, err := number.Int64(); err == nil {
			if _, listed := slices.BinarySearch(integers, string(path)); listed || beyondFloat(n) {
				set(n)
				return
			}
		}
		f, err := number.Float64()
		if err != nil {
			failure = errors.New("the number at " + string(path) + " is out of range")
		}
		set(f)
	})
	return values, failure
}

// visit calls fn with every number in a tree, its JSON pointer, and a function
// that replaces it.
func visit(tree any, path []byte, fn func(leaf any, path []byte, set func(any))) {
	switch tree := tree.(type) {
	case map[string]any:
		for key, child := range tree {
			step := strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
			if path := append(append(path, '/'), step...); isNumber(child) {
				fn(child, path, func(v any) { tree[key] = v })
			} else {
				visit(child, path, fn)
			}
		}
	case []any:
		for i, child := range tree {
			if path := strconv.AppendInt(append(path, '/'), int64(i), 10); isNumber(child) {
				fn(child, path, func(v any) { tree[i] = v })
			} else {
				visit(child, path, fn)
			}
		}
	}
}

func isNumber(v any) bool {
	switch v.(type) {
	case json.Number, int, int64, float64:
		return true
	}
	return false
}
