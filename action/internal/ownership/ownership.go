// Package ownership reads and writes the labels and annotations by which Helm
// ties an object to a release.
package ownership

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
)

const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	managedByHelm       = "Helm"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	hookAnnotation      = "helm.sh/hook"

	// Selector matches the objects of all releases.
	Selector = managedByLabel + "=" + managedByHelm
)

// NamePath is the field that names an object's release.
var NamePath = merge.FieldPath("metadata", "annotations", nameAnnotation)

// Editable copies an object as far as its metadata, and shares the rest.
func Editable(u *unstructured.Unstructured) *unstructured.Unstructured {
	tree := maps.Clone(u.Object)
	copyMap(tree, "metadata")
	return &unstructured.Unstructured{Object: tree}
}

// copyMap replaces the map under key by a copy, and returns that.
func copyMap(tree map[string]any, key string) map[string]any {
	old, isMap := tree[key].(map[string]any)
	own := make(map[string]any, len(old)+2)
	maps.Copy(own, old)
	if isMap || tree[key] == nil { // anything else is the server's to refuse
		tree[key] = own
	}
	return own
}

// Set marks an editable object as the release's.
func Set(u *unstructured.Unstructured, key release.Key) {
	metadata := copyMap(u.Object, "metadata")
	copyMap(metadata, "labels")[managedByLabel] = managedByHelm
	annotations := copyMap(metadata, "annotations")
	annotations[nameAnnotation], annotations[namespaceAnnotation] = key.Name, key.Namespace
}

// SetHook marks an editable object as a hook of the given events.
func SetHook(u *unstructured.Unstructured, events []string) {
	copyMap(copyMap(u.Object, "metadata"), "annotations")[hookAnnotation] = strings.Join(events, ",")
}

// RemoveAnnotation takes an annotation off an editable object.
func RemoveAnnotation(u *unstructured.Unstructured, name string) {
	if _, set := nested.Map(u.Object, "metadata", "annotations")[name]; set {
		delete(copyMap(copyMap(u.Object, "metadata"), "annotations"), name)
	}
}

// Annotation returns the value of one annotation, without copying the others.
func Annotation(u *unstructured.Unstructured, name string) string {
	return nested.Text(u.Object, "metadata", "annotations", name)
}

// Owner returns the release that an object says it belongs to, or zero.
func Owner(u *unstructured.Unstructured) release.Key {
	return release.Key{Namespace: Annotation(u, namespaceAnnotation), Name: Annotation(u, nameAnnotation)}
}

// HasOwner reports whether an object says that it belongs to any release.
func HasOwner(u *unstructured.Unstructured) bool { return Owner(u) != release.Key{} }

// BelongsTo reports whether an object says that it belongs to the release key.
func BelongsTo(u *unstructured.Unstructured, key release.Key) bool {
	return Owner(u) == key.StoredIn(key.Namespace)
}

// IsHook reports whether an object is annotated as a hook.
func IsHook(u *unstructured.Unstructured) bool { return Annotation(u, hookAnnotation) != "" }

// HasPolicy reports whether an object has any resource policy.
func HasPolicy(u *unstructured.Unstructured) bool {
	_, set := nested.Map(u.Object, "metadata", "annotations")[kinds.PolicyAnnotation]
	return set
}

// AsksToBeKept reports whether an object's resource policy is keep.
func AsksToBeKept(u *unstructured.Unstructured) bool {
	return kinds.AsksToBeKept(u.Object)
}

// StoredFor returns the location of the release whose record, part, lock or count
// of failures an object is, or zero.
func StoredFor(u *unstructured.Unstructured) release.Key {
	if owner := nested.Text(u.Object, "metadata", "labels", "owner"); owner == "helm" || owner == "fairlead" {
		if name := storedname.Release(u.GetName()); name != "" {
			return release.Key{Namespace: u.GetNamespace(), Name: name}
		}
	}
	return release.Key{}
}
