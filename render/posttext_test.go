package render

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func overText(edit func(string) string) PostRenderer {
	return PostRenderer{Text: func(_ context.Context, text []byte) ([]byte, error) { return []byte(edit(string(text))), nil }}
}

func replacing(pairs ...string) PostRenderer { return overText(strings.NewReplacer(pairs...).Replace) }

func (f files) postRendered(t testing.TB, in Input, posts ...PostRenderer) (*Result, error) {
	source := Chart(f.chart(), ChartOptions{})
	for _, post := range posts {
		source = PostRender(source, post)
	}
	return source.Render(t.Context(), in)
}

func sourcesOf(r *Result) string {
	var list []string
	for _, o := range r.objectsAndHooks() {
		list = append(list, o.label()+"="+o.Source)
	}
	return strings.Join(list, " ")
}

var placeholders = files{
	"templates/a.yaml":    object("ConfigMap", "a") + "data:\n  v: {{ .Values.v }}\n  w: @W@\n  ###MORE###\n  z: last\n",
	"templates/b.yaml":    object("Service", "b") + "spec:\n  type: ###TYPE###\n---\n# only a comment\n",
	"templates/h.yaml":    hook("h", "helm.sh/hook: test", `note: "###TYPE###"`),
	"templates/NOTES.txt": "@W@",
}

func TestTextSubstitutesPlaceholdersThatAreNotYAML(t *testing.T) {
	if _, err := placeholders.render(t, set("v=x")); !errors.Is(err, ErrInvalidDocument) {
		t.Fatalf("without a post-renderer: %v", err)
	}
	r := must(placeholders.postRendered(t, set("v=x"), replacing("###TYPE###", "NodePort", "###MORE###", "m: one\n  k: two"), replacing("@W@", "w")))
	if got := sourcesOf(r); got != "ConfigMap/a=app/templates/a.yaml Service/b=app/templates/b.yaml Pod/h=app/templates/h.yaml" {
		t.Error(got)
	}
	if data := fmt.Sprint(r.Objects[0].Object["data"]); data != "map[k:two m:one v:x w:w z:last]" || r.Notes != "@W@" {
		t.Errorf("data %s, notes %q", data, r.Notes)
	}
	for _, c := range []struct {
		object      int
		field, want string
	}{
		{0, "data.v", "app/templates/a.yaml:6"},
		{0, "data.z", "app/templates/a.yaml:9"},
		{0, "data.w", "post-renderer app/templates/a.yaml:7"},
		{0, "data.m", "post-renderer app/templates/a.yaml:8"},
		{1, "spec.type", "post-renderer app/templates/b.yaml:6"},
		{1, "metadata.name", "app/templates/b.yaml:4"},
	} {
		var got []string
		for _, f := range must(r.Explain(t.Context(), r.Objects[c.object], c.field)).Frames {
			got = append(got, position(f.File, f.Line))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s comes from %q, want %q", c.field, got, c.want)
		}
	}

	plain := must(ReadManifests("m.yaml", strings.NewReader(object("ConfigMap", "@N@")), ManifestOptions{}))
	if got := sourcesOf(must(PostRender(plain, replacing("@N@", "n1")).Render(t.Context(), Input{}))); got != "ConfigMap/n1=m.yaml" {
		t.Error(got)
	}
}

func TestSkipHooks(t *testing.T) {
	f := files{"templates/a.yaml": object("ConfigMap", "old") + "data: {helm.sh/hook: test}\n", "templates/h.yaml": hook("old", "helm.sh/hook: test")}
	rename := PostRenderer{Func: func(_ context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
		for _, o := range objects {
			o.SetName("new")
		}
		return objects, nil
	}}
	digests := map[string]bool{}
	for _, post := range []PostRenderer{replacing("old", "new"), rename} {
		for skip, want := range map[bool]string{false: "ConfigMap/new Pod/new", true: "ConfigMap/new Pod/old"} {
			post.SkipHooks, post.ID = skip, "rename"
			if got := labels(must(f.postRendered(t, Input{}, post)).objectsAndHooks()); got != want {
				t.Errorf("SkipHooks %v: got %s, want %s", skip, got, want)
			}
			digests[PostRender(Chart(f.chart(), ChartOptions{}), post).Digest()] = true
		}
	}
	if len(digests) != 4 {
		t.Errorf("four different post-renderers have %d digests", len(digests))
	}
}

