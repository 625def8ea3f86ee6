package merge

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
)

// The operations by which a manager comes to own fields.
const (
	OperationApply  = "Apply"  // a server-side apply
	OperationUpdate = "Update" // any other write
)

// Owner is one entry of an object's managedFields.
type Owner struct {
	Manager     string    `json:"manager"`
	Operation   string    `json:"operation"`
	Subresource string    `json:"subresource,omitempty"`
	APIVersion  string    `json:"apiVersion,omitempty"`
	Time        time.Time `json:"time,omitzero"` // of its last change
}

// String gives the manager, with the subresource through which it wrote.
func (o Owner) String() string {
	if o.Subresource != "" {
		return o.Manager + " (" + o.Subresource + ")"
	}
	return o.Manager
}

// applies reports whether o is manager's server-side apply to the object itself.
func (o Owner) applies(manager string) bool {
	return o.Manager == manager && o.Operation == OperationApply && o.Subresource == ""
}

// Ownership says who owns which fields of one object. Transfer, Claim, Drop and
// Restore edit it in place, and never the object that it was read from.
type Ownership struct {
	live    map[string]any
	root    *node
	entries []entry
}

type entry struct {
	Owner
	fields *fieldpath.Set
}

// ReadOwnership reads an object's metadata.managedFields. Errors are of type
// [*InvalidError].
func ReadOwnership(live map[string]any) (*Ownership, error) {
	if live == nil {
		return nil, &InvalidError{Input: liveInput, Reason: "it is nil"}
	}
	records, err := readRecords(live)
	if err != nil {
		return nil, err
	}
	o := &Ownership{live: live, root: rootOf(live)}
	for _, r := range records {
		e := entry{r.Owner, fieldpath.NewSet()}
		if text, err := json.Marshal(r.fields); err != nil || e.fields.FromJSON(bytes.NewReader(text)) != nil {
			return nil, badRecord(r.index, errNotFields)
		}
		o.entries = append(o.entries, e)
	}
	return o, nil
}

// Entries lists every owner of the object, in the order of managedFields.
func (o *Ownership) Entries() []Owner {
	if o == nil {
		return nil
	}
	owners := make([]Owner, len(o.entries))
	for i, e := range o.entries {
		owners[i] = e.Owner
	}
	return owners
}

// Owners lists who owns the field at path, or anything below it. Inside a value
// that is replaced whole, such as args[0], it gives the owners of that value.
func (o *Ownership) Owners(path Path) []Owner {
	if o == nil {
		return nil
	}
	path = path.Resolve(o.live)
	elements := path.elements()
	var owners []Owner
	for _, e := range o.entries {
		if e.fields.Has(elements) || !below(e.fields, elements).Empty() {
			owners = append(owners, e.Owner)
		}
	}
	if len(owners) > 0 {
		return owners
	}
	n := o.root
	for depth := 1; depth < len(elements) && len(owners) == 0; depth++ {
		n = n.descend(path.steps[depth-1])
		if n != nil && (n.granular() || n.associative()) {
			continue
		}
		parent := elements[:depth]
		if slices.ContainsFunc(o.entries, func(e entry) bool { return !below(e.fields, parent).Empty() }) {
			continue // owned piece by piece after all
		}
		for _, e := range o.entries {
			if e.fields.Has(parent) {
				owners = append(owners, e.Owner)
			}
		}
	}
	return owners
}

func below(set *fieldpath.Set, path fieldpath.Path) *fieldpath.Set {
	for _, element := range path {
		set = set.WithPrefix(element)
	}
	return set
}

// Fields lists what the chosen entries own, down to the leaves.
func (o *Ownership) Fields(match func(Owner) bool) []Path {
	if o == nil {
		return nil
	}
	all := fieldpath.NewSet()
	for _, e := range o.entries {
		if match != nil && match(e.Owner) {
			all = all.Union(e.fields)
		}
	}
	var paths []Path
	all.Leaves().Iterate(func(p fieldpath.Path) { paths = append(paths, pathOf(p)) })
	return paths
}

// Transfer moves fields from the entries that from chooses to the server-side
// Apply entry of the manager to, so that its next apply may change them without
// conflict, and removes those that it leaves out. It moves the given paths with
// all below them, or with no paths everything, and reports whether anything moved.
func (o *Ownership) Transfer(from func(Owner) bool, to string, paths ...Path) bool {
	if o == nil {
		return false
	}
	moved, source := o.take(func(owner Owner) bool { return from != nil && !owner.applies(to) && from(owner) }, paths)
	o.grant(to, moved, source)
	return !moved.Empty()
}

