package main

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Unless they set another, the releases here have an interval of an hour, so only a watch can start a pass.

func (w *world) paint(t *testing.T, cr *ChartRelease, color string) {
	t.Helper()
	w.patch(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: cr.Namespace, Name: cr.Name}}, fmt.Sprintf(`{"data": {"color": %q}}`, color))
}

// awaitContents waits until the namespace holds these, among others.
func (w *world) awaitContents(t *testing.T, namespace string, want ...string) {
	t.Helper()
	eventually(t, func() error {
		got := w.contents(t, namespace)
		if slices.ContainsFunc(want, func(name string) bool { return !slices.Contains(got, name) }) {
			return fmt.Errorf("the namespace holds %q, want %q", got, want)
		}
		return nil
	})
}

// awaitHistory waits until the revisions have these statuses.
func (w *world) awaitHistory(t *testing.T, cr *ChartRelease, want string) {
	t.Helper()
	eventually(t, func() error {
		history, err := w.releases.History(t.Context(), keyOf(cr))
		var statuses []release.Status
		for _, revision := range history {
			statuses = append(statuses, revision.Status)
		}
		if got := fmt.Sprint(statuses); got != want {
			return fmt.Errorf("the history is %s (%w), want %s", got, err, want)
		}
		return nil
	})
}

func (w *world) testOutage(t *testing.T) {
	namespace, repository := w.tenant(t, "secrets", "configmaps"), serveCharts(t)
	cr := w.create(t, namespace, "web", Spec{Chart: Chart{Ref: "web", Repository: repository.URL}})
	w.await(t, cr, "Deployed", "revision 1")
	repository.status.Store(http.StatusServiceUnavailable)
	requests := repository.requests.Load()
	w.paint(t, cr, "pink")
	w.awaitContents(t, namespace, "web=blue")
	if more := repository.requests.Load() - requests; more > 0 {
		t.Errorf("the repair sent the repository %d requests", more)
	}
	w.patch(t, cr, `{"spec": {"values": {"color": "green"}}}`)
	w.await(t, cr, "Deployed", "revision 2")
	w.awaitEvent(t, cr, "Warning")

	// A refusal ends the use of the chart, but not the repairs.
	repository.status.Store(http.StatusForbidden)
	w.patch(t, cr, `{"spec": {"values": {"color": "red"}}}`)
	w.await(t, cr, "FetchFailed", "403")
	w.paint(t, cr, "pink")
	w.awaitContents(t, namespace, "web=green")
}

func (w *world) testIgnoreAndSuspend(t *testing.T) {
	namespace := w.tenant(t, "secrets", "configmaps")
	cr := w.create(t, namespace, "web", Spec{Ignore: []apply.IgnoreRule{{Selector: apply.Selector{Kind: "ConfigMap", Name: "web"}, Path: "data.color"}}})
	w.await(t, cr, "Deployed", "revision 1")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web-blue"}}
	w.paint(t, cr, "pink")
	check(t, w.kube.Delete(t.Context(), secret))
	w.awaitEvent(t, cr, "DriftRepaired")
	w.awaitContents(t, namespace, "web-blue", "web=pink")

	w.patch(t, cr, `{"spec": {"suspend": true}}`)
	w.await(t, cr, "Suspended", "")
	check(t, w.kube.Delete(t.Context(), secret))
	w.patch(t, cr, `{"spec": {"ignore": null}}`)
	w.await(t, cr, "Suspended", "") // so a pass has run since the deletion
	w.expectContents(t, namespace, "sh.helm.release.v1.web.v1", "web=pink")
	w.patch(t, cr, `{"spec": {"suspend": false}}`)
	w.await(t, cr, "Deployed", "")
	w.awaitContents(t, namespace, "web-blue", "web=blue")

	w.patch(t, cr, `{"spec": {"suspend": true}}`)
	w.await(t, cr, "Suspended", "")
	w.remove(t, cr)
	w.awaitContents(t, namespace, "sh.helm.release.v1.web.v1", "web-blue", "web=blue")
}

func (w *world) testInterruption(t *testing.T) {
	namespace := w.tenant(t, "secrets", "configmaps", "pods")
	// No kubelet runs the pod, and the test gives up long before the wait would.
	cr := w.create(t, namespace, "web", Spec{TimeoutSeconds: 1800, Values: raw(`{"workload": true}`)})
	w.awaitContents(t, namespace, "web=blue")
	w.patch(t, cr, `{"spec": {"values": {"workload": false}}}`)
	w.await(t, cr, "Deployed", "revision 2")

	w.patch(t, cr, `{"spec": {"values": {"workload": true, "color": "red"}}}`)
	w.awaitContents(t, namespace, "web=red")
	w.remove(t, cr)
	w.expectContents(t, namespace)
}

