package memcluster

import (
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

type (
	object = unstructured.Unstructured
	tree   = map[string]any
)

// at returns the value at path, or nil.
func at(node any, path ...string) any {
	for _, name := range path {
		node = asTree(node)[name]
	}
	return node
}

func asTree(node any) tree {
	t, _ := node.(tree)
	return t
}

func treeAt(node any, path ...string) tree { return asTree(at(node, path...)) }

func textAt(node any, path ...string) string {
	text, _ := at(node, path...).(string)
	return text
}

func numberAt(node any, path ...string) int64 {
	n, _ := at(node, path...).(int64)
	return n
}

// treesAt returns the items of the list at path that are maps.
func treesAt(node any, path ...string) []tree {
	list, _ := at(node, path...).([]any)
	var trees []tree
	for _, item := range list {
		if t := asTree(item); t != nil {
			trees = append(trees, t)
		}
	}
	return trees
}

// child returns the map called name in t, adding it if it is missing.
func child(t tree, name string) tree {
	if asTree(t[name]) == nil {
		t[name] = tree{}
	}
	return asTree(t[name])
}

// fill gives t, which may be nil, each of the defaults that it has no value for.
func fill(t, defaults tree) {
	for name, value := range defaults {
		if t != nil && (t[name] == nil || t[name] == "") {
			t[name] = value
		}
	}
}

// carry makes the named fields of to copies of those of from, absent if they are absent there.
func carry(to, from tree, names ...string) {
	for _, name := range names {
		if value, ok := from[name]; ok {
			to[name] = runtime.DeepCopyJSONValue(value)
		} else {
			delete(to, name)
		}
	}
}

func differ(a, b any, path ...string) bool { return !reflect.DeepEqual(at(a, path...), at(b, path...)) }

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// must is for steps that depend only on this package's own tables.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("memcluster: %v", err))
	}
	return value
}
