package kustomize_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/render/kustomize"
)

const web = `# the web server
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 1
  minReadySeconds: 5
  template:
    spec:
      containers:
      - name: web
        image: web:1
`

func files(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		fsys[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return fsys
}

func layers() fstest.MapFS {
	return files(
		"base/web.yaml", web,
		"base/kustomization.yaml", "resources: [web.yaml]\ncommonAnnotations: {team: a, tier: x}\nconfigMapGenerator:\n- name: settings\n  literals: [a=1, b=1]\n",
		"extra/kustomization.yaml", "kind: Component\napiVersion: kustomize.config.k8s.io/v1alpha1\ncommonAnnotations: {tier: front}\n",
		"prod/more replicas.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\nspec:\n  replicas: 3\n",
		"prod/kustomization.yaml", "\uFEFFresources: [../base]\r\ncomponents: [../extra]\r\nnamePrefix: prod-\r\npatches:\r\n- path: more replicas.yaml\r\n"+
			"images:\r\n- {name: other, newTag: '9'}\r\n- {name: web, newTag: '2'}\r\nconfigMapGenerator:\r\n- {name: settings, behavior: merge, literals: [b=2]}",
	)
}

func rendered(t *testing.T, source render.Source, err error) *render.Result {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	result, err := source.Render(t.Context(), render.Input{})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestExplainNamesTheLayerThatLastSetAField(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, layers()); err != nil {
		t.Fatal(err)
	}
	onDisk, err := kustomize.LoadPath(dir+"/prod", kustomize.Options{})
	fromDisk := rendered(t, onDisk, err)
	if err := os.RemoveAll(dir); err != nil { // all was read at once
		t.Fatal(err)
	}
	inMemory, err := kustomize.Load(layers(), "prod", kustomize.Options{})
	result := rendered(t, inMemory, err)
	if inMemory.Digest() != onDisk.Digest() || strings.Contains(result.Manifest, "origin") || result.Objects[1].GetName() != "prod-web" {
		t.Fatalf("%s\n%s", result.Manifest, fromDisk.Manifest)
	}
	for _, c := range []struct {
		object      int
		field, want string
	}{
		{1, "spec.minReadySeconds", "base/web.yaml:8"},
		{1, "spec.replicas", "prod/more replicas.yaml:6 prod/kustomization.yaml:5 base/web.yaml:7"},
		{1, "spec.template.spec.containers[name=web].image", "prod/kustomization.yaml:8 base/web.yaml:13"},
		{1, "metadata.name", "prod/kustomization.yaml:3 base/web.yaml:5"},
		{1, "metadata.annotations.team", "base/kustomization.yaml:2 base/web.yaml:4"},
		{1, "metadata.annotations.tier", "extra/kustomization.yaml:3 base/web.yaml:4"},
		{0, "data.a", "base/kustomization.yaml:4 base/kustomization.yaml:0"},
		{0, "data.b", "prod/kustomization.yaml:10 base/kustomization.yaml:0"},
	} {
		for _, r := range []*render.Result{result, fromDisk} {
			e, err := r.Explain(t.Context(), r.Objects[c.object], c.field)
			if err != nil {
				t.Fatal(err)
			}
			var places []string
			for _, f := range e.Frames {
				places = append(places, fmt.Sprintf("%s:%d", f.File, f.Line))
			}
			if got := strings.Join(places, " "); got != c.want {
				t.Errorf("%s: got %s, want %s", c.field, got, c.want)
			}
		}
	}
}

func TestTracingLeavesNothingInCopiedAnnotations(t *testing.T) {
	source, err := kustomize.Load(files("web.yaml", strings.Replace(web, "  name: web\n", "  name: web\n  annotations: {team: a}\n", 1), "kustomization.yaml", `
resources: [web.yaml]
replacements:
- source: {kind: Deployment, fieldPath: metadata.annotations}
  targets: [{select: {kind: Deployment}, fieldPaths: [spec.template.metadata.annotations], options: {create: true}}]`), ".", kustomize.Options{})
	result := rendered(t, source, err)
	if strings.Contains(result.Manifest, "origin") || strings.Count(result.Manifest, "team: a") != 2 || result.Objects[0].Source != "web.yaml" {
		t.Error(result.Manifest)
	}
}

func TestNothingRemoteUnlessAllowed(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, web)
	}))
	defer server.Close()
	url := server.URL + "/web.yaml"
	config := "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: " + url
	for _, kustomization := range []string{
		"resources: [" + url + "]", "Resources: [" + url + "]", "resources: ['git::" + server.URL + "/a/b.git']",
		"resources: [web.yaml]\npatches: [{path: " + url + "}]", "configMapGenerator: [{name: c, files: ['key=" + url + "']}]",
		"resources: [web.yaml]\ntransformers: [config.yaml]", fmt.Sprintf("resources: [web.yaml]\ntransformers: [%q]", config),
	} {
		_, err := kustomize.Load(files("kustomization.yaml", kustomization, "web.yaml", web, "config.yaml", config), ".", kustomize.Options{})
		if !errors.Is(err, kustomize.ErrRemote) || requests.Load() > 0 {
			t.Fatalf("%s: %d requests, %v", kustomization, requests.Load(), err)
		}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files("kustomization.yaml", "resources: ["+url+"]")); err != nil {
		t.Fatal(err)
	}
	source, err := kustomize.LoadPath(dir, kustomize.Options{AllowRemote: true})
	if rendered(t, source, err).Objects[0].GetName() != "web" {
		t.Error("the remote file was not used")
	}
}

