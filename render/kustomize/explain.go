package kustomize

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render"
)

// Kustomize keeps no record of who set a field. To find out, the build is run
// again without its last edit, then without its last two, and so on: the edit
// whose absence first changes the field is the one that last set it.

// step is one edit: a field of a kustomization, or one entry of it.
type step struct {
	file  string
	key   string
	index int    // -1 for the whole field
	patch string // the file that the entry names, if any
}

// The fields that edit objects, in the order in which a layer applies them.
// Its components come in between.
var (
	generators   = strings.Fields("configMapGenerator secretGenerator generators")
	transformers = strings.Fields("patchesStrategicMerge patches namespace namePrefix nameSuffix labels commonLabels commonAnnotations patchesJson6902 replicas images replacements transformers")
)

func (p *project) findSteps() []step {
	library.Lock()
	defer library.Unlock()
	var steps []step
	seen := map[string]bool{}
	var visit func(dir string)
	visit = func(dir string) {
		i := slices.IndexFunc(p.files.order, func(path string) bool { return filepath.Dir(path) == dir && isKustomization(path) })
		if i < 0 || seen[dir] {
			return
		}
		seen[dir] = true
		file := p.files.order[i]
		tree := firstMap(p.files.content[file])
		for _, key := range slices.Concat([]string{"resources", "bases"}, generators, []string{"components"}, transformers) {
			if key != "resources" && key != "bases" && key != "components" {
				steps = append(steps, stepsOf(file, key, tree[key])...)
				continue
			}
			for _, name := range stringsIn(tree[key]) {
				if place, known := p.files.places[filepath.Join(dir, name)]; known && place[1] == "" {
					visit(place[0])
				}
			}
		}
	}
	visit(p.root)
	slices.Reverse(steps)
	return steps
}

func stepsOf(file, key string, value any) []step {
	entries, isList := value.([]any)
	if !isList && value != nil {
		return []step{{file: file, key: key, index: -1}}
	}
	steps := make([]step, len(entries))
	for i, entry := range entries {
		name, _ := entry.(string)
		if fields, isMap := entry.(map[string]any); isMap {
			name, _ = fields["path"].(string)
		}
		if steps[i] = (step{file: file, key: key, index: i}); name != "" {
			steps[i].patch = filepath.Join(filepath.Dir(file), name)
		}
	}
	return steps
}

// without returns the build that lacks the last n steps, or nil if there is none.
func (p *project) without(n int) []item {
	p.mu.Lock()
	defer p.mu.Unlock()
	items, known := p.built[n]
	if known {
		return items
	}
	undone := p.steps()[:n]
	items, _ = p.build(func(path string, kustomization map[string]any) {
		for _, s := range undone {
			if entries, isList := kustomization[s.key].([]any); s.file == path && isList {
				kustomization[s.key] = entries[:s.index]
			} else if s.file == path {
				delete(kustomization, s.key)
			}
		}
		modernize(kustomization)
	})
	p.built[n] = items
	return items
}

// modernize replaces deprecated fields, of which Kustomize would warn at every
// build, and keeps a layer that has lost all its fields from counting as empty.
func modernize(k map[string]any) {
	list := func(key string) []any {
		entries, _ := k[key].([]any)
		delete(k, key)
		return entries
	}
	k["resources"] = append(list("resources"), list("bases")...)
	var patches []any
	for _, patch := range stringsIn(list("patchesStrategicMerge")) {
		if strings.Contains(patch, "\n") {
			patches = append(patches, map[string]any{"patch": patch})
		} else {
			patches = append(patches, map[string]any{"path": patch})
		}
	}
	k["patches"] = slices.Concat(patches, list("patches"), list("patchesJson6902"))
	if pairs := k["commonLabels"]; pairs != nil {
		k["labels"] = append(list("labels"), map[string]any{"pairs": pairs, "includeSelectors": true})
		delete(k, "commonLabels")
	}
	k["metadata"] = map[string]any{"name": "layer"}
}

