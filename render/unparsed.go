package render

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// unparsed is a source's output, cut into documents that need not be YAML yet.
// It belongs to one render.
type unparsed struct {
	// result has all but the objects, the hooks and the manifest.
	result *Result
	docs   []*document
	// budget returns the budget for parsing documents of so many bytes.
	budget func(size int) *parseBudget
	// output serves [Error.Output], and may be nil.
	output func() string
	// checks are run on the parsed result.
	checks []func(context.Context, *Result) error
}

func newUnparsed(ctx context.Context, r *Result, documents []Document) (*unparsed, error) {
	docs := make([]*document, len(documents))
	for i, d := range documents {
		docs[i] = &document{Document: d}
		if at := strings.Index("\n"+d.Text, "\n---"); at >= 0 {
			line := 1 + strings.Count(d.Text[:at], "\n")
			return nil, docs[i].errorAt(ctx, &flaw{line, `a line within a document starts with "---"`, ErrInvalidDocument})
		}
	}
	return &unparsed{result: r, docs: docs, budget: fileBudget}, nil
}

// textSource is a source that can stop before it parses its output.
type textSource interface {
	renderText(ctx context.Context, in Input) (*unparsed, error)
}

// renderAndParse implements [Source.Render] for a textSource.
func renderAndParse(ctx context.Context, s textSource, in Input) (*Result, error) {
	result, err := parallel.Detach(ctx, func() (*Result, error) {
		u, err := s.renderText(ctx, in)
		if err != nil {
			return nil, err
		}
		return u.parse(ctx, in.withDefaults().Namespace)
	})
	if err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) && !errors.Is(err, context.Cause(ctx)) {
		return nil, ctx.Err() // the report of a fault was cut short
	}
	return result, err
}

func (u *unparsed) parse(ctx context.Context, namespace string) (*Result, error) {
	budget, earlier := u.budget(textSize(u.docs)), u.result.Warnings
	u.result.Warnings = nil
	if err := u.result.assemble(ctx, namespace, u.docs, budget); err != nil {
		return nil, u.withOutput(err)
	}
	// Documents that a post-renderer has passed on were warned of before.
	u.result.Warnings = append(earlier, slices.DeleteFunc(u.result.Warnings, func(w string) bool { return slices.Contains(earlier, w) })...)
	for _, check := range u.checks {
		if err := check(ctx, u.result); err != nil {
			return nil, u.withOutput(err)
		}
	}
	return u.result, nil
}

func (u *unparsed) withOutput(err error) error {
	if failure, ok := errors.AsType[*Error](err); ok {
		failure.output = u.output
	}
	return err
}

// unparsedOf renders any source. One that is no textSource has parsed its output
// by then, and explains its own objects.
func unparsedOf(ctx context.Context, source Source, in Input) (*unparsed, error) {
	if s, ok := source.(textSource); ok {
		return s.renderText(ctx, in)
	}
	r, err := source.Render(ctx, in)
	if err != nil {
		return nil, err
	}
	var documents []Document
	for _, o := range r.objectsAndHooks() {
		explain := func(ctx context.Context, _ Object, field string) (*Explanation, error) {
			return r.Explain(ctx, o, field)
		}
		documents = append(documents, Document{Source: o.Source, Text: o.Text, Explain: explain})
	}
	return newUnparsed(ctx, r.withoutObjects(), documents)
}

func textSize(docs []*document) (size int) {
	for _, d := range docs {
		size += len(d.Text)
	}
	return size
}
