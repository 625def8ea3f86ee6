package repo

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Files are first read as trees in which every scalar is its text. People and
// tools write "version: 1.10" without quotes, and as a number that would be 1.1.

const maxDepth = 50

var errAliases = errors.New("nested too deeply, or its aliases expand too far")

// treeReader turns YAML nodes into trees, within a budget for aliases.
type treeReader struct {
	// expansions is what aliases may still add, in bytes and nodes.
	expansions int
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// resolve follows an alias, and charges what it repeats to the budget. Once
// that is spent, aliases stay unresolved, which no caller accepts.
func (t *treeReader) resolve(n *yaml.Node) *yaml.Node {
	if n.Kind != yaml.AliasNode || t.expansions < 0 {
		return n
	}
	t.expansions -= weight(n.Alias)
	return n.Alias
}

func weight(n *yaml.Node) int {
	total := 32 + len(n.Value)
	for _, child := range n.Content {
		total += weight(child)
	}
	return total
}

// pairs visits a mapping. What "<<" merges in comes first, so that the
// mapping's own keys replace it.
func (t *treeReader) pairs(n *yaml.Node, depth int, visit func(key string, value *yaml.Node, depth int) error) error {
	switch n = t.resolve(n); {
	case isNull(n):
		return nil
	case depth > maxDepth || n.Kind == yaml.AliasNode:
		return errAliases
	case n.Kind != yaml.MappingNode:
		return errors.New("expected keys with values")
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].ShortTag() != "!!merge" {
			continue
		}
		merged := pair[1:]
		if pair[1].Kind == yaml.SequenceNode {
			merged = pair[1].Content
		}
		for _, other := range slices.Backward(merged) {
			if err := t.pairs(other, depth+1, visit); err != nil {
				return err
			}
		}
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].ShortTag() == "!!merge" {
			continue
		}
		if err := visit(t.resolve(pair[0]).Value, pair[1], depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (t *treeReader) tree(n *yaml.Node, depth int) (_ any, err error) {
	switch n = t.resolve(n); {
	case isNull(n):
		return nil, nil
	case n.Kind == yaml.ScalarNode:
		return n.Value, nil
	case n.Kind == yaml.SequenceNode && depth <= maxDepth:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			if list[i], err = t.tree(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	fields := map[string]any{}
	return fields, t.pairs(n, depth, func(key string, value *yaml.Node, depth int) (err error) {
		fields[key], err = t.tree(value, depth)
		return err
	})
}

// footprint estimates the memory that a tree's structure takes once it is an
// Entry. Its text needs no budget, being no longer than the input.
func footprint(tree any) int {
	total := 24
	switch tree := tree.(type) {
	case map[string]any:
		total = 160
		for _, value := range tree {
			total += footprint(value)
		}
	case []any:
		for _, value := range tree {
			total += footprint(value)
		}
	case nil:
		total = 160 // in a list of structs, it becomes one
	}
	return total
}
