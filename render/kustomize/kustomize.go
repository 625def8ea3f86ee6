// Package kustomize makes a [render.Source] of a Kustomize directory, and a
// [render.PostRenderer] of Kustomize patches. It builds on Kustomize's own
// library, with no plugins, and with no remote bases unless asked.
package kustomize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render"
)

// ErrRemote is the cause of an [*Error] about a URL or Git repository in a
// kustomization.
var ErrRemote = errors.New("remote resources are not allowed")

// Error reports a directory that Kustomize cannot build, or one that is too large
// to try, in which case it wraps a [*render.LimitError].
type Error struct {
	Dir string
	Err error
}

func (e *Error) Error() string { return fmt.Sprintf("kustomize %s: %v", e.Dir, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// Options configure a build.
type Options struct {
	// AllowRemote lets Kustomize download files and run git for remote bases.
	// Only [LoadPath] can, and the download cannot be cancelled.
	AllowRemote bool
}

// Load builds the directory dir of fsys, in which its bases must be too.
func Load(fsys fs.FS, dir string, opts Options) (render.Source, error) {
	return LoadContext(context.Background(), fsys, dir, opts)
}

// LoadContext is [Load] that returns within a second of the context's end.
// Kustomize cannot be interrupted, so the build may finish in the background.
func LoadContext(ctx context.Context, fsys fs.FS, dir string, opts Options) (render.Source, error) {
	if fsys == nil || !fs.ValidPath(dir) || opts.AllowRemote {
		return nil, fmt.Errorf("%w: Load needs a file system and a path within it, and cannot fetch remote bases", render.ErrInvalidInput)
	}
	return load(ctx, mounted{filesys.MakeFsInMemory(), fsys}, filepath.Join(string(filepath.Separator), dir), dir, opts)
}

// LoadPath builds a directory on disk. Like Kustomize, it reports deprecated
// fields on the process's standard error.
func LoadPath(dir string, opts Options) (render.Source, error) {
	return LoadPathContext(context.Background(), dir, opts)
}

// LoadPathContext is [LoadPath] that can be cancelled like [LoadContext].
func LoadPathContext(ctx context.Context, dir string, opts Options) (render.Source, error) {
	disk := filesys.MakeFsOnDisk()
	root, err := filesys.ConfirmDir(disk, dir)
	if err != nil {
		return nil, &Error{dir, err}
	}
	return load(ctx, disk, root.String(), filepath.Base(root.String()), opts)
}

// project is a directory with every file that building it read.
type project struct {
	files *snapshot
	root  string // absolute
	name  string // what errors and origins call the root

	steps func() []step // the edits that the layers make, last first
	mu    sync.Mutex
	built map[int][]item // by the number of steps left out
}

// item is an object of a build.
type item struct {
	*unstructured.Unstructured
	origin string // the file or kustomization that it began in, relative to the root
}

func load(ctx context.Context, fsys filesys.FileSystem, root, name string, opts Options) (render.Source, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return parallel.Detach(ctx, func() (render.Source, error) { return buildSource(fsys, root, name, opts) })
}

func buildSource(fsys filesys.FileSystem, root, name string, opts Options) (render.Source, error) {
	p := &project{files: newSnapshot(fsys, opts.AllowRemote), root: root, name: filepath.ToSlash(name), built: map[int][]item{}}
	if err := checkGrowth(fsys, root); err != nil {
		return nil, &Error{name, err}
	}
	p.steps = sync.OnceValue(p.findSteps)
	items, err := p.build(nil)
	if err != nil {
		return nil, p.explainFailure(err)
	}
	if len(items) == 0 {
		return nil, &Error{name, render.ErrNoObjects}
	}
	p.built[0] = items
	documents := make([]render.Document, len(items))
	for i, it := range items {
		text, err := yamltree.Encode(it.Object)
		if err != nil {
			return nil, &Error{name, err}
		}
		documents[i] = render.Document{Source: p.shown(filepath.Join(root, it.origin)), Text: strings.TrimSuffix(string(text), "\n"), Explain: p.explainer(i)}
	}
	return render.Documents("kustomize", documents)
}

// shown returns the name by which a file is reported.
func (p *project) shown(path string) string {
	relative, err := filepath.Rel(p.root, path)
	if err != nil {
		return path
	}
	return filepath.ToSlash(filepath.Join(p.name, relative))
}

// library guards Kustomize, which keeps its schemas in global variables.
var library sync.Mutex

const originAnnotation = "config.kubernetes.io/origin"

// build runs Kustomize, on kustomizations that edit has changed.
func (p *project) build(edit func(path string, kustomization map[string]any)) ([]item, error) {
	items, err := p.run(edit, true)
	if err != nil || !slices.ContainsFunc(items, func(it item) bool { return mentionsOrigin(it.Object) }) {
		return items, err
	}
	// A replacement or patch may have copied the annotations to another field.
	untraced, err := p.run(edit, false)
	for i := range min(len(items), len(untraced)) {
		untraced[i].origin = items[i].origin
	}
	return untraced, err
}

func mentionsOrigin(tree any) bool {
	switch tree := tree.(type) {
	case []any:
		return slices.ContainsFunc(tree, mentionsOrigin)
	case map[string]any:
		for key, value := range tree {
			if key == originAnnotation || mentionsOrigin(value) {
				return true
			}
		}
	}
	return false
}

// run is one build, in which Kustomize notes each object's origin if traced.
func (p *project) run(edit func(path string, kustomization map[string]any), traced bool) (items []item, err error) {
	wanted := false // the user asked for origin annotations
	view := p.files.view(func(path string, kustomization map[string]any) bool {
		if edit != nil {
			edit(path, kustomization)
		}
		if filepath.Dir(path) != p.root {
			return edit != nil
		}
		asked, _ := kustomization["buildMetadata"].([]any)
		if wanted = slices.Contains(asked, any("originAnnotations")); traced && !wanted && len(kustomization) > 0 {
			kustomization["buildMetadata"] = append(asked, "originAnnotations")
		}
		return true
	})
	library.Lock()
	defer library.Unlock()
	defer recoverInto(&err)
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(view, p.root)
	if view.refused != nil {
		return nil, view.refused
	} else if err != nil {
		return nil, err
	}
	for _, r := range resources.Resources() {
		text, err := r.MarshalJSON()
		if err != nil {
			return nil, err
		}
		it := item{Unstructured: &unstructured.Unstructured{}}
		if err := it.UnmarshalJSON(text); err != nil {
			return nil, fmt.Errorf("%s is not a Kubernetes object", r.CurId())
		}
		var origin struct{ Path, ConfiguredIn string }
		note, _, _ := unstructured.NestedString(it.Object, "metadata", "annotations", originAnnotation)
		_ = yaml.Unmarshal([]byte(note), &origin) // without an origin, the object is the root's
		if it.origin = origin.Path + origin.ConfiguredIn; !wanted {
			unstructured.RemoveNestedField(it.Object, "metadata", "annotations", originAnnotation)
			if rest, found, _ := unstructured.NestedMap(it.Object, "metadata", "annotations"); found && len(rest) == 0 {
				unstructured.RemoveNestedField(it.Object, "metadata", "annotations")
			}
		}
		items = append(items, it)
	}
	return items, nil
}

// recoverInto turns a panic, which Kustomize raises on some malformed input,
// into an error.
func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("malformed input: %v", value)
	}
}
