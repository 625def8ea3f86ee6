package engine

import (
	"strconv"
	"strings"
	"text/template/parse"
	"unicode"
	"unicode/utf8"
)

// pipeline stops before the delimiter or parenthesis that ends it. context is
// the keyword before it, or else a word for errors.
func (p *parser) pipeline(context string) *parse.PipeNode {
	p.skipBlanks()
	pipe := p.pipes.new(parse.PipeNode{NodeType: parse.NodePipe, Pos: parse.Pos(p.at)})
	if p.peek(0) == '$' {
		p.declarations(pipe, context)
	}
	first := len(p.commands)
	for more := true; more && !p.atPipelineEnd(); more = p.accept("|") {
		cmd := p.command()
		switch cmd.Args[0].Type() {
		case parse.NodeBool, parse.NodeDot, parse.NodeNil, parse.NodeNumber, parse.NodeString:
			if stage := len(p.commands) - first + 1; stage > 1 {
				p.failf(int(cmd.Pos), "non executable command in pipeline stage %d", stage)
			}
		}
		p.commands = append(p.commands, cmd)
	}
	if len(p.commands) == first {
		p.failf(p.at, "missing value for %s", context)
	}
	pipe.Cmds = p.cmdLists.pop(&p.commands, first)
	return pipe
}

func (p *parser) atPipelineEnd() bool {
	p.skipBlanks()
	return p.peek(0) == ')' || p.atClose()
}

// declarations reads "$a :=", "$a =" and, in a range, "$a, $b :=".
func (p *parser) declarations(pipe *parse.PipeNode, context string) {
	for {
		start := p.at
		p.at++
		p.word()
		p.endWord()
		name := p.text[start:p.at]
		p.skipBlanks()
		pipe.IsAssign = p.accept("=")
		last := pipe.IsAssign || p.accept(":=")
		if !last && !p.accept(",") {
			p.at = start // it is an operand
			return
		}
		p.grow(nodeBytes)
		pipe.Decl = append(pipe.Decl, p.variables.new(parse.VariableNode{NodeType: parse.NodeVariable, Pos: parse.Pos(start), Ident: p.split(name)}))
		if p.inScope == nil {
			p.inScope = map[string]int{}
		}
		p.inScope[name]++
		p.vars = append(p.vars, name)
		if last {
			return
		}
		if context != "range" || len(pipe.Decl) > 1 {
			p.failf(start, "too many declarations in %s", context)
		}
		if p.skipBlanks(); p.peek(0) != '$' {
			p.failf(start, "range can only initialize variables")
		}
	}
}

func (p *parser) command() *parse.CommandNode {
	cmd := p.cmds.new(parse.CommandNode{NodeType: parse.NodeCommand, Pos: parse.Pos(p.at)})
	first := len(p.nodes)
	for {
		p.push(p.operand())
		spaced := isBlank(p.peek(0))
		if p.atPipelineEnd() || p.peek(0) == '|' {
			break
		} else if !spaced {
			p.unexpected("operand")
		}
	}
	cmd.Args = p.nodeLists.pop(&p.nodes, first)
	return cmd
}

func (p *parser) operand() parse.Node {
	start, pos := p.at, parse.Pos(p.at)
	var node parse.Node
	switch c := p.peek(0); {
	case isDigit(c), c == '-', c == '+', c == '\'', c == '.' && isDigit(p.peek(1)):
		return p.number()
	case c == '.':
		if names := p.chain(); names != "" {
			return p.fields.new(parse.FieldNode{NodeType: parse.NodeField, Pos: pos, Ident: p.split(names[1:])})
		}
		p.at++
		return p.dots.new(parse.DotNode{NodeType: parse.NodeDot, Pos: pos})
	case c == '$':
		p.at++
		if p.word() != "" && p.inScope[p.text[start:p.at]] == 0 {
			p.failf(start, "undefined variable %q", p.text[start:p.at])
		}
		p.chain()
		return p.variables.new(parse.VariableNode{NodeType: parse.NodeVariable, Pos: pos, Ident: p.split(p.text[start:p.at])})
	case c == '"' || c == '`':
		return p.quoted()
	case c == '(':
		p.at++
		p.descend()
		node = p.pipeline("parenthesized pipeline")
		if !p.accept(")") {
			p.failf(start, "unclosed left paren")
		}
		p.nesting--
	default:
		switch word := p.word(); {
		case word == "":
			p.unexpected("command")
		case word == "true", word == "false":
			return &parse.BoolNode{NodeType: parse.NodeBool, Pos: pos, True: word == "true"}
		case word == "nil":
			return &parse.NilNode{NodeType: parse.NodeNil, Pos: pos}
		case p.isKeyword(word):
			p.failf(start, "unexpected keyword %q in command", word)
		case p.funcs != nil && p.funcs[word] == nil:
			p.failf(start, "function %q not defined", word)
		default:
			node = p.identifiers.new(parse.IdentifierNode{NodeType: parse.NodeIdentifier, Pos: pos, Ident: word})
		}
	}
	at := p.at
	if names := p.chain(); names != "" {
		return &parse.ChainNode{NodeType: parse.NodeChain, Pos: parse.Pos(at), Node: node, Field: p.split(names[1:])}
	}
	return node
}

