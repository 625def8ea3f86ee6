package merge

import "strconv"

type shape uint8

const (
	scalarShape   shape = iota // a number, a boolean, or one of several scalar types
	stringShape                // text
	bytesShape                 // base64
	quantityShape              // a resource.Quantity
	amountShape                // a quantity that the server rounds up to thousandths
	structShape                // an object with declared fields
	mapShape                   // an object with free keys
	listShape
	opaqueShape // a value of any type that is replaced whole
)

// node describes a value. The nil node is a value of unknown type, whose maps
// merge and whose lists are replaced.
type node struct {
	shape  shape
	fields map[string]*field
	elem   *node    // of a map or list
	keys   []string // of a keyed list, sorted
	set    bool     // a list whose items are their own keys
	atomic bool     // an object that is replaced whole

	// compiled marks a Go type of the API server, which cannot tell a zero
	// value from a missing one unless the field is a pointer.
	compiled bool
	// independent marks a struct that is valid with any subset of its fields.
	independent bool
	// uniqueName marks a list item whose name is not its key, yet must be unique.
	uniqueName bool
	// reconcile removes from merged the fields that cannot stand beside those
	// that desired sets.
	reconcile func(merged, live, desired map[string]any)
}

type field struct {
	node     *node
	pointer  bool
	nullable bool
	// keyDefault stands in for the field where it is a list key and left out.
	keyDefault any
	// fallback gives what the server stores when the field is left unset in
	// the given object, or nil.
	fallback func(parent map[string]any) any
}

func (n *node) field(name string) *field {
	if n == nil {
		return nil
	}
	return n.fields[name]
}

func (n *node) child(name string) *node {
	if f := n.field(name); f != nil {
		return f.node
	}
	if n.is(mapShape) {
		return n.elem
	}
	return nil
}

func (n *node) item() *node {
	if n.is(listShape) {
		return n.elem
	}
	return nil
}

func (n *node) is(s shape) bool  { return n != nil && n.shape == s }
func (n *node) isCompiled() bool { return n != nil && n.compiled }
func (n *node) isObject() bool   { return n.is(structShape) || n.is(mapShape) }

// granular reports whether an object of this type is merged key by key.
func (n *node) granular() bool { return n == nil || n.isObject() && !n.atomic }

// associative reports whether a list of this type is merged item by item.
func (n *node) associative() bool { return n.is(listShape) && (n.set || len(n.keys) > 0) }

// keyValue gives an item's value for one key of the list n.
func (n *node) keyValue(item map[string]any, key string) any {
	value := item[key]
	if f := n.item().field(key); f != nil && f.keyDefault != nil && (value == nil || n.compiled && value == "") {
		return f.keyDefault
	}
	return value
}

// id identifies an item of an associative list, spelled as in managedFields.
// It is empty for an item that has none of the keys.
func (n *node) id(item any) string {
	var buffer [96]byte
	return string(n.appendID(buffer[:0], item))
}

func (n *node) appendID(out []byte, item any) []byte {
	if n.set {
		return appendJSON(append(out, "v:"...), item)
	}
	fields, ok := item.(map[string]any)
	if !ok {
		return out
	}
	id, separator := append(out, "k:"...), byte('{')
	for _, key := range n.keys {
		if value := n.keyValue(fields, key); value != nil {
			id = appendJSON(append(appendString(append(id, separator), key), ':'), value)
			separator = ','
		}
	}
	if separator == '{' {
		return out
	}
	return append(id, '}')
}

// indexed is a list with its items' identities. Items that share a key are
// told apart by their rank, so that the second A pairs with the second A.
type indexed struct {
	items    []any
	ids      []string
	position map[string]int
}

func (n *node) index(items []any) indexed {
	x := indexed{items: items, ids: make([]string, len(items)), position: make(map[string]int, len(items))}
	var repeats map[string]int
	for i, item := range items {
		id := n.id(item)
		if id == "" {
			id = string(appendJSON([]byte("?:"), item))
		}
		if _, taken := x.position[id]; taken {
			if repeats == nil {
				repeats = map[string]int{}
			}
			repeats[id]++
			id += "#" + strconv.Itoa(repeats[id])
		}
		x.ids[i], x.position[id] = id, i
	}
	return x
}

func (x indexed) get(id string) (any, bool) {
	if i, ok := x.position[id]; ok {
		return x.items[i], true
	}
	return nil, false
}

func (x indexed) has(id string) bool {
	_, ok := x.position[id]
	return ok
}

// step names an item of the list n: by its keys if it has any.
func (n *node) step(item any, index int) step {
	if !n.associative() {
		return step{kind: indexStep, index: index}
	}
	if n.set && isScalar(item) {
		return step{kind: valueStep, value: item}
	}
	s := step{kind: keyStep}
	if fields, ok := item.(map[string]any); ok {
		for _, key := range n.keys {
			if value := n.keyValue(fields, key); value != nil && isScalar(value) {
				s.keys = append(s.keys, listKey{key, value})
			}
		}
	}
	if len(s.keys) == 0 {
		return step{kind: indexStep, index: index}
	}
	return s
}

// stepAt is step for an indexed list, where keys name only the first of the
// items that share them.
func (n *node) stepAt(x indexed, i int) step {
	if n.id(x.items[i]) != x.ids[i] {
		return step{kind: indexStep, index: i}
	}
	return n.step(x.items[i], i)
}

// descend gives the type of what lies one step below n.
func (n *node) descend(s step) *node {
	if s.kind == fieldStep {
		return n.child(s.name)
	}
	return n.item()
}