func TestBadDirectories(t *testing.T) {
	for want, fsys := range map[string]fstest.MapFS{
		"web.yaml:7: invalid YAML":           files("kustomization.yaml", "resources: [web.yaml]", "web.yaml", strings.Replace(web, "  replicas", "\treplicas", 1)),
		"has no kind":                        files("kustomization.yaml", "resources: [web.yaml]", "web.yaml", "apiVersion: v1\nmetadata: {name: a}"),
		"kustomization.yaml:2: invalid YAML": files("kustomization.yaml", "resources:\n\t- web.yaml"),
		"no Kubernetes object":               files("kustomization.yaml", "resources: []\nnamePrefix: a"),
		"missing.yaml":                       files("kustomization.yaml", "resources: [missing.yaml]"),
		"unable to find":                     files("web.yaml", web),
		"literal":                            files("kustomization.yaml", "secretGenerator: [{name: s, literals: [a=made-up-1, made-up-2]}]"),
		"key=value":                          files("kustomization.yaml", "secretGenerator: [{name: s, literals: ['=made-up']}]"),
		"[s.env]: a line is not UTF-8":       files("kustomization.yaml", "secretGenerator: [{name: s, envs: [s.env]}]", "s.env", "A=made-up-caf\xe9\n"),
		`base/kustomization.yaml:2: unknown field "namspace"`: files("kustomization.yaml", "resources: [base]", "base/kustomization.yaml", "resources: []\nnamspace: a"),
		"Deployment/web is defined in base/web.yaml:5 and again.yaml:6": files("kustomization.yaml", "resources: [base, again.yaml]", "again.yaml", "---\n"+web,
			"base/kustomization.yaml", "resources: [web.yaml]", "base/web.yaml", web),
		"JSON patch [patch: (see kustomization.yaml:3)]": files("kustomization.yaml", "resources: [web.yaml]\npatches:\n- patch: '- {op: add, path: /a, value: made-up}'", "web.yaml", web),
		"from [patch: (see kustomization.yaml:2)]":       files("kustomization.yaml", "patches:\n- patch: |\n    kind: Secret\n    stringData: {a: made-up}\n"),
		"(see kustomization.yaml:2)":                     files("kustomization.yaml", "patchesStrategicMerge:\n- |\n  kind: Secret\n  stringData: {a: 'x://made-up'}\n"),
		"PatchJson6902Transformer":                       files("kustomization.yaml", "patchesJson6902:\n- target: {kind: Secret, name: s}\n  patch: |\n    - op: add\n     value: made-up\n"),
		"web.yaml:15: a second object":                   files("kustomization.yaml", "resources: [web.yaml]", "web.yaml", web+web),
		"plugin":                                         files("kustomization.yaml", "generators: [g.yaml]", "g.yaml", "apiVersion: example.test/v1\nkind: Mine\nmetadata: {name: g}"),
	} {
		_, err := kustomize.Load(fsys, ".", kustomize.Options{})
		if _, typed := errors.AsType[*kustomize.Error](err); !typed || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "made-up") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestPatches(t *testing.T) {
	job := "apiVersion: batch/v1\nkind: Job\nmetadata:\n  generateName: run-\n  annotations: {helm.sh/hook: pre-install}\n"
	source, err := render.Manifests(files("all.yaml", web+"---\n"+job+"---\n{apiVersion: v1, kind: Service, metadata: {name: web}}"), render.ManifestOptions{})
	result := rendered(t, render.PostRender(source, kustomize.Patches(
		kustomize.Patch{Text: "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: {containers: [{name: side, image: side}]}}}"},
		kustomize.Patch{Text: "[{op: add, path: /metadata/labels, value: {a: b}}]", Target: kustomize.Target{Kind: "Job"}},
		kustomize.Patch{Text: "{apiVersion: v1, kind: Service, metadata: {name: web}, $patch: delete}"},
	)), err)
	if len(result.Objects) != 1 || strings.Count(result.Manifest, "image:") != 2 || result.Hooks[0].GetLabels()["a"] != "b" || result.Hooks[0].GetName() != "" {
		t.Errorf("%s\n%s", result.Manifest, result.Hooks[0].Text)
	}
	for want, patch := range map[string]string{"no Deployment named other": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: other}}", "needs a Target": "[]"} {
		if _, err := render.PostRender(source, kustomize.Patches(kustomize.Patch{Text: patch})).Render(t.Context(), render.Input{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func ExampleLoad() {
	source, err := kustomize.Load(layers(), "prod", kustomize.Options{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := source.Render(ctx, render.Input{})
	if err != nil {
		log.Fatal(err)
	}
	explanation, err := result.Explain(ctx, result.Objects[1], "spec.replicas")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(explanation)
	// Output:
	// Deployment/prod-web spec.replicas
	//   last set by prod/more replicas.yaml:6
	//       4 |   name: web
	//       5 | spec:
	//     > 6 |   replicas: 3
	//   applied by prod/kustomization.yaml:5, in "patches[0]"
	//   in an object that comes from base/web.yaml:7
	//     > 7 |   replicas: 1
}

func ExamplePatches() {
	source, err := render.ReadManifests("web.yaml", strings.NewReader(web), render.ManifestOptions{})
	if err != nil {
		log.Fatal(err)
	}
	source = render.PostRender(source, kustomize.Patches(kustomize.Patch{
		Target: kustomize.Target{Kind: "Deployment"},
		Text:   "[{op: add, path: /spec/template/spec/priorityClassName, value: urgent}]",
	}))
	result, err := source.Render(ctx, render.Input{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Contains(result.Manifest, "priorityClassName: urgent"))
	// Output: true
}

var ctx = context.Background()
