package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
)

const (
	// maxFields bounds the fields of one object.
	maxFields = 100
	// maxNames bounds a list of names that nobody has to read through.
	maxNames = 12
	// ranksPerRisk leaves room to order the entries of one risk.
	ranksPerRisk = 4
)

// section is one report as all formats show it.
type section struct {
	Title, Summary string
	Facts          []string
	Problems       []string
	Risks          []riskRow
	// Entries come riskiest first.
	Entries []*entry
	// Images, if there are any, precede the entries, and Lists follow them.
	Images list
	Lists  []list
}

// entry is what happens to one object, or alike to several.
type entry struct {
	Verb verb
	Risk risk
	// Name is an object's or, with Names below it, says how many there are.
	Name   string
	Names  []string
	Source string
	// Vital is set for a deletion or a refusal, which no report leaves unnamed.
	Vital   bool
	Refused bool
	// Shares is set if some of its fields are shown in an entry for many objects.
	Shares    bool
	Notes     []string
	Conflicts []conflict
	Fields    []field

	objects []*object
}

type risk action.Risk

// String words the risk for people. It is empty where there is none, as in drift.
func (r risk) String() string {
	return map[action.Risk]string{action.RiskData: "destroys data", action.RiskDelete: "deletes or recreates", action.RiskAccess: "widens access",
		action.RiskRestart: "restarts pods", action.RiskConfig: "changes configuration", action.RiskMetadata: "only metadata"}[action.Risk(r)]
}

// Tone names the risk's colour.
func (r risk) Tone() string {
	switch {
	case action.Risk(r) >= action.RiskDelete:
		return "remove"
	case action.Risk(r) >= action.RiskRestart:
		return "change"
	}
	return "remark"
}

// layout says how much a format shows.
type layout struct {
	// full leaves nothing out, and newObjects shows those whole.
	full, newObjects bool
}

func (l layout) sections(r *Report) []section {
	var sections []section
	for _, part := range r.sections() {
		own := l
		own.full = l.full || r.full || part.full
		own.newObjects = l.newObjects || own.full
		sections = append(sections, own.section(part))
	}
	return sections
}

func (l layout) section(r *Report) section {
	s := section{Title: r.title, Summary: r.Summary(), Facts: r.facts, Problems: r.problems, Lists: r.lists, Risks: riskRows(r.objects), Images: l.images(r.objects)}
	for i := range r.objects {
		s.Entries = append(s.Entries, l.entry(&r.objects[i]))
	}
	if !l.full {
		s.Entries = grouped(s.Entries)
	}
	slices.SortStableFunc(s.Entries, func(a, b *entry) int { return cmp.Compare(b.rank(), a.rank()) })
	return s
}

// rank puts a refusal right after the deletions and, within one risk, what
// changes before what is new.
func (e *entry) rank() int {
	rank := ranksPerRisk * int(e.Risk)
	if e.Refused {
		rank = max(rank, ranksPerRisk*int(action.RiskAccess)+2)
	}
	if e.Verb != create && e.Verb != added {
		rank++
	}
	return rank
}

// IsRisky reports whether the entry's risk says more than its verb does.
func (e *entry) IsRisky() bool {
	return action.Risk(e.Risk) >= action.RiskRestart && action.Risk(e.Risk) != action.RiskDelete
}

func (l layout) entry(o *object) *entry {
	e := &entry{Verb: o.verb, Risk: risk(o.risk), Name: o.name(), Source: o.source, Conflicts: o.conflicts, objects: []*object{o},
		Refused: o.refusal != "", Vital: o.refusal != "" || o.risk >= action.RiskDelete || o.verb == missing}
	if o.event != "" {
		e.Name += ", " + o.event + " hook"
	}
	if o.refusal != "" {
		e.Notes = append(e.Notes, o.refusal)
	}
	if len(o.takes) > 0 {
		e.Notes = append(e.Notes, "also deletes "+l.some(namesOf(o.takes), maxNames))
	}
	if len(o.grants) > 0 {
		most := maxNames
		if o.fields == nil {
			most = 3
		}
		e.Notes = append(e.Notes, oneLine("allows "+strings.ReplaceAll(l.some(o.grants, most), ", ", "; ")))
	}
	e.Notes = append(e.Notes, o.notes...)
	if o.live == nil && o.result != nil && l.newObjects {
		e.Fields = []field{{Lines: signed("+", yamlOf(o.result))}}
	}
	fields := o.fields
	if o.live != nil && !l.full {
		fields = slices.DeleteFunc(slices.Clone(fields), func(c change) bool { return c.Path.HasPrefix(versionsPath) })
		if len(fields) < len(o.fields) {
			e.Fields = append(e.Fields, crdSummary(o.live, o.result))
		}
	}
	if !l.full {
		var checksums []field
		fields, checksums = withoutChecksums(fields)
		e.Fields = append(e.Fields, checksums...)
	}
	for i, c := range fields {
		if i == maxFields && !l.full {
			e.Fields = append(e.Fields, field{Lines: []line{remark("the full report has %d more fields", len(fields)-i)}})
			break
		}
		e.Fields = append(e.Fields, fieldOf(c, l.full))
	}
	return e
}

