package action_test

import (
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

var rollBack = action.DeployOptions{Run: action.RunOptions{OnFailure: action.RollBackOnFailure}}

func TestAnUndoKeepsWhatWasThereBefore(t *testing.T) {
	r := newRig(t)
	r.failHalfway(plain, claim("data"), configMap("a", "1"))
	uid := r.get("PersistentVolumeClaim/data").GetUID()
	result := r.failHalfway(rollBack, claim("data"), configMap("a", "2"), configMap("new", "2"))
	r.equal(fmt.Sprint(result.Undo.Operation, " ", r.configMaps(), " ", r.history()), "revert a=1 1:failed 2:failed")
	r.equal(string(r.get("PersistentVolumeClaim/data").GetUID())+r.field("PersistentVolumeClaim/data", "metadata.deletionTimestamp"), string(uid)+"absent")
}

func TestAFailedUndoDoesNotRepeatTheAttempt(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	opts := rollBack
	opts.Apply.NoPreflight = true
	opts.OnEvent = func(e action.Event) {
		if r.record(e); e.Type == action.EventPlanned && e.Operation == action.OpRollback { // Helm takes the rollback's number
			taken := &release.Release{Key: r.key, Revision: e.Plan.Revision, Status: release.Failed}
			if err := r.client.Store().Create(t.Context(), taken); err != nil {
				t.Error(err)
			}
		}
	}
	_, err := r.client.Deploy(t.Context(), r.key, r.source(hook(configMap("h", "h"), "pre-upgrade"), service("s", 70000, "")), opts)
	r.contains(fmt.Sprint(err), "undoing the operation failed too")
	r.equal(r.seen(action.EventHookStarted), "h")
}

func TestAWebhookThatWantsAnotherObjectFirst(t *testing.T) {
	r := newRig(t)
	r.webhook(func(request *admissionv1.AdmissionRequest) string {
		first, _ := r.admin.Get(t.Context(), schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, request.Namespace, "login")
		if request.Kind.Kind == "Deployment" && (first == nil || strings.Contains(string(request.Object.Raw), "web:latest")) {
			return "not allowed"
		}
		return ""
	})
	_ = as[*action.PreflightError](t, r.refused(r.source(deployment("1", "", "")), plain))
	source := func(tag string) []string {
		return []string{secret, configMap("a", tag), deployment(tag, "", ""), strings.Replace(deployment(tag+"-aside", "", ""), "name: web\n", "name: aside\n", 1)}
	}
	r.deploy(r.source(source("1")...), plain)

	// The ConfigMap might have changed the answer. It has not, so it goes back, and nothing restarts.
	_, err := r.try(r.source(source("latest")[:3]...), plain)
	r.contains(as[*apply.RefusedError](t, err).Message, "not allowed")
	r.equal(r.configMaps()+" "+r.field("Deployment/web", "metadata.generation")+r.field("Deployment/aside", "metadata.generation"), "a=1 11")
	if drift := must(r.client.Drift(t.Context(), r.key, action.DriftOptions{}))(t); !drift.Empty() {
		t.Error(drift.Objects)
	}
}

func TestARollbackPassesOverAFailureThatWasUninstalled(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "good")), plain)
	r.failHalfway(plain, configMap("a", "bad"))
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{KeepHistory: true}))(t)
	r.deploy(r.source(configMap("a", "new")), plain)
	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{}))(t)
	r.equal(r.configMaps(), "a=good")
}
