// Package report shows plans, drift and applied changes to people: as a diff
// for a terminal, as Markdown for a pull request, or as one self-contained HTML
// page.
//
// Text from charts and objects is escaped in all three. Secrets are masked
// wherever they appear, unless the caller asked for them.
package report

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
)

// Report is a set of differences, ready to be written in any format. By default
// it is short enough to read; see [Report.Full].
type Report struct {
	title     string
	facts     []string // under the title: chart, revision, method
	empty     string   // the summary when there are no objects
	install   bool
	unchanged int
	problems  []string
	objects   []object
	lists     []list

	// parts are those of a combined report, which has only a title of its own.
	parts []*Report
	full  bool
}

// object is the differences of one object.
type object struct {
	verb   verb
	ref    apply.Ref
	source string
	// event is set for a hook.
	event  string
	risk   action.Risk
	images []action.ImageChange
	// refusal is the server's, if there is one.
	refusal   string
	notes     []string
	grants    []string
	takes     []apply.Ref
	conflicts []conflict
	fields    []change
	// live and result are set for a CRD that changes, and result for a new object.
	live, result map[string]any
}

func (o *object) name() string { return oneLine(o.ref.String()) }

// change is that of one field, with a remark on its cause.
type change struct {
	merge.Change
	note string
}

// Combine returns one report of several, such as the plans of a stack of
// releases. Its summary counts all of them, and one size limit applies to its
// Markdown.
func Combine(title string, reports ...*Report) *Report {
	all := &Report{title: oneLine(title), empty: "No changes.", parts: []*Report{}}
	for _, r := range reports {
		if r != nil {
			all.parts = append(all.parts, r.sections()...)
		}
	}
	return all
}

// sections returns the reports that hold objects.
func (r *Report) sections() []*Report {
	if r.parts != nil {
		return r.parts
	}
	return []*Report{r}
}

// Full returns the report with nothing left out: each object by itself, new
// objects whole, and every field and line of each change.
func (r *Report) Full() *Report {
	if r == nil {
		return nil
	}
	full := *r
	full.full = true
	return &full
}

// verb says what happens, or happened, to an object.
type verb struct {
	Word    string // beside the object
	Counted string // after a number in the summary
	Sign    string
	Tone    string // names a colour: "add", "change" or "remove"
}

var (
	create   = verb{"create", "to create", "+", "add"}
	update   = verb{"update", "to update", "~", "change"}
	recreate = verb{"recreate", "to recreate", "±", "remove"}
	remove   = verb{"delete", "to delete", "-", "remove"}
	keep     = verb{"keep", "to keep as they are", "=", "change"}
	drifted  = verb{"drifted", "drifted", "~", "change"}
	missing  = verb{"missing", "missing", "-", "remove"}
	extra    = verb{"extra", "extra", "+", "change"}
	extended = verb{"additions", "with additions that are not drift", "+", "add"}
	added    = verb{"add", "added", "+", "add"}
	changed  = verb{"change", "changed", "~", "change"}
	removed  = verb{"remove", "removed", "-", "remove"}
	verbs    = []verb{create, update, recreate, remove, added, changed, removed, keep, drifted, missing, extra, extended}
)

// field is the difference at one path, which is empty for a whole object.
type field struct {
	Path  string
	Note  string
	Lines []line
}

type conflict struct {
	Path, Owner, Live, Desired, Outcome string
}

func (c conflict) String() string {
	return fmt.Sprintf("%s: %s set it to %s, wanted %s (%s)", c.Path, c.Owner, c.Live, c.Desired, c.Outcome)
}

// list is a titled list after the objects, such as the hooks.
type list struct {
	Title string
	Items []string
}

func (r *Report) addList(title string, items []string) {
	if len(items) > 0 {
		r.lists = append(r.lists, list{title, printableAll(items)})
	}
}

type tally struct {
	Verb  verb
	Count int
}

// counts are the figures of a summary.
type counts struct {
	Tallies                                         []tally
	Hooks, Unchanged, Refusals, Conflicts, Problems int
}

func (r *Report) count() (c counts) {
	byVerb := map[verb]int{}
	for _, section := range r.sections() {
		c.Unchanged += section.unchanged
		c.Problems += len(section.problems)
		for i := range section.objects {
			o := &section.objects[i]
			if o.event == "" {
				byVerb[o.verb]++
			} else if !o.isNewWith(section) {
				c.Hooks++
			}
			if o.refusal != "" && len(section.problems) == 0 {
				c.Refusals++
			}
			c.Conflicts += len(o.conflicts)
		}
	}
	for _, v := range verbs {
		if byVerb[v] > 0 {
			c.Tallies = append(c.Tallies, tally{v, byVerb[v]})
		}
	}
	return c
}

// isNewWith reports whether the object is new only because its release is.
func (o *object) isNewWith(r *Report) bool { return r.install && o.verb == create }

// Summary returns the report in one line, such as "1 to create, 2 to update,
// 9 unchanged".
func (r *Report) Summary() string {
	if r == nil {
		return ""
	}
	c := r.count()
	var parts []string
	for _, t := range c.Tallies {
		parts = append(parts, fmt.Sprint(t.Count, " ", t.Verb.Counted))
	}
	if c.Hooks > 0 {
		parts = append(parts, plural(c.Hooks, "hook")+" changed")
	}
	if len(parts) == 0 && c.Problems == 0 {
		if slices.ContainsFunc(r.parts, func(part *Report) bool { return part.empty != r.empty }) {
			return "No object changes."
		}
		return r.empty
	}
	if c.Unchanged > 0 {
		parts = append(parts, fmt.Sprint(c.Unchanged, " unchanged"))
	}
	if c.Refusals > 0 {
		parts = append(parts, fmt.Sprint(c.Refusals, " deferred"))
	}
	if c.Conflicts > 0 {
		parts = append(parts, plural(c.Conflicts, "conflict"))
	}
	if c.Problems > 0 {
		parts = append(parts, plural(c.Problems, "problem"))
	}
	return strings.Join(parts, ", ")
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

var errNothingToWrite = errors.New("report: the report or the writer is nil")

// printable spells out whatever could drive a terminal, reorder text or hide
// in it. Line feeds and tabs stay.
func printable(text string) string {
	unsafe := func(r rune) bool {
		return r != '\n' && r != '\t' && (r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp))
	}
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unsafe(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// oneLine is printable for text that must not start a line of its own.
func oneLine(text string) string {
	return strings.ReplaceAll(printable(text), "\n", `\n`)
}

func printableAll(texts []string) []string {
	clean := make([]string, len(texts))
	for i, text := range texts {
		clean[i] = printable(text)
	}
	return clean
}
