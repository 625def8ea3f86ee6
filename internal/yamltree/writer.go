package yamltree

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"
)

// maxPlainKeyBytes is the longest key that is written without "? ".
const maxPlainKeyBytes = 128

// writer encodes the trees that charts commonly pass to toYaml, byte for byte as
// the library would. It gives up at other Go types, control characters and
// unusual keys.
type writer struct {
	out       []byte
	lineStart int // offset of the current line, plus its bytes that add no column
	keys      []string
	limits    Limits
	gaveUp    bool
	err       error // a limit was passed; gaveUp is set too
}

// place is where a node stands.
type place uint8

const (
	atRoot    place = iota
	afterDash       // a collection may start on this line
	afterKey        // a collection starts on the next line
)

func (w *writer) column() int { return len(w.out) - w.lineStart }

// newLine starts a line, unless a block scalar has just done so.
func (w *writer) newLine(indent int) {
	if w.column() > 0 {
		w.out = append(w.out, '\n')
	}
	w.lineStart = len(w.out)
	if int64(len(w.out)) > w.limits.TreeBytes {
		w.gaveUp, w.err = true, w.limits.tooLarge()
		return
	}
	w.out = appendRepeated(w.out, ' ', indent)
}

// node writes a value of the collection whose entries stand at column indent.
func (w *writer) node(value any, at place, indent, depth int) {
	switch t := value.(type) {
	case map[string]any:
		writeMap(w, t, at, indent, depth+1)
	case map[string]string:
		writeMap(w, t, at, indent, depth+1)
	case []any:
		writeList(w, t, at, indent, depth+1)
	case []string:
		writeList(w, t, at, indent, depth+1)
	case []map[string]any:
		writeList(w, t, at, indent, depth+1)
	case string:
		w.space(at)
		w.text(t, indent+2)
	default:
		w.space(at)
		w.simple(value)
	}
}

func (w *writer) space(at place) {
	if at != atRoot {
		w.out = append(w.out, ' ')
	}
}

func (w *writer) simple(value any) {
	switch t := value.(type) {
	case nil:
		w.out = append(w.out, "null"...)
	case bool:
		w.out = strconv.AppendBool(w.out, t)
	case int:
		w.out = strconv.AppendInt(w.out, int64(t), 10)
	case int64:
		w.out = strconv.AppendInt(w.out, t, 10)
	case float64:
		switch {
		case math.IsNaN(t) || math.Abs(t) > maxExact:
			w.gaveUp = true
		case t == math.Trunc(t):
			w.out = strconv.AppendInt(w.out, int64(t), 10)
		default:
			w.out = strconv.AppendFloat(w.out, t, 'g', -1, 64)
		}
	default:
		w.gaveUp = true
	}
}

// open reports whether a collection has entries to write, and if it has none
// writes it whole.
func (w *writer) open(size int, isNil bool, empty string, at place, depth int) bool {
	switch {
	case isNil:
		empty = "null"
	case size > 0 && depth > w.limits.Depth:
		w.gaveUp, w.err = true, w.limits.tooDeep()
		return false
	case size > 0:
		return true
	}
	w.space(at)
	w.out = append(w.out, empty...)
	return false
}

// entry starts a collection's entry number i.
func (w *writer) entry(i int, at place, indent int) {
	if i > 0 || at == afterKey {
		w.newLine(indent)
	} else {
		w.space(at)
	}
}

func writeMap[V any](w *writer, entries map[string]V, at place, indent, depth int) {
	if !w.open(len(entries), entries == nil, "{}", at, depth) {
		return
	}
	if at != atRoot {
		indent += 2
	}
	base := len(w.keys)
	for key := range entries {
		w.keys = append(w.keys, key)
	}
	// The natural order is not a strict one for every set of keys. Sorting by
	// bytes first makes the result independent of the map's order.
	keys := w.keys[base:]
	slices.Sort(keys)
	slices.SortFunc(keys, w.compareKeys)
	for i := 0; i < len(keys) && !w.gaveUp; i++ {
		w.entry(i, at, indent)
		w.key(keys[i])
		w.node(entries[keys[i]], afterKey, indent, depth)
	}
	w.keys = w.keys[:base]
}

func writeList[V any](w *writer, items []V, at place, indent, depth int) {
	if !w.open(len(items), items == nil, "[]", at, depth) {
		return
	}
	if at == afterDash {
		indent += 2
	}
	for i := 0; i < len(items) && !w.gaveUp; i++ {
		w.entry(i, at, indent)
		w.out = append(w.out, '-')
		w.node(items[i], afterDash, indent, depth)
	}
}

// compareKeys is the library's natural order. Where two keys first differ,
// punctuation comes before digits, digits before letters, and runs of digits
// compare as numbers.
func (w *writer) compareKeys(a, b string) int {
	i := 0
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	if i == len(a) || i == len(b) {
		return cmp.Compare(len(a), len(b))
	}
	x, y := a[i], b[i]
	switch {
	case x >= utf8.RuneSelf || y >= utf8.RuneSelf:
		w.gaveUp = true
		return 0
	case isLetter(x) && isLetter(y):
		return cmp.Compare(x, y)
	case isLetter(x):
		return 1
	case isLetter(y):
		return -1
	}
	// Inside a number, a zero is a digit like any other and no padding.
	var lead int64
	for j := i - 1; (x == '0' || y == '0') && j >= 0 && (isDigit(a[j]) || a[j] >= utf8.RuneSelf); j-- {
		w.gaveUp = w.gaveUp || a[j] >= utf8.RuneSelf
		if a[j] != '0' {
			lead = 1
		}
	}
	numberA, digitsA := w.digitRun(a[i:], lead)
	numberB, digitsB := w.digitRun(b[i:], lead)
	return cmp.Or(cmp.Compare(numberA, numberB), cmp.Compare(digitsA, digitsB), cmp.Compare(x, y))
}

func (w *writer) digitRun(s string, lead int64) (number int64, digits int) {
	for number = lead; digits < len(s) && isDigit(s[digits]); digits++ {
		number = number*10 + int64(s[digits]-'0')
	}
	w.gaveUp = w.gaveUp || digits < len(s) && s[digits] >= utf8.RuneSelf
	return number, digits
}
