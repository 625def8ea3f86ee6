package fairlead_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// TestPostRendererSnippets runs the code of the pages on post-renderers and images.
// Its one image has a digest, so no registry is asked.
func TestPostRendererSnippets(t *testing.T) {
	ctx, key := t.Context(), release.Key{Namespace: "default", Name: "web"}
	client := must(action.New(memcluster.New(memcluster.Options{}).Config(), action.Options{}))
	pod := "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: web, image: 'quay.io/org/app@sha256:" + strings.Repeat("0", 64) + "'}]}"
	source := must(render.ReadManifests("pod.yaml", strings.NewReader(pod), render.ManifestOptions{}))
	owner := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": "default", "uid": "u1"}}}
	deploy := func() error {
		source = render.PostRender(source, render.PostRenderer{
			ID: "domain=shop.example",
			Text: func(_ context.Context, manifests []byte) ([]byte, error) {
				return bytes.ReplaceAll(manifests, []byte("@DOMAIN@"), []byte("shop.example")), nil
			},
		})
		source = render.PostRender(source, render.MoveImages(map[string]string{
			"docker.io":   "mirror.example/hub",
			"quay.io/org": "mirror.example/org",
			"*":           "mirror.example/other",
		}))
		resolver, err := oci.NewImageResolver(oci.Options{ConfigFiles: []string{"docker/config.json"}})
		if err != nil {
			return err
		}
		source = render.PostRender(source, render.PinImages(resolver))
		source = render.PostRender(source, render.MoveImages(map[string]string{"docker.io": "mirror.example/hub"}))
		source = render.PostRender(source, render.Labels(map[string]string{"team": "shop"}))
		_, err = client.Deploy(ctx, key, source, action.DeployOptions{})
		return err
	}
	list := func() error {
		source = render.PostRender(source, render.OwnedBy(owner, owner.GroupVersionKind()))
		result, err := source.Render(ctx, render.Input{})
		if err != nil {
			return err
		}
		images, err := result.Images(ctx)
		for _, image := range images {
			fmt.Println(image.Name, image.Object, image.File, image.Line)
		}
		return err
	}
	for _, snippet := range []func() error{deploy, list} {
		if err := snippet(); err != nil {
			t.Fatal(err)
		}
	}
	got := must(source.Render(ctx, render.Input{})).Manifest
	for _, want := range []string{"mirror.example/org/app@sha256:", "team: shop", "uid: u1"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}
