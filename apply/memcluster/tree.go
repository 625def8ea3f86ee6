package memcluster

import (
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

type (
	object = unstructured.Unstructured
	tree   = map[string]any
)

func numberAt(node any, path ...string) int64 {
	n, _ := nested.Value(node, path...).(int64)
	return n
}

// child returns the map called name in t, adding it if it is missing.
func child(t tree, name string) tree {
	if nested.Map(t[name]) == nil {
		t[name] = tree{}
	}
	return nested.Map(t[name])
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

func differ(a, b any, path ...string) bool {
	return !reflect.DeepEqual(nested.Value(a, path...), nested.Value(b, path...))
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// must is for steps that depend only on this package's own tables.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("memcluster: %v", err))
	}
	return value
}
