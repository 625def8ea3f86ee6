package action_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/apply"
)

var replacing = action.DeployOptions{Apply: action.ApplyOptions{ForceReplace: true}}

func TestForceReplaceRemovesWhatOthersAdded(t *testing.T) {
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		t.Run(string(method), func(t *testing.T) {
			r := newRig(t)
			source := func(tag string) []string { return []string{deployment(tag, "", ""), configMap("a", "1")} }
			r.deploy(r.source(source("1")...), action.DeployOptions{Apply: action.ApplyOptions{Method: method}})
			r.kubectl("", "patch", "deployment", "web", "-p", `{"metadata": {"finalizers": ["example.test/hold"], "labels": {"theirs": "x", "ignored": "x"}},
				"spec": {"replicas": 3, "template": {"spec": {"containers": [{"name": "side", "image": "example.invalid/side", "workingDir": "/"}, {"name": "web", "image": "example.invalid/edited"}]}}}}`)
			r.kubectl("", "patch", "deployment", "web", "--field-manager=mesh", "-p", `{"spec": {"template": {"spec": {"containers": [{"name": "mesh", "image": "example.invalid/mesh"}]}}}}`)
			uid, opts := r.field("Deployment/web", "metadata.uid"), replacing
			opts.Apply.Ignore = []apply.IgnoreRule{{Path: "metadata.labels.ignored"}, {Path: "spec.template.spec.containers[*].workingDir"}, {Manager: "mesh"}}

			var plan *action.Plan
			r.writesNothing(func() { plan = must(r.client.PlanDeploy(t.Context(), r.key, r.source(source("2")...), opts))(t) })
			if len(plan.Changes) != 1 || !plan.Changes[0].Replaces || !plan.Changes[0].Restarts {
				t.Fatalf("planned %+v", plan.Changes)
			}
			var text strings.Builder
			if err := report.Plan(plan).WriteText(&text, report.TextOptions{}); err != nil {
				t.Fatal(err)
			}
			r.contains(text.String(), "the whole object is replaced", "side", "theirs")
			if result := must(r.client.Execute(t.Context(), plan, action.ExecuteOptions{}))(t); !result.Changes[0].Replaces {
				t.Errorf("made %+v", result.Changes)
			}
			r.equal(r.kubectl("", "get", "deployment", "web", "-o", "jsonpath={.spec.template.spec.containers[*].image} {.spec.replicas} {.metadata.finalizers[*]} {.metadata.labels.theirs}/{.metadata.labels.ignored} {.metadata.uid}"),
				"example.invalid/web:2 example.invalid/mesh 3 example.test/hold /x "+uid)
			r.writesNothing(func() {
				r.deploy(r.source(source("2")...), opts)
				r.deploy(r.source(source("2")...), plain)
			})
			r.deploy(r.source(source("3")...), plain)
			r.equal(r.field("Deployment/web", "spec.template.spec.containers[name=web].image"), "example.invalid/web:3")
		})
	}
}

func TestForceReplaceKeepsWhatTheServerAllocated(t *testing.T) {
	r := newRig(t)
	objects := func(label string) []string {
		documents := []string{service("web", 80, "name: "+label), job("once", "1", ""),
			"apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: data\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"}
		for i := range documents {
			documents[i] = strings.Replace(documents[i], "metadata:\n", "metadata:\n  labels: {v: "+label+"}\n", 1)
		}
		return documents
	}
	r.deploy(r.source(objects("one")...), plain)
	r.kubectl("", "patch", "pvc", "data", "--field-manager=kube-controller-manager", "-p", `{"metadata": {"annotations": {"bound": "yes"}}, "spec": {"volumeName": "volume"}}`)
	allocated := func() string {
		return fmt.Sprintln(r.field("Service/web", "spec.clusterIP"), r.field("Service/web", "spec.ports[0].nodePort"), r.field("Job/once", "spec.selector"),
			r.field("PersistentVolumeClaim/data", "spec.volumeName"), r.field("PersistentVolumeClaim/data", "metadata.annotations.bound"), r.field("PersistentVolumeClaim/data", "metadata.finalizers"))
	}
	before := allocated()
	result := r.deploy(r.source(objects("two")...), replacing)
	if r.equal(allocated(), before); strings.Contains(before, "absent") || len(result.Changes) != 3 {
		t.Fatalf("had %s, and made %d changes", before, len(result.Changes))
	}
	for _, change := range result.Changes {
		r.equal(fmt.Sprint(change.Replaces, " ", r.field(change.Object.Kind+"/"+change.Object.Name, "metadata.labels.v")), "true two")
	}
}

func TestForceReplaceIsCheckedBeforeAnyWrite(t *testing.T) {
	r := newRig(t)
	source := func(v string) []string {
		return []string{configMap("a", v), configMap("b", v), strings.ReplaceAll(deployment("1", "", ""), "app: web", "app: web"+v)}
	}
	r.deploy(r.source(source("1")...), plain)
	refused := as[*apply.RefusedError](t, as[*action.PreflightError](t, r.refused(r.source(source("2")...), replacing)))
	r.contains(refused.Message, "spec.selector", "immutable")

	opts := action.DeployOptions{Apply: action.ApplyOptions{Recreate: true, ForceReplaceOnly: []apply.Selector{{Kind: "ConfigMap", Name: "a"}, {Kind: "Deployment"}}}}
	made := map[string]string{}
	for _, change := range r.deploy(r.source(source("2")...), opts).Changes {
		made[change.Object.Name] = fmt.Sprint(change.Action, " ", change.Replaces)
	}
	r.equal(fmt.Sprint(made), "map[a:update true b:update false web:recreate false]")
}

// What others add is no drift, so a watch cannot say that there is nothing to replace.
func TestForceReplaceOfAWatchedReleaseWithOwners(t *testing.T) {
	r := newRig(t)
	source, owned := r.source(configMap("a", "1")), action.DeployOptions{OwnerReferences: r.owner("first")}
	r.deploy(source, owned)
	r.kubectl("", "label", "configmap", "a", "theirs=x")
	r.watch()
	r.becomesFree(source, owned)
	r.deploy(source, replacing)
	r.equal(r.field("ConfigMap/a", "metadata.labels.theirs"), "absent")
}

func TestForceReplaceKeepsARotatedPassword(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", `{{ dig "data" "v" "first" (lookup "v1" "ConfigMap" .Release.Namespace "a") }}`))
	r.deploy(source, plain)
	r.kubectl("", "patch", "configmap", "a", "-p", `{"data": {"v": "rotated", "theirs": "x"}}`)
	must(r.client.Repair(t.Context(), r.key, action.RepairOptions{Apply: replacing.Apply}))(t)
	r.equal(r.field("ConfigMap/a", "data"), "map[v:rotated]")
	r.deploy(source, replacing)
	r.equal(r.configMaps(), "a=rotated")
}

func TestHelmUpgradesAReplacedObject(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	r.deploy(r.source(configMap("a", "2")+"\n  dropped: x"), replacing)
	must(r.cluster.Helm4(t, "rollback", "web", "1", "-n", r.key.Namespace))(t)
	r.equal(r.field("ConfigMap/a", "data"), "map[v:1]")
}
