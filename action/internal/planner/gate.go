package planner

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/release"
)

// gate decides every deletion: pruning, uninstalling, undoing, replacing a hook
// and recreating. It needs positive evidence, so what it knows nothing of stays.
// What would go with an object is checked too, in contents.go and dependents.go.
type gate struct {
	key release.Key
	// wanted holds the objects of the manifest and of crds/.
	wanted map[apply.Ref]bool
	// otherUse says how the desired state needs an object outside wanted, if it does.
	otherUse func(candidate) string
	// keep chooses the objects that the caller wants kept.
	keep []apply.Selector
	// uninstall is set if the release goes, and keepsRecords if its records do not.
	uninstall, keepsRecords bool
	// removesOwners is set if the run may remove the owner references of what it keeps.
	removesOwners bool
	// created is nil except in an undo. It holds what the failed attempt created.
	created map[types.UID]bool
	// beforeMetadata holds the revisions that are older than ownership metadata.
	beforeMetadata []*release.Release
}

// candidate is an object that something would delete, with the evidence about it.
type candidate struct {
	ref apply.Ref
	// live is nil if unreadable says why it is not known.
	live       *unstructured.Unstructured
	unreadable error
	// stored are its forms in manifests.
	stored []*unstructured.Unstructured
	// claimed is set if there is other proof than its metadata that it is the release's.
	claimed bool
	// current is set if Helm too would delete it: the revision in force has it.
	current bool
	// leftover is set if Helm would leave it, as only a failed revision has it.
	leftover bool
	// hook is set if it goes as a hook, and explicit if the chart asks for that.
	hook, explicit bool
	// replaced is set if it is created again at once.
	replaced bool
	// justCreated is set if this very run created it.
	justCreated bool
}

// reasonToKeep returns why the object stays, or "" if it may go.
func (g gate) reasonToKeep(c candidate) string {
	if c.live == nil {
		return fmt.Sprintf("it could not be read: %v", c.unreadable)
	}
	c.justCreated = c.justCreated || g.created[c.live.GetUID()]
	for _, check := range []func(candidate) string{g.checkOwner, g.checkPolicy, g.checkUse, g.checkUndo, g.checkData} {
		if reason := check(c); reason != "" {
			return reason
		}
	}
	return ""
}

func (g gate) checkOwner(c candidate) string {
	switch {
	case ownership.BelongsTo(c.live, g.key), c.claimed && c.replaced:
	case ownership.HasOwner(c.live):
		return fmt.Sprintf("it belongs to the release %s", ownership.Owner(c.live))
	case !c.claimed:
		return "it does not have this release's ownership metadata"
	}
	return ""
}

func (g gate) checkPolicy(c candidate) string {
	if !c.replaced && !c.hook && apply.Chosen(c.ref, false, g.keep) {
		return "the Keep option selects it"
	}
	if !c.explicit && (ownership.AsksToBeKept(c.live) || slices.ContainsFunc(c.stored, ownership.AsksToBeKept)) {
		return "its resource policy is keep"
	}
	return ""
}

func (g gate) checkUse(c candidate) string {
	switch {
	case c.ref == namespaceRef(g.key.Location().Namespace) && (g.keepsRecords || c.hook):
		return "it holds the release's history"
	case c.hook && g.wanted[c.ref] && !c.justCreated:
		return "it is both a hook and an object of the release"
	case !c.hook && !c.replaced && g.otherUse != nil:
		return g.otherUse(c)
	}
	return ""
}

const olderThanAttempt = "it existed before the failed attempt"

func (g gate) checkUndo(c candidate) string {
	if g.created != nil && !c.justCreated && !c.hook && !c.replaced {
		return olderThanAttempt
	}
	return ""
}

