package action_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

func TestReadinessPolicyIsCheckedFirstAndSaved(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", "1"))
	failsAt := func(path string) action.DeployOptions {
		rules := []apply.ReadinessRule{{Kind: "ConfigMap", Failed: []apply.Check{{Path: path, Operator: "exists"}}}, {Group: "core", Kind: "ConfigMap", Skip: true}}
		return action.DeployOptions{Run: action.RunOptions{Wait: action.WaitReady, ReadinessPolicy: apply.ReadinessPolicy{Rules: rules}}}
	}
	if err := r.refused(source, failsAt(".data[")); !errors.Is(err, action.ErrInvalidOptions) || !errors.As(err, new(*apply.PolicyError)) {
		t.Errorf("a bad path: %v", err)
	}
	plan := r.reread(r.client.PlanDeploy(t.Context(), r.key, source, failsAt(".data")))
	result, err := r.client.Execute(t.Context(), plan, action.ExecuteOptions{})
	r.contains(as[*apply.NotReadyError](t, err).Error(), ".data is set")
	r.contains(fmt.Sprint(result.Warnings), "ConfigMap.core matches no object")
}

func TestFailFastWithLogs(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	var lines []string
	_, err := r.client.Deploy(t.Context(), r.key, r.source(secret, hook(job("migrate", "1", ""), "pre-install"), deployment("1", "", testkubelet.Crash)), action.DeployOptions{
		Run: action.RunOptions{Wait: action.WaitReady, Timeout: time.Minute, StreamLogs: true, ReadinessPolicy: apply.ReadinessPolicy{FailFast: true}},
		OnEvent: func(e action.Event) {
			if e.Type == action.EventLog {
				lines = append(lines, e.Object.Name+": "+e.Log.Text)
			}
		},
	})
	if notReady := as[*apply.NotReadyError](t, err); notReady.Err != nil {
		t.Errorf("the wait ran out: %v", err)
	}
	r.equal(fmt.Sprint(lines), "[migrate: tried (hidden), no such table]")
}

func TestUninstallWaitsForPods(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	run := action.RunOptions{Wait: action.WaitReady, Timeout: time.Minute}
	r.deploy(r.source(deployment("1", "", "")), action.DeployOptions{Run: run})
	pod := must(r.admin.Pods(t.Context(), r.get("Deployment/web")))(t)[0].GetName()
	hold := func(finalizers string) {
		r.kubectl("", "patch", "pod", pod, "--type=merge", "-p", `{"metadata": {"finalizers": `+finalizers+`}}`)
	}
	hold(`["example.test/slow"]`)
	held := false
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{Run: run, OnEvent: func(e action.Event) {
		if e.Object.Name == pod && !held {
			held = true
			hold("null")
		}
	}}))(t)
	if !held || r.get("Pod/"+pod) != nil {
		t.Error("the uninstall ended before the pod had gone")
	}
}

func TestWaitOnlyIfNewRevision(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", "1"), deployment("1", "", "")) // no kubelet makes it ready
	r.deploy(source, action.DeployOptions{})
	opts := action.DeployOptions{WaitOnlyIfNewRevision: true, Apply: action.ApplyOptions{OnConflict: apply.ForceAll},
		Run: action.RunOptions{OnFailure: action.RollBackOnFailure, Wait: action.WaitReady, Timeout: time.Second}}
	r.writesNothing(func() { r.deploy(source, opts) })
	r.kubectl("", "delete", "configmap/a")
	if result := r.deploy(source, opts); result.NewRevision || len(result.Changes) != 1 {
		t.Fatalf("the repair gave %+v", result)
	}
	r.watch()
	r.becomesFree(source, opts)

	opts.Run.OnFailure = action.KeepOnFailure
	_, err := r.try(r.source(configMap("a", "2"), deployment("1", "", "")), opts)
	r.contains(as[*apply.NotReadyError](t, err).Error(), "Deployment")
}

func TestAPanicIsNoSuccessInTheEvents(t *testing.T) {
	r := newRig(t)
	var last action.Event
	defer func() {
		if recover() == nil || last.Type != action.EventFinished || last.Err == nil {
			t.Errorf("the last event is %+v", last)
		}
	}()
	_, _ = r.client.Deploy(t.Context(), r.key, r.source(configMap("a", "1")), action.DeployOptions{
		Approve: func(*action.Plan) error { panic("in a callback") },
		OnEvent: func(e action.Event) { last = e },
	})
}

func TestAPanicOnTheFirstEventStillGivesTheLast(t *testing.T) {
	r := newRig(t)
	var last action.Event
	defer func() {
		if recover() == nil || last.Type != action.EventFinished {
			t.Errorf("the last event is %+v", last)
		}
	}()
	_, _ = r.client.Deploy(t.Context(), r.key, r.source(configMap("a", "1")), action.DeployOptions{OnEvent: func(e action.Event) {
		if last = e; e.Type == action.EventStarted {
			panic("in a callback")
		}
	}})
}
