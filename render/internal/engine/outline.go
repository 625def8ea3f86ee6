package engine

import (
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// outline is the structure of a YAML or JSON text, with positions. It carries
// origins leaf by leaf through toYaml and fromYaml.
type outline struct {
	text  string
	index *yamltree.Index
}

func newOutline(text string) (*outline, *yamlv3.Node) {
	index, ok := yamltree.NewIndex([]byte(text))
	if !ok {
		return nil, nil
	}
	return &outline{text, index}, index.Root()
}

// start is the offset of a node, moved back over the indentation and dashes before it.
func (o *outline) start(n *yamlv3.Node) int {
	at := o.index.Start(n)
	before := strings.TrimRight(o.text[:at], " -")
	if before == "" || before[len(before)-1] == '\n' {
		return len(before)
	}
	return at
}

// encoded returns the origin of the YAML or JSON text of v.
func (t *tracer) encoded(text string, v value) *shadow {
	if isContainer(v.v) && !empty(v.v) {
		if o, root := newOutline(text); root != nil {
			spans := []span{{}}
			t.mark(o, root, 0, v, &spans)
			spans[len(spans)-1].end = len(text)
			t.records += len(spans)
			return &shadow{spans: spans}
		}
	}
	return t.union([]value{v})
}

// mark starts a span, at from or later, for each leaf of v.
func (t *tracer) mark(o *outline, n *yamlv3.Node, from int, v value, spans *[]span) {
	open := func(src *shadow) {
		if last := &(*spans)[len(*spans)-1]; from > last.start {
			last.end = from
			*spans = append(*spans, span{start: from})
		}
		last := &(*spans)[len(*spans)-1]
		last.src, last.chain = src, chainOf(src)
	}
	if v.sh != nil && v.sh.input != nil {
		v.sh.input.Whole = true
	}
	_, isMap := asMap(v.v)
	list, isList := v.v.([]any)
	switch {
	case isMap && n.Kind == yamlv3.MappingNode && len(n.Content) > 0:
		open(nil)
		for i := 0; i+1 < len(n.Content); i += 2 {
			t.mark(o, n.Content[i+1], o.start(n.Content[i]), t.lookupKey(v, n.Content[i].Value), spans)
		}
	case isList && n.Kind == yamlv3.SequenceNode && len(n.Content) == len(list) && len(list) > 0:
		open(nil)
		for i, item := range list {
			t.mark(o, n.Content[i], o.start(n.Content[i]), value{item, t.item(v, i, item)}, spans)
		}
	default:
		open(t.whole(v))
	}
}

// decoded returns the origin of a tree that was parsed from text.
func (t *tracer) decoded(text string, sh *shadow, tree any) *shadow {
	if sh == nil || len(sh.spans) == 0 {
		return derived(sh)
	}
	o, root := newOutline(text)
	if root == nil {
		return derived(sh)
	}
	return t.unmark(o, root, len(text), tree, spansOf(sh, len(text)))
}

// unmark gives each leaf of v the origin of its text. The node ends before end.
func (t *tracer) unmark(o *outline, n *yamlv3.Node, end int, v any, spans []span) *shadow {
	t.records++
	endOf := func(next int) int {
		if next < len(n.Content) {
			return o.start(n.Content[next])
		}
		return end
	}
	start := o.index.Start(n)
	m, isMap := v.(map[string]any)
	list, isList := v.([]any)
	switch {
	case isMap && n.Kind == yamlv3.MappingNode:
		rest := &shadow{}
		for i := 0; i+1 < len(n.Content); i += 2 {
			if key := n.Content[i].Value; hasKey(m, key) {
				t.store(m, key, t.unmark(o, n.Content[i+1], endOf(i+2), m[key], spans))
			} else { // a merge key, or one that YAML spells another way
				rest = blend(overlapping(spans, start, end))
			}
		}
		return rest
	case isList && n.Kind == yamlv3.SequenceNode && len(n.Content) == len(list):
		items := make([]*shadow, len(list))
		for i, item := range list {
			items[i] = t.unmark(o, n.Content[i], endOf(i+1), item, spans)
		}
		return &shadow{items: items}
	case n.Kind == yamlv3.AliasNode:
		return blend(spans)
	}
	end = max(end, start)
	if n.Value != "" {
		end = len(strings.TrimRight(o.text[:end], " \t\r\n"))
	} else if lineEnd := strings.IndexByte(o.text[start:end], '\n'); lineEnd >= 0 {
		end = start + lineEnd
	}
	return blend(SourceMap{spans}.touching(min(start, end), end))
}

func hasKey(m map[string]any, key string) bool {
	_, ok := m[key]
	return ok
}
