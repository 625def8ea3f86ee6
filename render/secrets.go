package render

import (
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// secrets knows which inputs of a traced rendering must not be shown: those
// that reach the data of a Secret, are read from a Secret, or are marked or named
// as sensitive. The zero value knows of none.
type secrets struct {
	inputs map[*engine.Input]bool
	// texts are masked also where they turn up by other ways than the traced ones.
	texts *redact.Set
}

func (t *tracedRendering) findSecrets() *secrets {
	s := &secrets{inputs: map[*engine.Input]bool{}, texts: &redact.Set{}}
	add := func(inputs []*engine.Input) {
		for _, in := range inputs {
			// What is built in is public, though it be part of a secret address.
			if root, _ := pathOf(in); root == valuesRoot || !strings.HasPrefix(root, ".") {
				s.inputs[in] = true
			}
		}
	}
	for _, f := range t.plain.templates.files {
		if strings.HasSuffix(f.name, notesFile) {
			continue // they often show how to write a Secret
		}
		m, failed := t.run.SourceMap(f.name), t.failures[f.name] != nil && t.failedInSecret(f)
		for offset, text := range splitDocuments(t.outputs[f.name]) {
			for _, r := range privateLines(text, redact.MayHoldSecret(text) || failed && offset+len(text) == len(t.outputs[f.name])) {
				add(m.Inputs(offset+r.start, offset+r.end))
			}
		}
		if failed {
			add(t.failures[f.name].Origin.Inputs)
		}
	}
	t.root.Walk(func(in *engine.Input) {
		if key, _ := in.Key(); in.Read && isSecretKind(in.Value) && redact.NamedLikeCredential(key) {
			s.inputs[in] = true
		}
		if marked := t.plain.input.Sensitive; len(marked) > 0 {
			if _, path := pathOf(in); slices.ContainsFunc(t.globalPaths(path), func(p []string) bool { return valuepath.Within(p, marked) }) {
				s.inputs[in] = true
			}
		}
	})
	for in := range s.inputs {
		text, _ := engine.ScalarText(in.Value)
		s.texts.AddPieces(text)
	}
	return s
}

// failedInSecret reports whether a file that failed may have been about to
// write a Secret. Its output does not tell: the kind may be yet to come.
func (t *tracedRendering) failedInSecret(f templateFile) bool {
	if strings.HasSuffix(f.name, notesFile) {
		return false
	}
	return redact.MayHoldSecret(t.outputs[f.name]) || slices.ContainsFunc(t.failures[f.name].Frames, func(frame engine.Frame) bool {
		return frame.Define == "" && redact.MayHoldSecret(frame.Text) || frame.Define != "" && redact.MayHoldSecret(definitionAt(frame))
	})
}

// definitionAt returns roughly the text of the definition that a frame is in.
func definitionAt(f engine.Frame) string {
	at, _ := lineBounds(f.Text, f.Line)
	const keyword = `define "`
	start, end := max(strings.LastIndex(f.Text[:at], keyword), 0), len(f.Text)
	if _, lineEnd := lineBounds(f.Text, f.Line); strings.Contains(f.Text[lineEnd:], keyword) {
		end = lineEnd + strings.Index(f.Text[lineEnd:], keyword)
	}
	return f.Text[start:end]
}

// isSecretKind reports whether a value can give a secret away.
func isSecretKind(v any) bool {
	_, isBool := v.(bool)
	text, _ := engine.ScalarText(v)
	return text != "" && !isBool
}

// at reports whether an input is a secret place, whatever is there.
func (s *secrets) at(in *engine.Input) bool {
	for ; in != nil; in = in.Parent() {
		if in.Secret || s.inputs[in] {
			return true
		}
	}
	return false
}

func (s *secrets) has(in *engine.Input) bool {
	if _, isScalar := engine.ScalarText(in.Value); isScalar && !isSecretKind(in.Value) || in.Value == nil {
		return false
	}
	return s.at(in)
}

func (s *secrets) anyOf(inputs []*engine.Input) bool { return slices.ContainsFunc(inputs, s.has) }

// text returns output[start:end] without what came from secrets. A piece in
// which a secret cannot be picked out is masked as a whole.
func (s *secrets) text(m engine.SourceMap, output string, start, end int) string {
	var b strings.Builder
	for _, p := range m.Pieces(start, end) {
		piece := output[p.Start:p.End]
		shown := piece
		for _, in := range p.Inputs {
			if text, _ := engine.ScalarText(in.Value); !s.has(in) {
				continue
			} else if text == "" || !strings.Contains(piece, text) {
				shown = piece[:len(piece)-len(strings.TrimLeft(piece, " \n"))] + redact.Marker
				break
			} else {
				shown = strings.ReplaceAll(shown, text, redact.Marker)
			}
		}
		if len(p.Inputs) > 0 {
			shown = s.texts.Text(shown)
		}
		b.WriteString(shown)
	}
	return b.String()
}

// frames converts an engine's frames. A template can hold a Secret's value as
// plain text, so its lines are masked if it writes one, or inSecret says so.
// Lines of a text given to tpl are shown only if withValues is set.
func (s *secrets) frames(frames []engine.Frame, inSecret, withValues bool) []Frame {
	converted := make([]Frame, len(frames))
	for i, f := range frames {
		converted[i] = Frame{File: f.File, Line: f.Line, Define: f.Define}
		around := 2
		if f.File == "" {
			if around = 0; !withValues {
				continue
			}
		}
		private := privateLines(f.Text, inSecret || redact.MayHoldSecret(f.Text))
		converted[i].Excerpt = excerpt(f.Text, f.Line, around, func(start, end int) string {
			line := f.Text[start:end]
			if private.holds(start) {
				line = maskTemplateLine(f.Text, start, end)
			}
			if f.File == "" {
				return s.texts.Text(line)
			}
			return line
		})
	}
	return converted
}
