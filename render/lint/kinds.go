package lint

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"
)

//go:generate go run ./internal/gen kinds.txt

// The tables have a line for each kind and for each struct:
//
//	apiVersion/Kind TYPE INTRODUCED DEPRECATED REMOVED REPLACEMENT
//	group.version.Name field:TYPE...
//
// The numbers are minor versions of Kubernetes 1, or 0, and "-" is nothing. A
// TYPE is string, bool, int, amount (a number or a string), any, the name of a
// struct, []TYPE for a list, or {}TYPE for a map.
var (
	//go:embed kinds.txt
	generatedKinds string
	//go:embed more_kinds.txt
	moreKinds string
)

// tableMinor is the version of Kubernetes that the tables describe.
const tableMinor = 37

type builtinKind struct {
	shape                           string
	introduced, deprecated, removed int
	replacement                     string // apiVersion/Kind
}

type catalog struct {
	kinds   map[string]builtinKind       // by apiVersion/Kind
	groups  map[string]bool              // "" is the core group
	structs map[string]map[string]string // the types of each one's fields
}

var builtins = sync.OnceValue(func() *catalog {
	c := &catalog{map[string]builtinKind{}, map[string]bool{}, map[string]map[string]string{}}
	for line := range strings.Lines(generatedKinds + moreKinds) {
		words := strings.Fields(line)
		switch name := words[0]; {
		case name == "#":
		case strings.Contains(name, "/"):
			k := builtinKind{shape: words[1], replacement: strings.TrimPrefix(words[5], "-")}
			for i, minor := range []*int{&k.introduced, &k.deprecated, &k.removed} {
				*minor, _ = strconv.Atoi(words[2+i])
			}
			apiVersion, _ := splitKind(name)
			c.kinds[name], c.groups[groupOf(apiVersion)] = k, true
		default:
			c.structs[name] = make(map[string]string, len(words)-1)
			for _, word := range words[1:] {
				if field, shape, ok := strings.Cut(word, ":"); ok {
					c.structs[name][field] = shape
				}
			}
		}
	}
	return c
})

func splitKind(name string) (apiVersion, kind string) {
	at := strings.LastIndexByte(name, '/')
	return name[:at], name[at+1:]
}

func groupOf(apiVersion string) string {
	return apiVersion[:max(strings.IndexByte(apiVersion, '/'), 0)]
}

// successor follows a kind's replacements to the last one that 1.minor has.
func (c *catalog) successor(k builtinKind, minor int) string {
	best := k.replacement
	for next := c.kinds[best]; next.replacement != "" && c.kinds[next.replacement].introduced <= minor; next = c.kinds[best] {
		best = next.replacement
	}
	return best
}

// served returns .Capabilities.APIVersions of a cluster of 1.minor with default
// settings, which turn off alpha versions and the beta ones added since 1.24.
func (c *catalog) served(minor int) []string {
	var apis []string
	for name, k := range c.kinds {
		apiVersion, _ := splitKind(name)
		off := strings.Contains(apiVersion, "alpha") || isPrerelease(apiVersion) && k.introduced >= 24
		if !off && k.introduced <= minor && (k.removed == 0 || minor < k.removed) {
			apis = append(apis, apiVersion, name)
		}
	}
	slices.Sort(apis)
	return slices.Compact(apis)
}
