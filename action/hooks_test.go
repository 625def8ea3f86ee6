package action_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

const deleteOnSuccess = "helm.sh/hook-delete-policy: hook-succeeded"

func TestHooksRunAtTheirEventsInOrder(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	documents := []string{
		configMap("a", "{{ .Values.v }}"),
		hook(configMap("z-first", "h"), "pre-install", `helm.sh/hook-weight: "-1"`, deleteOnSuccess),
		strings.Replace(hook(job("x", "1", ""), "pre-install,pre-upgrade", deleteOnSuccess), "name: x", "generateName: made-", 1),
	}
	for _, event := range strings.Fields("install upgrade rollback delete") {
		documents = append(documents, hook(configMap("pre-"+event, "h"), "pre-"+event, `helm.sh/hook-weight: "1"`, deleteOnSuccess),
			hook(configMap("post-"+event, "h"), "post-"+event, deleteOnSuccess))
	}
	source := r.source(append(documents, hook(configMap("stays", "h"), "post-upgrade"))...)
	started := func() string {
		names := strings.Fields(r.seen(action.EventHookStarted))
		for i, name := range names {
			if strings.HasPrefix(name, "made-") {
				names[i] = "made"
			}
		}
		return strings.Join(names, " ")
	}
	r.deploy(source, plain)
	r.equal(started(), "z-first made pre-install post-install")
	r.deploy(source, action.DeployOptions{Values: r.values("v=2")})
	r.equal(started(), "made pre-upgrade post-upgrade stays")
	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{OnEvent: r.record}))(t)
	r.equal(started(), "pre-rollback post-rollback")
	r.deploy(source, action.DeployOptions{Values: r.values("v=3"), Run: action.RunOptions{NoHooks: true}})
	left := r.uninstall().Left
	r.equal(started(), "pre-delete post-delete")
	r.equal(r.configMaps()+r.kubectl("", "get", "jobs", "-o", "name"), "stays=h")
	r.equal(fmt.Sprint(left), "[{ConfigMap "+r.key.Namespace+"/stays it is a hook}]")
}

func TestAFailedHookShowsItsLogAndBlocksNothing(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	r.deploy(r.source(secret, configMap("a", "1")), plain)
	_, err := r.try(r.source(secret, configMap("a", "2"), hook(job("migrate", "1", testkubelet.Crash), "pre-upgrade", deleteOnSuccess)), plain)
	r.contains(as[*action.HookError](t, err).Error(), "pre-upgrade", "templates/all.yaml", "no such table")
	record := must(r.client.Get(t.Context(), r.key, 0))(t)
	if strings.Contains(err.Error()+record.Description, "made-up-password") {
		t.Errorf("a Secret's value is in: %v\n%s", err, record.Description)
	}
	r.equal(r.configMaps()+" "+r.history()+" "+record.Hooks[0].LastRun.Phase, "a=1 1:deployed 2:failed Failed")

	r.deploy(r.source(secret, configMap("a", "2"), hook(job("migrate", "2", ""), "pre-upgrade", deleteOnSuccess)), plain)
	r.equal(r.configMaps(), "a=2")
}

func TestAnInterruptedRunsHookIsAwaitedNotDeleted(t *testing.T) {
	r := newRig(t)
	var released atomic.Bool
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	testkubelet.Run(t, r.cluster.Config(), testkubelet.Options{Namespace: r.key.Namespace, Outcome: func(*corev1.Pod) testkubelet.Outcome {
		if cancel(); released.Load() {
			return testkubelet.Work
		}
		return testkubelet.Hang
	}})
	source := r.source(configMap("a", "1"), hook(job("migrate", "1", ""), "pre-install"))
	if _, err := r.client.Deploy(ctx, r.key, source, plain); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.equal(r.history(), "1:failed")
	uid := r.get("Job/migrate").GetUID()
	must(r.client.Deploy(t.Context(), r.key, source, action.DeployOptions{OnEvent: func(e action.Event) {
		if e.Type == action.EventBlocked && e.Object.Name == "migrate" {
			released.Store(true)
		}
	}}))(t)
	r.equal(string(r.get("Job/migrate").GetUID())+r.configMaps(), string(uid)+"a=1")
}

func TestReleaseTests(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	r.deploy(r.source(hook(job("good", "1", ""), "test"), hook(job("poor", "1", testkubelet.Crash), "test")), plain)
	test := func(opts action.TestOptions) error {
		opts.OnEvent = r.record
		_, err := r.client.Test(t.Context(), r.key, opts)
		return err
	}
	if err := errors.Join(test(action.TestOptions{Only: []string{"good"}, Logs: true}), test(action.TestOptions{Skip: []string{"poor"}})); err != nil {
		t.Fatal(err)
	}
	r.equal(r.seen(action.EventHookStarted)+", "+r.seen(action.EventHookLog), "good good, good")
	r.equal(as[*action.HookError](t, test(action.TestOptions{})).Object.Name, "poor")
	hooks := must(r.client.Get(t.Context(), r.key, 0))(t).Hooks
	r.equal(hooks[0].LastRun.Phase+" "+hooks[1].LastRun.Phase+" "+r.history(), "Succeeded Failed 1:deployed")
	if err := test(action.TestOptions{Only: []string{"mistyped"}}); !errors.Is(err, action.ErrInvalidOptions) {
		t.Errorf("an unknown test: %v", err)
	}
}
