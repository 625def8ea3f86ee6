package merge

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Unchanged reports whether it is certain that a server-side apply of desired
// by manager would leave live as it is. False means only that the server must
// be asked. It is true when
//
//   - live is not being deleted, and manager has written it by server-side apply
//     alone, last in desired's apiVersion;
//   - manager owns exactly the fields that desired names;
//   - keyed items are in desired's order; and
//   - every value is what the server would store for desired's.
//
// An admission policy added since the last write cannot be seen from here.
func Unchanged(live, desired map[string]any, manager string, opts Options) bool {
	if !sameObject(live, desired) {
		return false
	}
	var owned map[string]any
	for _, item := range asList(managedFields(live)) {
		e := asMap(item)
		if e["manager"] != manager || asString(e["subresource"]) != "" {
			continue
		}
		if owned != nil || e["operation"] != OperationApply || !equal(e["apiVersion"], desired["apiVersion"]) {
			return false
		}
		if owned = asMap(e["fieldsV1"]); owned == nil {
			return false
		}
	}
	s := opts.schemaFor(desired)
	want := s.ownable(desired, live)
	if owned == nil {
		// An apply that names no field leaves no entry.
		return len(want) == 0
	}
	if _, ok := owned["f:status"]; ok && s.ignoresStatus(live) {
		owned = maps.Clone(owned)
		delete(owned, "f:status")
	}
	if s.secret {
		live = withStringData(live, want)
	}
	if desired["kind"] == "Service" && mayMoveNodePort(live, desired) {
		return false
	}
	return holdsObject(s.root, want, live, owned)
}

// mayMoveNodePort spots the exception to the rule that a Service keeps a node
// port that an apply clears: when its other protocol still uses that number.
func mayMoveNodePort(live, desired map[string]any) bool {
	clears := slices.ContainsFunc(asList(asMap(desired["spec"])["ports"]), func(port any) bool {
		number, named := asMap(port)["nodePort"]
		return named && (number == nil || equal(number, int64(0)))
	})
	if !clears {
		return false
	}
	used := map[int64]bool{}
	for _, port := range asList(asMap(live["spec"])["ports"]) {
		if number, ok := plain(asMap(port)["nodePort"]).(int64); ok {
			if used[number] {
				return true
			}
			used[number] = true
		}
	}
	return false
}

// sameObject checks what lies outside ownership: identity and preconditions.
func sameObject(live, desired map[string]any) bool {
	have, want := asMap(live["metadata"]), asMap(desired["metadata"])
	if have == nil || want == nil || have["deletionTimestamp"] != nil || want["managedFields"] != nil ||
		!equal(live["apiVersion"], desired["apiVersion"]) || !equal(live["kind"], desired["kind"]) || !equal(have["name"], want["name"]) {
		return false
	}
	for _, key := range []string{"namespace", "uid", "resourceVersion"} {
		if w, h := asString(want[key]), asString(have[key]); w != "" && h != "" && w != h {
			return false
		}
	}
	return true
}

// withStringData shows a live Secret as desired spells it.
func withStringData(live, desired map[string]any) map[string]any {
	names := asMap(desired["stringData"])
	if len(names) == 0 {
		return live
	}
	out, data, texts := maps.Clone(live), shallowCopy(asMap(live["data"])), map[string]any{}
	for name := range names {
		encoded, ok := data[name].(string)
		text, err := base64.StdEncoding.DecodeString(encoded)
		if !ok || err != nil {
			continue
		}
		texts[name] = string(text)
		if overridden, ok := asMap(desired["data"])[name]; ok {
			data[name] = overridden
		}
	}
	out["data"], out["stringData"] = data, texts
	return out
}

// ownedCount counts the children of a node of a FieldsV1 tree.
func ownedCount(owned map[string]any) int {
	if _, self := owned["."]; self {
		return len(owned) - 1
	}
	return len(owned)
}

// holdsObject walks desired, live and the manager's FieldsV1 tree together.
// That tree is nil where the manager owns nothing, and empty at a leaf. Where
// the type is unknown, it also shows how the server splits a value.
func holdsObject(n *node, desired, live, owned map[string]any) bool {
	matched := 0
	var buffer [96]byte
	for name, want := range desired {
		below := asMap(owned[string(append(append(buffer[:0], "f:"...), name...))])
		if below != nil {
			matched++
		}
		if !holdsField(n, name, want, live, below) {
			return false
		}
	}
	return matched == ownedCount(owned)
}

func holdsField(n *node, name string, want any, parent, owned map[string]any) bool {
	child := n.child(name)
	have := parent[name]
	split := ownedCount(owned) > 0
	fields, items := asMap(want), asList(want)
	switch {
	case len(fields) > 0 && child.granular() && (split || child != nil):
		// Owning nothing is right for a map that holds only empty keyed lists.
		f := n.field(name)
		mayBeOmitted := n.isCompiled() && f != nil && !f.pointer
		return (asMap(have) != nil || have == nil && mayBeOmitted) && (split || owned == nil) && holdsObject(child, fields, asMap(have), owned)
	case len(items) > 0 && split:
		return holdsList(child, items, asList(have), owned)
	case split || len(items) > 0 && child.associative():
		return false
	case items != nil && child.associative():
		// Nobody owns an empty keyed list, and it removes nobody's items.
		return owned == nil && (len(asList(have)) > 0 || equivalentField(n, name, want, parent))
	case owned == nil:
		return false
	case child != nil && (want == nil || fields != nil) && child.granular() && len(asMap(have)) > 0,
		want == nil && child.associative() && len(asList(have)) > 0:
		return true // nothing is merged into what others put there
	}
	return equivalentField(n, name, want, parent)
}

func holdsList(n *node, desired, liveItems []any, owned map[string]any) bool {
	if n == nil {
		n = listFromOwned(owned)
	}
	if !n.associative() || len(desired) != ownedCount(owned) {
		return false
	}
	live := n.index(liveItems)
	last := -1
	for _, want := range desired {
		id := n.id(want)
		position, ok := live.position[id]
		below := asMap(owned[id])
		if !ok || below == nil || position <= last || live.has(id+"#1") || blanksKey(n, asMap(want)) {
			return false
		}
		last = position
		have := liveItems[position]
		if ownedCount(below) > 0 {
			ok = n.elem.granular() && holdsObject(n.elem, asMap(want), asMap(have), below)
		} else {
			ok = (n.elem == nil || !n.elem.granular()) && equivalent(n.elem, want, have)
		}
		if !ok {
			return false
		}
	}
	return true
}

// blanksKey reports whether an item sets a key to null or "" where the default
// is something else. A server-side apply takes that for a different item.
func blanksKey(list *node, item map[string]any) bool {
	return slices.ContainsFunc(list.keys, func(key string) bool {
		value, named := item[key]
		return named && (value == nil || !equal(value, list.keyValue(item, key)))
	})
}

// listFromOwned infers the keys of a list from the way its items are owned.
func listFromOwned(owned map[string]any) *node {
	keys := map[string]any{}
	for id := range owned {
		if strings.HasPrefix(id, "v:") {
			return &node{shape: listShape, set: true}
		}
		if text, ok := strings.CutPrefix(id, "k:"); ok && json.Unmarshal([]byte(text), &keys) != nil {
			return nil
		}
	}
	return &node{shape: listShape, keys: sortedKeys(keys)}
}
