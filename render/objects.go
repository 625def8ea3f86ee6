package render

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// ObjectOptions configure [Objects].
type ObjectOptions struct {
	// Scheme names the kind of typed objects whose TypeMeta is empty, as it
	// usually is. For built-in kinds, pass client-go's scheme.Scheme.
	Scheme runtime.ObjectTyper
}

// Objects returns a source of typed or unstructured Go objects, which are copied
// now. Status and the metadata that a server maintains are left out, as are the
// nulls that a typed object's unset fields turn into.
func Objects(objects []runtime.Object, opts ObjectOptions) (Source, error) {
	if len(objects) == 0 {
		return nil, fmt.Errorf("%w in the list", ErrNoObjects)
	}
	documents := make([]Document, len(objects))
	for i, object := range objects {
		d := &documents[i]
		d.Source = fmt.Sprintf("objects[%d]", i)
		tree, err := treeOf(object, opts.Scheme)
		if err == nil {
			d.Text, err = encodeText(tree)
		}
		if err != nil {
			return nil, &Error{File: d.Source, Message: err.Error(), cause: ErrInvalidDocument}
		}
	}
	return Documents("objects", documents)
}

func treeOf(object runtime.Object, scheme runtime.ObjectTyper) (map[string]any, error) {
	if v := reflect.ValueOf(object); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, fmt.Errorf("the object is nil")
	}
	tree, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	if _, isTree := object.(runtime.Unstructured); isTree {
		// Through text, since the tree is the caller's and may hold any Go type.
		text, err := encodeText(tree)
		if err != nil {
			return nil, err
		}
		copied, err := decodeText(text)
		if tree, _ = copied.(map[string]any); err != nil {
			return nil, err
		}
	} else {
		dropNulls(tree)
	}
	u := &unstructured.Unstructured{Object: tree}
	if u.GetKind() == "" || u.GetAPIVersion() == "" {
		if scheme == nil {
			return nil, fmt.Errorf("the %T has no apiVersion or kind: set them, or pass a Scheme", object)
		}
		kinds, _, err := scheme.ObjectKinds(object)
		if err != nil {
			return nil, err
		}
		u.SetGroupVersionKind(kinds[0])
	}
	delete(u.Object, "status")
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"} {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
	return u.Object, nil
}

func dropNulls(tree any) {
	switch tree := tree.(type) {
	case map[string]any:
		for key, value := range tree {
			if dropNulls(value); value == nil {
				delete(tree, key)
			}
		}
	case []any:
		for _, item := range tree {
			dropNulls(item)
		}
	}
}
