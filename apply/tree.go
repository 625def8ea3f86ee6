package apply

import (
	"errors"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// decodeTree decodes a JSON object, with whole numbers as int64. Its error quotes
// nothing, as data may hold secrets.
func decodeTree(data []byte) (map[string]any, error) {
	var tree map[string]any
	if kubejson.Unmarshal(data, &tree) != nil || tree == nil {
		return nil, errors.New("not a well-formed JSON object")
	}
	return tree, nil
}

// decodeObject decodes a reply of the server.
func decodeObject(data []byte) (*unstructured.Unstructured, error) {
	tree, err := decodeTree(data)
	if err != nil {
		return nil, errors.New("the server's reply is " + err.Error())
	}
	return &unstructured.Unstructured{Object: tree}, nil
}

// with returns tree with a value set, copying only the maps on the way to it.
func with(tree map[string]any, value any, keys ...string) map[string]any {
	copied := make(map[string]any, len(tree)+1)
	maps.Copy(copied, tree)
	if len(keys) > 1 {
		value = with(nested.Map(tree, keys[0]), value, keys[1:]...)
	}
	copied[keys[0]] = value
	return copied
}

// without returns tree without a field, copying only the maps on the way to it.
func without(tree map[string]any, keys ...string) map[string]any {
	if _, found := tree[keys[0]]; !found {
		return tree
	}
	copied := maps.Clone(tree)
	if len(keys) == 1 {
		delete(copied, keys[0])
	} else if inner := nested.Map(tree, keys[0]); inner != nil {
		copied[keys[0]] = without(inner, keys[1:]...)
	}
	return copied
}

func isEmptyMap(value any) bool {
	fields, ok := value.(map[string]any)
	return ok && len(fields) == 0
}

func sameValue(a, b any) bool { return reflect.DeepEqual(a, b) }

// mergePatch returns the JSON merge patch (RFC 7386) from one tree to another.
// That format cannot store a null, so a null counts as absent.
func mergePatch(from, to map[string]any) map[string]any {
	patch := map[string]any{}
	for key, was := range from {
		if was != nil && to[key] == nil {
			patch[key] = nil
		}
	}
	for key, now := range to {
		before, wasMap := from[key].(map[string]any)
		after, isMap := now.(map[string]any)
		if wasMap && isMap {
			if inner := mergePatch(before, after); len(inner) > 0 {
				patch[key] = inner
			}
		} else if now != nil && !sameValue(from[key], now) {
			patch[key] = now
		}
	}
	return patch
}
