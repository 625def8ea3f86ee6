package yamltree

import (
	"bytes"
	"sort"

	yamlv3 "go.yaml.in/yaml/v3"
)

// The parser tells where a node starts. This file finds where it ends.

func (x *Index) span(f field, exact bool) Span {
	s := Span{Start: x.Start(f.value), Exact: exact}
	s.End = max(s.Start, x.end(f.value))
	s.KeyStart = s.Start
	if f.key != nil {
		s.KeyStart = min(s.Start, x.Start(f.key))
	}
	s.Line, s.EndLine = x.lineAt(s.KeyStart), x.lineAt(s.End)
	return s
}

// Root returns the document's top node.
func (x *Index) Root() *yamlv3.Node { return x.root }

// Start returns the byte offset of one of the document's nodes.
func (x *Index) Start(n *yamlv3.Node) int { return x.offset(n.Line, n.Column) }

// end returns the offset after a node.
func (x *Index) end(n *yamlv3.Node) int {
	pos := x.Start(n)
	if n.Kind == yamlv3.AliasNode {
		return min(len(x.doc), pos+1+len(n.Value))
	}
	if n.Kind == yamlv3.ScalarNode {
		return x.scalarEnd(n, pos)
	}
	if last := len(n.Content) - 1; last >= 0 {
		pos = x.end(n.Content[last])
	}
	if n.Style&yamlv3.FlowStyle != 0 {
		for ; pos < len(x.doc); pos++ {
			switch x.doc[pos] {
			case ']', '}':
				return pos + 1
			case '#':
				pos = x.lineEnd(pos) - 1
			}
		}
	}
	return pos
}

func (x *Index) lineEnd(pos int) int {
	if i := bytes.IndexAny(x.doc[pos:], "\r\n"); i >= 0 {
		return pos + i
	}
	return len(x.doc)
}

func (x *Index) scalarEnd(n *yamlv3.Node, pos int) int {
	doc := x.doc
	if n.Value == "" && n.Style&^yamlv3.TaggedStyle == 0 {
		return pos
	}
	for pos < len(doc) && (doc[pos] == '&' || doc[pos] == '!') { // an anchor or a tag
		for pos < len(doc) && !isSpace(doc[pos]) {
			pos++
		}
		for pos < len(doc) && isSpace(doc[pos]) {
			pos++
		}
	}
	switch {
	case n.Style&(yamlv3.SingleQuotedStyle|yamlv3.DoubleQuotedStyle) != 0:
		return quotedEnd(doc, pos)
	case n.Style&(yamlv3.LiteralStyle|yamlv3.FoldedStyle) != 0:
		pos = x.lineEnd(pos)
	}
	// Plain and block scalars hold their text verbatim, white space aside.
	for i := range len(n.Value) {
		if !isSpace(n.Value[i]) {
			pos += 1 + bytes.IndexByte(doc[pos:], n.Value[i])
		}
	}
	return pos
}

func quotedEnd(doc []byte, start int) int {
	for pos := start + 1; pos < len(doc); pos++ {
		switch c := doc[pos]; {
		case c == '\\' && doc[start] == '"':
			pos++
		case c != doc[start]:
		case c == '\'' && pos+1 < len(doc) && doc[pos+1] == c:
			pos++
		default:
			return pos + 1
		}
	}
	return len(doc)
}

// Outline returns count lines from line first on, cut down to their indentation
// and first key. A line that has no key or list item of its own is "".
func (x *Index) Outline(first, count int) []string {
	lines := make([]string, count)
	var walk func(parent *yamlv3.Node)
	walk = func(parent *yamlv3.Node) {
		// Of the nodes that start before the first line, only the last can reach it.
		from := sort.Search(len(parent.Content), func(i int) bool { return parent.Content[i].Line >= first })
		for i := max(from-1, 0); i < len(parent.Content); i++ {
			n := parent.Content[i]
			if at := n.Line - first; at >= 0 && at < count && lines[at] != "" && parent.Content[len(parent.Content)-1].Line == n.Line {
				walk(parent.Content[len(parent.Content)-1])
				return // the rest stand on a line that is done
			}
			if n.Line >= first+count {
				return
			}
			if at := n.Line - first; at >= 0 && lines[at] == "" {
				lines[at] = x.outlineLine(parent, i)
			}
			walk(n)
		}
	}
	walk(x.root)
	return lines
}

// outlineLine is the line for a collection's node i, if that node starts one.
func (x *Index) outlineLine(parent *yamlv3.Node, i int) string {
	n := parent.Content[i]
	isBlock := n.Kind != yamlv3.ScalarNode && n.Kind != yamlv3.AliasNode && n.Style&yamlv3.FlowStyle == 0
	if isBlock || n.Line > len(x.lines) || parent.Kind == yamlv3.MappingNode && i%2 == 1 {
		return ""
	}
	before := x.doc[x.offset(n.Line, 1):x.Start(n)]
	if len(bytes.TrimLeft(before, " -{")) > 0 {
		return ""
	}
	lead := string(before)
	switch {
	case parent.Kind != yamlv3.MappingNode:
		return lead + "…"
	case parent.Content[i+1].Line == n.Line:
		return lead + n.Value + ": …"
	}
	return lead + n.Value + ":"
}
