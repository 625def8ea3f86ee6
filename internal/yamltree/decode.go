package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

// Numbers selects the Go types that decoded numbers get.
type Numbers int

const (
	// Floats suits chart values: a number is a float64, except that an
	// integer beyond ±2^53 is an int64 and so keeps its digits.
	Floats Numbers = iota
	// Integers suits Kubernetes objects: every whole number that fits is an int64.
	Integers
)

// maxExact bounds the integers that a float64 holds exactly.
const maxExact = 1 << 53

// Int returns an integer in the type that n gives it.
func (n Numbers) Int(i int64) any {
	if n == Floats && -maxExact <= i && i <= maxExact {
		return float64(i)
	}
	return i
}

func (n Numbers) float(f float64) any {
	if n == Integers && f == math.Trunc(f) {
		if i, err := strconv.ParseInt(strconv.FormatFloat(f, 'f', -1, 64), 10, 64); err == nil {
			return i
		}
	}
	return f
}

// SyntaxError reports text that is not YAML, or has no JSON form. It quotes
// nothing from the document, which may hold secrets.
type SyntaxError struct {
	Line    int // from 1; 0 when unknown
	Message string

	original func() string // a function, so that printing the struct does not show it
}

// Original returns the message as Helm words it, which may quote the document.
func (e *SyntaxError) Original() string { return "error converting YAML to JSON: " + e.original() }

func noJSONForm(message, format string, args ...any) error {
	return &SyntaxError{Message: message, original: func() string { return fmt.Sprintf(format, args...) }}
}

func (e *SyntaxError) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// Decode parses the first document of doc under the default limits. An empty
// document gives nil. The error is a *SyntaxError or a *limit.Error.
func Decode(doc []byte, n Numbers) (any, error) {
	return Limits{}.Decode(doc, n)
}

// Decode is the package's Decode under these limits.
func (l Limits) Decode(doc []byte, n Numbers) (any, error) {
	l = l.withDefaults()
	if tree, ok, err := decodeCommon(doc, n, l); ok || err != nil {
		return tree, err
	}
	return l.decodeGeneral(doc, n)
}

func (l Limits) decodeGeneral(doc []byte, n Numbers) (any, error) {
	if err := l.checkInput(doc); err != nil {
		return nil, err
	}
	var raw any
	if err := yamlv2.Unmarshal(doc, &raw); err != nil {
		return nil, l.parserError(doc, err)
	}
	return converter{n, l}.convert(raw, 0)
}

// checkInput bounds what the library will do with a document. It decodes an
// anchor's value again for each alias.
func (l Limits) checkInput(doc []byte) error {
	if !mayHaveAliases(doc) {
		return l.checkMarks(doc)
	}
	_, err := l.Inspect(doc, nil)
	if _, invalid := errors.AsType[*SyntaxError](err); invalid {
		// The two parsers word and place a fault differently.
		if own := yamlv2.Unmarshal(doc, &undecoded{}); own != nil {
			return l.parserError(doc, own)
		}
	}
	return err
}

// undecoded makes the library parse a document and stop.
type undecoded struct{}

func (*undecoded) UnmarshalYAML(func(any) error) error { return nil }

// parserError gives one of the parser's errors a type and a true line, and
// rewords those that quote the document.
func (l Limits) parserError(doc []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 0
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		number, text, _ := strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
		message = text
	}
	has := func(prefix string) bool { return strings.HasPrefix(message, prefix) }
	switch {
	case has("exceeded max depth"):
		return l.tooDeep()
	case has("document contains excessive aliasing"):
		return limit.Exceeded(aliasShare, 99)
	case has("unknown anchor '"):
		name := strings.TrimSuffix(strings.TrimPrefix(message, "unknown anchor '"), "' referenced")
		if before, _, ok := bytes.Cut(doc, []byte("*"+name)); ok {
			line = 1 + bytes.Count(before, []byte("\n"))
		}
		message = "unknown anchor referenced; quote text that starts with *"
	case has("invalid map key"):
		message = "a map or list is used as a key; quote text that starts with {{"
	case has("cannot decode"), has("unmarshal errors"):
		message = "a value does not fit its tag"
	case has("did not find expected key"), has("did not find expected '-'"), has("did not find expected ','"),
		has("did not find expected node"), has("did not find expected <"), has("found undefined tag"):
		// Unlike the scanner, the parser counts lines from 0.
		line = min(line+1, 1+bytes.Count(bytes.TrimRight(doc, "\n"), []byte("\n")))
	case strings.Contains(message, "UTF-8"), has("control characters"), has("invalid Unicode"):
		if i := bytes.IndexFunc(doc, isUnreadable); i >= 0 {
			line = 1 + bytes.Count(doc[:i], []byte("\n"))
		}
	case has("found "), has("did not find"), has("could not find"), strings.HasSuffix(message, "in this context"):
		line = max(line, 1)
	}
	return &SyntaxError{Line: line, Message: message + hint(doc, line), original: err.Error}
}

