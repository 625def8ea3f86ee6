package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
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
	r.tick(1 + len(list.Nodes))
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
		return r.iterateMap(over, c, n)
	case Values:
		return r.iterate(value{map[string]any(c), over.sh}, n)
	case VersionSet:
		r.asked["*"] = true
	}
	return r.iterateAny(over, n)
}

// iterateMap goes over the entries that a map has now. The body may change it.
func (r *Run) iterateMap(over value, m map[string]any, n *parse.RangeNode) int {
	keys := r.sortedKeys(m)
	items := make([]any, len(keys))
	var origins []*shadow
	for i, key := range keys {
		if items[i] = m[key]; r.trace != nil {
			origins = append(origins, r.trace.entry(over, key, items[i]))
		}
	}
	held := len(r.held)
	r.held = append(r.held, keys, items)
	r.allocated(2 * itemBytes * len(keys))
	for i, key := range keys {
		item := value{v: element(items[i])}
		if r.trace != nil {
			item.sh = origins[i]
		}
		if !r.turn(n, value{key, r.trace.key(over, item.sh)}, item) {
			break
		}
	}
	r.held = r.held[:held]
	return len(keys)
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
		r.step(4 * len(keys))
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
	case a.Kind() == reflect.String:
		return strings.Compare(a.String(), b.String())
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
	r.tick((1 + len(r.local)) * (1 + len(name)/bytesPerTick))
	for _, defined := range slices.Backward(r.local) {
		if t := defined[name]; t != nil {
			return t
		}
	}
	t := r.set.templates[name]
	if t == nil {
		panic(&Error{Message: fmt.Sprintf("no template %.200q is defined", name), Echoes: sh != nil})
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
		p, err := r.engine.snippets.get(text, func() (*Parsed, int, error) {
			r.step(64 + len(text)/64)
			p, err := parseText("", text, r.engine.funcs, new(atomic.Int64))
			if err == nil {
				r.step(p.size / nodeBytes)
			}
			return p, len(text), err
		})
		if err != nil {
			panic(err)
		}
		outer := r.local
		if len(p.defines) > 0 {
			r.local = append(outer, r.localDefinitions(p, source))
		}
		r.kept += p.size
		r.weigh(p.size)
		text = r.capture(&Template{parsed: p, root: p.top, source: source}, dot)
		r.local, r.kept = outer, r.kept-p.size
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
		r.tick((ticksPerStep + len(r.local)) * (1 + len(name)/bytesPerTick))
		known := r.set.templates[name] != nil ||
			slices.ContainsFunc(r.local, func(outer map[string]*Template) bool { return outer[name] != nil })
		if !known || !parse.IsEmptyTree(root) {
			defined[name] = &Template{name: name, parsed: p, root: root, source: source}
		}
	}
	return defined
}
