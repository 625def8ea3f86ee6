package repo

import "bytes"

// lexer tells, line by line, where YAML nodes start. It follows just enough of
// the syntax not to take the inside of a long string for structure.
type lexer struct {
	quote  byte // the quote that is still open, or zero
	folded bool // deeper lines continue a plain or block scalar
	parent int  // the column of the last key or dash
}

type lineKind int

const (
	unsure        lineKind = iota
	filler                 // blank, or a comment
	folded                 // more of a plain or block scalar
	quoted                 // more of a quoted scalar
	documentStart          // "---"
	node
)

type line struct {
	kind      lineKind
	indent    int
	dash      bool   // it starts with "- "
	key       []byte // without quotes; nil if there is none
	keyColumn int
	value     []byte // what follows the key, unless that is a comment
	anchor    bool
	alias     bool
}

// simpleKey reports whether the key's text is its value.
func (l line) simpleKey() bool {
	return len(l.key) > 0 && !l.anchor && !bytes.ContainsAny(l.key, `\'`) && string(l.key) != "<<"
}

func (x *lexer) next(raw []byte) line {
	text := bytes.TrimSuffix(bytes.TrimSuffix(raw, []byte("\n")), []byte("\r"))
	if hasHiddenBreak(text) {
		return line{}
	}
	rest := trimSpaces(text)
	l := line{kind: filler, indent: len(text) - len(rest)}
	switch {
	case len(rest) == 0:
		return l
	case x.folded && l.indent > x.parent:
		l.kind = folded
		return l
	case x.quote != 0:
		l.kind = quoted
		if end := closingQuote(rest, x.quote); end >= 0 {
			x.quote = 0
			if !isEnd(trimSpaces(rest[end+1:])) {
				return line{}
			}
		}
		return l
	}
	x.folded = false
	switch {
	case rest[0] == '#':
	case bytes.IndexByte(rest, '\t') >= 0:
		return line{}
	case l.indent == 0 && string(bytes.TrimRight(rest, " ")) == "---":
		l.kind = documentStart
	case l.indent == 0 && (bytes.HasPrefix(rest, []byte("---")) || bytes.HasPrefix(rest, []byte("..."))):
		return line{}
	default:
		if l.kind = node; !x.node(&l, len(text), rest) {
			return line{}
		}
	}
	return l
}

// node reads dashes, a key and the start of a value from the end of a line
// that is width bytes long.
func (x *lexer) node(l *line, width int, rest []byte) bool {
	for isIndicator(rest, '-') {
		l.dash, x.parent = true, width-len(rest)
		rest = trimSpaces(rest[1:])
	}
	column := width - len(rest)
	rest = l.skipAnchor(rest)
	if key, value, ok := cutKey(rest); ok {
		l.key, l.keyColumn, x.parent = key, column, column
		rest = l.skipAnchor(trimSpaces(value))
	} else if !l.dash && l.indent <= x.parent {
		return false
	}
	if isEnd(rest) {
		return true
	}
	l.value = bytes.TrimRight(rest, " ")
	switch rest[0] {
	case '"', '\'':
		end := closingQuote(rest[1:], rest[0])
		if end < 0 {
			x.quote = rest[0]
			return true
		}
		return isEnd(trimSpaces(rest[end+2:]))
	case '[', '{':
		return isFlatFlow(l.value)
	case '*':
		l.alias = true
		return bytes.IndexByte(rest, ':') < 0
	case '|', '>':
		x.folded = true
		return true
	}
	x.folded = true
	return startsPlain(rest)
}

func (l *line) skipAnchor(text []byte) []byte {
	if len(text) == 0 || text[0] != '&' {
		return text
	}
	rest := bytes.TrimLeft(text[1:], "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")
	if len(rest) > 0 && rest[0] != ' ' {
		return text
	}
	l.anchor = true
	return trimSpaces(rest)
}

func cutKey(text []byte) (key, value []byte, ok bool) {
	if len(text) > 0 && (text[0] == '"' || text[0] == '\'') {
		end := closingQuote(text[1:], text[0])
		if end < 0 {
			return nil, nil, false
		}
		if rest := trimSpaces(text[end+2:]); isIndicator(rest, ':') {
			return text[1 : end+1], rest[1:], true
		}
		return nil, nil, false
	}
	if !startsPlain(text) {
		return nil, nil, false
	}
	for i := 1; i < len(text) && (text[i] != '#' || text[i-1] != ' '); i++ {
		if isIndicator(text[i:], ':') {
			return bytes.TrimRight(text[:i], " "), text[i+1:], true
		}
	}
	return nil, nil, false
}

func startsPlain(text []byte) bool {
	if len(text) == 0 {
		return false
	}
	switch text[0] {
	case '-', '?', ':':
		return len(text) > 1 && text[1] != ' '
	case '[', ']', '{', '}', ',', '#', '&', '*', '!', '|', '>', '\'', '"', '%', '@', '`':
		return false
	}
	return true
}

// closingQuote returns the index of the quote that ends a string, or -1.
func closingQuote(text []byte, quote byte) int {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote == '"', c == '\'' && quote == '\'' && i+1 < len(text) && text[i+1] == '\'':
			i++
		case c == quote:
			return i
		}
	}
	return -1
}

// isFlatFlow accepts a collection such as [a, b] that plainly ends on its line.
func isFlatFlow(text []byte) bool {
	last := len(text) - 1
	return last > 0 && (text[last] == ']' || text[last] == '}') && !bytes.ContainsAny(text[1:last], `[]{}"'#*&!`)
}

// hasHiddenBreak finds what else the parser takes for the end of a line, and
// the byte order mark, which it may skip.
func hasHiddenBreak(text []byte) bool {
	var bits byte
	for _, c := range text {
		if c == '\r' {
			return true
		}
		bits |= c
	}
	return bits >= 0x80 && bytes.ContainsAny(text, "\u0085\u2028\u2029\ufeff")
}

func isIndicator(text []byte, c byte) bool {
	return len(text) > 0 && text[0] == c && (len(text) == 1 || text[1] == ' ')
}

func isEnd(text []byte) bool { return len(text) == 0 || text[0] == '#' }

func trimSpaces(text []byte) []byte {
	for len(text) > 0 && text[0] == ' ' {
		text = text[1:]
	}
	return text
}
