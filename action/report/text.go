package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// TextOptions configure [Report.WriteText].
type TextOptions struct {
	// Color adds ANSI colours, for a terminal.
	Color bool
}

var ansi = map[string]string{"add": "32", "remove": "31", "change": "33", "remark": "2", "title": "1", "problem": "1;31"}

// WriteText writes the report as a diff for a terminal or a log.
func (r *Report) WriteText(w io.Writer, opts TextOptions) error {
	if r == nil || w == nil {
		return errNothingToWrite
	}
	t := terminal{bufio.NewWriter(w), opts.Color}
	if r.parts != nil && r.title != "" {
		t.write("", t.paint("title", r.title)+t.aside(r.Summary()))
		t.write("", "")
	}
	for _, s := range (layout{}).sections(r) {
		if t.writeSection(s); r.parts != nil {
			t.write("", "")
		}
	}
	if r.parts != nil {
		t.write("", t.paint("title", "In all: "+r.Summary()))
	}
	return t.out.Flush()
}

func (t terminal) writeSection(s section) {
	if s.Title != "" {
		t.write("", t.paint("title", s.Title)+t.aside(strings.Join(s.Facts, ", ")))
		t.write("", "")
	}
	for i, row := range s.Risks {
		t.write("  ", t.paint(row.Risk.Tone(), fmt.Sprintf("%-21s %4d", row.Risk, row.Count))+"  "+row.What)
		if i == len(s.Risks)-1 {
			t.write("", "")
		}
	}
	t.writeList("title", s.Images)
	t.writeList("problem", list{"Problems", s.Problems})
	for i, e := range s.Entries {
		// Entries without a diff stand close together.
		if t.writeEntry(e); i == len(s.Entries)-1 || len(e.Fields)+len(s.Entries[i+1].Fields) > 0 || e.Risk != s.Entries[i+1].Risk {
			t.write("", "")
		}
	}
	for _, l := range s.Lists {
		t.writeList("title", l)
	}
	t.write("", t.paint("title", s.Summary))
}

// terminal writes lines; its buffer keeps the first error.
type terminal struct {
	out   *bufio.Writer
	color bool
}

// write indents every line of text, so that none can pass for a heading.
func (t terminal) write(indent, text string) {
	_, _ = t.out.WriteString(indent + strings.ReplaceAll(text, "\n", "\n  "+indent) + "\n")
}

func (t terminal) paint(tone, text string) string {
	if !t.color || ansi[tone] == "" {
		return text
	}
	return "\x1b[" + ansi[tone] + "m" + text + "\x1b[0m"
}

func (t terminal) aside(text string) string {
	if text == "" {
		return ""
	}
	return "  " + t.paint("remark", "("+text+")")
}

func (t terminal) writeEntry(o *entry) {
	head := t.paint(o.Verb.Tone, o.Verb.Sign+" "+o.Verb.Word) + " " + t.paint("title", o.Name)
	if o.IsRisky() {
		head += "  " + t.paint(o.Risk.Tone(), "["+o.Risk.String()+"]")
	}
	t.write("", head+t.aside(o.Remarks()))
	for _, names := range wrapped(o.Names) {
		t.write("    ", names)
	}
	for _, note := range o.Notes {
		t.write("  ", t.paint("change", "! ")+note)
	}
	for _, c := range o.Conflicts {
		t.write("  ", t.paint("problem", "! conflict")+" at "+c.String())
	}
	for _, f := range o.Fields {
		if f.Path != "" {
			t.write("  ", f.Path+t.aside(f.Note))
		}
		for _, l := range f.Lines {
			t.write("    ", t.paint(l.Tone(), l.String()))
		}
	}
}

func (t terminal) writeList(tone string, l list) {
	if len(l.Items) == 0 {
		return
	}
	t.write("", t.paint(tone, l.Title+":"))
	for _, item := range l.Items {
		t.write("  ", item)
	}
	t.write("", "")
}

// wrapped joins names into lines.
func wrapped(names []string) (lines []string) {
	const width = 116
	for _, name := range names {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(name) < width {
			lines[last] += ", " + name
		} else {
			lines = append(lines, name)
		}
	}
	return lines
}
