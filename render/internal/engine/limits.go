package engine

import (
	"iter"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

// Limits bound a run. See render.Limits, which has the same fields.
type Limits struct {
	Depth, Size, Items, Memory, Steps int
}

func (l Limits) withDefaults() Limits {
	orDefault := func(limit, standard int) int {
		if limit <= 0 {
			return standard
		}
		return limit
	}
	return Limits{
		Depth:  orDefault(l.Depth, 2000),
		Size:   orDefault(l.Size, 64<<20),
		Items:  orDefault(l.Items, 1<<20),
		Memory: orDefault(l.Memory, 256<<20),
		Steps:  orDefault(l.Steps, 20_000_000),
	}
}

// These limits protect the stack and the parsers, and so are fixed.
const (
	maxNesting    = 50_000 // blocks and parentheses under way, over all calls
	maxValueDepth = 1000
)

const (
	ticksPerStep = 8   // words of a template that count as one step
	bytesPerStep = 512 // how much text counts as one step
	bytesPerTick = bytesPerStep / ticksPerStep
	checkEvery   = 1024
)

// budget is what a run has used.
type budget struct {
	steps, nextCheck int
	ticks            int
	nesting          int
	written          int // bytes of the finished files
	fresh            int // bytes allocated since the live values were last weighed
	kept             int // bytes that the run itself holds
}

// exceed ends the run. field names the field of Limits, if the limit is one.
func (r *Run) exceed(field, what string, most int) {
	r.check(&limit.Error{Limit: field, What: what, Max: int64(most)})
}

// tick counts work that is too small to be a step.
func (r *Run) tick(n int) {
	if r.ticks += n; r.ticks >= ticksPerStep {
		r.step(r.ticks / ticksPerStep)
		r.ticks %= ticksPerStep
	}
}

// stepKeys counts the work of hashing or sorting the keys of a map.
func (r *Run) stepKeys(m map[string]any) {
	for key := range m {
		r.tick(ticksPerStep/2 + len(key)/bytesPerTick)
	}
}

func (r *Run) step(n int) {
	if r.steps += n; r.steps >= r.nextCheck {
		r.checkpoint()
	}
}

func (r *Run) checkpoint() {
	if err := r.ctx.Err(); err != nil {
		panic(&Error{Message: err.Error(), Cause: err})
	}
	if r.steps > r.limits.Steps {
		r.exceed("Steps", "the number of steps", r.limits.Steps)
	}
	if r.trace != nil && r.trace.records > maxRecords {
		r.exceed("", "the size of the trace", maxRecords)
	}
	r.nextCheck = r.steps + min(checkEvery, r.limits.Steps-r.steps)
}

func (r *Run) descend() {
	if r.nesting++; r.nesting > maxNesting {
		r.exceed("", "the nesting of blocks and calls", maxNesting)
	}
}

// reserve is called before n bytes are written.
func (r *Run) reserve(n int) {
	if r.written+len(r.out)+n > r.limits.Size {
		r.exceed("Size", "the output, in bytes,", r.limits.Size)
	}
}

// needBytes and needItems take floats, which a product cannot overflow.
func (r *Run) needBytes(n float64) {
	if n > float64(r.limits.Size) {
		r.exceed("Size", "the size of a text, in bytes,", r.limits.Size)
	}
}

func (r *Run) needItems(n float64) {
	if n > float64(r.limits.Items) {
		r.exceed("Items", "the number of items in a value", r.limits.Items)
	}
}

// size is what a value comes to when shared parts are counted each time.
type size struct{ items, bytes int }

// walk bounds a recursion over a value. With set and merge a template can make
// a value that holds itself, or doubles at each level; that is harmless until
// something follows it to the end.
type walk struct {
	run      *Run
	escaping bool // count what escapes may add to texts
	size
}

// measure ends the run unless the values, together, are within the limits.
func (r *Run) measure(values ...any) size {
	s := (&walk{run: r}).all(values)
	r.step(s.bytes / bytesPerStep)
	return s
}

func (w *walk) all(values []any) size {
	for _, v := range values {
		w.measure(v, 0)
	}
	w.run.needBytes(float64(w.bytes))
	return w.size
}

// escapedBytes is about what escaping adds to a text.
func escapedBytes(s string) int {
	added := 0
	for _, c := range s {
		if c < ' ' && c != '\n' || c == '<' || c == '>' || c == '&' || c == utf8.RuneError {
			added += 5
		}
	}
	return added
}

func (w *walk) visit(items, depth int) {
	if depth > maxValueDepth {
		w.run.exceed("", "the depth of a value (does it contain itself?)", maxValueDepth)
	}
	w.items += items
	w.bytes += 2 * depth * items // its indentation as YAML
	w.run.needItems(float64(w.items))
	w.run.needBytes(float64(w.bytes))
	w.run.step(1 + items/8)
}

func (w *walk) text(s string, depth int) {
	if w.bytes += len(s); depth > 8 {
		w.bytes += 2 * depth * (strings.Count(s, "\n") + strings.Count(s, " "))
	}
	if w.escaping && w.bytes > w.run.limits.Size/8 {
		w.bytes += escapedBytes(s)
	}
	w.run.needBytes(float64(w.bytes))
}

// exportedFields yields what templates can see of a struct, such as a certificate.
func exportedFields(rv reflect.Value) iter.Seq[any] {
	return func(yield func(any) bool) {
		for _, field := range rv.Fields() {
			if field.CanInterface() && !yield(field.Interface()) {
				return
			}
		}
	}
}

func (w *walk) measure(v any, depth int) {
	switch c := v.(type) {
	case nil, bool, int, int64, float64:
	case string:
		w.text(c, depth)
	case []byte:
		w.bytes += len(c)
		if w.escaping && w.bytes > w.run.limits.Size/8 {
			w.bytes += escapedBytes(string(c))
		}
		w.run.needBytes(float64(w.bytes))
	case map[string]any:
		w.visit(len(c), depth)
		for key, item := range c {
			w.text(key, 0)
			w.measure(item, depth+1)
		}
	case Values:
		w.measure(map[string]any(c), depth)
	case []any:
		w.visit(len(c), depth)
		for _, item := range c {
			w.measure(item, depth+1)
		}
	case *Capabilities, Capabilities, VersionSet:
		w.run.asked["*"] = true
		w.bytes += 4 << 10
	default:
		switch rv := reflect.ValueOf(v); rv.Kind() {
		case reflect.String:
			w.measure(rv.String(), depth)
		case reflect.Struct:
			for field := range exportedFields(rv) {
				w.measure(field, depth+1)
			}
		case reflect.Map, reflect.Slice:
			w.visit(rv.Len(), depth)
			w.run.step(rv.Len() / 8)
			for key, item := range rv.Seq2() {
				w.measure(key.Interface(), depth+1)
				w.measure(item.Interface(), depth+1)
			}
		}
	}
}
