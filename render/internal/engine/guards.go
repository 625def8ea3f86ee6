package engine

import (
	"math"
	"reflect"
	"strings"
)

// guard refuses a call that would pass a limit, and charges what it costs
// beyond its size. It runs before the function allocates.
type guard func(r *Run, args []any)

func number(v any) float64 { return float64(v.(int)) }

func length(v any) float64 {
	if rv := reflect.ValueOf(v); rv.Kind() == reflect.String || rv.Kind() == reflect.Slice || rv.Kind() == reflect.Map {
		return float64(rv.Len())
	}
	return 0
}

// textGuards returns the guards of functions on text, by their names.
func textGuards() map[string]guard {
	return map[string]guard{
		"repeat": func(r *Run, a []any) { r.needBytes(number(a[0]) * length(a[1])) },
		"randBytes": func(r *Run, a []any) {
			r.needBytes(number(a[0]) * 4 / 3)
			r.work(number(a[0]) / 64)
		},
		"randAlpha randAlphaNum randAscii randNumeric": func(r *Run, a []any) {
			r.needBytes(number(a[0]) * 4) // they work on runes
			r.work(number(a[0]) * 2)
		},
		"trimAll trimall": func(r *Run, a []any) { r.work(length(a[0]) * length(a[1]) / 256) },
		"contains":        func(r *Run, a []any) { r.needSearch(a[0], a[1]) },
		"replace": func(r *Run, a []any) {
			r.needSearch(a[0], a[2])
			count := float64(strings.Count(a[2].(string), a[0].(string)))
			r.needBytes(length(a[2]) + count*(length(a[1])-length(a[0])))
			r.work(count / 16)
		},
		"split splitList splitn": func(r *Run, a []any) {
			r.needSearch(a[0], a[len(a)-1])
			parts := float64(strings.Count(a[len(a)-1].(string), a[0].(string)))
			if n, limited := a[1].(int); limited && n >= 0 {
				parts = min(parts, float64(n))
			}
			r.needItems(parts)
			r.work(parts / 8)
		},
		"wrapWith": func(r *Run, a []any) { r.needBytes(length(a[2]) / max(number(a[0]), 1) * length(a[1])) },
		"join": func(r *Run, a []any) {
			if _, isText := a[1].(string); !isText {
				r.needBytes(length(a[0]) * length(a[1]))
			}
		},
		// Each factor makes the exact product up to 300 digits longer.
		"mulf divf": func(r *Run, a []any) { r.work(math.Pow(float64(len(a)), 3) / 16) },
	}
}

// listGuards returns the guards of functions on lists and maps, by their names.
func listGuards() map[string]guard {
	return map[string]guard{
		"until":     func(r *Run, a []any) { r.needItems(math.Abs(number(a[0]))) },
		"untilStep": func(r *Run, a []any) { r.needSequence(number(a[0]), number(a[1]), number(a[2])) },
		"seq": func(r *Run, a []any) {
			count := 0.0
			switch len(a) {
			case 1:
				count = r.needSequence(0, math.Abs(number(a[0])), 1)
			case 2:
				count = r.needSequence(number(a[0]), number(a[1]), math.Copysign(1, number(a[1])-number(a[0])))
			case 3:
				count = r.needSequence(number(a[0]), number(a[2]), number(a[1]))
			}
			r.work(count)
		},
		"concat keys": func(r *Run, a []any) {
			total := 0.0
			for _, list := range a {
				total += length(list)
			}
			r.needItems(total)
		},
		// These read a whole list, although their result may be short.
		"compact chunk": func(r *Run, a []any) {
			r.work(length(a[len(a)-1]) / 4)
			r.allocated(int(length(a[len(a)-1])) * itemBytes)
		},
		"omit":    func(r *Run, a []any) { r.stepKeys(a[0].(map[string]any)) },
		"pluck":   func(r *Run, a []any) { r.work(length(a[0]) * float64(len(a)) / bytesPerStep) },
		"has":     func(r *Run, a []any) { r.needMembership(a[0], a[1]) },
		"uniq":    func(r *Run, a []any) { r.needComparisons(length(a[0]), a[0]) },
		"without": func(r *Run, a []any) { r.needComparisons(2*float64(len(a)-1), a[0]) },
	}
}

// work counts the steps that a slow call is about to be worth.
func (r *Run) work(steps float64) { r.step(int(max(0, min(steps, 1<<30)))) }

// needSearch charges for a long needle, which may be compared at many places.
func (r *Run) needSearch(needle, text any) {
	r.work(length(needle) * (length(text) - length(needle)) / (1 << 20))
}

// needComparisons charges for comparing half of a list's items with so many values.
func (r *Run) needComparisons(count float64, list any) {
	s := r.measure(list)
	r.work(count * (length(list)/32 + (float64(s.items)-length(list))/8 + float64(s.bytes)/8192))
}

// needMembership charges for comparing a value with each item of a list. Comparing
// a scalar never looks inside an item.
func (r *Run) needMembership(needle, list any) {
	if _, isAPIs := list.(VersionSet); !isAPIs {
		switch needle.(type) {
		case nil, bool, int, int64, float64, string:
			r.work(length(list) * (1.0/16 + length(needle)/8192))
			return
		}
	}
	s := r.measure(needle, list) // which also notes that the APIs were read
	r.step(s.items + s.bytes/encoding.bytesPerStep)
}

// needSequence returns the length of the sequence.
func (r *Run) needSequence(start, stop, step float64) float64 {
	if math.Abs(stop)+math.Abs(step) >= math.MaxInt {
		r.needItems(math.Inf(1)) // the counter would wrap around, and never reach stop
	}
	if step == 0 {
		return 0
	}
	r.needItems((stop - start) / step)
	return (stop - start) / step
}
