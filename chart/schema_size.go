package chart

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

// The compiler cannot be interrupted, so its input is bounded. Its time grows
// with the square of the number of subschemas, it keeps each one's whole path,
// and it writes out every number in full.
const (
	maxReferences     = 256
	maxSubschemas     = 60_000
	maxPathBytes      = 64 << 20
	maxNumberDigits   = 100
	maxExponentDigits = 3
)

// schemaSize adds up a schema and the documents that it refers to.
type schemaSize struct {
	subschemas, pathBytes int
	// anchors are the addresses of the subschemas with a $dynamicAnchor.
	anchors []string
}

// add measures a value of the document at address. length is that of its path.
func (s *schemaSize) add(value any, address string, path []string, length int) error {
	switch v := value.(type) {
	case json.Number:
		digits, exponent, _ := strings.Cut(strings.ToLower(string(v)), "e")
		if len(digits) > maxNumberDigits {
			return limit.Exceeded("the length of a number in a schema", maxNumberDigits)
		} else if len(strings.TrimLeft(exponent, "+-0")) > maxExponentDigits {
			return limit.Exceeded("the length of an exponent in a schema", maxExponentDigits)
		}
	case bool:
		return s.count(length)
	case []any:
		for i, item := range v {
			if err := s.add(item, address, append(path, strconv.Itoa(i)), length+8); err != nil {
				return err
			}
		}
	case map[string]any:
		if _, ok := v["$dynamicAnchor"].(string); ok {
			s.anchors = append(s.anchors, address+"#"+pointer(path))
		}
		for key, item := range v {
			if err := s.add(item, address, append(path, key), length+1+len(key)); err != nil {
				return err
			}
		}
		return s.count(length)
	}
	return nil
}

func (s *schemaSize) count(pathLength int) error {
	s.subschemas++
	s.pathBytes += pathLength
	if s.subschemas > maxSubschemas {
		return limit.Exceeded("the number of objects and booleans in a schema", maxSubschemas)
	} else if s.pathBytes > maxPathBytes {
		return limit.Exceeded("the length of all paths in a schema", maxPathBytes)
	}
	return nil
}

// pointer spells a path as the fragment of a $ref.
func pointer(path []string) string {
	var b strings.Builder
	for _, key := range path {
		b.WriteString("/" + url.PathEscape(strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")))
	}
	return b.String()
}
