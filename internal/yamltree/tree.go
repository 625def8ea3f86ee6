// Package yamltree converts between YAML text and trees of JSON types:
// map[string]any, []any, string, bool, float64, int64 and nil.
//
// Results are those of sigs.k8s.io/yaml, the YAML 1.1 dialect that Helm and
// Kubernetes read and write.
//
// The common subset of YAML is read directly, which saves over a third of a
// render's time. Anchors, tags and errors are left to that library's parser:
// charts see its messages in the result of fromYaml, and it alone defines which
// odd documents Helm accepts. Both ways keep to the same Limits.
package yamltree

import "github.com/fairlead-sdk/fairlead/internal/limit"

// Default limits, far above what real charts and manifests need.
const (
	DefaultDepth      = 500
	DefaultAliasBytes = 16 << 20
	DefaultTreeBytes  = 64 << 20
	DefaultItems      = 1 << 20
)

// What a map entry or list item, and a map itself, count towards a byte limit
// besides their text.
const (
	nodeCost = 16
	mapCost  = 64
)

// Limits bounds the trees that are decoded, checked and encoded. A zero field
// means its default.
type Limits struct {
	// Depth is how deep maps and lists may nest.
	Depth int
	// AliasBytes is how much aliases may add to a decoded document.
	AliasBytes int64
	// TreeBytes is the size of a tree to check or encode, in which a shared
	// part counts each time it appears.
	TreeBytes int64
	// Items is the number of map entries and list items in a decoded document.
	Items int
}

func (l Limits) withDefaults() Limits {
	if l.Depth <= 0 {
		l.Depth = DefaultDepth
	}
	if l.AliasBytes <= 0 {
		l.AliasBytes = DefaultAliasBytes
	}
	if l.TreeBytes <= 0 {
		l.TreeBytes = DefaultTreeBytes
	}
	if l.Items <= 0 {
		l.Items = DefaultItems
	}
	return l
}

// What the limits count, as a limit.Error names it.
const (
	nesting    = "the depth of a value (does it contain itself?)"
	aliasBytes = "what YAML aliases add to a document, in bytes,"
	// aliasShare is the parser's own limit, which is lower in a huge document.
	aliasShare = "the percentage of a document that comes from YAML aliases"
	treeBytes  = "the size of a value, in bytes,"
	// Items is what Limits.Items counts.
	Items = "the number of items in a document"
)

func (l Limits) tooDeep() error      { return limit.Exceeded(nesting, l.Depth) }
func (l Limits) tooLarge() error     { return limit.Exceeded(treeBytes, l.TreeBytes) }
func (l Limits) tooManyItems() error { return limit.Exceeded(Items, l.Items) }

// Copy returns a deep copy of the maps and lists of an acyclic tree.
func Copy(tree any) any {
	switch t := tree.(type) {
	case map[string]any:
		if t == nil {
			return t
		}
		return CopyMap(t)
	case []any:
		if len(t) == 0 {
			return t[:0:0]
		}
		out := make([]any, len(t))
		for i, v := range t {
			out[i] = Copy(v)
		}
		return out
	}
	return tree
}

// CopyMap is Copy for a map. The result is never nil.
func CopyMap(tree map[string]any) map[string]any {
	out := make(map[string]any, len(tree))
	for k, v := range tree {
		out[k] = Copy(v)
	}
	return out
}

// Check returns a *limit.Error if a tree, or any other Go value, is cyclic, too
// deep or too large.
func (l Limits) Check(tree any) error {
	_, err := l.Size(tree)
	return err
}

// Size is Check that also returns what the tree counts towards TreeBytes.
func (l Limits) Size(tree any) (int64, error) {
	l = l.withDefaults()
	b := budget{limits: l, left: l.TreeBytes}
	err := b.measure(tree, 0)
	return l.TreeBytes - b.left, err
}
