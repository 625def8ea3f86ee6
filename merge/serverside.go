package merge

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"

	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
	smdmerge "sigs.k8s.io/structured-merge-diff/v4/merge"
	"sigs.k8s.io/structured-merge-diff/v4/typed"
	"sigs.k8s.io/structured-merge-diff/v4/value"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// Conflict is a field that a server-side apply would change and that someone
// else owns. Live and Desired share memory with the objects, and are nil where
// the field is absent.
type Conflict struct {
	Path    Path  `json:"path"`
	Owner   Owner `json:"owner"`
	Live    any   `json:"live"`
	Desired any   `json:"desired"`
}

// Conflicts lists the conflicts that the server would report if manager applied
// desired to live, sorted by path, once for each owner. As on the server, the
// manager's own client-side writes count as another owner's, and values are
// compared as they are spelled, so 1000m conflicts with 1.
//
// Fields owned through another version of the API are matched by name, and
// conflicts in the keyed lists of a custom resource are found only with its
// [Schema]. Errors are of type [*InvalidError].
func Conflicts(live, desired map[string]any, manager string, opts Options) ([]Conflict, error) {
	p, err := newPrediction(live, desired, manager, opts)
	if err != nil {
		return nil, err
	}
	var found smdmerge.Conflicts
	if _, _, err := p.apply(false); !errors.As(err, &found) && err != nil {
		return nil, errUnmergeable(desiredInput)
	}
	slices.SortFunc(found, func(a, b smdmerge.Conflict) int {
		return cmp.Or(a.Path.Compare(b.Path), cmp.Compare(a.Manager, b.Manager))
	})
	var conflicts []Conflict
	lists := listIndexes{}
	for _, f := range found {
		i, _ := strconv.Atoi(f.Manager)
		c := Conflict{Path: pathOf(f.Path), Owner: p.ownership.entries[i].Owner}
		c.Live, _ = lookup(p.schema.root, live, c.Path.steps, lists.find)
		c.Desired, _ = lookup(p.schema.root, desired, c.Path.steps, lists.find)
		conflicts = append(conflicts, c)
	}
	return conflicts, nil
}

// listIndexes finds many items of one list without a search for each. It knows
// a list by the address of its first item.
type listIndexes map[*any]indexed

func (l listIndexes) find(s step, n *node, items []any) int {
	if len(items) == 0 || !n.associative() || s.kind == indexStep {
		return s.find(n, items)
	}
	x, ok := l[&items[0]]
	if !ok {
		x = n.index(items)
		l[&items[0]] = x
	}
	if i, ok := x.position[n.id(s.newItem())]; ok {
		return i
	}
	return -1
}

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
	if desired == nil {
		return nil, &InvalidError{Input: desiredInput, Reason: "it is nil"}
	}
	if manager == "" {
		return nil, &InvalidError{Input: "field manager", Reason: "it is empty"}
	}
	p := &prediction{schema: opts.schemaFor(desired, live), ownership: &Ownership{}}
	var err error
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
			// The server credits all of an untracked object to this name.
			fields, err := p.live.ToFieldSet()
			if err != nil {
				return nil, errUnmergeable(liveInput)
			}
			p.ownership.entries = []entry{{Owner{Manager: "before-first-apply", Operation: OperationUpdate, APIVersion: apiVersion}, fields}}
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

func (s *Schema) typed(object map[string]any, input string, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	if err := validate(s, object, input, len(options) == 0); err != nil {
		return nil, err
	}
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
