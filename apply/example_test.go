package apply_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
)

func settings(data map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1",
		"kind":       "ConfigMap",
		"metadata":   map[string]any{"namespace": "default", "name": "settings"},
		"data":       data,
	}}
}

func ExampleClient_Plan() {
	ctx := context.Background()
	client, err := apply.New(memcluster.New(memcluster.Options{}).Config(), apply.Options{})
	if err != nil {
		log.Fatal(err)
	}
	previous := settings(map[string]any{"colour": "red", "debug": "true"})
	desired := settings(map[string]any{"colour": "blue"})
	live, err := client.Create(ctx, previous, apply.ServerSide)
	if err != nil {
		log.Fatal(err)
	}

	change, err := client.Plan(ctx, apply.Request{
		Previous: []*unstructured.Unstructured{previous},
		Live:     live,
		Desired:  desired,
		OnConflict: func(conflict apply.Conflict) apply.Resolution {
			if conflict.Owner.Subresource == "scale" {
				return apply.Yield // the autoscaler knows best
			}
			return apply.Fail
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, field := range change.Masked().Fields {
		fmt.Println(field.Path, field.Kind)
	}
	stored, err := client.Commit(ctx, change)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(stored.Object["data"])
	// Output:
	// data.colour changed
	// data.debug removed
	// map[colour:blue]
}

func ExampleClient_Apply() {
	client, err := apply.New(memcluster.New(memcluster.Options{}).Config(), apply.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, colour := range []string{"red", "red", "blue"} {
		objects := []*unstructured.Unstructured{settings(map[string]any{"colour": colour})}
		changes, err := client.Apply(context.Background(), objects, apply.ApplyOptions{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(changes[0].Action, changes[0].Object)
	}
	// Output:
	// create ConfigMap default/settings
	// unchanged ConfigMap default/settings
	// update ConfigMap default/settings
}

func ExampleIgnoreRule() {
	rules := []apply.IgnoreRule{
		{Selector: apply.Selector{Kind: "Deployment", Name: "web-*"}, Path: "spec.template.spec.containers[*].resources"},
		{Selector: apply.Selector{Kind: "ValidatingWebhookConfiguration"}, Manager: "pilot-discovery"},
	}
	for _, rule := range rules {
		fmt.Println(rule, rule.Validate())
	}
	// Output:
	// Deployment/web-*:spec.template.spec.containers[*].resources <nil>
	// ValidatingWebhookConfiguration (fields of pilot-discovery) <nil>
}
