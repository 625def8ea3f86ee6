package yamltree

import (
	"fmt"
	"strings"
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

// styleOf picks the first style that can hold text: a block for several lines,
// else plain, single quotes, double quotes.
func (w *writer) styleOf(text string) style {
	var lines, needsEscapes, hasSyntax bool
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c > ':' && c <= '~':
		case c == '\n':
			lines = true
			needsEscapes = needsEscapes || i > 0 && text[i-1] == ' '
		case c == '\t', c == '\r':
			needsEscapes = true
		case c == ':':
			hasSyntax = hasSyntax || i+1 == len(text) || text[i+1] == ' '
		case c == '#':
			hasSyntax = hasSyntax || i > 0 && text[i-1] == ' '
		case c < ' ' || c > '~':
			r, size := utf8.DecodeRuneInString(text[i:])
			w.gaveUp = w.gaveUp || size == 1 || !isOrdinaryRune(r)
			needsEscapes = needsEscapes || size == 4
			i += size - 1
		}
	}
	spaceLast := strings.HasSuffix(text, " ")
	switch {
	case needsEscapes, lines && spaceLast:
		return doubleQuotes
	case lines:
		return literalBlock
	case w.readsAsOtherType(text):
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
func (w *writer) readsAsOtherType(text string) bool {
	kind := classify(text).kind
	if kind != isString {
		w.gaveUp = w.gaveUp || kind == isDoubtful
		return true
	}
	if c := text[0]; !isDigit(c) && c != '-' && c != '+' {
		return false
	}
	if len(text) >= len("2006-1-2") && text[4] == '-' && onlyOf(text[:4], digits) && onlyOf(text, digits+"-+:., TtZ") {
		w.gaveUp = true // perhaps a date
	}
	return isSexagesimal(text)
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

func (w *writer) key(text string) {
	if len(text) > maxPlainKeyBytes || text == "<<" || strings.ContainsAny(text, "\r\n") {
		w.gaveUp = true
		return
	}
	w.flowing(text, w.styleOf(text), -1)
	w.out = append(w.out, ':')
}

// text writes a string whose further lines stand at column indent.
func (w *writer) text(text string, indent int) {
	if s := w.styleOf(text); s == literalBlock {
		w.block(text, indent)
	} else {
		w.flowing(text, s, indent)
	}
}

func (w *writer) block(text string, indent int) {
	w.out = append(w.out, '|')
	if text[0] == ' ' || text[0] == '\n' {
		w.out = append(w.out, '2')
	}
	switch {
	case !strings.HasSuffix(text, "\n"):
		w.out = append(w.out, '-')
	case text == "\n" || strings.HasSuffix(text, "\n\n"):
		w.out = append(w.out, '+')
	}
	w.out = append(w.out, '\n')
	w.lineStart = len(w.out)
	for line := range strings.Lines(text) {
		if line != "\n" {
			w.newLine(indent)
		}
		if w.out = append(w.out, line...); strings.HasSuffix(line, "\n") {
			w.lineStart = len(w.out)
		}
	}
}

// flowing writes a plain or quoted scalar, and folds it unless indent is negative.
func (w *writer) flowing(text string, s style, indent int) {
	quote := [...]string{plainStyle: "", singleQuotes: "'", doubleQuotes: `"`}[s]
	w.out = append(w.out, quote...)
	for i := 0; i < len(text); {
		start := i
		for i < len(text) && text[i] > '\'' && text[i] < utf8.RuneSelf && text[i] != '\\' {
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
	switch c := text[i]; {
	case c == ' ' && indent >= 0 && w.column() > foldColumn && i > 0 && i+1 < len(text) && text[i-1] != ' ' &&
		(text[i+1] != ' ' || s == doubleQuotes):
		if w.newLine(indent); text[i+1] == ' ' {
			w.out = append(w.out, '\\')
		}
	case c == '\'' && s == singleQuotes:
		w.out = append(w.out, c, c)
	case s == doubleQuotes && strings.IndexByte("\"\\\n\t\r", c) >= 0:
		w.out = append(w.out, '\\', `"\ntr`[strings.IndexByte("\"\\\n\t\r", c)])
	case c >= utf8.RuneSelf:
		r, size := utf8.DecodeRuneInString(text[i:])
		if size == 4 {
			w.out = fmt.Appendf(w.out, `\U%08X`, r)
		} else {
			w.out = append(w.out, text[i:i+size]...)
			w.lineStart += size - 1
		}
		return size
	default:
		w.out = append(w.out, c)
	}
	return 1
}
