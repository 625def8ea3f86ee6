package report

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/merge"
)

const (
	contextLines  = 3
	maxBriefRunes = 120
)

// line is one line of a diff.
type line struct {
	// Sign is "+", "-", " " for context, or "@" and "\" for remarks, as in a
	// unified diff. A summary also has "~".
	Sign string
	Text string
}

// Tone names the line's colour.
func (l line) Tone() string {
	switch l.Sign {
	case "+":
		return "add"
	case "-":
		return "remove"
	case "~":
		return "change"
	case " ":
		return "same"
	}
	return "remark"
}

func (l line) String() string {
	if l.Sign == "@" {
		return "@" + l.Text
	}
	return l.Sign + " " + l.Text
}

func fieldOf(c change, full bool) field {
	f := field{Path: oneLine(c.Path.String()), Note: oneLine(c.note), Lines: linesOf(c.Change)}
	if !full {
		f.Lines = shortened(f.Lines)
	}
	return f
}

// linesOf shows a file kept in a string by its own lines, and all else as YAML.
func linesOf(c merge.Change) []line {
	switch c.Kind {
	case merge.Added:
		return signed("+", textOf(c.After))
	case merge.Removed:
		return signed("-", textOf(c.Before))
	}
	before, wasText := c.Before.(string)
	after, isText := c.After.(string)
	if !wasText || !isText || !strings.Contains(before+after, "\n") {
		before, after = yamlOf(c.Before), yamlOf(c.After)
		if strings.Count(before+after, "\n") == 2 {
			return append(signed("-", before), signed("+", after)...)
		}
	}
	// Whether the text ends in a line feed is worth a remark only if that changes.
	if !strings.HasSuffix(before, "\n") && !strings.HasSuffix(after, "\n") {
		before, after = before+"\n", after+"\n"
	}
	unified, err := udiff.ToUnified("", "", before, udiff.Lines(before, after), contextLines)
	if err != nil || unified == "" {
		return append(signed("-", before), signed("+", after)...)
	}
	var lines []line
	for _, text := range strings.Split(strings.TrimSuffix(unified, "\n"), "\n")[2:] { // after the file names
		l := line{Sign: text[:1], Text: printable(text[1:])}
		if l.Sign == `\` {
			l.Text = "no line feed at the end"
		}
		lines = append(lines, l)
	}
	return lines
}

func signed(sign, text string) []line {
	var lines []line
	for text := range strings.Lines(text) {
		lines = append(lines, line{sign, printable(strings.TrimSuffix(text, "\n"))})
	}
	return lines
}

func textOf(value any) string {
	if text, ok := value.(string); ok && strings.Contains(text, "\n") {
		return text
	}
	return yamlOf(value)
}

// yamlOf keeps a string on one line, where YAML would fold a long one.
func yamlOf(value any) string {
	data, err := yamltree.Encode(value)
	if err != nil {
		return fmt.Sprintf("(%v)\n", err)
	}
	if text, ok := value.(string); ok && strings.Count(string(data), "\n") > 1 {
		return strconv.Quote(text) + "\n"
	}
	return string(data)
}

// brief returns a value as a short line.
func brief(value any) string {
	if value == nil {
		return "nothing"
	}
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "(" + oneLine(err.Error()) + ")"
	}
	text := []rune(strings.TrimSpace(b.String()))
	if len(text) > maxBriefRunes {
		text = append(text[:maxBriefRunes], '…')
	}
	return oneLine(string(text))
}