// Claim adds fields to the server-side Apply entry of a manager, whether or not
// anyone owns them. It is the way to have an apply remove a default.
func (o *Ownership) Claim(manager string, paths ...Path) {
	if o == nil {
		return
	}
	o.grant(manager, o.setOf(paths), Owner{})
}

// Drop makes the entries that from chooses give up the given paths with all
// below them, or with no paths everything, and reports whether they owned any.
// An apply leaves in place a field that its manager has given up.
func (o *Ownership) Drop(from func(Owner) bool, paths ...Path) bool {
	if o == nil {
		return false
	}
	dropped, _ := o.take(from, paths)
	return !dropped.Empty()
}

// Restore gives the fields at the given paths, with all below them, to the entries
// that from chooses in former, the ownership of the object's predecessor. Fields
// that those entries did not own keep their owners. It reports whether any moved.
func (o *Ownership) Restore(former *Ownership, from func(Owner) bool, paths ...Path) bool {
	if o == nil || former == nil || from == nil {
		return false
	}
	chosen, moved := former.setOf(paths), fieldpath.NewSet()
	var restored []entry
	for _, e := range former.entries {
		if fields := e.fields.Difference(e.fields.RecursiveDifference(chosen)); from(e.Owner) && !fields.Empty() {
			restored, moved = append(restored, entry{e.Owner, fields}), moved.Union(fields)
		}
	}
	for i, e := range o.entries {
		o.entries[i].fields = e.fields.Difference(moved)
	}
	o.entries = append(slices.DeleteFunc(o.entries, func(e entry) bool { return e.fields.Empty() }), restored...)
	return len(restored) > 0
}

func (o *Ownership) setOf(paths []Path) *fieldpath.Set {
	set := fieldpath.NewSet()
	for _, path := range paths {
		set.Insert(path.Resolve(o.live).elements())
	}
	return set
}

// take removes fields from entries. It returns them, and the last entry that
// had any.
func (o *Ownership) take(from func(Owner) bool, paths []Path) (taken *fieldpath.Set, source Owner) {
	taken = fieldpath.NewSet()
	chosen := o.setOf(paths)
	for i, e := range o.entries {
		if from == nil || !from(e.Owner) {
			continue
		}
		rest := fieldpath.NewSet()
		if len(paths) > 0 && !slices.ContainsFunc(paths, Path.IsZero) {
			rest = e.fields.RecursiveDifference(chosen)
		}
		if lost := e.fields.Difference(rest); !lost.Empty() {
			taken, source = taken.Union(lost), e.Owner
			o.entries[i].fields = rest
		}
	}
	o.entries = slices.DeleteFunc(o.entries, func(e entry) bool { return e.fields.Empty() })
	return taken, source
}

func (o *Ownership) grant(manager string, fields *fieldpath.Set, source Owner) {
	if fields.Empty() {
		return
	}
	if i := slices.IndexFunc(o.entries, func(e entry) bool { return e.applies(manager) }); i >= 0 {
		o.entries[i].fields = o.entries[i].fields.Union(fields)
		return
	}
	o.entries = slices.Insert(o.entries, 0, entry{fields: fields, Owner: Owner{
		Manager: manager, Operation: OperationApply, Time: source.Time,
		APIVersion: cmp.Or(source.APIVersion, asString(o.live["apiVersion"])),
	}})
}

// ManagedFields gives a new value for metadata.managedFields. With no owner
// left it is a list of one empty entry, since the server ignores an empty list.
func (o *Ownership) ManagedFields() []any {
	if o == nil || len(o.entries) == 0 {
		return []any{map[string]any{}}
	}
	out := make([]any, len(o.entries))
	for i, e := range o.entries {
		// Neither step can fail on a set that was read from JSON.
		var fields map[string]any
		text, _ := e.fields.ToJSON()
		_ = json.Unmarshal(text, &fields)
		item := map[string]any{
			"manager": e.Manager, "operation": e.Operation, "apiVersion": e.APIVersion,
			"fieldsType": "FieldsV1", "fieldsV1": fields,
		}
		if e.Subresource != "" {
			item["subresource"] = e.Subresource
		}
		if !e.Time.IsZero() {
			item["time"] = e.Time.UTC().Format(time.RFC3339)
		}
		out[i] = item
	}
	return out
}
