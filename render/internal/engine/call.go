package engine

import (
	"errors"
	"reflect"
	"text/template/parse"
)

// function is something that templates can call.
type function struct {
	name     string
	params   []reflect.Type // of a variadic function, the last is the element type
	variadic bool
	result   reflect.Type
	call     func(r *Run, args []any) any
	traits   traits
	cost     cost
	guard    guard
}

type traits uint8

const (
	// shallow functions do not look inside maps and lists, so these may be
	// cyclic. The arguments of all others are measured first.
	shallow traits = 1 << iota
	// textual functions turn their arguments into text.
	textual
	// escaping functions write some characters as several.
	escaping
	// volatile functions may give another result when called again.
	volatile
	// inPlace functions return their first argument, not a new value.
	inPlace
	// stopsAtTrue and stopsAtFalse mark the functions "or" and "and".
	stopsAtTrue
	stopsAtFalse
)

var (
	anyType    = reflect.TypeFor[any]()
	stringType = reflect.TypeFor[string]()
	mapType    = reflect.TypeFor[map[string]any]()
	errorType  = reflect.TypeFor[error]()
	runType    = reflect.TypeFor[*Run]()
)

// newFunction wraps a Go function. A first parameter of type *Run is supplied
// by the evaluator.
func newFunction(name string, impl any) (*function, error) {
	rv := reflect.ValueOf(impl)
	if rv.Kind() != reflect.Func || rv.IsNil() {
		return nil, errors.New("it is not a function")
	}
	t := rv.Type()
	if t.NumOut() != 1 && (t.NumOut() != 2 || t.Out(1) != errorType) {
		return nil, errors.New("it must return one value, or a value and an error")
	}
	fn := &function{name: name, cost: copying, variadic: t.IsVariadic(), result: t.Out(0), params: make([]reflect.Type, t.NumIn())}
	for i := range fn.params {
		fn.params[i] = t.In(i)
	}
	if last := len(fn.params) - 1; fn.variadic {
		fn.params[last] = fn.params[last].Elem()
	}
	wantsRun := len(fn.params) > 0 && fn.params[0] == runType
	if wantsRun {
		fn.params = fn.params[1:]
	}
	if fn.call = direct(impl); fn.call == nil {
		fn.call = fn.reflective(rv, wantsRun)
	}
	return fn, nil
}

func (fn *function) param(i int) reflect.Type { return fn.params[min(i, len(fn.params)-1)] }

func (fn *function) zero() any {
	if fn.result == mapType {
		return map[string]any{}
	}
	return reflect.Zero(fn.result).Interface()
}

func (fn *function) reflective(rv reflect.Value, wantsRun bool) func(*Run, []any) any {
	return func(r *Run, args []any) any {
		r.step(8)
		in := make([]reflect.Value, 0, len(args)+1)
		if wantsRun {
			in = append(in, reflect.ValueOf(r))
		}
		for i, arg := range args {
			if arg == nil {
				in = append(in, reflect.Zero(fn.param(i)))
			} else {
				in = append(in, reflect.ValueOf(arg))
			}
		}
		out := rv.Call(in)
		if len(out) == 2 && !out[1].IsNil() {
			r.check(out[1].Interface().(error))
		}
		return out[0].Interface()
	}
}

