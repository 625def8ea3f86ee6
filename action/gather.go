package action

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// kind is what the cluster says of one apiVersion and kind.
type kind struct {
	// resource is where it is served: at another version, if unserved is set and
	// there is one.
	resource apply.Resource
	unserved error
}

func (w *work) kindOf(ctx context.Context, gvk schema.GroupVersionKind) (kind, error) {
	if k, known := w.kinds[gvk]; known {
		return k, nil
	}
	var k kind
	var err error
	var unknown *apply.UnknownKindError
	if k.resource, err = w.cluster.Resolve(ctx, gvk); errors.As(err, &unknown) {
		k.unserved, err = err, nil
		if len(unknown.Served) > 0 {
			k.resource, err = w.cluster.Resolve(ctx, gvk.GroupKind().WithVersion(unknown.Served[0]))
		} else if group, moved := kinds.Moved(gvk.Group, gvk.Kind); moved {
			k.resource, err = w.cluster.Resolve(ctx, schema.GroupVersionKind{Group: group, Kind: gvk.Kind})
		}
	}
	if err == nil {
		w.kinds[gvk] = k
	}
	return k, err
}

// place sets where a step's object belongs, and gives it its marks. A stored
// object whose version is gone moves to a served one, if there is any.
func (w *work) place(ctx context.Context, s *step, stored bool) error {
	gvk := s.from.GroupVersionKind()
	k, err := w.kindOf(ctx, gvk)
	if err != nil {
		return &ObjectError{Object: apply.RefOf(s.from.Unstructured), Source: s.from.Source, Err: err}
	}
	s.desired, s.resource, s.unserved = editable(s.from.Unstructured), k.resource, k.unserved
	namespaced := k.resource.Namespaced
	crd := (*unstructured.Unstructured)(nil)
	if k.unserved != nil {
		crd = w.definitionOf(gvk)
	}
	switch {
	case crd != nil:
		namespaced = nested.Text(crd.Object, "spec", "scope") != "Cluster"
	case k.resource.Name == "":
		namespaced = true
	case k.unserved != nil && stored:
		s.desired.SetGroupVersionKind(k.resource.GroupVersionKind())
		s.unserved = nil
	}
	if !namespaced {
		s.desired.SetNamespace("")
	} else if s.desired.GetNamespace() == "" {
		s.desired.SetNamespace(w.history.key.Namespace)
	}
	if !s.unowned {
		addMarks(s.desired, w.history.key)
	}
	s.ref = apply.RefOf(s.desired)
	return nil
}

// placeWanted is place for an object that is to be written. It reports false
// for one of a past revision whose kind the cluster has lost.
func (w *work) placeWanted(ctx context.Context, s *step) (bool, error) {
	if err := w.place(ctx, s, w.replays()); err != nil {
		return false, err
	}
	if was, is := s.from.GetAPIVersion(), s.desired.GetAPIVersion(); was != is {
		w.warnf("%s is stored as %s, which is no longer served; using %s", s.ref, was, is)
	}
	if w.replays() && s.unserved != nil && w.definitionOf(s.from.GroupVersionKind()) == nil {
		w.warnf("skipping %s: %v", s.ref, s.unserved)
		return false, nil
	}
	return true, nil
}

// gather makes a step for every object that is wanted or may be left over.
func (w *work) gather(ctx context.Context) error {
	byRef := map[apply.Ref]*step{}
	add := func(steps *[]*step, from render.Object, unowned bool) error {
		s := &step{from: from, unowned: unowned}
		if wanted, err := w.placeWanted(ctx, s); !wanted {
			return err
		}
		twin := byRef[s.ref]
		switch {
		case s.ref.Name == "":
			w.problems = append(w.problems, w.sourced(ctx, s, &apply.RefusedError{Object: s.ref, Reason: apply.ReasonInvalid,
				Message: "metadata.name is required: only a hook can use generateName, as no later revision could find the object"}))
		case twin == nil:
			byRef[s.ref], *steps = s, append(*steps, s)
		case !unowned && !reflect.DeepEqual(twin.desired.Object, s.desired.Object):
			w.problems = append(w.problems, w.sourced(ctx, s, &apply.RefusedError{Object: s.ref, Reason: apply.ReasonInvalid,
				Message: "it is also defined, differently, in " + twin.from.Source}))
		}
		return nil
	}
	for _, o := range w.objects {
		if err := add(&w.steps, o, false); err != nil {
			return err
		}
	}
	slices.SortStableFunc(w.steps, func(a, b *step) int { return kinds.CompareInstall(a.ref.Kind, b.ref.Kind) })
	for _, o := range w.crds {
		if err := add(&w.crdSteps, o, true); err != nil {
			return err
		}
	}
	for _, r := range slices.Concat(w.history.strays, w.history.owning) {
		if err := w.gatherStored(ctx, r, byRef); err != nil {
			return err
		}
	}
	return w.gatherHooks(ctx)
}

// gatherStored adds what one revision may have applied: as the past of an object
// that is still wanted, or as a candidate for deletion.
func (w *work) gatherStored(ctx context.Context, r *release.Release, byRef map[apply.Ref]*step) error {
	objects := w.objects
	if r.Manifest != w.record.Manifest || w.op == OpUninstall {
		var err error
		if objects, err = storedObjects(r, w.objects); err != nil {
			return err
		}
	}
	placed := make(map[*unstructured.Unstructured]*step, len(w.steps))
	for _, s := range w.steps {
		placed[s.from.Unstructured] = s
	}
	for _, o := range objects {
		old := placed[o.Unstructured]
		if old == nil {
			if old = (&step{from: o}); o.GetName() == "" || o.GetKind() == "" {
				continue
			}
			if err := w.place(ctx, old, true); err != nil {
				return err
			}
		}
		s := byRef[old.ref]
		switch {
		case s == nil && old.unserved != nil: // its objects went with the kind
			continue
		case s == nil:
			s, byRef[old.ref] = old, old
			s.change = &apply.Change{Object: s.ref, Action: apply.Delete}
			w.deletions = append(w.deletions, s)
		case s.unowned: // moved to crds/
			continue
		}
		if !slices.Contains(w.history.strays, r) {
			s.previous = append(s.previous, old.desired)
			s.listedBy = append(s.listedBy, r)
		}
	}
	return nil
}
