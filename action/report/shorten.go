package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fairlead-sdk/fairlead/internal/align"
)

const (
	// longLine is the number of bytes from which a line is shortened.
	longLine = 160
	// contextBytes stay on each side of a change within a long line.
	contextBytes = 30
	// maxFieldLines bounds the diff of one field.
	maxFieldLines = 80
)

// shortened returns a diff whose long lines show only what changes in them.
func shortened(lines []line) []line {
	short := slices.Clone(lines)
	for i := 0; i < len(lines); {
		removed := run(lines[i:], "-")
		added := run(lines[i+removed:], "+")
		for k := range min(removed, added) {
			before, after := &short[i+k], &short[i+removed+k]
			if len(before.Text) > longLine || len(after.Text) > longLine {
				before.Text, after.Text = changedParts(before.Text, after.Text)
			}
		}
		i += max(removed+added, 1)
	}
	for i, l := range short {
		if l.Sign == " " {
			short[i].Text = cut(l.Text, longLine)
		} else {
			short[i].Text = cut(l.Text, 5*longLine)
		}
	}
	if len(short) <= maxFieldLines {
		return short
	}
	counts := map[string]int{}
	for _, l := range short[maxFieldLines:] {
		counts[l.Sign]++
	}
	return append(short[:maxFieldLines], remark("the full report has %d more added and %d more removed lines", counts["+"], counts["-"]))
}

func remark(format string, args ...any) line { return line{`\`, fmt.Sprintf(format, args...)} }

// run counts the lines with a sign at the start of lines.
func run(lines []line, sign string) int {
	n := 0
	for n < len(lines) && lines[n].Sign == sign {
		n++
	}
	return n
}

// changedParts drops the middle of each long stretch that two lines share.
func changedParts(before, after string) (string, string) {
	old, now := tokens(before), tokens(after)
	var b, a, shared strings.Builder
	flush := func(atEnd bool) {
		text, atStart := shared.String(), b.Len()+a.Len() == 0
		if len(text) > 3*contextBytes {
			head, tail := strings.ToValidUTF8(text[:contextBytes], ""), strings.ToValidUTF8(text[len(text)-contextBytes:], "")
			if atStart {
				head = ""
			} else if atEnd {
				tail = ""
			}
			text = head + "…" + tail
		}
		b.WriteString(text)
		a.WriteString(text)
		shared.Reset()
	}
	for _, pair := range align.Pairs(old, now, func(token string) string { return token }) {
		var x, y string
		if pair.Before >= 0 {
			x = old[pair.Before]
		}
		if pair.After >= 0 {
			y = now[pair.After]
		}
		head, tail := sharedEnds(x, y)
		if shared.WriteString(x[:head]); x != y {
			flush(false)
			b.WriteString(x[head : len(x)-tail])
			a.WriteString(y[head : len(y)-tail])
			shared.WriteString(x[len(x)-tail:])
		}
	}
	flush(true)
	return b.String(), a.String()
}

// tokens cuts a line after each comma and space.
func tokens(text string) (parts []string) {
	for text != "" {
		n := strings.IndexAny(text, ", ") + 1
		if n == 0 {
			n = len(text)
		}
		parts, text = append(parts, text[:n]), text[n:]
	}
	return parts
}

// sharedEnds counts the bytes, in whole characters, that x and y start and end with.
func sharedEnds(x, y string) (head, tail int) {
	for head < min(len(x), len(y)) && x[head] == y[head] {
		head++
	}
	for head > 0 && head < len(x) && !utf8.RuneStart(x[head]) {
		head--
	}
	for head+tail < min(len(x), len(y)) && x[len(x)-1-tail] == y[len(y)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(x[len(x)-tail]) {
		tail--
	}
	return head, tail
}

// cut keeps about limit bytes of text, and says how many it drops.
func cut(text string, limit int) string {
	if len(text) <= limit+contextBytes {
		return text
	}
	return fmt.Sprintf("%s… (%d more bytes)", strings.ToValidUTF8(text[:limit], ""), len(text)-limit)
}

// some joins the first items, and counts the rest.
func some(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
