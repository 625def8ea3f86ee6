package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // the page's parts
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"sync"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string

	page = sync.OnceValue(func() *template.Template { return template.Must(template.New("page").Parse(pageHTML)) })
)

// foldFrom is the number of lines from which an object's diff starts folded.
const foldFrom = 60

// WriteHTML writes the report as one page that loads nothing else. It follows
// the reader's light or dark theme, and can be filtered by text and by action.
func (r *Report) WriteHTML(w io.Writer) error {
	if r == nil || w == nil {
		return errNothingToWrite
	}
	sections := layout{newObjects: true}.sections(r) // the page folds them
	digest := sha256.Sum256([]byte(pageJS))
	return page().Execute(w, map[string]any{
		"Title": cmp.Or(r.title, "Changes"), "Facts": r.facts, "Summary": r.Summary(), "Counts": r.count(), "Combined": r.parts != nil,
		"Sections": sections, "HasEntries": slices.ContainsFunc(sections, func(s section) bool { return len(s.Entries) > 0 }),
		"Style": template.CSS(pageCSS), "Script": template.JS(pageJS),
		"Policy": "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'",
	})
}

// Open reports whether the page shows the object unfolded at first.
func (o *entry) Open() bool {
	lines := 0
	for _, f := range o.Fields {
		lines += len(f.Lines)
	}
	isNew := o.Verb == create || o.Verb == added
	return len(o.Conflicts) > 0 || o.Vital && (!isNew || lines < foldFrom) || !isNew && (len(o.Notes) > 0 || lines < foldFrom)
}
