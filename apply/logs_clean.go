package apply

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply/internal/diagnose"
	"github.com/fairlead-sdk/fairlead/internal/redact"
)

const (
	maxMessageRunes = 1500
	maxLogLineRunes = 300
)

// logCleaner makes text from the cluster fit to be shown.
type logCleaner struct {
	hidden func() *redact.Set
}

func newLogCleaner(lists ...[]*unstructured.Unstructured) *logCleaner {
	return &logCleaner{hidden: sync.OnceValue(func() *redact.Set {
		set := &redact.Set{}
		for _, object := range slices.Concat(lists...) {
			if RefOf(object).isSecret() {
				for _, value := range redact.Values(object.Object) {
					set.Add(value)
				}
			}
		}
		return set
	})}
}

func (c *logCleaner) hide(text string) string {
	if text == "" {
		return ""
	}
	return c.hidden().Text(text)
}

// line returns a message as one bounded line.
func (c *logCleaner) line(message string) string {
	return printableLine(strings.Join(strings.Fields(c.hide(message)), " "), maxMessageRunes)
}

// lines returns the end of a log as bounded lines.
func (c *logCleaner) lines(log string) []string {
	var lines []string
	for line := range strings.Lines(c.hide(log)) {
		if line = printableLine(strings.TrimRightFunc(line, unicode.IsSpace), maxLogLineRunes); line != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(0, len(lines)-diagnose.LogLines):]
}

// printableLine drops colour codes and control characters, and cuts the rest
// to limit runes.
func printableLine(line string, limit int) string {
	var b strings.Builder
	inCode := false
	for i, r := range line {
		switch {
		case strings.HasPrefix(line[i:], "\x1b["):
			inCode = true
		case inCode:
			inCode = !unicode.IsLetter(r)
		case limit == 0:
			return b.String() + "…"
		case r == '\t' || !unicode.IsControl(r) && !unicode.Is(unicode.Bidi_Control, r):
			b.WriteRune(r)
			limit--
		}
	}
	return b.String()
}
