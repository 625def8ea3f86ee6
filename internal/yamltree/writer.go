package yamltree

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxPlainKeyBytes is the longest key that is written without "? ".
const maxPlainKeyBytes = 128

// writer encodes a tree byte for byte as sigs.k8s.io/yaml does, except where that
// loses data on its way through JSON text: it fails on U+007F to U+009F, U+FFFE,
// U+FFFF and keys of over 1,024 characters, and turns U+0085 into a space.
type writer struct {
	out       []byte
	lineStart int // offset of the current line, plus its bytes that add no column
	keys      []string
	limits    Limits
	err       error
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
		w.err = w.limits.tooLarge()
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
		w.text(validText(t), indent+2)
	case nil, bool, int, int64, float64, json.Number:
		w.space(at)
		w.simple(value)
	default:
		w.viaJSON(value, at, indent, depth)
	}
}

// viaJSON writes the JSON form of any other Go value.
func (w *writer) viaJSON(value any, at place, indent, depth int) {
	if w.err = w.limits.Check(value); w.err != nil {
		return
	}
	var text []byte
	if text, w.err = json.Marshal(value); w.err != nil {
		return
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var tree any
	if w.err = decoder.Decode(&tree); w.err == nil {
		w.node(tree, at, indent, depth)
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
		case math.IsNaN(t) || math.IsInf(t, 0):
			_, w.err = json.Marshal(t)
		case t != math.Trunc(t):
			w.out = strconv.AppendFloat(w.out, t, 'g', -1, 64)
		case math.Abs(t) <= maxExact:
			w.out = strconv.AppendInt(w.out, int64(t), 10)
		default:
			w.number(json.Number(strconv.FormatFloat(t, 'f', -1, 64)))
		}
	case json.Number:
		w.number(t)
	}
}

// number writes an integer of up to 64 bits in full, and anything else as a float.
func (w *writer) number(n json.Number) {
	text := cmp.Or(string(n), "0")
	if i, err := strconv.ParseInt(text, 10, 64); err == nil {
		w.out = strconv.AppendInt(w.out, i, 10)
	} else if u, err := strconv.ParseUint(text, 10, 64); err == nil {
		w.out = strconv.AppendUint(w.out, u, 10)
	} else if f, err := strconv.ParseFloat(text, 64); err == nil {
		w.out = strconv.AppendFloat(w.out, f, 'g', -1, 64)
	} else if _, w.err = json.Marshal(n); w.err == nil {
		w.out = append(w.out, text...) // it is beyond a float64
	}
}

// open reports whether a collection has entries to write, and if it has none
// writes it whole.
func (w *writer) open(size int, isNil bool, empty string, at place, depth int) bool {
	switch {
	case isNil:
		empty = "null"
	case size > 0 && depth > w.limits.Depth:
		w.err = w.limits.tooDeep()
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
	base := len(w.keys)
	for key := range entries {
		if !utf8.ValidString(key) {
			w.keys = w.keys[:base]
			w.viaJSON(entries, at, indent, depth-1)
			return
		}
		w.keys = append(w.keys, key)
	}
	if at != atRoot {
		indent += 2
	}
	// The natural order is not a strict one for every set of keys. Sorting by
	// bytes first makes the result independent of the map's order.
	keys := w.keys[base:]
	slices.Sort(keys)
	slices.SortFunc(keys, compareKeys)
	for i := 0; i < len(keys) && w.err == nil; i++ {
		w.entry(i, at, indent)
		w.node(entries[keys[i]], w.key(keys[i], indent), indent, depth)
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
	for i := 0; i < len(items) && w.err == nil; i++ {
		w.entry(i, at, indent)
		w.out = append(w.out, '-')
		w.node(items[i], afterDash, indent, depth)
	}
}

// compareKeys is the library's natural order. Where two keys first differ,
// punctuation comes before digits, digits before letters, and runs of digits
// compare as numbers.
func compareKeys(a, b string) int {
	i := 0
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	if i == len(a) || i == len(b) {
		return cmp.Compare(len(a), len(b))
	}
	for !utf8.RuneStart(a[i]) {
		i--
	}
	x, _ := utf8.DecodeRuneInString(a[i:])
	y, _ := utf8.DecodeRuneInString(b[i:])
	switch first, second := unicode.IsLetter(x), unicode.IsLetter(y); {
	case first && second:
		return cmp.Compare(x, y)
	case first:
		return 1
	case second:
		return -1
	}
	// Inside a number, a zero is a digit like any other and no padding.
	var lead int64
	if x == '0' || y == '0' {
		before := a[len(strings.TrimRightFunc(a[:i], unicode.IsDigit)):i]
		lead = int64(min(len(strings.Trim(before, "0")), 1))
	}
	numberA, digitsA := digitRun(a[i:], lead)
	numberB, digitsB := digitRun(b[i:], lead)
	return cmp.Or(cmp.Compare(numberA, numberB), cmp.Compare(digitsA, digitsB), cmp.Compare(x, y))
}

func digitRun(s string, number int64) (_ int64, digits int) {
	for _, r := range s {
		if !unicode.IsDigit(r) {
			break
		}
		number, digits = number*10+int64(r-'0'), digits+1
	}
	return number, digits
}
