package memcluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing/fstest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// shop returns a chart with a Deployment, and a Job that runs before it is installed.
func shop() render.Source {
	loaded, err := chart.Load(fstest.MapFS{
		"Chart.yaml": {Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")},
		"templates/shop.yaml": {Data: []byte(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "shop/web:1.0"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: "shop/migrate:1.0"}]}}}
`)},
	}, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	return render.Chart(loaded, render.ChartOptions{})
}

func Example() {
	ctx := context.Background()
	cluster := memcluster.New(memcluster.Options{})
	client, err := action.New(cluster.Config(), action.Options{})
	if err != nil {
		log.Fatal(err)
	}
	key := release.Key{Namespace: "default", Name: "shop"}
	if _, err := client.Deploy(ctx, key, shop(), action.DeployOptions{}); err != nil {
		log.Fatal(err)
	}

	web, err := kubernetes.NewForConfigOrDie(cluster.Config()).AppsV1().Deployments("default").Get(ctx, "web", metav1.GetOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(web.Status.ReadyReplicas, "ready")
	// Output: 2 ready
}

func ExampleCluster_Script() {
	ctx, key := context.Background(), release.Key{Namespace: "default", Name: "shop"}
	cluster := memcluster.New(memcluster.Options{})
	client, err := action.New(cluster.Config(), action.Options{})
	if err != nil {
		log.Fatal(err)
	}

	err = cluster.Script(memcluster.Script{Workload: "migrate", Outcome: memcluster.Crash, Log: "no such table\n"})
	if err != nil {
		log.Fatal(err)
	}
	_, err = client.Deploy(ctx, key, shop(), action.DeployOptions{Run: action.RunOptions{Timeout: time.Minute}})
	if failed, ok := errors.AsType[*action.HookError](err); ok {
		fmt.Print(failed.Object, ": ", failed.Logs[0].Text)
	}
	// Output: Job default/migrate: no such table
}

func ExampleOptions() {
	cluster := memcluster.New(memcluster.Options{
		Allow: func(a authorizationv1.ResourceAttributes) bool { return a.Resource != "deployments" || a.Verb == "get" },
	})
	client, err := apply.New(cluster.Config(), apply.Options{})
	if err != nil {
		log.Fatal(err)
	}
	deployments := apply.Resource{Group: "apps", Version: "v1", Kind: "Deployment", Name: "deployments", Namespaced: true}
	fmt.Println(client.Allowed(context.Background(), "delete", deployments, "default", "web"))
	// Output: false <nil>
}
