package render

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// Explanation says where a field came from. Secret values are masked.
type Explanation struct {
	// Object is, for example, "Deployment/web".
	Object string `json:"object"`
	Field  string `json:"field"`
	// Exact is false if the object has no such field. The trace is then that of
	// the nearest parent that it has.
	Exact bool `json:"exact"`
	Trace
}

// String formats the explanation for people.
func (e *Explanation) String() string {
	if e == nil {
		return ""
	}
	var b strings.Builder
	b.WriteString(printable(strings.TrimSpace(e.Object + " " + e.Field)))
	if !e.Exact {
		b.WriteString(" is not set; its nearest parent is written")
	}
	b.WriteByte('\n')
	e.write(&b, true)
	return strings.TrimSuffix(b.String(), "\n")
}

// Explain traces a field of one of the result's objects or hooks to the lines
// and values that produced it. The field is a path such as
// spec.containers[name=web].image, args[0] or metadata.labels["a.b/c"]; the API
// server's spelling works too.
//
// For a chart, the first call runs the templates once more, with the same
// random values and lookups. The error is [ErrNoOrigin] or the context's.
func (r *Result) Explain(ctx context.Context, o Object, field string) (*Explanation, error) {
	if r == nil || o.Unstructured == nil {
		return nil, fmt.Errorf("%w: the result or the object is nil", ErrInvalidInput)
	}
	p, ok := r.find(o)
	if !ok {
		return nil, fmt.Errorf("%w: %s is not part of the result", ErrNoOrigin, o.label())
	}
	return p.origin(ctx, field)
}

func (p placed) origin(ctx context.Context, field string) (*Explanation, error) {
	if p.doc.Explain != nil {
		return p.doc.Explain(ctx, p.Object, field)
	}
	if before, ok := p.beforeEdit(); ok {
		e, err := before.origin(ctx, field)
		if err != nil {
			return nil, err
		}
		e.markIfChanged(p.doc.edit.name, before.Object, p.Object, field)
		return e, nil
	}
	label := p.label()
	return parallel.Detach(ctx, func() (*Explanation, error) { return p.explain(ctx, label, field) })
}

// explain reads the document's text, and not its tree, which is the caller's.
func (p placed) explain(ctx context.Context, label, field string) (*Explanation, error) {
	path := strings.TrimSuffix(p.prefix+strings.TrimPrefix(field, "."), ".")
	span, ok := p.doc.locate(path)
	if !ok {
		return nil, fmt.Errorf("%w: the text of %s cannot be read again", ErrNoOrigin, label)
	}
	start, end := span.Start, span.End
	if !span.Exact || span.EndLine == span.Line {
		// A key and its value share a line, which may hold an action that
		// printed nothing.
		start = span.KeyStart
		if _, lineEnd := lineBounds(p.doc.Text, span.Line); !span.Exact || lineEnd > end && strings.TrimSpace(p.doc.Text[end:lineEnd]) == "" {
			end = lineEnd
		}
	}
	trace, err := p.doc.trace(ctx, start, max(start, end))
	if err != nil {
		return nil, err
	}
	return &Explanation{Object: label, Field: p.doc.secrets(ctx).Key(field), Exact: span.Exact, Trace: trace}, nil
}

// find returns the place of an object, which may be a changed copy.
func (r *Result) find(o Object) (placed, bool) {
	sameName := func(p placed) bool {
		return p.label() == o.label() && p.GroupVersionKind().Group == o.GroupVersionKind().Group
	}
	for _, matches := range []func(placed) bool{
		func(p placed) bool { return p.Unstructured == o.Unstructured },
		func(p placed) bool { return p.Source == o.Source && p.Text == o.Text },
		func(p placed) bool { return sameName(p) && p.GetNamespace() == o.GetNamespace() },
		func(p placed) bool { return sameName(p) && p.GetNamespace() == "" },
	} {
		if i := slices.IndexFunc(r.places, matches); i >= 0 {
			return r.places[i], true
		}
	}
	return placed{}, false
}

