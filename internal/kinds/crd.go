package kinds

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// DefinedBy returns the kind that an object defines, which is zero unless the
// object is a CRD.
func DefinedBy(object map[string]any) schema.GroupKind {
	if object["kind"] != CRD.Kind {
		return schema.GroupKind{}
	}
	return schema.GroupKind{Group: nested.Text(object, "spec", "group"), Kind: nested.Text(object, "spec", "names", "kind")}
}

// Serves reports whether an object is a CRD that serves a kind at a version.
func Serves(object map[string]any, gvk schema.GroupVersionKind) bool {
	return DefinedBy(object) == gvk.GroupKind() && slices.ContainsFunc(nested.Maps(object, "spec", "versions"),
		func(version map[string]any) bool { return version["name"] == gvk.Version && version["served"] == true })
}

// APIsOf returns the "group/version" and "group/version/Kind" of each version
// that a CRD serves.
func APIsOf(crd map[string]any) (apis []string) {
	kind := DefinedBy(crd)
	for _, version := range nested.Maps(crd, "spec", "versions") {
		if api := kind.Group + "/" + nested.Text(version, "name"); version["served"] == true && !kind.Empty() {
			apis = append(apis, api, api+"/"+kind.Kind)
		}
	}
	return apis
}
