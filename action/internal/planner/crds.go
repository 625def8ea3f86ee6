package planner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/crd"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/merge"
)

const forceAdvice = "; the CRD policy \"force\" applies it anyway"

func isCRD(o *plan.Object) bool { return o.Ref.GroupKind() == kinds.CRD }

// checkCRDs sets HeldBack on each CRD, of crds/ or of the templates, that exists
// and must not be changed.
func (sc *scope) checkCRDs(ctx context.Context, d *draft, crds []*plan.Object) error {
	if sc.options.CRDs == plan.ForceCRDs {
		return nil
	}
	ages := sc.newCRDAges()
	return parallel.EachUntilError(ctx, len(crds), sc.workers, func(i int) error {
		o := crds[i]
		if o.Live == nil || o.Live.GetDeletionTimestamp() != nil || o.Role == plan.SharedCRD && sc.options.CRDs == plan.CreateCRDs {
			return nil
		}
		if reason := sc.reasonToHoldBack(ctx, d, ages, o); reason != "" {
			o.HeldBack = reason + forceAdvice
		}
		return context.Cause(ctx)
	})
}

func (sc *scope) reasonToHoldBack(ctx context.Context, d *draft, ages crdAges, o *plan.Object) string {
	live, desired := o.Live.Object, o.Desired.Object
	if crd.SameSpec(live, desired) {
		return ""
	}
	const older = "the chart has an older version of it than the cluster"
	if o.Role == plan.SharedCRD {
		switch order := ages.compareShared(o); {
		case order < 0:
			return older
		case order == 0:
			return "the chart's CRD differs from the cluster's, and it is not known which is newer"
		case crd.NeedsConversion(live, desired):
			return "a new version needs a conversion webhook, and the live definition has none"
		}
	}
	if dropped := crd.DroppedStoredVersions(live, desired); len(dropped) > 0 {
		return fmt.Sprintf("the chart's version drops %s, in which objects are stored (see its status.storedVersions)", strings.Join(dropped, " and "))
	}
	if reason := sc.fieldsInUse(ctx, d, o); reason != "" {
		return reason
	}
	if o.Role != plan.SharedCRD && compareTemplated(o) < 0 && sc.othersHaveObjects(ctx, o) {
		return older + ", and objects of its kind exist outside this release"
	}
	return ""
}

// fieldsInUse says which object would lose fields under the desired CRD. A list
// that fails does not show that there is none.
func (sc *scope) fieldsInUse(ctx context.Context, d *draft, o *plan.Object) string {
	kind := kinds.DefinedBy(o.Live.Object)
	own := map[apply.Ref]*plan.Object{}
	for _, object := range slices.Concat(d.wanted, changing(d.dropped)) {
		if object.Ref.GroupKind() == kind {
			own[object.Ref] = object
		}
	}
	for _, version := range crd.Narrowed(o.Live.Object, o.Desired.Object) {
		stored, err := sc.cluster.List(ctx, kind.WithVersion(version), "", "")
		if err != nil {
			return fmt.Sprintf("the chart's version drops fields, and it is not known whether any object uses them: %v", err)
		}
		lostOf := func(object *unstructured.Unstructured) []string {
			return crd.Lost(o.Live.Object, o.Desired.Object, version, object.Object)
		}
		for _, object := range stored {
			lost := lostOf(object)
			if ours := own[apply.RefOf(object)]; ours != nil {
				lost = slices.DeleteFunc(lost, func(field string) bool { return removes(ours, field, lostOf) })
			}
			if len(lost) > 0 {
				const shown = 5
				return fmt.Sprintf("the chart's version drops %s, which %s uses", strings.Join(lost[:min(len(lost), shown)], ", "), apply.RefOf(object))
			}
		}
	}
	return ""
}

// removes reports whether the plan itself takes a field out of one of the
// release's objects.
func removes(o *plan.Object, field string, fieldsOf func(*unstructured.Unstructured) []string) bool {
	sets := func(manifest *unstructured.Unstructured) bool { return slices.Contains(fieldsOf(manifest), field) }
	return o.IsDropped() || !sets(o.Desired) && slices.ContainsFunc(o.Previous, sets)
}

// othersHaveObjects reports whether a CRD may have objects that are not the release's.
func (sc *scope) othersHaveObjects(ctx context.Context, o *plan.Object) bool {
	objects, err := sc.cluster.ListMetadata(ctx, kinds.DefinedBy(o.Live.Object).WithVersion(""), "")
	return err != nil || slices.ContainsFunc(objects, func(u *unstructured.Unstructured) bool { return !ownership.BelongsTo(u, sc.key) })
}

