package merge

import (
	"slices"
	"strings"
)

// ThreeWay gives the object that results from moving live from the manifest
// old to the manifest desired. What desired sets is as written, even where
// someone edited it; what only old set is gone; everything else stays. Either
// old or live may be nil. The result shares no memory with the arguments.
//
//   - Where writing a value would change nothing (1000m for 1, a false that the
//     server leaves out, a list that lacks only defaults), live's is kept. So
//     the result equals live when there is nothing to write.
//   - Keyed items take desired's order, and others' items keep their places.
//     Items that share a key are paired by rank.
//   - A null removes what old had set, and never what others have. In a map of
//     strings it is the empty string, as on creation. A custom resource that can
//     store a null gets one.
//   - Choosing one of several alternatives (a volume's source, a probe's
//     handler, the Recreate strategy) clears the others. So does a port that
//     takes the name of another, whoever gave that one its number.
//   - A Secret's stringData is merged into its data.
//
// Errors are of type [*InvalidError].
func ThreeWay(old, live, desired map[string]any, opts Options) (map[string]any, error) {
	return (&merger{opts: opts}).merge(old, live, desired)
}

// TwoWay carries over to live only what differs between old and desired, as
// Helm 2 did. Unlike [ThreeWay] it leaves a live edit in place unless the
// manifest changes that very field.
func TwoWay(old, live, desired map[string]any, opts Options) (map[string]any, error) {
	return (&merger{opts: opts, twoWay: live != nil}).merge(old, live, desired)
}

type merger struct {
	opts   Options
	twoWay bool
	live   map[string]any
	at     trail

	ownership *Ownership // read on first use
}

func (m *merger) merge(old, live, desired map[string]any) (map[string]any, error) {
	if desired == nil {
		return nil, &InvalidError{Input: desiredInput, Reason: "it is nil"}
	}
	s := m.opts.schemaFor(desired, live)
	desired = s.writable(desired, live)
	if err := validate(s, desired, desiredInput, false); err != nil {
		return nil, err
	}
	if metadata := asMap(desired["metadata"]); live != nil && asMap(live["metadata"])["name"] != nil && asMap(live["metadata"])["namespace"] == nil {
		delete(metadata, "namespace") // the server ignores it on a cluster-scoped object
	}
	m.live, m.at = live, make(trail, 0, usualDepth)
	merged := m.object(s.root, s.foldStringData(s.ownable(old, live)), s.foldStringData(live), s.foldStringData(desired))
	return asMap(deepCopy(merged)), nil
}

func (m *merger) object(n *node, old, live, desired map[string]any) map[string]any {
	out := shallowCopy(live)
	for name, was := range old {
		if _, named := desired[name]; !named {
			m.drop(n, name, was, out)
		}
	}
	for name, want := range desired {
		was, had := old[name]
		switch {
		case m.twoWay && had && equal(was, want):
		case want == nil:
			m.null(n, name, was, had, out)
		default:
			m.set(n, name, was, want, live, out)
		}
	}
	if n != nil && n.reconcile != nil {
		n.reconcile(out, live, desired)
	}
	return out
}

func (m *merger) set(n *node, name string, was, want any, live, out map[string]any) {
	child := n.child(name)
	m.at.pushField(name)
	defer m.at.pop()
	if fields, ok := want.(map[string]any); ok && child.granular() {
		put(n, name, m.object(child, asMap(was), asMap(live[name]), fields), out)
	} else if items, ok := want.([]any); ok && child.associative() {
		put(n, name, m.list(child, asList(was), asList(live[name]), items), out)
	} else if value, ok := storedField(n, name, want, live); ok {
		out[name] = value
	} else {
		delete(out, name)
	}
}

// put sets a merged map or list, unless it is empty and the server would leave
// it out.
func put(n *node, name string, value any, out map[string]any) {
	switch f := n.field(name); {
	case f == nil || !n.compiled || f.pointer || !isZero(f.node, value):
		out[name] = value
	case isZero(f.node, out[name]):
	case f.node.is(structShape):
		out[name] = value
	default:
		delete(out, name)
	}
}

// null handles a field that desired sets to null.
func (m *merger) null(n *node, name string, was any, had bool, out map[string]any) {
	child := n.child(name)
	if n.is(mapShape) && n.compiled && (child.is(stringShape) || child.is(bytesShape)) {
		out[name] = ""
		return
	}
	if was != nil {
		m.drop(n, name, was, out)
	}
	if _, taken := out[name]; taken || n.isCompiled() {
		return
	}
	// Without a schema, a null that was sent before and is not there now was
	// pruned by the server.
	f := n.field(name)
	if f != nil && f.nullable || f == nil && child == nil && (!had || was != nil || m.live == nil) {
		out[name] = nil
	}
}

