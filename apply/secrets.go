package apply

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// LastAppliedAnnotation holds the object as kubectl or the LastApplied method
// last applied it.
const LastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"

const (
	hiddenValue = "(hidden)"
	// distinctive is the length from which a secret is hidden even inside a word.
	// Hiding each "a" or "1" would leave nothing to read.
	distinctive = 6
)

// secrets holds every spelling of some Secrets' values, the longest first.
type secrets []string

// secretsOf collects the values of those objects that are Secrets.
func secretsOf(objects ...*unstructured.Unstructured) secrets {
	var found secrets
	for _, object := range objects {
		if !RefOf(object).isSecret() {
			continue
		}
		found.add(object.Object["data"])
		found.add(object.Object["stringData"])
		if text := nested.Text(object.Object, "metadata", "annotations", LastAppliedAnnotation); text != "" {
			found.spell(text)
			applied, _ := decodeTree([]byte(text))
			found.add(applied["data"])
			found.add(applied["stringData"])
		}
	}
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(found)
}

func (s *secrets) add(value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for _, item := range value {
			s.add(item)
		}
	case []any:
		for _, item := range value {
			s.add(item)
		}
	case string:
		s.spell(value)
		s.spell(base64.StdEncoding.EncodeToString([]byte(value)))
		if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
			s.spell(string(decoded))
		}
	case int64:
		s.spell(strconv.FormatInt(value, 10))
		s.spell(fmt.Sprint(float64(value)))
	case float64:
		s.spell(strconv.FormatFloat(value, 'f', -1, 64))
		s.spell(fmt.Sprint(value))
	default:
		s.spell(fmt.Sprint(value))
	}
}

// spell adds a text as it is, and as Go, JSON, and Go around JSON would quote it.
func (s *secrets) spell(text string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	inner := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	encoded, _ := json.Marshal(text)
	inJSON := inner(string(encoded))
	*s = append(*s, text, strings.TrimSpace(text), inner(strconv.Quote(text)), inJSON, inner(strconv.Quote(inJSON)))
}

// scrub returns text without the secrets.
func (s secrets) scrub(text string) string {
	var covered []bool
	for _, secret := range s {
		for from := 0; ; {
			i := strings.Index(text[from:], secret)
			if i < 0 {
				break
			}
			start, end := from+i, from+i+len(secret)
			from = start + 1
			if len(secret) < distinctive && insideWord(text, start, end) {
				continue
			}
			if covered == nil {
				covered = make([]bool, len(text))
			}
			for j := start; j < end; j++ {
				covered[j] = true
			}
			from = end
		}
	}
	if covered == nil {
		return text
	}
	var out strings.Builder
	for i, hidden := range covered {
		switch {
		case !hidden:
			out.WriteByte(text[i])
		case i == 0 || !covered[i-1]:
			out.WriteString(hiddenValue)
		}
	}
	return out.String()
}

func (s secrets) scrubAll(texts []string) []string {
	var clean []string
	for _, text := range texts {
		clean = append(clean, s.scrub(text))
	}
	return clean
}

func insideWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return unicode.IsLetter(before) || unicode.IsDigit(before) || unicode.IsLetter(after) || unicode.IsDigit(after)
}