// hint names what an editor or a web page may have left on or just before the
// line of an error, since the parser's message does not.
func hint(doc []byte, line int) string {
	number := 0
	for text := range bytes.Lines(doc) {
		number++
		switch start := bytes.TrimLeft(text, " "); {
		case number > line:
			return ""
		case number == line && bytes.HasPrefix(start, []byte("\t")):
			return "; indent with spaces, not tabs"
		case number == line && bytes.HasPrefix(start, []byte("```")):
			return "; remove the Markdown code fence"
		case number >= line-1 && (bytes.Contains(text, []byte(":\u00a0")) || bytes.HasPrefix(start, []byte("\u00a0"))):
			return "; a no-break space (U+00A0) on this line or the one before must be a plain space"
		}
	}
	return ""
}

func isUnreadable(r rune) bool {
	return r == utf8.RuneError || r < ' ' && r != '\t' && r != '\n' && r != '\r' || 0x7f <= r && r < 0xa0 && r != 0x85
}

// converter turns the parser's tree into JSON types.
type converter struct {
	numbers Numbers
	limits  Limits
}

func (c converter) convert(raw any, depth int) (any, error) {
	switch t := raw.(type) {
	case string:
		return validText(t), nil
	case int:
		return c.numbers.Int(int64(t)), nil
	case int64:
		return c.numbers.Int(t), nil
	case uint64:
		return float64(t), nil
	case float64:
		if math.IsNaN(t) || math.IsInf(t, 0) {
			return nil, noJSONForm(".inf and .nan have no JSON form; quote them", "json: unsupported value: %v", t)
		}
		return c.numbers.float(t), nil
	case time.Time:
		return t.Format(time.RFC3339Nano), nil
	case map[any]any:
		return c.convertMap(t, depth+1)
	case []any:
		return c.convertList(t, depth+1)
	}
	return raw, nil
}

func (c converter) convertList(list []any, depth int) (_ any, err error) {
	if depth > c.limits.Depth {
		return nil, c.limits.tooDeep()
	}
	for i := range list {
		if list[i], err = c.convert(list[i], depth); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (c converter) convertMap(raw map[any]any, depth int) (any, error) {
	if depth > c.limits.Depth {
		return nil, c.limits.tooDeep()
	}
	out := make(map[string]any, len(raw))
	for k, v := range raw {
		key, ok := keyText(k)
		if !ok {
			return nil, noJSONForm("a key is null or otherwise has no JSON form; quote it",
				"unsupported map key of type: %s, key: %+#v, value: %+#v", reflect.TypeOf(k), k, v)
		}
		value, err := c.convert(v, depth)
		if err != nil {
			return nil, err
		}
		// Of the keys 1 and "1" the string wins, so that the result is stable.
		if _, isString := k.(string); !isString {
			if _, shadowed := raw[key]; shadowed {
				continue
			}
		}
		out[key] = value
	}
	return out, nil
}

// keyText gives the JSON key for a YAML key.
func keyText(key any) (string, bool) {
	switch k := key.(type) {
	case string:
		return validText(k), true
	case bool, int, int64:
		return fmt.Sprint(k), true
	case float64:
		text := strconv.FormatFloat(k, 'g', -1, 32)
		return strings.NewReplacer("+Inf", ".inf", "Inf", ".inf", "NaN", ".nan").Replace(text), true
	}
	return "", false
}

// validText replaces each byte that is not UTF-8, as JSON does to !!binary data.
func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return string([]rune(s))
}
