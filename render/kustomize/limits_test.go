package kustomize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/kustomize/api/provider"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render"
)

const smallObject = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nx: {z: [1, 2, 3]}\n"

// numbered repeats a text, with THIS and NEXT as the number of each copy and the next.
func numbered(n int, text string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.NewReplacer("THIS", strconv.Itoa(i), "NEXT", strconv.Itoa(i+1)).Replace(text))
	}
	return b.String()
}

func loadFiles(files map[string]string) error {
	fsys := fstest.MapFS{"a.yaml": {Data: []byte(smallObject)}}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	_, err := Load(fsys, ".", Options{})
	return err
}

func TestRunawayBuildsAreRefused(t *testing.T) {
	const k, resources = "kustomization.yaml", "resources: [a.yaml]\n"
	aliases := smallObject + "a0: &a0 [x]\n" + numbered(40, "aNEXT: &aNEXT [*aTHIS, *aTHIS]\n")
	copies := numbered(40, "- {op: copy, from: /x, path: /x/cTHIS}\n")
	diamond := map[string]string{k: "resources: [l0]", "l30/" + k: "configMapGenerator: [{name: a}]"}
	for i := range 30 {
		diamond[fmt.Sprintf("l%d/%s", i, k)] = fmt.Sprintf("resources: [../a%d, ../b%[1]d]", i)
		for _, side := range []string{"a", "b"} {
			diamond[fmt.Sprintf("%s%d/%s", side, i, k)] = fmt.Sprintf("namePrefix: %s\nresources: [../l%d]", side, i+1)
		}
	}
	for name, files := range map[string]map[string]string{
		"aliases":           {k: resources, "a.yaml": aliases},
		"alias in itself":   {k: resources, "a.yaml": smallObject + "b: &b [*b]"},
		"aliases in a text": {k: resources + fmt.Sprintf("patches: [{patch: %q}]", aliases)},
		"copies":            {k: resources + "patches: [{path: p.yaml, target: {name: a}}]", "p.yaml": copies},
		"copies in JSON that is no YAML": {k: resources + "patches: [{path: p.json, target: {name: a}}]",
			"p.json": "[" + numbered(40, `{"op": "copy", "from": "/x", "path": "/x/cTHIS"},`) + `{"op": "add", "path": "/e", "value": "\ud83d\ude00"}]`},
		"copies in a transformer": {k: resources + "transformers: [t.yaml]",
			"t.yaml": fmt.Sprintf("{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, target: {name: a}, patch: %q}", copies)},
		"copies in a component": {k: resources + "components: [" + strings.Repeat("c, ", 40) + "]",
			"c/" + k: "kind: Component\npatches: [{target: {name: a}, patch: '- {op: copy, from: /x/z, path: /x/z/-}'}]"},
		"copies of what a patch adds": {k: resources + "patches: [{path: p.yaml, target: {name: a}}]",
			"p.yaml": "- {op: add, path: /x/big, value: " + strings.Repeat("b", 1e5) + "}\n" + numbered(12, "- {op: copy, from: /x, path: /x/cTHIS}\n")},
		"replacements": {k: resources + "replacements:\n" +
			numbered(40, "- {source: {name: a, fieldPath: x}, targets: [{select: {name: a}, fieldPaths: [x.cTHIS], options: {create: true}}]}\n")},
		"wide map":             {k: resources, "a.yaml": smallObject + "m: {" + strings.Repeat("a, ", maxWidth+1) + "}"},
		"bases included twice": diamond,
	} {
		t.Run(name, func(t *testing.T) {
			if err := loadFiles(files); !errors.As(err, new(*render.LimitError)) {
				t.Errorf("got %.200v", err)
			}
		})
	}
}

func TestPatchMeasuresAnObjectBeforeEachCopy(t *testing.T) {
	for copies, refused := range map[int]bool{3: false, 40: true} {
		r, _ := provider.NewDepProvider().GetResourceFactory().FromBytes([]byte(smallObject))
		patch, _ := yamltree.Decode([]byte(numbered(copies, "- {op: copy, from: /x, path: /x/cTHIS}\n")), yamltree.Integers)
		if err := applyOperations(t.Context(), r, patch, 10_000); errors.As(err, new(*render.LimitError)) != refused || !refused && err != nil {
			t.Errorf("%d copies: got %v", copies, err)
		}
	}
}

func TestManySoundCopiesBuild(t *testing.T) {
	const k = "kustomization.yaml"
	files := map[string]string{
		k: "resources: [a.yaml, " + numbered(40, "appTHIS, ") + "]\nconfigMapGenerator: [{name: env, literals: [HOST=h], files: [notes.txt]}]\nreplacements:\n" +
			numbered(100, "- {source: {name: env, fieldPath: data.HOST}, targets: [{select: {name: a}, fieldPaths: [x.cTHIS], options: {create: true}}]}\n"),
		"notes.txt": strings.Repeat("* a: & b\\\n", 50_000),
		"base/" + k: "resources: [a.yaml]", "base/a.yaml": strings.Replace(smallObject, "name: a", "name: b", 1) + "l: &l [1]\nm: *l",
		"c/" + k: "kind: Component\npatches: [{target: {kind: ConfigMap}, patch: '- {op: copy, from: /x/z, path: /x/z/-}'}]",
	}
	for i := range 40 {
		files[fmt.Sprintf("app%d/%s", i, k)] = fmt.Sprintf("namePrefix: app%d-\nresources: [../base]\ncomponents: [../c]", i)
	}
	if err := loadFiles(files); err != nil {
		t.Error(err)
	}
}

// stalledFS cancels a context when it is first read, and answers only later.
type stalledFS struct {
	cancel  func()
	release chan struct{}
}

func (s stalledFS) Open(string) (fs.File, error) {
	s.cancel()
	<-s.release
	return nil, fs.ErrNotExist
}

func TestCancellingLeavesABuild(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	fsys := stalledFS{cancel, make(chan struct{})}
	defer close(fsys.release)
	if _, err := LoadContext(ctx, fsys, ".", Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
