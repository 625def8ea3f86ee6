package merge_test

import (
	"fmt"
	"log"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/merge"
)

func deployment(replicas int, containers string) (object map[string]any) {
	text := fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec: {replicas: %d, template: {spec: {containers: [%s]}}}`, replicas, containers)
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		log.Fatal(err)
	}
	return object
}

func ExampleThreeWay() {
	old := deployment(3, `{name: web, image: "web:1"}`)
	live := deployment(5, `{name: web, image: "web:1"}, {name: sidecar, image: "proxy:1"}`)
	desired := deployment(10, `{name: web, image: "web:2"}`)

	merged, err := merge.ThreeWay(old, live, desired, merge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range merge.Diff(live, merged, merge.Options{}) {
		fmt.Println(change.Path, change.Before, "->", change.After)
	}
	// Output:
	// spec.replicas 5 -> 10
	// spec.template.spec.containers[name=web].image web:1 -> web:2
}

func ExampleConflicts() {
	live, err := merge.ServerSide(nil, deployment(5, `{name: web}`), "autoscaler", merge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	desired := deployment(3, `{name: web}`)

	conflicts, err := merge.Conflicts(live, desired, "helm", merge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range conflicts {
		fmt.Printf("%s: %s has %v, we want %v\n", c.Path, c.Owner, c.Live, c.Desired)
		desired = c.Path.Remove(desired) // yield the field
	}
	// Output:
	// spec.replicas: autoscaler has 5, we want 3
}

func ExampleUnchanged() {
	desired := deployment(3, `{name: web, resources: {limits: {cpu: 1000m}}}`)
	live, err := merge.ServerSide(nil, desired, "helm", merge.Options{}) // stored as "1"
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(merge.Unchanged(live, desired, "helm", merge.Options{}))
	// Output: true
}

func ExampleOwnership_Transfer() {
	live, err := merge.ServerSide(nil, deployment(3, `{name: web}`), "kubectl", merge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ownership, err := merge.ReadOwnership(live)
	if err != nil {
		log.Fatal(err)
	}
	ownership.Transfer(func(o merge.Owner) bool { return o.Manager == "kubectl" }, "helm")
	fmt.Println(ownership.Owners(merge.FieldPath("spec", "replicas")))
	// Output: [helm]
}
