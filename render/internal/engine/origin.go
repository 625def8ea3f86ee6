package engine

import (
	"slices"
	"sort"
)

// Origin says where a stretch of output, or an error, came from.
type Origin struct {
	// Frames lead from the line that wrote it out to the rendered file.
	Frames []Frame
	// Inputs went into it. Conditions only decided that it is there.
	Inputs, Conditions []*Input
}

// SourceMap holds the origins of one text.
type SourceMap struct {
	spans []span
}

// SourceMap returns the map of a file that a traced run has executed.
func (r *Run) SourceMap(file string) SourceMap { return SourceMap{r.trace.files[file]} }

// SourceMap returns the map of a raised message.
func (e *Error) SourceMap() SourceMap { return SourceMap{e.spans} }

// touching is overlapping, with the empty spans at either end.
func (m SourceMap) touching(start, end int) []span {
	spans := m.spans[sort.Search(len(m.spans), func(i int) bool {
		s := m.spans[i]
		return s.end > start || s.start >= start
	}):]
	return spans[:sort.Search(len(spans), func(i int) bool {
		s := spans[i]
		return s.start > end || s.start == end && s.end > end
	})]
}

// Origin returns the origin of the bytes from start to end.
func (m SourceMap) Origin(start, end int) Origin {
	spans := m.touching(start, end)
	var g gatherer
	for _, s := range spans {
		g.value(s.src)
	}
	chain := blend(spans).chain
	for _, s := range spans {
		for l := s.chain; l != nil; l = l.inner {
			g.assumed(l.conds)
		}
	}
	o := g.origin()
	for l := chain; l != nil; l = l.inner {
		f := l.tmpl.frame(l.pos)
		if last := len(o.Frames) - 1; last < 0 || o.Frames[last].File != f.File || o.Frames[last].Line != f.Line {
			o.Frames = append(o.Frames, f)
		}
	}
	slices.Reverse(o.Frames)
	return o
}

// Piece is a stretch of text with one origin.
type Piece struct {
	Start, End int
	// Literal is set if it stands in a template, outside any action.
	Literal bool
	Inputs  []*Input
}

// maxPieceWork bounds the origins that Pieces follows, since every piece may lead
// to all of them. What remains of the text is then one piece.
const maxPieceWork = 1 << 20

// Pieces returns the pieces that hold some of the bytes from start to end.
func (m SourceMap) Pieces(start, end int) []Piece {
	var pieces []Piece
	visited := 0
	for _, s := range overlapping(m.spans, start, end) {
		if from := max(s.start, start); visited > maxPieceWork {
			return append(pieces, Piece{Start: from, End: end, Inputs: m.Inputs(from, end)})
		}
		var g gatherer
		g.value(s.src)
		pieces = append(pieces, Piece{Start: max(s.start, start), End: min(s.end, end), Literal: s.literal, Inputs: g.inputs})
		visited += len(g.seen)
	}
	return pieces
}

// Inputs returns what went into the bytes from start to end.
func (m SourceMap) Inputs(start, end int) []*Input {
	var g gatherer
	for _, s := range m.touching(start, end) {
		g.value(s.src)
	}
	return g.inputs
}

// gatherer collects the inputs below shadows, each once and in order. Shadows
// can nest as deep as a loop is long, so it does not recurse.
type gatherer struct {
	seen     map[*shadow]bool
	known    map[*Input]bool
	blocks   map[*condition]bool
	inputs   []*Input
	deciders []*shadow
}

func (g *gatherer) value(root *shadow) {
	if root == nil {
		return
	}
	if g.seen == nil {
		g.seen, g.known = map[*shadow]bool{}, map[*Input]bool{}
	}
	for pending := []*shadow{root}; len(pending) > 0; {
		sh := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; sh == nil || g.seen[sh] {
			continue
		}
		g.seen[sh] = true
		if sh.input != nil && !g.known[sh.input] {
			g.known[sh.input] = true
			g.inputs = append(g.inputs, sh.input)
		}
		g.deciders = append(g.deciders, sh.conds...)
		next := len(pending)
		pending = append(append(pending, sh.from...), sh.items...)
		for _, s := range sh.spans {
			pending = append(pending, s.src)
			for l := s.chain; l != nil; l = l.inner {
				g.assumed(l.conds)
			}
		}
		for l := sh.chain; l != nil; l = l.inner {
			g.assumed(l.conds)
		}
		slices.Reverse(pending[next:])
	}
}

func (g *gatherer) assumed(c *condition) {
	for ; c != nil && !g.blocks[c]; c = c.outer {
		if g.blocks == nil {
			g.blocks = map[*condition]bool{}
		}
		g.blocks[c] = true
		g.deciders = append(g.deciders, c.sh)
	}
}

// origin ends the gathering. What has not been met yet only decided.
func (g *gatherer) origin() Origin {
	values := len(g.inputs)
	for i := 0; i < len(g.deciders); i++ {
		g.value(g.deciders[i])
	}
	return Origin{Inputs: g.inputs[:values:values], Conditions: g.inputs[values:]}
}

// describe adds to an error the inputs that led to it.
func (t *tracer) describe(r *Run, e *Error) {
	t.failed = true
	var g gatherer
	g.value(t.subject)
	if r.active != nil {
		for i := r.first; i < len(r.args); i++ {
			if arg := (value{r.args[i], t.args[i]}); r.active.traits&shallow == 0 {
				g.value(t.whole(arg))
			} else {
				g.value(arg.sh)
			}
		}
		if e.Raised {
			e.spans = spansOf(t.args[r.first], len(e.Message))
		}
	}
	for _, site := range append(slices.Clip(r.calls), callSite{r.tmpl, r.node}) {
		if pos := int(site.node.Position()); site.tmpl.source != nil {
			g.value(sliceSpans(site.tmpl.source, pos, pos+1)[0].src)
		}
	}
	g.assumed(t.conds)
	e.Origin = g.origin()
}
