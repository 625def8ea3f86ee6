package render

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/chart"
)

// Documents returns a source of fixed YAML documents, for loaders of other
// formats. Each must be an object or a List, and there must be at least one. name
// is the chart name that the release is listed with.
func Documents(name string, documents []Document) (Source, error) {
	c, err := chart.New([]chart.File{{Name: "Chart.yaml", Data: fmt.Appendf(nil, "apiVersion: v2\nname: %q\nversion: 0.0.0\n", name)}}, chart.LoadOptions{})
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	fmt.Fprintf(sum, "%q", name)
	for _, d := range documents {
		fmt.Fprintf(sum, "%q %d %s", d.Source, len(d.Text), d.Text)
	}
	return &fixedSource{chart: c, documents: slices.Clone(documents), digest: fmt.Sprintf("sha256:%x", sum.Sum(nil))}, nil
}

type fixedSource struct {
	chart     *chart.Chart
	documents []Document
	digest    string
}

func (s *fixedSource) Digest() string { return s.digest }

func (s *fixedSource) Render(ctx context.Context, in Input) (*Result, error) {
	return renderAndParse(ctx, s, in)
}

func (s *fixedSource) renderText(ctx context.Context, in Input) (*unparsed, error) {
	resolved, err := s.chart.Resolve(in.Values)
	if err != nil {
		return nil, err
	}
	r := &Result{Chart: resolved}
	if !in.Values.IsZero() {
		r.Warnings = []string{"the values have no effect, since this source has no templates"}
	}
	u, err := newUnparsed(ctx, r, s.documents)
	if err != nil {
		return nil, err
	}
	u.checks = append(u.checks, func(ctx context.Context, r *Result) error { return r.requireObjects(ctx) })
	return u, nil
}

// requireObjects holds a source without templates to more than Helm asks of a
// chart, so that a wrong file or directory is never taken for a release.
func (r *Result) requireObjects(ctx context.Context) error {
	for _, p := range r.places {
		for _, field := range []string{"apiVersion", "kind"} {
			if textAt(p.Unstructured.Object, field) == "" {
				return p.doc.errorAt(ctx, &flaw{p.doc.lineOf(p.prefix + field), "the document has no " + field + ", so it is not a Kubernetes object", ErrInvalidDocument})
			}
		}
	}
	if len(r.places) == 0 {
		return fmt.Errorf("%w in the source", ErrNoObjects)
	}
	return nil
}
