package engine

import (
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
	"unsafe"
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
	maxPattern    = 256 << 10 // bytes in a regular expression or version range
)

const (
	entryBytes   = 96  // about what an entry of a map takes
	itemBytes    = 16  // and an element of a list
	bytesPerStep = 512 // how much text counts as one step
	checkEvery   = 1024
)

// LimitError says which limit a run met.
type LimitError struct {
	// Limit names a field of Limits, and is empty for a fixed limit.
	Limit string
	What  string
	Max   int
}

func (e *LimitError) Error() string {
	if e.Limit == "" {
		return fmt.Sprintf("%s exceeds the limit of %d", e.What, e.Max)
	}
	return fmt.Sprintf("%s exceeds the limit of %d (Limits.%s)", e.What, e.Max, e.Limit)
}

// budget is what a run has used.
type budget struct {
	steps, nextCheck int
	nesting          int
	written          int // bytes of the finished files
	fresh            int // bytes allocated since the live values were last weighed
}

func (r *Run) exceed(limit, what string, most int) {
	err := &LimitError{Limit: limit, What: what, Max: most}
	panic(&Error{Message: err.Error(), Cause: err})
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

// account checks and counts what a function returned.
func (r *Run) account(result any) {
	switch c := result.(type) {
	case nil, bool, int, int64, float64:
	case string:
		r.needBytes(float64(len(c)))
		r.allocated(len(c))
	default:
		switch rv := reflect.ValueOf(result); rv.Kind() {
		case reflect.Map:
			r.needItems(float64(rv.Len()))
			r.allocated((rv.Len() + 4) * entryBytes)
		case reflect.Slice:
			if _, isFile := result.([]byte); !isFile {
				r.needItems(float64(rv.Len()))
				r.step(rv.Len() / 8)
				r.allocated((rv.Len() + 2) * itemBytes)
			}
		}
	}
}

// allocated counts new bytes. Charts that grow a list or text in a loop
// allocate far more than they keep, so only what is still reachable counts
// against the limit, and is weighed whenever it may have grown by much.
func (r *Run) allocated(bytes int) {
	r.step(bytes / bytesPerStep)
	if r.fresh += bytes; r.fresh > r.limits.Memory/4 {
		r.fresh = 0
		if r.liveBytes() > r.limits.Memory {
			r.exceed("Memory", "the memory held by templates, in bytes,", r.limits.Memory)
		}
	}
}

func (r *Run) liveBytes() int {
	pending := append([]any(nil), r.args...)
	for _, v := range r.vars {
		pending = append(pending, v.v)
	}
	for _, take := range r.tape.takes {
		pending = append(pending, take.result)
	}
	type extent struct {
		start  unsafe.Pointer
		length int
	}
	total, seen := 0, map[extent]bool{}
	firstSight := func(rv reflect.Value) bool {
		e := extent{rv.UnsafePointer(), rv.Len()}
		known := seen[e]
		seen[e] = true
		return !known
	}
	for len(pending) > 0 && total <= r.limits.Memory {
		rv := reflect.ValueOf(pending[len(pending)-1])
		pending = pending[:len(pending)-1]
		switch kind := rv.Kind(); {
		case kind == reflect.String && (rv.Len() < entryBytes || firstSight(rv)):
			total += rv.Len()
		case kind == reflect.Map && rv.Type() != reflect.TypeFor[Files]() && firstSight(rv):
			total += (rv.Len() + 4) * entryBytes
			for key, item := range rv.Seq2() {
				pending = append(pending, key.Interface(), item.Interface())
			}
		case kind == reflect.Slice && firstSight(rv):
			total += (rv.Len() + 2) * int(rv.Type().Elem().Size())
			if elem := rv.Type().Elem().Kind(); elem > reflect.Complex128 {
				for i := range rv.Len() {
					pending = append(pending, rv.Index(i).Interface())
				}
			}
		}
	}
	r.steps += len(seen) / 4
	return total
}

// Weight is about the memory that a freshly parsed tree takes, texts aside.
func Weight(tree any) int {
	total := itemBytes
	switch c := tree.(type) {
	case map[string]any:
		total += max(len(c), 4) * entryBytes
		for _, item := range c {
			total += Weight(item)
		}
	case []any:
		for _, item := range c {
			total += itemBytes + Weight(item)
		}
	}
	return total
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
func (r *Run) measure(values ...any) size { return (&walk{run: r}).all(values) }

func (w *walk) all(values []any) size {
	for _, v := range values {
		w.measure(v, 0)
	}
	w.run.needBytes(float64(w.bytes))
	w.run.step(w.bytes / bytesPerStep)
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

func (w *walk) measure(v any, depth int) {
	switch c := v.(type) {
	case nil, bool, int, int64, float64:
	case string:
		if w.bytes += len(c); depth > 8 {
			w.bytes += 2 * depth * (strings.Count(c, "\n") + strings.Count(c, " "))
		}
		if w.escaping && w.bytes > w.run.limits.Size/8 {
			w.bytes += escapedBytes(c)
			w.run.needBytes(float64(w.bytes))
		}
	case []byte:
		w.bytes += len(c)
	case map[string]any:
		w.visit(len(c), depth)
		for key, item := range c {
			w.bytes += len(key)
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
		case reflect.Map, reflect.Slice:
			w.visit(rv.Len(), depth)
			for key, item := range rv.Seq2() {
				w.measure(key.Interface(), depth+1)
				w.measure(item.Interface(), depth+1)
			}
		}
	}
}
