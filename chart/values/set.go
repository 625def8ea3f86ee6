package values

import (
	"errors"
	"strconv"
	"strings"
	"unicode"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

const (
	flagJSON    = "--set-json"
	flagSet     = "--set"
	flagString  = "--set-string"
	flagFile    = "--set-file"
	flagLiteral = "--set-literal"
)

// step is one part of a key: a map key if index is negative, else a list index.
type step struct {
	key   string
	index int
}

// scanner reads the argument of one flag:
//
//	argument   = assignment { "," assignment } [ "," ]
//	assignment = name { "." name | "[" index "]" } "=" value
//	value      = text | "{" text { "," text } "}"
type scanner struct {
	flag, rest string
	limits     Limits
	readFile   func(name string) ([]byte, error)
	// keyText is the last key known to be one. What follows a stray comma is
	// a piece of a value, perhaps of a password, and is never quoted.
	keyText string
}

func (s *scanner) assignment() ([]step, any, error) {
	start := s.rest
	path, err := s.key()
	if err != nil && s.keyText != "" {
		if _, overLimit := errors.AsType[*LimitError](err); !overLimit {
			err = errors.New(`what follows the comma is not key=value; write \, for a comma in a value`)
		}
		return nil, nil, err
	}
	s.keyText = strings.TrimRight(start[:len(start)-len(s.rest)], "=,")
	if err != nil {
		if i := strings.IndexAny(s.keyText, ": "); i >= 0 { // a value, after a mistyped "="
			s.keyText = s.keyText[:i]
		}
		return nil, nil, err
	}
	value, err := s.value()
	return path, value, err
}

// until consumes text up to and including the first unescaped one of stops,
// which it returns as well; that is 0 at the end.
func (s *scanner) until(stops string) (text string, stop byte) {
	var b strings.Builder
	for s.rest != "" {
		c := s.rest[0]
		s.rest = s.rest[1:]
		switch {
		case strings.IndexByte(stops, c) >= 0:
			return b.String(), c
		case c != '\\' || s.flag == flagLiteral:
			b.WriteByte(c)
		case s.rest != "":
			b.WriteByte(s.rest[0])
			s.rest = s.rest[1:]
		}
	}
	return b.String(), 0
}

func (s *scanner) key() ([]step, error) {
	stops := "=.[,"
	if s.flag == flagLiteral {
		stops = "=.["
	}
	var path []step
	for stop := byte('.'); stop != '='; {
		if len(path) >= s.limits.Depth {
			return nil, limit.Exceeded("the depth of a key", s.limits.Depth)
		}
		var text string
		switch stop {
		case '.':
			if text, stop = s.until(stops); text == "" {
				return nil, errors.New("a name in the key is empty")
			}
			path = append(path, step{key: text, index: -1})
		case '[':
			index, err := s.index()
			if err != nil {
				return nil, err
			}
			if text, stop = s.until(stops); text != "" {
				return nil, errors.New(`"]" must be followed by ".", "[" or "="`)
			}
			path = append(path, step{index: index})
		default:
			return nil, errors.New("the key has no value; write key=value")
		}
	}
	return path, nil
}

func (s *scanner) index() (int, error) {
	text, stop := s.until("]=")
	index, err := strconv.Atoi(text)
	switch {
	case stop == ']' && index > s.limits.ListIndex:
		return 0, limit.Exceeded("a list index", s.limits.ListIndex)
	case stop != ']' || err != nil || index < 0:
		return 0, errors.New("a list index must be a whole number from 0, in brackets")
	}
	return index, nil
}

func (s *scanner) value() (any, error) {
	switch {
	case s.flag == flagLiteral:
		text := s.rest
		s.rest = ""
		return text, nil
	case s.flag == flagJSON:
		return s.jsonValue()
	case s.rest == "":
		return "", nil
	case s.rest[0] != '{':
		text, _ := s.until(",")
		return s.scalar(text)
	}
	s.rest = s.rest[1:]
	var list []any
	for {
		text, stop := s.until(",}")
		if stop == 0 {
			return nil, errors.New(`a list must end with "}"; write \{ for a brace in a value`)
		}
		item, err := s.scalar(text)
		if err != nil {
			return nil, err
		}
		if list = append(list, item); stop == '}' {
			s.rest = strings.TrimPrefix(s.rest, ",")
			return list, nil
		}
	}
}

func (s *scanner) jsonValue() (value any, err error) {
	if s.rest = strings.TrimLeftFunc(s.rest, unicode.IsSpace); s.rest != "" && s.rest[0] != ',' {
		var length int
		if value, length, err = decodeJSON(strings.NewReader(s.rest), yamltree.Floats); err != nil {
			return nil, err
		}
		s.rest = strings.TrimLeftFunc(s.rest[length:], unicode.IsSpace)
	}
	s.rest = strings.TrimPrefix(s.rest, ",")
	return value, s.limits.yaml().Check(value)
}

func (s *scanner) scalar(text string) (any, error) {
	switch {
	case s.flag == flagFile:
		data, err := s.readFile(text)
		return string(data), err
	case s.flag == flagString:
		return text, nil
	case strings.EqualFold(text, "null"):
		return nil, nil
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
		return len(text) == len("true"), nil
	}
	// A leading zero keeps digits such as 007 a string.
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && (text == "0" || text[0] != '0') {
		return n, nil
	}
	return text, nil
}
