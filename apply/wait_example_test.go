package apply_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
)

func ExampleClient_Wait() {
	ctx := context.Background()
	cluster := memcluster.New(memcluster.Options{})
	client, err := apply.New(cluster.Config(), apply.Options{})
	if err := errors.Join(err, cluster.Script(memcluster.Script{Outcome: memcluster.Crash, Log: "no such table\n"})); err != nil {
		log.Fatal(err)
	}
	job := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, namespace: default},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: example.com/app:1}]}}}}`), job); err != nil {
		log.Fatal(err)
	}
	if job, err = client.Create(ctx, job, apply.ServerSide); err != nil {
		log.Fatal(err)
	}
	objects := []*unstructured.Unstructured{job}

	err = client.Wait(ctx, objects, apply.WaitOptions{Timeout: 2 * time.Minute, Jobs: true})
	var notReady *apply.NotReadyError
	if errors.As(err, &notReady) {
		for _, s := range notReady.Objects {
			for _, cause := range s.Causes {
				fmt.Println(s.Object, s.State, cause.Problem, cause.Log)
			}
		}
	}
	// Output: Job default/migrate Failed Crash [no such table]
}

func ExampleRule() {
	rules := map[schema.GroupKind]apply.Rule{
		{Group: "db.example.com", Kind: "Database"}: func(live *unstructured.Unstructured) (apply.State, string) {
			phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
			if phase == "Running" {
				return apply.Ready, ""
			}
			return apply.Pending, "phase " + phase
		},
	}

	// Pass the rules as WaitOptions.Readiness. Being plain functions, they are easy to try.
	database := &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"phase": "Restoring"}}}
	fmt.Println(rules[schema.GroupKind{Group: "db.example.com", Kind: "Database"}](database))
	// Output: Pending phase Restoring
}

func ExampleReadinessPolicy() {
	var policy apply.ReadinessPolicy
	if err := yaml.UnmarshalStrict([]byte(`
rules:
- group: db.example.com
  kind: Database
  ready:
  - condition: Synced
  - {path: .status.readyNodes, operator: "=>", valuePath: .spec.nodes}
  failed:
  - {path: .status.phase, value: Error}
`), &policy); err != nil {
		log.Fatal(err)
	}
	fmt.Println(policy.Validate())
	// Output: readiness rule 1 is invalid: the operator "=>" is not one of == != < <= > >= exists absent
}
