package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"text/template/parse"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

const (
	// maxSyntax bounds the memory for the trees of all of a chart's files, and
	// for that of one text given to tpl. A word or statement takes nodeBytes.
	maxSyntax = 256 << 20
	nodeBytes = 128
	// reportEvery is how many bytes a parser takes before it adds them to the total.
	reportEvery = 64 << 10
)

// Parsed is the syntax of one text. Files of equal content share one.
type Parsed struct {
	text    string
	top     *parse.ListNode
	defines map[string]*parse.ListNode
	size    int // about the bytes in its trees
}

// Parse parses the text of the named file. Its error is an [*Error].
func (e *Engine) Parse(file, text string) (*Parsed, error) {
	return parseText(file, text, e.funcs, &e.syntax)
}

// Trees returns the top level and the definitions of a text, whatever functions
// it names. Its error is an [*Error].
func Trees(text string) ([]*parse.ListNode, error) {
	p, err := parseText("", text, nil, new(atomic.Int64))
	if err != nil {
		return nil, err
	}
	return append(slices.Collect(maps.Values(p.defines)), p.top), nil
}

// parser accepts the texts that text/template/parse accepts, and builds the same
// trees. It is several times faster, since it has no token stream, allocates
// nodes in batches and copies no text. It also bounds its memory and its stack.
//
// The nodes belong to no parse.Tree, so only pipelines may be printed.
type parser struct {
	file, text string
	at         int
	opened     int                  // where the present action starts
	funcs      map[string]*function // nil allows any

	vars    []string       // in scope, apart from "$"
	inScope map[string]int // how often each name is in vars
	loops   int            // enclosing ranges
	nesting int
	defines map[string]*parse.ListNode

	size, reported int
	total          *atomic.Int64

	// Stacks on which the parts of unfinished nodes wait.
	nodes    []parse.Node
	commands []*parse.CommandNode

	batches
}

func parseText(file, text string, funcs map[string]*function, total *atomic.Int64) (_ *Parsed, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			failure, ok := cause.(*Error)
			if !ok {
				panic(cause)
			}
			err = failure
		}
	}()
	p := &parser{file: file, text: text, funcs: funcs, defines: map[string]*parse.ListNode{}, total: total}
	top, closer := p.list()
	if closer != "" {
		p.failf(p.opened, "unexpected {{%s}}", closer)
	}
	total.Add(int64(p.size - p.reported))
	return &Parsed{text: text, top: top, defines: p.defines, size: p.size}, nil
}

func (p *parser) fail(at int, e *Error) {
	e.Frames = []Frame{{File: p.file, Text: p.text, Line: 1 + strings.Count(p.text[:at], "\n")}}
	panic(e)
}

func (p *parser) failf(at int, format string, args ...any) {
	p.fail(at, &Error{Message: fmt.Sprintf(format, args...), Echoes: p.file == ""})
}

func (p *parser) exceed(what string, most int) {
	err := limit.Exceeded(what, most)
	p.fail(p.at, &Error{Message: err.Error(), Cause: err})
}

// unexpected fails at the next character, which does not belong in context.
func (p *parser) unexpected(context string) {
	if !strings.Contains(p.text[p.at:], "}}") || strings.HasPrefix(p.text[p.at:], "{{") {
		p.failf(p.opened, "unclosed action")
	}
	c, _ := utf8.DecodeRuneInString(p.text[p.at:])
	if c > unicode.MaxASCII || !unicode.IsPrint(c) {
		p.failf(p.at, "unrecognized character in action: %#U", c)
	}
	p.failf(p.at, "unexpected %q in %s", string(c), context)
}

// grow counts bytes that the trees are about to take.
func (p *parser) grow(bytes int) {
	if p.size += bytes; p.size-p.reported >= reportEvery {
		if p.total.Add(int64(p.size-p.reported)) > maxSyntax {
			p.exceed("the memory for parsed templates, in bytes,", maxSyntax)
		}
		p.reported = p.size
	}
}

