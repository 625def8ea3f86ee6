package merge

import (
	"slices"
	"strings"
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
// desired to live, once for each owner. Fields come by name, and list items in
// desired's order. As on the server, the manager's own client-side writes count
// as another owner's, and values are compared as they are spelled, so 1000m
// conflicts with 1.
//
// Fields owned through another version of the API are matched by name, and
// conflicts in the keyed lists of a custom resource are found only with its
// [Schema]. Errors are of type [*InvalidError].
func Conflicts(live, desired map[string]any, manager string, opts Options) ([]Conflict, error) {
	s := opts.schemaFor(desired, live)
	if err := s.validateApply(live, desired, manager); err != nil || live == nil {
		return nil, err
	}
	records, err := readRecords(live)
	if err != nil {
		return nil, err
	}
	var f conflictFinder
	if len(records) == 0 {
		f.untracked = new(untrackedOwner(asString(desired["apiVersion"])))
	}
	others := slices.DeleteFunc(records, func(r record) bool { return r.applies(manager) })
	others = slices.Grow(others, usualDepth*len(others)) // for recordsBelow
	return f.object(s.root, s.ownable(desired, live), s.ownable(live, live), others, nil), nil
}

// conflictFinder walks the desired object, the live one and the other owners'
// fields together. structured-merge-diff gives the same answers, but takes
// quadratic time over a long list.
type conflictFinder struct {
	at        trail
	untracked *Owner // owns every live value, if set
}

func (f *conflictFinder) object(n *node, desired, live map[string]any, owners []record, found []Conflict) []Conflict {
	start, depth := len(found), len(f.at)
	for name, want := range desired {
		var have side
		have.value, have.present = live[name]
		f.at.pushField(name)
		found = f.value(n.child(name), want, have, recordsBelow(owners, "f:"+name), found)
		f.at.pop()
	}
	// Those of one field are together, so equal ends mean that there is only one.
	byName := func(a, b Conflict) int { return strings.Compare(a.Path.steps[depth].name, b.Path.steps[depth].name) }
	if added := found[start:]; len(added) > 1 && byName(added[0], added[len(added)-1]) != 0 {
		slices.SortStableFunc(added, byName)
	}
	return found
}

func (f *conflictFinder) list(n *node, desired, liveItems []any, owners []record, found []Conflict) []Conflict {
	live := n.index(liveItems)
	repeats := slices.ContainsFunc(live.ids, func(id string) bool { return firstOfItsKey(id) != id })
	for i, want := range desired {
		if len(found) == cap(found) {
			found = slices.Grow(found, len(found)) // append grows a long slice by only a quarter
		}
		if blanksKey(n, asMap(want)) {
			continue
		}
		id := n.id(want)
		var have side
		if !repeats || !live.has(id+"#1") { // an item that is there twice is replaced as a new one
			have.value, have.present = live.get(id)
		}
		f.at.push(n.step(want, i))
		found = f.value(n.elem, want, have, recordsBelow(owners, id), found)
		f.at.pop()
	}
	return found
}

func (f *conflictFinder) value(n *node, want any, have side, owners []record, found []Conflict) []Conflict {
	if len(owners) == 0 && (f.untracked == nil || !have.present) {
		return found
	}
	mergesMap := n.granular() && (want == nil || asMap(want) != nil) && len(asMap(want))+len(asMap(have.value)) > 0
	mergesList := n.associative() && len(asList(want))+len(asList(have.value)) > 0
	changes := !have.present
	switch {
	case mergesMap:
		changes = changes || have.value != nil && asMap(have.value) == nil
	case !mergesList:
		changes = changes || !equal(want, have.value)
	}
	if changes {
		found = f.report(n, want, have.value, owners, found)
	}
	switch {
	case mergesMap:
		return f.object(n, asMap(want), asMap(have.value), owners, found)
	case mergesList:
		return f.list(n, asList(want), asList(have.value), owners, found)
	}
	return found
}

func (f *conflictFinder) report(n *node, want, have any, owners []record, found []Conflict) []Conflict {
	if f.untracked != nil {
		owners = []record{{Owner: *f.untracked}}
	}
	// Whoever owns part of a value that has since become atomic owns all of it.
	atomic := !n.granular() && !n.associative()
	for _, r := range owners {
		if atomic || r.ownsItself() {
			found = append(found, Conflict{Path: f.at.path(), Owner: r.Owner, Live: have, Desired: want})
		}
	}
	return found
}
