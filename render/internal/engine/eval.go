package engine

import (
	"reflect"
	"strings"
	"text/template/parse"
)

// invocation is what follows a function or field in a command.
type invocation struct {
	dot   value
	nodes []parse.Node
	piped *value // the result of the previous command, which is the last argument
}

func (in *invocation) count() int {
	if in == nil {
		return 0
	}
	if in.piped != nil {
		return len(in.nodes) + 1
	}
	return len(in.nodes)
}

func (r *Run) pipeline(dot value, pipe *parse.PipeNode) value {
	var v value
	for i, cmd := range pipe.Cmds {
		in := invocation{dot: dot, nodes: cmd.Args[1:]}
		if previous := v; i > 0 {
			in.piped = &previous
		}
		v = r.command(cmd, &in)
		v.v = plain(v.v)
	}
	for _, decl := range pipe.Decl {
		if pipe.IsAssign {
			*r.variable(decl.Ident[0]) = value{v.v, r.trace.assigned(v.sh)}
		} else {
			r.vars = append(r.vars, variable{decl.Ident[0], v})
		}
	}
	return v
}

func (r *Run) variable(name string) *value {
	for i := len(r.vars) - 1; i >= r.base; i-- {
		if r.vars[i].name == name {
			r.tick((len(r.vars) - i) * (1 + len(name)/bytesPerTick) / 16)
			return &r.vars[i].value
		}
	}
	r.failf(nil, "undefined variable: %s", name)
	return nil
}

func (r *Run) command(cmd *parse.CommandNode, in *invocation) value {
	if name, ok := cmd.Args[0].(*parse.IdentifierNode); ok {
		return r.call(r.engine.funcs[name.Ident], cmd, in)
	}
	if _, ok := cmd.Args[0].(*parse.NilNode); ok {
		r.node = cmd
		r.failf(nil, "nil is not a command")
	}
	return r.operand(in.dot, cmd.Args[0], in)
}

// operand evaluates one word of a command. in is nil unless it is the first.
func (r *Run) operand(dot value, node parse.Node, in *invocation) value {
	r.tick(1)
	switch n := node.(type) {
	case *parse.FieldNode:
		return r.fields(dot, n, n.Ident, in)
	case *parse.VariableNode:
		if len(n.Ident) > 1 {
			r.node = n
			return r.fields(*r.variable(n.Ident[0]), n, n.Ident[1:], in)
		}
	case *parse.ChainNode:
		return r.fields(r.operand(dot, n.Node, nil), n, n.Field, in)
	}
	r.node = node
	if in.count() > 0 {
		r.failf(nil, "can't give argument to non-function")
	}
	switch n := node.(type) {
	case *parse.StringNode:
		return value{v: n.Text}
	case *parse.DotNode:
		return dot
	case *parse.VariableNode:
		return *r.variable(n.Ident[0])
	case *parse.PipeNode:
		r.descend()
		v := r.pipeline(dot, n)
		r.nesting--
		return v
	case *parse.NumberNode:
		return value{v: r.number(n)}
	case *parse.BoolNode:
		return value{v: n.True}
	case *parse.IdentifierNode:
		return r.call(r.engine.funcs[n.Ident], n, &invocation{dot: dot})
	}
	return value{}
}

// number gives an untyped constant the type that its spelling suggests.
func (r *Run) number(n *parse.NumberNode) any {
	r.tick(len(n.Text) / 16)
	integral := !strings.ContainsAny(n.Text, ".eEpP") || n.Text[0] == '\'' ||
		strings.HasPrefix(strings.ToLower(n.Text), "0x") && !strings.ContainsAny(n.Text, "pP")
	switch {
	case n.IsComplex:
		return n.Complex128
	case n.IsFloat && !integral:
		return n.Float64
	case !n.IsInt || int64(int(n.Int64)) != n.Int64:
		r.failf(nil, "%s overflows int", n.Text)
	}
	return int(n.Int64)
}

// fields follows a chain of names. Only the last takes the arguments.
func (r *Run) fields(v value, node parse.Node, names []string, in *invocation) value {
	r.node = node
	last := len(names) - 1
	for _, name := range names[:last] {
		v = r.field(v, node, name, nil)
	}
	return r.field(v, node, names[last], in)
}

