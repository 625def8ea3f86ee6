package render

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

const plainMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  v: |\n    {{ not a template }}\n"

func (f files) plain(t testing.TB) (*Result, error) {
	fsys := fstest.MapFS{}
	for name, text := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	source, err := Manifests(fsys, ManifestOptions{MaxBytes: 1 << 20})
	if err != nil {
		return nil, err
	}
	return source.Render(t.Context(), Input{})
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	const inJSON = "{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\",\n\t\"metadata\": {\"name\": \"a\"}, \"data\": {\"v\": \"{{ not a template }}\\n\"}\n}"
	want := must(files{"a.yaml": plainMap}.plain(t)).Objects[0].Object
	if got := textAt(want, "data", "v"); got != "{{ not a template }}\n" {
		t.Fatalf("got %q", got)
	}
	for name, f := range map[string]files{
		"BOM and CRLF":     {"a.YML": "\uFEFF" + strings.ReplaceAll(plainMap, "\n", "\r\n")},
		"UTF-16":           {"a.yaml": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainMap))},
		"no final newline": {"a.yaml": strings.TrimSpace(plainMap)},
		"empty documents":  {"a.yaml": "---\n# nothing\n---\n\n--- # the map\n" + plainMap + "...\n---\n"},
		"directive":        {"a.yaml": "%YAML 1.1\n---\n" + plainMap},
		"other files":      {"deep/er/a.yaml": plainMap, "README.md": "# hi", ".github/ci.yaml": "on: push", "empty.yaml": ""},
		"JSON":             {"a.json": "\uFEFF" + inJSON},
		"List":             {"a.json": `{"apiVersion": "v1", "kind": "List", "items": [` + inJSON + "]}"},
		"identical copies": {"a.json": inJSON + inJSON, "a.yaml": plainMap},
	} {
		r, err := f.plain(t)
		if err != nil || len(r.Objects) != 1 || !reflect.DeepEqual(r.Objects[0].Object, want) {
			t.Errorf("%s: %v, %v", name, r, err)
		} else if stored := must(ParseManifest(r.Manifest, nil)); !reflect.DeepEqual(stored[0].Object, want) {
			t.Errorf("%s is stored as %s", name, r.Manifest)
		}
	}
	r := must(files{"a.json": strings.Replace(inJSON, "not a", `\ud83d\ude00\/`, 1)}.plain(t))
	wantText(t, textAt(r.Objects[0].Object, "data", "v"), "😀/")
}

func TestBadManifests(t *testing.T) {
	for _, c := range []struct {
		files files
		cause error
		text  string
	}{
		{files{"a.yaml": plainMap + "---\n" + strings.Replace(plainMap, "  name", "\tname", 1)}, ErrInvalidDocument, "a.yaml:12"},
		{files{"a.yaml": plainMap + "---\napiVersion: v1\nmetadata: {name: b}"}, ErrInvalidDocument, "a.yaml:9: the document has no kind"},
		{files{"a.yaml": plainMap, "b.yaml": "\n" + plainMap + "  w: x"}, ErrDuplicateObject, "b.yaml:5: ConfigMap/a is also defined in a.yaml:4"},
		{files{"a.json": "{\n\"kind\": 1,\n}"}, ErrInvalidDocument, "a.json:3"},
		{files{}, ErrNoObjects, ""},
		{files{"a.yaml": "# later", "a.txt": plainMap}, ErrNoObjects, ""},
		{files{"a.yaml": "{apiVersion: v1, kind: List, items: []}"}, ErrNoObjects, ""},
		{files{"templates/a.yaml": plainMap}, ErrNotManifests, "Chart.yaml is missing"},
		{files{"a.yaml": plainMap, "sub/Chart.yaml": ""}, ErrNotManifests, "sub/Chart.yaml"},
		{files{"a.yaml": plainMap, "prod/kustomization.yaml": ""}, ErrNotManifests, "Kustomize"},
	} {
		if _, err := c.files.plain(t); !errors.Is(err, c.cause) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("want %v with %q, got %v", c.cause, c.text, err)
		}
	}
	if _, err := (files{"a.yaml": strings.Repeat("# x\n", 1<<19)}).plain(t); !errors.As(err, new(*LimitError)) {
		t.Errorf("too large: %v", err)
	}
}

func TestExplainingAManifest(t *testing.T) {
	r := must(files{"a.yaml": "# first\n---\n" + plainMap}.plain(t))
	wantText(t, must(r.Explain(t.Context(), r.Objects[0], "data.v")).String(), "at a.yaml:8")
}

