// Package pathtext parses the path of an object's field, as diffs and the API
// server write it: spec.containers[name=web].args[0].
package pathtext

import (
	"fmt"
	"strconv"
	"strings"
)

// Kind says how a step selects a value.
type Kind int

// The kinds of step.
const (
	Field       Kind = iota // .name; the server leaves a dot in a name unescaped
	QuotedField             // ["a.b/c"] or [a.b/c]
	Index                   // [0]
	Keys                    // [port=53,protocol=UDP]
	Member                  // [=backup], as one Term without a name
)

// Step is one element of a path.
type Step struct {
	Kind  Kind
	Name  string
	Index int
	Terms []Term
}

// Term is one name=value that selects an item of a list.
type Term struct {
	Name, Value string
	Quoted      bool // the value is a string, whatever it looks like
}

// Parse reads a path. One that starts with a dot is in the server's spelling,
// where a name may be empty. Beside an error, Parse returns the steps before it.
func Parse(text string) ([]Step, error) {
	var steps []Step
	r := reader{rest: text}
	for r.rest != "" {
		var step Step
		switch {
		case r.take("["):
			step = r.selector()
			r.expect("]")
		case r.take(".") || len(steps) == 0:
			if step.Name = r.until(".[]"); step.Name == "" && text[0] != '.' {
				r.fail("a field name")
			}
		default:
			r.fail(`"." or "["`)
		}
		if r.problem != "" {
			return steps, fmt.Errorf("%q: expected %s at character %d", text, r.problem, len(text)-r.unread+1)
		}
		steps = append(steps, step)
	}
	return steps, nil
}

type reader struct {
	rest    string
	problem string // what was expected at the first error
	unread  int    // the length of rest at that point
}

func (r *reader) fail(expected string) {
	if r.problem == "" {
		r.problem, r.unread = expected, len(r.rest)
	}
}

func (r *reader) take(prefix string) (ok bool) {
	r.rest, ok = strings.CutPrefix(r.rest, prefix)
	return ok
}

func (r *reader) expect(prefix string) {
	if !r.take(prefix) {
		r.fail(strconv.Quote(prefix))
	}
}

func (r *reader) until(stops string) string {
	end := strings.IndexAny(r.rest, stops)
	if end < 0 {
		end = len(r.rest)
	}
	text := r.rest[:end]
	r.rest = r.rest[end:]
	return text
}

// token reads a quoted string, or bare text up to one of the stops.
func (r *reader) token(stops string) (text string, quoted bool) {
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

func (r *reader) term(name, stops string) Term {
	value, quoted := r.token(stops)
	return Term{Name: name, Value: value, Quoted: quoted}
}

func (r *reader) selector() Step {
	if r.take("=") {
		return Step{Kind: Member, Terms: []Term{r.term("", "]")}}
	}
	name, quoted := r.token("=]")
	if !strings.HasPrefix(r.rest, "=") {
		index, err := strconv.Atoi(name)
		if quoted || err != nil {
			return Step{Kind: QuotedField, Name: name}
		}
		if index < 0 {
			r.fail("a position that is not negative")
		}
		return Step{Kind: Index, Name: name, Index: index}
	}
	step := Step{Kind: Keys}
	for r.problem == "" {
		r.expect("=")
		step.Terms = append(step.Terms, r.term(name, ",]"))
		if !r.take(",") {
			break
		}
		name, _ = r.token("=]")
	}
	return step
}
