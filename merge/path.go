package merge

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v4/value"
)

// Path names a field of an object. It is immutable, and its zero value names
// the whole object. As text:
//
//	spec.containers[name=web].image      an item of a keyed list
//	spec.ports[port=53,protocol=UDP]     an item with two keys
//	metadata.labels["example.com/team"]  a field whose name is not a plain word
//	metadata.finalizers[=backup]         a member of a set
//	spec.containers[name=web].args[0]    an item by position
type Path struct {
	steps []step
	// ambiguous marks a path in the API server's spelling, where a dot may be
	// part of a name.
	ambiguous bool
}

type stepKind uint8

const (
	fieldStep stepKind = iota
	keyStep
	valueStep
	indexStep
)

type step struct {
	kind  stepKind
	name  string
	keys  []listKey // sorted by name
	value any
	index int
}

type listKey struct {
	name  string
	value any
}

// usualDepth is more steps than most paths have.
const usualDepth = 12

// trail is the path of a walk in progress.
type trail []step

func (t *trail) push(s step)           { *t = append(*t, s) }
func (t *trail) pushField(name string) { t.push(step{name: name}) }
func (t *trail) pop()                  { *t = (*t)[:len(*t)-1] }
func (t *trail) path() Path            { return Path{steps: slices.Clone(*t)} }

// FieldPath gives the path through the named fields, taken literally.
func FieldPath(names ...string) Path {
	var t trail
	for _, name := range names {
		t.pushField(name)
	}
	return Path{steps: t}
}

// IsZero reports whether p names the whole object.
func (p Path) IsZero() bool { return len(p.steps) == 0 }

// Parent gives the path of the map or list that holds p.
func (p Path) Parent() Path {
	if len(p.steps) <= 1 {
		return Path{}
	}
	return Path{steps: p.steps[:len(p.steps)-1], ambiguous: p.ambiguous}
}

// Equal reports whether two paths have the same steps.
func (p Path) Equal(other Path) bool { return len(p.steps) == len(other.steps) && p.HasPrefix(other) }

// HasPrefix reports whether p is prefix, or lies below it.
func (p Path) HasPrefix(prefix Path) bool {
	return len(prefix.steps) <= len(p.steps) && slices.EqualFunc(p.steps[:len(prefix.steps)], prefix.steps, func(a, b step) bool {
		return a.kind == b.kind && a.name == b.name && a.index == b.index && equal(a.value, b.value) &&
			slices.EqualFunc(a.keys, b.keys, func(a, b listKey) bool { return a.name == b.name && equal(a.value, b.value) })
	})
}

// Resolve decides which dots of a path in the API server's spelling belong to
// names, as in .data.nginx.conf, by the first of the objects that has the field.
// Get, Set, Remove and [Ownership] do so by themselves; call it before printing
// or comparing such a path. Other paths are returned as they are.
func (p Path) Resolve(objects ...map[string]any) Path {
	if !p.ambiguous {
		return p
	}
	var best []step
	most := -1
	for _, object := range objects {
		if steps, found := rejoin(rootOf(object), object, p.steps); found > most {
			best, most = steps, found
		}
	}
	if best == nil {
		return p
	}
	return Path{steps: best}
}

// rejoin follows steps through v, joining neighbouring names where that finds
// a field. It also counts how many of the given steps it found.
func rejoin(n *node, v any, steps []step) (out []step, found int) {
	if len(steps) == 0 {
		return nil, 0
	}
	if steps[0].kind != fieldStep {
		var item any
		if i := steps[0].find(n, asList(v)); i >= 0 {
			item, found = asList(v)[i], 1
		}
		rest, more := rejoin(n.item(), item, steps[1:])
		return append([]step{steps[0]}, rest...), found + more
	}
	var names []string
	for _, s := range steps {
		if s.kind != fieldStep {
			break
		}
		names = append(names, s.name)
	}
	for count := len(names); count > 0 && len(asMap(v)) > 0; count-- {
		name := strings.Join(names[:count], ".")
		if child, ok := asMap(v)[name]; ok {
			if rest, more := rejoin(n.child(name), child, steps[count:]); count+more > found {
				out, found = append([]step{{name: name}}, rest...), count+more
			}
		}
	}
	ofScalars := n.is(mapShape) && n.elem != nil && !n.elem.isObject()
	if found >= len(names) || found > 0 && !ofScalars {
		return out, found
	}
	if !ofScalars {
		names = names[:1]
	}
	name := strings.Join(names, ".")
	rest, _ := rejoin(n.child(name), nil, steps[len(names):])
	return append([]step{{name: name}}, rest...), 0
}

func rootOf(object map[string]any) *node { return Options{}.schemaFor(object).root }

// find gives the position of the item that s names in a list of type n, or -1.
// Where the type is unknown, an item that leaves out some keys is taken to
// rely on their defaults, unless another item matches in full.
func (s step) find(n *node, items []any) int {
	switch s.kind {
	case indexStep:
		if s.index < len(items) {
			return s.index
		}
	case valueStep:
		return slices.IndexFunc(items, func(item any) bool { return equal(item, s.value) })
	case keyStep:
		partial := -1
		for i, item := range items {
			same, missing := 0, 0
			for _, key := range s.keys {
				if value := n.keyValue(asMap(item), key.name); equal(value, key.value) {
					same++
				} else if value == nil && n == nil {
					missing++
				}
			}
			if same == len(s.keys) && asMap(item) != nil {
				return i
			}
			if partial < 0 && same > 0 && same+missing == len(s.keys) {
				partial = i
			}
		}
		return partial
	}
	return -1
}

