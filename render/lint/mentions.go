package lint

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// A render only shows what the branches that it took have read. This file
// finds what any branch may read, from the syntax alone.

// use is what a template does with a value. Each use includes those before it.
type use int

const (
	named  use = iota // tests it, or goes on to one of its keys
	handed            // gives it to a named template, which may read any key that it names
	whole             // prints it or loops over it: any key below may matter
)

// reference is what an expression may stand for: a path in the chart's values
// if rooted, and otherwise keys below something unknown.
type reference struct {
	rooted bool
	path   []string
}

const (
	// maxReferences bounds what one expression may stand for, and maxKeys the
	// length of a path. Beyond either, all that is below counts as used.
	maxReferences, maxKeys = 16, 32
)

// mentions is what the templates of one chart say about values.
type mentions struct {
	root  *key
	loose map[string]use // keys that are used below something unknown
}

// scope is what the dot and the variables stand for.
type scope struct {
	dot  []reference
	vars map[string][]reference
}

func (m *mentions) scan(text string) {
	if !strings.Contains(text, "{{") {
		return
	}
	// No template can get a value from a text that does not parse.
	trees, err := engine.Trees(text)
	if errors.As(err, new(*render.LimitError)) {
		m.root.use = whole
	}
	for _, tree := range trees {
		m.list(tree, scope{dot: []reference{{}}, vars: map[string][]reference{"$": {{}}}})
	}
}

// scanValues scans the strings of a tree, which charts often give to tpl.
func (m *mentions) scanValues(tree any) {
	switch tree := tree.(type) {
	case string:
		m.scan(tree)
	case []any:
		for _, item := range tree {
			m.scanValues(item)
		}
	case map[string]any:
		for name, item := range tree {
			m.scan(name)
			m.scanValues(item)
		}
	}
}

func (m *mentions) note(refs []reference, u use) {
	for _, ref := range refs {
		if ref.rooted {
			k := m.root.at(ref.path...)
			k.use = max(k.use, u)
		} else if len(ref.path) > 0 {
			last := ref.path[len(ref.path)-1]
			m.loose[last] = max(m.loose[last], u)
		}
	}
}

func (m *mentions) list(list *parse.ListNode, s scope) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.ActionNode:
			if refs := m.pipe(n.Pipe, s); len(n.Pipe.Decl) == 0 {
				m.note(refs, whole)
			}
		case *parse.TemplateNode:
			m.note(m.pipe(n.Pipe, s), handed)
		case *parse.IfNode:
			m.pipe(n.Pipe, s)
			m.list(n.List, s)
			m.list(n.ElseList, s)
		case *parse.WithNode:
			m.list(n.List, scope{m.pipe(n.Pipe, s), s.vars})
			m.list(n.ElseList, s)
		case *parse.RangeNode:
			m.note(m.pipe(n.Pipe, s), whole)
			inner, outer := scope{[]reference{{}}, s.vars}, map[string][]reference{}
			for _, v := range n.Pipe.Decl {
				outer[v.Ident[0]], s.vars[v.Ident[0]] = s.vars[v.Ident[0]], inner.dot
			}
			m.list(n.List, inner)
			maps.Copy(s.vars, outer)
			m.list(n.ElseList, s)
		}
	}
}

func (m *mentions) pipe(p *parse.PipeNode, s scope) []reference {
	if p == nil {
		return nil
	}
	var refs []reference
	for _, cmd := range p.Cmds {
		refs = m.command(cmd, refs, s)
	}
	for _, v := range p.Decl {
		// A variable keeps all that it ever stood for, whichever branch set it.
		s.vars[v.Ident[0]] = m.bounded(slices.Concat(s.vars[v.Ident[0]], refs))
	}
	return refs
}

func (m *mentions) bounded(refs []reference) []reference {
	if len(refs) > maxReferences {
		m.note(refs, whole)
		return []reference{{}}
	}
	return refs
}

func (m *mentions) command(cmd *parse.CommandNode, piped []reference, s scope) []reference {
	var args []reference
	var literals []string
	for _, arg := range cmd.Args {
		if text, ok := arg.(*parse.StringNode); ok {
			literals = append(literals, text.Text)
		}
		args = append(args, m.operand(arg, s)...)
	}
	args = m.bounded(append(args, piped...))
	function, ok := cmd.Args[0].(*parse.IdentifierNode)
	if !ok {
		return args
	}
	switch function.Ident {
	case "default", "coalesce", "or", "and", "ternary", "required", "deepCopy", "mustDeepCopy":
		return args
	case "not", "empty", "eq", "ne", "kindIs", "kindOf", "typeIs", "typeOf":
		return nil
	case "index", "get", "hasKey":
		if len(literals) == len(cmd.Args)-2 {
			if refs := m.below(args, literals); function.Ident != "hasKey" {
				return refs
			}
			return nil
		}
	case "dict", "list", "include":
		m.note(args, handed)
		// Helpers such as common.tplvalues.render print all that they are given.
		if function.Ident != "include" {
			return args
		} else if name := strings.ToLower(strings.Join(literals, "")); !strings.Contains(name, "render") && !strings.Contains(name, "merge") && !strings.Contains(name, "tpl") {
			return []reference{{}}
		}
	}
	m.note(args, whole)
	return []reference{{}}
}

func (m *mentions) operand(node parse.Node, s scope) []reference {
	switch n := node.(type) {
	case *parse.DotNode:
		return s.dot
	case *parse.FieldNode:
		return m.below(s.dot, n.Ident)
	case *parse.VariableNode:
		return m.below(s.vars[n.Ident[0]], n.Ident[1:])
	case *parse.ChainNode:
		return m.below(m.operand(n.Node, s), n.Field)
	case *parse.PipeNode:
		return m.pipe(n, s)
	case *parse.StringNode:
		// It may name a key, or a path, for dig or a helper.
		for word := range strings.SplitSeq(n.Text, ".") {
			m.note([]reference{{path: []string{word}}}, named)
		}
	}
	return nil
}

// below follows keys down from each reference, and notes where they lead.
func (m *mentions) below(refs []reference, keys []string) []reference {
	if len(keys) == 0 {
		return refs
	} else if at := slices.Index(keys, "Values"); at >= 0 {
		refs, keys = []reference{{rooted: true}}, keys[at+1:]
	} else if len(refs) == 0 {
		refs = []reference{{}}
	}
	var found []reference
	for _, ref := range refs {
		if len(ref.path)+len(keys) > maxKeys {
			m.note([]reference{ref}, whole)
			continue
		}
		found = append(found, reference{ref.rooted, slices.Concat(ref.path, keys)})
		// What came through dict may be below another key than it seems.
		if !ref.rooted || m.root.at(ref.path...).use == handed && len(ref.path) > 0 {
			for _, name := range keys {
				m.note([]reference{{path: []string{name}}}, named)
			}
		}
	}
	m.note(found, named)
	return found
}
