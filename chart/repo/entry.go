package repo

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
)

// An entry is first read as a tree in which every scalar is its text. Tools
// other than Helm write "version: 1.10" without quotes, and as a number that
// would be 1.1.

const maxDepth = 50

var errAliases = errors.New("nested too deeply, or its aliases expand too far")

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// resolve follows an alias, and charges what it repeats to the budget. Once
// that is spent, aliases stay unresolved, which no caller accepts.
func (b *builder) resolve(n *yaml.Node) *yaml.Node {
	if n.Kind != yaml.AliasNode || b.expansions < 0 {
		return n
	}
	b.expansions -= weight(n.Alias)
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
func (b *builder) pairs(n *yaml.Node, depth int, visit func(key string, value *yaml.Node, depth int) error) error {
	switch n = b.resolve(n); {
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
			if err := b.pairs(other, depth+1, visit); err != nil {
				return err
			}
		}
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].ShortTag() == "!!merge" {
			continue
		}
		if err := visit(b.resolve(pair[0]).Value, pair[1], depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) tree(n *yaml.Node, depth int) (_ any, err error) {
	switch n = b.resolve(n); {
	case isNull(n):
		return nil, nil
	case n.Kind == yaml.ScalarNode:
		return n.Value, nil
	case n.Kind == yaml.SequenceNode && depth <= maxDepth:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			if list[i], err = b.tree(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	fields := map[string]any{}
	return fields, b.pairs(n, depth, func(key string, value *yaml.Node, depth int) (err error) {
		fields[key], err = b.tree(value, depth)
		return err
	})
}

// stringify turns the scalars of a JSON tree into text, in place.
func stringify(tree any) any {
	switch tree := tree.(type) {
	case map[string]any:
		for key, value := range tree {
			tree[key] = stringify(value)
		}
	case []any:
		for i, value := range tree {
			tree[i] = stringify(value)
		}
	case bool, json.Number:
		return fmt.Sprint(tree)
	}
	return tree
}

func entryOf(tree any) (Entry, error) {
	fields, ok := tree.(map[string]any)
	if !ok {
		return Entry{}, errors.New("the entry has no fields")
	}
	created := timeOf(fields["created"])
	delete(fields, "created")
	asBool(fields, "deprecated")
	asBool(fields, "removed")
	dependencies, _ := fields["dependencies"].([]any)
	for _, dependency := range dependencies {
		if fields, ok := dependency.(map[string]any); ok {
			asBool(fields, "enabled")
		}
	}
	var e Entry
	err := convert(fields, &e)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Entry{}, fmt.Errorf("%s has the wrong type", strings.TrimPrefix(mismatch.Field, "Metadata."))
	}
	switch {
	case err != nil:
		return Entry{}, err
	case e.Name == "" || strings.ContainsAny(e.Name, `/\`):
		return Entry{}, fmt.Errorf("%q is not a chart name", e.Name)
	case !versions.Valid(e.Version):
		return Entry{}, fmt.Errorf("%q is not a version", e.Version)
	}
	e.Created = created
	return e, nil
}

func asBool(fields map[string]any, key string) {
	if text, ok := fields[key].(string); ok {
		fields[key] = slices.Contains([]string{"true", "yes", "on", "y"}, strings.ToLower(text))
	}
}

// timeOf gives the zero time for anything but RFC 3339: a time only informs.
func timeOf(value any) time.Time {
	text, _ := value.(string)
	t, _ := time.Parse(time.RFC3339Nano, strings.Replace(text, " ", "T", 1))
	return t
}

func convert(tree, into any) error {
	data, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
