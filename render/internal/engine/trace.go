package engine

import (
	"context"
	"maps"
	"reflect"
	"strconv"
	"strings"
	"text/template/parse"
	"unsafe"
)

// maxRecords bounds the spans and shadows of a trace, at some 100 bytes each.
const maxRecords = 5_000_000

// Input is something that templates read: a node of the values, a field of a
// built-in object, or the result of a function such as lookup.
type Input struct {
	// Value is what was there when it was read.
	Value any
	// Read is set once a template has asked for it, whether or not it exists.
	// Whole is set if it was then used with all that is below it.
	Read, Whole bool
	// Secret is set on a Secret that lookup returned.
	Secret bool

	parent   *Input
	key      string
	index    bool // key is a position in a list
	children map[string]*Input
	self     shadow
}

func newInput(parent *Input, key string) *Input {
	in := &Input{parent: parent, key: key}
	in.self.input = in
	return in
}

func (in *Input) child(key string) *Input {
	c := in.children[key]
	if c == nil {
		if in.children == nil {
			in.children = map[string]*Input{}
		}
		c = newInput(in, key)
		in.children[key] = c
	}
	return c
}

// Parent returns the input that holds this one, or nil.
func (in *Input) Parent() *Input { return in.parent }

// Key returns its key in the parent, and whether that is a list's index. The
// key of a root is ".Values", ".Release" and so on, or a function's name.
func (in *Input) Key() (key string, index bool) { return in.key, in.index }

// Walk visits in and the inputs below it, in order of their keys.
func (in *Input) Walk(visit func(*Input)) {
	visit(in)
	for _, key := range sortedKeys(in.children) {
		in.children[key].Walk(visit)
	}
}

// shadow says where a value came from. It never changes once made, and nil
// stands for a constant.
type shadow struct {
	input *Input    // the value is this input, unchanged
	from  []*shadow // it was computed from these
	conds []*shadow // these only chose it
	spans []span    // of a text, covering all of it
	items []*shadow // of a list
	chain *link     // where it was written, if it was parsed out of a text
}

// span is a stretch of text with one origin.
type span struct {
	start, end int
	src        *shadow
	chain      *link
	literal    bool // it stands in a template, outside any action
}

// link is a place that wrote a span. inner is the place that it got it from,
// such as a line of an included template.
type link struct {
	tmpl  *Template
	pos   parse.Pos
	conds *condition
	inner *link
}

// condition is the test of an enclosing if, with or range.
type condition struct {
	sh    *shadow
	outer *condition
}

// tracer follows origins through a run. The methods that the evaluator calls
// without asking first do nothing on a nil tracer.
type tracer struct {
	// Maps change in place and are reached by many ways, so the origins of
	// their entries are kept by the map's identity.
	homes   map[unsafe.Pointer]*Input
	entries map[unsafe.Pointer]map[string]*shadow

	out   []span // of Run.out
	files map[string][]span
	conds *condition

	args     []*shadow // of Run.args
	result   *shadow   // left by a function that traces itself
	subject  *shadow   // what an error is about
	lastText string    // the last argument of the latest call

	records int
	failed  bool
}

// NewTracedRun starts a run that repeats the recorded one and notes where its
// output comes from. The data given to it must be fresh.
func (e *Engine) NewTracedRun(ctx context.Context, set *Set, tape Tape) *Run {
	r := e.NewRun(ctx, set, nil)
	r.tape = tape
	r.trace = &tracer{
		homes:   map[unsafe.Pointer]*Input{},
		entries: map[unsafe.Pointer]map[string]*shadow{},
		files:   map[string][]span{},
	}
	return r
}

// Watch makes a tree an input of a traced run, under a name such as ".Values".
func (r *Run) Watch(name string, tree map[string]any) *Input {
	root := newInput(nil, name)
	r.trace.settle(root, tree)
	return root
}

// settle records which input each map of a tree is.
func (t *tracer) settle(in *Input, v any) {
	in.Value = v
	switch c := v.(type) {
	case map[string]any:
		t.homes[identity(c)] = in
		for key, item := range c {
			if isContainer(item) {
				t.settle(in.child(key), item)
			}
		}
	case []any:
		for i, item := range c {
			if isContainer(item) {
				child := in.child(strconv.Itoa(i))
				child.index = true
				t.settle(child, item)
			}
		}
	}
}

func isContainer(v any) bool {
	switch v.(type) {
	case map[string]any, Values, []any:
		return true
	}
	return false
}

func identity(m map[string]any) unsafe.Pointer { return reflect.ValueOf(m).UnsafePointer() }

func (t *tracer) startFile() { t.out, t.conds, t.subject = nil, nil, nil }

// entry returns the origin of v, which was found under key.
func (t *tracer) entry(of value, key string, v any) *shadow {
	if t == nil {
		return nil
	}
	parent := of.sh
	if m, ok := asMap(of.v); ok {
		id := identity(m)
		if sh, stored := t.entries[id][key]; stored {
			return sh
		}
		if home := t.homes[id]; home != nil {
			return t.read(home.child(key), v)
		}
		if parent != nil && parent.input == nil && v == nil {
			return nil
		}
	}
	if m, ok := asMap(v); ok {
		if home := t.homes[identity(m)]; home != nil {
			return t.read(home, v)
		}
	}
	switch v.(type) {
	case *Capabilities:
		return &newInput(nil, ".Capabilities").self
	case Files:
		return &newInput(nil, ".Files").self
	}
	if parent != nil && parent.input != nil {
		return t.read(parent.input.child(key), v)
	}
	return derived(parent)
}

