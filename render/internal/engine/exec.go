package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/template/parse"
)

// jump tells the enclosing range how its body ended.
type jump int

const (
	onward jump = iota
	breakLoop
	continueLoop
)

func (r *Run) list(dot value, list *parse.ListNode) jump {
	r.descend()
	j := onward
	for _, node := range list.Nodes {
		if j = r.statement(dot, node); j != onward {
			break
		}
	}
	r.nesting--
	return j
}

func (r *Run) statement(dot value, node parse.Node) jump {
	switch n := node.(type) {
	case *parse.TextNode:
		r.node = n
		r.reserve(len(n.Text))
		if r.trace != nil {
			r.trace.literal(r, n)
		}
		r.out = append(r.out, n.Text...)
	case *parse.ActionNode:
		if v := r.pipeline(dot, n.Pipe); len(n.Pipe.Decl) == 0 {
			r.node = n.Pipe
			r.print(v)
		}
	case *parse.IfNode:
		return r.branch(dot, &n.BranchNode, false)
	case *parse.WithNode:
		return r.branch(dot, &n.BranchNode, true)
	case *parse.RangeNode:
		return r.loop(dot, n)
	case *parse.TemplateNode:
		var arg value
		if n.Pipe != nil {
			arg = r.pipeline(dot, n.Pipe)
		}
		r.node = n
		r.enter(r.find(n.Name, nil), arg)
	case *parse.BreakNode:
		return breakLoop
	case *parse.ContinueNode:
		return continueLoop
	}
	return onward
}

func (r *Run) print(v value) {
	text, ok := v.v.(string)
	if !ok {
		text = r.printed(v)
	}
	r.reserve(len(text))
	if r.trace != nil {
		r.trace.printed(r, v, len(text))
	}
	r.out = append(r.out, text...)
}

func (r *Run) printed(v value) string {
	switch v.v.(type) {
	case nil:
		return noValue
	case bool, int, int64, float64:
		return r.toString(v.v)
	case fmt.Stringer, error:
		return fmt.Sprint(v.v)
	}
	rv := reflect.ValueOf(v.v)
	for rv.Kind() == reflect.Pointer && !rv.IsNil() {
		rv = rv.Elem()
	}
	if rv.Kind() == reflect.Func || rv.Kind() == reflect.Chan {
		r.failf(v.sh, "can't print a value of type %s", rv.Type())
	}
	return fmt.Sprint(r.printable(rv.Interface()))
}

func (r *Run) branch(dot value, n *parse.BranchNode, with bool) jump {
	mark := len(r.vars)
	test := r.pipeline(dot, n.Pipe)
	body := n.ElseList
	if truth(test.v) {
		body = n.List
		if with {
			dot = test
			r.hold(test)
		}
	}
	j := onward
	if body != nil {
		outer := r.trace.assume(test.sh)
		j = r.list(dot, body)
		r.trace.restore(outer)
	}
	r.vars = r.vars[:mark]
	return j
}

// hold keeps a value where the memory limit can see it, until its block ends.
func (r *Run) hold(v value) { r.vars = append(r.vars, variable{value: v}) }

func (r *Run) loop(dot value, n *parse.RangeNode) jump {
	mark := len(r.vars)
	over := r.pipeline(dot, n.Pipe)
	r.hold(over)
	r.node = n.Pipe
	outer := r.trace.assume(over.sh)
	j := onward
	// A break in the else branch ends this range; a continue passes through it.
	if r.iterate(over, n) == 0 && n.ElseList != nil && r.list(dot, n.ElseList) == continueLoop {
		j = continueLoop
	}
	r.trace.restore(outer)
	r.vars = r.vars[:mark]
	return j
}

// iterate runs the body of a range, and returns how many elements there were.
func (r *Run) iterate(over value, n *parse.RangeNode) int {
	t := r.trace
	switch c := over.v.(type) {
	case nil:
		return 0
	case []any:
		for i, item := range c {
			if !r.turn(n, value{v: i}, value{element(item), t.item(over, i, item)}) {
				break
			}
		}
		return len(c)
	case map[string]any:
		type entry struct {
			key  string
			item value
		}
		entries := make([]entry, 0, len(c))
		for key, item := range c {
			entries = append(entries, entry{key, value{element(item), t.entry(over, key, item)}})
		}
		r.step(len(c))
		slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
		for _, e := range entries {
			if !r.turn(n, value{e.key, t.key(over, e.item.sh)}, e.item) {
				break
			}
		}
		return len(c)
	case Values:
		return r.iterate(value{map[string]any(c), over.sh}, n)
	case VersionSet:
		r.asked["*"] = true
	}
	return r.iterateAny(over, n)
}

