// Package report shows plans, drift and applied changes to people: as a diff
// for a terminal, as Markdown for a pull request, or as one self-contained HTML
// page.
//
// Text from charts and objects stays text in all three. The values of Secrets
// are masked unless the caller asked for them.
package report

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Report is a set of differences, ready to be written in any format.
type Report struct {
	title     string
	facts     []string // under the title: chart, revision, method
	empty     string   // the summary when there are no objects
	unchanged int
	problems  []string
	objects   []object
	lists     []list
}

// object is the differences of one object.
type object struct {
	Verb      verb
	Name      string
	Source    string
	Notes     []string
	Conflicts []conflict
	Fields    []field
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
	verbs    = []verb{create, update, recreate, remove, keep, drifted, missing, extra, extended}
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
	return fmt.Sprintf("%s: %s holds %s, wanted %s (%s)", c.Path, c.Owner, c.Live, c.Desired, c.Outcome)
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

func (r *Report) tallies() []tally {
	counts := map[verb]int{}
	for _, o := range r.objects {
		counts[o.Verb]++
	}
	var tallies []tally
	for _, v := range verbs {
		if counts[v] > 0 {
			tallies = append(tallies, tally{v, counts[v]})
		}
	}
	return tallies
}

func (r *Report) conflicts() (n int) {
	for _, o := range r.objects {
		n += len(o.Conflicts)
	}
	return n
}

// Summary returns the report in one line, such as "1 to create, 2 to update,
// 9 unchanged".
func (r *Report) Summary() string {
	if r == nil {
		return ""
	}
	var parts []string
	for _, t := range r.tallies() {
		parts = append(parts, fmt.Sprint(t.Count, " ", t.Verb.Counted))
	}
	if len(parts) == 0 && len(r.problems) == 0 {
		return r.empty
	}
	if r.unchanged > 0 {
		parts = append(parts, fmt.Sprint(r.unchanged, " unchanged"))
	}
	if n := r.conflicts(); n > 0 {
		parts = append(parts, plural(n, "conflict"))
	}
	if n := len(r.problems); n > 0 {
		parts = append(parts, plural(n, "problem"))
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
