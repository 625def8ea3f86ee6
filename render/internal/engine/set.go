package engine

import (
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
)

// Template is a file's top level, or one of its definitions.
type Template struct {
	name   string
	file   string // empty for an argument of tpl
	parsed *Parsed
	root   *parse.ListNode
	source *shadow // in a traced run, where the argument of tpl came from
}

// Set is the one namespace that all templates of a chart and its subcharts
// share. Once filled, it is safe for concurrent runs.
type Set struct {
	templates map[string]*Template
	replaced  []*Template
}

// Add adds a file and its definitions, which replace earlier ones unless they
// are empty.
func (s *Set) Add(file string, p *Parsed) {
	if s.templates == nil {
		s.templates = map[string]*Template{}
	}
	s.templates[file] = &Template{name: file, file: file, parsed: p, root: p.top}
	for name, root := range p.defines {
		if old := s.templates[name]; old != nil {
			if parse.IsEmptyTree(root) {
				continue
			}
			s.replaced = append(s.replaced, old)
		}
		s.templates[name] = &Template{name: name, file: file, parsed: p, root: root}
	}
}

// Override says that the definition in one file hides a different one.
type Override struct {
	Name, Winner, Loser string
}

// Overrides returns them sorted by name.
func (s *Set) Overrides() []Override {
	var overrides []Override
	for _, old := range s.replaced {
		now := s.templates[old.name]
		if now.root != old.root && !parse.IsEmptyTree(old.root) && canonical(now.root) != canonical(old.root) {
			overrides = append(overrides, Override{old.name, now.file, old.file})
		}
	}
	slices.SortStableFunc(overrides, func(a, b Override) int { return strings.Compare(a.Name, b.Name) })
	return overrides
}

// canonical spells a node without comments or optional white space.
func canonical(node parse.Node) string {
	var b strings.Builder
	spell(&b, node)
	return b.String()
}

func spell(b *strings.Builder, node parse.Node) {
	branch := func(keyword string, n *parse.BranchNode) {
		b.WriteString("{{" + keyword + " " + n.Pipe.String() + "}}")
		if spell(b, n.List); n.ElseList != nil {
			b.WriteString("{{else}}")
			spell(b, n.ElseList)
		}
		b.WriteString("{{end}}")
	}
	switch n := node.(type) {
	case *parse.ListNode:
		for _, child := range n.Nodes {
			spell(b, child)
		}
	case *parse.TextNode:
		b.Write(n.Text)
	case *parse.ActionNode:
		b.WriteString("{{" + n.Pipe.String() + "}}")
	case *parse.IfNode:
		branch("if", &n.BranchNode)
	case *parse.WithNode:
		branch("with", &n.BranchNode)
	case *parse.RangeNode:
		branch("range", &n.BranchNode)
	case *parse.BreakNode:
		b.WriteString("{{break}}")
	case *parse.ContinueNode:
		b.WriteString("{{continue}}")
	case *parse.TemplateNode:
		if b.WriteString("{{template " + strconv.Quote(n.Name)); n.Pipe != nil {
			b.WriteString(" " + n.Pipe.String())
		}
		b.WriteString("}}")
	default:
		b.WriteString(n.String())
	}
}

// Frame is a position in a template.
type Frame struct {
	// File is empty for a text given to tpl.
	File string
	// Define is the name of the enclosing definition, if there is one.
	Define string
	// Text is the whole text of the file.
	Text string
	Line int
}

func (t *Template) frame(pos parse.Pos) Frame {
	text := t.parsed.text
	f := Frame{File: t.file, Text: text, Line: 1 + strings.Count(text[:min(int(pos), len(text))], "\n")}
	if t.name != t.file {
		f.Define = t.name
	}
	return f
}
