package merge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// String gives the form that [ParsePath] reads.
func (p Path) String() string {
	var out []byte
	for i, s := range p.steps {
		switch {
		case s.kind != fieldStep:
			out = append(s.appendSelector(append(out, '[')), ']')
		case !isWord(s.name, ""):
			out = append(strconv.AppendQuote(append(out, '['), s.name), ']')
		case i > 0:
			out = append(append(out, '.'), s.name...)
		default:
			out = append(out, s.name...)
		}
	}
	return string(out)
}

// appendSelector writes what stands between the brackets of a list item.
func (s step) appendSelector(out []byte) []byte {
	switch s.kind {
	case indexStep:
		return strconv.AppendInt(out, int64(s.index), 10)
	case valueStep:
		return appendLiteral(append(out, '='), s.value)
	}
	for i, key := range s.keys {
		if i > 0 {
			out = append(out, ',')
		}
		if isWord(key.name, "") {
			out = append(out, key.name...)
		} else {
			out = strconv.AppendQuote(out, key.name)
		}
		out = appendLiteral(append(out, '='), key.value)
	}
	return out
}

func isWord(s, extra string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		alphanumeric := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
		return !alphanumeric && r != '_' && r != '-' && !strings.ContainsRune(extra, r)
	})
}

func appendLiteral(out []byte, v any) []byte {
	text, ok := v.(string)
	switch {
	case !ok:
		return appendJSON(out, v)
	case isWord(text, "./:") && literal(text) == v:
		return append(out, text...)
	}
	return strconv.AppendQuote(out, text)
}

// literal reads an unquoted value: a number, a boolean, null, or else text.
func literal(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(n, 10) == text {
		return n
	}
	var v any
	if json.Unmarshal([]byte(text), &v) != nil || !isScalar(v) {
		return text
	}
	return plain(v)
}

// MarshalText gives the same text as String.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a path as [ParsePath] does.
func (p *Path) UnmarshalText(text []byte) error {
	if p == nil {
		return &InvalidError{Input: "path", Reason: "the *Path is nil"}
	}
	parsed, err := ParsePath(string(text))
	if err == nil {
		*p = parsed
	}
	return err
}

// ParsePath reads the form that [Path] describes. It also reads the paths of
// the API server's conflict messages, which start with a dot, such as
// .spec.containers[name="web"].image; see [Path.Resolve]. Errors are of type
// [*InvalidError].
func ParsePath(text string) (Path, error) {
	p := Path{ambiguous: strings.HasPrefix(text, ".")}
	r := pathReader{rest: text}
	for r.rest != "" && r.problem == "" {
		switch {
		case r.take("["):
			p.steps = append(p.steps, r.selector())
			r.expect("]")
		case r.take(".") || len(p.steps) == 0:
			name := r.until(".[]")
			if name == "" && !p.ambiguous {
				r.fail("a field name")
			}
			p.steps = append(p.steps, step{name: name})
		default:
			r.fail(`"." or "["`)
		}
	}
	if r.problem != "" {
		reason := fmt.Sprintf("%q: expected %s at character %d", text, r.problem, len(text)-r.unread+1)
		return Path{}, &InvalidError{Input: "path", Reason: reason}
	}
	return p, nil
}

type pathReader struct {
	rest    string
	problem string // what was expected at the first error
	unread  int    // the length of rest at that point
}

func (r *pathReader) fail(expected string) {
	if r.problem == "" {
		r.problem, r.unread = expected, len(r.rest)
	}
}

func (r *pathReader) take(prefix string) (ok bool) {
	r.rest, ok = strings.CutPrefix(r.rest, prefix)
	return ok
}

func (r *pathReader) expect(prefix string) {
	if !r.take(prefix) {
		r.fail(strconv.Quote(prefix))
	}
}

func (r *pathReader) until(stops string) string {
	end := strings.IndexAny(r.rest, stops)
	if end < 0 {
		end = len(r.rest)
	}
	text := r.rest[:end]
	r.rest = r.rest[end:]
	return text
}

// token reads a quoted string, or bare text up to one of the stops.
func (r *pathReader) token(stops string) (text string, quoted bool) {
	if !strings.HasPrefix(r.rest, `"`) {
		if text = r.until(stops); text == "" {
			r.fail("a name or value")
		}
		return text, false
	}
	prefix, err := strconv.QuotedPrefix(r.rest)
	if err != nil {
		r.fail("a complete quoted string")
	}
	r.rest = r.rest[len(prefix):]
	text, _ = strconv.Unquote(prefix)
	return text, true
}

func (r *pathReader) value(stops string) any {
	text, quoted := r.token(stops)
	if quoted {
		return text
	}
	return literal(text)
}

func (r *pathReader) selector() step {
	if r.take("=") {
		return step{kind: valueStep, value: r.value("]")}
	}
	name, quoted := r.token("=]")
	if !strings.HasPrefix(r.rest, "=") {
		index, err := strconv.Atoi(name)
		if quoted || err != nil {
			return step{name: name}
		}
		if index < 0 {
			r.fail("a position that is not negative")
		}
		return step{kind: indexStep, index: index}
	}
	s := step{kind: keyStep}
	for r.problem == "" {
		r.expect("=")
		s.keys = append(s.keys, listKey{name, r.value(",]")})
		if !r.take(",") {
			break
		}
		name, _ = r.token("=]")
	}
	slices.SortStableFunc(s.keys, func(a, b listKey) int { return cmp.Compare(a.name, b.name) })
	return s
}
