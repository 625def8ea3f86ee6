package redact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Secrets returns the Secrets that an object is or, being a List, holds.
func Secrets(object map[string]any) []map[string]any {
	kind := nested.Text(object, "kind")
	switch {
	case kind == "Secret" && !strings.Contains(nested.Text(object, "apiVersion"), "/"):
		return []map[string]any{object}
	case kind == "SecretList":
		return nested.Maps(object, "items")
	case !strings.HasSuffix(kind, "List"):
		return nil
	}
	var found []map[string]any
	for _, item := range nested.Maps(object, "items") {
		found = append(found, Secrets(item)...)
	}
	return found
}

// Values returns what a Secret holds, decoded, whatever shape its data has.
func Values(secret map[string]any) []string {
	values := Scalars(secret["stringData"])
	for _, text := range Scalars(secret["data"]) {
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err == nil {
			values = append(values, string(decoded))
		}
		// The chart may have forgotten to encode it.
		if err != nil || base64.StdEncoding.EncodeToString(decoded) != text {
			values = append(values, text)
		}
	}
	var applied map[string]any
	if json.Unmarshal([]byte(nested.Text(secret, "metadata", "annotations", lastApplied)), &applied) == nil {
		values = append(values, Values(applied)...)
	}
	return values
}

// Scalars returns the texts of a tree's leaves. A number comes in each notation.
func Scalars(tree any) []string {
	var texts []string
	switch v := tree.(type) {
	case nil:
	case map[string]any:
		for _, item := range v {
			texts = append(texts, Scalars(item)...)
		}
	case []any:
		for _, item := range v {
			texts = append(texts, Scalars(item)...)
		}
	case string:
		return []string{v}
	case int64:
		return []string{strconv.FormatInt(v, 10), fmt.Sprint(float64(v))}
	case float64:
		return []string{strconv.FormatFloat(v, 'f', -1, 64), fmt.Sprint(v)}
	default:
		return []string{fmt.Sprint(v)}
	}
	return texts
}

var secretPatterns = sync.OnceValue(func() (p struct{ kind, data *regexp.Regexp }) {
	p.kind = regexp.MustCompile(`\bkind["']?\s*:\s*["']?Secret(List)?\b`)
	p.data = regexp.MustCompile(`\b(data|stringData)["']?\s*:|^["']?kind["']?\s*:\s*["']?Secret|\nkind\s*:\s*["']?Secret`)
	return p
})

// MayHoldSecret reports whether a document or template may hold a Secret's data,
// as opposed to a reference to a Secret. It needs no valid YAML.
func MayHoldSecret(text string) bool {
	if strings.Contains(text, "stringData:") {
		return true
	}
	for at := 0; ; {
		i := strings.Index(text[at:], "Secret")
		if i < 0 {
			return false
		}
		at += i + len("Secret")
		// Most documents that use the word are no Secrets, and some are large.
		near := text[max(at-64, 0):min(at+5, len(text))]
		if strings.Contains(near, "kind") && secretPatterns().kind.MatchString(near) {
			return secretPatterns().data.MatchString(text)
		}
	}
}
