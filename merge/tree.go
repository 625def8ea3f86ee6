package merge

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

func asMap(v any) map[string]any {
	m, _ := v.(map[string]any)
	return m
}

func asList(v any) []any {
	l, _ := v.([]any)
	return l
}

func asString(v any) string {
	s, _ := v.(string)
	return s
}

func isScalar(v any) bool {
	switch v.(type) {
	case map[string]any, []any:
		return false
	}
	return true
}

// plain turns whole numbers into int64, whichever decoder made them.
func plain(v any) any {
	switch n := v.(type) {
	case int:
		return int64(n)
	case int32:
		return int64(n)
	case float64:
		if n == math.Trunc(n) && math.Abs(n) < 1<<63 {
			return int64(n)
		}
	}
	return v
}

func equal(a, b any) bool {
	switch a := a.(type) {
	case nil:
		return b == nil
	case string:
		b, ok := b.(string)
		return ok && a == b
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, equal)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, equal)
	}
	switch plain(a).(type) {
	case bool, int64, float64:
		return plain(a) == plain(b)
	}
	return reflect.DeepEqual(a, b)
}

func deepCopy(v any) any {
	switch v := v.(type) {
	case map[string]any:
		out := make(map[string]any, len(v))
		for key, value := range v {
			out[key] = deepCopy(value)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = deepCopy(item)
		}
		return out
	}
	return v
}

// shallowCopy is maps.Clone, but never nil.
func shallowCopy(m map[string]any) map[string]any {
	if m == nil {
		return map[string]any{}
	}
	return maps.Clone(m)
}

func sortedKeys(m map[string]any) []string { return slices.Sorted(maps.Keys(m)) }

func appendString(out []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			text, _ := json.Marshal(s)
			return append(out, text...)
		}
	}
	return append(append(append(out, '"'), s...), '"')
}

func appendJSON(out []byte, v any) []byte {
	switch v := plain(v).(type) {
	case string:
		return appendString(out, v)
	case int64:
		return strconv.AppendInt(out, v, 10)
	}
	text, _ := json.Marshal(v) // a tree of JSON types always encodes
	return append(out, text...)
}

// withoutMetadata copies the top of an object, less some of its metadata.
func withoutMetadata(object map[string]any, keys []string) map[string]any {
	out := shallowCopy(object)
	if metadata := asMap(out["metadata"]); metadata != nil {
		metadata = maps.Clone(metadata)
		for _, key := range keys {
			delete(metadata, key)
		}
		out["metadata"] = metadata
	}
	return out
}

func managedFields(object map[string]any) any { return asMap(object["metadata"])["managedFields"] }

// writable gives the part of an object that a write to it can set.
func (s *Schema) writable(object, live map[string]any) map[string]any {
	out := withoutMetadata(object, kinds.ServerMetadata)
	if _, ok := out["status"]; ok && s.ignoresStatus(live) {
		delete(out, "status")
	}
	return out
}

// ownable gives the part of an object whose fields have owners.
func (s *Schema) ownable(object, live map[string]any) map[string]any {
	out := s.writable(object, live)
	delete(out, "apiVersion")
	delete(out, "kind")
	if metadata, ok := out["metadata"].(map[string]any); ok {
		delete(metadata, "name")
		delete(metadata, "namespace")
		if len(metadata) == 0 {
			delete(out, "metadata")
		}
	}
	return out
}

func (s *Schema) ignoresStatus(live map[string]any) bool {
	return s.statusSubresource || slices.ContainsFunc(asList(managedFields(live)), func(entry any) bool {
		return asMap(entry)["subresource"] == "status"
	})
}

// foldStringData moves a Secret's stringData into its data, as the server does.
func (s *Schema) foldStringData(object map[string]any) map[string]any {
	texts, ok := object["stringData"].(map[string]any)
	if !s.secret || !ok {
		return object
	}
	out, data := maps.Clone(object), shallowCopy(asMap(object["data"]))
	for key, value := range texts {
		text, ok := value.(string)
		if !ok && value != nil {
			return object // for the server to refuse
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	delete(out, "stringData")
	out["data"] = data
	return out
}
