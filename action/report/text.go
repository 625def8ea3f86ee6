package report

import (
	"bufio"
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
	if r.title != "" {
		t.write("", t.paint("title", r.title)+t.aside(strings.Join(r.facts, ", ")))
		t.write("", "")
	}
	for _, o := range r.objects {
		t.writeObject(o)
		t.write("", "")
	}
	for _, l := range r.lists {
		t.writeList("title", l)
	}
	if len(r.problems) > 0 {
		t.writeList("problem", list{"Problems", r.problems})
	}
	t.write("", t.paint("title", r.Summary()))
	return t.out.Flush()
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

func (t terminal) writeObject(o object) {
	t.write("", t.paint(o.Verb.Tone, o.Verb.Sign+" "+o.Verb.Word)+" "+t.paint("title", o.Name)+t.aside(o.Source))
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
	t.write("", t.paint(tone, l.Title+":"))
	for _, item := range l.Items {
		t.write("  ", item)
	}
	t.write("", "")
}
