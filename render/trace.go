package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// Trace says where a field, or a fault, came from. Secret values are masked.
type Trace struct {
	// Frames start at the line that wrote the field, and follow each include out to the
	// rendered file.
	Frames []Frame `json:"frames,omitempty"`
	// Values are the values that it was computed from.
	Values []Value `json:"values,omitempty"`
	// Conditions are the values that only decided whether it is rendered, or which
	// branch was taken.
	Conditions []Value `json:"conditions,omitempty"`
	// Rendered holds the lines of the document around it.
	Rendered []Line `json:"rendered,omitempty"`
}

// Frame is a line of a template or file.
type Frame struct {
	// File is empty for a text that was given to tpl.
	File string `json:"file,omitempty"`
	// Line is counted from 1, and is 0 when it is not known.
	Line int `json:"line,omitempty"`
	// Define names the template that the line is part of, if not the file's own.
	Define string `json:"define,omitempty"`
	// Role says how the line relates to the field, such as "last set by" or "first defined
	// at". It is empty in a chain of includes.
	Role string `json:"role,omitempty"`
	// Excerpt holds the line and its neighbours.
	Excerpt []Line `json:"excerpt,omitempty"`
}

// Line is a line of an excerpt.
type Line struct {
	Number int    `json:"number"`
	Text   string `json:"text"`
	// Marked is set on the line that the excerpt is about.
	Marked bool `json:"marked,omitempty"`
}

// Value is something that a template read.
type Value struct {
	// Name is a path in the chart's values as --set takes it ("db.image.tag"),
	// a built-in object (".Release.Name") or a function's result ("lookup()").
	Name string `json:"name"`
	// Path is set for the chart's values only. A list index is "[0]".
	Path []string `json:"path,omitempty"`
	// Value is nil if it is not set, is a map or list, or is secret.
	Value  any  `json:"value,omitempty"`
	Secret bool `json:"secret,omitempty"`
	// Origins are the places that set it: the one that won, then those it overrode. Their
	// Value is nil in the same cases.
	Origins []values.Origin `json:"origins,omitempty"`
}

// String gives the name, the value and the place that set it.
func (v Value) String() string {
	text := v.Name + v.shown(v.Value)
	if len(v.Origins) > 0 {
		text += " (" + v.Origins[0].String() + ")"
	} else if v.Path != nil && v.Value == nil && !v.Secret {
		text += " (not set)"
	}
	return printable(text)
}

func (v Value) shown(value any) string {
	text, isScalar := engine.ScalarText(value)
	if _, isString := value.(string); isString {
		text = strconv.Quote(shorten(text))
	}
	switch {
	case v.Secret:
		return " = " + redact.Marker
	case isScalar:
		return " = " + text
	}
	return ""
}

// firstLine returns the first frame that names a line, if there is one.
func (t Trace) firstLine() Frame {
	for _, f := range t.Frames {
		if f.File != "" && f.Line > 0 {
			return f
		}
	}
	return Frame{}
}

// write prints the trace. Unless all is set, long lists are cut short.
func (t Trace) write(b *strings.Builder, all bool) {
	for i, f := range t.Frames {
		verb, place := "at", position(f.File, f.Line)
		if i > 0 {
			verb = "included from"
		}
		if f.Role != "" {
			verb = f.Role
		}
		if f.File == "" {
			place = fmt.Sprintf("line %d of the text given to tpl", f.Line)
		}
		if f.Define != "" {
			place += fmt.Sprintf(", in %q", f.Define)
		}
		fmt.Fprintf(b, "  %s %s\n", verb, printable(place))
		excerpt := f.Excerpt
		if i > 0 {
			excerpt = slices.DeleteFunc(slices.Clone(excerpt), func(l Line) bool { return !l.Marked })
		}
		writeLines(b, excerpt)
	}
	if len(t.Rendered) > 0 {
		b.WriteString("  rendered as\n")
		writeLines(b, t.Rendered)
	}
	writeValues(b, "values", t.Values, all, true)
	writeValues(b, "decided by", t.Conditions, all, false)
}

func writeValues(b *strings.Builder, title string, list []Value, all, withOverridden bool) {
	const most = 8
	for i, v := range list {
		if i == 0 {
			fmt.Fprintf(b, "  %s\n", title)
		} else if i == most && !all {
			fmt.Fprintf(b, "    and %d more\n", len(list)-most)
			break
		}
		fmt.Fprintf(b, "    %s\n", v)
		for _, o := range v.Origins[min(1, len(v.Origins)):] {
			if withOverridden {
				fmt.Fprintf(b, "      overrides %s\n", printable(o.String()+v.shown(o.Value)))
			}
		}
	}
}

func writeLines(b *strings.Builder, lines []Line) {
	for _, l := range lines {
		marker := ' '
		if l.Marked {
			marker = '>'
		}
		width := len(strconv.Itoa(lines[len(lines)-1].Number))
		fmt.Fprintln(b, strings.TrimRight(fmt.Sprintf("    %c %*d | %s", marker, width, l.Number, printable(l.Text)), " "))
	}
}

// excerpt returns a line of text with its neighbours. show gives the text to
// use for the bytes from start to end.
func excerpt(text string, number, around int, show func(start, end int) string) []Line {
	var lines []Line
	n, start := 0, 0
	for line := range strings.Lines(text) {
		if n++; n > number+around {
			break
		} else if n >= number-around {
			shown := show(start, start+len(strings.TrimRight(line, "\r\n")))
			lines = append(lines, Line{Number: n, Text: shorten(shown), Marked: n == number})
		}
		start += len(line)
	}
	return lines
}

func position(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

func shorten(text string) string {
	const most = 200
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// printable replaces the characters that could drive a terminal or break a line.
func printable(text string) string {
	return strings.Map(func(c rune) rune {
		if c != '\t' && unicode.IsControl(c) || c > unicode.MaxLatin1 && unicode.In(c, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return unicode.ReplacementChar
		}
		return c
	}, text)
}