// withoutChecksums puts one field in place of the annotations by which a chart
// restarts pods when their configuration changes, if there are several.
func withoutChecksums(fields []change) ([]change, []field) {
	const annotations = "spec.template.metadata.annotations"
	var rest []change
	var names []string
	for _, c := range fields {
		if name, found := strings.CutPrefix(c.Path.String(), annotations+`["checksum/`); found && c.Kind == merge.Changed && c.note == "" {
			names = append(names, strings.TrimSuffix(name, `"]`))
		} else {
			rest = append(rest, c)
		}
	}
	if len(names) < 2 {
		return fields, nil
	}
	return rest, []field{{Path: annotations, Lines: []line{{"~", oneLine("new checksums of " + strings.Join(names, ", "))}}}}
}

func (l layout) some(items []string, most int) string {
	if l.full {
		most = len(items)
	}
	return some(items, most)
}

func namesOf(refs []apply.Ref) []string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = oneLine(ref.String())
	}
	return names
}

// riskRow is a line of the summary by risk.
type riskRow struct {
	Risk  risk
	Count int
	// What names the objects, or counts them by kind.
	What string
}

func riskRows(objects []object) (rows []riskRow) {
	byRisk := map[action.Risk][]*object{}
	for i, o := range objects {
		byRisk[o.risk] = append(byRisk[o.risk], &objects[i])
	}
	for r := action.RiskData; r > action.RiskNone; r-- {
		if found := byRisk[r]; len(found) > 2 {
			rows = append(rows, riskRow{risk(r), len(found), byKind(found, 5)})
		} else if len(found) > 0 {
			var names []string
			for _, o := range found {
				names = append(names, o.name())
			}
			rows = append(rows, riskRow{risk(r), len(found), strings.Join(names, ", ")})
		}
	}
	return rows
}

// byKind counts objects as "35 ConfigMap, 2 Service", the most frequent first.
func byKind(objects []*object, most int) string {
	counts := map[string]int{}
	var kinds []string
	for _, o := range objects {
		if counts[o.ref.Kind]++; counts[o.ref.Kind] == 1 {
			kinds = append(kinds, o.ref.Kind)
		}
	}
	slices.SortStableFunc(kinds, func(a, b string) int { return counts[b] - counts[a] })
	var parts []string
	rest := len(objects)
	for _, kind := range kinds[:min(most, len(kinds))] {
		parts, rest = append(parts, oneLine(fmt.Sprint(counts[kind], " ", kind))), rest-counts[kind]
	}
	if rest > 0 {
		parts = append(parts, plural(rest, "other"))
	}
	return strings.Join(parts, ", ")
}

// images lists each change of an image once, those that replace one first.
func (l layout) images(objects []object) list {
	const most = 30
	users := map[action.ImageChange][]string{}
	var replaced, fresh []action.ImageChange
	for i := range objects {
		for _, image := range objects[i].images {
			if users[image] == nil && image.Before != "" {
				replaced = append(replaced, image)
			} else if users[image] == nil {
				fresh = append(fresh, image)
			}
			users[image] = append(users[image], objects[i].name())
		}
	}
	images := list{Title: "Images"}
	for i, image := range slices.Concat(replaced, fresh) {
		if i == most && !l.full {
			images.Items = append(images.Items, fmt.Sprintf("and %d more", len(users)-most))
			break
		}
		images.Items = append(images.Items, oneLine(imageText(image))+"  ("+l.some(users[image], 1)+")")
	}
	return images
}

// Remarks are what follows an entry's name.
func (e *entry) Remarks() string {
	if !e.Shares {
		return e.Source
	}
	return strings.TrimPrefix(e.Source+"; also has shared changes", "; ")
}

// HasBody reports whether there is more to an entry than its name.
func (e *entry) HasBody() bool { return len(e.Names)+len(e.Notes)+len(e.Conflicts)+len(e.Fields) > 0 }

// imageText names the repository once, and cuts digests where that hides no change.
func imageText(image action.ImageChange) string {
	const digits = 12
	short := func(name string) string {
		if at := strings.Index(name, "@sha256:") + len("@sha256:"); at >= len("@sha256:") && len(name) > at+digits {
			return name[:at+digits] + "…"
		}
		return name
	}
	before, after := image.Before, image.After
	if short(before) != short(after) {
		before, after = short(before), short(after)
	}
	if before == "" {
		return "new " + after
	}
	name, _, _ := strings.Cut(after, "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') && strings.HasPrefix(before, name[:colon+1]) {
		after = after[colon+1:]
	}
	return before + " → " + after
}
