package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

var (
	// ErrInvalidInput means that an argument or option cannot be used.
	ErrInvalidInput = errors.New("invalid input")
	// ErrLibraryChart means that the chart only provides templates to other charts.
	ErrLibraryChart = errors.New("a library chart cannot be rendered or installed by itself")
	// ErrRejected is the cause of an [*Error] that the chart raised with fail
	// or required.
	ErrRejected = errors.New("the chart rejects its input")
	// ErrInvalidDocument is the cause of an [*Error] about output that is not
	// YAML, or not an object.
	ErrInvalidDocument = errors.New("invalid document")
	// ErrDuplicateObject is the cause of an [*Error] about an object that is
	// defined twice with different content.
	ErrDuplicateObject = errors.New("duplicate object")
	// ErrNoObjects means that a source other than a chart holds no object. It is
	// refused because deploying it would delete the whole release.
	ErrNoObjects = errors.New("there is no Kubernetes object")
	// ErrNotManifests means that a directory is a chart or a Kustomize directory.
	ErrNotManifests = errors.New("not a directory of plain manifests")
	// ErrNoOrigin means that an object or field cannot be traced.
	ErrNoOrigin = errors.New("cannot trace the origin")

	errSyntax   = fmt.Errorf("%w: it is not YAML", ErrInvalidDocument)
	errNoResult = fmt.Errorf("%w: the result or the writer is nil", ErrInvalidInput)
)

// LimitError is the cause of an [*Error] when a render exceeds a limit. Its field What
// says what was counted, Max is the maximum, and Limit names the field of [Limits]
// that raises it, if there is one. It is the same type as chart.LimitError and
// values.LimitError.
type LimitError = limit.Error

func isLimit(err error) bool { return errors.As(err, new(*LimitError)) }

// Error is a fault in a template, or in a document. It holds no Secret values.
type Error struct {
	// File and Line are where the fault is. Line is 0 when it is not known.
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
	// Expression is the part of a template that failed.
	Expression string `json:"expression,omitempty"`
	Trace

	cause  error
	output func() string
}

// Error gives the place and the message on the first line, and then the trace.
func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString(printable(position(e.File, e.Line)) + ": ")
	for line := range strings.SplitSeq(strings.TrimSpace(e.Message), "\n") {
		b.WriteString(printable(line) + "\n")
	}
	if e.Expression != "" {
		b.WriteString("  in {{ " + printable(shorten(e.Expression)) + " }}\n")
	}
	e.write(&b, false)
	return strings.TrimSuffix(b.String(), "\n")
}

// Unwrap returns the cause: one of this package's errors, the context's, or
// that of a template function or [Lookup].
func (e *Error) Unwrap() error { return e.cause }

// Output returns what the templates wrote, up to the fault, although it may not
// be YAML. Unlike the rest of the error, it holds Secret values.
func (e *Error) Output() string {
	if e.output == nil {
		return ""
	}
	return e.output()
}

func (e *Error) locate(file string) *Error {
	e.File = file
	for _, f := range e.Frames {
		if f.File != "" {
			e.File, e.Line = f.File, f.Line
			break
		}
	}
	return e
}

const hiddenMessage = "the message is hidden, as it may repeat a secret value"

// newTemplateError converts an engine's error. hide drops what can repeat a
// value, and inSecret says that the failing file was writing a Secret.
func newTemplateError(cause *engine.Error, s *secrets, hide, inSecret bool) *Error {
	e := &Error{Message: cause.Message, Expression: cause.Expression, cause: cause.Cause}
	if cause.Echoes || cause.Raised {
		e.Message = s.texts.Text(e.Message)
	}
	e.Frames = s.frames(cause.Frames, inSecret, !hide)
	inValue := cause.Frames[0].File == "" // the failing template is itself a value
	switch {
	case isLimit(cause.Cause):
	case cause.Raised:
		e.cause, e.Expression = ErrRejected, ""
	case hide && (cause.Echoes || inValue && cause.Cause == nil):
		e.Message = hiddenMessage
	}
	if cause.Echoes && cause.Cause != nil && e.Message != cause.Message {
		e.cause = redact.WithText(cause.Cause, hiddenMessage)
	}
	if cause.Func != "" && !cause.Raised {
		e.Message = "error calling " + cause.Func + ": " + e.Message
	}
	if hide && inValue {
		e.Expression = ""
	} else if inSecret || redact.MayHoldSecret(cause.Frames[0].Text) {
		e.Expression = maskAction(e.Expression)
	}
	return e.locate("")
}

// untracedError converts an engine's error when it is not known which values
// are secret.
func untracedError(err error) *Error {
	cause := &engine.Error{}
	errors.As(err, &cause)
	return newTemplateError(cause, &secrets{}, true, redact.MayHoldSecret(cause.Frames[len(cause.Frames)-1].Text))
}

// templateError runs the templates again to find the values behind a failure.
func (r *rendering) templateError(ctx context.Context, f templateFile, err error) *Error {
	e := untracedError(err)
	var cause *engine.Error
	// To meet a limit a second time would take long, and explain nothing.
	if !isLimit(e) && ctx.Err() == nil && errors.As(err, &cause) {
		if t, err := r.trace(ctx); err == nil && t.failures[f.name] != nil && t.matches(f.name) {
			e = t.templateError(ctx, f, cause)
		}
	}
	e.output = r.rawOutput
	return e
}

func (t *tracedRendering) templateError(ctx context.Context, f templateFile, cause *engine.Error) *Error {
	traced, inSecret := t.failures[f.name], t.failedInSecret(f)
	cause.Echoes = cause.Echoes || traced.Echoes
	e := newTemplateError(cause, t.secrets, inSecret || t.secrets.anyOf(traced.Origin.Inputs), inSecret)
	if cause.Raised && traced.Message == cause.Message {
		e.Message = t.masked(traced.SourceMap(), cause.Message, 0, len(cause.Message))
	}
	e.Values, e.Conditions = t.values(ctx, traced.Origin)
	return e
}

// errorAt reports a flaw with the origin of its line.
func (d *document) errorAt(ctx context.Context, bad *flaw) *Error {
	e := &Error{Message: bad.message, cause: bad.cause}
	if !isLimit(bad.cause) {
		line := bad.line
		if errors.Is(bad.cause, errSyntax) {
			line = faultyLine(ctx, d.Text, line)
		}
		start, end := lineBounds(d.Text, line)
		// Without a trace, the error still has its file and message.
		e.Trace, _ = d.trace(ctx, start, end)
		e.Message = d.secrets(ctx).Key(e.Message) // it may name a key that was part of a value
	}
	e = e.locate(d.Source)
	if d.edit != nil && d.original != nil { // name the template, and leave the post-renderer to the trace
		at := e.firstLine()
		e.File, e.Line = cmp.Or(at.File, d.Source), at.Line
	}
	return e
}

// lineBounds returns the offsets of a line's text, without its indentation.
func lineBounds(text string, number int) (start, end int) {
	for line := range strings.Lines(text) {
		if number--; number <= 0 {
			indent := len(line) - len(strings.TrimLeft(line, " \t"))
			return start + indent, start + max(indent, len(strings.TrimRight(line, "\r\n")))
		}
		start += len(line)
	}
	return start, start
}
