package engine

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

const (
	entryBytes = 96 // about what an entry of a map takes
	itemBytes  = 16 // and an element of a list
	// longText is the length from which a part of a text is copied out of it.
	longText = 256
)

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
			r.step(rv.Len() / 4)
			r.allocated((rv.Len() + 4) * entryBytes)
		case reflect.Struct:
			r.allocated(r.measure(result).bytes)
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
	r.weigh(bytes)
}

func (r *Run) weigh(bytes int) {
	if r.fresh += bytes; r.fresh > r.limits.Memory/4 {
		r.fresh = 0
		if r.liveBytes() > r.limits.Memory {
			r.exceed("Memory", "the memory held by templates, in bytes,", r.limits.Memory)
		}
	}
}

func (r *Run) liveBytes() int {
	pending := slices.Concat(r.args, r.held)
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
	total, seen := r.kept, map[extent]bool{}
	firstSight := func(rv reflect.Value) bool {
		e := extent{rv.UnsafePointer(), rv.Len()}
		known := seen[e]
		seen[e] = true
		return !known
	}
	visited := 0
	for ; len(pending) > 0 && total <= r.limits.Memory; visited++ {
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
		case kind == reflect.Struct:
			pending = slices.AppendSeq(pending, exportedFields(rv))
		case kind == reflect.Slice && firstSight(rv):
			total += (rv.Len() + 2) * int(rv.Type().Elem().Size())
			if elem := rv.Type().Elem().Kind(); elem > reflect.Complex128 {
				for i := range rv.Len() {
					pending = append(pending, rv.Index(i).Interface())
				}
			}
		}
	}
	r.steps += visited / 4
	return total
}

// Weight is about the memory that a freshly parsed tree takes.
func Weight(tree any) int {
	total := itemBytes
	switch c := tree.(type) {
	case string:
		total += len(c)
	case map[string]any:
		total += max(len(c), 4) * entryBytes
		for key, item := range c {
			total += len(key) + Weight(item)
		}
	case []any:
		for _, item := range c {
			total += itemBytes + Weight(item)
		}
	}
	return total
}

// separated copies the parts of a long text that a function has returned. Each
// would keep all of the text in memory, and count for only its own length.
func separated(result any, whole int) any {
	switch c := result.(type) {
	case string:
		if len(c) < whole {
			return strings.Clone(c)
		}
	case []string:
		for i, part := range c {
			c[i] = strings.Clone(part)
		}
	case map[string]string:
		for key, part := range c {
			c[key] = strings.Clone(part)
		}
	}
	return result
}

// keep counts bytes that stay in memory, out of the reach of templates.
func (r *Run) keep(bytes int) {
	r.kept += bytes
	r.allocated(bytes)
}
