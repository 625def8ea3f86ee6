package render

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

var withImages = files{
	"values.yaml":            "tag: '1.27'\n",
	"templates/_helpers.tpl": `{{ define "image" }}nginx:{{ .Values.tag }}{{ end }}`,
	"templates/cron.yaml": `apiVersion: batch/v1
kind: CronJob
metadata: {name: cron}
spec:
  jobTemplate:
    spec:
      template:
        spec:
          initContainers:
          - image: quay.io/org/init
          containers:
          - image: {{ include "image" . }}
          - image: auto
          volumes:
          - image: {reference: "localhost:5000/data:1"}
          - emptyDir: {}
`,
	"templates/custom.yaml": `apiVersion: example.test/v1
kind: Monitor
metadata: {name: m}
spec:
  image: quay.io/org/monitor:2
  pattern: {containers: [{image: "quay.io/*"}]}
  a.b: {containers: [{image: "nginx:1.27"}]}
---
apiVersion: example.test/v1
kind: Machine
metadata: {name: vm}
spec: {image: ubuntu}
`,
	"templates/hook.yaml": object("Pod", "h") + "  annotations: {helm.sh/hook: test}\nspec:\n  containers:\n  - image: busybox@sha256:" + strings.Repeat("0", 64) + "\n",
}

func imagesOf(t *testing.T, r *Result) string {
	var lines []string
	for _, image := range must(r.Images(t.Context())) {
		lines = append(lines, fmt.Sprint(image.Name, " ", image.Object, " ", image.Hook, " ", position(image.File, image.Line)))
	}
	return strings.NewReplacer("app/templates/", "", strings.Repeat("0", 64), "0", strings.Repeat("1", 64), "1").Replace(strings.Join(lines, "\n"))
}

func TestImages(t *testing.T) {
	want := `nginx:1.27 CronJob/cron false cron.yaml:12
quay.io/org/init CronJob/cron false cron.yaml:10
localhost:5000/data:1 CronJob/cron false cron.yaml:15
quay.io/org/monitor:2 Monitor/m false custom.yaml:5
nginx:1.27 Monitor/m false custom.yaml:7
busybox@sha256:0 Pod/h true hook.yaml:8`
	if got := imagesOf(t, withImages.ok(t, Input{})); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestMoveImages(t *testing.T) {
	moves := must(parseMoves(map[string]string{"docker.io": "m.test/hub/", "quay.io/org": "m.test/org", "quay.io": "m.test/quay", "*": "m.test:5000",
		"own.test": "own.test/mirror", "flat.test/org": "flat.test"}))
	for image, want := range map[string]string{
		"nginx":                              "m.test/hub/library/nginx",
		"index.docker.io/bitnami/redis:7":    "m.test/hub/bitnami/redis:7",
		"registry-1.docker.io/bitnami/redis": "m.test/hub/bitnami/redis",
		"Quay.IO/org/a":                      "m.test/org/a",
		"own.test/a":                         "own.test/mirror/a",
		"own.test/mirror/a":                  "own.test/mirror/a",
		"flat.test/org/a":                    "flat.test/a",
		"quay.io/org/a:1":                    "m.test/org/a:1",
		"quay.io/organ/a":                    "m.test/quay/organ/a",
		"[::1]:5000/a/b":                     "m.test:5000/a/b",
		"m.test/hub/library/nginx":           "m.test/hub/library/nginx",
	} {
		if name, valid := parseImage(image); !valid || moveImage(name, moves).String() != want {
			t.Errorf("%s moves to %s, want %s", image, moveImage(name, moves), want)
		}
	}
	for _, bad := range []map[string]string{{"docker.io": "mirror"}, {"docker.io": "https://m.test"}, {"bitnami": "m.test"}, {"*": "m.test/a:1"},
		{"docker.io/library/nginx": "m.test"}, {"docker.io": "a.test", "index.docker.io": "b.test"}} {
		if _, err := withImages.postRendered(t, Input{}, MoveImages(bad)); !errors.Is(err, ErrInvalidInput) {
			t.Errorf("%v: %v", bad, err)
		}
	}
	r := must(withImages.postRendered(t, set("tag=a b"), MoveImages(map[string]string{"*": "m.test"})))
	wantText(t, imagesOf(t, r), "m.test/org/init CronJob/cron false cron.yaml:10", "m.test/library/busybox@sha256:0 Pod/h")
	wantText(t, fmt.Sprint(r.Warnings), "containers[0].image is not a valid image name")
}

type resolverFunc func(image string) (string, error)

func (f resolverFunc) ResolveImage(_ context.Context, image string) (string, error) { return f(image) }

func TestPinImages(t *testing.T) {
	var mu sync.Mutex
	var asked []string
	pin := PinImages(resolverFunc(func(image string) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, image)
		return "sha256:" + strings.Repeat("1", 64), nil
	}))
	in := Input{Draws: new(Draws)}
	for range 2 {
		wantText(t, imagesOf(t, must(withImages.postRendered(t, in, pin))), "nginx:1.27@sha256:1 CronJob", "quay.io/org/init@sha256:1 ", "busybox@sha256:0 ")
	}
	if slices.Sort(asked); strings.Join(asked, " ") != "docker.io/library/nginx:1.27 localhost:5000/data:1 quay.io/org/init:latest quay.io/org/monitor:2" {
		t.Errorf("asked for %v", asked)
	}
	down := errors.New("the registry is down")
	if _, err := withImages.postRendered(t, Input{}, PinImages(resolverFunc(func(string) (string, error) { return "", down }))); !errors.Is(err, down) {
		t.Error(err)
	}
	for _, bad := range []ImageResolver{nil, resolverFunc(func(string) (string, error) { return "latest", nil })} {
		if _, err := withImages.postRendered(t, Input{}, PinImages(bad)); !errors.Is(err, ErrInvalidInput) {
			t.Error(err)
		}
	}
}
