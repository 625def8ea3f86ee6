package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/release"
)

// killAtGate kills the victim while it first writes a ConfigMap labelled
// gate=kill, and refuses that write. The channel is closed once it is dead.
func (w *world) killAtGate(t *testing.T, victim *replica) <-chan struct{} {
	var active atomic.Bool
	var once sync.Once
	hook := w.cluster.Webhook(t, testcluster.WebhookOptions{Review: func(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		active.Store(true)
		response := &admissionv1.AdmissionResponse{Allowed: true}
		if !*request.DryRun {
			once.Do(func() {
				// The release's Secret is written at the same time.
				secret := client.ObjectKey{Namespace: request.Namespace, Name: request.Name + "-green"}
				if err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 25*time.Second, true, func(ctx context.Context) (bool, error) {
					return w.kube.Get(ctx, secret, &corev1.Secret{}) == nil, nil
				}); err != nil {
					t.Errorf("%s was not written: %v", secret, err)
				}
				if err := victim.cmd.Process.Signal(syscall.SIGKILL); err != nil {
					t.Error(err)
				}
				response.Allowed = false
			})
		}
		return response
	}})
	w.kubectl(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
  - name: gate.example.com
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
    clientConfig: {url: %q, caBundle: %s}
    objectSelector: {matchLabels: {gate: kill}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]
`, hook.URL, base64.StdEncoding.EncodeToString(hook.CABundle)), "create", "-f", "-")
	eventually(t, func() error {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "probe", Labels: map[string]string{"gate": "kill"}}}
		if err := w.kube.Create(t.Context(), probe, client.DryRunAll); !active.Load() {
			return errors.Join(errors.New("the webhook is not called"), err)
		}
		return nil
	})
	return victim.Exited()
}

func TestLeaderIsKilledDuringUpgrades(t *testing.T) {
	t.Parallel()
	const tenants, total, gated = 4, 100, 50
	w := newWorld(t)
	leader := w.startReplica(t)
	var namespaces []string
	for range tenants {
		namespaces = append(namespaces, w.tenant(t, "secrets", "configmaps"))
	}
	crs := make([]*ChartRelease, total)
	for i := range crs {
		crs[i] = w.create(t, namespaces[i%tenants], fmt.Sprintf("r%02d", i), Spec{})
	}
	for _, cr := range crs {
		w.await(t, cr, "Deployed", "revision 1, of web 1.0.0")
	}
	leader.expect(t, operations("install", "success"), total)
	leader.expect(t, `fairlead_object_changes_total{action="create"}`, 2*total)

	standby := w.startReplica(t)
	dead := w.killAtGate(t, leader)
	standby.expect(t, operations("upgrade", "success"), 0)
	colors := map[release.Key]string{}
	for i, cr := range crs {
		gate := "open"
		if i == gated {
			gate = "kill"
		}
		w.patch(t, cr, fmt.Sprintf(`{"spec": {"values": {"color": "green", "gate": %q}}}`, gate))
		colors[keyOf(cr)] = "green"
	}
	eventually(t, func() error {
		select {
		case <-dead:
			return nil
		default:
			return errors.New("the leader lives")
		}
	})

	// The gated release is half upgraded, and locked. Its spec moves on, so
	// only the dead leader's record tells that the green Secret is its own.
	half := crs[gated]
	pending, err := w.releases.List(t.Context(), action.ListOptions{Statuses: []release.Status{release.PendingUpgrade}})
	check(t, err)
	t.Logf("the leader left %d upgrades pending", len(pending))
	if !slices.ContainsFunc(pending, func(s release.Summary) bool { return s.Key == keyOf(half) }) {
		t.Fatalf("%s is not among the pending: %v", half.Name, pending)
	}
	left := w.contents(t, half.Namespace)
	for _, name := range []string{half.Name + "=blue", half.Name + "-blue", half.Name + "-green", "fairlead.lock.v1." + half.Name} {
		if !slices.Contains(left, name) {
			t.Fatalf("the leader did not leave %s: %v", name, left)
		}
	}
	w.patch(t, half, `{"spec": {"values": {"color": "red"}}}`)
	colors[keyOf(half)] = "red"

	for _, cr := range crs {
		w.await(t, cr, "Deployed", "")
	}
	w.expectConverged(t, crs, colors)
	w.awaitEvent(t, half, "Blocked")
	if standby.metric(t, "fairlead_blocked_total") == 0 {
		t.Error("the new leader counted no wait for a lock")
	}
	standby.expect(t, operations("upgrade", "failure"), 0)
}

// expectConverged wants each release to have one deployed revision, nothing
// pending, and exactly its records and the objects of its color.
func (w *world) expectConverged(t *testing.T, crs []*ChartRelease, colors map[release.Key]string) {
	want := map[string][]string{}
	// A leader that dies between finishing an upgrade and unlocking leaves the
	// lock, which passes that write nothing have no need to remove.
	mayStay := map[string]bool{}
	for _, cr := range crs {
		history, err := w.releases.History(t.Context(), keyOf(cr))
		check(t, err)
		var statuses []release.Status
		for _, revision := range history {
			statuses = append(statuses, revision.Status)
			want[cr.Namespace] = append(want[cr.Namespace], fmt.Sprintf("sh.helm.release.v1.%s.v%d", cr.Name, revision.Revision))
		}
		if got := fmt.Sprint(statuses); got != "[superseded deployed]" && got != "[superseded failed deployed]" || cr.Status.Revision != len(history) {
			t.Errorf("%s reports revision %d, and has the history %s", cr.Name, cr.Status.Revision, got)
		}
		mayStay["fairlead.lock.v1."+cr.Name] = len(history) == 2
		color := colors[keyOf(cr)]
		want[cr.Namespace] = append(want[cr.Namespace], cr.Name+"="+color, cr.Name+"-"+color)
	}
	for namespace, names := range want {
		got := w.contents(t, namespace)
		for _, name := range slices.Concat(got, names) {
			if there, wanted := slices.Contains(got, name), slices.Contains(names, name); there != wanted && !mayStay[name] {
				t.Errorf("%s: there %t, wanted %t", name, there, wanted)
			}
		}
	}
}
