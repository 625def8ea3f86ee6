package yamltree

import (
	"bytes"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
)

// The parser gives the line and column at which a node starts. This file finds
// the byte offsets, and where a node ends.

func lineStarts(doc []byte) []int {
	starts := []int{len(doc) - len(bytes.TrimPrefix(doc, []byte("\ufeff")))}
	for i, r := range string(doc) {
		switch r {
		case '\r':
			if !bytes.HasPrefix(doc[i+1:], []byte("\n")) {
				starts = append(starts, i+1)
			}
		case '\n', '\u0085', '\u2028', '\u2029':
			starts = append(starts, i+utf8.RuneLen(r))
		}
	}
	return starts
}

func (x *Index) span(f field, exact bool) Span {
	s := Span{Start: x.start(f.value), Exact: exact}
	s.End = max(s.Start, x.end(f.value))
	s.KeyStart = s.Start
	if f.key != nil {
		s.KeyStart = min(s.Start, x.start(f.key))
	}
	s.Line = 1 + bytes.Count(x.doc[:s.KeyStart], []byte("\n"))
	s.EndLine = s.Line + bytes.Count(x.doc[s.KeyStart:s.End], []byte("\n"))
	return s
}

func (x *Index) start(n *yamlv3.Node) int {
	if n.Line < 1 || n.Line > len(x.lines) {
		return len(x.doc)
	}
	pos := x.lines[n.Line-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRune(x.doc[pos:])
		pos += size
	}
	return pos
}

// end returns the offset after a node.
func (x *Index) end(n *yamlv3.Node) int {
	pos := x.start(n)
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
		for i, n := range parent.Content {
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
	lead := string(x.doc[x.lines[n.Line-1]:x.start(n)])
	switch {
	case !onlyOf(lead, " -{"):
		return ""
	case parent.Kind != yamlv3.MappingNode:
		return lead + "…"
	case parent.Content[i+1].Line == n.Line:
		return lead + n.Value + ": …"
	}
	return lead + n.Value + ":"
}
