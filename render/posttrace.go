package render

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// markIfChanged adds a post-renderer to the explanation of a field of before, if
// the field differs in after.
func (e *Explanation) markIfChanged(name string, before, after Object, field string) {
	was, _ := yamltree.FieldText(before.Object, field)
	if is, exact := yamltree.FieldText(after.Object, field); is != was {
		e.Object, e.Exact = after.label(), exact
		e.lastSetBy(name)
	}
}

func (t *Trace) lastSetBy(name string) {
	if len(t.Frames) > 0 {
		t.Frames[0].Role = cmp.Or(t.Frames[0].Role, "before that, written at")
	}
	t.Frames = slices.Insert(t.Frames, 0, Frame{File: name, Role: "last set by the"})
}

// beforeEdit returns the object as it was before a post-renderer over text changed
// its document, if it was YAML then.
func (p placed) beforeEdit() (placed, bool) {
	original := p.doc.original
	if original == nil || !original.decoded || original.tree == nil || p.prefix != "" || original.kind != p.doc.kind {
		return placed{}, false
	}
	return original.whole(), true
}

// editedTrace is [document.trace] for a line that a post-renderer over text returned.
// Nothing tells which of the values that it wrote are secret, so none is shown.
func (d *document) editedTrace(ctx context.Context, line int) (trace Trace, err error) {
	same := false
	if d.original != nil {
		var was int
		if was, same = originalLine(d.original.Text, d.Text, line); was == 0 || d.original.Explain != nil {
			trace.Frames = []Frame{{File: d.Source}}
		} else {
			start, end := lineBounds(d.original.Text, was)
			if trace, err = d.original.trace(ctx, start, end); err != nil {
				return Trace{}, err
			}
		}
	}
	if !same {
		trace.lastSetBy(d.edit.name)
	}
	secrets := d.secrets(ctx)
	trace.Rendered = excerpt(d.Text, line, 2, func(start, end int) string { return secrets.Text(maskLine(d.Text, start, end, len(d.Text))) })
	return trace, nil
}

// originalLine returns the line of before that a line of after came from, or 0,
// and whether the two are the same.
func originalLine(before, after string, line int) (was int, same bool) {
	old, now := strings.Split(before, "\n"), strings.Split(after, "\n")
	text := now[min(line, len(now))-1]
	// A substitution leaves the other lines where they were, counted from one end.
	places := slices.DeleteFunc([]int{line - 1, line - 1 + len(old) - len(now)}, func(i int) bool { return i < 0 || i >= len(old) })
	for _, i := range places {
		if old[i] == text {
			return i + 1, true
		}
	}
	if i := slices.Index(old, text); i >= 0 && !slices.Contains(old[i+1:], text) {
		return i + 1, true
	}
	key, _, hasKey := strings.Cut(text, ":")
	for _, i := range places {
		if hasKey && strings.HasPrefix(old[i], key+":") || i > 0 && line > 1 && old[i-1] == now[line-2] {
			return i + 1, false
		}
	}
	return 0, false
}
