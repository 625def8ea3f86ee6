package engine

import (
	"cmp"
	"reflect"
	"text/template"
)

// truth is the test of if, with, and, or and not.
func truth(v any) bool {
	switch c := v.(type) {
	case nil:
		return false
	case bool:
		return c
	case string:
		return c != ""
	case map[string]any:
		return len(c) > 0
	case []any:
		return len(c) > 0
	case float64:
		return c != 0
	}
	isTrue, _ := template.IsTrue(v)
	return isTrue
}

func (r *Run) length(v any) any {
	switch rv := indirect(reflect.ValueOf(v)); rv.Kind() {
	case reflect.String, reflect.Map, reflect.Slice, reflect.Array, reflect.Chan:
		return rv.Len()
	}
	r.failf(nil, "len of %s", typeName(v))
	return nil
}

func (r *Run) index(v any, keys ...any) any {
	if v == nil {
		r.failf(nil, "index of untyped nil")
	}
	sh := r.argShadow(0)
	for _, key := range keys {
		item := r.indexOnce(v, key)
		if name, ok := key.(string); ok {
			sh = r.trace.entry(value{v, sh}, name, item)
		} else if i, ok := integer(key); ok {
			sh = r.trace.item(value{v, sh}, int(i), item)
		}
		v = item
	}
	if r.trace != nil {
		r.trace.result = decidedBy(sh, r.trace.args[r.first+1:len(r.args)]...)
	}
	return v
}

func (r *Run) indexOnce(v, key any) any {
	if m, ok := v.(map[string]any); ok {
		if name, ok := key.(string); ok {
			return m[name]
		}
	}
	switch rv := indirect(reflect.ValueOf(v)); rv.Kind() {
	case reflect.Slice, reflect.Array, reflect.String:
		i, ok := integer(key)
		if !ok {
			r.failf(nil, "cannot index slice/array with %s", typeName(key))
		} else if i < 0 || i >= int64(rv.Len()) {
			r.failf(nil, "index out of range: there are %d elements", rv.Len())
		}
		return rv.Index(int(i)).Interface()
	case reflect.Map:
		if item := rv.MapIndex(r.assignable(key, rv.Type().Key())); item.IsValid() {
			return item.Interface()
		}
		return reflect.Zero(rv.Type().Elem()).Interface()
	case reflect.Invalid:
		r.failf(nil, "index of nil pointer")
	}
	r.failf(nil, "can't index item of type %s", typeName(v))
	return nil
}

// assignable is [Run.convert], but also converts between integer types.
func (r *Run) assignable(v any, want reflect.Type) reflect.Value {
	if _, ok := integer(v); ok && want.Kind() >= reflect.Int && want.Kind() <= reflect.Uintptr {
		return reflect.ValueOf(v).Convert(want)
	}
	if v = r.convert(value{v: v}, want).v; v == nil {
		return reflect.Zero(want)
	}
	return reflect.ValueOf(v)
}

func integer(v any) (int64, bool) {
	switch rv := reflect.ValueOf(v); {
	case rv.CanInt():
		return rv.Int(), true
	case rv.CanUint():
		return int64(rv.Uint()), true
	}
	return 0, false
}

// callValue is the function "call", for Go functions held in values.
func (r *Run) callValue(impl any, args ...any) any {
	fn, err := newFunction("call", impl)
	if err != nil {
		r.failf(nil, "can't call %s: %v", typeName(impl), err)
	}
	r.checkCount(fn, len(args))
	converted := make([]any, len(args))
	for i, arg := range args {
		converted[i] = r.assignable(arg, fn.param(i)).Interface()
	}
	return fn.call(r, converted)
}

// family groups the kinds that can be compared with each other.
type family int

const (
	composite family = iota
	booleans
	integers
	floats
	complexes
	texts
)

func familyOf(rv reflect.Value) family {
	switch {
	case rv.Kind() == reflect.String:
		return texts
	case rv.Kind() == reflect.Bool:
		return booleans
	case rv.CanInt() || rv.CanUint():
		return integers
	case rv.CanFloat():
		return floats
	case rv.CanComplex():
		return complexes
	}
	return composite
}

func compareIntegers(a, b reflect.Value) int {
	switch {
	case a.CanInt() && b.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint() && b.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanUint():
		return -compareIntegers(b, a)
	case a.Int() < 0:
		return -1
	}
	return cmp.Compare(uint64(a.Int()), b.Uint())
}

func (r *Run) equalsAny(a any, others ...any) any {
	if len(others) == 0 {
		r.failf(nil, "missing argument for comparison")
	}
	for _, b := range others {
		if r.equal(a, b) {
			return true
		}
	}
	return false
}

func (r *Run) equal(a, b any) bool {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	if a == nil || b == nil {
		return isNil(x) && isNil(y)
	}
	switch r.commonFamily(x, y) {
	case texts:
		return x.String() == y.String()
	case booleans:
		return x.Bool() == y.Bool()
	case integers:
		return compareIntegers(x, y) == 0
	case floats:
		return x.Float() == y.Float()
	case complexes:
		return x.Complex() == y.Complex()
	}
	if x.Kind() == y.Kind() && (isNil(x) || isNil(y)) {
		return isNil(x) && isNil(y)
	}
	if x.Kind() != y.Kind() || !y.Type().Comparable() {
		r.failf(nil, "non-comparable types: %s and %s", typeName(a), typeName(b))
	}
	return a == b
}

func (r *Run) commonFamily(x, y reflect.Value) family {
	f := familyOf(x)
	if f != familyOf(y) {
		r.failf(nil, "incompatible types for comparison: %s and %s", x.Type(), y.Type())
	}
	return f
}

func isNil(rv reflect.Value) bool {
	switch rv.Kind() {
	case reflect.Map, reflect.Slice, reflect.Pointer, reflect.Func, reflect.Chan:
		return rv.IsNil()
	}
	return !rv.IsValid()
}

func (r *Run) less(a, b any) bool {
	if a != nil && b != nil {
		switch x, y := reflect.ValueOf(a), reflect.ValueOf(b); r.commonFamily(x, y) {
		case texts:
			return x.String() < y.String()
		case integers:
			return compareIntegers(x, y) < 0
		case floats:
			return x.Float() < y.Float()
		}
	}
	r.failf(nil, "invalid type for comparison: %s and %s", typeName(a), typeName(b))
	return false
}

func (r *Run) lessOrEqual(a, b any) bool { return r.less(a, b) || r.equal(a, b) }