// heldBackFields are all that a templated CRD has, beside its ownership metadata.
var heldBackFields = []merge.Path{merge.FieldPath("spec"), merge.FieldPath("metadata", "labels"), merge.FieldPath("metadata", "annotations")}

// linkDefinitions tells each custom resource of the CRD that comes with it. A
// client-side write would otherwise lose the new fields, with only a warning.
// That is how Helm treats a CRD of crds/ that stays, so such a one is left out.
func linkDefinitions(crds, objects []*plan.Object) {
	for _, definition := range crds {
		if !definition.Changes() && (definition.HeldBack == "" || definition.Role == plan.SharedCRD) {
			continue
		}
		kind := kinds.DefinedBy(definition.Desired.Object)
		for _, o := range objects {
			if o.Ref.GroupKind() == kind {
				o.Definition = definition.Desired
			}
		}
	}
}

// blameHeldBack adds to the refusal of a custom resource that its CRD stays.
func blameHeldBack(crds, objects []*plan.Object) {
	for _, definition := range crds {
		kind := kinds.DefinedBy(definition.Desired.Object)
		for _, o := range objects {
			reason := apply.Reason(plan.Reason(o.Refusal))
			bySchema := reason == apply.ReasonInvalid || reason == apply.ReasonUnknownField || reason == apply.ReasonUnknownKind
			if bySchema && definition.Stays != "" && o.Ref.GroupKind() == kind {
				o.Refusal = fmt.Errorf("%w (the CRD %s is not upgraded: %s)", o.Refusal, definition.Ref.Name, definition.Stays)
			}
		}
	}
}

// servesKindOf reports whether the kind that a CRD defines is served, which
// shows that the CRD exists to a user who may not read it.
func (sc *scope) servesKindOf(ctx context.Context, o *plan.Object) bool {
	kind := kinds.DefinedBy(o.Desired.Object)
	if kind.Empty() {
		return false
	}
	_, err := sc.cluster.Resolve(ctx, kind.WithVersion(""))
	return err == nil
}

// planCRDUpgrade plans an object of crds/ that exists. Whatever stands against
// upgrading it leaves it as it is, with the reason in Stays.
func (sc *scope) planCRDUpgrade(ctx context.Context, o *plan.Object, local bool) error {
	o.Change = &apply.Change{Object: o.Ref, Action: apply.Unchanged, Live: o.Live, Result: o.Live}
	forced := sc.options.CRDs == plan.ForceCRDs
	switch {
	case sc.options.CRDs == plan.CreateCRDs || !isCRD(o):
		return nil
	case o.Live == nil && forced:
		o.Change, o.Refusal = unplanned(o), o.Unreadable
		return nil
	case o.Live == nil:
		o.Stays = o.Unreadable.Error()
		return nil
	case ownership.HasOwner(o.Live) && !ownership.BelongsTo(o.Live, sc.key):
		o.Stays = fmt.Sprintf("it belongs to the release %s", ownership.Owner(o.Live))
		return nil
	case o.HeldBack != "":
		o.Stays = o.HeldBack
		return nil
	}
	upgraded := o.Desired
	if !crd.SameSpec(o.Live.Object, o.Desired.Object) {
		upgraded = sc.withChartAnnotation(o.Desired)
	} else if crd.CompareStated(o.Live.Object, o.Desired.Object) < 0 && !forced {
		return nil // its labels and annotations are not taken back either
	}
	if !crd.NeedsConversion(o.Live.Object, o.Desired.Object) {
		upgraded = withoutConversion(upgraded)
	}
	// Client-side whatever the release's method, since a CRD is shared: this
	// drops nothing that others added, and moves no ownership when all is equal.
	change, err := sc.cluster.Plan(ctx, apply.Request{Desired: upgraded, Live: o.Live, Method: apply.ClientSide,
		Ignore: sc.options.Ignore, Local: local, Timeout: sc.options.WaitLimit()})
	switch {
	case err != nil && plan.Reason(err) == "":
		return err
	case err == nil || forced:
		o.Change, o.Refusal = change, err
	default:
		o.Stays = err.Error()
	}
	return nil
}

// withoutConversion leaves the live conversion in place, which a controller has
// often completed with its address and certificate.
func withoutConversion(definition *unstructured.Unstructured) *unstructured.Unstructured {
	tree, spec := maps.Clone(definition.Object), maps.Clone(nested.Map(definition.Object, "spec"))
	delete(spec, "conversion")
	tree["spec"] = spec
	return &unstructured.Unstructured{Object: tree}
}
