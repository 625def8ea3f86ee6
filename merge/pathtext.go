package merge

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/pathtext"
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
	steps, err := pathtext.Parse(text)
	if err != nil {
		return Path{}, &InvalidError{Input: "path", Reason: err.Error()}
	}
	p := Path{ambiguous: strings.HasPrefix(text, ".")}
	for _, s := range steps {
		p.steps = append(p.steps, stepOf(s))
	}
	return p, nil
}

func stepOf(parsed pathtext.Step) step {
	valueOf := func(term pathtext.Term) any {
		if term.Quoted {
			return term.Value
		}
		return literal(term.Value)
	}
	switch parsed.Kind {
	case pathtext.Index:
		return step{kind: indexStep, index: parsed.Index}
	case pathtext.Member:
		return step{kind: valueStep, value: valueOf(parsed.Terms[0])}
	case pathtext.Keys:
		s := step{kind: keyStep}
		for _, term := range parsed.Terms {
			s.keys = append(s.keys, listKey{term.Name, valueOf(term)})
		}
		slices.SortStableFunc(s.keys, func(a, b listKey) int { return cmp.Compare(a.name, b.name) })
		return s
	default:
		return step{name: parsed.Name}
	}
}
