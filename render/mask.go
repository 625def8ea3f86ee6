package render

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/internal/redact"
)

// Masking works on text, since it is needed most where the text does not parse.
var maskPatterns = sync.OnceValue(func() (p struct{ public, key, action, constant *regexp.Regexp }) {
	p.public = regexp.MustCompile(`^(apiVersion|kind|type|immutable|metadata):(\s|$)`)
	p.key = regexp.MustCompile(`^\s*(- +)?["']?[\w./-]+["']?:(\s+|$)`)
	p.action = regexp.MustCompile(`\{\{("(\\.|[^"\\])*"|.)*?\}\}`)
	p.constant = regexp.MustCompile(`((include|template|define|required|fail)\s+)?("(\\.|[^"\\])*"|` + "`[^`]*`" + `|\b\d{3,}\b)`)
	return p
})

type byteRange struct{ start, end int }

type byteRanges []byteRange

func (rs byteRanges) holds(offset int) bool { return rs.overlaps(offset, offset+1) }

func (rs byteRanges) overlaps(start, end int) bool {
	return slices.ContainsFunc(rs, func(r byteRange) bool { return start < r.end && end > r.start })
}

// privateLines returns the lines that may be a Secret's data, if text is or
// writes a Secret: all but its metadata and type.
func privateLines(text string, isSecret bool) byteRanges {
	if !isSecret {
		return nil
	}
	var ranges byteRanges
	start, public := 0, false
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(trimmed, "data:") || strings.HasPrefix(trimmed, "stringData:"):
			public = false // even if it is wrongly indented
		case trimmed != "" && line[0] != ' ' && line[0] != '\t' && line[0] != '#' && !strings.HasPrefix(line, "{{"):
			public = maskPatterns().public.MatchString(line)
		}
		if last := len(ranges) - 1; !public && last >= 0 && ranges[last].end == start {
			ranges[last].end += len(line)
		} else if !public {
			ranges = append(ranges, byteRange{start, start + len(line)})
		}
		start += len(line)
	}
	return ranges
}

// maskLine masks text[start:end] but for its indentation and its key, which is
// kept if it ends before literal and is not a line of a block of text.
func maskLine(text string, start, end, literal int) string {
	line := text[start:end]
	kept := len(line) - len(strings.TrimLeft(line, " \t"))
	if key := maskPatterns().key.FindString(line); key != "" && start+len(strings.TrimRight(key, " ")) <= literal && !inBlockScalar(text, start, kept) {
		kept = len(key)
	}
	if strings.Trim(line[kept:], " \t\"'|>-") == "" {
		return line
	}
	return line[:kept] + redact.Marker
}

// inBlockScalar reports whether the line at start is below a "key: |" line.
func inBlockScalar(text string, start, indent int) bool {
	for end := start - 1; end > 0 && indent > 0; {
		from := strings.LastIndexByte(text[:end], '\n') + 1
		line := strings.TrimRight(text[from:end], " \r")
		if own := len(line) - len(strings.TrimLeft(line, " ")); line != "" && own < indent && !strings.HasPrefix(line[own:], "{{") {
			if opener := strings.TrimRight(line, "+-0123456789"); strings.HasSuffix(opener, " |") || strings.HasSuffix(opener, " >") {
				return true
			}
			indent = own
		}
		end = from - 1
	}
	return false
}

// maskTemplateLine masks the plain text and the constants of a template's line,
// and keeps its key and what its actions do.
func maskTemplateLine(text string, start, end int) string {
	var b strings.Builder
	at := start
	plain := func(to int) {
		if at == start {
			b.WriteString(maskLine(text, at, to, to))
		} else if strings.Trim(text[at:to], " \t\"':|") == "" {
			b.WriteString(text[at:to])
		} else {
			b.WriteString(redact.Marker)
		}
	}
	for _, action := range maskPatterns().action.FindAllStringIndex(text[start:end], -1) {
		plain(start + action[0])
		if at = start + action[1]; strings.HasSuffix(strings.TrimRight(text[start:at], " -}"), "*/") {
			b.WriteString("{{/* " + redact.Marker + " */}}")
		} else {
			b.WriteString(maskAction(text[start+action[0] : at]))
		}
	}
	plain(end)
	return b.String()
}

// maskAction masks constants, except names of templates and messages.
func maskAction(action string) string {
	return maskPatterns().constant.ReplaceAllStringFunc(action, func(constant string) string {
		if constant[0] >= 'a' && constant[0] <= 'z' || constant == `""` {
			return constant
		}
		return redact.Marker
	})
}
