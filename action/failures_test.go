package action_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

// failing has a hook that fails after the objects are written.
func (r *rig) failing(value string) []string {
	return []string{configMap("a", value), hook(job("check", "1", testkubelet.Crash), "post-install,post-upgrade")}
}

func TestAnInputThatKeepsFailingIsRefused(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	good, bad := r.source(configMap("a", "1")), r.source(r.failing("{{ randAlpha 9 }}")...)
	opts := action.DeployOptions{Run: action.RunOptions{OnFailure: action.RollBackOnFailure, MaxHistory: 2}}
	r.deploy(good, opts)
	fails := func() {
		t.Helper()
		r.restart("v1.34.0")
		_, err := r.try(bad, opts)
		_ = as[*action.HookError](t, err)
	}
	for range 3 {
		fails()
	}
	r.restart("v1.34.0")
	refusal := as[*action.TooManyFailuresError](t, r.refused(bad, opts))
	r.contains(refusal.Error(), "failed 3 times", "check")
	r.equal(r.configMaps(), "a=1")
	r.writesNothing(func() { r.deploy(good, opts) })

	opts.MaxFailures, opts.RetryToken = 1, "again"
	fails()
	_ = as[*action.TooManyFailuresError](t, r.refused(bad, opts))
	opts.Values = r.values("other=1")
	fails()
	opts.MaxFailures = -1
	fails()

	opts.MaxFailures = 1
	r.deploy(r.source(configMap("a", "2")), opts)
	r.equal(r.kubectl("", "get", "secrets", "-l", "owner=fairlead", "-o", "name"), "")
}

func TestAnInstallThatKeepsFailingIsRefusedThoughItLeavesNoRecord(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	bad := r.source(r.failing("1")...)
	opts := action.DeployOptions{MaxFailures: 1, Run: action.RunOptions{OnFailure: action.RollBackOnFailure}}
	r.restart("v1.34.0")
	_, err := r.try(bad, opts)
	_ = as[*action.HookError](t, err)
	r.restart("v1.34.0")
	_ = as[*action.TooManyFailuresError](t, r.refused(bad, opts))
	r.equal(r.history(), "")
	if _, err := r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{}); !errors.Is(err, action.ErrNotFound) {
		t.Fatal(err)
	}
	r.equal(r.kubectl("", "get", "secrets", "-o", "name"), "")
}

func TestACancelledDeployIsNoFailure(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", "1"), deployment("1", "", ""))
	opts := action.DeployOptions{MaxFailures: 1, Run: action.RunOptions{OnFailure: action.RollBackOnFailure}}
	for range 2 {
		ctx, cancel := context.WithCancel(t.Context())
		opts.OnEvent = func(e action.Event) {
			if e.Type == action.EventWaitStarted {
				cancel()
			}
		}
		_, err := r.client.Deploy(ctx, r.key, source, opts)
		if cancel(); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
}

func TestEventsNestLikeSpans(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	r.deploy(r.source(configMap("a", "1")), plain)
	r.events = nil
	_, err := r.try(r.source(r.failing("2")...), action.DeployOptions{Run: action.RunOptions{OnFailure: action.RollBackOnFailure}})
	_ = as[*action.HookError](t, err)
	open, text := []uint64{0}, ""
	for _, e := range r.events {
		if strings.HasSuffix(string(e.Type), "finished") {
			if e.ID != open[len(open)-1] {
				t.Fatalf("%s ends another than the last that started", e.Type)
			}
			open, text = open[:len(open)-1], text+fmt.Sprint(" ", e.Err == nil, ")")
		}
		if e.ParentID != open[len(open)-1] && e.ParentID != open[len(open)-2] {
			t.Errorf("%s has the parent %d, within %v", e.Type, e.ParentID, open)
		}
		if strings.HasSuffix(string(e.Type), "started") {
			open, text = append(open, e.ID), text+"("+string(e.Type)
		}
	}
	r.equal(text, "(started(wait-started true)(hook-started false)(undo-started(wait-started true) true) false)")
}
