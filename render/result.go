package render

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// Object is a rendered object. Whole numbers in it are int64.
type Object struct {
	*unstructured.Unstructured
	// Source names its template or file.
	Source string
	// Text is its YAML document. An item of a List gets one of its own.
	Text string
}

// label names the object as "Kind/name".
func (o Object) label() string {
	return textAt(o.Object, "kind") + "/" + cmp.Or(textAt(o.Object, "metadata", "name"), o.GetGenerateName())
}

// Result is a rendered source.
type Result struct {
	// Chart is what was rendered, with the values as the templates left them. Other
	// sources supply a placeholder chart, so that Helm can list the release.
	Chart *chart.Resolved
	// Objects are in Helm's order of kinds, without hooks. Lists are flattened,
	// identical copies appear once, and namespaces are as written. A document
	// that lacks apiVersion or kind is among them, and in Warnings.
	Objects []Object
	// Hooks are in the order of kinds too.
	Hooks []Hook
	// Manifest is the text that a release stores: all documents but hooks.
	Manifest string
	Notes    string
	Warnings []string
	// APIsAsked holds the sorted arguments of .Capabilities.APIVersions.Has, or
	// "*" alone if a template read the list itself.
	APIsAsked []string
	// PostRenderers holds the ID of each post-renderer that ran, in order.
	// One without an ID is listed as "".
	PostRenderers []string

	manifest  []*document
	places    []placed // of objects and hooks
	crds      *crdCache
	rendering *rendering // nil unless templates were run
}

// Assemble makes a Result from documents, for a [Source] that is not a chart.
// It parses and sorts them, sets hooks apart and refuses duplicates, just as is
// done with a chart's output. c becomes the result's Chart.
func Assemble(ctx context.Context, in Input, c *chart.Resolved, documents []Document) (*Result, error) {
	if c == nil {
		return nil, fmt.Errorf("%w: the chart is nil", ErrInvalidInput)
	}
	return (&Result{Chart: c}).withDocuments(ctx, in, documents)
}

// withDocuments fills in a result that has no objects yet.
func (r *Result) withDocuments(ctx context.Context, in Input, documents []Document) (*Result, error) {
	u, err := newUnparsed(ctx, r, documents)
	if err != nil {
		return nil, err
	}
	return parallel.Detach(ctx, func() (*Result, error) { return u.parse(ctx, in.withDefaults().Namespace) })
}

// withoutObjects returns what a post-renderer leaves as it is.
func (r *Result) withoutObjects() *Result {
	return &Result{Chart: r.Chart, Notes: r.Notes, Warnings: slices.Clone(r.Warnings), APIsAsked: r.APIsAsked,
		PostRenderers: slices.Clone(r.PostRenderers), crds: r.crds, rendering: r.rendering}
}

func (r *Result) objectsAndHooks() []Object {
	all := slices.Clone(r.Objects)
	for _, h := range r.Hooks {
		all = append(all, h.Object)
	}
	return all
}

// decodeAll parses documents in parallel, and returns the flaws by index.
func decodeAll(ctx context.Context, docs []*document, budget *parseBudget) ([]*flaw, error) {
	flaws := make([]*flaw, len(docs))
	var failed atomic.Pointer[int] // only the first flaw is reported
	return flaws, parallel.Each(ctx, len(docs), parseWorkers(), func(i int) error {
		if at := failed.Load(); at != nil && *at < i {
			return nil
		}
		if flaws[i] = docs[i].decode(budget); flaws[i] != nil {
			failed.Store(new(i))
		}
		return nil
	})
}

func (r *Result) assemble(ctx context.Context, namespace string, docs []*document, budget *parseBudget) error {
	flaws, err := decodeAll(ctx, docs, budget)
	if err != nil {
		return err
	}
	size := 0
	for i, d := range docs {
		if flaws[i] != nil {
			return d.errorAt(ctx, flaws[i])
		}
		size += len(d.Source) + len(d.Text) + 16
	}
	slices.SortStableFunc(docs, func(a, b *document) int { return kinds.CompareInstall(a.kind, b.kind) })
	var manifest strings.Builder
	manifest.Grow(size)
	var objects []placed
	for _, d := range docs {
		if err := ctx.Err(); err != nil {
			return err
		}
		if r.addHook(d) {
			continue
		}
		found, bad := d.objects()
		if bad != nil {
			return d.errorAt(ctx, bad)
		}
		objects = append(objects, found...)
		r.manifest = append(r.manifest, d)
		writeDocument(&manifest, d.Source, d.Text)
	}
	r.Manifest = manifest.String()
	// Items of Lists join the objects of their own kind.
	slices.SortStableFunc(objects, func(a, b placed) int { return kinds.CompareInstall(a.GetKind(), b.GetKind()) })
	return r.addObjects(ctx, namespace, objects)
}

func (r *Result) addObjects(ctx context.Context, namespace string, objects []placed) error {
	type identity struct{ group, kind, namespace, name string }
	seen := make(map[identity]placed, len(objects))
	for _, p := range objects {
		gvk := p.GroupVersionKind()
		id := identity{gvk.Group, gvk.Kind, cmp.Or(p.GetNamespace(), namespace), textAt(p.Unstructured.Object, "metadata", "name")}
		if p.GetAPIVersion() == "" || p.GetKind() == "" {
			r.warnf(p.Source, "a document has no apiVersion or no kind, and cannot be applied")
		} else if first, again := seen[id]; again && id.name != "" {
			if reflect.DeepEqual(withoutNamespace(first.Object), withoutNamespace(p.Object)) {
				continue
			}
			return duplicateError(ctx, first, p)
		}
		seen[id] = p
		r.Objects, r.places = append(r.Objects, p.Object), append(r.places, p)
	}
	return nil
}

func withoutNamespace(o Object) map[string]any {
	tree := maps.Clone(o.Object)
	metadata := maps.Clone(tree["metadata"].(map[string]any))
	delete(metadata, "namespace")
	tree["metadata"] = metadata
	return tree
}

func duplicateError(ctx context.Context, first, second placed) error {
	at := func(p placed, message string) *Error {
		return p.doc.errorAt(ctx, &flaw{p.doc.lineOf(p.prefix + "metadata.name"), message, ErrDuplicateObject})
	}
	other := at(first, "")
	return at(second, fmt.Sprintf("%s is also defined in %s, with different content", second.label(), position(other.File, other.Line)))
}

func (r *Result) warnf(source, format string, args ...any) {
	r.Warnings = append(r.Warnings, printable(source+": "+fmt.Sprintf(format, args...)))
}
