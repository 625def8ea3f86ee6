// Package jsonscan cuts a JSON object into its members without decoding them.
// A release record is mostly long strings that a run only passes on, and
// encoding/json would step through each of their bytes several times.
package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"iter"
)

var errMalformed = errors.New("malformed JSON object")

// Member is one key and value of an object. Its slices point into the input.
type Member struct {
	Key   string
	Value []byte // balanced in quotes and brackets, but not otherwise checked
	Text  []byte // key, colon and value, as written
}

// Members yields an object's members in order, or an error and then stops.
// It reads null as an empty object.
func Members(object []byte) iter.Seq2[Member, error] {
	return func(yield func(Member, error) bool) {
		object := bytes.TrimSpace(object)
		if string(object) == "null" {
			return
		}
		if len(object) < 2 || object[0] != '{' || object[len(object)-1] != '}' {
			yield(Member{}, errMalformed)
			return
		}
		rest := bytes.TrimSpace(object[1 : len(object)-1])
		for more := len(rest) > 0; more; {
			end := until(rest, ',')
			if end < 0 {
				yield(Member{}, errMalformed)
				return
			}
			m, err := member(bytes.TrimSpace(rest[:end]))
			if !yield(m, err) || err != nil {
				return
			}
			if more = end < len(rest); more {
				rest = rest[end+1:]
			}
		}
	}
}

// Find returns the value at a path of keys, or nil if there is none.
func Find(object []byte, path ...string) ([]byte, error) {
	if len(path) == 0 {
		return object, nil
	}
	for m, err := range Members(object) {
		if err != nil {
			return nil, err
		}
		if m.Key == path[0] {
			return Find(m.Value, path[1:]...)
		}
	}
	return nil, nil
}

func member(text []byte) (Member, error) {
	m := Member{Text: text}
	colon := until(text, ':')
	if colon <= 0 || colon >= len(text)-1 || text[0] != '"' || json.Unmarshal(text[:colon], &m.Key) != nil {
		return Member{}, errMalformed
	}
	m.Value = bytes.TrimSpace(text[colon+1:])
	return m, nil
}

// until returns the index of the first stop outside strings and brackets,
// len(text) if there is none, and -1 if text is unbalanced.
func until(text []byte, stop byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			if i = closingQuote(text, i); i < 0 {
				return -1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return -1
			}
		case stop:
			if depth == 0 {
				return i
			}
		}
	}
	if depth > 0 {
		return -1
	}
	return len(text)
}

func closingQuote(text []byte, open int) int {
	for i := open; ; {
		n := bytes.IndexByte(text[i+1:], '"')
		if n < 0 {
			return -1
		}
		i += n + 1
		slashes := 0
		for text[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i
		}
	}
}
