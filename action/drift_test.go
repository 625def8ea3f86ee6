package action_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
)

func TestDriftAndRepair(t *testing.T) {
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		t.Run(string(method), func(t *testing.T) {
			r := newRig(t)
			r.kubelet()
			r.deploy(r.source(secret, configMap("a", "1"), service("s", 80, ""), deployment("1", "", "")),
				action.DeployOptions{Apply: action.ApplyOptions{Method: method}, Run: action.RunOptions{Wait: action.WaitReady}})
			r.kubectl("", "label", "deployment/web", "team=ops")
			drift := must(r.client.Drift(t.Context(), r.key, action.DriftOptions{Additions: true}))(t)
			var additions string
			for _, a := range drift.Additions {
				additions += fmt.Sprintf("%s %s: %s\n", a.Object.Kind, a.Path, a.Origin)
			}
			if !drift.Empty() {
				t.Fatalf("false drift: %v", drift.Objects)
			}
			r.contains(additions, "Deployment metadata.labels.team: manager", "Deployment spec.revisionHistoryLimit: default",
				"Service spec.clusterIP: default", "Deployment status: status", "Pod spec.tolerations: admission")

			r.kubectl("", "set", "image", "deployment/web", "web=example.invalid/web:edited")
			r.kubectl("", "patch", "secret/login", "-p", `{"stringData":{"password":"made-up-other"}}`)
			r.kubectl("", "delete", "configmap/a")
			r.writesNothing(func() { drift = must(r.client.Drift(t.Context(), r.key, action.DriftOptions{Additions: true}))(t) })
			text := string(must(json.Marshal(drift))(t))
			if len(drift.Objects) != 3 || !drift.Objects[1].Missing || strings.Contains(text, "bWFkZS11cC") || strings.Contains(text, "made-up") {
				t.Fatal(text)
			}
			r.equal(fmt.Sprint(drift.Objects[0].Fields[0].Deployed, drift.Objects[0].Fields[0].Live), "(hidden, before)(hidden, after)")
			image := drift.Objects[2].Fields[0]
			r.equal(fmt.Sprintln(image.Deployed, image.Live, image.By[0].Manager, image.By[0].Time.IsZero()), "example.invalid/web:1 example.invalid/web:edited kubectl-set false\n")

			must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t)
			if drift = must(r.client.Drift(t.Context(), r.key, action.DriftOptions{}))(t); !drift.Empty() {
				t.Fatal(drift.Objects)
			}
			r.equal(r.field("Deployment/web", "metadata.labels.team")+" "+r.history(), "ops 1:deployed")
		})
	}
}

func TestAJobThatItsTTLRemovedIsNotRunAgain(t *testing.T) {
	r := newRig(t)
	source := r.source(job("once", "1", "") + "\n  ttlSecondsAfterFinished: 0")
	r.deploy(source, plain)
	r.kubectl("", "delete", "job/once") // as the TTL would
	r.writesNothing(func() { r.deploy(source, action.DeployOptions{Run: action.RunOptions{Wait: action.WaitJobs}}) })
	if !must(r.client.Drift(t.Context(), r.key, action.DriftOptions{}))(t).Empty() || !must(r.client.Status(t.Context(), r.key))(t).Ready() {
		t.Error("it counts as drift, or as not ready")
	}
	r.deploy(source, action.DeployOptions{ForceRevision: true})
	r.equal(r.field("Job/once", "kind"), "Job")
}
