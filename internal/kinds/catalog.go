package kinds

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// internal/testing/peer/gen writes kinds.txt. The tables have a line for each kind and for each struct:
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

// CatalogMinor is the version of Kubernetes that the tables describe.
const CatalogMinor = 37

// Entry is a built-in kind at one API version.
type Entry struct {
	// Shape is its TYPE.
	Shape string
	// These are minor versions of Kubernetes 1, or 0.
	Introduced, Deprecated, Removed int
	// Replacement is an apiVersion/Kind, or empty.
	Replacement string
}

// Catalog holds every built-in kind with its fields. It is shared, and read-only.
type Catalog struct {
	Kinds   map[string]Entry             // by apiVersion/Kind
	Groups  map[string]bool              // "" is the core group
	Structs map[string]map[string]string // the types of each one's fields
}

var (
	catalogOnce sync.Once
	catalog     *Catalog
)

// Builtins returns the catalog. A program that never calls it does not link the tables.
func Builtins() *Catalog {
	catalogOnce.Do(func() { catalog = readCatalog() })
	return catalog
}

func readCatalog() *Catalog {
	c := &Catalog{map[string]Entry{}, map[string]bool{}, map[string]map[string]string{}}
	for line := range strings.Lines(generatedKinds + moreKinds) {
		words := strings.Fields(line)
		switch name := words[0]; {
		case name == "#":
		case strings.Contains(name, "/"):
			k := Entry{Shape: words[1], Replacement: strings.TrimPrefix(words[5], "-")}
			for i, minor := range []*int{&k.Introduced, &k.Deprecated, &k.Removed} {
				*minor, _ = strconv.Atoi(words[2+i])
			}
			apiVersion, _ := SplitName(name)
			c.Kinds[name], c.Groups[GroupOf(apiVersion)] = k, true
		default:
			c.Structs[name] = make(map[string]string, len(words)-1)
			for _, word := range words[1:] {
				if field, shape, ok := strings.Cut(word, ":"); ok {
					c.Structs[name][field] = shape
				}
			}
		}
	}
	return c
}

// SplitName splits an apiVersion/Kind.
func SplitName(name string) (apiVersion, kind string) {
	at := strings.LastIndexByte(name, '/')
	return name[:at], name[at+1:]
}

// GroupOf returns the group of an API version.
func GroupOf(apiVersion string) string {
	return apiVersion[:max(strings.IndexByte(apiVersion, '/'), 0)]
}

// IsPrerelease reports whether an API version is alpha or beta.
func IsPrerelease(apiVersion string) bool {
	return strings.Contains(apiVersion, "alpha") || strings.Contains(apiVersion, "beta")
}

// Successor follows a kind's replacements to the last one that 1.minor has.
func (c *Catalog) Successor(k Entry, minor int) string {
	best := k.Replacement
	for next := c.Kinds[best]; next.Replacement != "" && c.Kinds[next.Replacement].Introduced <= minor; next = c.Kinds[best] {
		best = next.Replacement
	}
	return best
}

// Served returns .Capabilities.APIVersions of a cluster of 1.minor with default
// settings, which turn off alpha versions and the beta ones added since 1.24.
func (c *Catalog) Served(minor int) []string {
	var apis []string
	for name, k := range c.Kinds {
		apiVersion, _ := SplitName(name)
		off := strings.Contains(apiVersion, "alpha") || IsPrerelease(apiVersion) && k.Introduced >= 24
		if !off && k.Introduced <= minor && (k.Removed == 0 || minor < k.Removed) {
			apis = append(apis, apiVersion, name)
		}
	}
	slices.Sort(apis)
	return slices.Compact(apis)
}
