package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/redact"
)

// PostRenderer changes what a source has rendered. Set either Func or Text.
//
// One deploy may render several times, to find out what a later upgrade would
// change, and so does a plan that is never executed. The function should
// therefore have no side effects. It may be called concurrently.
type PostRenderer struct {
	// Func gets copies of the objects and hooks, and returns those to use. It may
	// edit, add and drop.
	Func func(ctx context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error)
	// Text gets the documents as one YAML stream, and returns the stream to use,
	// like Helm's post-renderers. Each document starts with "---" and a "# Source:"
	// comment. The output of a chart, of manifests and of another Text has not been
	// parsed yet, so it may hold placeholders that are not valid YAML.
	Text func(ctx context.Context, manifests []byte) ([]byte, error)
	// SkipHooks keeps hooks from the function, as Helm 3 does. By default it gets
	// them, as in Helm 4. A hook that is not valid YAML yet is passed to Text in any case.
	SkipHooks bool
	// ID identifies the function's behaviour, and must change whenever that does, for
	// example when it substitutes other values. It goes into the source's digest, and is
	// shown in messages, so hash any secret that is part of it. Without an ID the source
	// has no digest, and every deploy renders.
	ID string
}

// PostRender returns a source that passes another's output through post. A
// chart's crds/ and notes are not part of that output.
func PostRender(source Source, post PostRenderer) Source {
	if post.Text != nil {
		return &postTextSource{postSource{source, post}}
	}
	return postSource{source, post}
}

type postSource struct {
	inner Source
	post  PostRenderer
}

func (s postSource) Digest() string {
	if s.inner == nil || s.post.ID == "" || s.inner.Digest() == "" {
		return ""
	}
	text := fmt.Appendln(nil, s.inner.Digest(), s.post.ID)
	if s.post.Text != nil || s.post.SkipHooks {
		text = fmt.Append(text, s.post.Text != nil, s.post.SkipHooks)
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

func (s postSource) name() string { return strings.TrimSpace("post-renderer " + s.post.ID) }

func (s postSource) validate() error {
	switch {
	case s.inner == nil:
		return fmt.Errorf("%w: the source is nil", ErrInvalidInput)
	case (s.post.Func == nil) == (s.post.Text == nil):
		return fmt.Errorf("%w: a post-renderer needs either Func or Text", ErrInvalidInput)
	}
	return nil
}

func (s postSource) Render(ctx context.Context, in Input) (*Result, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	before, err := s.inner.Render(ctx, in)
	if err != nil {
		return nil, err
	}
	originals := before.objectsAndHooks()
	given := len(originals)
	if s.post.SkipHooks {
		given = len(before.Objects)
	}
	copies := make([]*unstructured.Unstructured, len(originals))
	byCopy, byLabel := map[*unstructured.Unstructured]Object{}, map[string]Object{}
	for i, o := range originals {
		copies[i] = o.DeepCopy()
		byCopy[copies[i]], byLabel[o.GetNamespace()+"/"+o.label()] = o, o
	}
	name := s.name()
	run := &postRun{input: in.withDefaults(), before: before}
	after, err := s.post.Func(context.WithValue(ctx, postRunKey{}, run), copies[:given:given])
	if err != nil {
		docs := make([]*document, len(originals))
		for i, o := range originals {
			docs[i] = &document{Document: Document{Text: o.Text}}
		}
		return nil, s.failure(ctx, err, before.rendering, docs)
	} else if given > 0 && len(after) == 0 {
		return nil, fmt.Errorf("%w in the output of the %s", ErrNoObjects, name)
	}
	after = slices.Concat(after, copies[given:])
	documents := make([]Document, len(after))
	for i, u := range after {
		if u == nil {
			return nil, &Error{File: name, Message: fmt.Sprintf("object %d is nil", i), cause: ErrInvalidDocument}
		}
		original := cmp.Or(byCopy[u], byLabel[u.GetNamespace()+"/"+Object{Unstructured: u}.label()])
		if documents[i], err = postDocument(name, before, original, u); err != nil {
			return nil, &Error{File: name, Message: err.Error(), cause: ErrInvalidDocument}
		}
	}
	r, err := before.withoutObjects().withDocuments(ctx, in, documents)
	if err != nil {
		return nil, err
	}
	r.Warnings, r.PostRenderers = append(r.Warnings, run.warnings...), append(r.PostRenderers, s.post.ID)
	if len(originals) > 0 {
		if err := r.requireObjects(ctx); err != nil {
			return nil, fmt.Errorf("after the %s: %w", name, err)
		}
	}
	return r, nil
}

// failure returns the post-renderer's error, which may quote its input, without
// the chart's secret values and the data of Secrets.
func (s postSource) failure(ctx context.Context, err error, r *rendering, input []*document) error {
	data := &redact.Set{}
	for _, d := range input {
		if !redact.MayHoldSecret(d.Text) {
			continue
		}
		tree, _ := decodeText(d.Text)
		if object, isYAML := tree.(map[string]any); isYAML {
			for _, secret := range redact.Secrets(object) {
				for _, value := range redact.Values(secret) {
					data.Add(value)
				}
			}
			continue
		}
		for _, private := range privateLines(d.Text, true) {
			for line := range strings.Lines(d.Text[private.start:private.end]) {
				data.Add(strings.Trim(line[len(maskPatterns().key.FindString(line)):], " \t\r\n\"'"))
			}
		}
	}
	return r.secretTexts(ctx).Error(data.Error(fmt.Errorf("%s: %w", s.name(), err)))
}

// postDocument keeps the text of an object that is as it was, and the origin of
// every field that is.
func postDocument(name string, before *Result, original Object, u *unstructured.Unstructured) (d Document, err error) {
	d = Document{Source: cmp.Or(original.Source, name), Text: original.Text}
	if original.Unstructured == nil || !reflect.DeepEqual(original.Object, u.Object) {
		if d.Text, err = encodeText(u.Object); err != nil || original.Unstructured == nil {
			return d, err
		}
	}
	d.Explain = func(ctx context.Context, o Object, field string) (*Explanation, error) {
		e, err := before.Explain(ctx, original, field)
		if err != nil {
			return nil, err
		}
		e.markIfChanged(name, original, o, field)
		return e, nil
	}
	return d, nil
}
