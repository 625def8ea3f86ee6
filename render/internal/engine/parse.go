package engine

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
)

// The parser recurses once per nested block, and takes some hundred bytes for
// each word. Neither a stack overflow nor a lack of memory can be recovered from.
const (
	maxActions = 200_000
	maxCode    = 4 << 20 // bytes within actions, apart from strings and comments
)

// topName names the tree of a text's top level. No define can spell it by
// accident, and parse errors start with it.
const topName = "\x00"

// Parsed is the syntax of one text. Files of equal content share one.
type Parsed struct {
	text    string
	top     *parse.ListNode
	defines map[string]*parse.ListNode
}

// Template is a file's top level, or one of its definitions.
type Template struct {
	name   string
	file   string // empty for an argument of tpl
	parsed *Parsed
	root   *parse.ListNode
	source *shadow // in a traced run, where the argument of tpl came from
}

// Parse parses the text of the named file. Its error is an [*Error].
func (e *Engine) Parse(file, text string) (*Parsed, error) {
	var limit *LimitError
	if len(text) > 4*maxActions && strings.Count(text, "{{") > maxActions {
		limit = &LimitError{What: "the number of actions in one template", Max: maxActions}
	} else if len(text) > maxCode && codeSize(text) > maxCode {
		limit = &LimitError{What: "the size of the actions in one template, in bytes,", Max: maxCode}
	}
	if limit != nil {
		return nil, &Error{Message: limit.Error(), Cause: limit, Frames: []Frame{{File: file, Text: text, Line: 1}}}
	}
	if p := scan(text, e.names); p != nil {
		return p, nil
	}
	return e.parseInFull(file, text)
}

func (e *Engine) parseInFull(file, text string) (*Parsed, error) {
	trees, err := parse.Parse(topName, text, "", "", e.names)
	if err != nil {
		return nil, syntaxError(file, text, err)
	}
	p := &Parsed{text: text, top: trees[topName].Root, defines: map[string]*parse.ListNode{}}
	for name, tree := range trees {
		if name != topName {
			p.defines[name] = tree.Root
		}
	}
	return p, nil
}

// codeSize counts the bytes within actions. A string or comment counts as one.
func codeSize(text string) int {
	size, inAction := 0, false
	for text != "" {
		switch c := text[0]; {
		case !inAction:
			_, text, inAction = strings.Cut(text, "{{")
		case strings.HasPrefix(text, "}}"):
			inAction = false
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case c == '"' || c == '\'' || c == '`':
			end := 1
			for ; end < len(text) && text[end] != c; end++ {
				if text[end] == '\\' && c != '`' {
					end++
				}
			}
			text = text[min(end+1, len(text)):]
		default:
			text = text[1:]
		}
		size++
	}
	return size
}

func syntaxError(file, text string, err error) *Error {
	message, line := err.Error(), 1
	if m := regexp.MustCompile(`(?s)^template: \x00:(\d+): (.*)`).FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		message = strings.ReplaceAll(m[2], topName+":", "line ")
	}
	return &Error{Message: message, Echoes: file == "", Frames: []Frame{{File: file, Text: text, Line: line}}}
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
