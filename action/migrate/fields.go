package migrate

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/merge"
)

// manifestManager briefly owns what the stored manifest sets.
const manifestManager = "stored manifest"

// takeFields returns managedFields as they would be had Helm 3 applied the
// stored object. Helm and fairlead know how to go on from there under either
// method; under Tiller's name, a field would cause a conflict when changed, and
// stay when dropped.
func (m *Migrator) takeFields(stored, live *unstructured.Unstructured) ([]any, error) {
	content := asStored(stored, live)
	owners, err := merge.ReadOwnership(withManifestEntry(live, content))
	if err != nil {
		return nil, err
	}
	paths, share := livePaths(content, live), map[merge.Owner]int{}
	for _, path := range paths {
		for _, owner := range owners.Owners(path) {
			share[owner]++
		}
	}
	manifest := func(o merge.Owner) bool { return o.Manager == manifestManager }
	ours := func(o merge.Owner) bool { return o.Manager == m.manager && o.Subresource == "" }
	// Tiller's name depends on its version and its binary, and a restore from
	// backup replaces it. Whoever owns most of the manifest stands for it.
	tiller := func(o merge.Owner) bool {
		return !ours(o) && !manifest(o) && o.Subresource == "" && (o.Manager == "tiller" || 2*share[o] > len(paths))
	}
	// This one is credited with all of an object that is older than tracking,
	// others' additions included.
	owners.Drop(func(o merge.Owner) bool { return o.Manager == "before-first-apply" })
	if len(paths) > 0 {
		owners.Transfer(tiller, m.manager, paths...)
	}
	owners.Drop(tiller)
	// What nobody is known to have set, we did; what others have changed is theirs.
	if theirs := owners.Fields(func(o merge.Owner) bool { return !ours(o) && !manifest(o) }); len(theirs) > 0 {
		owners.Drop(manifest, theirs...)
	}
	owners.Transfer(func(o merge.Owner) bool { return ours(o) || manifest(o) }, m.manager)

	entries := owners.ManagedFields()
	for _, entry := range entries {
		if entry := entry.(map[string]any); entry["manager"] == m.manager && entry["subresource"] == nil {
			entry["operation"], entry["apiVersion"] = merge.OperationUpdate, live.GetAPIVersion()
		}
	}
	return entries, nil
}

// asStored returns a manifest's object in the form in which the server keeps it.
func asStored(manifest, live *unstructured.Unstructured) *unstructured.Unstructured {
	content := manifest.DeepCopy()
	content.SetAPIVersion(live.GetAPIVersion())
	content.SetManagedFields(nil)
	delete(content.Object, "status")
	if text, ok := content.Object["stringData"].(map[string]any); ok && live.GetKind() == "Secret" {
		for name := range text {
			_ = unstructured.SetNestedField(content.Object, "", "data", name) // fails only if data is no map
		}
		delete(content.Object, "stringData")
	}
	return content
}

// withManifestEntry returns live with one more owner, of all that content sets.
// Content that server-side apply would refuse, such as a list with a key twice,
// adds none.
func withManifestEntry(live, content *unstructured.Unstructured) map[string]any {
	applied, err := merge.ServerSide(nil, content.Object, manifestManager, merge.Options{})
	if err != nil {
		return live.Object
	}
	added, _, _ := unstructured.NestedSlice(applied, "metadata", "managedFields")
	known, _, _ := unstructured.NestedSlice(live.Object, "metadata", "managedFields")
	both := live.DeepCopy().Object
	both["metadata"].(map[string]any)["managedFields"] = slices.Concat(known, added)
	return both
}

// livePaths lists the fields and list items that content sets and live has.
func livePaths(content, live *unstructured.Unstructured) []merge.Path {
	identity := map[string]any{"apiVersion": content.GetAPIVersion(), "kind": content.GetKind(),
		"metadata": map[string]any{"name": content.GetName(), "namespace": content.GetNamespace()}}
	var paths []merge.Path
	for _, change := range merge.Diff(identity, content.Object, merge.Options{}) {
		if _, found := change.Path.Get(live.Object); found {
			paths = append(paths, change.Path)
		}
	}
	return paths
}