// drop removes from out what old had set at a field that desired leaves out.
func (m *merger) drop(n *node, name string, was any, out map[string]any) {
	have, has := out[name]
	if !has {
		return
	}
	child := n.child(name)
	m.at.pushField(name)
	defer m.at.pop()
	switch {
	case was == nil:
		// The old null set something only if it was stored, as null or as "".
		wasStored := have == nil || child.isCompiled() && isZero(child, have)
		if !wasStored || n.field(name) != nil && n.compiled {
			return
		}
	case asMap(was) != nil && asMap(have) != nil && child.granular():
		if rest := m.object(child, asMap(was), asMap(have), nil); m.survives(n.field(name), child, rest) {
			out[name] = rest
			return
		}
	case asList(have) != nil && child.associative():
		if rest := m.list(child, asList(was), asList(have), nil); len(rest) > 0 {
			out[name] = rest
			return
		}
	}
	delete(out, name)
}

// survives decides on the rest of a block that the manifest dropped. Others'
// fields must stay, but half a probe, or a block of nothing but defaults, would
// keep switched on what the manifest switched off.
func (m *merger) survives(f *field, n *node, rest map[string]any) bool {
	switch {
	case len(rest) == 0:
		return false
	case n.isCompiled():
		return n.shape == mapShape || n.independent || f != nil && !f.pointer
	case n != nil && equivalent(n, map[string]any{}, rest):
		return false
	case m.opts.Manager == "":
		return true
	}
	if m.ownership == nil {
		if m.ownership, _ = ReadOwnership(m.live); m.ownership == nil {
			m.ownership = &Ownership{}
		}
	}
	if !slices.ContainsFunc(m.ownership.entries, func(e entry) bool { return e.Manager == m.opts.Manager }) {
		return true // the record of owners cannot tell
	}
	for name := range rest {
		m.at.pushField(name)
		owners := m.ownership.Owners(Path{steps: m.at})
		m.at.pop()
		if slices.ContainsFunc(owners, func(o Owner) bool { return o.Manager != m.opts.Manager }) {
			return true
		}
	}
	return false
}

func (m *merger) list(n *node, oldItems, liveItems, desiredItems []any) []any {
	old, live, desired := n.index(oldItems), n.index(liveItems), n.index(desiredItems)

	// Each run starts at an item that live has and takes in the new items after
	// it. The runs then fill, in desired's order, the places of those items.
	merged, starts := make([]any, 0, len(desiredItems)), make([]int, 0, len(desiredItems)+1)
	for i, id := range desired.ids {
		was, had := old.get(id)
		have, has := live.get(id)
		if m.twoWay && !has {
			if had && equal(was, desiredItems[i]) {
				continue
			}
			was = nil
		}
		if has {
			starts = append(starts, len(merged))
		}
		merged = append(merged, m.item(n, i, was, have, desiredItems[i]))
	}
	starts = append(starts, len(merged))
	done := 0 // the first run also takes in the new items before it

	out := make([]any, 0, max(len(liveItems), len(desiredItems)))
	vacated, displaced := -1, displacedBy(n, desiredItems)
	for i, id := range live.ids {
		switch first := firstOfItsKey(id); {
		case desired.has(id):
			out, done, starts = append(out, merged[done:starts[1]]...), starts[1], starts[1:]
		case !old.has(id) && !desired.has(first) && !displaced(liveItems[i]):
			out = append(out, liveItems[i])
		case vacated < 0:
			vacated = len(out)
		}
	}
	// With no item in common, the new ones go where the dropped ones were.
	return slices.Insert(out, max(vacated, 0), merged[done:]...)
}

// displacedBy returns a function that tells whether a live item has a name that
// one of the desired items needs. A Service's unnamed port must be its only one.
func displacedBy(list *node, desired []any) func(item any) bool {
	if list.elem == nil || !list.elem.uniqueName || len(desired) == 0 {
		return func(any) bool { return false }
	}
	names := map[string]bool{}
	for _, item := range desired {
		names[nameOfItem(item)] = true
	}
	names[""] = slices.Contains(list.keys, "port")
	return func(item any) bool { return names[nameOfItem(item)] }
}

func nameOfItem(item any) string { return asString(asMap(item)["name"]) }

// firstOfItsKey strips the rank from the identity of a repeated item.
func firstOfItsKey(id string) string {
	if i := strings.LastIndexByte(id, '#'); i >= 0 && strings.Trim(id[i+1:], "0123456789") == "" {
		return id[:i]
	}
	return id
}

func (m *merger) item(list *node, index int, was, have, want any) any {
	if m.twoWay && have != nil && equal(was, want) {
		return have
	}
	fields, ok := want.(map[string]any)
	if !ok || !list.elem.granular() {
		return stored(list.elem, want, have)
	}
	m.at.push(list.step(want, index))
	defer m.at.pop()
	out := m.object(list.elem, asMap(was), asMap(have), fields)
	for _, key := range list.keys {
		if value, ok := asMap(have)[key]; ok && out[key] == nil {
			out[key] = value // dropped in favour of a default that is the same
		}
	}
	return out
}
