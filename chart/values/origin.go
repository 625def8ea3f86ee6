package values

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// Origin is a place that sets a value. Values from Go have no File or Flag.
type Origin struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"` // of the key, from 1
	Flag string `json:"flag,omitempty"` // with its key, such as "--set image.tag"
	// Value is a copy of what this place sets, and may be a secret. It is nil
	// for a null, and where the place replaces a parent of the value.
	Value any `json:"value,omitempty"`
}

// String names the place, as in "prod.yaml:4" or "--set image.tag", without
// the value.
func (o Origin) String() string {
	switch {
	case o.Flag != "":
		return o.Flag
	case o.Line > 0:
		return fmt.Sprintf("%s:%d", o.File, o.Line)
	case o.File != "":
		return o.File
	}
	return "values passed by the program"
}

// layer is one document, Go value or flag assignment.
type layer struct {
	file, flag string
	doc        yamltree.Document
	path       []step // where a flag puts value; empty for a whole tree
	value      any

	once  sync.Once
	index *yamltree.Index
}

// Origins lists the places that set the value at path: the winner first, then
// those it overrode. A list index is given as "0" or "[0]".
func (v Values) Origins(path []string) []Origin {
	var origins []Origin
	for _, l := range slices.Backward(v.layers) {
		if value, ok := l.lookup(path); ok {
			origins = append(origins, Origin{File: l.file, Line: l.line(path), Flag: l.flag, Value: yamltree.Copy(value)})
		}
	}
	return origins
}

// lookup returns what the layer puts at path, and whether it decides anything
// there, which it also does by putting a scalar or null in a parent's place.
func (l *layer) lookup(path []string) (any, bool) {
	shared := min(len(path), len(l.path))
	for i, s := range l.path[:shared] {
		if !s.is(path[i]) {
			return nil, false
		}
	}
	value := l.value
	for _, s := range slices.Backward(l.path[shared:]) {
		if s.index < 0 {
			value = map[string]any{s.key: value}
		} else {
			value = append(make([]any, s.index), value)
		}
	}
	for _, key := range path[shared:] {
		switch parent := value.(type) {
		case map[string]any:
			var ok bool
			if value, ok = parent[key]; !ok {
				return nil, false
			}
		case []any:
			i := listIndex(key)
			if i < 0 || i >= len(parent) {
				return nil, false
			}
			value = parent[i]
		default:
			return nil, true
		}
	}
	return value, true
}

func (s step) is(key string) bool {
	if s.index < 0 {
		return s.key == key
	}
	return s.index == listIndex(key)
}

func listIndex(key string) int {
	i, err := strconv.Atoi(strings.Trim(key, "[]"))
	if err != nil {
		return -1
	}
	return i
}

// indexed returns nil for a layer that is not from a file.
func (l *layer) indexed() *yamltree.Index {
	l.once.Do(func() { l.index, _ = yamltree.NewIndex(l.doc.Text) })
	return l.index
}

func (l *layer) line(path []string) int {
	if l.indexed() == nil {
		return 0
	}
	return l.doc.Line + l.index.LocateKeys(path).Line - 1
}

// Excerpt returns the numbered lines around one of v's origins, or "" if that
// is not in a file. Only keys are shown, so that it is safe to print.
func (v Values) Excerpt(o Origin) string {
	const around = 2
	for _, l := range slices.Backward(v.layers) {
		if l.file != o.File || o.Line < l.doc.Line || l.indexed() == nil {
			continue
		}
		var b strings.Builder
		first := o.Line - around
		for i, text := range l.index.Outline(first-l.doc.Line+1, 2*around+1) {
			mark := ' '
			if i == around {
				mark = '>'
			}
			if text != "" {
				fmt.Fprintf(&b, "%c %4d | %s\n", mark, first+i, text)
			}
		}
		return b.String()
	}
	return ""
}
