package yamltree

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// plainLine reads plain text up to a colon that ends a key, a comment or the
// end of the line.
func (r *reader) plainLine(inFlow bool) string {
	text, start := r.text, r.pos
	i, end := start, start
	for ; ; i++ {
		c := text[i]
		if c > ':' && !inFlow {
			end = i + 1
			continue
		}
		if c == ' ' || c == '\t' {
			continue
		}
		if c == '\n' || c == 0 || c == ':' && endsToken(text[i+1]) || c == '#' && endsToken(text[i-1]) ||
			inFlow && (c == ',' || c == '?' || c == '[' || c == ']' || c == '{' || c == '}') {
			break
		}
		end = i + 1
	}
	r.pos = i
	return text[start:end]
}

// plainRest reads the lines that continue a plain scalar, and types the whole.
func (r *reader) plainRest(first string, parent int) any {
	var folded []byte
	for {
		if r.text[r.pos] == ':' {
			r.giveUp()
		}
		end := r.pos
		if r.nextToken(); r.col <= parent {
			break
		}
		gap := r.text[end:r.pos]
		if strings.Contains(gap, "#") {
			r.giveUp()
			break
		}
		if folded == nil {
			folded = append(folded, first...)
		}
		folded = appendFold(folded, strings.Count(gap, "\n"))
		folded = append(folded, r.plainLine(false)...)
	}
	if folded != nil {
		first = string(folded)
	}
	return r.typed(first)
}

// appendFold joins two lines: one line break gives a space, and each further
// one a line feed.
func appendFold(out []byte, breaks int) []byte {
	if breaks == 1 {
		return append(out, ' ')
	}
	return appendRepeated(out, '\n', breaks-1)
}

func appendRepeated(out []byte, c byte, n int) []byte {
	for range n {
		out = append(out, c)
	}
	return out
}

func (r *reader) typed(plain string) any {
	switch s := classify(plain); s.kind {
	case isString:
		return plain
	case isBool:
		return s.integer != 0
	case isInt:
		return r.numbers.Int(s.integer)
	case isFloat:
		return r.numbers.float(s.float)
	case isRare:
		r.giveUp()
	}
	return nil
}

func (r *reader) quoted() string {
	quote := r.text[r.pos]
	r.pos++
	start := r.pos
	for c := r.text[r.pos]; c != quote && c != '\\' && c != '\n' && c != 0; c = r.text[r.pos] {
		r.pos++
	}
	if r.text[r.pos] == quote && r.text[r.pos+1] != '\'' {
		r.pos++
		return r.text[start : r.pos-1]
	}
	r.pos = start
	var out []byte
	for {
		switch c := r.text[r.pos]; {
		case c == 0:
			r.giveUp()
			return ""
		case c == '\'' && c == quote && r.text[r.pos+1] == c:
			out = append(out, c)
			r.pos += 2
		case c == quote:
			r.pos++
			return string(out)
		case c == '\\' && quote == '"':
			out = r.escape(out)
		case endsToken(c):
			if blank, breaks := r.whiteSpace(); breaks == 0 {
				out = append(out, blank...)
			} else {
				out = appendFold(out, breaks)
			}
		default:
			out = append(out, c)
			r.pos++
		}
	}
}

// whiteSpace reads a run of it inside quotes, and counts its line breaks.
func (r *reader) whiteSpace() (text string, breaks int) {
	start := r.pos
	for isSpace(r.text[r.pos]) {
		r.pos++
	}
	text = r.text[start:r.pos]
	if r.text[r.pos-1] == '\n' && r.atMarker() {
		r.giveUp()
	}
	return text, strings.Count(text, "\n")
}

func (r *reader) escape(out []byte) []byte {
	const names, meanings = `0abtnvfre "\`, "\x00\a\b\t\n\v\f\r\x1b \"\\"
	c := r.text[r.pos+1]
	if i := strings.IndexByte(names, c); i >= 0 {
		r.pos += 2
		return append(out, meanings[i])
	}
	if c == '\n' { // the line goes on, without a space
		r.pos++
		_, breaks := r.whiteSpace()
		return appendRepeated(out, '\n', breaks-1)
	}
	if i := strings.IndexByte("xuU", c); i >= 0 {
		if end := r.pos + 2 + 2<<i; end < len(r.text) { // 2, 4 or 8 digits
			code, err := strconv.ParseUint(r.text[r.pos+2:end], 16, 31)
			if err == nil && utf8.ValidRune(rune(code)) {
				r.pos = end
				return utf8.AppendRune(out, rune(code))
			}
		}
	}
	r.giveUp()
	return out
}

// blockHeader reads the line that starts with | or >, and returns the chomping
// indicator, if any, and the indentation of the text.
func (r *reader) blockHeader(parent int) (chomp byte, indent int) {
	for r.pos++; ; r.pos++ {
		if c := r.text[r.pos]; (c == '+' || c == '-') && chomp == 0 {
			chomp = c
		} else if '1' <= c && c <= '9' && indent == 0 {
			indent = parent + int(c-'0')
		} else {
			break
		}
	}
	if !r.atLineEnd() {
		r.giveUp()
	}
	r.pos = min(r.lineEnd()+1, len(r.text)-1)
	if indent > 0 {
		return chomp, indent
	}
	// The deepest of the first line and the blank ones before it sets it.
	indent = parent + 1
	for i, col := r.pos, 0; ; i++ {
		switch r.text[i] {
		case ' ':
			col++
			indent = max(indent, col)
		case '\n':
			col = 0
		case '\t':
			r.giveUp()
			return chomp, indent
		default:
			return chomp, indent
		}
	}
}

func (r *reader) blockScalar(parent int) any {
	folds := r.text[r.pos] == '>'
	chomp, indent := r.blockHeader(parent)
	var out []byte
	breaks, foldable := 0, false // since the last line of text, and that line's nature
	for {
		start := r.pos
		for r.pos-start < indent && r.text[r.pos] == ' ' {
			r.pos++
		}
		c := r.text[r.pos]
		if c == '\n' {
			breaks++
			r.pos++
			continue
		}
		if c == 0 || r.pos-start < indent {
			r.pos = start
			break
		}
		if flush := c != ' ' && c != '\t'; folds && foldable && flush {
			out = appendFold(out, breaks)
		} else {
			out, foldable = appendRepeated(out, '\n', breaks), flush
		}
		end := r.lineEnd()
		out = append(out, r.text[r.pos:end]...)
		r.pos, breaks = end, 0
		if r.text[end] == '\n' {
			r.pos, breaks = end+1, 1
		}
	}
	switch {
	case chomp == '+':
		out = appendRepeated(out, '\n', breaks)
	case chomp == 0 && len(out) > 0 && breaks > 0:
		out = append(out, '\n')
	}
	r.nextToken()
	return string(out)
}
