package render

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sort"
	"strings"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// Document is one YAML document of a source. See [Assemble].
type Document struct {
	// Source names the file that it came from.
	Source string
	// Text has no line that starts with "---". It is parsed with a newline appended, as it
	// will be stored.
	Text string
	// Line is where Text starts in that file, or 0 if it is not from a file.
	Line int
	// Explain, if set, answers [Result.Explain] for the document's objects.
	// Otherwise the answer is the field's line in Source.
	Explain func(ctx context.Context, o Object, field string) (*Explanation, error)
}

type document struct {
	Document
	rendering *rendering // nil unless a template wrote it
	offset    int        // of Text in that template's output
	edit      *textEdit  // nil unless a post-renderer over text changed or added it
	original  *document  // what that post-renderer made it from, if that is known

	decoded bool
	tree    map[string]any // nil if it holds only comments
	kind    string

	indexOnce sync.Once
	index     *yamltree.Index // nil if the text does not parse
}

// splitDocuments yields each document with its offset, as Helm cuts them: at
// any line that starts with "---", dropping leading white space only.
func splitDocuments(stream string) iter.Seq2[int, string] {
	const marker = "---"
	trim := func(text string) string { return strings.TrimLeftFunc(text, unicode.IsSpace) }
	rest := trim(stream)
	parts := yamltree.Split(rest, func(line string) (int, bool) { return len(marker), strings.HasPrefix(line, marker) })
	return func(yield func(int, string) bool) {
		for offset, part := range parts {
			end := len(stream) - len(rest) + offset + len(part)
			if text := trim(part); !yield(end-len(text), text) {
				return
			}
		}
	}
}

const sourceComment = "# Source: "

func writeDocument(b *strings.Builder, source, text string) {
	b.WriteString("---\n" + sourceComment)
	b.WriteString(printable(source))
	b.WriteByte('\n')
	b.WriteString(text)
	b.WriteByte('\n')
}

// cutSource undoes writeDocument for a part that splitDocuments yields. source is
// empty if no comment names it.
func cutSource(part string) (source, text string) {
	text = strings.TrimSuffix(part, "\n")
	if rest, ok := strings.CutPrefix(text, sourceComment); ok {
		source, text, _ = strings.Cut(rest, "\n")
	}
	return strings.TrimSpace(source), text
}

// flaw is what is wrong with a document, and where.
type flaw struct {
	line    int // in the document, from 1
	message string
	cause   error
}

// decode parses the document, and checks the fields that Helm reads from it.
func (d *document) decode(budget *parseBudget) *flaw {
	if d.decoded {
		return nil
	}
	tree, err := budget.decode(d.Text)
	if syntax := (*yamltree.SyntaxError)(nil); errors.As(err, &syntax) {
		return &flaw{syntax.Line, "invalid YAML: " + syntax.Message, errSyntax}
	} else if err != nil {
		return &flaw{1, err.Error(), err}
	} else if tree == nil {
		d.decoded = true
		return nil
	}
	var isMap bool
	if d.tree, isMap = tree.(map[string]any); !isMap {
		return &flaw{d.lineOf(""), "the document is not a map, so it is not a Kubernetes object", ErrInvalidDocument}
	}
	if field, want := misshapen(d.tree); field != "" {
		return &flaw{d.lineOf(field), field + " must be " + want, ErrInvalidDocument}
	}
	d.kind, d.decoded = textAt(d.tree, "kind"), true
	return nil
}

// misshapen returns the first identifying field of the wrong shape, if any.
func misshapen(object map[string]any) (field, want string) {
	isText := func(v any) bool {
		_, ok := engine.ScalarText(v)
		return ok || v == nil
	}
	for _, field := range []string{"apiVersion", "kind", "metadata.name"} {
		if !isText(nested.Value(object, strings.Split(field, ".")...)) {
			return field, "a string"
		}
	}
	var m map[string]any
	for _, field := range []string{"metadata", "metadata.annotations"} {
		v := nested.Value(object, strings.Split(field, ".")...)
		if m, _ = v.(map[string]any); m == nil && v != nil {
			return field, "a map"
		}
	}
	for key, v := range m {
		if isText(v) {
			continue
		}
		if name := fmt.Sprintf("metadata.annotations[%q]", key); field == "" || name < field {
			field = name
		}
	}
	return field, "a string"
}