func (p *parser) push(node parse.Node) {
	p.grow(nodeBytes)
	p.nodes = append(p.nodes, node)
}

func (p *parser) descend() {
	if p.nesting++; p.nesting > maxNesting {
		p.exceed("the nesting of blocks and parentheses", maxNesting)
	}
}

const blanks = " \t\r\n"

func isBlank(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

// peek returns 0 at the end of the text.
func (p *parser) peek(ahead int) byte {
	if p.at+ahead < len(p.text) {
		return p.text[p.at+ahead]
	}
	return 0
}

func (p *parser) accept(prefix string) bool {
	found := strings.HasPrefix(p.text[p.at:], prefix)
	if found {
		p.at += len(prefix)
	}
	return found
}

func (p *parser) skipBlanks() {
	for isBlank(p.peek(0)) {
		p.at++
	}
}

// list reads up to the end of the text, an end action or the word "else", and
// returns that word.
func (p *parser) list() (list *parse.ListNode, closer string) {
	list = p.lists.new(parse.ListNode{NodeType: parse.NodeList, Pos: parse.Pos(p.at)})
	first := len(p.nodes)
	for closer == "" && p.open() {
		if p.accept("/*") {
			p.comment()
			continue
		}
		p.skipBlanks()
		switch word := p.keyword(); word {
		case "end":
			p.close(word)
			closer = word
		case "else":
			closer = word
		case "define":
			if p.nesting > 0 {
				p.failf(p.opened, "unexpected {{define}} within a block; an {{end}} may be missing before it")
			}
			name := p.templateName(word)
			p.close(word)
			p.define(word, name)
		default:
			p.push(p.action(word))
		}
	}
	list.Nodes = p.nodeLists.pop(&p.nodes, first)
	return list, closer
}

// open reads text and the delimiter after it, and reports whether there is one.
func (p *parser) open() bool {
	start := p.at
	text, _, found := strings.Cut(p.text[start:], "{{")
	if p.at += len(text); found {
		p.opened = p.at
		if p.at += len("{{"); p.peek(0) == '-' && isBlank(p.peek(1)) {
			p.at += len("- ")
			text = strings.TrimRight(text, blanks)
		}
	}
	if text != "" {
		shared := unsafe.Slice(unsafe.StringData(text), len(text)) // it is only read
		p.push(p.texts.new(parse.TextNode{NodeType: parse.NodeText, Pos: parse.Pos(start), Text: shared}))
	}
	return found
}

func (p *parser) comment() {
	length := strings.Index(p.text[p.at:], "*/")
	if length < 0 {
		p.failf(p.opened, "unclosed comment")
	}
	if p.at += length + len("*/"); isBlank(p.peek(0)) && p.peek(1) == '-' {
		p.at++
	}
	if !p.atClose() {
		p.failf(p.at, "comment ends before closing delimiter")
	}
	p.close("comment")
}

func (p *parser) atClose() bool {
	c := p.peek(0)
	return c == '}' && p.peek(1) == '}' || c == '-' && p.peek(1) == '}' && p.peek(2) == '}' && isBlank(p.text[p.at-1])
}

func (p *parser) close(context string) {
	if p.skipBlanks(); !p.atClose() {
		p.unexpected(context)
	}
	if !p.accept("}}") {
		p.at += len("-}}")
		p.skipBlanks()
	}
}

func (p *parser) isKeyword(word string) bool {
	switch word {
	case "if", "else", "end", "range", "with", "define", "block", "template":
		return true
	case "break", "continue":
		return p.funcs[word] == nil
	}
	return false
}

// keyword reads a word that starts a statement, if one comes next.
func (p *parser) keyword() string {
	start := p.at
	if word := p.word(); p.isKeyword(word) {
		p.endWord()
		return word
	}
	p.at = start
	return ""
}

func (p *parser) templateName(context string) string {
	if p.skipBlanks(); p.peek(0) != '"' && p.peek(0) != '`' {
		p.unexpected(context + ", which needs a name in quotes")
	}
	return p.quoted().Text
}

// define reads the body of a define or block. An empty one gives way to another.
func (p *parser) define(keyword, name string) {
	start, vars, inScope, loops := p.opened, p.vars, p.inScope, p.loops
	p.vars, p.inScope, p.loops = nil, nil, 0
	p.descend()
	p.grow(nodeBytes)
	body, closer := p.list()
	p.needEnd(keyword, start, closer)
	p.nesting--
	p.vars, p.inScope, p.loops = vars, inScope, loops
	if old := p.defines[name]; old == nil || parse.IsEmptyTree(old) {
		p.defines[name] = body
	} else if !parse.IsEmptyTree(body) {
		p.failf(start, "multiple definition of template %q", name)
	}
}

func (p *parser) needEnd(keyword string, start int, closer string) {
	switch closer {
	case "":
		p.failf(start, "unexpected EOF: this {{%s}} has no {{end}}", keyword)
	case "else":
		p.failf(p.opened, "unexpected {{else}}: the {{%s}} needs an {{end}}", keyword)
	}
}

func (p *parser) action(keyword string) parse.Node {
	p.skipBlanks()
	pos := parse.Pos(p.at)
	switch keyword {
	case "if":
		return p.ifs.new(parse.IfNode{BranchNode: p.branch(parse.NodeIf, keyword)})
	case "with":
		return &parse.WithNode{BranchNode: p.branch(parse.NodeWith, keyword)}
	case "range":
		return &parse.RangeNode{BranchNode: p.branch(parse.NodeRange, keyword)}
	case "break", "continue":
		if p.loops == 0 {
			p.failf(p.opened, "{{%s}} outside {{range}}", keyword)
		}
		if p.close(keyword); keyword == "break" {
			return &parse.BreakNode{NodeType: parse.NodeBreak, Pos: pos}
		}
		return &parse.ContinueNode{NodeType: parse.NodeContinue, Pos: pos}
	case "template", "block":
		n := &parse.TemplateNode{NodeType: parse.NodeTemplate, Pos: pos, Name: p.templateName(keyword)}
		if p.skipBlanks(); !p.atClose() || keyword == "block" {
			n.Pipe = p.pipeline(keyword)
		}
		if p.close(keyword); keyword == "block" {
			p.define(keyword, n.Name)
		}
		return n
	}
	n := p.actions.new(parse.ActionNode{NodeType: parse.NodeAction, Pos: pos, Pipe: p.pipeline("command")})
	p.close("command")
	return n
}

func (p *parser) branch(kind parse.NodeType, keyword string) parse.BranchNode {
	start, scope, loop := p.opened, len(p.vars), 0
	if kind == parse.NodeRange {
		loop = 1
	}
	p.descend()
	n := parse.BranchNode{NodeType: kind, Pos: parse.Pos(p.at)}
	n.Pipe = p.pipeline(keyword)
	p.close(keyword)
	var closer string
	p.loops += loop
	n.List, closer = p.list()
	p.loops -= loop
	if closer == "else" {
		p.skipBlanks()
		switch chained := p.keyword(); {
		case chained == "":
			p.close(closer)
			n.ElseList, closer = p.list()
		case chained == keyword && loop == 0: // "else if" and "else with" share our end
			p.grow(2 * nodeBytes)
			n.ElseList = &parse.ListNode{NodeType: parse.NodeList, Pos: parse.Pos(p.at), Nodes: []parse.Node{p.action(chained)}}
			closer = "end"
		default:
			p.failf(p.opened, "unexpected {{else %s}} in {{%s}}", chained, keyword)
		}
	}
	p.needEnd(keyword, start, closer)
	p.nesting--
	for _, name := range p.vars[scope:] {
		p.inScope[name]--
	}
	p.vars = p.vars[:scope]
	return n
}
