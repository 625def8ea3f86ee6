package lint

import (
	"bytes"
	"encoding/json"
	"strings"
)

// maxSchemaBytes bounds the schemas that are read for their keys. A larger one may allow any.
const maxSchemaBytes = 8 << 20

// addSchema adds the keys that a values.schema.json declares. It only goes as
// deep as the given values do, since a schema may refer to itself.
func (k *key) addSchema(text []byte, given map[string]any) {
	if len(text) > maxSchemaBytes {
		k.open = true
		return
	}
	var root map[string]any
	if json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &root) == nil { // the schema rule reports the rest
		schemaKeys{root, map[schemaVisit]bool{}}.add(k, root, given)
	}
}

type schemaKeys struct {
	root map[string]any
	seen map[schemaVisit]bool
}

type schemaVisit struct {
	key *key
	ref string
}

func (s schemaKeys) add(k *key, schema any, given map[string]any) {
	entries, _ := schema.(map[string]any)
	if ref, ok := entries["$ref"].(string); ok && !s.seen[schemaVisit{k, ref}] {
		s.seen[schemaVisit{k, ref}] = true
		target := s.resolve(ref)
		k.open = k.open || target == nil
		s.add(k, target, given)
	}
	if extra, _ := entries["additionalProperties"].(map[string]any); len(extra) > 0 || entries["patternProperties"] != nil {
		k.open = true
	}
	properties, _ := entries["properties"].(map[string]any)
	for name, property := range properties {
		k.at(name).declared = true
		if below, ok := given[name].(map[string]any); ok {
			s.add(k.at(name), property, below)
		}
	}
	required, _ := entries["required"].([]any)
	for _, name := range required {
		if name, ok := name.(string); ok {
			k.at(name).declared = true
		}
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf", "if", "then", "else"} {
		parts, isList := entries[keyword].([]any)
		if !isList && entries[keyword] != nil {
			parts = []any{entries[keyword]}
		}
		for _, part := range parts {
			s.add(k, part, given)
		}
	}
}

// resolve returns the part of the schema that a JSON pointer names, or nil for
// any other reference.
func (s schemaKeys) resolve(ref string) any {
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return nil
	}
	var target any = s.root
	for _, step := range steps[1:] {
		entries, _ := target.(map[string]any)
		target = entries[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
	}
	return target
}
