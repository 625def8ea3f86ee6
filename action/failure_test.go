package action_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

// failHalfway deploys the documents and then a Service that the server refuses.
func (r *rig) failHalfway(opts action.DeployOptions, documents ...string) *action.Result {
	r.Helper()
	opts.Apply.NoPreflight = true
	result, err := r.try(r.source(append(documents, service("s", 70000, ""))...), opts)
	_ = as[*apply.RefusedError](r, err)
	return result
}

func TestTheNextOperationUndoesAFailedAttempt(t *testing.T) {
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		for name, c := range map[string]struct {
			next func(*rig)
			want string
		}{
			"upgrade":   {func(r *rig) { r.deploy(r.source(configMap("a", "1")), plain) }, "a=1"},
			"rollback":  {func(r *rig) { must(r.client.Rollback(r.Context(), r.key, action.RollbackOptions{}))(r) }, "a=1"},
			"repair":    {func(r *rig) { must(r.client.Repair(r.Context(), r.key, action.RepairOptions{}))(r) }, "a=1"},
			"uninstall": {func(r *rig) { r.uninstall() }, ""},
		} {
			t.Run(string(method)+"/"+name, func(t *testing.T) {
				r := newRig(t)
				r.deploy(r.source(configMap("a", "1")), action.DeployOptions{Apply: action.ApplyOptions{Method: method}})
				r.failHalfway(plain, configMap("a", "2")+"\n  added: x", configMap("b", "2"))
				r.failHalfway(plain, configMap("c", "3"))
				r.equal(r.configMaps(), "a=2 b=2 c=3")
				c.next(r)
				r.equal(r.configMaps()+r.field("ConfigMap/a", "data.added"), c.want+"absent")
			})
		}
	}
}

func TestFailurePolicies(t *testing.T) {
	r := newRig(t)
	rollBack := action.DeployOptions{Run: action.RunOptions{OnFailure: action.RollBackOnFailure}, Apply: action.ApplyOptions{Adopt: true}}
	r.kubectl(configMap("theirs", "0"), "create", "-f", "-")
	r.failHalfway(rollBack, configMap("a", "1"), configMap("theirs", "0"))
	r.equal(r.configMaps()+r.history(), "theirs=0")

	r.deploy(r.source(configMap("a", "1")), plain)
	r.failHalfway(action.DeployOptions{Run: action.RunOptions{OnFailure: action.CleanUpOnFailure}}, configMap("a", "2"), configMap("b", "2"))
	r.equal(r.configMaps(), "a=2 theirs=0")
	result := r.failHalfway(rollBack, configMap("a", "3"), configMap("c", "3"))
	r.equal(r.configMaps()+" "+r.history(), "a=1 theirs=0 1:superseded 2:failed 3:failed 4:deployed")
	r.equal(result.Undo.Release.Description, "Rollback to 1")
}

func TestWaitingSaysWhy(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	r.deploy(r.source(deployment("1", "", "")), action.DeployOptions{Run: action.RunOptions{Wait: action.WaitReady}})
	if status := must(r.client.Status(t.Context(), r.key))(t); !status.Ready() {
		t.Fatal(status.Objects)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := r.client.Deploy(ctx, r.key, r.source(deployment("2", "", testkubelet.FailPull)), action.DeployOptions{
		Run: action.RunOptions{OnFailure: action.RollBackOnFailure},
		OnEvent: func(e action.Event) {
			if len(e.Status.Causes) > 0 && e.Status.Causes[0].Problem == apply.ProblemImagePull {
				cancel()
			}
		}})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.equal(r.history(), "1:deployed 2:failed")
	r.contains(must(r.client.Status(t.Context(), r.key))(t).Objects[0].String(), "example.invalid/web:2")
}

func TestAPanickingCallbackLeavesTheReleaseFree(t *testing.T) {
	r := newRig(t)
	func() {
		defer func() {
			if recover() != "boom" {
				t.Error("the panic did not reach the caller")
			}
		}()
		_, _ = r.client.Deploy(t.Context(), r.key, r.source(configMap("a", "1"), configMap("b", "1")), action.DeployOptions{OnEvent: func(e action.Event) {
			if e.Type == action.EventChanged {
				panic("boom")
			}
		}})
	}()
	r.equal(r.history()+" "+r.kubectl("", "get", "secrets", "-o", "name"), "1:failed secret/sh.helm.release.v1.web.v1\n")
}

func TestHelmsPendingRevisionIsRespectedUntilTakenOver(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	pending := &release.Release{Key: r.key, Revision: 2, Status: release.PendingUpgrade, Description: "Preparing upgrade", Method: "ssa"}
	if err := must(kube.New(r.cluster.Config(), kube.Options{}))(t).Create(t.Context(), pending); err != nil {
		t.Fatal(err)
	}
	next := r.source(configMap("a", "2"))
	_, err := r.try(next, action.DeployOptions{Run: action.RunOptions{Timeout: 3 * time.Second}})
	r.contains(as[*storage.BusyError](t, err).Holder, "Helm", "pending-upgrade")
	r.deploy(next, action.DeployOptions{Run: action.RunOptions{TakeOver: true}})
	r.equal(r.history(), "1:superseded 2:failed 3:deployed")
}

func TestHelmOvertakesARun(t *testing.T) {
	for verb, want := range map[string]string{"rollback": "a=1 1:superseded 2:failed 3:deployed", "uninstall": " "} {
		t.Run(verb, func(t *testing.T) {
			r := newRig(t)
			r.deploy(r.source(configMap("a", "1")), plain)
			next := r.source(secret, configMap("a", "1"), configMap("late", "2"))
			_, err := r.client.Deploy(t.Context(), r.key, next, action.DeployOptions{OnEvent: func(e action.Event) {
				if e.Type == action.EventChanged && e.Object.Kind == "Secret" {
					must(r.cluster.Helm4(t, verb, "web", "-n", r.key.Namespace))(t)
				}
			}})
			if !errors.Is(err, action.ErrOvertaken) {
				t.Fatal(err)
			}
			r.equal(r.configMaps()+" "+r.history(), want)
		})
	}
}
