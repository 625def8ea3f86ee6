package yamltree

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

// Extent is what a document comes to once its aliases are expanded.
type Extent struct {
	Nodes int64 // keys, values and items
	Bytes int64 // their text, and nodeCost for each
	Width int   // the most entries in one map
}

// checkMarks bounds a document that a library is about to parse, which takes
// some hundred bytes for each node and has no limit of its own. No entry or item
// can be written without one of these marks. Those within strings count too.
func (l Limits) checkMarks(doc []byte) error {
	if len(doc) <= l.Items {
		return nil
	}
	marks := 0
	for i, c := range doc {
		switch c {
		case ',', '[', '{', '?':
			marks++
		case ':', '-': // in UTF-16 a NUL follows, and some line breaks are beyond ASCII
			if i+1 == len(doc) || doc[i+1] <= ' ' || doc[i+1] > '~' {
				marks++
			}
		}
	}
	if marks > l.Items {
		return l.tooManyItems()
	}
	return nil
}

// mayHaveAliases reports whether some name follows both an "&" and, later, a "*".
func mayHaveAliases(doc []byte) bool {
	anchors := map[string]bool{}
	for rest := doc; len(anchors) < 1000; {
		at := bytes.IndexAny(rest, "&*\x00")
		if at < 0 {
			return false
		}
		sign, after := rest[at], rest[at+1:]
		rest = bytes.TrimLeftFunc(after, func(r rune) bool {
			return r == '_' || r == '-' || r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
		})
		switch name := after[:len(after)-len(rest)]; {
		case sign == 0, sign == '*' && anchors[string(name)]: // a NUL means UTF-16
			return true
		case sign == '&' && len(name) > 0:
			anchors[string(name)] = true
		}
	}
	return true
}

// Inspect measures the first document of doc without expanding its aliases, for
// a caller that is about to hand it to a library that does. It calls scalar, if
// set, with each scalar's text. The error is a *SyntaxError or a *limit.Error.
func (l Limits) Inspect(doc []byte, scalar func(text string)) (Extent, error) {
	l = l.withDefaults()
	if err := l.checkMarks(doc); err != nil {
		return Extent{}, err
	}
	var root yamlv3.Node
	if err := yamlv3.Unmarshal(doc, &root); err != nil {
		return Extent{}, l.parserError(doc, err)
	}
	in := inspector{limits: l, scalar: scalar, anchored: map[*yamlv3.Node]expansion{}}
	whole, err := in.expand(&root, 0)
	return whole.Extent, err
}

type expansion struct {
	Extent
	height int // levels of maps and lists
}

type inspector struct {
	limits   Limits
	scalar   func(string)
	anchored map[*yamlv3.Node]expansion // the nodes with an anchor that have ended
	added    int64                      // bytes that aliases stand for
}

func (in *inspector) expand(n *yamlv3.Node, depth int) (expansion, error) {
	e := expansion{Extent: Extent{Nodes: 1, Bytes: int64(nodeCost + len(n.Value))}}
	level := 0
	switch n.Kind {
	case yamlv3.AliasNode:
		var ended bool
		if e, ended = in.anchored[n.Alias]; !ended {
			return e, in.limits.tooDeep()
		}
		if in.added += e.Bytes; in.added > in.limits.AliasBytes {
			return e, limit.Exceeded(aliasBytes, in.limits.AliasBytes)
		}
	case yamlv3.ScalarNode:
		if in.scalar != nil {
			in.scalar(n.Value)
		}
	case yamlv3.MappingNode, yamlv3.SequenceNode:
		level, e.height = 1, 1
		if n.Kind == yamlv3.MappingNode {
			e.Width = len(n.Content) / 2
		}
	}
	if depth+e.height > in.limits.Depth {
		return e, in.limits.tooDeep()
	}
	for _, child := range n.Content {
		below, err := in.expand(child, depth+level)
		if err != nil {
			return e, err
		}
		e.Nodes, e.Bytes, e.height = e.Nodes+below.Nodes, e.Bytes+below.Bytes, max(e.height, level+below.height)
		e.Width = max(e.Width, below.Width)
	}
	if n.Anchor != "" {
		in.anchored[n] = e
	}
	return e, nil
}
