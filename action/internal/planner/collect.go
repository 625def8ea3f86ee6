package planner

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// collect lists every object and hook that is wanted, or may be left over.
func (sc *scope) collect(ctx context.Context, d *draft) error {
	placer := sc.newPlacer()
	byRef, err := sc.collectWanted(ctx, d, placer)
	if err != nil {
		return err
	}
	if err := sc.orderWanted(ctx, d, placer); err != nil {
		return err
	}
	if !sc.verb.hooksOnly {
		for _, r := range sc.history.Records() {
			if err := sc.collectStored(ctx, d, placer, r, byRef); err != nil {
				return err
			}
		}
	}
	if sc.verb.partial {
		if err := sc.keepOnlyCreated(ctx, d, placer); err != nil {
			return err
		}
	}
	return sc.collectHooks(ctx, d, placer)
}

// collectWanted fills in d.wanted and d.shared, and returns them by reference.
func (sc *scope) collectWanted(ctx context.Context, d *draft, placer *placer) (map[apply.Ref]*plan.Object, error) {
	byRef := map[apply.Ref]*plan.Object{}
	add := func(list *[]*plan.Object, o *plan.Object) error {
		if err := placer.place(ctx, o, !sc.verb.rendered); err != nil {
			return err
		}
		if was, is := o.From.GetAPIVersion(), o.Desired.GetAPIVersion(); was != is {
			d.warnf("%s is stored as %s, which is no longer served; using %s", o.Ref, was, is)
		}
		invalid := func(message string) {
			d.problems = append(d.problems, sc.tracer.problem(ctx, o, &apply.RefusedError{Object: o.Ref, Reason: apply.ReasonInvalid, Message: message}))
		}
		switch twin := byRef[o.Ref]; {
		case !sc.verb.rendered && kindIsGone(o) && placer.definition(o.From.GroupVersionKind()) == nil:
			d.warnf("skipping %s: %v", o.Ref, o.Unserved)
		case o.Ref.Name == "":
			invalid("metadata.name is required: only a hook can use generateName, because a later revision could not find the object")
		case twin == nil:
			byRef[o.Ref], *list = o, append(*list, o)
		case o.Role == plan.Wanted && !reflect.DeepEqual(twin.Desired.Object, o.Desired.Object):
			invalid("it is also defined, differently, in " + twin.From.Source)
		}
		return nil
	}
	for _, o := range slices.Concat(objectsOf(sc.desired.Objects, plan.Wanted), sc.adopted()) {
		if err := add(&d.wanted, o); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(d.wanted, func(a, b *plan.Object) int { return kinds.CompareInstall(a.Ref.Kind, b.Ref.Kind) })
	for _, o := range objectsOf(sc.desired.CRDs, plan.SharedCRD) {
		if err := add(&d.shared, o); err != nil {
			return nil, err
		}
	}
	return byRef, nil
}

func objectsOf(rendered []render.Object, role plan.Role) []*plan.Object {
	objects := make([]*plan.Object, len(rendered))
	for i, o := range rendered {
		objects[i] = &plan.Object{From: o, Role: role}
	}
	return objects
}

// adopted returns the objects that an undo gives back, so that no later run
// takes them for the release's.
func (sc *scope) adopted() (objects []*plan.Object) {
	if sc.desired.Undo == nil {
		return nil
	}
	for _, a := range sc.desired.Undo.Adopted {
		before := ownership.Editable(a.Before)
		delete(before.Object, "status")
		objects = append(objects, &plan.Object{Role: plan.Restored, From: render.Object{Unstructured: before}, Previous: []*unstructured.Unstructured{a.Wanted}})
	}
	return objects
}

// collectStored adds what one revision may have applied: as the past of an object
// that is still wanted, or as a candidate for deletion.
func (sc *scope) collectStored(ctx context.Context, d *draft, placer *placer, r *release.Release, byRef map[apply.Ref]*plan.Object) error {
	objects := sc.desired.Objects
	if r.Manifest != sc.desired.Record.Manifest || sc.verb.removes || sc.verb.partial {
		var err error
		if objects, err = history.Objects(r, sc.desired.Objects); err != nil {
			return err
		}
	}
	placed := make(map[*unstructured.Unstructured]*plan.Object, len(d.wanted))
	for _, o := range d.wanted {
		if o.Unserved == nil {
			placed[o.From.Unstructured] = o
		}
	}
	owning := slices.Contains(sc.history.Owning, r)
	for _, from := range objects {
		if from.GetName() == "" || from.GetKind() == "" {
			continue
		}
		stored := placed[from.Unstructured]
		if stored == nil {
			stored = &plan.Object{From: from, Role: plan.Dropped}
			if err := placer.place(ctx, stored, true); err != nil {
				return err
			}
		}
		o := byRef[stored.Ref]
		if o == nil {
			// What has the name of an uninstalled object was kept, or has been restored since.
			emptied := sc.verb.removes && sc.options.DeleteContents && kinds.RoleOf(stored.Ref.GroupKind()) == kinds.Container
			if kindIsGone(stored) || r.Status == release.Uninstalled && !emptied {
				continue
			}
			o, byRef[stored.Ref], d.dropped = stored, stored, append(d.dropped, stored)
		}
		if owning && (o.Role == plan.Wanted || o.Role == plan.Dropped) {
			if stored != o { // a revision differs little from the next, and large objects add up
				stored.Desired.Object = nested.Share(stored.Desired.Object, o.Desired.Object)
			}
			o.Previous, o.ListedBy = append(o.Previous, stored.Desired), append(o.ListedBy, r)
		}
	}
	return nil
}

// keepOnlyCreated narrows the candidates for deletion to what the failed attempt
// created, which no record may name any longer, and the standing revision lacks.
func (sc *scope) keepOnlyCreated(ctx context.Context, d *draft, placer *placer) error {
	undo := sc.desired.Undo
	standing := map[apply.Ref]bool{}
	for _, o := range d.dropped {
		standing[o.Ref] = slices.Contains(o.ListedBy, undo.Standing)
	}
	d.dropped = nil
	for _, created := range undo.Created {
		o := &plan.Object{From: render.Object{Unstructured: created}, Role: plan.Dropped}
		if err := placer.place(ctx, o, true); err != nil {
			return err
		}
		if !standing[o.Ref] {
			d.dropped = append(d.dropped, o)
		}
	}
	return nil
}
