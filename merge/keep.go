package merge

import (
	"maps"
	"slices"
)

// Keep returns desired, changed so that writing it by any method leaves the
// fields at the given paths as live has them, and with their present owners. At
// each path it has what opts.Manager owns there, with the live values, and
// nothing else. Inside a value that is replaced whole it has the live value.
//
// A list item that live lacks is written in full, and a field goes with the item
// or block that desired drops. The result shares memory with the arguments.
// Errors are of type [*InvalidError].
func Keep(live, desired map[string]any, paths []Path, opts Options) (map[string]any, error) {
	records, err := readRecords(live)
	if err != nil {
		return nil, err
	}
	ours := slices.DeleteFunc(records, func(r record) bool { return r.Manager != opts.Manager || r.Subresource != "" })
	var chosen [][]step
	for _, path := range paths {
		if !path.IsZero() {
			chosen = append(chosen, path.Resolve(live, desired).steps)
		}
	}
	return keeper{node: opts.schemaFor(desired, live).root, ours: ours}.object(desired, live, chosen), nil
}

// keeper is one place in the walk of Keep.
type keeper struct {
	node  *node
	ours  []record
	whole bool // inside a value that is replaced whole
}

func (k keeper) below(n *node, id string) keeper {
	return keeper{node: n, ours: recordsBelow(k.ours, id), whole: k.whole}
}

// value returns what to write in place of want. chosen holds the rest of each
// path that leads through here.
func (k keeper) value(want, have side, chosen [][]step) side {
	if slices.ContainsFunc(chosen, func(rest []step) bool { return len(rest) == 0 }) {
		return k.owned(have)
	}
	var out any
	if chosen[0][0].kind == fieldStep {
		if want.value != nil && asMap(want.value) == nil || want.value == nil && !k.mayStandAlone() {
			return want
		}
		k.whole = k.whole || !k.node.granular()
		out = k.object(asMap(want.value), asMap(have.value), chosen)
	} else {
		if want.value != nil && asList(want.value) == nil {
			return want
		}
		k.whole = k.whole || !k.node.associative()
		out = k.list(asList(want.value), asList(have.value), chosen)
	}
	switch {
	case !IsPlaceholder(out):
		return side{out, true}
	case want.value == nil || IsPlaceholder(want.value):
		return want
	}
	// Emptied here: written only if that changes neither its value nor its owner.
	return side{out, have.present && (k.whole || slices.ContainsFunc(k.ours, record.ownsItself))}
}

// mayStandAlone reports whether a block is valid with only some of its fields.
func (k keeper) mayStandAlone() bool {
	n := k.node
	return !n.isCompiled() || n.shape == mapShape || n.independent || n.field("annotations") != nil
}

func (k keeper) object(desired, live map[string]any, chosen [][]step) map[string]any {
	byName := map[string][][]step{}
	for _, steps := range chosen {
		if steps[0].kind == fieldStep {
			byName[steps[0].name] = append(byName[steps[0].name], steps[1:])
		}
	}
	out := shallowCopy(desired)
	for name, rest := range byName {
		var want, have side
		want.value, want.present = desired[name]
		have.value, have.present = live[name]
		if kept := k.below(k.node.child(name), "f:"+name).value(want, have, rest); kept.present {
			out[name] = kept.value
		} else {
			delete(out, name)
		}
	}
	return out
}

func (k keeper) list(desired, live []any, chosen [][]step) []any {
	type pair struct{ want, have int } // positions, or -1
	findDesired, findLive := newItemFinder(k.node, desired), newItemFinder(k.node, live)
	byItem := map[pair][][]step{}
	for _, steps := range chosen {
		at := pair{findDesired(steps[0]), findLive(steps[0])}
		if len(steps) == 1 && at != (pair{-1, -1}) || at.want >= 0 && at.have >= 0 {
			byItem[at] = append(byItem[at], steps[1:])
		}
	}
	items := make([]side, len(desired))
	for i, item := range desired {
		items[i] = side{item, true}
	}
	added := map[int]any{} // by position in live
	for at, rest := range byItem {
		var want, have side
		if at.want >= 0 {
			want = side{desired[at.want], true}
		}
		if at.have >= 0 {
			have = side{live[at.have], true}
		}
		kept := k.item(have.value).value(want, have, rest)
		if partly := !slices.ContainsFunc(rest, func(steps []step) bool { return len(steps) == 0 }); partly || kept.present {
			kept = side{k.withKeys(kept.value, have.value), true}
		}
		if at.want >= 0 {
			items[at.want] = kept
		} else if kept.present {
			added[at.have] = kept.value
		}
	}
	return k.inLiveOrder(items, added, live, findDesired)
}

// inLiveOrder joins the desired items and the added ones, each of which follows
// the item that it follows in live.
func (k keeper) inLiveOrder(items []side, added map[int]any, live []any, findDesired func(step) int) []any {
	after, last := map[int][]any{}, -1
	if len(added) > 0 {
		for i, s := range steadySteps(k.node, live) {
			if item, ok := added[i]; ok {
				after[last] = append(after[last], item)
			} else if j := findDesired(s); j >= 0 {
				last = j
			}
		}
	}
	out := append([]any{}, after[-1]...)
	for i, item := range items {
		if item.present {
			out = append(out, item.value)
		}
		out = append(out, after[i]...)
	}
	return out
}

func (k keeper) item(have any) keeper {
	if k.whole {
		return keeper{node: k.node.item(), whole: true}
	}
	return k.below(k.node.elem, k.node.id(have))
}

// withKeys gives back to an item of a keyed list the keys that it has lost.
func (k keeper) withKeys(item, have any) any {
	if k.whole || k.node.set || k.node.id(item) == k.node.id(have) {
		return item
	}
	fields := shallowCopy(asMap(item))
	copyKeys(fields, asMap(have), k.node.keys...)
	return fields
}

// owned returns the part of a live value that is ours.
func (k keeper) owned(have side) side {
	if k.whole || !have.present {
		return have
	}
	var out any
	switch fields := asMap(have.value); {
	case len(k.ours) == 0:
		return side{}
	case fields != nil && k.node.granular():
		mine := maps.Clone(fields)
		for name, value := range fields {
			if kept := k.below(k.node.child(name), "f:"+name).owned(side{value, true}); kept.present {
				mine[name] = kept.value
			} else {
				delete(mine, name)
			}
		}
		out = mine
	case k.node.associative():
		mine := []any{}
		for _, item := range asList(have.value) {
			if kept := k.item(item).owned(side{item, true}); kept.present {
				mine = append(mine, k.withKeys(kept.value, item))
			}
		}
		out = mine
	default:
		return have
	}
	return side{out, !IsPlaceholder(out) || slices.ContainsFunc(k.ours, record.ownsItself)}
}
