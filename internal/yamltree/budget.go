package yamltree

import (
	"reflect"
	"strings"
)

// shallow is the depth up to which indentation adds little to a string's size.
const shallow = 16

// budget tracks a walk over a tree against the depth and a number of bytes.
type budget struct {
	limits Limits
	left   int64
}

func (b *budget) spend(n, depth int) error {
	if depth > b.limits.Depth {
		return b.limits.tooDeep()
	}
	if b.left -= int64(n); b.left < 0 {
		return b.limits.tooLarge()
	}
	return nil
}

func (b *budget) measure(tree any, depth int) error {
	switch t := tree.(type) {
	case nil, bool, float64, int64, int:
	case string:
		size := len(t)
		if depth > shallow { // each line, written or folded, is indented
			size += 2 * depth * (strings.Count(t, "\n") + strings.Count(t, " "))
		}
		return b.spend(size, depth)
	case map[string]any:
		for k, v := range t {
			if err := b.measureEntry(len(k), v, depth+1); err != nil {
				return err
			}
		}
		return b.spend(mapCost, depth)
	case []any:
		for _, v := range t {
			if err := b.measureEntry(0, v, depth+1); err != nil {
				return err
			}
		}
	default:
		return b.measureOther(reflect.ValueOf(tree), depth)
	}
	return nil
}

// measureEntry counts the indentation too, which dominates in a deep tree.
func (b *budget) measureEntry(keyLen int, value any, depth int) error {
	if err := b.spend(nodeCost+keyLen+2*depth, depth); err != nil {
		return err
	}
	return b.measure(value, depth)
}

func (b *budget) measureOther(v reflect.Value, depth int) error {
	var children []reflect.Value
	switch v.Kind() {
	case reflect.String:
		return b.spend(v.Len(), depth)
	case reflect.Pointer:
		if !v.IsNil() {
			children = append(children, v.Elem())
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			children = append(children, key, value)
		}
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return b.spend(v.Len(), depth)
		}
		for _, item := range v.Seq2() {
			children = append(children, item)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("json") != "-" {
				children = append(children, value)
			}
		}
	}
	for _, child := range children {
		if !child.CanInterface() {
			continue
		}
		if err := b.measureEntry(0, child.Interface(), depth+1); err != nil {
			return err
		}
	}
	return nil
}