// direct returns a caller that needs no reflection, for the signatures of the
// functions that charts use most. Only the engine's own functions, which take
// a *Run and keep nothing, are handed the argument stack itself.
func direct(impl any) func(*Run, []any) any {
	type object = map[string]any
	switch f := impl.(type) {
	case func(string) string:
		return func(_ *Run, a []any) any { return f(a[0].(string)) }
	case func(string) bool:
		return func(_ *Run, a []any) any { return f(a[0].(string)) }
	case func(string, string) string:
		return func(_ *Run, a []any) any { return f(a[0].(string), a[1].(string)) }
	case func(string, string) bool:
		return func(_ *Run, a []any) any { return f(a[0].(string), a[1].(string)) }
	case func(string, string) []string:
		return func(_ *Run, a []any) any { return f(a[0].(string), a[1].(string)) }
	case func(string, string, string) string:
		return func(_ *Run, a []any) any { return f(a[0].(string), a[1].(string), a[2].(string)) }
	case func(int, string) string:
		return func(_ *Run, a []any) any { return f(a[0].(int), a[1].(string)) }
	case func(any) bool:
		return func(_ *Run, a []any) any { return f(a[0]) }
	case func(any) int:
		return func(_ *Run, a []any) any { return f(a[0]) }
	case func(any) any:
		return func(_ *Run, a []any) any { return f(a[0]) }
	case func(any) string:
		return func(_ *Run, a []any) any { return f(a[0]) }
	case func(string, any) bool:
		return func(_ *Run, a []any) any { return f(a[0].(string), a[1]) }
	case func(string, any) string:
		return func(_ *Run, a []any) any { return f(a[0].(string), a[1]) }
	case func(any, any) []any:
		return func(_ *Run, a []any) any { return f(a[0], a[1]) }
	case func(any, any, bool) any:
		return func(_ *Run, a []any) any { return f(a[0], a[1], a[2].(bool)) }
	case func(object, string) bool:
		return func(_ *Run, a []any) any { return f(a[0].(object), a[1].(string)) }
	case func(object, string) any:
		return func(_ *Run, a []any) any { return f(a[0].(object), a[1].(string)) }
	case func(object, string, any) object:
		return func(_ *Run, a []any) any { return f(a[0].(object), a[1].(string), a[2]) }
	case func(*Run, any) any:
		return func(r *Run, a []any) any { return f(r, a[0]) }
	case func(*Run, any) string:
		return func(r *Run, a []any) any { return f(r, a[0]) }
	case func(*Run, string) any:
		return func(r *Run, a []any) any { return f(r, a[0].(string)) }
	case func(*Run, int, string) string:
		return func(r *Run, a []any) any { return f(r, a[0].(int), a[1].(string)) }
	case func(*Run, string, any) string:
		return func(r *Run, a []any) any { return f(r, a[0].(string), a[1]) }
	case func(*Run, string, any) any:
		return func(r *Run, a []any) any { return f(r, a[0].(string), a[1]) }
	case func(*Run, string, string) bool:
		return func(r *Run, a []any) any { return f(r, a[0].(string), a[1].(string)) }
	case func(*Run, any, any) bool:
		return func(r *Run, a []any) any { return f(r, a[0], a[1]) }
	case func(*Run, ...any) any:
		return func(r *Run, a []any) any { return f(r, a...) }
	case func(*Run, any, ...any) any:
		return func(r *Run, a []any) any { return f(r, a[0], a[1:]...) }
	case func(*Run, string, ...any) string:
		return func(r *Run, a []any) any { return f(r, a[0].(string), a[1:]...) }
	}
	return nil
}

func (r *Run) call(fn *function, node parse.Node, in *invocation) value {
	r.node = node
	r.step(1)
	r.checkCount(fn, in.count())
	if fn.traits&(stopsAtTrue|stopsAtFalse) != 0 {
		return r.shortCircuit(in, fn.traits&stopsAtTrue != 0)
	}
	first, held := len(r.args), len(r.held)
	if in.piped != nil && len(in.nodes) > 0 {
		r.held = append(r.held, in.piped.v)
	}
	for i, arg := range in.nodes {
		r.push(r.argument(in.dot, arg, fn.param(i)))
	}
	r.held = r.held[:held]
	r.node = node
	if in.piped != nil {
		r.push(r.convert(*in.piped, fn.param(len(in.nodes))))
	}
	args := r.args[first:]
	r.active, r.first = fn, first
	longest := r.charge(fn, args)
	result := value{v: r.invoke(fn, args)}
	if fn.traits&inPlace == 0 {
		if longest > longText && fn.cost != constant && fn.traits&volatile == 0 {
			result.v = separated(result.v, longest)
		}
		r.account(result.v)
	} else {
		r.allocated(entryBytes)
	}
	r.active = nil
	if r.trace != nil {
		result.sh = r.trace.flow(fn, args, first, result.v)
	}
	r.args = r.args[:first]
	return result
}

func (r *Run) invoke(fn *function, args []any) any {
	if fn.guard != nil {
		fn.guard(r, args)
	}
	if fn.traits&textual != 0 {
		args, _ = wholeNumbersIn(args)
	}
	if fn.traits&volatile != 0 {
		return r.callVolatile(fn, args)
	}
	return fn.call(r, args)
}