// trace returns the origin of the bytes of Text from start to end.
func (d *document) trace(ctx context.Context, start, end int) (Trace, error) {
	line := 1 + strings.Count(d.Text[:start], "\n")
	if d.edit != nil {
		return d.editedTrace(ctx, line)
	}
	private := privateLines(d.Text, redact.MayHoldSecret(d.Text))
	if d.rendering == nil {
		lines := excerpt(d.Text, line, 2, func(start, end int) string {
			if private.holds(start) {
				return maskLine(d.Text, start, end, len(d.Text))
			}
			return d.Text[start:end]
		})
		if d.Line == 0 {
			return Trace{Frames: []Frame{{File: d.Source}}, Rendered: lines}, nil
		}
		for i := range lines {
			lines[i].Number += d.Line - 1
		}
		return Trace{Frames: []Frame{{File: d.Source, Line: d.Line + line - 1, Excerpt: lines}}}, nil
	}
	t, err := d.rendering.trace(ctx)
	if err != nil {
		return Trace{}, err
	} else if !t.matches(d.Source) {
		return Trace{}, fmt.Errorf("%w: %s gives different output when it is run again", ErrNoOrigin, d.Source)
	}
	m, output := t.run.SourceMap(d.Source), t.outputs[d.Source]
	origin := m.Origin(d.offset+start, d.offset+end)
	// The text given to tpl is a value, and is listed as one.
	frames := slices.DeleteFunc(origin.Frames, func(f engine.Frame) bool { return f.File == "" })
	trace := Trace{Frames: t.secrets.frames(frames, private.overlaps(start, end), false)}
	trace.Values, trace.Conditions = t.values(ctx, origin)
	trace.Rendered = excerpt(d.Text, line, 2, func(start, end int) string {
		if private.holds(start) {
			return maskLine(d.Text, start, end, literalEnd(m, d.offset+start, d.offset+end)-d.offset)
		}
		return t.masked(m, output, d.offset+start, d.offset+end)
	})
	return trace, ctx.Err()
}

// secrets returns those of the document's chart, if they can be traced.
func (d *document) secrets(ctx context.Context) *redact.Set {
	if d.edit != nil {
		return d.edit.rendering.secretTexts(ctx)
	}
	return d.rendering.secretTexts(ctx)
}

func (r *rendering) secretTexts(ctx context.Context) *redact.Set {
	if r != nil {
		if t, err := r.trace(ctx); err == nil {
			return t.secrets.texts
		}
	}
	return nil
}

// literalEnd returns where the text of the first action starts.
func literalEnd(m engine.SourceMap, start, end int) int {
	for _, p := range m.Pieces(start, end) {
		if !p.Literal {
			return p.Start
		}
	}
	return end
}

// ValueRead is a path in the chart's values that a template asked for, whether
// or not anything is there.
type ValueRead struct {
	// Path is within the outermost chart's values. A list index is "[0]".
	Path []string
	// Whole is set if all that is below the path was used, as by toYaml.
	Whole bool
}

// ValuesRead returns the paths that templates read while they produced this
// result, sorted. A global that a subchart read is also listed under each chart
// above it. Branches that were not taken read nothing, and neither do sources
// without templates. Like [Result.Explain], it runs the templates once more.
func (r *Result) ValuesRead(ctx context.Context) ([]ValueRead, error) {
	if r == nil {
		return nil, errNoResult
	} else if r.rendering == nil {
		return nil, nil
	}
	t, err := r.rendering.trace(ctx)
	if err != nil {
		return nil, err
	}
	var reads []ValueRead
	t.root.Walk(func(in *engine.Input) {
		if _, path := pathOf(in); in.Whole || in.Read && len(path) > 0 {
			for _, path := range t.globalPaths(path) {
				reads = append(reads, ValueRead{path, in.Whole})
			}
		}
	})
	slices.SortStableFunc(reads, func(a, b ValueRead) int { return slices.Compare(a.Path, b.Path) })
	var merged []ValueRead
	for _, read := range reads {
		if last := len(merged) - 1; last >= 0 && slices.Equal(merged[last].Path, read.Path) {
			merged[last].Whole = merged[last].Whole || read.Whole
		} else {
			merged = append(merged, read)
		}
	}
	return merged, nil
}