func (r *Run) field(of value, node parse.Node, name string, in *invocation) value {
	r.tick(1 + len(name)/bytesPerTick)
	var m map[string]any
	switch c := of.v.(type) {
	case map[string]any:
		m = c
	case Values:
		if isValuesMethod(name) {
			return r.member(of, node, name, in)
		}
		m = c
	case nil:
		return value{sh: r.trace.entry(of, name, nil)}
	case null:
		r.failf(of.sh, "nil pointer evaluating interface {}.%s", name)
	case *Capabilities:
		if in.count() == 0 && name == "APIVersions" {
			return value{v: c.APIVersions}
		} else if in.count() == 0 && name == "KubeVersion" {
			return value{c.KubeVersion, r.trace.entry(of, name, nil)}
		}
		return r.member(of, node, name, in)
	default:
		return r.member(of, node, name, in)
	}
	if in.count() > 0 {
		r.failf(of.sh, "%s is not a method but has arguments", name)
	}
	v := m[name]
	if r.trace != nil {
		return value{element(v), r.trace.entry(of, name, v)}
	}
	return value{v: element(v)}
}

// member finds a method, struct field or map entry by reflection.
func (r *Run) member(of value, node parse.Node, name string, in *invocation) value {
	r.step(1)
	rv := reflect.ValueOf(of.v)
	if fn := r.method(of, rv, name); fn != nil {
		if in == nil {
			in = &invocation{}
		}
		result := r.call(fn, node, in)
		result.sh = r.trace.methodResult(of, name, result)
		return result
	}
	if in.count() > 0 {
		r.failf(of.sh, "%s is not a method but has arguments", name)
	}
	var found reflect.Value
	switch rv = indirect(rv); rv.Kind() {
	case reflect.Pointer:
		r.failf(of.sh, "nil pointer evaluating %s.%s", typeName(of.v), name)
	case reflect.Struct:
		if f, ok := rv.Type().FieldByName(name); ok && f.IsExported() {
			found = rv.FieldByIndex(f.Index)
		}
	case reflect.Map:
		if key := reflect.ValueOf(name); key.Type().AssignableTo(rv.Type().Key()) {
			if found = rv.MapIndex(key); !found.IsValid() {
				found = reflect.Zero(rv.Type().Elem())
			}
		}
	}
	if !found.IsValid() {
		r.failf(of.sh, "can't evaluate field %s in type %s", name, typeName(of.v))
	}
	if found.Kind() == reflect.Struct && found.CanAddr() && reflect.PointerTo(found.Type()).NumMethod() > found.NumMethod() {
		found = found.Addr() // keeps the methods that have pointer receivers
	}
	v := found.Interface()
	return value{element(v), r.trace.entry(of, name, v)}
}

// method returns the named method bound to its receiver, or nil.
func (r *Run) method(of value, rv reflect.Value, name string) *function {
	var impl any
	switch c := of.v.(type) {
	case KubeVersion:
		if name == "Version" {
			return nil
		}
	case Values:
		if name == "YAML" {
			r.charge(r.engine.funcs["toYaml"], []any{c})
		}
	case Files:
		impl = r.filesMethod(c, name)
	case VersionSet:
		if name == "Has" {
			impl = func(version string) bool {
				if !r.asked[version] {
					r.keep(entryBytes + len(version))
				}
				r.asked[version] = true
				r.tick(len(c) / 16)
				return c.Has(version)
			}
		}
	}
	if impl == nil {
		m := rv.MethodByName(name)
		if !m.IsValid() {
			return nil
		}
		impl = m.Interface()
	}
	fn, err := newFunction(name, impl)
	if err != nil {
		r.failf(of.sh, "can't call method %s: %v", name, err)
	}
	fn.cost = scanning
	return fn
}

// indirect follows pointers, and stops at a nil one.
func indirect(rv reflect.Value) reflect.Value {
	for (rv.Kind() == reflect.Pointer || rv.Kind() == reflect.Interface) && !rv.IsNil() {
		rv = rv.Elem()
	}
	return rv
}
