// Package yamltree converts between YAML text and trees of JSON types:
// map[string]any, []any, string, bool, float64, int64 and nil.
//
// Results are those of sigs.k8s.io/yaml, the YAML 1.1 dialect that Helm and
// Kubernetes read and write. The common subset of YAML takes a direct path,
// and everything else goes through that library's parser and emitter.
package yamltree

import "fmt"

// Default limits, far above what real charts and manifests need.
const (
	DefaultDepth      = 500
	DefaultAliasBytes = 16 << 20
	DefaultTreeBytes  = 64 << 20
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
	return l
}

// Names of the limits, as LimitError gives them.
const (
	LimitDepth   = "nesting depth"
	LimitAliases = "bytes added by YAML aliases"
	// LimitAliasShare is the parser's own, and is lower in a huge document.
	LimitAliasShare = "percent of a document that comes from YAML aliases"
	LimitSize       = "bytes in one value"
)

// LimitError reports a document or tree beyond its Limits. A tree that
// contains itself exceeds the depth or the size.
type LimitError struct {
	Limit string // one of the names above
	Max   int64
}

func (e *LimitError) Error() string {
	if e.Limit == LimitDepth {
		return fmt.Sprintf("value is cyclic or nested more than %d deep", e.Max)
	}
	return fmt.Sprintf("over the limit of %d %s", e.Max, e.Limit)
}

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

// Check returns a *LimitError if a tree, or any other Go value, is cyclic, too
// deep or too large.
func (l Limits) Check(tree any) error {
	_, err := l.Size(tree)
	return err
}

// Size is Check that also returns what the tree counts towards TreeBytes.
func (l Limits) Size(tree any) (int64, error) {
	l = l.withDefaults()
	b := budget{depth: l.Depth, left: l.TreeBytes, spent: LimitError{LimitSize, l.TreeBytes}}
	err := b.measure(tree, 0)
	return l.TreeBytes - b.left, err
}