// item returns the origin of v, which was found at index i.
func (t *tracer) item(of value, i int, v any) *shadow {
	switch {
	case t == nil || of.sh == nil:
		return nil
	case i < len(of.sh.items):
		return of.sh.items[i]
	case of.sh.input != nil:
		child := of.sh.input.child(strconv.Itoa(i))
		child.index = true
		return t.read(child, v)
	}
	return derived(of.sh)
}

func (t *tracer) read(in *Input, v any) *shadow {
	if !in.Read {
		t.records += 2
		in.Read, in.Value = true, v
	}
	return &in.self
}

// key returns the origin of the key of an entry: the map that has it.
func (t *tracer) key(of value, entry *shadow) *shadow {
	if t == nil || entry == nil {
		return nil
	}
	if in := entry.input; in != nil && in.parent != nil && in.parent.parent != nil {
		return derived(&in.parent.self)
	}
	return decidedBy(nil, entry, of.sh)
}

// store records the origin of an entry that was put into a map.
func (t *tracer) store(m map[string]any, key string, sh *shadow) {
	if t == nil {
		return
	}
	id := identity(m)
	if t.entries[id] == nil {
		t.entries[id] = map[string]*shadow{}
		t.records += 4
	}
	t.entries[id][key] = sh
	t.records++
}

func (t *tracer) copied(original, duplicate map[string]any) {
	if t == nil || original == nil {
		return
	}
	from, to := identity(original), identity(duplicate)
	if home := t.homes[from]; home != nil {
		t.homes[to] = home
	}
	if entries := t.entries[from]; entries != nil {
		t.entries[to] = maps.Clone(entries)
	}
	t.records += 4 + len(original)
}

// assume enters a block that sh decides, and returns what restore takes.
func (t *tracer) assume(sh *shadow) *condition {
	if t == nil {
		return nil
	}
	outer := t.conds
	if sh != nil {
		t.conds = &condition{sh, outer}
	}
	return outer
}

func (t *tracer) restore(outer *condition) {
	if t != nil {
		t.conds = outer
	}
}

// assigned returns the origin of a variable that outlives the present block.
func (t *tracer) assigned(sh *shadow) *shadow {
	if t == nil {
		return nil
	}
	var conds []*shadow
	for c := t.conds; c != nil; c = c.outer {
		conds = append(conds, c.sh)
	}
	t.records += len(conds) / 8
	return decidedBy(sh, conds...)
}

// derived returns the origin of something computed from others.
func derived(from ...*shadow) *shadow {
	var sh *shadow
	for _, f := range from {
		if f != nil {
			if sh == nil {
				sh = &shadow{}
			}
			sh.from = append(sh.from, f)
		}
	}
	return sh
}

// decidedBy returns sh with more conditions.
func decidedBy(sh *shadow, conds ...*shadow) *shadow {
	choice := derived(conds...)
	if choice == nil {
		return sh
	}
	var c shadow
	if sh != nil {
		c = *sh
	}
	c.conds = append(choice.from, c.conds...)
	return &c
}

// literal records a text node that is about to be written, line by line.
func (t *tracer) literal(r *Run, n *parse.TextNode) {
	at, pos := len(r.out), int(n.Pos)
	for line := range strings.Lines(r.tmpl.parsed.text[pos : pos+len(n.Text)]) {
		if source := r.tmpl.source; source != nil || r.tmpl.file == "" {
			for _, s := range sliceSpans(source, pos, pos+len(line)) {
				s.chain = &link{r.tmpl, parse.Pos(pos), t.conds, s.chain}
				t.write(s, at)
			}
		} else {
			t.write(span{end: len(line), chain: &link{r.tmpl, parse.Pos(pos), t.conds, nil}, literal: true}, at)
		}
		at, pos = at+len(line), pos+len(line)
	}
}

// printed records the result of an action that is about to be written.
func (t *tracer) printed(r *Run, v value, length int) {
	pos, first := r.node.Position(), len(t.out)
	sh := v.sh
	if _, isText := v.v.(string); !isText {
		sh = t.whole(v)
	}
	for _, s := range spansOf(sh, length) {
		if r.tmpl.source != nil { // the action itself is part of a value
			written := sliceSpans(r.tmpl.source, int(pos), int(pos)+1)[0]
			s.src = derived(s.src, written.src)
			if s.chain == nil {
				s.chain = written.chain
			}
		}
		t.write(s, len(r.out))
	}
	t.extend(r, t.out[first:])
}

// write keeps an empty span if a value is behind it: that explains an empty field.
func (t *tracer) write(s span, offset int) {
	if s.end > s.start || s.src != nil {
		s.start, s.end = s.start+offset, s.end+offset
		t.out = append(t.out, s)
		t.records++
	}
}

// extend records that spans came through the present node.
func (t *tracer) extend(r *Run, spans []span) {
	pos := r.node.Position()
	var last *link
	for i := range spans {
		if last == nil || last.inner != spans[i].chain {
			last = &link{r.tmpl, pos, t.conds, spans[i].chain}
		}
		spans[i].chain = last
	}
	t.records += len(spans)
	r.step(len(spans) / 16)
}

// cut removes the spans from first on, which begin at offset start, and
// returns them as an origin.
func (t *tracer) cut(first, start int) *shadow {
	sh := &shadow{spans: shifted(nil, t.out[first:], -start)}
	t.out = t.out[:first]
	return sh
}
