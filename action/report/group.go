package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/action"
)

// minGroup is the number of objects from which a change is shown once for all.
const minGroup = 3

// grouped shows a change that many objects share once. The fields that entries
// have in common are taken out of them, and then entries that are alike are merged.
func grouped(entries []*entry) []*entry {
	shared := takeShared(entries)
	var merged []*entry
	alike := map[string][]*entry{}
	var order []string
	for _, e := range entries {
		if e.Fields == nil && e.objects[0].fields != nil && len(e.Notes)+len(e.Conflicts) == 0 && action.Risk(e.Risk) <= action.RiskConfig {
			continue // the shared entries say it all
		}
		key := e.signature()
		if alike[key] = append(alike[key], e); len(alike[key]) == 1 {
			order = append(order, key)
		}
	}
	for _, key := range order {
		if group := alike[key]; len(group) < minGroup {
			merged = append(merged, group...)
		} else {
			merged = append(merged, oneFor(group, group[0].Fields))
		}
	}
	return append(merged, shared...)
}

func (f field) signature() string { return fmt.Sprintf("%q %q %q", f.Path, f.Note, f.Lines) }

// signature is equal for entries that differ only in their objects. Without a
// diff to share, objects are grouped by kind.
func (e *entry) signature() string {
	var b strings.Builder
	o := e.objects[0]
	fmt.Fprintf(&b, "%q %d %q %q %q", e.Verb.Word, e.Risk, e.Notes, e.Conflicts, o.event)
	if o.fields == nil {
		b.WriteString(o.ref.Kind)
	}
	for _, f := range e.Fields {
		b.WriteString(f.signature())
	}
	return b.String()
}

// takeShared removes the fields that many entries have which are not otherwise
// alike, and returns an entry for each set of objects that shares some.
func takeShared(entries []*entry) (shared []*entry) {
	type use struct {
		field   field
		entries []*entry
		indexes []int
		// mixed is set if the entries are not all alike.
		mixed bool
	}
	uses := map[string]*use{}
	var order []*use
	kinds, kindOf := map[string]int{}, make([]int, len(entries))
	for i, e := range entries {
		key := e.signature()
		if kinds[key] == 0 {
			kinds[key] = len(kinds) + 1
		}
		kindOf[i] = kinds[key]
		for _, f := range e.Fields {
			if f.Path == "" || e.objects[0].event != "" && !isLabel(f) {
				continue
			}
			key := e.Verb.Word + f.signature()
			u := uses[key]
			if u == nil {
				u = &use{field: f}
				uses[key], order = u, append(order, u)
			}
			u.entries, u.indexes = append(u.entries, e), append(u.indexes, i)
			u.mixed = u.mixed || kindOf[i] != kindOf[u.indexes[0]]
		}
	}
	isShared := func(u *use) bool { return u != nil && u.mixed && len(u.entries) >= minGroup }
	bySet := map[string]*entry{}
	for _, u := range slices.DeleteFunc(order, func(u *use) bool { return !isShared(u) }) {
		set := fmt.Sprint(u.indexes)
		e := bySet[set]
		if e == nil {
			e = oneFor(u.entries, nil)
			e.Notes, e.Conflicts, e.Vital, e.Refused, e.Risk = nil, nil, false, false, min(e.Risk, risk(action.RiskMetadata))
			e.nameObjects()
			bySet[set], shared = e, append(shared, e)
		}
		if e.Fields = append(e.Fields, u.field); !strings.HasPrefix(u.field.Path, "metadata.labels") {
			e.Risk = slices.MinFunc(u.entries, func(a, b *entry) int { return int(a.Risk - b.Risk) }).Risk
			e.Risk = min(e.Risk, risk(action.RiskAccess))
			e.nameObjects()
		}
	}
	for _, e := range entries {
		all := len(e.Fields)
		e.Fields = slices.DeleteFunc(e.Fields, func(f field) bool {
			return (e.objects[0].event == "" || isLabel(f)) && isShared(uses[e.Verb.Word+f.signature()])
		})
		if e.Shares = len(e.Fields) < all; len(e.Fields) == 0 {
			e.Fields = nil
		}
	}
	return shared
}

func isLabel(f field) bool { return strings.Contains(f.Path, "metadata.labels") }

// oneFor returns one entry for several.
func oneFor(entries []*entry, fields []field) *entry {
	group := *entries[0]
	group.objects, group.Fields = nil, fields
	for _, e := range entries {
		group.objects, group.Shares = append(group.objects, e.objects...), group.Shares || e.Shares
		if e.Source != group.Source {
			group.Source = ""
		}
	}
	group.nameObjects()
	return &group
}

// nameObjects gives a group its heading and its names. Objects of one kind are
// named without it. Many that change harmlessly are only counted.
func (e *entry) nameObjects() {
	first := e.objects[0]
	oneKind := !slices.ContainsFunc(e.objects, func(o *object) bool { return o.ref.Kind != first.ref.Kind })
	e.Name, e.Names = plural(len(e.objects), "object"), nil
	if oneKind {
		e.Name = oneLine(fmt.Sprint(len(e.objects), " × ", first.ref.Kind))
	}
	if !slices.ContainsFunc(e.objects, func(o *object) bool { return o.event != first.event || o.event == "" }) {
		e.Name += ", " + first.event + " hooks"
	}
	if len(e.objects) > maxNames && e.Risk == risk(action.RiskMetadata) && !e.Vital {
		if !oneKind {
			e.Names = []string{byKind(e.objects, 5)}
		}
		return
	}
	for _, o := range e.objects {
		name := o.name()
		if oneKind && action.Risk(e.Risk) < action.RiskDelete {
			name = strings.TrimPrefix(name, oneLine(o.ref.Kind)+" ")
		}
		e.Names = append(e.Names, name)
	}
}
