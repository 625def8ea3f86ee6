package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// PostRenderer changes what a source has rendered.
type PostRenderer struct {
	// Func gets copies of the objects and hooks, and returns those to use. It may
	// edit, add and drop. It may be called concurrently.
	Func func(ctx context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error)
	// ID names what Func does, and must change when that does. It goes into the
	// source's digest. Without it there is none, and every deploy renders.
	ID string
}

// PostRender returns a source that passes another's output through post. A
// chart's crds/ are not part of that output.
func PostRender(source Source, post PostRenderer) Source { return postSource{source, post} }

type postSource struct {
	inner Source
	post  PostRenderer
}

func (s postSource) Digest() string {
	if s.inner == nil || s.post.ID == "" || s.inner.Digest() == "" {
		return ""
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Appendln(nil, s.inner.Digest(), s.post.ID)))
}

func (s postSource) Render(ctx context.Context, in Input) (*Result, error) {
	if s.inner == nil || s.post.Func == nil {
		return nil, fmt.Errorf("%w: the source or the post-renderer's Func is nil", ErrInvalidInput)
	}
	before, err := s.inner.Render(ctx, in)
	if err != nil {
		return nil, err
	}
	originals := slices.Clone(before.Objects)
	for _, h := range before.Hooks {
		originals = append(originals, h.Object)
	}
	copies := make([]*unstructured.Unstructured, len(originals))
	byCopy, byLabel := map[*unstructured.Unstructured]Object{}, map[string]Object{}
	for i, o := range originals {
		copies[i] = o.DeepCopy()
		byCopy[copies[i]], byLabel[o.GetNamespace()+"/"+o.label()] = o, o
	}
	name := "post-renderer"
	if s.post.ID != "" {
		name += " " + s.post.ID
	}
	after, err := s.post.Func(ctx, copies)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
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
	r, err := Assemble(ctx, in, before.Chart, documents)
	if err != nil {
		return nil, err
	}
	if len(originals) > 0 {
		if err := r.requireObjects(ctx); err != nil {
			return nil, fmt.Errorf("after the %s: %w", name, err)
		}
	}
	r.Notes, r.APIsAsked, r.crds, r.rendering = before.Notes, before.APIsAsked, before.crds, before.rendering
	r.Warnings = append(slices.Clone(before.Warnings), slices.DeleteFunc(r.Warnings, func(w string) bool { return slices.Contains(before.Warnings, w) })...)
	return r, nil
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
		was, _ := yamltree.FieldText(original.Object, field)
		if is, exact := yamltree.FieldText(o.Object, field); is != was {
			if len(e.Frames) > 0 {
				e.Frames[0].Role = cmp.Or(e.Frames[0].Role, "before that, written at")
			}
			e.Object, e.Exact, e.Frames = o.label(), exact, slices.Insert(e.Frames, 0, Frame{File: name, Role: "last set by the"})
		}
		return e, nil
	}
	return d, nil
}
