package kinds

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestTablesAreWhole(t *testing.T) {
	c := Builtins()
	var shapes []string
	for name, k := range c.Kinds {
		if _, ok := c.Kinds[k.Replacement]; !ok && k.Replacement != "" {
			t.Errorf("%s is replaced by the unknown %s", name, k.Replacement)
		}
		c.Successor(k, CatalogMinor) // must end
		shapes = append(shapes, k.Shape)
	}
	for _, fields := range c.Structs {
		shapes = slices.AppendSeq(shapes, maps.Values(fields))
	}
	for _, shape := range shapes {
		if shape = strings.TrimLeft(shape, "[]{}"); c.Structs[shape] == nil && !slices.Contains([]string{"string", "bool", "int", "amount", "any"}, shape) {
			t.Errorf("type %q is not defined", shape)
		}
	}
}

func TestRolesAndOrderNameKindsOfTheCatalog(t *testing.T) {
	known := map[string]bool{}
	for name := range Builtins().Kinds {
		apiVersion, kind := SplitName(name)
		known[kind], known[GroupOf(apiVersion)+"/"+kind] = true, true
	}
	for group, byKind := range roles {
		if !Builtins().Groups[group] {
			t.Errorf("there is no group %q", group)
		}
		for kind := range byKind {
			if !known[group+"/"+kind] {
				t.Errorf("there is no kind %s in the group %q", kind, group)
			}
			if to, moved := Moved(group, kind); moved && !known[to+"/"+kind] {
				t.Errorf("there is no kind %s in the group %q, to which it moved", kind, to)
			}
		}
	}
	for _, kind := range install {
		if !known[strings.TrimSuffix(kind, "List")] {
			t.Errorf("there is no kind %s", kind)
		}
	}
}
