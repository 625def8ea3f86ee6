package kustomize

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/utils"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// A JSON patch's copy operation, a replacement, or a base that is included twice
// can each double the output, so forty lines can ask for terabytes. This file
// follows the layers before the build, and bounds what they may add.

// maxCopies bounds the comparing of each copy with those before it.
const maxCopies = 20_000

// fieldCopy is a copy or move of a field. A list's item is "*" in its paths.
type fieldCopy struct {
	from, to         []string
	fromKind, toKind string // "" for any
	// since is the first of the earlier copies that were made in the same objects.
	since int
}

// layerWalk lists the copies of a build in the order in which they are made.
type layerWalk struct {
	fsys          filesys.FileSystem
	layers, bytes int
	active        map[string]bool
	copies        []fieldCopy
	// largest is the size of the largest value in any file, by its key. That of
	// a whole document is under "", and that of a text under "*".
	largest map[string]int64
	err     error
}

func checkGrowth(fsys filesys.FileSystem, root string) error {
	w := &layerWalk{fsys: fsys, active: map[string]bool{}, largest: map[string]int64{}}
	if w.layer(root, 0); w.err != nil {
		return w.err
	}
	sizes, total := make([]int64, len(w.copies)), int64(0)
	for i, c := range w.copies {
		size, within := w.ownSize(c.from), int64(0)
		for j := c.since; j < i; j++ {
			switch earlier := w.copies[j]; {
			case !earlier.feeds(c):
			case len(earlier.to) > len(c.from):
				within += sizes[j]
			default:
				size = max(size, sizes[j])
			}
		}
		sizes[i] = size + within
		if total += sizes[i]; total > maxCopiedBytes {
			return errCopies()
		}
	}
	return nil
}

// feeds reports whether a later copy may read what c has written.
func (c fieldCopy) feeds(later fieldCopy) bool {
	for i := range min(len(c.to), len(later.from)) {
		if a, b := c.to[i], later.from[i]; a != b && a != "*" && b != "*" {
			return false
		}
	}
	return c.toKind == "" || later.fromKind == "" || c.toKind == later.fromKind
}

// ownSize is the most that a field holds before any copy.
func (w *layerWalk) ownSize(path []string) int64 {
	for _, key := range slices.Backward(path) {
		if size, known := w.largest[key]; key != "*" && known {
			return size
		} else if key != "*" {
			return w.largest["*"] // a generator or transformer makes it
		}
	}
	return w.largest[""]
}

func (w *layerWalk) layer(dir string, since int) {
	if w.active[dir] {
		return // Kustomize reports the cycle
	} else if w.layers++; w.layers > maxLayers {
		w.err = limit.Exceeded("the number of times that bases and components are included", maxLayers)
		return
	}
	w.active[dir] = true
	defer delete(w.active, dir)
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		for _, tree := range w.file(dir, name) {
			w.note("", tree)
			for _, name := range stringsIn(slices.Concat(listAt(tree, "resources"), listAt(tree, "bases"))) {
				w.follow(dir, name, len(w.copies), 0)
			}
			for _, key := range slices.Concat(generators, []string{"components"}, transformers) {
				w.edits(dir, fieldAt(tree, key), since, 0)
			}
		}
	}
}

// follow reads a directory, a file, or a text that stands in place of one.
func (w *layerWalk) follow(dir, name string, since, depth int) {
	if w.err != nil || depth > maxInlineDepth {
		return
	}
	trees := decodeAll([]byte(name))
	if place, file, err := w.fsys.CleanedAbs(filepath.Join(dir, name)); err == nil && file == "" {
		w.layer(place.String(), since)
	} else if err == nil {
		trees = w.file(dir, name)
	}
	for _, tree := range trees {
		w.note("", tree)
		w.edits(dir, tree, since, depth+1)
	}
}

// file returns the maps and lists in a file that Kustomize would read.
func (w *layerWalk) file(dir, name string) []any {
	place, file, err := w.fsys.CleanedAbs(filepath.Join(dir, name))
	if err != nil || w.err != nil || !place.HasPrefix(filesys.ConfirmedDir(dir)) {
		return nil
	}
	data, _ := w.fsys.ReadFile(place.Join(file)) // Kustomize reports what is unreadable
	if w.bytes += len(data); w.bytes > maxBytes {
		w.err = errTooLarge()
		return nil
	}
	trees := decodeAll(data)
	if len(trees) == 0 {
		w.note("*", string(data))
	}
	return trees
}

