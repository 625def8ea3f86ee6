package action_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

var (
	ctx = context.Background()
	key = release.Key{Namespace: "default", Name: "web"}
)

func ok[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// installed returns a cluster in memory on which a small chart is installed.
func installed() (*action.Client, render.Source, *rest.Config) {
	config := memcluster.New(memcluster.Options{}).Config()
	client := ok(action.New(config, action.Options{}))
	source := render.Chart(ok(chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: web, version: 1.0.0}")},
		{Name: "values.yaml", Data: []byte("replicas: 1")},
		{Name: "templates/web.yaml", Data: []byte(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1"}]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
`)},
	}, chart.LoadOptions{})), render.ChartOptions{})
	ok(client.Install(ctx, key, source, action.DeployOptions{}))
	return client, source, config
}

func replicas(n int) values.Values { return ok(values.From(map[string]any{"replicas": n})) }

// scale sets the replicas as an autoscaler would.
func scale(config *rest.Config, n int64) {
	autoscaler := ok(apply.New(config, apply.Options{FieldManager: "autoscaler"}))
	live := ok(autoscaler.Get(ctx, schema.GroupVersionKind{Group: "apps", Kind: "Deployment"}, "default", "web"))
	scaled := live.DeepCopy()
	scaled.Object = map[string]any{"apiVersion": "apps/v1", "kind": "Deployment",
		"metadata": map[string]any{"namespace": "default", "name": "web"}, "spec": map[string]any{"replicas": n}}
	ok(autoscaler.Commit(ctx, ok(autoscaler.Plan(ctx, apply.Request{Desired: scaled, Live: live, Method: apply.ClientSide}))))
}

func ExampleClient_Deploy() {
	client, source, _ := installed()
	vals, err := values.From(map[string]any{"replicas": 3})
	if err != nil {
		log.Fatal(err)
	}
	result, err := client.Deploy(ctx, key, source, action.DeployOptions{
		Values: vals,
		Run:    action.RunOptions{Wait: action.WaitReady, OnFailure: action.RollBackOnFailure, Timeout: 2 * time.Minute},
		OnEvent: func(e action.Event) {
			if e.Type == action.EventChanged {
				fmt.Println(e.Message)
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Release.Revision, result.Release.Status)
	// Output:
	// updated Deployment default/web
	// 2 deployed
}

func ExampleClient_Deploy_unchanged() {
	client, source, _ := installed()
	result, err := client.Deploy(ctx, key, source, action.DeployOptions{})
	if err != nil {
		log.Fatal(err)
	}
	if !result.NewRevision && len(result.Changes) == 0 {
		fmt.Println("nothing was written")
	}
	// Output: nothing was written
}

func ExampleClient_Install() {
	client, source, _ := installed()
	_, err := client.Install(ctx, key, source, action.DeployOptions{})
	fmt.Println(errors.Is(err, action.ErrExists))
	// Output: true
}

func ExampleClient_Upgrade() {
	client, source, config := installed()
	scale(config, 5)
	_, err := client.Upgrade(ctx, key, source, action.DeployOptions{Values: replicas(2)})
	if conflict, ok := errors.AsType[*apply.ConflictError](err); ok {
		fmt.Println(conflict.Conflicts[0])
	}

	yieldReplicas := func(c apply.Conflict) apply.Resolution {
		if c.Path.String() == "spec.replicas" {
			return apply.Yield
		}
		return apply.Fail
	}
	_, err = client.Upgrade(ctx, key, source, action.DeployOptions{Values: replicas(2), Apply: action.ApplyOptions{OnConflict: yieldReplicas}})
	fmt.Println(err)
	// Output:
	// Deployment default/web: spec.replicas is 5, set by "autoscaler"; wanted 2
	// <nil>
}

func ExampleStoredChart() {
	client, _, _ := installed()
	source := action.StoredChart(action.StoredChartOptions{})
	result, err := client.Upgrade(ctx, key, source, action.DeployOptions{Values: replicas(3), ReuseValues: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Release.Revision, result.Changes[0].Fields[0].Path)
	// Output: 2 spec.replicas
}

func ExampleApplyOptions_forceReplace() {
	client, source, _ := installed()
	opts := action.DeployOptions{Values: replicas(2), Apply: action.ApplyOptions{ForceReplace: true}}
	for _, change := range ok(client.PlanUpgrade(ctx, key, source, opts)).Changes {
		fmt.Println(change.Object, change.Action, change.Replaces)
	}
	// Output: Deployment default/web update true
}

func ExampleRunOptions_For() {
	client, source, _ := installed()
	run := action.RunOptions{Wait: action.WaitReady, OnFailure: action.RollBackOnFailure}
	_, err := client.Deploy(ctx, key, source, action.DeployOptions{Run: run})
	fmt.Println(err)
	_, err = client.Uninstall(ctx, key, action.UninstallOptions{Run: run.For(action.OpUninstall)})
	fmt.Println(err)
	// Output:
	// <nil>
	// <nil>
}

func ExampleClient_PlanDeploy() {
	client, source, _ := installed()
	plan, err := client.PlanDeploy(ctx, key, source, action.DeployOptions{Values: replicas(3)})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range plan.Changes {
		for _, field := range change.Fields {
			fmt.Println(change.Object, field.Path, field.Before, "->", field.After)
		}
	}
	// Output: Deployment default/web spec.replicas 1 -> 3
}

func ExampleClient_Execute() {
	client, source, config := installed()
	plan := ok(client.PlanDeploy(ctx, key, source, action.DeployOptions{Values: replicas(3)}))
	var file bytes.Buffer
	if err := plan.Save(&file); err != nil {
		log.Fatal(err)
	}
	scale(config, 5)

	// Later, in another process:
	reviewed, err := action.ReadPlan(&file)
	if err != nil {
		log.Fatal(err)
	}
	_, err = client.Execute(ctx, reviewed, action.ExecuteOptions{})
	if errors.Is(err, action.ErrStalePlan) {
		fmt.Println(err) // nothing was written: plan again
	}
	// Output: the plan is stale: Deployment default/web has changed
}

func ExampleClient_Drift() {
	client, _, config := installed()
	scale(config, 5)
	drift, err := client.Drift(ctx, key, action.DriftOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, object := range drift.Objects {
		for _, field := range object.Fields {
			fmt.Println(object.Object, field.Path, field.Deployed, field.Live, field.By)
		}
	}
	// Output: Deployment default/web spec.replicas 1 5 [autoscaler]
}

func ExampleClient_Repair() {
	client, _, config := installed()
	scale(config, 5)
	result := ok(client.Repair(ctx, key, action.RepairOptions{}))
	fmt.Println(result.Changes[0].Fields[0].After, result.NewRevision)
	// Output: 1 false
}

func ExampleClient_Rollback() {
	client, source, _ := installed()
	ok(client.Deploy(ctx, key, source, action.DeployOptions{Values: replicas(3)}))
	ok(client.Rollback(ctx, key, action.RollbackOptions{}))
	for _, revision := range ok(client.History(ctx, key)) {
		fmt.Println(revision.Revision, revision.Status, revision.Description)
	}
	// Output:
	// 1 superseded Install complete
	// 2 superseded Upgrade complete
	// 3 deployed Rollback to 1
}

func ExampleClient_Uninstall() {
	client, _, _ := installed()
	ok(client.Uninstall(ctx, key, action.UninstallOptions{Run: action.RunOptions{Wait: action.WaitReady}}))
	_, err := client.Get(ctx, key, 0)
	fmt.Println(errors.Is(err, action.ErrNotFound))
	// Output: true
}

func ExampleClient_List() {
	client, _, _ := installed()
	for _, r := range ok(client.List(ctx, action.ListOptions{Statuses: []release.Status{release.Deployed}})) {
		fmt.Println(r.Key, r.Revision, r.Chart.Name, r.Chart.Version)
	}
	// Output: default/web 1 web 1.0.0
}

func ExampleClient_Status() {
	client, _, _ := installed()
	status := ok(client.Status(ctx, key))
	fmt.Println(status.Ready(), len(status.Objects))
	// Output: true 2
}

func ExampleClient_Template() {
	client, source, _ := installed()
	for _, object := range ok(client.Template(ctx, key, source, action.DeployOptions{})).Objects {
		fmt.Println(object.GetKind(), object.Source)
	}
	// Output:
	// Service web/templates/web.yaml
	// Deployment web/templates/web.yaml
}

func ExampleClient_Test() {
	client, _, _ := installed()
	ok(client.Deploy(ctx, key, render.Chart(ok(chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: web, version: 1.0.0}")},
		{Name: "templates/test.yaml", Data: []byte(`
apiVersion: v1
kind: Pod
metadata: {name: smoke, annotations: {helm.sh/hook: test}}
spec: {restartPolicy: Never, containers: [{name: smoke, image: "smoke:1"}]}
`)},
	}, chart.LoadOptions{})), render.ChartOptions{}), action.DeployOptions{}))
	for _, hook := range ok(client.Test(ctx, key, action.TestOptions{})).Release.Hooks {
		fmt.Println(hook.Name, hook.LastRun.Phase)
	}
	// Output: smoke Succeeded
}

func ExampleApproval() {
	client, source, _ := installed()
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	ok(client.Deploy(ctx, key, ok(render.ReadManifests("claim.yaml", strings.NewReader(claim), render.ManifestOptions{})), action.DeployOptions{}))

	keepData := func(plan *action.Plan) error {
		if plan.Risk() == action.RiskData {
			return errors.New("never delete a claim")
		}
		return nil
	}
	_, err := client.Deploy(ctx, key, source, action.DeployOptions{Approve: keepData})
	fmt.Println(err)
	// Output: never delete a claim
}

func ExampleClient_CompareRevisions() {
	client, source, _ := installed()
	ok(client.Deploy(ctx, key, source, action.DeployOptions{Values: replicas(3)}))

	plan, err := client.CompareRevisions(ctx, key, 1, 2)
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range plan.Changes {
		fmt.Println(change.Object.Kind, change.Risk, change.Fields[0].Path)
	}
	// Output: Deployment config spec.replicas
}

func ExampleDeployOptions_sensitive() {
	client, _, _ := installed()
	source := render.Chart(ok(chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: web, version: 1.0.0}")},
		{Name: "templates/c.yaml", Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {flag: --licence={{ .Values.licence }}}}")},
	}, chart.LoadOptions{})), render.ChartOptions{})
	vals := ok(values.From(map[string]any{"licence": "made-up-0042"}))

	opts := action.DeployOptions{Values: vals, Sensitive: []string{"licence", "db.url"}}
	fmt.Println(ok(client.PlanDeploy(ctx, key, source, opts)).Changes[0].Result.Object["data"])
	// Output: map[flag:--licence=(hidden)]
}

func ExampleClient_Watch() {
	client, _, config := installed()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cluster := ok(apply.New(config, apply.Options{}))
	deployment := ok(cluster.Get(ctx, schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}, "default", "web"))
	if err := cluster.Delete(ctx, deployment, apply.DeleteOptions{}); err != nil {
		log.Fatal(err)
	}

	err := client.Watch(ctx, action.WatchOptions{Namespace: "default"}, func(e action.WatchEvent) {
		fmt.Println(e.Message)
		if e.Type == action.ReleaseDrifted {
			if _, err := client.Repair(ctx, e.Key, action.RepairOptions{}); err != nil {
				log.Print(err)
			}
		}
		if e.Type == action.ReleaseRestored {
			cancel()
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// default/web is at revision 1, which is deployed
	// default/web has drifted: Deployment default/web
	// default/web no longer drifts
}
