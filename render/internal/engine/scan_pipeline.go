package engine

import (
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
)

// pipeline reads one that may declare up to so many variables, and stops before
// the delimiter or parenthesis that ends it.
func (s *scanner) pipeline(variables int) *parse.PipeNode {
	s.skipBlanks()
	pipe := s.pipes.new(parse.PipeNode{NodeType: parse.NodePipe, Pos: parse.Pos(s.at)})
	if s.peek(0) == '$' {
		s.declarations(pipe, variables)
	}
	first := len(s.commands)
	for more := true; more; more = s.accept("|") {
		cmd := s.command()
		switch cmd.Args[0].Type() {
		case parse.NodeBool, parse.NodeDot, parse.NodeNil, parse.NodeNumber, parse.NodeString:
			need(len(s.commands) == first) // nothing can be piped into these
		}
		s.commands = append(s.commands, cmd)
	}
	pipe.Cmds = s.cmdLists.pop(&s.commands, first)
	return pipe
}

func (s *scanner) declarations(pipe *parse.PipeNode, most int) {
	for start := s.at; ; s.skipBlanks() {
		pos := s.at
		need(s.accept("$") && len(pipe.Decl) < most)
		s.word()
		name := s.text[pos:s.at]
		s.skipBlanks()
		pipe.IsAssign = isBlank(s.text[s.at-1]) && s.accept("=")
		last := pipe.IsAssign || s.accept(":=")
		if !last && !s.accept(",") {
			need(len(pipe.Decl) == 0)
			s.at = start // it is an operand
			return
		}
		pipe.Decl = append(pipe.Decl, s.variables.new(parse.VariableNode{NodeType: parse.NodeVariable, Pos: parse.Pos(pos), Ident: s.split(name)}))
		if s.vars = append(s.vars, name); last {
			return
		}
	}
}

func (s *scanner) command() *parse.CommandNode {
	s.skipBlanks()
	cmd := s.cmds.new(parse.CommandNode{NodeType: parse.NodeCommand, Pos: parse.Pos(s.at)})
	first := len(s.nodes)
	for {
		operand := s.operand()
		s.nodes = append(s.nodes, operand)
		spaced := isBlank(s.peek(0))
		if s.skipBlanks(); s.peek(0) == '|' || s.peek(0) == ')' || s.atClose() {
			break
		}
		need(spaced)
	}
	cmd.Args = s.nodeLists.pop(&s.nodes, first)
	return cmd
}

func (s *scanner) operand() parse.Node {
	start, pos := s.at, parse.Pos(s.at)
	var node parse.Node
	switch c := s.peek(0); {
	case c == '.' && !isLetter(s.peek(1)):
		s.at++
		return s.dots.new(parse.DotNode{NodeType: parse.NodeDot, Pos: pos})
	case c == '.':
		return s.fields.new(parse.FieldNode{NodeType: parse.NodeField, Pos: pos, Ident: s.split(s.chain()[1:])})
	case c == '$':
		s.at++
		s.word()
		need(slices.Contains(s.vars, s.text[start:s.at]))
		s.chain()
		return s.variables.new(parse.VariableNode{NodeType: parse.NodeVariable, Pos: pos, Ident: s.split(s.text[start:s.at])})
	case c == '"' || c == '`':
		return s.quoted()
	case isDigit(c) || c == '-' && isDigit(s.peek(1)):
		return s.number()
	case c == '(':
		s.at++
		s.parens++
		need(s.parens < 100)
		node = s.pipeline(1)
		need(s.accept(")"))
		s.parens--
	default:
		switch word := s.word(); word {
		case "true", "false":
			return &parse.BoolNode{NodeType: parse.NodeBool, Pos: pos, True: word == "true"}
		case "nil":
			return &parse.NilNode{NodeType: parse.NodeNil, Pos: pos}
		default:
			need(s.funcs[word] != nil)
			node = s.identifiers.new(parse.IdentifierNode{NodeType: parse.NodeIdentifier, Pos: pos, Ident: word})
		}
	}
	if at := s.at; s.peek(0) == '.' {
		return &parse.ChainNode{NodeType: parse.NodeChain, Pos: parse.Pos(at), Node: node, Field: s.split(s.chain()[1:])}
	}
	return node
}

func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
func isLetter(c byte) bool { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c == '_' }

func (s *scanner) word() string {
	start, end := s.at, s.at
	for end < len(s.text) && (isLetter(s.text[end]) || isDigit(s.text[end])) {
		end++
	}
	s.at = end
	return s.text[start:end]
}

// chain reads fields such as ".a.b".
func (s *scanner) chain() string {
	start := s.at
	for s.accept(".") {
		need(isLetter(s.peek(0)))
		s.word()
	}
	return s.text[start:s.at]
}

func (s *scanner) split(dotted string) []string {
	names := s.names.take(strings.Count(dotted, ".") + 1)
	for i := range names {
		names[i], dotted, _ = strings.Cut(dotted, ".")
	}
	return names
}

func (s *scanner) quoted() *parse.StringNode {
	start, quote := s.at, s.peek(0)
	need(quote == '"' || quote == '`')
	for s.at++; s.peek(0) != quote; s.at++ {
		if need(s.at < len(s.text)); s.peek(0) == '\\' && quote == '"' {
			s.at++
		}
	}
	s.at++
	text, err := strconv.Unquote(s.text[start:s.at])
	need(err == nil)
	return s.quotes.new(parse.StringNode{NodeType: parse.NodeString, Pos: parse.Pos(start), Quoted: s.text[start:s.at], Text: text})
}

// number reads a small decimal integer itself, and has any other parsed alone.
func (s *scanner) number() parse.Node {
	start := s.at
	s.accept("-")
	for s.word(); s.accept("."); s.word() {
	}
	text := s.text[start:s.at]
	if i, err := strconv.ParseUint(text, 10, 32); err == nil && (text[0] != '0' || text == "0") {
		return &parse.NumberNode{NodeType: parse.NodeNumber, Pos: parse.Pos(start), Text: text,
			IsInt: true, Int64: int64(i), IsUint: true, Uint64: i, IsFloat: true, Float64: float64(i)}
	}
	trees, err := parse.Parse(topName, "{{"+text+"}}", "", "")
	need(err == nil)
	n, ok := trees[topName].Root.Nodes[0].(*parse.ActionNode).Pipe.Cmds[0].Args[0].(*parse.NumberNode)
	need(ok && n.Text == text)
	n.Pos = parse.Pos(start)
	return n
}
