package render_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/fairlead-sdk/fairlead/render"
)

func ExamplePostRenderer_text() {
	source, err := render.ReadManifests("config.yaml", strings.NewReader(`apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  domain: @DOMAIN@
`), render.ManifestOptions{})
	if err != nil {
		log.Fatal(err)
	}
	source = render.PostRender(source, render.PostRenderer{
		ID: "domain=shop.example",
		Text: func(_ context.Context, manifests []byte) ([]byte, error) {
			return bytes.ReplaceAll(manifests, []byte("@DOMAIN@"), []byte("shop.example")), nil
		},
	})
	result, err := source.Render(context.Background(), render.Input{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Objects[0].Source, result.Objects[0].Object["data"])
	// Output: config.yaml map[domain:shop.example]
}

func ExampleMoveImages() {
	ctx := context.Background()
	source, err := render.ReadManifests("pod.yaml", strings.NewReader(`apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - image: nginx:1.27
`), render.ManifestOptions{})
	if err != nil {
		log.Fatal(err)
	}
	source = render.PostRender(source, render.MoveImages(map[string]string{"docker.io": "mirror.example/hub"}))
	result, err := source.Render(ctx, render.Input{})
	if err != nil {
		log.Fatal(err)
	}
	images, err := result.Images(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, image := range images {
		fmt.Println(image.Name, image.Object, image.File, image.Line)
	}
	// Output: mirror.example/hub/library/nginx:1.27 Pod/web pod.yaml 7
}
