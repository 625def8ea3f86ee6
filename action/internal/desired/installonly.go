package desired

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// upgradePreview is what a revision's source would do in an upgrade right after it.
type upgradePreview struct {
	installOnly []release.InstallOnly
	readsUIDs   bool
}

// previewUpgrade compares rendered, the result for r.in, with such an upgrade.
// That takes one render if the two are the same. Its lookups go into the cache.
func (r *renderer) previewUpgrade(ctx context.Context, rendered *render.Result) (p upgradePreview, err error) {
	verb, predicted, otherUIDs := r.in.IsUpgrade, always(r.own.predicted), always(r.own.withOtherUID)
	// A chart that refuses to be upgraded can still depend on its own objects.
	recreated, v, err := r.try(ctx, variant{isUpgrade: true, own: otherUIDs}, variant{isUpgrade: true}, variant{isUpgrade: verb, own: otherUIDs})
	if p.readsUIDs = v.own == nil; recreated == nil || sameOutput(rendered, recreated) {
		return p, err
	}
	// The cause may be the verb, that the release's objects exist, or their UIDs.
	if v.own == nil {
		predicted = nil
	}
	repeated, _, err := r.try(ctx, variant{isUpgrade: verb, own: predicted}, variant{isUpgrade: verb})
	if repeated == nil {
		return upgradePreview{readsUIDs: true}, err
	}
	upgraded := recreated
	if !sameOutput(repeated, recreated) && v.own != nil {
		if upgraded, _, err = r.try(ctx, variant{isUpgrade: v.isUpgrade, own: predicted}); upgraded == nil {
			return upgradePreview{readsUIDs: true}, err
		}
		p.readsUIDs = !sameOutput(upgraded, recreated)
	}
	ns := r.in.Namespace
	first, again, next := treesOf(ns, rendered.Objects), treesOf(ns, repeated.Objects), treesOf(ns, upgraded.Objects)
	for _, o := range rendered.Objects {
		ref := refIn(ns, o.Unstructured)
		entry := release.InstallOnly{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}
		if next[ref] == nil {
			entry.IfMissing = again[ref] == nil
		} else if entry.Fields = installOnlyFields(first[ref], again[ref], next[ref]); entry.Fields == nil {
			continue
		}
		p.installOnly = append(p.installOnly, entry)
	}
	return p, nil
}

// withOtherUID is the predicted form, as if the object had been created anew.
func (own *ownObjects) withOtherUID(q release.Lookup, m match) *unstructured.Unstructured {
	u := ownership.Editable(own.predicted(q, m))
	u.SetUID("00000000-0000-4000-8000-000000000000")
	u.SetCreationTimestamp(metav1.NewTime(time.Unix(1e9, 0)))
	return u
}

// installOnlyFields lists the fields of first that the next upgrade would drop, or
// would change for being an upgrade. again is first, rendered once it exists: a
// field that differs there too, such as a checksum, does not depend on the verb.
func installOnlyFields(first, again, next map[string]any) (paths []string) {
	for _, c := range differences(first, next) {
		if c.Kind == merge.Removed || c.Kind == merge.Changed && agreeAt(c.Path, first, again) {
			paths = append(paths, c.Path.String())
		}
	}
	return paths
}

// Unenforced is the part of an object that only an install renders.
type Unenforced struct {
	// Object is set if that is all of it, and Fields otherwise.
	Object bool
	Fields []merge.Path
}

// Unenforced returns what is neither put back nor drift in one of the state's
// objects, given whether it exists. A new revision and an undo enforce everything.
func (s *State) Unenforced(ref apply.Ref, from render.Object, exists bool) Unenforced {
	if s.NewRevision || s.Undo != nil {
		return Unenforced{}
	}
	all, namespace := s.Record.Inputs.InstallOnly, cmp.Or(from.GetNamespace(), s.Record.Namespace)
	i := slices.IndexFunc(all, func(e release.InstallOnly) bool {
		return e.Name == ref.Name && e.Kind == ref.Kind && e.Group == ref.Group && e.Namespace == namespace
	})
	if i < 0 {
		return Unenforced{}
	}
	u := Unenforced{Object: len(all[i].Fields) == 0 && (exists || !all[i].IfMissing)}
	for _, text := range all[i].Fields {
		if path, err := merge.ParsePath(text); err == nil {
			u.Fields = append(u.Fields, path)
		}
	}
	return u
}
