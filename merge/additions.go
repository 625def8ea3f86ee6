package merge

// Addition is a live field that the manifest does not name.
type Addition struct {
	Path  Path `json:"path"`
	Value any  `json:"value"` // shares memory with the live object
	// Owners is empty for what admission added, and for the defaults that a
	// server-side apply was given. A client-side write owns its defaults.
	Owners []Owner `json:"owners,omitempty"`
	// Default is set when the value is known to be the server's default.
	Default bool `json:"default,omitempty"`
}

// Additions lists the fields of live that desired does not name, at the same
// depth as [Diff] would. Status and the metadata that the server maintains are
// left out. Errors are of type [*InvalidError].
func Additions(live, desired map[string]any, opts Options) ([]Addition, error) {
	ownership, err := ReadOwnership(live)
	if err != nil {
		return nil, err
	}
	s := opts.schemaFor(live, desired)
	ownership.root = s.root
	content := s.ownable(live, live)
	delete(content, "status")
	a := additions{ownership: ownership}
	a.object(s.root, content, s.foldStringData(desired))
	return a.found, nil
}

type additions struct {
	ownership *Ownership
	at        trail
	found     []Addition
}

func (a *additions) report(value any, isDefault bool) {
	path := a.at.path()
	a.found = append(a.found, Addition{Path: path, Value: value, Owners: a.ownership.Owners(path), Default: isDefault})
}

func (a *additions) object(n *node, live, desired map[string]any) {
	for _, name := range sortedKeys(live) {
		have, child, f := live[name], n.child(name), n.field(name)
		want, named := desired[name]
		named = named && (want != nil || have == nil || n.is(mapShape) && n.compiled && isScalar(have))
		a.at.pushField(name)
		switch {
		case f != nil && n.compiled && (have == nil || !f.pointer && isZero(child, have)):
			// The server prints these whether or not anyone set them.
		case !named && isDefault(n, name, live):
			a.report(have, true)
		case len(asMap(have)) > 0:
			a.object(child, asMap(have), asMap(want))
		case len(asList(have)) > 0 && (named || child.associative()):
			a.list(child, asList(have), asList(want))
		case !named:
			a.report(have, false)
		}
		a.at.pop()
	}
}

func (a *additions) list(n *node, liveItems, desiredItems []any) {
	var live, desired indexed
	if n.associative() {
		live, desired = n.index(liveItems), n.index(desiredItems)
	}
	for i, have := range liveItems {
		var want side
		if n.associative() {
			want.value, want.present = desired.get(live.ids[i])
			a.at.push(n.stepAt(live, i))
		} else {
			if i < len(desiredItems) {
				want = side{desiredItems[i], true}
			}
			a.at.push(n.step(have, i))
		}
		if want.present {
			a.object(n.item(), asMap(have), asMap(want.value))
		} else {
			a.report(have, false)
		}
		a.at.pop()
	}
}
