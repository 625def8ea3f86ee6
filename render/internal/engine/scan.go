package engine

import (
	"strings"
	"text/template/parse"
	"unsafe"
)

// scanner builds the trees that text/template/parse builds, several times
// faster: it has no token stream, allocates nodes in batches and copies no
// text. It knows the usual forms only. At anything else, and at any error, it
// gives up and leaves the text to that package.
//
// The nodes belong to no parse.Tree, so only pipelines may be printed.
type scanner struct {
	text  string
	at    int
	funcs map[string]any

	vars    []string // in scope
	loops   int      // enclosing ranges
	parens  int
	defines map[string]*parse.ListNode

	// Stacks on which the parts of unfinished nodes wait.
	nodes    []parse.Node
	commands []*parse.CommandNode

	batches
}

type batches struct {
	lists       batch[parse.ListNode]
	texts       batch[parse.TextNode]
	actions     batch[parse.ActionNode]
	ifs         batch[parse.IfNode]
	pipes       batch[parse.PipeNode]
	cmds        batch[parse.CommandNode]
	fields      batch[parse.FieldNode]
	variables   batch[parse.VariableNode]
	identifiers batch[parse.IdentifierNode]
	quotes      batch[parse.StringNode]
	dots        batch[parse.DotNode]
	nodeLists   batch[parse.Node]
	cmdLists    batch[*parse.CommandNode]
	names       batch[string]
}

// batch hands out values from arrays that grow with use.
type batch[T any] struct {
	free []T
	size int
}

func (b *batch[T]) take(n int) []T {
	if len(b.free) < n {
		b.size = min(b.size+b.size/2+4, 128)
		b.free = make([]T, max(n, b.size))
	}
	taken := b.free[:n:n]
	b.free = b.free[n:]
	return taken
}

func (b *batch[T]) new(v T) *T {
	p := &b.take(1)[0]
	*p = v
	return p
}

// pop moves the top of a stack, from first on, into the batch.
func (b *batch[T]) pop(stack *[]T, first int) []T {
	taken := b.take(len(*stack) - first)
	copy(taken, (*stack)[first:])
	*stack = (*stack)[:first]
	return taken
}

type unusual struct{}

// need gives up unless ok.
func need(ok bool) {
	if !ok {
		panic(unusual{})
	}
}

// scan returns nil if it gave up.
func scan(text string, funcs map[string]any) (p *Parsed) {
	defer func() {
		if cause := recover(); cause != nil && cause != (unusual{}) {
			panic(cause)
		}
	}()
	s := &scanner{text: text, funcs: funcs, vars: []string{"$"}, defines: map[string]*parse.ListNode{}}
	top, closer := s.list(true)
	need(closer == "")
	return &Parsed{text: text, top: top, defines: s.defines}
}

const blanks = " \t\r\n"

