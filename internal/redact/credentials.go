package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// CredentialsInValues returns the texts of a chart's values that say they are
// credentials: by their key, by the name beside them as in a container's env, as a
// flag such as --password=x, or as the password of a URL.
func CredentialsInValues(values map[string]any) []string {
	var c credentials
	c.visit("", values)
	return c.found
}

// CredentialsInObject is CredentialsInValues for an object, less its metadata and status.
func CredentialsInObject(object map[string]any) []string {
	c := credentials{inObject: true}
	for key, part := range object {
		if key != "metadata" && key != "status" && object["kind"] != "CustomResourceDefinition" {
			c.visit(key, part)
		}
	}
	return c.found
}

type credentials struct {
	inObject bool
	found    []string
}

func (c *credentials) visit(key string, tree any) {
	switch v := tree.(type) {
	case nil, bool:
	case map[string]any:
		name, _ := v["name"].(string)
		for key, item := range v {
			if key == "value" && name != "" {
				key = name
			} else if key == "secretKey" && c.inObject { // which names a key of a Secret
				continue
			}
			c.visit(key, item)
		}
	case []any:
		for _, item := range v {
			c.visit(key, item)
		}
	case string:
		c.addIfNamed(key, v)
		if name, value, isFlag := strings.Cut(v, "="); isFlag && !strings.ContainsAny(v, " \n") {
			c.addIfNamed(name, value)
		}
		if strings.Contains(v, "@") {
			for _, m := range userInfo().FindAllStringSubmatch(v, -1) {
				c.addIfNamed("password", m[1])
			}
		}
	default:
		if NamedLikeCredential(key) {
			c.found = append(c.found, Scalars(v)...)
		}
	}
}

var userInfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^/\s:@"']*:([^/\s"']+)@`) })

func (c *credentials) addIfNamed(key, text string) {
	if len(text) >= minLength && (NamedLikeCredential(key) || isGeneratedSecret(key, text)) && !isReference(text) {
		c.found = append(c.found, text)
	}
}

// isGeneratedSecret judges the keys that as often hold the name of a Secret. A
// Secret's checksum counts too, since a weak password can be guessed against it.
func isGeneratedSecret(key, text string) bool {
	ends := func(word string) bool { return strings.EqualFold(key[max(len(key)-len(word), 0):], word) }
	isChecksum := strings.HasPrefix(key, "checksum/") && strings.Contains(key, "secret")
	if !isChecksum && !ends("secret") && !ends("pass") && !ends("pwd") {
		return false
	}
	isName := strings.Contains(text, "-") && !strings.ContainsFunc(text, unicode.IsUpper)
	return !isName && slices.ContainsFunc(strings.FieldsFunc(text, func(r rune) bool { return !isAlphanumeric(r) }), looksGenerated)
}

// isReference reports whether text is a variable, a template or the path of a
// file, and so only says where a credential is.
func isReference(text string) bool {
	for _, marks := range [][2]string{{"$(", ")"}, {"${", "}"}, {"{{", "}}"}} {
		if strings.HasPrefix(text, marks[0]) && strings.HasSuffix(text, marks[1]) {
			return true
		}
	}
	if name, found := strings.CutPrefix(text, "$"); found {
		return strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
	}
	return text[0] == '/' && strings.Count(text, "/") > 1 && !strings.ContainsFunc(text, unicode.IsUpper)
}
