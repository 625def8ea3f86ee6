package merge

import (
	"strconv"

	smd "sigs.k8s.io/structured-merge-diff/v4/schema"
)

// The library gives these names a meaning when it reconciles owners with a schema.
const (
	untypedAtomic  = "__untyped_atomic_"
	untypedDeduced = "__untyped_deduced_"
	rootType       = "0"
)

// structured gives the schema in structured-merge-diff's terms.
func (s *Schema) structured() (*smd.Schema, smd.TypeRef) {
	s.convert.Do(func() {
		c := converter{names: map[*node]string{}}
		c.ref(s.root)
		anyList := &smd.List{ElementType: named(untypedAtomic), ElementRelationship: smd.Atomic}
		s.converted = &smd.Schema{Types: append(c.types,
			smd.TypeDef{Name: untypedAtomic, Atom: smd.Atom{
				Scalar: new(smd.Untyped), List: anyList,
				Map: &smd.Map{ElementType: named(untypedAtomic), ElementRelationship: smd.Atomic},
			}},
			smd.TypeDef{Name: untypedDeduced, Atom: smd.Atom{
				Scalar: new(smd.Untyped), List: anyList,
				Map: &smd.Map{ElementType: named(untypedDeduced), ElementRelationship: smd.Separable},
			}},
		)}
	})
	return s.converted, named(rootType)
}

func named(name string) smd.TypeRef { return smd.TypeRef{NamedType: &name} }

type converter struct {
	names map[*node]string
	types []smd.TypeDef
}

func (c *converter) ref(n *node) smd.TypeRef {
	switch {
	case n == nil:
		return named(untypedDeduced)
	case !n.granular() && !n.associative():
		return named(untypedAtomic)
	}
	name, ok := c.names[n]
	if !ok {
		name = strconv.Itoa(len(c.names))
		c.names[n] = name
		atom := c.atom(n)
		c.types = append(c.types, smd.TypeDef{Name: name, Atom: atom})
	}
	return named(name)
}

func (c *converter) atom(n *node) smd.Atom {
	if n.shape == listShape {
		elem := c.ref(n.elem)
		if n.elem.isObject() && n.elem.atomic {
			// The item's fields are needed for the defaults of its keys.
			elem = smd.TypeRef{Inlined: c.atom(n.elem)}
		}
		return smd.Atom{List: &smd.List{ElementType: elem, ElementRelationship: smd.Associative, Keys: n.keys}}
	}
	m := &smd.Map{ElementType: c.ref(n.elem), ElementRelationship: smd.Separable}
	if n.atomic {
		m.ElementRelationship = smd.Atomic
	}
	for name, f := range n.fields {
		m.Fields = append(m.Fields, smd.StructField{Name: name, Type: c.ref(f.node), Default: f.keyDefault})
	}
	return smd.Atom{Map: m}
}
