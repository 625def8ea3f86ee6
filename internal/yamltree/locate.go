package yamltree

import (
	"strconv"
	"strings"
	"sync"

	yamlv2 "go.yaml.in/yaml/v2"
	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/fairlead-sdk/fairlead/internal/pathtext"
)

// Span is the place of a field in a document.
type Span struct {
	Line, EndLine int  // of the key (or list item) and of the value's end, from 1
	Start, End    int  // byte offsets of the value
	KeyStart      int  // byte offset of the key; Start for a list item or the root
	Exact         bool // false: this is the field's nearest existing parent
}

// Locate finds a field in a document, and reports false only if the document
// is empty or does not parse. The path may be in the form of a diff
// (spec.containers[name=web].image, metadata.labels["a.b/c"], args[0]) or of
// the API server (.spec.containers[name="web"].image, metadata.labels[a.b/c],
// data.file.conf).
func Locate(doc []byte, path string) (Span, bool) {
	index, ok := NewIndex(doc)
	if !ok {
		return Span{}, false
	}
	return index.Locate(path), true
}

// Index is a parsed document in which many fields can be located. It is safe
// for concurrent use.
type Index struct {
	positions
	root  *yamlv3.Node
	byKey sync.Map // of each wide map that was searched: *yamlv3.Node to map[string]field
}

// NewIndex parses a document, and reports false if it is empty, huge or not YAML.
func NewIndex(doc []byte) (*Index, bool) {
	if (Limits{Items: 2 * DefaultItems}).checkMarks(doc) != nil {
		return nil, false
	}
	var root yamlv3.Node
	if err := yamlv3.Unmarshal(doc, &root); err != nil || len(root.Content) == 0 {
		return nil, false
	}
	return &Index{positions: newPositions(doc), root: root.Content[0]}, true
}

// field is a value with its key, which is nil for a list item and the root.
type field struct {
	key, value *yamlv3.Node
}

// Locate is the package's Locate on the indexed document.
func (x *Index) Locate(path string) Span {
	steps, err := pathtext.Parse("." + strings.TrimPrefix(path, "."))
	at := field{value: x.root}
	for len(steps) > 0 {
		next, taken := x.step(at, steps)
		if taken == 0 {
			return x.span(at, false)
		}
		at, steps = next, steps[taken:]
	}
	return x.span(at, err == nil)
}

// LocateKeys finds a field by its keys, in which a list index is "0" or "[0]".
func (x *Index) LocateKeys(keys []string) Span {
	at := field{value: x.root}
	for _, key := range keys {
		next, ok := x.child(at.value, key)
		if !ok {
			return x.span(at, false)
		}
		at = next
	}
	return x.span(at, true)
}

// step finds the field that the first steps name, and says how many those are:
// none if there is no such field.
func (x *Index) step(at field, steps []pathtext.Step) (next field, taken int) {
	var ok bool
	switch first := steps[0]; first.Kind {
	case pathtext.Field:
		return x.dottedChild(at, steps)
	case pathtext.Keys, pathtext.Member:
		next, ok = x.selectItem(target(at.value), first.Terms)
	default:
		next, ok = x.child(at.value, first.Name)
	}
	if !ok {
		return field{}, 0
	}
	return next, 1
}

// dottedChild takes the longest key that fits, as a key may itself hold dots.
func (x *Index) dottedChild(at field, steps []pathtext.Step) (next field, taken int) {
	if steps[0].Name == "" {
		next, taken = at, 1
	}
	all, key := x.fields(target(at.value)), ""
	for i := 0; i < len(steps) && steps[i].Kind == pathtext.Field; i++ {
		key += "." + steps[i].Name
		if f, ok := all[key[1:]]; ok && key != "." {
			next, taken = f, i+1
		} else if f, ok := all[key]; ok {
			next, taken = f, i+1
		}
	}
	return next, taken
}

func target(n *yamlv3.Node) *yamlv3.Node {
	if n.Kind == yamlv3.AliasNode && n.Alias != nil {
		return n.Alias
	}
	return n
}

// entries lists a map's fields, merged ones included, such that the last of a
// name is the one in force.
func entries(n *yamlv3.Node) []field {
	var out []field
	seen := map[*yamlv3.Node]bool{}
	var add func(n *yamlv3.Node, merged bool)
	add = func(n *yamlv3.Node, merged bool) {
		if n = target(n); seen[n] {
			return
		}
		seen[n] = true
		if merged && n.Kind == yamlv3.SequenceNode {
			for i := len(n.Content) - 1; i >= 0; i-- {
				add(n.Content[i], true)
			}
		}
		for i := 0; n.Kind == yamlv3.MappingNode && i+1 < len(n.Content); i += 2 {
			if key := n.Content[i]; key.Tag == "!!merge" {
				add(n.Content[i+1], true)
			} else {
				out = append(out, field{key, n.Content[i+1]})
			}
		}
	}
	add(n, false)
	return out
}

func (x *Index) child(n *yamlv3.Node, key string) (found field, ok bool) {
	if n = target(n); n.Kind == yamlv3.SequenceNode {
		i, err := strconv.Atoi(strings.Trim(key, "[]"))
		if err != nil || i < 0 || i >= len(n.Content) {
			return field{}, false
		}
		return field{value: n.Content[i]}, true
	}
	found, ok = x.fields(n)[key]
	return found, ok
}

// wideMap is the number of entries from which a map's fields are kept.
const wideMap = 16

// fields returns a map's fields by their keys, both as written and as decoded:
// "on" is "true", and "0x10" is "16".
func (x *Index) fields(n *yamlv3.Node) map[string]field {
	if known, ok := x.byKey.Load(n); ok {
		return known.(map[string]field)
	}
	all := entries(n)
	byKey := make(map[string]field, len(all))
	for _, f := range all {
		var raw any
		if f.key.Style == 0 && classify(f.key.Value).kind != isString && yamlv2.Unmarshal([]byte(f.key.Value), &raw) == nil {
			if text, ok := keyText(raw); ok {
				byKey[text] = f
			}
		}
	}
	for _, f := range all {
		byKey[f.key.Value] = f
	}
	if len(all) >= wideMap {
		x.byKey.Store(n, byKey)
	}
	return byKey
}

// selectItem finds the list item that a selector such as port=53,protocol=TCP
// or ="value" names. An item may omit a key, which the server then defaults.
func (x *Index) selectItem(list *yamlv3.Node, terms []pathtext.Term) (found field, ok bool) {
	if list.Kind != yamlv3.SequenceNode {
		return field{}, false
	}
	best := 0
	for _, item := range list.Content {
		if score := x.matchItem(item, terms); score > best {
			found, best = field{value: item}, score
		}
	}
	return found, best > 0
}

// matchItem counts the selector's terms that an item meets, or returns 0 if it
// contradicts one.
func (x *Index) matchItem(item *yamlv3.Node, terms []pathtext.Term) int {
	score := 0
	for _, term := range terms {
		have := item
		if term.Name != "" {
			f, ok := x.child(item, term.Name)
			if !ok {
				continue
			}
			have = f.value
		}
		if target(have).Value != term.Value {
			return 0
		}
		score++
	}
	return score
}
