package yamltree

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// foldColumn is the column past which a scalar breaks at its next space.
const foldColumn = 80

type style uint8

const (
	plainStyle style = iota
	singleQuotes
	doubleQuotes
	literalBlock
)

// Besides the line feed, YAML 1.1 takes these two for line breaks.
const (
	lineSeparator      = "\u2028"
	paragraphSeparator = "\u2029"
	lineBreaks         = "\n" + lineSeparator + paragraphSeparator
)

func isSeparator(r rune) bool { return r == '\u2028' || r == '\u2029' }

// needsEscape reports whether a rune can only be written in double quotes.
func needsEscape(r rune) bool {
	return r < ' ' && r != '\n' || r > '~' && !isSeparator(r) && (r > 0xffff || !isOrdinaryRune(r))
}

// styleOf picks the first style that can hold text: a block for several lines,
// else plain, single quotes, double quotes.
func styleOf(text string) style {
	var lines, needsEscapes, hasSyntax, spaceAfterBreak bool
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c > ':' && c <= '~':
		case c == '\n':
			lines = true
			needsEscapes = needsEscapes || i > 0 && text[i-1] == ' '
		case c == ':':
			hasSyntax = hasSyntax || i+1 == len(text) || text[i+1] == ' '
		case c == '#':
			hasSyntax = hasSyntax || i > 0 && text[i-1] == ' '
		case c < ' ' || c > '~':
			r, size := utf8.DecodeRuneInString(text[i:])
			needsEscapes = needsEscapes || needsEscape(r)
			if isSeparator(r) {
				hasSyntax = true
				needsEscapes = needsEscapes || strings.HasSuffix(text[:i], " ")
				spaceAfterBreak = spaceAfterBreak || strings.HasPrefix(text[i+size:], " ")
			}
			i += size - 1
		}
	}
	spaceLast := strings.HasSuffix(text, " ")
	switch {
	case needsEscapes, lines && spaceLast:
		return doubleQuotes
	case lines:
		return literalBlock
	case spaceAfterBreak, readsAsOtherType(text):
		return doubleQuotes
	case hasSyntax || spaceLast || startsWithSyntax(text):
		return singleQuotes
	}
	return plainStyle
}

func startsWithSyntax(text string) bool {
	switch text[0] {
	case ' ', '#', ',', '[', ']', '{', '}', '&', '*', '!', '|', '>', '\'', '"', '%', '@', '`':
		return true
	case '-', '?':
		return len(text) == 1 || text[1] == ' ' || strings.HasPrefix(text, "---")
	}
	return strings.HasPrefix(text, "...")
}

// readsAsOtherType reports whether text, unquoted, would not be a string.
func readsAsOtherType(text string) bool {
	if classify(text).kind != isString {
		return true
	}
	if c := text[0]; !isDigit(c) && c != '-' && c != '+' {
		return false
	}
	return isDate(text) || isSexagesimal(text)
}

func isDate(text string) bool {
	if len(text) < len("2006-1-2") || text[4] != '-' || !onlyOf(text[:4], digits) {
		return false
	}
	const day, clock = "2006-1-2", "15:4:5.999999999"
	return slices.ContainsFunc([]string{day, day + " " + clock, day + "T" + clock + "Z07:00", day + "t" + clock + "Z07:00"}, func(layout string) bool {
		_, err := time.Parse(layout, text)
		return err == nil
	})
}

const digits = "0123456789"

func onlyOf(text, allowed string) bool {
	return strings.TrimLeft(text, allowed) == ""
}

