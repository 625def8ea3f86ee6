package yamltree

import (
	"strings"
	"unicode/utf8"
)

// maxKeyBytes stays below the length at which YAML stops seeing a key.
const maxKeyBytes = 1000

// reader decodes the common subset of YAML straight into a tree: block and flow
// collections, the five styles of scalar, and comments. It gives up at anything
// else (anchors, tags, complex or non-string keys, tabs between tokens) and at
// every error, so that the general parser alone decides about those.
//
// Each method that reads a block node leaves pos at the next token, and col at
// that token's column.
type reader struct {
	text    string // ends with a sentinel NUL, so that a look ahead is safe
	pos     int
	col     int // -1 at the end, and after giving up
	numbers Numbers
	depth   int // levels still allowed
	items   int // entries and items still allowed
	gaveUp  bool

	// Entries and items wait on these stacks until their number is known.
	keys   []string
	values []any
}

// decodeCommon reports false if doc is not in the common subset.
func decodeCommon(doc []byte, n Numbers, l Limits) (any, bool, error) {
	text := string(doc) + "\x00"
	if strings.IndexByte(text, '\r') >= 0 {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	if !isOrdinaryText(text[:len(text)-1]) {
		return nil, false, nil
	}
	r := reader{text: text, numbers: n, depth: l.Depth, items: l.Items, keys: make([]string, 0, 32), values: make([]any, 0, 32)}
	if strings.HasPrefix(text, "---\n") {
		r.pos = len("---\n")
	}
	var tree any
	if r.nextToken(); r.col >= 0 {
		tree = r.node(-1)
	}
	if r.items < 0 {
		return nil, false, l.tooManyItems()
	}
	return tree, !r.gaveUp && r.col < 0, nil
}

// isOrdinaryText reports whether text is UTF-8 in which nothing but tabs and
// line feeds has a special meaning.
func isOrdinaryText(text string) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for i := 0; i < len(text); {
		if i+8 <= len(text) { // skip eight bytes from 0x20 to 0x7e at once
			s := text[i : i+8]
			w := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
				uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
			if (w|(w+ones)|(w-0x20*ones))&highs == 0 {
				i += 8
				continue
			}
		}
		for end := min(i+8, len(text)); i < end; i++ {
			if c := text[i]; ' ' <= c && c <= '~' || c == '\n' || c == '\t' {
				continue
			}
			r, size := utf8.DecodeRuneInString(text[i:])
			if size == 1 || !isOrdinaryRune(r) {
				return false
			}
			i += size - 1
		}
	}
	return true
}

// isOrdinaryRune reports whether a rune beyond ASCII is no control character,
// line break or byte order mark.
func isOrdinaryRune(r rune) bool {
	return r >= 0xa0 && r != '\u2028' && r != '\u2029' && r != '\ufeff' && r != '\ufffe' && r != '\uffff'
}

// giveUp jumps to the end of the text, which ends every loop.
func (r *reader) giveUp() {
	r.gaveUp, r.pos, r.col = true, len(r.text)-1, -1
}

func endsToken(c byte) bool { return c <= ' ' }

func (r *reader) skipSpaces() {
	for r.text[r.pos] == ' ' {
		r.pos++
	}
}

func (r *reader) lineEnd() int {
	if i := strings.IndexByte(r.text[r.pos:], '\n'); i >= 0 {
		return r.pos + i
	}
	return len(r.text) - 1
}

func (r *reader) atMarker() bool {
	rest := r.text[r.pos:]
	return (strings.HasPrefix(rest, "---") || strings.HasPrefix(rest, "...")) && endsToken(rest[3])
}

// nextToken goes from the start of a line past blank lines and comments.
func (r *reader) nextToken() {
	for {
		start := r.pos
		r.skipSpaces()
		switch r.text[r.pos] {
		case '\n':
			r.pos++
		case '#':
			r.pos = r.lineEnd()
		case 0:
			r.col = -1
			return
		case '\t':
			r.giveUp()
		default:
			if r.col = r.pos - start; r.col == 0 && r.atMarker() {
				r.giveUp()
			}
			return
		}
	}
}

// atLineEnd skips spaces, and reports whether at most a comment follows.
func (r *reader) atLineEnd() bool {
	r.skipSpaces()
	c := r.text[r.pos]
	return c == '\n' || c == 0 || c == '#' && r.text[r.pos-1] == ' '
}

func (r *reader) atDash() bool {
	return r.text[r.pos] == '-' && endsToken(r.text[r.pos+1])
}

func (r *reader) enter() {
	if r.depth--; r.depth < 0 {
		r.giveUp()
	}
}

func (r *reader) push(value any) {
	r.values = append(r.values, value)
	if r.items--; r.items < 0 {
		r.giveUp()
	}
}

// node reads any node inside a collection at column parent.
func (r *reader) node(parent int) any {
	if r.atDash() {
		return r.sequence()
	}
	col := r.col
	if key, ok := r.key(); ok {
		return r.mapping(col, key)
	}
	return r.inline(parent)
}

