package merge

import (
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/align"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// ChangeKind says what happened to a field.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Removed ChangeKind = "removed"
	Changed ChangeKind = "changed"
)

// Change is one difference between two objects. Before and After share memory
// with the objects that were compared.
type Change struct {
	Path   Path       `json:"path"`
	Kind   ChangeKind `json:"kind"`
	Before any        `json:"before,omitempty"`
	After  any        `json:"after,omitempty"`
}

// Diff lists how after differs from before, in the order of field names and
// list items. Either may be nil. The metadata that the server maintains, such
// as resourceVersion and managedFields, is left out.
//
// Maps are followed down to their leaves, also where one side lacks them. A
// list item that comes or goes is one change, holding the whole item. Items
// are matched by their keys, or else by position, after setting aside what both
// lists begin and end with. A keyed list whose items change order gives a
// change at the list itself, with the keys ("name=web") in each order.
func Diff(before, after map[string]any, opts Options) []Change {
	var d differ
	d.object(opts.schemaFor(after, before).root, withoutMetadata(before, kinds.ServerMetadata), withoutMetadata(after, kinds.ServerMetadata))
	return d.changes
}

// DiffByContent is [Diff] for people: the items of a list without keys are matched
// by their content, so that an item that only moves up is no change. The index of
// a removed item is its place in before, and that of any other its place in after.
func DiffByContent(before, after map[string]any, opts Options) []Change {
	d := differ{byContent: true}
	d.object(opts.schemaFor(after, before).root, withoutMetadata(before, kinds.ServerMetadata), withoutMetadata(after, kinds.ServerMetadata))
	return d.changes
}

// Drift lists where live departs from the fields that desired names, as the
// changes that would repair it: Before is the live value. Spellings that the
// server stores alike are no drift, and neither are fields that desired does
// not name; see [Additions] for those. Errors are of type [*InvalidError].
func Drift(live, desired map[string]any, opts Options) ([]Change, error) {
	repaired, err := ThreeWay(desired, live, desired, opts)
	if err != nil {
		return nil, err
	}
	return Diff(live, repaired, opts), nil
}

type differ struct {
	at        trail
	changes   []Change
	byContent bool
}

func (d *differ) report(kind ChangeKind, before, after any) {
	d.changes = append(d.changes, Change{Path: d.at.path(), Kind: kind, Before: before, After: after})
}

// side is a value that may be absent, which is not the same as null.
type side struct {
	value   any
	present bool
}

func (d *differ) value(n *node, at step, before, after side) {
	if before.present == after.present && isScalar(before.value) && equal(before.value, after.value) {
		return
	}
	d.at.push(at)
	defer d.at.pop()
	b, a := before.value, after.value
	bothOr := func(is func(any) bool) bool { return (is(b) || b == nil) && (is(a) || a == nil) }
	isMap := func(v any) bool { return asMap(v) != nil }
	isList := func(v any) bool { return asList(v) != nil }
	both := before.present && after.present
	switch {
	case bothOr(isMap) && len(asMap(b))+len(asMap(a)) > 0 && (both || at.kind == fieldStep):
		d.object(n, asMap(b), asMap(a))
	case bothOr(isList) && len(asList(b))+len(asList(a)) > 0 && n.associative():
		d.keyedList(n, asList(b), asList(a))
	case isList(b) && isList(a) && d.byContent:
		d.alignedList(n, asList(b), asList(a))
	case isList(b) && isList(a):
		d.list(n, asList(b), asList(a))
	case !before.present:
		d.report(Added, nil, a)
	case !after.present:
		d.report(Removed, b, nil)
	case !equal(b, a):
		d.report(Changed, b, a)
	}
}

func (d *differ) object(n *node, before, after map[string]any) {
	names := make([]string, 0, len(after))
	for name := range after {
		names = append(names, name)
	}
	for name := range before {
		if _, ok := after[name]; !ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		var b, a side
		b.value, b.present = before[name]
		a.value, a.present = after[name]
		d.value(n.child(name), step{name: name}, b, a)
	}
}

func (d *differ) list(n *node, before, after []any) {
	for len(before) != len(after) && len(before) > 0 && len(after) > 0 && equal(before[len(before)-1], after[len(after)-1]) {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	for i := range max(len(before), len(after)) {
		var b, a side
		if i < len(before) {
			b = side{before[i], true}
		}
		if i < len(after) {
			a = side{after[i], true}
		}
		d.value(n.item(), step{kind: indexStep, index: i}, b, a)
	}
}

func (d *differ) alignedList(n *node, before, after []any) {
	if equal(before, after) {
		return
	}
	content := func(item any) string { return string(appendJSON(nil, item)) }
	for _, pair := range align.Pairs(before, after, content, nameOf) {
		var b, a side
		index := pair.After
		if pair.Before >= 0 {
			b = side{before[pair.Before], true}
		}
		if pair.After >= 0 {
			a = side{after[pair.After], true}
		} else {
			index = pair.Before
		}
		d.value(n.item(), step{kind: indexStep, index: index}, b, a)
	}
}

// nameOf returns what is likely to stay when an item changes: a map's name, or a
// flag without its value.
func nameOf(item any) string {
	for _, field := range []string{"name", "alert", "record", "key", "host", "path", "port", "resources"} {
		if value := asMap(item)[field]; value != nil {
			return string(appendJSON([]byte(field), value))
		}
	}
	if name, _, found := strings.Cut(asString(item), "="); found {
		return name
	}
	return ""
}

func (d *differ) keyedList(n *node, beforeItems, afterItems []any) {
	before, after := n.index(beforeItems), n.index(afterItems)
	if !sameOrder(before, after) {
		d.report(Changed, sharedKeys(n, before, after), sharedKeys(n, after, before))
	}
	for i, id := range before.ids {
		if !after.has(id) {
			d.value(n.elem, n.stepAt(before, i), side{beforeItems[i], true}, side{})
		}
	}
	for i, id := range after.ids {
		var b side
		b.value, b.present = before.get(id)
		d.value(n.elem, n.stepAt(after, i), b, side{afterItems[i], true})
	}
}

// sameOrder reports whether the items that two lists share are in one order.
func sameOrder(a, b indexed) bool {
	last := -1
	for _, id := range a.ids {
		if i, ok := b.position[id]; ok {
			if i < last {
				return false
			}
			last = i
		}
	}
	return true
}

func sharedKeys(n *node, x, other indexed) []any {
	var keys []any
	for i, id := range x.ids {
		switch {
		case !other.has(id):
		case n.set:
			keys = append(keys, x.items[i])
		default:
			keys = append(keys, string(n.step(x.items[i], i).appendSelector(nil)))
		}
	}
	return keys
}
