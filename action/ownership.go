package action

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/release"
)

// Helm's marks on the objects of a release.
const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	managedByHelm       = "Helm"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	hookAnnotation      = "helm.sh/hook"
	policyAnnotation    = "helm.sh/resource-policy"
)

// editable copies an object as far as its metadata, and shares the rest.
func editable(u *unstructured.Unstructured) *unstructured.Unstructured {
	tree := maps.Clone(u.Object)
	ownMap(tree, "metadata")
	return &unstructured.Unstructured{Object: tree}
}

// ownMap replaces the map under key by a copy, and returns that.
func ownMap(tree map[string]any, key string) map[string]any {
	old, isMap := tree[key].(map[string]any)
	own := make(map[string]any, len(old)+2)
	maps.Copy(own, old)
	if isMap || tree[key] == nil { // anything else is the server's to refuse
		tree[key] = own
	}
	return own
}

// addMarks marks an editable object as the release's.
func addMarks(u *unstructured.Unstructured, key release.Key) {
	metadata := ownMap(u.Object, "metadata")
	ownMap(metadata, "labels")[managedByLabel] = managedByHelm
	annotations := ownMap(metadata, "annotations")
	annotations[nameAnnotation], annotations[namespaceAnnotation] = key.Name, key.Namespace
}

func annotation(u *unstructured.Unstructured, name string) string {
	return nested.Text(u.Object, "metadata", "annotations", name)
}

// ownerOf returns the release that an object says it belongs to, or zero.
func ownerOf(u *unstructured.Unstructured) release.Key {
	return release.Key{Namespace: annotation(u, namespaceAnnotation), Name: annotation(u, nameAnnotation)}
}

func keeps(u *unstructured.Unstructured) bool {
	return strings.EqualFold(strings.TrimSpace(annotation(u, policyAnnotation)), "keep")
}

// vouches reports whether a revision's manifest is evidence that a live object is
// the release's. One that failed may never have written it, and after an
// uninstall someone else may have.
func vouches(r *release.Release) bool {
	return !unsuccessful(r.Status) && r.Status != release.Uninstalled
}

// predatesMarks reports whether a revision was applied by a Helm that did not
// yet mark objects, so that its manifest is the only proof of ownership. Tiller
// began its manifests with an empty line.
func predatesMarks(r *release.Release, live []*step) bool {
	if r.Method != "" || !vouches(r) {
		return false
	}
	return strings.HasPrefix(r.Manifest, "\n---") || r.Chart.Metadata.APIVersion != "v2" &&
		!slices.ContainsFunc(live, func(s *step) bool { return s.live != nil && ownerOf(s.live) == r.Key })
}
