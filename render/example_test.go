package render_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/render"
)

func webChart() *chart.Chart {
	web, err := chart.Load(fstest.MapFS{
		"Chart.yaml":  {Data: []byte("apiVersion: v2\nname: web\nversion: 1.0.0\n")},
		"values.yaml": {Data: []byte("greeting: hello\n")},
		"templates/config.yaml": {Data: []byte(`apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ .Values.greeting }}
`)},
	}, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	return web
}

func ExampleChart() {
	ctx, web := context.Background(), webChart()

	source := render.Chart(web, render.ChartOptions{})
	result, err := source.Render(ctx, render.Input{Name: "shop", Namespace: "prod"})
	if err != nil {
		log.Fatal(err)
	}
	if err := result.Write(os.Stdout, render.WriteOptions{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// ---
	// # Source: web/templates/config.yaml
	// apiVersion: v1
	// kind: ConfigMap
	// metadata:
	//   name: shop
	// data:
	//   greeting: hello
}

func ExampleResult_Explain() {
	ctx := context.Background()
	prod, err := values.Parse("prod.yaml", []byte("greeting: welcome\n"))
	if err != nil {
		log.Fatal(err)
	}
	result, err := render.Chart(webChart(), render.ChartOptions{}).Render(ctx, render.Input{Name: "shop", Values: prod})
	if err != nil {
		log.Fatal(err)
	}

	explanation, err := result.Explain(ctx, result.Objects[0], "data.greeting")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(explanation)
	// Output:
	// ConfigMap/shop data.greeting
	//   at web/templates/config.yaml:6
	//       4 |   name: {{ .Release.Name }}
	//       5 | data:
	//     > 6 |   greeting: {{ .Values.greeting }}
	//   rendered as
	//       4 |   name: shop
	//       5 | data:
	//     > 6 |   greeting: welcome
	//   values
	//     greeting = "welcome" (prod.yaml:1)
	//       overrides web/values.yaml:1 = "hello"
}

func ExampleError() {
	given, err := values.Flags{Set: []string{"greeting=note: unquoted"}}.Values()
	if err != nil {
		log.Fatal(err)
	}
	_, err = render.Chart(webChart(), render.ChartOptions{}).Render(context.Background(), render.Input{Values: given})

	var failure *render.Error
	if errors.As(err, &failure) {
		fmt.Println(failure.File, failure.Line, failure.Values)
	}
	// Output:
	// web/templates/config.yaml 6 [greeting = "note: unquoted" (--set greeting)]
}

func ExamplePostRender() {
	source := render.PostRender(render.Chart(webChart(), render.ChartOptions{}), render.PostRenderer{
		ID: "team-label-v1",
		Func: func(_ context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
			for _, object := range objects {
				if err := unstructured.SetNestedField(object.Object, "ops", "metadata", "labels", "team"); err != nil {
					return nil, err
				}
			}
			return objects, nil
		},
	})
	result, err := source.Render(context.Background(), render.Input{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Objects[0].GetLabels())
	// Output: map[team:ops]
}