func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
func isLetter(c byte) bool { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c == '_' }

// word reads letters and digits.
func (p *parser) word() string {
	start, end := p.at, p.at
	for end < len(p.text) {
		if c := p.text[end]; isLetter(c) || isDigit(c) {
			end++
		} else if c < utf8.RuneSelf {
			break
		} else if r, size := utf8.DecodeRuneInString(p.text[end:]); unicode.IsLetter(r) || unicode.IsDigit(r) {
			end += size
		} else {
			break
		}
	}
	p.at = end
	return p.text[start:end]
}

// endWord fails unless what comes next may follow a word.
func (p *parser) endWord() {
	if c := p.peek(0); !isBlank(c) && strings.IndexByte(".,|:()", c) < 0 && !p.atClose() {
		p.unexpected("operand")
	}
}

// chain reads any fields, such as ".a.b".
func (p *parser) chain() string {
	start := p.at
	for p.peek(0) == '.' && !isDigit(p.peek(1)) {
		if p.at++; p.word() == "" {
			p.at--
			break
		}
	}
	if p.peek(0) == '-' && p.at > start && isLetter(p.peek(1)) {
		p.failf(p.at, "bad character U+002D '-' in a field's name; read such a key with index")
	}
	return p.text[start:p.at]
}

func (p *parser) split(dotted string) []string {
	count := strings.Count(dotted, ".") + 1
	p.grow(count * itemBytes)
	names := p.names.take(count)
	for i := range names {
		names[i], dotted, _ = strings.Cut(dotted, ".")
	}
	return names
}

// skipQuoted reads a string or a character constant, with its quotes.
func (p *parser) skipQuoted() string {
	start, quote := p.at, p.peek(0)
	for p.at++; p.peek(0) != quote; p.at++ {
		if p.at >= len(p.text) || p.peek(0) == '\n' && quote != '`' {
			p.failf(start, "unterminated quoted string")
		} else if p.peek(0) == '\\' && quote != '`' {
			p.at++
		}
	}
	p.at++
	return p.text[start:p.at]
}

func (p *parser) quoted() *parse.StringNode {
	start := p.at
	quoted := p.skipQuoted()
	text, err := strconv.Unquote(quoted)
	if err != nil {
		p.failf(start, "invalid syntax: a quoted string has an unknown escape")
	}
	return p.quotes.new(parse.StringNode{NodeType: parse.NodeString, Pos: parse.Pos(start), Quoted: quoted, Text: text})
}

// number reads a number or a character constant. What is no small decimal
// integer gets its value from text/template/parse.
func (p *parser) number() parse.Node {
	start := p.at
	if p.peek(0) == '\'' {
		p.skipQuoted()
	} else {
		for p.word(); p.accept(".") || p.accept("-") || p.accept("+"); {
			p.word()
		}
	}
	text := p.text[start:p.at]
	if i, err := strconv.ParseUint(text, 10, 32); err == nil && (text[0] != '0' || text == "0") {
		return &parse.NumberNode{NodeType: parse.NodeNumber, Pos: parse.Pos(start), Text: text,
			IsInt: true, Int64: int64(i), IsUint: true, Uint64: i, IsFloat: true, Float64: float64(i)}
	}
	p.grow(4 * nodeBytes) // the node keeps its tree
	if trees, err := parse.Parse("number", "{{"+text+"}}", "", ""); err == nil {
		if n, ok := trees["number"].Root.Nodes[0].(*parse.ActionNode).Pipe.Cmds[0].Args[0].(*parse.NumberNode); ok {
			n.Pos = parse.Pos(start)
			return n
		}
	}
	p.failf(start, "bad number syntax: %q", text)
	return nil
}