func (r *reader) sequence() any {
	col, base := r.col, len(r.values)
	for r.enter(); r.col == col && r.atDash(); {
		dash := r.pos
		r.pos++
		if r.atLineEnd() {
			r.nextToken()
		} else {
			r.col += r.pos - dash
		}
		var item any
		if r.col > col {
			item = r.node(col)
		}
		r.push(item)
	}
	if r.col > col {
		r.giveUp()
	}
	return r.closeList(base)
}

func (r *reader) mapping(col int, key string) any {
	base := len(r.values)
	r.enter()
	for ok := true; ok; key, ok = r.key() {
		var value any
		if !r.atLineEnd() {
			value = r.inline(col)
		} else if r.nextToken(); r.col > col || r.col == col && r.atDash() {
			value = r.node(col)
		}
		r.keys = append(r.keys, key)
		r.push(value)
		if r.col != col {
			break
		}
	}
	if r.col >= col {
		r.giveUp()
	}
	return r.closeMap(base)
}

func (r *reader) closeList(base int) any {
	list := make([]any, len(r.values)-base)
	copy(list, r.values[base:])
	r.values = r.values[:base]
	r.depth++
	return list
}

func (r *reader) closeMap(base int) any {
	values := r.values[base:]
	keys := r.keys[len(r.keys)-len(values):]
	entries := make(map[string]any, len(keys))
	for i, key := range keys {
		entries[key] = values[i]
	}
	r.keys, r.values = r.keys[:len(r.keys)-len(keys)], r.values[:base]
	r.depth++
	return entries
}

// key reads a key and its colon. If there is none, it reads nothing.
func (r *reader) key() (string, bool) {
	start := r.pos
	key, isPlain, ok := r.word(false)
	if ok && r.text[r.pos] == ':' && endsToken(r.text[r.pos+1]) {
		r.acceptKey(key, isPlain, start)
		return key, !r.gaveUp
	}
	if !r.gaveUp {
		r.pos = start
	}
	return "", false
}

// acceptKey steps over the colon after a key that began at start.
func (r *reader) acceptKey(key string, isPlain bool, start int) {
	if r.pos-start > maxKeyBytes || key == "<<" || isPlain && classify(key).kind != isString ||
		!isPlain && strings.Contains(r.text[start:r.pos], "\n") {
		r.giveUp()
		return
	}
	r.pos++
}

// word reads a quoted scalar or one line of a plain one, and the spaces after it.
func (r *reader) word(inFlow bool) (text string, isPlain, ok bool) {
	switch c := r.text[r.pos]; c {
	case '"', '\'':
		text = r.quoted()
		r.skipSpaces()
		return text, false, !r.gaveUp
	case '-', '?', ':':
		if endsToken(r.text[r.pos+1]) || inFlow && c != '-' {
			return "", false, false
		}
	case ',', '[', ']', '{', '}', '#', '&', '*', '!', '|', '>', '%', '@', '`', '\t', '\n', 0:
		return "", false, false
	}
	return r.plainLine(inFlow), true, true
}

// inline reads a scalar or flow collection inside a collection at column parent.
func (r *reader) inline(parent int) (value any) {
	switch c := r.text[r.pos]; {
	case c == '[' || c == '{':
		value = r.flow()
	case parent < 0:
		r.giveUp()
	case c == '|' || c == '>':
		return r.blockScalar(parent)
	default:
		text, isPlain, ok := r.word(false)
		switch {
		case !ok:
			r.giveUp()
		case isPlain:
			return r.plainRest(text, parent)
		default:
			value = text
		}
	}
	if !r.atLineEnd() {
		r.giveUp()
	}
	r.nextToken()
	return value
}

// flowToken goes to the next token in a flow collection, and returns its first byte.
func (r *reader) flowToken() byte {
	if r.atLineEnd() {
		r.nextToken()
	}
	return r.text[r.pos]
}

func (r *reader) flow() any {
	isMap, closer := r.text[r.pos] == '{', r.text[r.pos]+2 // in ASCII, ] and } are two after [ and {
	base := len(r.values)
	r.pos++
	for r.enter(); !r.gaveUp && r.flowToken() != closer; {
		if isMap {
			start := r.pos
			key, isPlain, ok := r.word(true)
			if !ok || r.text[r.pos] != ':' {
				r.giveUp()
				break
			}
			r.acceptKey(key, isPlain, start)
			r.keys = append(r.keys, key)
		}
		value := r.flowValue()
		r.push(value)
		if c := r.flowToken(); c == ',' {
			r.pos++
		} else if c != closer {
			r.giveUp()
		}
	}
	if !r.gaveUp {
		r.pos++
	}
	if isMap {
		return r.closeMap(base)
	}
	return r.closeList(base)
}

func (r *reader) flowValue() any {
	if c := r.flowToken(); c == '[' || c == '{' {
		return r.flow()
	}
	text, isPlain, ok := r.word(true)
	if !ok {
		r.giveUp()
	}
	if isPlain {
		return r.typed(text)
	}
	return text
}
