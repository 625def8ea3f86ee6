package render_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-sdk/fairlead/render"
)

func ExampleManifests() {
	source, err := render.Manifests(fstest.MapFS{
		"app/config.yaml": {Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}")},
		"namespace.yaml":  {Data: []byte("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")},
	}, render.ManifestOptions{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := source.Render(context.Background(), render.Input{})
	if err != nil {
		log.Fatal(err)
	}
	for _, object := range result.Objects {
		fmt.Println(object.GetKind(), object.GetName())
	}
	// Output:
	// Namespace shop
	// ConfigMap web
}

func ExampleObjects() {
	account := &unstructured.Unstructured{}
	account.SetAPIVersion("v1")
	account.SetKind("ServiceAccount")
	account.SetName("web")

	// Typed objects work too, given an ObjectOptions.Scheme.
	source, err := render.Objects([]runtime.Object{account}, render.ObjectOptions{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := source.Render(context.Background(), render.Input{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Objects[0].GetKind(), result.Objects[0].GetName())
	// Output: ServiceAccount web
}
