package apply_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

func TestWaitReadsAgainWhatWasReady(t *testing.T) {
	s := newWaitScene(t)
	early, late := s.patch(s.create(waitClaim("early")), "/status", "status: {phase: Bound}"), s.create(waitClaim("late"))
	config := s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}`)
	s.patch(early, "/status", "status: {phase: Lost}")
	ctx, opts := s.expireAt("early", apply.Pending)
	s.notReady(s.client.Wait(ctx, awaitedObjects{early}, opts), "early is not ready")

	s.delete(config)
	s.bind(late)
	ctx, opts = s.expireAt("c", apply.Missing)
	s.notReady(s.client.Wait(ctx, awaitedObjects{config, late}, opts), "c does not exist")
	ctx, opts = s.expireAt("early", apply.Pending)
	s.notReady(s.client.Wait(ctx, awaitedObjects{early, late}, opts), "early is not ready")
}

func TestWaitOutlastsARestartingServer(t *testing.T) {
	s := newWaitScene(t)
	claim := s.create(waitClaim("a"))
	// The first watch ends at once; then the server has yet to load its roles.
	claims := faults.Path("", "persistentvolumeclaims")
	s.faults.Add(faults.All(claims, faults.Nth(1)), expiredWatch)
	s.faults.Add(faults.All(claims, faults.First(6)), faults.Status(http.StatusForbidden))
	join := s.start(s.client.Wait, claim)
	s.untilRequests(5, claims)
	s.bind(claim)
	s.check(join())
}

func TestWaitForAFirstStatus(t *testing.T) {
	s := newWaitScene(t)
	group := s.namespace + ".example.test"
	create := func(kind, version string) *unstructured.Unstructured {
		plural := strings.ToLower(kind) + "s"
		crd, err := s.admin.Create(t.Context(), waitObject(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s},
  spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s}, versions: [{name: v1, served: true, storage: true, %[4]s}]}}`, plural, group, kind, version)), apply.ServerSide)
		s.check(err)
		s.check(s.start(s.admin.Wait, crd)())
		return s.create(fmt.Sprintf(`{apiVersion: %s/v1, kind: %s, metadata: {name: g}}`, group, kind))
	}
	const open = "schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
	var heard []string
	wait := func(u *unstructured.Unstructured, timeout time.Duration, onPending func()) string {
		heard = nil
		s.check(s.client.Wait(t.Context(), awaitedObjects{u}, apply.WaitOptions{
			Timeout: timeout, OnWarning: func(string) { heard = append(heard, "warning") },
			OnStatus: func(status apply.Status) {
				if heard = slices.Compact(append(heard, string(status.State))); len(heard) == 1 {
					onPending()
				}
			},
		}))
		return strings.Join(heard, " ")
	}
	if got := wait(create("Setting", open), waitLimit, func() {}); got != "" {
		t.Errorf("a kind without a status: %s", got)
	}
	gadget := create("Gadget", "subresources: {status: {}}, "+open)
	if got := wait(gadget, 4*time.Second, func() {}); got != "Pending warning Ready" {
		t.Errorf("without a controller: %s", got)
	}
	old := gadget.DeepCopy()
	old.SetCreationTimestamp(metav1.NewTime(time.Now().Add(-time.Hour)))
	if lookup := readiness.NewLookup(s.api); lookup.ExpectsStatus(t.Context(), old) || !lookup.ExpectsStatus(t.Context(), gadget) {
		t.Error("only a new object should be given time")
	}
	if got := wait(gadget, waitLimit, func() { s.patch(gadget, "/status", "status: {conditions: [{type: Ready, status: 'True'}]}") }); got != "Pending Ready" {
		t.Errorf("with a controller: %s", got)
	}
}

func TestWaitLeavesAnUnusedClaim(t *testing.T) {
	s := newWaitScene(t)
	class := s.create(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: ` + s.namespace + `}, provisioner: example.test/disks, volumeBindingMode: WaitForFirstConsumer}`)
	defer s.delete(class)
	claim := s.create(strings.Replace(waitClaim("a"), "spec: {", "spec: {storageClassName: "+s.namespace+", ", 1))
	s.check(s.start(s.client.Wait, claim)())

	// Who may not read the class learns of it from the controller's event.
	s.become(s.cluster.User(t, s.namespace, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"persistentvolumeclaims", "events"}, Verbs: []string{"get", "list", "watch"}}))
	join := s.start(s.client.Wait, claim)
	s.untilRequests(1, faults.Request.IsWatch)
	s.create(fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: e}, reason: WaitForFirstConsumer, involvedObject: {namespace: %s, uid: %s}}`, s.namespace, claim.GetUID()))
	s.check(join())

	used := s.patch(claim, "", "metadata: {annotations: {volume.kubernetes.io/selected-node: n1}}")
	ctx, opts := s.expireAt("a", apply.Pending)
	s.notReady(s.admin.Wait(ctx, awaitedObjects{used}, opts), "not bound")
}