func (w *world) testReadiness(t *testing.T) {
	namespace := w.tenant(t, "secrets", "configmaps", "pods")
	cr := w.create(t, namespace, "web", Spec{TimeoutSeconds: 1800, Values: raw(`{"workload": true}`)})
	setReady := func(ready string) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}}
		patch := fmt.Appendf(nil, `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": %q}]}}`, ready)
		eventually(t, func() error {
			return w.kube.Status().Patch(t.Context(), pod, client.RawPatch(client.Merge.Type(), patch))
		})
	}
	setReady("True")
	w.await(t, cr, "Deployed", "revision 1")
	setReady("False")
	w.await(t, cr, "NotReady", "Pod")
	for range 2 { // no repair waits for the pod, and so holds up the next
		w.paint(t, cr, "pink")
		w.awaitContents(t, namespace, "web=blue")
	}
	setReady("True")
	w.await(t, cr, "Deployed", "revision 1")
}

func webSource(t *testing.T) render.Source {
	web, err := chart.LoadPath("testdata/web", chart.LoadOptions{})
	check(t, err)
	return render.Chart(web, render.ChartOptions{})
}

func (w *world) testFailedTakeover(t *testing.T) {
	// An install that timed out is recorded as failed, but its objects may be in use.
	for first, timeout := range map[string]int32{"deployed": 300, "failed": 2} {
		namespace := w.tenant(t, "secrets", "configmaps", "pods")
		_, err := w.releases.Deploy(t.Context(), release.Key{Namespace: namespace, Name: "web"}, webSource(t), action.DeployOptions{
			Values: parse(t, fmt.Sprint("workload: ", first == "failed")), Run: Spec{TimeoutSeconds: timeout}.runOptions(),
		})
		if first == "deployed" {
			check(t, err)
		}
		cr := w.create(t, namespace, "web", Spec{MaxFailures: 1, TimeoutSeconds: 2, Values: raw(`{"workload": true, "color": "red"}`)})
		w.await(t, cr, "TooManyFailures", "failed once")
		w.remove(t, cr)
		if got := w.contents(t, namespace); !slices.Contains(got, "web=red") {
			t.Fatalf("a %s release that the operator never deployed was uninstalled: the namespace holds %q", first, got)
		}
		w.awaitHistory(t, cr, "["+first+" failed]")
	}
}

func (w *world) testOtherTool(t *testing.T) {
	namespace := w.tenant(t, "secrets", "configmaps")
	key, source := release.Key{Namespace: namespace, Name: "web"}, webSource(t)
	_, err := w.releases.Deploy(t.Context(), key, source, action.DeployOptions{})
	check(t, err)
	cr := w.create(t, namespace, "web", Spec{})
	w.await(t, cr, "Deployed", "revision 1")
	if len(cr.Finalizers) != 1 {
		t.Errorf("a release that needed no write has the finalizers %q", cr.Finalizers)
	}
	_, err = w.releases.Deploy(t.Context(), key, source, action.DeployOptions{Values: parse(t, "color: pink")})
	check(t, err)
	w.awaitHistory(t, cr, "[superseded superseded deployed]")
	w.awaitContents(t, namespace, "web=blue")
}

func (w *world) testRetryLimit(t *testing.T) {
	namespace := w.tenant(t, "secrets", "configmaps", "pods")
	cr := w.create(t, namespace, "web", Spec{OnFailure: action.RollBackOnFailure, MaxFailures: 1})
	w.await(t, cr, "Deployed", "revision 1")
	w.patch(t, cr, `{"spec": {"timeoutSeconds": 2, "values": {"workload": true}}}`)
	w.await(t, cr, "TooManyFailures", "failed once")
	w.paint(t, cr, "pink")
	w.awaitContents(t, namespace, "web=blue")
	w.awaitHistory(t, cr, "[superseded failed deployed]")

	w.patch(t, cr, `{"spec": {"retryToken": "again"}}`)
	w.await(t, cr, "TooManyFailures", "failed once")
	w.awaitHistory(t, cr, "[superseded failed superseded failed deployed]")
	// The controller logs each error that it retries.
	if w.operator.logged(t, namespace, "was rolled back") != 2 || w.operator.logged(t, namespace, "is not deployed again") > 0 {
		t.Error("each failed upgrade must be retried, and no refusal")
	}
	w.remove(t, cr)
	w.expectContents(t, namespace)
}