// Get gives the value at p, not a copy of it, and whether there is one. An
// item that leaves a key to its default, such as a port's protocol, is found.
func (p Path) Get(object map[string]any) (any, bool) {
	return lookup(rootOf(object), object, p.Resolve(object).steps, step.find)
}

func lookup(n *node, v any, steps []step, find func(step, *node, []any) int) (any, bool) {
	for _, s := range steps {
		if s.kind == fieldStep {
			var ok bool
			if v, ok = asMap(v)[s.name]; !ok {
				return nil, false
			}
		} else if i := find(s, n, asList(v)); i >= 0 {
			v = asList(v)[i]
		} else {
			return nil, false
		}
		n = n.descend(s)
	}
	return v, true
}

// Set returns a new object that has value at p, making the maps and keyed
// items on the way. The argument is not modified; the result shares with it
// the parts that did not change. Errors are of type [*InvalidError].
func (p Path) Set(object map[string]any, value any) (map[string]any, error) {
	p = p.Resolve(object)
	out, reason := set(rootOf(object), object, p.steps, value)
	if reason == "" && asMap(out) == nil {
		reason = "the whole object must be a map"
	}
	if reason != "" {
		return nil, &InvalidError{Input: "path", Path: p, Reason: reason}
	}
	return asMap(out), nil
}

func set(n *node, v any, steps []step, value any) (out any, reason string) {
	if len(steps) == 0 {
		return value, ""
	}
	s := steps[0]
	if s.kind == fieldStep {
		fields, ok := v.(map[string]any)
		if !ok && v != nil {
			return nil, fmt.Sprintf("the parent of %q is not a map", s.name)
		}
		fields = shallowCopy(fields)
		fields[s.name], reason = set(n.child(s.name), fields[s.name], steps[1:], value)
		return fields, reason
	}
	items, ok := v.([]any)
	if !ok && v != nil {
		return nil, fmt.Sprintf("the parent of %s is not a list", Path{steps: steps[:1]})
	}
	items = slices.Clone(items)
	i := s.find(n, items)
	if i < 0 {
		if s.index > len(items) {
			return nil, fmt.Sprintf("the list has only %d items", len(items))
		}
		i, items = len(items), append(items, s.newItem())
	}
	items[i], reason = set(n.item(), items[i], steps[1:], value)
	return items, reason
}

// newItem gives the least list item that s names.
func (s step) newItem() any {
	if s.kind != keyStep {
		return s.value
	}
	fields := make(map[string]any, len(s.keys))
	for _, key := range s.keys {
		fields[key.name] = key.value
	}
	return fields
}

// Remove returns an object without the value at p, if there was one. The
// argument is not modified; the result shares with it the parts that did not
// change. A map or list that becomes empty stays.
func (p Path) Remove(object map[string]any) map[string]any {
	p = p.Resolve(object)
	if _, ok := p.Get(object); !ok || p.IsZero() {
		return object
	}
	return asMap(remove(rootOf(object), object, p.steps))
}

func remove(n *node, v any, steps []step) any {
	s, last := steps[0], len(steps) == 1
	if s.kind == fieldStep {
		fields := shallowCopy(asMap(v))
		if last {
			delete(fields, s.name)
		} else {
			fields[s.name] = remove(n.child(s.name), fields[s.name], steps[1:])
		}
		return fields
	}
	items := slices.Clone(asList(v))
	i := s.find(n, items)
	if last {
		return slices.Delete(items, i, i+1)
	}
	items[i] = remove(n.item(), items[i], steps[1:])
	return items
}

func (s step) element() fieldpath.PathElement {
	switch s.kind {
	case fieldStep:
		return fieldpath.PathElement{FieldName: &s.name}
	case valueStep:
		return fieldpath.PathElement{Value: new(value.NewValueInterface(s.value))}
	case indexStep:
		return fieldpath.PathElement{Index: &s.index}
	}
	keys := make(value.FieldList, len(s.keys))
	for i, key := range s.keys {
		keys[i] = value.Field{Name: key.name, Value: value.NewValueInterface(key.value)}
	}
	return fieldpath.PathElement{Key: &keys}
}

func (p Path) elements() fieldpath.Path {
	out := make(fieldpath.Path, len(p.steps))
	for i, s := range p.steps {
		out[i] = s.element()
	}
	return out
}

func pathOf(elements fieldpath.Path) Path {
	steps := make([]step, len(elements))
	for i, e := range elements {
		switch {
		case e.FieldName != nil:
			steps[i] = step{name: *e.FieldName}
		case e.Value != nil:
			steps[i] = step{kind: valueStep, value: plain((*e.Value).Unstructured())}
		case e.Index != nil:
			steps[i] = step{kind: indexStep, index: max(*e.Index, 0)}
		case e.Key != nil:
			steps[i].kind = keyStep
			for _, key := range *e.Key {
				steps[i].keys = append(steps[i].keys, listKey{key.Name, plain(key.Value.Unstructured())})
			}
		}
	}
	return Path{steps: steps}
}
