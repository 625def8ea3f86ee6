package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// postTextSource runs [PostRenderer.Text].
type postTextSource struct{ postSource }

func (s *postTextSource) Render(ctx context.Context, in Input) (*Result, error) {
	return renderAndParse(ctx, s, in)
}

func (s *postTextSource) renderText(ctx context.Context, in Input) (*unparsed, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	u, err := unparsedOf(ctx, s.inner, in)
	if err != nil {
		return nil, err
	}
	u.result.PostRenderers = append(u.result.PostRenderers, s.post.ID)
	var given, skipped []*document
	var stream strings.Builder
	budget := u.budget(textSize(u.docs))
	for _, d := range u.docs {
		if s.post.SkipHooks && d.isHook(budget) {
			skipped = append(skipped, d)
		} else {
			given = append(given, d)
			writeDocument(&stream, d.Source, d.Text)
		}
	}
	text, err := s.run(ctx, in, stream.String())
	if err != nil {
		return nil, s.failure(ctx, err, u.result.rendering, u.docs)
	} else if text == stream.String() {
		return u, nil
	}
	u.output = func() string { return text }
	edit := &textEdit{name: s.name(), rendering: u.result.rendering, budget: u.budget(stream.Len() + len(text))}
	returned, err := edit.documents(ctx, given, text)
	if err != nil {
		return nil, u.withOutput(err)
	}
	u.docs = slices.Concat(returned, skipped)
	if slices.ContainsFunc(given, func(d *document) bool { return hasContent(d.Text) }) {
		// An empty output would delete the whole release.
		u.checks = append(u.checks, func(_ context.Context, r *Result) error {
			if !slices.ContainsFunc(r.Objects, func(o Object) bool { return o.GetKind() != "" }) && len(r.Hooks) <= len(skipped) {
				return fmt.Errorf("%w in the output of the %s", ErrNoObjects, s.name())
			}
			return nil
		})
	}
	return u, nil
}

// run calls the post-renderer, unless a render with the same Draws has already
// given it this text.
func (s *postTextSource) run(ctx context.Context, in Input, text string) (string, error) {
	type call struct {
		source *postTextSource
		input  [sha256.Size]byte
	}
	data := []byte(text)
	return repeat(in.Draws, call{s, sha256.Sum256(data)}, func() (string, error) {
		output, err := s.post.Text(ctx, data)
		if err == nil { // drops a byte order mark, and decodes UTF-16 that starts with one
			output, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), output)
		}
		return string(output), err
	})
}

// isHook reports false for a document that is not YAML yet.
func (d *document) isHook(budget *parseBudget) bool {
	return strings.Contains(d.Text, hookAnnotation) && d.decode(budget) == nil && annotatedAsHook(d.tree)
}

// textEdit is one run of a post-renderer over text.
type textEdit struct {
	name      string
	rendering *rendering // nil unless templates were run
	budget    *parseBudget
}

// documents cuts the post-renderer's output into documents, and finds for each
// the given one that it came from. One that is unchanged is used as it is.
func (e *textEdit) documents(ctx context.Context, given []*document, output string) ([]*document, error) {
	sources, byText := map[string]string{}, map[string][]*document{}
	for _, d := range given {
		sources[printable(d.Source)], byText[d.Text] = d.Source, append(byText[d.Text], d)
	}
	var all, changed []*document
	unchanged := map[*document]bool{}
	for _, text := range splitDocuments(output) {
		if err := e.budget.take(documentBytes); err != nil {
			return nil, &Error{File: e.name, Message: err.Error(), cause: err}
		}
		name, text := cutSource(text)
		// Only known names are taken, since Result.Files makes paths of them.
		d := &document{Document: Document{Source: sources[name], Text: text}, edit: e}
		if same := byText[text]; len(same) > 0 {
			d, byText[text] = same[0], same[1:]
			unchanged[d] = true
		} else {
			changed = append(changed, d)
		}
		all = append(all, d)
	}
	left := slices.DeleteFunc(slices.Clone(given), func(d *document) bool { return unchanged[d] })
	if err := e.pair(ctx, left, changed); err != nil {
		return nil, err
	}
	for _, d := range changed {
		if bad := d.lostText(); bad != nil {
			return nil, d.errorAt(ctx, bad)
		}
	}
	return all, nil
}

// pair sets the original and the Source of each changed document. It goes by the
// object's identity and then, where a placeholder hides that, by the order of a
// file's documents.
func (e *textEdit) pair(ctx context.Context, originals, changed []*document) error {
	both := slices.Concat(originals, changed)
	err := parallel.Each(ctx, len(both), parseWorkers(), func(i int) error {
		both[i].decode(e.budget) // parsing the result reports the flaws that remain
		return nil
	})
	if err != nil {
		return err
	}
	name := func(d *document) string {
		if !d.decoded || d.tree == nil {
			return ""
		}
		return d.whole().label()
	}
	qualified := func(d *document) string {
		if name(d) == "" {
			return ""
		}
		return textAt(d.tree, "metadata", "namespace") + "/" + name(d)
	}
	taken := map[*document]bool{}
	for _, key := range []func(*document) string{qualified, name, func(d *document) string { return d.Source }} {
		waiting := map[string][]*document{}
		for _, d := range originals {
			if !taken[d] {
				waiting[key(d)] = append(waiting[key(d)], d)
			}
		}
		delete(waiting, "")
		for _, d := range changed {
			if same := waiting[key(d)]; d.original == nil && len(same) > 0 && (d.Source == "" || d.Source == same[0].Source) {
				d.original, d.Source, waiting[key(d)] = same[0], same[0].Source, same[1:]
				taken[d.original] = true
			}
		}
	}
	for _, d := range changed {
		d.Source = cmp.Or(d.Source, e.name)
	}
	return nil
}

// lostText finds text that a YAML parser would drop because of the post-renderer.
func (d *document) lostText() *flaw {
	var before string
	if d.original != nil {
		before = d.original.Text
	}
	if offset := secondObject(d.Text); offset > 0 && secondObject(before) == 0 || isJSONStream(d.Text) {
		return &flaw{1 + offset, "the " + d.edit.name + ` wrote two objects in one document: put "---" between them`, ErrInvalidDocument}
	}
	if offset := outdented(d.Text); offset > 0 && outdented(before) == 0 {
		return &flaw{1 + offset, "the " + d.edit.name + " indented this line less than the document's first", ErrInvalidDocument}
	}
	return nil
}