func (g gate) checkData(c candidate) string {
	role := kinds.RoleOf(c.ref.GroupKind())
	switch {
	case role == kinds.Container && c.replaced && !c.explicit:
		return "deleting it would delete its contents"
	case role == kinds.Custom && c.leftover && !c.justCreated && len(c.live.GetFinalizers()) > 0:
		return "its finalizer may delete data"
	case role != kinds.Volume:
	case g.created != nil && !c.hook && hasOlderStorage(c.live):
		return "it may hold data from before the failed attempt"
	case g.uninstall && !c.hook && (ownership.HasPolicy(c.live) || slices.ContainsFunc(c.stored, ownership.HasPolicy)):
		return "it holds data, and has a resource policy" // Helm keeps it for any value
	case !c.justCreated && !c.current:
		return "it holds data"
	}
	return ""
}

// hasOlderStorage reports whether deleting a new claim or volume would release or
// erase storage that was not provisioned for it.
func hasOlderStorage(live *unstructured.Unstructured) bool {
	spec := nested.Map(live.Object, "spec")
	if volume := nested.Text(spec, "volumeName"); volume != "" {
		return !strings.Contains(volume, string(live.GetUID())) // provisioners name it after the claim
	}
	return spec["claimRef"] != nil || spec["persistentVolumeReclaimPolicy"] == "Delete"
}

func (sc *scope) newGate(d *draft) gate {
	g := gate{key: sc.key, keep: sc.options.Keep, wanted: map[apply.Ref]bool{}, uninstall: sc.verb.removes, keepsRecords: !sc.verb.removes || sc.options.KeepHistory}
	g.removesOwners = sc.desired.NewRevision || sc.verb.removes || sc.verb.partial
	if g.keepsRecords = g.keepsRecords && (sc.desired.Undo == nil || !sc.desired.Undo.Purge); !sc.verb.removes {
		g.otherUse = sc.otherUse
	}
	for _, o := range slices.Concat(d.shared, d.wanted) {
		g.wanted[o.Ref] = true
	}
	if undo := sc.desired.Undo; undo != nil {
		g.created = map[types.UID]bool{}
		for _, object := range undo.Created {
			g.created[object.GetUID()] = true
		}
	}
	anyMarked := slices.ContainsFunc(slices.Concat(d.wanted, d.dropped), func(o *plan.Object) bool { return o.Live != nil && ownership.BelongsTo(o.Live, sc.key) })
	for _, r := range sc.history.Owning {
		// Tiller began its manifests with an empty line.
		if r.Method == "" && provesOwnership(r) && (strings.HasPrefix(r.Manifest, "\n---") || r.Chart.Metadata.APIVersion != "v2" && !anyMarked) {
			g.beforeMetadata = append(g.beforeMetadata, r)
		}
	}
	return g
}

// listedBeforeMetadata reports whether one of the revisions was applied by a Helm
// that set no ownership metadata, so that its manifest is the only proof.
func (g gate) listedBeforeMetadata(revisions []*release.Release) bool {
	return slices.ContainsFunc(revisions, func(r *release.Release) bool { return slices.Contains(g.beforeMetadata, r) })
}

func (sc *scope) otherUse(c candidate) string {
	record := sc.desired.Record
	if sc.verb.partial { // whose candidates did not exist before the attempt
		return ""
	}
	if kind := kinds.DefinedBy(c.live.Object); !kind.Empty() && slices.Contains(sc.desired.SharedKinds(), kind.String()) {
		return "it is now in the chart's crds/ directory"
	}
	if sc.hasHook(record, c.ref, nil) {
		return "it is now a hook"
	}
	// Such as the Secret that a failed attempt generated, and that the values now give as existing.
	if c.leftover && c.ref.Group == "" && (c.ref.Kind == "Secret" || c.ref.Kind == "ConfigMap") &&
		(refersTo(record.Manifest, c.ref.Name) || slices.ContainsFunc(record.Hooks, func(h release.Hook) bool { return refersTo(h.Manifest, c.ref.Name) })) {
		return "the manifest refers to it"
	}
	return ""
}

// refersTo reports whether a manifest has name as the value of a field.
func refersTo(manifest, name string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(manifest, func(r rune) bool { return strings.ContainsRune(" \n\r\"',{}[]", r) }),
		func(word string) bool { return word == name })
}