func TestTextKeepsWhatItDoesNotChange(t *testing.T) {
	f := files{
		"templates/a.yaml": object("ConfigMap", "a") + "data:\n  keep: |+\n    x\n\n\n---\n" + object("ConfigMap", "b") + "data:\n  v: |\n    x\n",
		"templates/l.yaml": "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret, metadata: {name: s}}\n---\n# a comment\n",
	}
	want := f.ok(t, Input{}).Manifest
	for name, edit := range map[string]func(string) string{
		"nothing":           func(s string) string { return s },
		"a byte order mark": func(s string) string { return "\ufeff" + s },
		"UTF-16": func(s string) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))
		},
		"separators": func(s string) string { return strings.TrimPrefix(s, "---\n") + "---\n" },
	} {
		if got := must(f.postRendered(t, Input{}, overText(edit))).Manifest; got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestTextKeepsSourcesWithoutTheirComments(t *testing.T) {
	f := files{"templates/a.yaml": object("ConfigMap", "a") + "data:\n  v: {{ .Values.v }}\n", "templates/b.yaml": object("ConfigMap", "b")}
	rewritten := overText(func(string) string {
		return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b", "namespace": "other"}}` + "\r\n---\r\n" +
			"data: {v: x}\n" + object("ConfigMap", "a") + "---\n# Source: ../../elsewhere\n" + object("ConfigMap", "c")
	})
	same := PostRenderer{Func: func(_ context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
		return objects, nil
	}}
	for _, posts := range [][]PostRenderer{{rewritten}, {same, rewritten}, {rewritten, same}} {
		r := must(f.postRendered(t, set("v=x"), posts...))
		if got := sourcesOf(r); got != "ConfigMap/b=app/templates/b.yaml ConfigMap/a=app/templates/a.yaml ConfigMap/c=post-renderer" {
			t.Error(got)
		}
		wantText(t, must(r.Explain(t.Context(), r.Objects[1], "data.v")).String(), "at app/templates/a.yaml:6", "--set")
	}
}

func TestTextRefusesOutputThatLosesObjects(t *testing.T) {
	f := files{"templates/a.yaml": object("ConfigMap", "a"), "templates/h.yaml": hook("h", "helm.sh/hook: test")}
	const json = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}` + "\n"
	for output, want := range map[string]error{
		"": ErrNoObjects, "---\n# nothing\n": ErrNoObjects, "apiVersion: v1\nkind: List\nitems: []\n": ErrNoObjects,
		"{}\n": ErrNoObjects, "Error: it failed\n": ErrNoObjects,
		"#\n apiVersion: v1\n kind: ConfigMap\n metadata: {name: a}\ndata: {v: lost}\n": ErrInvalidDocument,
		"done\n": ErrInvalidDocument, json + json: ErrInvalidDocument, object("ConfigMap", "a") + object("ConfigMap", "b"): ErrInvalidDocument,
	} {
		for _, skip := range []bool{false, true} {
			post := overText(func(string) string { return output })
			post.SkipHooks = skip
			if _, err := f.postRendered(t, Input{}, post); !errors.Is(err, want) {
				t.Errorf("output %q, SkipHooks %v: got %v, want %v", output, skip, err, want)
			}
		}
	}
}

func TestTextErrorsHoldNoSecrets(t *testing.T) {
	f := files{
		"values.yaml":      "pw: hunter2\n",
		"templates/a.yaml": object("ConfigMap", "c") + "data:\n  a: {{ .Values.pw }}\n  b: @B@\n",
		"templates/s.yaml": object("Secret", "s") + "stringData:\n  a: literal-918273\n---\n" + object("Secret", "t") + "stringData:\n  a: HUNTER-in-text\n  b: @B@\n",
	}
	in, cause := Input{Sensitive: []string{"pw"}}, errors.New("cannot read")
	_, err := f.postRendered(t, in, PostRenderer{Text: func(_ context.Context, text []byte) ([]byte, error) {
		return nil, fmt.Errorf("%w %s", cause, text)
	}})
	if wantNoSecret(t, "the post-renderer's error", err.Error()); !errors.Is(err, cause) {
		t.Error(err)
	}
	_, err = f.postRendered(t, in, replacing("@B@", "hunter3: x: y"))
	wantNoSecret(t, "an error in the output", err)
	wantText(t, err.Error(), "app/templates/a.yaml:7: invalid YAML", "last set by the post-renderer")
	failure, _ := errors.AsType[*Error](err)
	wantText(t, failure.Output(), "b: hunter3: x: y")
}

func TestTextRunsOnceForRendersThatShareDraws(t *testing.T) {
	calls := 0
	source := PostRender(Chart(files{"templates/a.yaml": object("ConfigMap", "a{{ randAlpha 5 }}{{ .Values.v }}")}.chart(), ChartOptions{}),
		overText(func(s string) string { calls++; return s }))
	draws := new(Draws)
	for _, v := range []string{"v=1", "v=1", "v=2"} {
		in := set(v)
		in.Draws = draws
		must(source.Render(t.Context(), in))
	}
	if calls != 2 {
		t.Errorf("%d calls for two different texts", calls)
	}
}