// counterpart finds in an earlier build the object that became later[i]. Names
// change between builds, but origin, kind and order do not.
func counterpart(earlier, later []item, i int) int {
	siblings := func(items []item) (found []int) {
		for j, it := range items {
			if it.origin == later[i].origin && it.GetKind() == later[i].GetKind() {
				found = append(found, j)
			}
		}
		return found
	}
	was, is := siblings(earlier), siblings(later)
	if len(was) == len(is) {
		return was[slices.Index(is, i)]
	}
	for _, j := range was {
		if earlier[j].GetName() == later[i].GetName() && earlier[j].GetNamespace() == later[i].GetNamespace() {
			return j
		}
	}
	return -1
}

func (p *project) explainer(index int) func(context.Context, render.Object, string) (*render.Explanation, error) {
	return func(ctx context.Context, o render.Object, field string) (*render.Explanation, error) {
		later, i := p.without(0), index
		value, exact := yamltree.FieldText(later[i].Object, field)
		e := &render.Explanation{Object: o.GetKind() + "/" + o.GetName(), Field: field, Exact: exact}
		for n, s := range p.steps() {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			earlier, err := parallel.Detach(ctx, func() ([]item, error) { return p.without(n + 1), nil })
			if err != nil {
				return nil, err
			}
			if earlier == nil {
				continue // what remains depends on this step
			}
			j := counterpart(earlier, later, i)
			was := ""
			if j >= 0 {
				was, _ = yamltree.FieldText(earlier[j].Object, field)
			}
			if len(e.Frames) == 0 && (was != value || j < 0) {
				e.Frames = p.framesOf(ctx, s, later[i], field)
			}
			if j < 0 { // this step generated the object
				break
			}
			later, i = earlier, j
		}
		origin := filepath.Join(p.root, later[i].origin)
		frame, _ := p.frameIn(ctx, origin, later[i], field)
		if len(e.Frames) > 0 {
			frame.Role = "in an object that comes from"
		}
		e.Frames = append(e.Frames, frame)
		return e, nil
	}
}

// framesOf locates a step in its kustomization and, for a patch, in the patch.
func (p *project) framesOf(ctx context.Context, s step, it item, field string) []render.Frame {
	entry := s.key
	if s.index >= 0 {
		entry = fmt.Sprintf("%s[%d]", s.key, s.index)
	}
	// No excerpt: a generator's literals may be secret.
	layer := render.Frame{File: p.shown(s.file), Define: entry, Role: "last set by"}
	if span, ok := yamltree.Locate(p.read(s.file), entry); ok {
		layer.Line = span.Line
	}
	if p.read(s.patch) == nil {
		return []render.Frame{layer}
	}
	patch, _ := p.frameIn(ctx, s.patch, it, field)
	patch.Role, layer.Role = layer.Role, "applied by"
	return []render.Frame{patch, layer}
}

func (p *project) read(path string) []byte {
	library.Lock()
	defer library.Unlock()
	return p.files.content[path]
}

// frameIn locates a field of an object in a file of manifests or patches.
func (p *project) frameIn(ctx context.Context, path string, it item, field string) (render.Frame, error) {
	frame := render.Frame{File: p.shown(path)}
	result, err := p.parse(ctx, path)
	if err != nil {
		return frame, err
	}
	objects := result.Objects
	for _, h := range result.Hooks {
		objects = append(objects, h.Object)
	}
	objects = slices.DeleteFunc(objects, func(o render.Object) bool { return o.GetKind() != it.GetKind() })
	// A patch may know the object by an earlier name, which the later one contains.
	i := slices.IndexFunc(objects, func(o render.Object) bool { return o.GetName() == it.GetName() })
	if i < 0 {
		i = slices.IndexFunc(objects, func(o render.Object) bool { return len(objects) == 1 || strings.Contains(it.GetName(), o.GetName()) })
	}
	if i < 0 {
		return frame, nil
	}
	e, err := result.Explain(ctx, objects[i], field)
	if err != nil || len(e.Frames) == 0 {
		return frame, err
	}
	return e.Frames[0], nil
}

func (p *project) parse(ctx context.Context, path string) (*render.Result, error) {
	source, err := render.ReadManifests(p.shown(path), bytes.NewReader(p.read(path)), render.ManifestOptions{})
	if err != nil {
		return nil, err
	}
	return source.Render(ctx, render.Input{})
}
