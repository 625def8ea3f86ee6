package merge

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Pattern is a [Path] as a person writes it, which may name several fields:
//
//	spec.containers[*].resources          every item of a list
//	metadata.labels.*                     every key of a map
//	spec.ports[name=http].nodePort        an item by any of its fields
//	metadata.annotations.example.com/key  a name with dots, unquoted
type Pattern struct{ steps []step }

const wildcard = "*"

// ParsePattern reads a pattern. It refuses a JSON pointer and a JSONPath, which
// would name nothing. Errors are of type [*InvalidError].
func ParsePattern(text string) (Pattern, error) {
	path, err := ParsePath(strings.TrimPrefix(strings.TrimSpace(text), "."))
	if err != nil {
		return Pattern{}, err
	}
	if path.IsZero() || !isWord(path.steps[0].name, "") || slices.ContainsFunc(path.steps, isForeignSyntax) {
		return Pattern{}, &InvalidError{Input: "path", Reason: fmt.Sprintf("%q: expected a path such as spec.template.spec.containers[name=web].image", text)}
	}
	return Pattern{steps: path.steps}, nil
}

func isForeignSyntax(s step) bool {
	return s.name != wildcard && strings.Contains(s.name, wildcard) || strings.ContainsFunc(s.name, unicode.IsSpace) ||
		slices.ContainsFunc(s.keys, func(key listKey) bool { return !isWord(key.name, "") || strings.HasPrefix(asString(key.value), "=") })
}

// Find lists the fields of an object that match. Items of keyed lists are named
// by their keys, so the paths also hold in another form of the object.
func (p Pattern) Find(object map[string]any, opts Options) []Path {
	if len(p.steps) == 0 {
		return nil
	}
	var f patternFinder
	s := opts.schemaFor(object)
	steps := p.steps
	if s.secret && steps[0].name == "stringData" {
		steps = slices.Concat([]step{{name: "data"}}, steps[1:])
	}
	f.value(s.root, s.foldStringData(object), steps)
	return f.found
}

type patternFinder struct {
	at    trail
	found []Path
}

func (f *patternFinder) value(n *node, v any, steps []step) {
	switch {
	case len(steps) == 0:
		f.found = append(f.found, f.at.path())
	case asList(v) != nil:
		f.list(n, asList(v), steps)
	case steps[0].name == wildcard:
		for _, name := range sortedKeys(asMap(v)) {
			f.below(step{name: name}, n.child(name), asMap(v)[name], steps[1:])
		}
	default:
		name := ""
		for i := 0; i < len(steps) && steps[i].kind == fieldStep; i++ {
			name += steps[i].name
			if child, ok := asMap(v)[name]; ok {
				f.below(step{name: name}, n.child(name), child, steps[i+1:])
			}
			name += "."
		}
	}
}

func (f *patternFinder) list(n *node, items []any, steps []step) {
	s, rest := steps[0], steps[1:]
	if n.associative() && len(rest) == 1 && slices.Contains(n.keys, rest[0].name) {
		rest = nil // with another key it is another item
	}
	steady := steadySteps(n, items)
	for i, item := range items {
		switch {
		case s.name == wildcard, s.kind == indexStep && s.index == i && n.associative():
			f.below(steady[i], n.item(), item, rest)
		case s.kind == indexStep && s.index == i:
			f.below(s, n.item(), item, rest)
		case s.kind == indexStep || s.find(n, items[i:i+1]) < 0:
		case n.associative():
			f.below(steady[i], n.item(), item, rest)
		default:
			f.below(s, n.item(), item, rest)
		}
	}
}

func (f *patternFinder) below(s step, n *node, v any, steps []step) {
	f.at.push(s)
	f.value(n, v, steps)
	f.at.pop()
}

// steadySteps names each item of a list in the way that best survives a change
// of order: by its keys, else by a name that no other has, else by position.
func steadySteps(n *node, items []any) []step {
	steps := make([]step, len(items))
	count := map[string]int{}
	for i, item := range items {
		steps[i] = n.step(item, i)
		count[nameOfItem(item)]++
	}
	for i, item := range items {
		if name := nameOfItem(item); !n.associative() && name != "" && count[name] == 1 {
			steps[i] = step{kind: keyStep, keys: []listKey{{"name", name}}}
		}
	}
	return steps
}

// Placeholders lists the fields that are empty in desired and filled in live.
// Empty means "", a newline, [] or {}. A field that holds the server's default
// does not count as filled.
func Placeholders(live, desired map[string]any, opts Options) []Path {
	var f patternFinder
	s := opts.schemaFor(desired, live)
	f.placeholders(s.root, s.foldStringData(desired), live)
	return f.found
}

func (f *patternFinder) placeholders(n *node, desired, live map[string]any) {
	for name, want := range desired {
		have, child := live[name], n.child(name)
		if have == nil {
			continue
		}
		f.at.pushField(name)
		switch items := asList(want); {
		case IsPlaceholder(want):
			if !IsPlaceholder(have) && !isDefault(n, name, live) {
				f.found = append(f.found, f.at.path())
			}
		case len(items) > 0 && asMap(items[0]) != nil:
			f.placeholdersInList(child, items, asList(have))
		default:
			f.placeholders(child, asMap(want), asMap(have))
		}
		f.at.pop()
	}
}

func (f *patternFinder) placeholdersInList(n *node, desired, live []any) {
	find := newItemFinder(n, live)
	for i, s := range steadySteps(n, desired) {
		// Positions tell nothing between lists of different lengths.
		if j := find(s); j >= 0 && (s.kind != indexStep || len(live) == len(desired)) {
			f.at.push(s)
			f.placeholders(n.item(), asMap(desired[i]), asMap(live[j]))
			f.at.pop()
		}
	}
}

// IsPlaceholder reports whether a value is "", a newline (also in base64), [] or {}.
func IsPlaceholder(value any) bool {
	switch value := value.(type) {
	case string:
		return value == "" || value == "\n" || value == "Cg=="
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return false
}

// newItemFinder returns step.find for one list, with no search for each item
// that is named as steadySteps names it.
func newItemFinder(n *node, items []any) func(step) int {
	const short = 8
	if len(items) <= short {
		return func(s step) int { return s.find(n, items) }
	}
	positions := make(map[string]int, len(items))
	for i, s := range slices.Backward(steadySteps(n, items)) {
		positions[string(s.appendSelector(nil))] = i
	}
	return func(s step) int {
		if i, ok := positions[string(s.appendSelector(nil))]; ok {
			return i
		}
		if n.associative() && len(s.keys) == len(n.keys) && s.kind != indexStep {
			return -1
		}
		return s.find(n, items)
	}
}