func TestWaitDeletedWithPods(t *testing.T) {
	s := newWaitScene(t)
	s.kubelet(testkubelet.Options{})
	web, other := s.create(waitWorkload("Deployment", "web", "", "", "")), s.create(waitWorkload("Deployment", "web-2", "", "", ""))
	orphaned := s.create(waitWorkload("Deployment", "orphaned", "", "", ""))
	s.check(s.start(s.client.Wait, web, other, orphaned)())
	pods, err := s.admin.Pods(t.Context(), web)
	s.check(err)
	s.patch(pods[0], "", "metadata: {finalizers: [example.test/slow]}")
	s.delete(web)
	s.check(s.admin.Delete(t.Context(), orphaned, apply.DeleteOptions{Propagation: metav1.DeletePropagationOrphan}))
	s.check(s.start(s.client.WaitDeleted, web)())

	held := false
	s.check(s.client.WaitDeleted(t.Context(), awaitedObjects{web, orphaned}, apply.WaitOptions{Timeout: waitLimit, Pods: true, OnStatus: func(status apply.Status) {
		if status.Object.Name == pods[0].GetName() && !held {
			held = true
			s.patch(pods[0], "", "metadata: {finalizers: null}")
		}
	}}))
	if left, err := s.admin.Pods(t.Context(), web); !held || len(left) > 0 || err != nil {
		t.Errorf("held: %v, left: %v, %v", held, left, err)
	}
}

func TestWaitByPolicy(t *testing.T) {
	s := newWaitScene(t)
	state := func(value string) []apply.Check { return []apply.Check{{Path: ".data.state", Value: value}} }
	client, err := apply.New(s.cluster.Config(), apply.Options{ReadinessPolicy: apply.ReadinessPolicy{Rules: []apply.ReadinessRule{{Kind: "ConfigMap", Ready: state("up"), Failed: state("down")}}}})
	s.check(err)
	objects := awaitedObjects{s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {state: down}}`)}
	s.notReady(client.Wait(t.Context(), objects, apply.WaitOptions{}), "c failed (.data.state is down)")
	with := func(rules ...apply.ReadinessRule) error {
		return client.Wait(t.Context(), objects, apply.WaitOptions{Policy: apply.ReadinessPolicy{Rules: rules}})
	}
	skip := apply.ReadinessRule{Kind: "ConfigMap", Skip: true}
	s.check(with(skip))
	if err := with(skip, skip); !errors.As(err, new(*apply.PolicyError)) {
		t.Errorf("got %v", err)
	}
}

func TestWaitFailsFast(t *testing.T) {
	opts := apply.WaitOptions{Timeout: waitLimit, Policy: apply.ReadinessPolicy{FailFast: true}}
	for kind, outcome := range map[string]string{"Deployment": "fail-pull", "StatefulSet": "crash", "DaemonSet": "crash"} {
		t.Run(kind, func(t *testing.T) {
			s := newWaitScene(t)
			s.kubelet(testkubelet.Options{})
			web := s.create(waitWorkload(kind, "web", "", "testkubelet/outcome: "+outcome, ""))
			err := s.client.Wait(t.Context(), awaitedObjects{web}, opts)
			if s.notReady(err, "web failed", "container app"); errors.Unwrap(err) != nil {
				t.Errorf("the wait ran out: %v", err)
			}
			// The old pod's fault is not held against the change that repairs it.
			repaired := s.patch(web, "", "spec: {template: {metadata: {annotations: {testkubelet/outcome: hang}}}}")
			brief := opts
			brief.Timeout = 2 * time.Second
			if err := s.client.Wait(t.Context(), awaitedObjects{repaired}, brief); errors.Unwrap(err) == nil {
				t.Errorf("got %v, want a timeout", err)
			}
		})
	}
}

func TestWaitStreamsLogs(t *testing.T) {
	s := newWaitScene(t)
	s.kubelet(testkubelet.Options{})
	secret := waitObject(t, `{apiVersion: v1, kind: Secret, stringData: {t: made-up-token}}`)
	var lines []string
	opts := apply.WaitOptions{Timeout: waitLimit, Secrets: awaitedObjects{secret}, OnLog: func(line apply.LogLine) {
		lines = append(lines, line.Object.Name+" "+line.Container+" "+line.Text)
	}}
	s.faults.Add(faults.All(faults.Path("", "/log"), faults.Nth(1)), faults.Truncate(4))
	job := s.create(waitWorkload("Job", "hook", "", `testkubelet/log: "one\ntwo made-up-token\nthree"`, ""))
	s.check(s.client.WaitCompleted(t.Context(), job, opts))
	if want := []string{"hook app one", "hook app two (hidden)", "hook app three"}; !slices.Equal(lines, want) {
		t.Errorf("got %q", lines)
	}

	web := s.create(waitWorkload("Deployment", "web", "", "testkubelet/outcome: fail-probe, testkubelet/log: starting", ""))
	opts.OnLog = func(line apply.LogLine) {
		if line.Text == "starting" {
			s.patch(web, "", "spec: {paused: true}")
		}
	}
	s.check(s.client.Wait(t.Context(), awaitedObjects{web}, opts))
}