func decodeAll(data []byte) (trees []any) {
	for doc := range yamltree.Documents(data) {
		switch tree, _ := yamltree.Decode(doc.Text, yamltree.Integers); tree.(type) {
		case map[string]any, []any:
			trees = append(trees, tree)
		}
	}
	return trees
}

// note records the sizes of a value and its parts.
func (w *layerWalk) note(key string, value any) int64 {
	size := int64(16)
	switch v := value.(type) {
	case string:
		size += int64(len(v))
		w.largest["*"] = max(w.largest["*"], size)
	case []any:
		for _, item := range v {
			size += w.note(key, item)
		}
	case map[string]any:
		for name, item := range v {
			size += int64(len(name)) + w.note(name, item)
		}
		if path := pointerPath(v["path"]); v["op"] != nil && len(path) > 0 {
			w.largest[path[len(path)-1]] = max(w.largest[path[len(path)-1]], size)
		}
	}
	w.largest[key] = max(w.largest[key], size)
	return size
}

// edits finds the copies in patches, replacements and transformers.
func (w *layerWalk) edits(dir string, tree any, since, depth int) {
	switch t := tree.(type) {
	case string:
		w.follow(dir, t, since, depth)
	case []any:
		for _, item := range t {
			w.edits(dir, item, since, depth)
		}
	case map[string]any:
		if t["op"] == "copy" || t["op"] == "move" {
			w.add(fieldCopy{from: pointerPath(t["from"]), to: pointerPath(t["path"]), since: since})
		} else if t["op"] == nil {
			w.replacement(t, since)
			for _, key := range []string{"path", "patch", "jsonOp", "replacements", "items", "files"} {
				w.edits(dir, fieldAt(t, key), since, depth)
			}
		}
	}
}

func (w *layerWalk) replacement(tree map[string]any, since int) {
	source := fieldAt(tree, "source")
	for _, target := range listAt(tree, "targets") {
		paths := listAt(target, "fieldPaths")
		if len(paths) == 0 {
			paths = []any{nil}
		}
		for _, path := range paths {
			c := fieldCopy{from: fieldPath(fieldAt(source, "fieldPath")), to: fieldPath(path), since: since}
			c.fromKind, _ = fieldAt(source, "kind").(string)
			c.toKind, _ = fieldAt(fieldAt(target, "select"), "kind").(string)
			if delimited(target) && !delimited(source) {
				c.to = append(c.to, "*") // it goes into the text that is there
			}
			w.add(c)
		}
	}
}

func delimited(selector any) bool { return fieldAt(fieldAt(selector, "options"), "delimiter") != nil }

func (w *layerWalk) add(c fieldCopy) {
	if len(w.copies) == maxCopies {
		w.err = limit.Exceeded("the number of copy operations and replacements", maxCopies)
		return
	}
	w.copies = append(w.copies, c)
}

// fieldAt matches a key without regard to case, as Kustomize does.
func fieldAt(tree any, key string) any {
	fields, _ := tree.(map[string]any)
	for name, value := range fields {
		if strings.EqualFold(name, key) {
			return value
		}
	}
	return nil
}

func listAt(tree any, key string) []any {
	list, _ := fieldAt(tree, key).([]any)
	return list
}

func pointerPath(pointer any) []string {
	text, _ := pointer.(string)
	return withAnyItem(strings.Split(text, "/")[1:], strings.NewReplacer("~1", "/", "~0", "~").Replace)
}

func fieldPath(path any) []string {
	text, _ := path.(string)
	return withAnyItem(utils.SmarterPathSplitter(cmp.Or(text, "metadata.name"), "."), strings.TrimSpace)
}

func withAnyItem(keys []string, unescape func(string) string) []string {
	for i, key := range keys {
		if keys[i] = unescape(key); strings.Trim(key, "+-0123456789") == "" || key[0] == '[' {
			keys[i] = "*"
		}
	}
	return keys
}