func (r *Run) iterateAny(over value, n *parse.RangeNode) int {
	rv := indirect(reflect.ValueOf(over.v))
	switch {
	case rv.Kind() == reflect.Slice || rv.Kind() == reflect.Array:
		for i := range rv.Len() {
			item := rv.Index(i).Interface()
			if !r.turn(n, value{v: i}, value{element(item), r.trace.item(over, i, item)}) {
				break
			}
		}
		return rv.Len()
	case rv.Kind() == reflect.Map:
		keys := rv.MapKeys()
		r.step(len(keys))
		slices.SortFunc(keys, compareKeys)
		for _, key := range keys {
			item := rv.MapIndex(key).Interface()
			if !r.turn(n, value{key.Interface(), over.sh}, value{element(item), r.trace.entry(over, key.String(), item)}) {
				break
			}
		}
		return len(keys)
	case rv.CanInt() || rv.CanUint():
		if len(n.Pipe.Decl) > 1 {
			r.failf(over.sh, "can't use a number to iterate over more than one variable")
		}
		count := 0
		for i := range rv.Seq() {
			if count++; !r.turn(n, value{}, value{v: i.Interface()}) {
				break
			}
		}
		return count
	}
	r.failf(over.sh, "range can't iterate over a value of type %s", typeName(over.v))
	return 0
}

func compareKeys(a, b reflect.Value) int {
	switch {
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	}
	return strings.Compare(fmt.Sprint(a), fmt.Sprint(b))
}

// turn runs the body of a range once, and reports whether to go on.
func (r *Run) turn(n *parse.RangeNode, key, item value) bool {
	r.step(1)
	switch decl := n.Pipe.Decl; len(decl) {
	case 1:
		*r.variable(decl[0].Ident[0]) = item
	case 2:
		*r.variable(decl[0].Ident[0]) = key
		*r.variable(decl[1].Ident[0]) = item
	}
	mark := len(r.vars)
	j := r.list(item, n.List)
	r.vars = r.vars[:mark]
	return j != breakLoop
}

// find returns the named template.
func (r *Run) find(name string, sh *shadow) *Template {
	for _, defined := range slices.Backward(r.local) {
		if t := defined[name]; t != nil {
			return t
		}
	}
	t := r.set.templates[name]
	if t == nil {
		panic(&Error{Message: fmt.Sprintf("no template %q is defined", name), Echoes: sh != nil})
	}
	return t
}

// enter runs a template, which writes to r.out. In a traced run it returns the
// index of the first span written.
func (r *Run) enter(t *Template, dot value) (first int) {
	if len(r.calls) >= r.limits.Depth {
		r.exceed("Depth", "the nesting of include, template and tpl", r.limits.Depth)
	}
	r.step(1)
	if r.trace != nil {
		first = len(r.trace.out)
	}
	site, base := callSite{r.tmpl, r.node}, r.base
	r.calls = append(r.calls, site)
	r.tmpl, r.node, r.base, r.active = t, t.root, len(r.vars), nil
	r.vars = append(r.vars, variable{"$", dot})
	r.list(dot, t.root)
	r.vars, r.calls = r.vars[:r.base], r.calls[:len(r.calls)-1]
	r.tmpl, r.node, r.base = site.tmpl, site.node, base
	if r.trace != nil {
		r.trace.extend(r, r.trace.out[first:])
	}
	return first
}

// capture runs a template and returns its output instead of writing it.
func (r *Run) capture(t *Template, dot value) string {
	start := len(r.out)
	if first := r.enter(t, dot); r.trace != nil {
		r.trace.result = r.trace.cut(first, start)
	}
	text := string(r.out[start:])
	r.out = r.out[:start]
	return text
}

func (r *Run) include(name string, data any) string {
	return r.capture(r.find(name, r.argShadow(0)), value{data, r.argShadow(1)})
}

func (r *Run) tpl(text string, data any) string {
	source, dot := r.argShadow(0), value{data, r.argShadow(1)}
	if strings.Contains(text, "{{") {
		p, err := r.engine.snippets.get(text, len(text), func() (*Parsed, error) {
			r.step(64 + len(text)/16)
			return r.engine.Parse("", text)
		})
		if err != nil {
			panic(err)
		}
		outer := r.local
		if len(p.defines) > 0 {
			r.local = append(outer, r.localDefinitions(p, source))
		}
		text = r.capture(&Template{parsed: p, root: p.top, source: source}, dot)
		r.local = outer
	} else if r.trace != nil {
		r.trace.result = source
	}
	if r.trace != nil && strings.Contains(text, noValue) {
		r.trace.result = &shadow{spans: withoutNoValue(text, spansOf(r.trace.result, len(text)))}
	}
	return strings.ReplaceAll(text, noValue, "")
}

// localDefinitions returns what a text given to tpl defines for that one call.
func (r *Run) localDefinitions(p *Parsed, source *shadow) map[string]*Template {
	defined := map[string]*Template{}
	for name, root := range p.defines {
		known := r.set.templates[name] != nil ||
			slices.ContainsFunc(r.local, func(outer map[string]*Template) bool { return outer[name] != nil })
		if !known || !parse.IsEmptyTree(root) {
			defined[name] = &Template{name: name, parsed: p, root: root, source: source}
		}
	}
	return defined
}