func (r *Run) checkCount(fn *function, got int) {
	want := len(fn.params)
	if fn.variadic && got < want-1 {
		r.failf(nil, "wrong number of args for %s: want at least %d got %d", fn.name, want-1, got)
	} else if !fn.variadic && got != want {
		r.failf(nil, "wrong number of args for %s: want %d got %d", fn.name, want, got)
	}
}

func (r *Run) push(v value) {
	if r.trace != nil {
		r.trace.args = append(r.trace.args[:len(r.args)], v.sh)
	}
	r.args = append(r.args, v.v)
}

// argShadow returns the origin of an argument of the running function.
func (r *Run) argShadow(i int) *shadow {
	if r.trace == nil {
		return nil
	}
	return r.trace.args[r.first+i]
}

// shortCircuit returns the first argument whose truth is stop, or the last.
func (r *Run) shortCircuit(in *invocation, stop bool) value {
	var v value
	var passed []*shadow
	held := len(r.held)
	if in.piped != nil {
		r.held = append(r.held, in.piped.v)
	}
	for i := range in.count() {
		if v.sh != nil {
			passed = append(passed, v.sh)
		}
		if i < len(in.nodes) {
			v = r.operand(in.dot, in.nodes[i], nil)
		} else {
			v = *in.piped
		}
		if v.v = plain(v.v); truth(v.v) == stop {
			break
		}
	}
	r.held = r.held[:held]
	v.sh = decidedBy(v.sh, passed...)
	return v
}

// argument evaluates a node for a parameter. Constants adapt to its type;
// other values must already have it.
func (r *Run) argument(dot value, node parse.Node, want reflect.Type) value {
	if want != anyType && want != stringType {
		var constant any
		switch n := node.(type) {
		case *parse.NumberNode:
			constant = numberOfKind(n, want.Kind())
		case *parse.StringNode:
			if want.Kind() == reflect.String {
				constant = n.Text
			}
		case *parse.BoolNode:
			if want.Kind() == reflect.Bool {
				constant = n.True
			}
		}
		if constant != nil {
			if reflect.TypeOf(constant) != want {
				constant = reflect.ValueOf(constant).Convert(want).Interface()
			}
			return value{v: constant}
		}
	}
	v := r.operand(dot, node, nil)
	r.node = node
	return r.convert(v, want)
}

func numberOfKind(n *parse.NumberNode, kind reflect.Kind) any {
	switch {
	case kind == reflect.Int && n.IsInt:
		return int(n.Int64)
	case kind > reflect.Int && kind <= reflect.Int64 && n.IsInt:
		return n.Int64
	case kind >= reflect.Uint && kind <= reflect.Uintptr && n.IsUint:
		return n.Uint64
	case (kind == reflect.Float32 || kind == reflect.Float64) && n.IsFloat:
		return n.Float64
	}
	return nil
}

// convert returns v with exactly the wanted type, or ends the run.
func (r *Run) convert(v value, want reflect.Type) value {
	if want == anyType {
		if _, ok := v.v.(VersionSet); ok {
			r.asked["*"] = true
		}
		return value{plain(v.v), v.sh}
	}
	switch c := v.v.(type) {
	case nil:
		switch want.Kind() {
		case reflect.Map, reflect.Slice, reflect.Pointer, reflect.Interface, reflect.Func, reflect.Chan:
			return value{reflect.Zero(want).Interface(), v.sh}
		}
	case null:
	case Values:
		if want == mapType {
			return value{map[string]any(c), v.sh}
		}
	case VersionSet:
		r.asked["*"] = true
	}
	if plain(v.v) == nil {
		r.failf(v.sh, "wrong type for value; expected %s; got nil (the value is not set)", want)
	}
	if reflect.TypeOf(v.v) == want {
		return v
	}
	rv := reflect.ValueOf(v.v)
	if rv.Kind() == reflect.Pointer && !rv.IsNil() && !rv.Type().AssignableTo(want) {
		rv = rv.Elem()
	}
	if !rv.Type().AssignableTo(want) {
		r.failf(v.sh, "wrong type for value; expected %s; got %s", want, typeName(v.v))
	}
	return value{rv.Convert(want).Interface(), v.sh}
}
