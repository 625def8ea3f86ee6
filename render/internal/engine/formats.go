package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/BurntSushi/toml"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// addFormats adds Helm's functions for YAML, JSON and TOML. Only their "must"
// forms fail; the others return nothing, or the message as data.
func addFormats(m map[string]any) {
	m["mustToYaml"], m["mustToToml"] = toYAML, (*Run).toTOML
	m["toYaml"] = func(r *Run, v any) string {
		text, err := toYAML(v)
		r.checkLimit(err)
		return text
	}
	m["toYamlPretty"] = func(r *Run, v any) string {
		r.needItems(float64(r.measure(v).items) * prettyItems)
		out := &output{run: r}
		encoder := yamlv3.NewEncoder(out)
		encoder.SetIndent(2)
		if encoder.Encode(v) != nil {
			return ""
		}
		return strings.TrimSuffix(out.text.String(), "\n")
	}
	m["toToml"] = func(r *Run, v any) string {
		text, err := r.toTOML(v)
		if err != nil {
			return err.Error()
		}
		return text
	}
	m["fromYaml"] = func(r *Run, text string) any {
		tree, err := r.decodeYAML(text)
		if object, ok := tree.(map[string]any); ok {
			return r.decoded(object)
		} else if tree == nil && err == nil {
			return map[string]any{}
		}
		return r.decodeMap("", misfit(tree, err))
	}
	m["fromYamlArray"] = func(r *Run, text string) any {
		tree, err := r.decodeYAML(text)
		if list, ok := tree.([]any); ok {
			return r.decoded(list)
		}
		return r.decodeList("", misfit(tree, err))
	}
	m["fromJson"] = func(r *Run, text string) any {
		r.needJSON(text)
		return r.decodeMap(text, json.Unmarshal)
	}
	m["fromJsonArray"] = func(r *Run, text string) any {
		r.needJSON(text)
		return r.decodeList(text, json.Unmarshal)
	}
	m["mustFromJson"] = func(r *Run, text string) any {
		r.needJSON(text)
		var tree any
		r.check(json.Unmarshal([]byte(text), &tree))
		return r.decoded(tree)
	}
	m["fromToml"] = func(r *Run, text string) any {
		r.needTOML(text)
		return r.decodeMap(text, toml.Unmarshal)
	}
}

// prettyItems is how many items each one counts as in toYamlPretty, whose
// library keeps a kilobyte for each until it has finished.
const prettyItems = 4

func toYAML(v any) (string, error) {
	if m, ok := v.(Values); ok {
		v = map[string]any(m)
	}
	data, err := yamltree.Encode(v)
	return string(bytes.TrimSuffix(data, []byte("\n"))), err
}

func (r *Run) toTOML(v any) (string, error) {
	out := &output{run: r}
	err := toml.NewEncoder(out).Encode(v)
	return out.text.String(), err
}

// output ends the run if an encoder writes too much. TOML repeats the names of
// all enclosing tables for each table.
type output struct {
	run  *Run
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.run.needBytes(float64(o.text.Len() + len(data)))
	o.run.step(len(data) / encoding.bytesPerStep)
	return o.text.Write(data)
}

// decodeYAML ends the run at a limit. Its error is a *yamltree.SyntaxError.
func (r *Run) decodeYAML(text string) (any, error) {
	tree, err := r.limits.DecodeYAML([]byte(text), yamltree.Floats)
	r.checkLimit(err)
	if err != nil {
		r.step(len(text) / 2) // the library has read it too, which takes longer
	}
	return tree, err
}

// DecodeYAML parses a document of at most l.Items items.
func (l Limits) DecodeYAML(doc []byte, n yamltree.Numbers) (any, error) {
	tree, err := yamltree.Limits{Items: l.Items}.Decode(doc, n)
	if exceeded, ok := errors.AsType[*limit.Error](err); ok && exceeded.What == yamltree.Items && l.Items > 0 {
		exceeded.Limit = "Items"
	}
	return tree, err
}

// misfit returns a decoder that fails in Helm's words for a YAML text that is
// invalid, or whose tree has the wrong type. It does not read the text again.
func misfit(tree any, err error) func([]byte, any) error {
	return func(_ []byte, into any) error {
		if syntax, ok := errors.AsType[*yamltree.SyntaxError](err); ok {
			return errors.New(syntax.Original())
		}
		sample := "0"
		switch tree.(type) {
		case nil:
			sample = "null"
		case bool:
			sample = "true"
		case string:
			sample = `""`
		case []any:
			sample = "[]"
		case map[string]any:
			sample = "{}"
		}
		return yaml.Unmarshal([]byte(sample), into)
	}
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
	r.step(s.items / 2)
	r.allocated(s.bytes + s.items*entryBytes)
	return tree
}