func isBlank(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

// peek returns 0 at the end of the text.
func (s *scanner) peek(ahead int) byte {
	if s.at+ahead < len(s.text) {
		return s.text[s.at+ahead]
	}
	return 0
}

func (s *scanner) accept(prefix string) bool {
	found := strings.HasPrefix(s.text[s.at:], prefix)
	if found {
		s.at += len(prefix)
	}
	return found
}

func (s *scanner) skipBlanks() {
	for isBlank(s.peek(0)) {
		s.at++
	}
}

// list reads up to the end of the text, an end action or the word "else", and
// returns that word.
func (s *scanner) list(topLevel bool) (list *parse.ListNode, closer string) {
	list = s.lists.new(parse.ListNode{NodeType: parse.NodeList, Pos: parse.Pos(s.at)})
	first := len(s.nodes)
	for closer == "" && s.open() {
		if s.accept("/*") {
			length := strings.Index(s.text[s.at:], "*/")
			need(length >= 0)
			s.at += length + len("*/")
			need(s.peek(0) == '}' || s.peek(1) == '-')
			s.close()
			continue
		}
		s.skipBlanks()
		switch word := s.keyword(); word {
		case "end":
			s.close()
			closer = word
		case "else":
			closer = word
		case "define":
			need(topLevel)
			s.define()
		default:
			node := s.action(word)
			s.nodes = append(s.nodes, node)
		}
	}
	list.Nodes = s.nodeLists.pop(&s.nodes, first)
	return list, closer
}

// open reads text and the delimiter after it, and reports whether there is one.
func (s *scanner) open() bool {
	start := s.at
	text, _, found := strings.Cut(s.text[start:], "{{")
	if s.at += len(text); found {
		if s.at += len("{{"); s.peek(0) == '-' && isBlank(s.peek(1)) {
			s.at += len("- ")
			text = strings.TrimRight(text, blanks)
		}
	}
	if text != "" {
		shared := unsafe.Slice(unsafe.StringData(text), len(text)) // it is only read
		s.nodes = append(s.nodes, s.texts.new(parse.TextNode{NodeType: parse.NodeText, Pos: parse.Pos(start), Text: shared}))
	}
	return found
}

func (s *scanner) atClose() bool {
	c := s.peek(0)
	return c == '}' || c == '-' && s.peek(1) == '}'
}

func (s *scanner) close() {
	if s.skipBlanks(); s.accept("-}}") {
		need(isBlank(s.text[s.at-len(" -}}")]))
		s.skipBlanks()
	} else {
		need(s.accept("}}"))
	}
}

// keyword reads a word that starts a statement, if one comes next.
func (s *scanner) keyword() string {
	start := s.at
	switch word := s.word(); word {
	case "if", "else", "end", "range", "with", "define", "template", "break", "continue":
		need((isBlank(s.peek(0)) || s.peek(0) == '}' || s.peek(0) == '(') && s.funcs[word] == nil)
		return word
	}
	s.at = start
	return ""
}

func (s *scanner) define() {
	s.skipBlanks()
	name := s.quoted().Text
	s.close()
	need(s.defines[name] == nil && name != topName)
	outer := s.vars
	s.vars = []string{"$"}
	body, closer := s.list(false)
	need(closer == "end")
	s.defines[name], s.vars = body, outer
}

func (s *scanner) action(keyword string) parse.Node {
	s.skipBlanks()
	pos := parse.Pos(s.at)
	switch keyword {
	case "if":
		return s.ifs.new(parse.IfNode{BranchNode: s.branch(parse.NodeIf, keyword)})
	case "with":
		return &parse.WithNode{BranchNode: s.branch(parse.NodeWith, keyword)}
	case "range":
		return &parse.RangeNode{BranchNode: s.branch(parse.NodeRange, keyword)}
	case "break", "continue":
		need(s.loops > 0)
		if s.close(); keyword == "break" {
			return &parse.BreakNode{NodeType: parse.NodeBreak, Pos: pos}
		}
		return &parse.ContinueNode{NodeType: parse.NodeContinue, Pos: pos}
	case "template":
		n := &parse.TemplateNode{NodeType: parse.NodeTemplate, Pos: pos, Name: s.quoted().Text}
		if s.skipBlanks(); !s.atClose() {
			n.Pipe = s.pipeline(1)
		}
		s.close()
		return n
	}
	n := s.actions.new(parse.ActionNode{NodeType: parse.NodeAction, Pos: pos, Pipe: s.pipeline(1)})
	s.close()
	return n
}

func (s *scanner) branch(kind parse.NodeType, keyword string) parse.BranchNode {
	scope, loop := len(s.vars), 0
	if kind == parse.NodeRange {
		loop = 1
	}
	n := parse.BranchNode{NodeType: kind, Pos: parse.Pos(s.at)}
	n.Pipe = s.pipeline(1 + loop)
	s.close()
	var closer string
	s.loops += loop
	n.List, closer = s.list(false)
	s.loops -= loop
	if closer == "else" {
		s.skipBlanks()
		if chained := s.keyword(); chained != "" { // "else if" and "else with" share our end
			need(chained == keyword && loop == 0)
			n.ElseList = &parse.ListNode{NodeType: parse.NodeList, Pos: parse.Pos(s.at), Nodes: []parse.Node{s.action(chained)}}
			closer = "end"
		} else {
			s.close()
			n.ElseList, closer = s.list(false)
		}
	}
	need(closer == "end")
	s.vars = s.vars[:scope]
	return n
}
