package engine

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

func addText(m map[string]any) {
	m["toString"], m["quote"] = (*Run).toString, (*Run).quote
	m["indent"] = func(r *Run, width int, s string) string { return r.indent("", width, s) }
	m["nindent"] = func(r *Run, width int, s string) string { return r.indent("\n", width, s) }
}

// wholeNumber reports whether fmt would print f with an exponent although it
// is a whole number that an int64 can hold.
func wholeNumber(f float64) bool {
	size := math.Abs(f)
	return size >= 1e6 && size < 1<<63 && f == math.Trunc(f)
}

// wholeNumbers returns v with such numbers as int64, copying only what has to
// change. v must have been measured.
func wholeNumbers(v any) (result any, changed bool) {
	switch c := v.(type) {
	case float64:
		if wholeNumber(c) {
			return int64(c), true
		}
	case []any:
		if list, changed := wholeNumbersIn(c); changed {
			return list, true
		}
	case [][]any:
		lists := make([][]any, len(c))
		for i := range c {
			lists[i], _ = wholeNumbersIn(c[i])
		}
		return lists, true
	case Values:
		return wholeNumbers(map[string]any(c))
	case map[string]any:
		var copied map[string]any
		for key, item := range c {
			if item, changed := wholeNumbers(item); changed {
				if copied == nil {
					copied = maps.Clone(c)
				}
				copied[key] = item
			}
		}
		if copied != nil {
			return copied, true
		}
	}
	return v, false
}

func wholeNumbersIn(list []any) (result []any, changed bool) {
	for i, item := range list {
		if item, ok := wholeNumbers(item); ok {
			if !changed {
				list, changed = slices.Clone(list), true
			}
			list[i] = item
		}
	}
	return list, changed
}

// printable makes v safe and right to hand to fmt.
func (r *Run) printable(v any) any {
	r.step(r.measure(v).items)
	v, _ = wholeNumbers(v)
	return v
}

func (r *Run) toString(v any) string {
	if text, ok := ScalarText(v); ok {
		return text
	} else if data, ok := v.([]byte); ok {
		return string(data)
	}
	return fmt.Sprint(r.printable(v))
}

// ScalarText returns a text, boolean or number as templates print it.
func ScalarText(v any) (string, bool) {
	switch c := v.(type) {
	case string:
		return c, true
	case bool:
		return strconv.FormatBool(c), true
	case int:
		return strconv.Itoa(c), true
	case int64:
		return strconv.FormatInt(c, 10), true
	case float64:
		if wholeNumber(c) {
			return strconv.FormatInt(int64(c), 10), true
		}
		return strconv.FormatFloat(c, 'g', -1, 64), true
	}
	return "", false
}

func (r *Run) quote(args ...any) any {
	var buffer [128]byte
	out := buffer[:0]
	for _, arg := range args {
		if arg == nil {
			continue
		}
		if len(out) > 0 {
			out = append(out, ' ')
		}
		s := r.toString(arg)
		if size := len(out) + len(s); size > r.limits.Size/8 {
			r.needBytes(float64(size + escapedBytes(s)))
		}
		out = strconv.AppendQuote(out, s)
	}
	return string(out)
}

func (r *Run) indent(prefix string, width int, s string) string {
	if width < 0 {
		r.failf(nil, "the width must not be negative")
	}
	lines := strings.Count(s, "\n") + 1
	r.needBytes(float64(len(s)) + float64(lines)*float64(width))
	r.tick(lines / 4)
	pad := strings.Repeat(" ", width)
	var b strings.Builder
	b.Grow(len(prefix) + len(s) + lines*width)
	b.WriteString(prefix)
	for line := range strings.SplitAfterSeq(s, "\n") {
		b.WriteString(pad)
		b.WriteString(line)
	}
	return b.String()
}

// scalarBytes is about the length of a number, or of the note on a verb that does not fit.
const scalarBytes = 16

func (r *Run) printf(format string, args ...any) string {
	sizes := make([]size, 0, 8)
	for _, arg := range args {
		sizes = append(sizes, r.measure(arg))
	}
	r.tick(len(format) / 8)
	total, copied := float64(len(format)), false
	for v := range verbs(format, args) {
		if v.arg < 0 || v.arg >= len(args) {
			continue
		}
		// A width applies to every element of a list or map.
		bytes, items := float64(sizes[v.arg].bytes), float64(2*sizes[v.arg].items+1)
		if v.letter != 's' && v.letter != 'v' {
			bytes *= 3 // as hexadecimal digits or escapes
		}
		total += bytes + (v.width+scalarBytes)*items
		r.needBytes(total)
		r.tick(int(items) * ticksPerStep / 2)
		var arg any
		var changed bool
		switch v.letter {
		case 'v':
			arg, changed = wholeNumbers(args[v.arg])
		case 'T':
			arg, changed = typeName(args[v.arg]), true
		}
		// An argument that another verb also uses must keep its type.
		if changed && !strings.Contains(format, "[") || changed && v.letter == 'v' && r.usedOnlyAs('v', v.arg, format, args) {
			if !copied {
				args, copied = slices.Clone(args), true
			}
			if args[v.arg] = arg; v.letter == 'T' {
				r.step(len(format) / bytesPerStep)
				format = format[:v.at] + "s" + format[v.at+1:]
			}
		}
	}
	// Arguments that no verb takes are printed at the end.
	if !strings.Contains(format, "[") {
		all := 0
		for _, s := range sizes {
			all += s.bytes + scalarBytes*s.items
		}
		r.needBytes(float64(all))
	}
	return fmt.Sprintf(format, args...)
}

func (r *Run) usedOnlyAs(letter byte, arg int, format string, args []any) bool {
	r.tick(len(format))
	for v := range verbs(format, args) {
		if v.arg == arg && v.letter != letter {
			return false
		}
	}
	return true
}

// verb is one directive of a printf format.
type verb struct {
	letter byte
	at     int // the letter's offset in the format
	arg    int
	width  float64 // the width plus the precision
}

func verbs(format string, args []any) func(func(verb) bool) {
	return func(yield func(verb) bool) {
		next := 0
		for i := 0; i < len(format); i++ {
			if format[i] != '%' {
				continue
			}
			var width, number float64
			for i++; i < len(format) && strings.IndexByte("+-# .*[]0123456789", format[i]) >= 0; i++ {
				switch c := format[i]; {
				case c >= '0' && c <= '9':
					number = number*10 + float64(c-'0')
					continue
				case c == ']':
					next, number = int(min(number, math.MaxInt32))-1, 0
				case c == '*':
					if next >= 0 && next < len(args) {
						n, _ := integer(args[next])
						width += math.Abs(float64(n))
					}
					next++
				}
				width, number = width+number, 0
			}
			if i < len(format) && format[i] != '%' {
				if !yield(verb{format[i], i, next, width + number}) {
					return
				}
				next++
			}
		}
	}
}