// isSexagesimal reports a number in base 60, such as 12:30 or 1:20:05.5.
func isSexagesimal(text string) bool {
	if text[0] == '-' || text[0] == '+' {
		text = text[1:]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	first, rest, ok := strings.Cut(whole, ":")
	if !ok || first == "" || first[0] == '_' || !onlyOf(first, digits+"_") || !onlyOf(fraction, digits+"_") {
		return false
	}
	for part := range strings.SplitSeq(rest, ":") {
		if part == "" || len(part) > 2 || !onlyOf(part, digits) || len(part) == 2 && part[0] > '5' {
			return false
		}
	}
	return true
}

// key writes a key and its colon, and returns the place of its value.
func (w *writer) key(text string, indent int) place {
	s := styleOf(text)
	if len(text) <= maxPlainKeyBytes && (s == plainStyle || !strings.ContainsAny(text, lineBreaks+"\r\u0085")) {
		w.flowing(text, s, -1)
		w.out = append(w.out, ':')
		return afterKey
	}
	w.out = append(w.out, "? "...)
	w.text(text, indent+2)
	w.newLine(indent)
	w.out = append(w.out, ':')
	return afterDash
}

// text writes a string whose further lines stand at column indent.
func (w *writer) text(text string, indent int) {
	if s := styleOf(text); s == literalBlock {
		w.block(text, indent)
	} else {
		w.flowing(text, s, indent)
	}
}

func (w *writer) block(text string, indent int) {
	w.out = append(w.out, '|')
	if first, _ := utf8.DecodeRuneInString(text); first == ' ' || strings.ContainsRune(lineBreaks, first) {
		w.out = append(w.out, '2')
	}
	body := strings.TrimRight(text, lineBreaks)
	switch breaks := utf8.RuneCountInString(text[len(body):]); {
	case breaks == 0:
		w.out = append(w.out, '-')
	case breaks > 1 || body == "":
		w.out = append(w.out, '+')
	}
	w.out = append(w.out, '\n')
	w.lineStart = len(w.out)
	onlyFeeds := !strings.Contains(text, lineSeparator) && !strings.Contains(text, paragraphSeparator)
	for text != "" && w.err == nil {
		var end int
		if onlyFeeds {
			end = strings.IndexByte(text, '\n')
		} else {
			end = strings.IndexAny(text, lineBreaks)
		}
		if end != 0 {
			w.newLine(indent)
		}
		if end < 0 {
			w.out = append(w.out, text...)
			return
		}
		_, size := utf8.DecodeRuneInString(text[end:])
		w.out, text = append(w.out, text[:end+size]...), text[end+size:]
		w.lineStart = len(w.out)
	}
}

// flowing writes a plain or quoted scalar, and folds it unless indent is negative.
func (w *writer) flowing(text string, s style, indent int) {
	quote := [...]string{plainStyle: "", singleQuotes: "'", doubleQuotes: `"`}[s]
	w.out = append(w.out, quote...)
	if strings.HasPrefix(text, "\ufeff") { // the library then escapes every character
		for _, r := range text {
			w.escape(r)
		}
		text = ""
	}
	for i := 0; i < len(text) && w.err == nil; {
		start := i
		for i < len(text) && text[i] > '\'' && text[i] <= '~' && text[i] != '\\' {
			i++
		}
		if w.out = append(w.out, text[start:i]...); i < len(text) {
			i += w.special(text, i, s, indent)
		}
	}
	w.out = append(w.out, quote...)
}

// special writes the character at text[i], and returns its size.
func (w *writer) special(text string, i int, s style, indent int) int {
	r, size := utf8.DecodeRuneInString(text[i:])
	switch {
	case r == ' ' && indent >= 0 && w.column() > foldColumn && i > 0 && i+1 < len(text) && text[i-1] != ' ' &&
		(text[i+1] != ' ' || s == doubleQuotes):
		if w.newLine(indent); text[i+1] == ' ' {
			w.out = append(w.out, '\\')
		}
	case r == '\'' && s == singleQuotes:
		w.out = append(w.out, "''"...)
	case s == doubleQuotes && (r == '"' || r == '\\' || r == '\n' || isSeparator(r) || needsEscape(r)):
		w.escape(r)
	case isSeparator(r):
		w.out = append(w.out, text[i:i+size]...)
		w.lineStart = len(w.out)
		if next, n := utf8.DecodeRuneInString(text[i+size:]); n > 0 && !isSeparator(next) {
			w.newLine(indent)
		}
	default:
		w.out = append(w.out, text[i:i+size]...)
		w.lineStart += size - 1
	}
	return size
}

var shortEscapes = map[rune]byte{
	0: '0', '\a': 'a', '\b': 'b', '\t': 't', '\n': 'n', '\v': 'v', '\f': 'f', '\r': 'r', 0x1b: 'e', '"': '"', '\\': '\\',
	0x85: 'N', 0xa0: '_', 0x2028: 'L', 0x2029: 'P',
}

func (w *writer) escape(r rune) {
	switch short, ok := shortEscapes[r]; {
	case ok:
		w.out = append(w.out, '\\', short)
	case r <= 0xff:
		w.out = fmt.Appendf(w.out, `\x%02X`, r)
	case r <= 0xffff:
		w.out = fmt.Appendf(w.out, `\u%04X`, r)
	default:
		w.out = fmt.Appendf(w.out, `\U%08X`, r)
	}
}
