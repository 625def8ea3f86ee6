package merge

import (
	"maps"
	"slices"
	"strconv"

	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
	smdmerge "sigs.k8s.io/structured-merge-diff/v4/merge"
	"sigs.k8s.io/structured-merge-diff/v4/typed"
	"sigs.k8s.io/structured-merge-diff/v4/value"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// ServerSide predicts the object, with its managedFields, that the server would
// store if manager applied desired to live and forced any conflicts. live may
// be nil. The prediction has the defaults that live shows, but no new ones, and
// knows nothing of admission. It shares no memory with the arguments. Errors are
// of type [*InvalidError].
func ServerSide(live, desired map[string]any, manager string, opts Options) (map[string]any, error) {
	p, err := newPrediction(live, desired, manager, opts)
	if err != nil {
		return nil, err
	}
	result, managers, err := p.apply(true)
	if err != nil {
		return nil, errUnmergeable(desiredInput)
	}
	content := p.schema.foldStringData(asMap(result.AsValue().Unstructured()))
	if !p.schema.root.compiled {
		dropEmptied(content, live, desired)
	}
	out := storedObject(p.schema.root, content, live)
	delete(out, "status")
	if status, ok := content["status"]; ok {
		out["status"] = status
	} else if status, ok := live["status"]; ok && p.schema.ignoresStatus(live) {
		out["status"] = status
	}

	metadata := shallowCopy(asMap(out["metadata"]))
	out["metadata"] = metadata
	identity := desired
	if live != nil {
		identity = live
		copyKeys(metadata, asMap(live["metadata"]), kinds.ServerMetadata...)
	}
	copyKeys(metadata, asMap(identity["metadata"]), "name", "namespace")
	copyKeys(out, desired, "apiVersion", "kind")

	var after Ownership
	for i, e := range p.ownership.entries {
		if set, ok := managers[strconv.Itoa(i)]; ok {
			after.entries = append(after.entries, entry{e.Owner, set.Set()})
		}
	}
	delete(metadata, "managedFields")
	if len(after.entries) > 0 {
		metadata["managedFields"] = after.ManagedFields()
	}
	return asMap(deepCopy(out)), nil
}

func copyKeys(to, from map[string]any, keys ...string) {
	for _, key := range keys {
		if value, ok := from[key]; ok {
			to[key] = value
		}
	}
}

// dropEmptied removes the nulls that pruning leaves in place of the maps and
// lists that it emptied. Only maps that pruning rebuilt hold any.
func dropEmptied(result, live, desired map[string]any) {
	maps.DeleteFunc(result, func(name string, value any) bool {
		if fields := asMap(value); fields != nil {
			dropEmptied(fields, asMap(live[name]), asMap(desired[name]))
		}
		_, named := desired[name]
		return value == nil && live[name] != nil && !named
	})
}

// errUnmergeable stands in for the library's errors, which quote values.
func errUnmergeable(input string) error {
	return &InvalidError{Input: input, Reason: "a value is not of a JSON type, or a list item lacks a key"}
}

// prediction holds the inputs of a server-side apply in the form that
// structured-merge-diff takes. Managers are named by their entries' positions.
type prediction struct {
	schema        *Schema
	ownership     *Ownership
	applier       int
	live, desired *typed.TypedValue
}

func newPrediction(live, desired map[string]any, manager string, opts Options) (*prediction, error) {
	p := &prediction{schema: opts.schemaFor(desired, live), ownership: &Ownership{}}
	err := p.schema.validateApply(live, desired, manager)
	if err != nil {
		return nil, err
	}
	if p.desired, err = p.schema.typed(p.schema.ownable(desired, live), desiredInput); err != nil {
		return nil, err
	}
	if p.live, err = p.schema.typed(p.schema.ownable(live, live), liveInput, typed.AllowDuplicates); err != nil {
		return nil, err
	}
	apiVersion := asString(desired["apiVersion"])
	if live != nil {
		if p.ownership, err = ReadOwnership(live); err != nil {
			return nil, err
		}
		if len(p.ownership.entries) == 0 {
			fields, err := p.live.ToFieldSet()
			if err != nil {
				return nil, errUnmergeable(liveInput)
			}
			p.ownership.entries = []entry{{untrackedOwner(apiVersion), fields}}
		}
	}
	p.applier = slices.IndexFunc(p.ownership.entries, func(e entry) bool { return e.applies(manager) })
	if p.applier < 0 {
		p.applier = 0
		p.ownership.entries = slices.Insert(p.ownership.entries, 0, entry{Owner{Manager: manager, Operation: OperationApply}, fieldpath.NewSet()})
	}
	p.ownership.entries[p.applier].APIVersion = apiVersion
	return p, nil
}

// untrackedOwner is whom the server credits with all of an object that has no
// managedFields.
func untrackedOwner(apiVersion string) Owner {
	return Owner{Manager: "before-first-apply", Operation: OperationUpdate, APIVersion: apiVersion}
}

// validateApply checks the inputs of a server-side apply.
func (s *Schema) validateApply(live, desired map[string]any, manager string) error {
	if desired == nil {
		return &InvalidError{Input: desiredInput, Reason: "it is nil"}
	}
	if manager == "" {
		return &InvalidError{Input: "field manager", Reason: "it is empty"}
	}
	if err := validate(s, s.ownable(desired, live), desiredInput, true); err != nil {
		return err
	}
	return validate(s, s.ownable(live, live), liveInput, false)
}

func (s *Schema) typed(object map[string]any, input string, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	schema, root := s.structured()
	v, err := typed.AsTyped(value.NewValueInterface(object), schema, root, options...)
	if err != nil {
		return nil, errUnmergeable(input)
	}
	return v, nil
}

func (p *prediction) apply(force bool) (*typed.TypedValue, fieldpath.ManagedFields, error) {
	const version = "v"
	managers := fieldpath.ManagedFields{}
	for i, e := range p.ownership.entries {
		managers[strconv.Itoa(i)] = fieldpath.NewVersionedSet(e.fields, version, e.Operation == OperationApply)
	}
	builder := smdmerge.UpdaterBuilder{Converter: oneVersion{}, ReturnInputOnNoop: true}
	return builder.BuildUpdater().Apply(p.live, p.desired, version, managers, strconv.Itoa(p.applier), force)
}

// oneVersion is the converter for objects that are all of one version.
type oneVersion struct{}

func (oneVersion) Convert(v *typed.TypedValue, _ fieldpath.APIVersion) (*typed.TypedValue, error) {
	return v, nil
}

func (oneVersion) IsMissingVersionError(error) bool { return false }
