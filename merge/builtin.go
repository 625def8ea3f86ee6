package merge

import (
	_ "embed"
	"encoding/json"
	"strings"
	"sync"
)

// The tables have one line for each kind, "apiVersion/Kind TYPE", and one for
// each struct, "group.version.Name FIELD...". A FIELD is name:TYPE, with a *
// before the TYPE of a pointer, and then :JSON if it has a default. A TYPE is
//
//	string, scalar, bytes, quantity, amount, any, or the name of a struct
//	{}TYPE     a map
//	[]TYPE     a list that is replaced whole
//	[a,b]TYPE  a list with the keys a and b
//	[=]TYPE    a set
//	!TYPE      a value that is replaced whole
var (
	//go:embed builtin.txt
	generatedTable string
	//go:embed extensions.txt
	extensionsTable string
)

// catalog decodes the tables a kind at a time, on first use.
type catalog struct {
	lines   map[string]string
	schemas sync.Map // by "apiVersion/Kind"

	mu      sync.Mutex
	structs map[string]*node
}

var builtins = sync.OnceValue(newCatalog)

func newCatalog() *catalog {
	c := &catalog{lines: make(map[string]string, 1024), structs: map[string]*node{}}
	for _, table := range []string{generatedTable, extensionsTable} {
		for line := range strings.Lines(table) {
			name, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
			c.lines[name] = rest
		}
	}
	return c
}

// schema gives the schema of a built-in kind, or nil.
func (c *catalog) schema(apiVersion, kind string) *Schema {
	name := apiVersion + "/" + kind
	expression, ok := c.lines[name]
	if !ok {
		return nil
	}
	s, ok := c.schemas.Load(name)
	if !ok {
		root := c.node(expression)
		s, _ = c.schemas.LoadOrStore(name, &Schema{root: root, statusSubresource: true, secret: name == "v1/Secret"})
	}
	return s.(*Schema)
}

func (c *catalog) node(expression string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.parse(expression)
}

var scalarShapes = map[string]shape{
	"scalar": scalarShape, "string": stringShape, "bytes": bytesShape, "quantity": quantityShape, "amount": amountShape,
}

func (c *catalog) parse(expression string) *node {
	switch expression[0] {
	case '!':
		whole := node{shape: opaqueShape}
		if n := c.parse(expression[1:]); n != nil {
			whole = *n
		}
		whole.atomic = true
		return &whole
	case '{':
		return &node{shape: mapShape, compiled: true, elem: c.parse(expression[2:])}
	case '[':
		keys, elem, _ := strings.Cut(expression[1:], "]")
		n := &node{shape: listShape, compiled: true, elem: c.parse(elem), set: keys == "="}
		if keys != "" && !n.set {
			n.keys = strings.Split(keys, ",")
		}
		return n
	}
	if expression == "any" {
		return nil
	}
	n, ok := c.structs[expression]
	if ok {
		return n
	}
	if s, ok := scalarShapes[expression]; ok {
		n = &node{shape: s, compiled: true}
		c.structs[expression] = n
		return n
	}
	return c.parseStruct(expression)
}

func (c *catalog) parseStruct(name string) *node {
	group, rest, _ := strings.Cut(name, ".")
	_, base, _ := strings.Cut(rest, ".")
	rules := structRules()[group+"."+base]
	n := &node{
		shape: structShape, compiled: true, fields: map[string]*field{},
		independent: rules.independent, uniqueName: rules.uniqueName, reconcile: rules.reconcile,
	}
	c.structs[name] = n
	for text := range strings.FieldsSeq(c.lines[name]) {
		fieldName, rest, _ := strings.Cut(text, ":")
		expression, literal, _ := strings.Cut(rest, ":")
		f := &field{}
		expression, f.pointer = strings.CutPrefix(expression, "*")
		f.node = c.parse(expression)
		if literal != "" && json.Unmarshal([]byte(literal), &f.keyDefault) == nil {
			f.keyDefault = plain(f.keyDefault)
			if !isZero(f.node, f.keyDefault) {
				f.fallback = constant(f.keyDefault)
			}
		}
		switch value := rules.defaults[fieldName].(type) {
		case nil:
		case func(map[string]any) any:
			f.fallback = value
		default:
			f.fallback = constant(plain(value))
		}
		n.fields[fieldName] = f
	}
	return n
}

func constant(value any) func(map[string]any) any {
	return func(map[string]any) any { return value }
}

func objectMeta() *node { return builtins().node("meta.v1.ObjectMeta") }

// schemaless describes a kind of which only the metadata is known.
var schemaless = sync.OnceValue(func() *Schema {
	return &Schema{root: &node{shape: structShape, fields: map[string]*field{"metadata": {node: objectMeta()}}}}
})

// schemaFor picks the schema by the first of the objects that has a kind.
func (o Options) schemaFor(objects ...map[string]any) *Schema {
	for _, object := range objects {
		if kind := asString(object["kind"]); kind != "" {
			if s := builtins().schema(asString(object["apiVersion"]), kind); s != nil {
				return s
			}
			break
		}
	}
	if o.Schema != nil && o.Schema.root != nil {
		return o.Schema
	}
	return schemaless()
}

// IsBuiltin reports whether the package knows a kind without being given a
// [Schema].
func IsBuiltin(apiVersion, kind string) bool {
	_, ok := builtins().lines[apiVersion+"/"+kind]
	return ok
}
