package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// Image is one use of a container image.
type Image struct {
	// Name is as the object spells it, such as "nginx:1.27".
	Name string `json:"name"`
	// Object is, for example, "Deployment/web".
	Object string `json:"object"`
	// Hook is set if the object is a hook or a test.
	Hook bool `json:"hook,omitempty"`
	// Field is a path that [Result.Explain] takes.
	Field string `json:"field"`
	// File and Line are where the field is written. Line is 0 if it is not known.
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

// Images returns each use of an image in the objects and hooks: by containers, init
// containers and image volumes, at any depth and so in custom resources too, and by
// a custom resource's spec.image if that has a tag or digest. An image that is
// named in any other way, such as in an operator's arguments, is not found.
//
// Like [Result.Explain], it runs a chart's templates once more.
func (r *Result) Images(ctx context.Context) ([]Image, error) {
	if r == nil {
		return nil, errNoResult
	}
	objects, hooks := []Image{}, []Image{}
	for _, p := range r.places {
		for _, f := range imageFields(p.Unstructured) {
			image := Image{Name: f.text(), Object: p.label(), Hook: annotatedAsHook(p.doc.tree), Field: f.path, File: p.Source}
			if e, err := p.origin(ctx, f.path); err == nil {
				// The object's own file says more than a helper that formats every image.
				if i := slices.IndexFunc(e.Frames, func(f Frame) bool { return f.File == p.Source && f.Line > 0 }); i >= 0 {
					image.Line = e.Frames[i].Line
				} else if at := e.firstLine(); at.Line > 0 {
					image.File, image.Line = at.File, at.Line
				}
			} else if !errors.Is(err, ErrNoOrigin) {
				return nil, err
			}
			if image.Hook {
				hooks = append(hooks, image)
			} else {
				objects = append(objects, image)
			}
		}
	}
	return append(objects, hooks...), nil
}

// imageField is a field that names an image.
type imageField struct {
	parent    map[string]any
	key, path string
}

func (f imageField) text() string { return nested.Text(f.parent, f.key) }

func imageFields(u *unstructured.Unstructured) []imageField {
	kind := u.GroupVersionKind().GroupKind()
	if kind == kinds.CRD {
		return nil
	}
	var found []imageField
	isCustom := kinds.RoleOf(kind) == kinds.Custom
	if name, _ := parseImage(nested.Text(u.Object, "spec", "image")); isCustom && name.tag+name.digest != "" {
		found = append(found, imageField{nested.Map(u.Object, "spec"), "image", "spec.image"})
	}
	return slices.DeleteFunc(appendImageFields(found, u.Object, "", ""), func(f imageField) bool {
		// A policy may hold patterns for images, and Istio replaces "auto" when it admits a pod.
		_, valid := parseImage(f.text())
		return f.text() == "" || f.text() == "auto" || isCustom && !valid
	})
}

// appendImageFields searches a tree, which is the value of key or an item of it.
func appendImageFields(found []imageField, tree any, key, path string) []imageField {
	switch tree := tree.(type) {
	case []any:
		for i, item := range tree {
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			switch parent, _ := item.(map[string]any); key {
			case "containers", "initContainers", "ephemeralContainers":
				found = append(found, imageField{parent, "image", itemPath + ".image"})
			case "volumes":
				found = append(found, imageField{nested.Map(parent, "image"), "reference", itemPath + ".image.reference"})
			default:
				found = appendImageFields(found, item, "", itemPath)
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			switch tree[key].(type) {
			case []any, map[string]any:
				found = appendImageFields(found, tree[key], key, fieldBelow(path, key))
			}
		}
	}
	return found
}

func fieldBelow(path, key string) string {
	if key == "" || strings.ContainsAny(key, `.[]"`) {
		return fmt.Sprintf("%s[%q]", path, key)
	}
	return strings.TrimPrefix(path+"."+key, ".")
}
