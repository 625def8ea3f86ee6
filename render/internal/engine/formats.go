package engine

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/BurntSushi/toml"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// addFormats adds Helm's functions for YAML, JSON and TOML. Only their "must"
// forms fail; the others return nothing, or the message as data.
func addFormats(m map[string]any) {
	m["mustToYaml"], m["mustToToml"] = toYAML, toTOML
	m["toYaml"] = func(v any) string {
		text, _ := toYAML(v)
		return text
	}
	m["toYamlPretty"] = func(v any) string {
		var b bytes.Buffer
		encoder := yamlv3.NewEncoder(&b)
		encoder.SetIndent(2)
		if encoder.Encode(v) != nil {
			return ""
		}
		return strings.TrimSuffix(b.String(), "\n")
	}
	m["toToml"] = func(v any) string {
		text, err := toTOML(v)
		if err != nil {
			return err.Error()
		}
		return text
	}
	yamlInto := func(data []byte, into any) error { return yaml.Unmarshal(data, into) }
	m["fromYaml"] = func(r *Run, text string) any {
		tree, err := yamltree.Decode([]byte(text), yamltree.Floats)
		if object, ok := tree.(map[string]any); ok && err == nil {
			return r.decoded(object)
		} else if tree == nil && err == nil {
			return map[string]any{}
		}
		return r.decodeMap(text, yamlInto) // for the message that Helm gives
	}
	m["fromYamlArray"] = func(r *Run, text string) any {
		if tree, err := yamltree.Decode([]byte(text), yamltree.Floats); err == nil {
			if list, ok := tree.([]any); ok {
				return r.decoded(list)
			}
		}
		return r.decodeList(text, yamlInto)
	}
	m["fromJson"] = func(r *Run, text string) any { return r.decodeMap(text, json.Unmarshal) }
	m["fromJsonArray"] = func(r *Run, text string) any { return r.decodeList(text, json.Unmarshal) }
	m["fromToml"] = func(r *Run, text string) any { return r.decodeMap(text, toml.Unmarshal) }
	m["mustFromJson"] = func(r *Run, text string) any {
		var tree any
		r.check(json.Unmarshal([]byte(text), &tree))
		return r.decoded(tree)
	}
}

func toYAML(v any) (string, error) {
	if m, ok := v.(Values); ok {
		v = map[string]any(m)
	}
	data, err := yamltree.Encode(v)
	return string(bytes.TrimSuffix(data, []byte("\n"))), err
}

func toTOML(v any) (string, error) {
	var b strings.Builder
	err := toml.NewEncoder(&b).Encode(v)
	return b.String(), err
}

func (r *Run) decodeMap(text string, unmarshal func([]byte, any) error) any {
	object := map[string]any{}
	if err := unmarshal([]byte(text), &object); err != nil {
		object["Error"] = err.Error()
	}
	return r.decoded(object)
}

func (r *Run) decodeList(text string, unmarshal func([]byte, any) error) any {
	list := []any{}
	if err := unmarshal([]byte(text), &list); err != nil {
		list = []any{err.Error()}
	}
	return r.decoded(list)
}

// decoded accounts for a tree that is new throughout.
func (r *Run) decoded(tree any) any {
	s := r.measure(tree)
	r.allocated(s.bytes + s.items*entryBytes)
	return tree
}