func TestGoObjects(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := appsv1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	typed := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web", ResourceVersion: "7"}, Status: appsv1.DeploymentStatus{Replicas: 2}}
	loose := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "status": 1,
		"metadata": map[string]any{"name": "a", "labels": map[string]string{"a": "b"}}}}
	source := must(Objects([]runtime.Object{typed, loose}, ObjectOptions{Scheme: scheme}))
	typed.Name = "changed later"
	r := must(source.Render(t.Context(), Input{}))
	wantText(t, r.Manifest, "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n", "a: b")
	if strings.Contains(r.Manifest, "status") || strings.Contains(r.Manifest, "null") || loose.Object["status"] != 1 {
		t.Errorf("%s\n%v", r.Manifest, loose)
	}
	for want, objects := range map[string][]runtime.Object{"pass a Scheme": {typed}, "objects[1]: the object is nil": {loose, (*appsv1.Deployment)(nil)}, "no Kubernetes object": nil} {
		if _, err := Objects(objects, ObjectOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestPostRender(t *testing.T) {
	inner := Chart(files{"templates/a.yaml": strings.ReplaceAll(plainMap, "not a template", ".Values.v"), "templates/h.yaml": hook("h", "helm.sh/hook: test"), "templates/NOTES.txt": "hi"}.chart(), ChartOptions{})
	post := PostRenderer{Func: func(_ context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
		for _, o := range objects {
			o.SetLabels(map[string]string{"team": "a"})
		}
		added := objects[0].DeepCopy()
		added.SetName("b")
		return append(objects, added), nil
	}}
	r := must(PostRender(inner, post).Render(t.Context(), set("v=1")))
	if len(r.Objects) != 2 || r.Hooks[0].GetLabels()["team"] != "a" || r.Notes != "hi" {
		t.Fatalf("%+v", r)
	}
	wantText(t, must(r.Explain(t.Context(), r.Objects[0], "metadata.labels.team")).String(), "last set by the post-renderer")
	if text := must(r.Explain(t.Context(), r.Objects[0], "data.v")).String(); strings.Contains(text, "post-renderer") || !strings.Contains(text, "--set") {
		t.Error(text)
	}
	anonymous := PostRender(inner, post).Digest()
	if post.ID = "labels-1"; anonymous != "" || PostRender(inner, post).Digest() == "" || PostRender(inner, post).Digest() == inner.Digest() {
		t.Error("only a post-renderer with an ID has a digest, and one of its own")
	}
	post.Func = func(context.Context, []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
		return nil, nil
	}
	if _, err := PostRender(inner, post).Render(t.Context(), Input{}); !errors.Is(err, ErrNoObjects) {
		t.Errorf("dropping everything: %v", err)
	}
}

func BenchmarkManifests(b *testing.B) {
	for _, n := range []int{300, 3000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var text strings.Builder
			for i := range n {
				text.WriteString("---\n" + strings.Replace(plainMap, "name: a", fmt.Sprint("name: a", i), 1))
			}
			b.ReportAllocs()
			for b.Loop() {
				must(must(ReadManifests("all.yaml", strings.NewReader(text.String()), ManifestOptions{})).Render(b.Context(), Input{}))
			}
		})
	}
}

func TestNoObjectOfAStreamIsLost(t *testing.T) {
	const one = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "%s"}}` + "\n"
	r := must(files{"a.yaml": plainMap + "---\n" + fmt.Sprintf(one+one, "b", "c")}.plain(t))
	if got := labels(r.Objects); got != "ConfigMap/a ConfigMap/b ConfigMap/c" {
		t.Errorf("got %s", got)
	}
	if e := must(r.Explain(t.Context(), r.Objects[2], "metadata.name")); e.Frames[0].Line != 10 {
		t.Errorf("got %s", e)
	}
	_, err := files{"a.yaml": "---\n" + plainMap + strings.Replace(plainMap, "name: a", "name: b", 1)}.plain(t)
	if !errors.Is(err, ErrInvalidDocument) || !strings.Contains(err.Error(), "a.yaml:9: a second object") {
		t.Errorf("got %v", err)
	}
	_, err = files{"a.yaml": "  apiVersion: v1\n  kind: ConfigMap\n# c\n  metadata: {name: a}\ndata: {lost: x}\n"}.plain(t)
	if !errors.Is(err, ErrInvalidDocument) || !strings.Contains(err.Error(), "a.yaml:5: ") {
		t.Errorf("got %v", err)
	}
	if _, err := (files{"Chart.lock": "digest: x", "crds/a.yaml": plainMap}).plain(t); !errors.Is(err, ErrNotManifests) {
		t.Errorf("got %v", err)
	}
}

func TestGoListsStandForTheirItems(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	listed := metav1.ObjectMeta{Name: "a", ResourceVersion: "7", DeletionTimestamp: new(metav1.Now())}
	source := must(Objects([]runtime.Object{
		&corev1.ConfigMapList{Items: []corev1.ConfigMap{{ObjectMeta: listed}}},
		&corev1.List{Items: []runtime.RawExtension{{Raw: []byte(`{"apiVersion":"v1","kind":"Service","metadata":{"name":"b","uid":"x"}}`)}}},
	}, ObjectOptions{Scheme: scheme}))
	r := must(source.Render(t.Context(), Input{}))
	if got := labels(r.Objects); got != "ConfigMap/a Service/b" {
		t.Fatalf("got %s", got)
	}
	for _, o := range r.Objects {
		if metadata := o.Object["metadata"].(map[string]any); len(metadata) != 1 {
			t.Errorf("%s has the metadata %v", o.Source, metadata)
		}
	}
}

func TestTrailingNewlinesSurviveStorage(t *testing.T) {
	for _, value := range []string{"x", "x\n", "x\n\n\n", "x\ny ", "x\n "} {
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": "a"}, "stringData": map[string]any{"k": value}}}
		r := must(must(Objects([]runtime.Object{object}, ObjectOptions{})).Render(t.Context(), Input{}))
		for i, o := range append(must(ParseManifest(r.Manifest, nil)), r.Objects...) {
			if got := textAt(o.Object, "stringData", "k"); got != value {
				t.Errorf("%d: got %q, want %q", i, got, value)
			}
		}
	}
}
