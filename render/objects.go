package render

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// ObjectOptions configure [Objects].
type ObjectOptions struct {
	// Scheme names the kind of typed objects whose TypeMeta is empty, as it
	// usually is. For built-in kinds, pass client-go's scheme.Scheme.
	Scheme runtime.ObjectTyper
}

// Objects returns a source of typed or unstructured Go objects, which are copied
// now. Status and the metadata that a server maintains are left out, as are the
// nulls that a typed object's unset fields turn into. A list stands for its items.
func Objects(objects []runtime.Object, opts ObjectOptions) (Source, error) {
	if len(objects) == 0 {
		return nil, fmt.Errorf("%w in the list", ErrNoObjects)
	}
	documents, err := appendObjects(nil, "objects", objects, opts.Scheme)
	if err != nil {
		return nil, err
	}
	return Documents("objects", documents)
}

// appendObjects adds a document for each object, and for each item of a list.
func appendObjects(documents []Document, name string, objects []runtime.Object, scheme runtime.ObjectTyper) ([]Document, error) {
	for i, object := range objects {
		d := Document{Source: fmt.Sprintf("%s[%d]", name, i)}
		invalid := func(message string) error {
			return &Error{File: d.Source, Message: message, cause: ErrInvalidDocument}
		}
		if v := reflect.ValueOf(object); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil, invalid("the object is nil")
		}
		if _, named := object.(metav1.Object); !named && meta.IsListType(object) {
			items, err := meta.ExtractList(object)
			if err != nil {
				return nil, invalid(err.Error())
			}
			if documents, err = appendObjects(documents, d.Source+".items", items, scheme); err != nil {
				return nil, err
			}
			continue
		}
		tree, err := treeOf(object, scheme)
		if err == nil {
			d.Text, err = encodeText(tree)
		}
		if err != nil {
			return nil, invalid(err.Error())
		}
		documents = append(documents, d)
	}
	return documents, nil
}

func treeOf(object runtime.Object, scheme runtime.ObjectTyper) (map[string]any, error) {
	if raw, isRaw := object.(*runtime.Unknown); isRaw { // an item of a v1 List
		decoded := &unstructured.Unstructured{}
		if decoded.UnmarshalJSON(raw.Raw) != nil {
			return nil, errors.New("the raw object is not JSON with a kind")
		}
		object = decoded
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
		known, _, err := scheme.ObjectKinds(object)
		if err != nil {
			return nil, err
		}
		u.SetGroupVersionKind(known[0])
	}
	delete(u.Object, "status")
	for _, field := range kinds.ServerMetadata {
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