func (d *document) locate(field string) (yamltree.Span, bool) {
	d.indexOnce.Do(func() { d.index, _ = yamltree.NewIndex([]byte(d.Text)) })
	if d.index == nil {
		return yamltree.Span{}, false
	}
	return d.index.Locate(field), true
}

func (d *document) lineOf(field string) int {
	span, _ := d.locate(field)
	return max(span.Line, 1)
}

// faultyLine finds the line that breaks a document: the one after the longest
// beginning that still parses. The line that the parser reports is where it
// gave up, which is often one off, and far off after an unclosed quote.
func faultyLine(ctx context.Context, text string, reported int) int {
	var ends []int
	end := 0
	for line := range strings.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	budget := 32 << 20
	parses := func(lines int) bool {
		if budget -= max(ends[lines-1], 16<<10); ctx.Err() != nil {
			budget = -1
		}
		tree, err := decodeText(text[:ends[lines-1]])
		_, isText := tree.(string) // stray text only fails at the next key
		return err == nil && !isText
	}
	line := min(reported+1, len(ends))
	if reported == 0 || parses(line) {
		line = min(1+sort.Search(len(ends), func(i int) bool { return budget < 0 || !parses(i+1) }), len(ends))
	}
	for line > 1 && budget > 0 && !parses(line-1) {
		line--
	}
	if budget <= 0 {
		return max(min(reported, len(ends)), 1)
	}
	return line
}

// placed is an object and where it stands.
type placed struct {
	Object
	doc    *document
	prefix string // its path in a List, such as "items[2]."
}

func (d *document) whole() placed {
	return placed{Object: Object{&unstructured.Unstructured{Object: d.tree}, d.Source, d.Text}, doc: d}
}

// objects returns the document's object, or the items of its List.
func (d *document) objects() ([]placed, *flaw) {
	if d.tree == nil {
		return nil, nil
	}
	return d.whole().flatten()
}

func (p placed) flatten() ([]placed, *flaw) {
	tree := p.Unstructured.Object
	kind, isList := strings.CutSuffix(textAt(tree, "kind"), "List")
	content, hasItems := tree["items"]
	items, ok := content.([]any)
	if !isList || !ok && content != nil || !hasItems && kind != "" {
		return p.withText()
	}
	var all []placed
	for i, item := range items {
		field := fmt.Sprintf("%sitems[%d]", p.prefix, i)
		object, isMap := item.(map[string]any)
		if item == nil {
			continue
		} else if !isMap {
			return nil, &flaw{p.doc.lineOf(field), field + " is not a map, so it is not a Kubernetes object", ErrInvalidDocument}
		}
		if object["kind"] == nil && object["apiVersion"] == nil && kind != "" {
			object["kind"], object["apiVersion"] = kind, tree["apiVersion"]
		}
		own := Object{Unstructured: &unstructured.Unstructured{Object: object}, Source: p.Source}
		// Helm keeps a document as a whole, so a List's policy holds for its items.
		policy := []string{"metadata", "annotations", kinds.PolicyAnnotation}
		if text := nested.Text(tree, policy...); text != "" && nested.Value(object, policy...) == nil {
			annotations := map[string]string{policy[2]: text}
			maps.Copy(annotations, own.GetAnnotations())
			own.SetAnnotations(annotations)
		}
		inner, bad := placed{own, p.doc, field + "."}.flatten()
		if bad != nil {
			return nil, bad
		}
		all = append(all, inner...)
	}
	return all, nil
}

// withText gives an item of a List a text of its own.
func (p placed) withText() ([]placed, *flaw) {
	if p.prefix != "" {
		var err error
		if p.Text, err = encodeText(p.Unstructured.Object); err != nil {
			return nil, &flaw{p.doc.lineOf(strings.TrimSuffix(p.prefix, ".")), err.Error(), ErrInvalidDocument}
		}
	}
	return []placed{p}, nil
}

// textAt reads a scalar as text, as Helm does with an unquoted name or weight.
func textAt(tree any, keys ...string) string {
	text, _ := engine.ScalarText(nested.Value(tree, keys...))
	return text
}
