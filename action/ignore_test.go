package action_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
)

func ignoring(paths ...string) action.DeployOptions {
	rules := []apply.IgnoreRule{}
	for _, path := range paths {
		rules = append(rules, apply.IgnoreRule{Selector: apply.Selector{Kind: "ConfigMap"}, Path: path})
	}
	return action.DeployOptions{Apply: action.ApplyOptions{Ignore: rules}}
}

func TestIgnoreRulesAreStoredAndServeEveryVerb(t *testing.T) {
	r := newRig(t)
	if err := r.refused(r.source(configMap("a", "1")), ignoring("/data/v")); !errors.Is(err, action.ErrInvalidOptions) {
		t.Errorf("a bad path gives %v", err)
	}
	r.deploy(r.source(configMap("a", "1")), plain)
	var saved bytes.Buffer
	plan := must(r.client.PlanDeploy(t.Context(), r.key, r.source(configMap("a", "1")), ignoring("data.v", "data.typo")))(t)
	r.equal(fmt.Sprint(plan.Warnings), `[the ignore rule "ConfigMap:data.typo" matches nothing]`)
	must(0, plan.Save(&saved))(t)
	r.kubectl("", "patch", "cm/a", "-p", `{"data":{"v":"theirs"}}`)
	must(r.client.Execute(t.Context(), must(action.ReadPlan(&saved))(t), action.ExecuteOptions{}))(t)

	dryRuns := len(r.in.Requests(faults.Request.IsDryRun))
	r.writesNothing(func() {
		r.deploy(r.source(configMap("a", "1")), plain)
		must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t)
		if drift := must(r.client.Drift(t.Context(), r.key, action.DriftOptions{}))(t); !drift.Empty() {
			t.Errorf("drift: %v", drift.Objects)
		}
	})
	if more := r.in.Requests(faults.Request.IsDryRun)[dryRuns:]; len(more) > 0 {
		t.Errorf("dry runs: %v", more)
	}
	r.deploy(r.source(configMap("a", "2")), plain)
	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{Revision: 1}))(t)
	r.equal(r.field("ConfigMap/a", "data.v"), "theirs")
	_ = as[*apply.ConflictError](t, r.refused(r.source(configMap("a", "1")), ignoring()))
}

func TestTheChartsCountReturnsWhenItsAutoscalerGoes(t *testing.T) {
	r := newRig(t)
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	r.deploy(r.source(deployment("1", "replicas: 1", ""), autoscaler), plain)
	r.kubectl("", "patch", "deploy/web", "--subresource=scale", "--field-manager=kube-controller-manager", "-p", `{"spec":{"replicas":3}}`)
	r.deploy(r.source(deployment("2", "replicas: 1", ""), autoscaler), plain)
	r.equal(r.field("Deployment/web", "spec.replicas"), "3")
	r.deploy(r.source(deployment("2", "replicas: 1", "")), plain)
	r.equal(r.field("Deployment/web", "spec.replicas"), "1")
}

func TestAdoptingAndRecreatingChosenObjects(t *testing.T) {
	r := newRig(t)
	frozen := func(name, value string) string { return configMap(name, value) + "\nimmutable: true" }
	only := func(name string) []apply.Selector { return []apply.Selector{{Kind: "ConfigMap", Name: name}} }
	r.kubectl(frozen("a", "1")+"\n---\n"+frozen("b", "1"), "apply", "-f-")
	both := r.source(frozen("a", "1"), frozen("b", "1"))
	err := r.refused(both, action.DeployOptions{Apply: action.ApplyOptions{Adopt: true, AdoptOnly: only("a")}})
	r.equal(as[*action.OwnershipError](t, err).Object.Name, "b")
	r.deploy(both, action.DeployOptions{Apply: action.ApplyOptions{AdoptOnly: only("[ab]")}})

	recreateA := action.DeployOptions{Apply: action.ApplyOptions{RecreateOnly: only("a")}}
	r.equal(as[*apply.RefusedError](t, r.refused(r.source(frozen("a", "2"), frozen("b", "2")), recreateA)).Object.Name, "b")
	r.deploy(r.source(frozen("a", "2"), frozen("b", "1")), recreateA)
	r.equal(r.field("ConfigMap/a", "data.v"), "2")
}

func TestAPlanShowsEachClaimThatGrows(t *testing.T) {
	r := newRig(t)
	const claim = `spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}`
	database := func(size string) string {
		return `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db} }, spec: {containers: [{name: db, image: db}]}},
  volumeClaimTemplates: [{metadata: {name: data}, ` + fmt.Sprintf(claim, r.group, size) + `}]}}`
	}
	r.kubectl(fmt.Sprintf("---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: example.test/none, allowVolumeExpansion: true}"+
		"\n---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-3}, "+claim+"}", r.group, r.group, "1Gi"), "apply", "-f-")
	r.kubectl("", "patch", "pvc/data-db-3", "--subresource=status", "-p", `{"status":{"phase":"Bound"}}`)
	r.deploy(r.source(database("1Gi")), plain)

	recreate := action.DeployOptions{Apply: action.ApplyOptions{Recreate: true}}
	r.contains(r.refused(r.source(database("1Mi")), recreate).Error(), "cannot shrink")
	plan := must(r.client.PlanDeploy(t.Context(), r.key, r.source(database("2Gi")), recreate))(t)
	result := must(r.client.Execute(t.Context(), plan, action.ExecuteOptions{}))(t)
	for _, changes := range [][]action.Change{plan.Changes, result.Changes} {
		var got []string
		for _, change := range changes {
			got = append(got, string(change.Action)+" "+change.Object.Name)
		}
		r.equal(fmt.Sprint(got), "[update data-db-3 recreate db]")
	}
	r.equal(r.field("PersistentVolumeClaim/data-db-3", "spec.resources.requests.storage"), "2Gi")
}
