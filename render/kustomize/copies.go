package kustomize

import (
	"cmp"
	"encoding/json"
	"errors"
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
	// size is set, and from is not, for a value that a patch itself holds.
	size int64
}

// lastKeys are the last two keys of a path, list items aside.
type lastKeys struct{ parent, key string }

func (k lastKeys) below(key string) lastKeys { return lastKeys{k.key, key} }

// layerWalk lists the copies of a build in the order in which they are made.
type layerWalk struct {
	fsys          filesys.FileSystem
	layers, bytes int
	active        map[string]bool
	copies        []fieldCopy
	// largest is the size of the largest value in any file, by its last two keys.
	largest map[lastKeys]int64
	// generated is the size of the largest text that a kustomization can put anywhere.
	generated int64
	counted   int // copies without a size
	err       error
}

func checkGrowth(fsys filesys.FileSystem, root string) error {
	w := &layerWalk{fsys: newSnapshot(fsys, false), active: map[string]bool{}, largest: map[lastKeys]int64{}}
	if w.layer(root, 0); w.err != nil {
		return w.err
	}
	sizes, total := make([]int64, len(w.copies)), int64(0)
	for i, c := range w.copies {
		if sizes[i] = c.size; c.size > 0 {
			continue
		}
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
	var keys lastKeys
	for _, key := range path {
		if key != "*" {
			keys = keys.below(key)
		}
	}
	return cmp.Or(w.largest[keys], nodeSize+w.generated)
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
	var trees []any
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if trees = decodeAll(w.file(dir, name)); trees != nil {
			break
		}
	}
	for _, tree := range trees {
		w.noteTexts(tree)
		for _, name := range stringsIn(slices.Concat(listAt(tree, "resources"), listAt(tree, "bases"))) {
			w.follow(dir, name, len(w.copies), 0)
		}
		for _, key := range slices.Concat(generators, []string{"components"}, transformers) {
			w.edits(dir, fieldAt(tree, key), since, 0)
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
		trees = decodeAll(w.file(dir, name))
	}
	for _, tree := range trees {
		w.note(lastKeys{}, tree)
		w.edits(dir, tree, since, depth+1)
	}
}

// file returns the content of a file, if Kustomize would read it.
func (w *layerWalk) file(dir, name string) []byte {
	place, file, err := w.fsys.CleanedAbs(filepath.Join(dir, name))
	if err != nil || w.err != nil || !place.HasPrefix(filesys.ConfirmedDir(dir)) {
		return nil
	}
	data, _ := w.fsys.ReadFile(place.Join(file)) // Kustomize reports what is unreadable
	if w.bytes += len(data); w.bytes > maxBytes {
		w.err = errTooLarge()
		return nil
	}
	return data
}

// decodeAll returns the documents that are maps or lists.
func decodeAll(data []byte) (trees []any) {
	for doc := range yamltree.Documents(data) {
		tree, err := yamltree.Decode(doc.Text, yamltree.Integers)
		if errors.As(err, new(*yamltree.SyntaxError)) {
			_ = json.Unmarshal(doc.Text, &tree) // YAML lacks a few of JSON's escapes
		}
		switch tree.(type) {
		case map[string]any, []any:
			trees = append(trees, tree)
		}
	}
	return trees
}

// note records the sizes of a value and its parts.
func (w *layerWalk) note(keys lastKeys, value any) int64 {
	size := int64(nodeSize)
	switch v := value.(type) {
	case string:
		size += int64(len(v))
	case []any:
		for _, item := range v {
			size += w.note(keys, item)
		}
	case map[string]any:
		for name, item := range v {
			size += int64(nodeSize+len(name)) + w.note(keys.below(name), item)
		}
	}
	w.largest[keys] = max(w.largest[keys], size)
	return size
}

func (w *layerWalk) noteTexts(tree any) {
	switch t := tree.(type) {
	case string:
		w.generated = max(w.generated, int64(len(t)))
	case []any:
		for _, item := range t {
			w.noteTexts(item)
		}
	case map[string]any:
		for _, item := range t {
			w.noteTexts(item)
		}
	}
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
		} else if t["op"] != nil {
			w.copies = append(w.copies, fieldCopy{to: pointerPath(t["path"]), size: w.note(lastKeys{}.below("value"), t["value"])})
		} else {
			w.replacement(t, since)
			w.generator(dir, t)
			for _, key := range []string{"path", "patch", "jsonOp", "replacements", "items"} {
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

// generator records the sizes of the data that a generator reads from files.
func (w *layerWalk) generator(dir string, tree map[string]any) {
	data := lastKeys{}.below("data")
	total := w.generated
	for _, entry := range stringsIn(fieldAt(tree, "files")) {
		key, name, named := strings.Cut(entry, "=")
		if !named {
			key, name = filepath.Base(entry), entry
		}
		total += w.note(data.below(key), string(w.file(dir, name)))
	}
	for _, name := range stringsIn(fieldAt(tree, "envs")) {
		text := string(w.file(dir, name))
		for line := range strings.Lines(text) {
			w.noteTexts(line)
		}
		total += int64(len(text))
	}
	w.largest[data] = max(w.largest[data], total)
}

func delimited(selector any) bool { return fieldAt(fieldAt(selector, "options"), "delimiter") != nil }

func (w *layerWalk) add(c fieldCopy) {
	if w.counted++; w.counted > maxCopies {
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
