package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-sdk/fairlead/chart/fetch"
)

func TestOperator(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	operator := w.startReplica(t)
	w.operator = operator
	// This one runs alone, since it counts on the metrics.
	t.Run("life", func(t *testing.T) { w.testLife(t, operator) })
	t.Run("tenants", func(t *testing.T) {
		var running sync.WaitGroup // they mostly wait, so -parallel need not limit them
		defer running.Wait()
		for name, test := range map[string]func(*testing.T){
			"rights": w.testRights, "sources": w.testSources, "failures": w.testFailures, "namespace": w.testNamespaceDeletion,
			"outage": w.testOutage, "ignore and suspend": w.testIgnoreAndSuspend, "interruption": w.testInterruption,
			"readiness": w.testReadiness, "other tool": w.testOtherTool, "retry limit": w.testRetryLimit, "tracing": w.testTracing,
			"failed takeover": w.testFailedTakeover,
		} {
			running.Go(func() { t.Run(name, test) })
		}
	})
	check(t, operator.cmd.Process.Signal(syscall.SIGTERM))
	<-operator.Exited()
	if holder := w.kubectl(t, "", "get", "lease/fairlead-operator", "-n", "fairlead-system", "-o", "jsonpath={.spec.holderIdentity}"); holder != "" {
		t.Errorf("after SIGTERM the Lease is still held by %s", holder)
	}
}

func (w *world) expectContents(t *testing.T, namespace string, want ...string) {
	t.Helper()
	if got := w.contents(t, namespace); !slices.Equal(got, want) {
		t.Fatalf("the namespace holds %q, want %q", got, want)
	}
}

func (w *world) testLife(t *testing.T, operator *replica) {
	namespace := w.tenant(t, "secrets", "configmaps")
	cr := w.create(t, namespace, "web", Spec{Values: raw(`{"hook": true}`)})
	w.await(t, cr, "Deployed", "revision 1")
	w.awaitEvent(t, cr, "Deployed")
	secret := &corev1.Secret{}
	check(t, w.kube.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "web-blue"}, secret))
	drawn, version := string(secret.Data["password"]), cr.ResourceVersion

	w.patch(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}}, `{"data": {"color": "pink"}}`)
	check(t, w.kube.Delete(t.Context(), secret))
	eventually(t, func() error {
		if n := operator.metric(t, "fairlead_drifted_objects_total"); n != 2 {
			return fmt.Errorf("%d objects were repaired", n)
		}
		return nil
	})
	w.awaitEvent(t, cr, "DriftRepaired")
	w.await(t, cr, "Deployed", "revision 1")
	check(t, w.kube.Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
	if string(secret.Data["password"]) != drawn || cr.ResourceVersion != version {
		t.Error("the random password or the status did not hold still")
	}
	eventually(t, func() error {
		if got, want := w.contents(t, namespace), []string{"sh.helm.release.v1.web.v1", "web-blue", "web=blue"}; !slices.Equal(got, want) {
			return fmt.Errorf("the namespace holds %q, want %q", got, want)
		}
		return nil
	})

	w.remove(t, cr)
	w.expectContents(t, namespace)
	w.awaitEvent(t, cr, "Uninstalled")
	operator.expect(t, operations("uninstall", "success"), 1)
	operator.expect(t, `fairlead_hook_duration_seconds_count{hook="pre-delete",outcome="success"}`, 1)
}

func (w *world) testRights(t *testing.T) {
	namespace := w.tenant(t)
	cr := w.create(t, namespace, "none", Spec{})
	w.await(t, cr, "Forbidden", namespace+":deployer")
	w.awaitEvent(t, cr, "Forbidden")
	w.remove(t, cr)

	cr = w.create(t, namespace, "other", Spec{ServiceAccountName: "default"})
	w.await(t, cr, "Forbidden", "impersonate")
	w.remove(t, cr)

	namespace = w.tenant(t, "secrets")
	cr = w.create(t, namespace, "web", Spec{})
	w.await(t, cr, "Forbidden", "configmaps")
	w.expectContents(t, namespace)
	w.grant(t, namespace, "configmaps")
	w.await(t, cr, "Deployed", "revision 1")

	// Without the right to uninstall, the finalizer holds.
	w.remove(t, &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "configmaps"}})
	w.remove(t, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "configmaps"}})
	w.patch(t, cr, `{"spec": {"values": {"color": "red"}}}`)
	w.await(t, cr, "Forbidden", "configmaps")
	check(t, w.kube.Delete(t.Context(), cr))
	w.await(t, cr, "Forbidden", "configmaps")
	w.expectContents(t, namespace, "sh.helm.release.v1.web.v1", "web-blue", "web=blue")
	w.grant(t, namespace, "configmaps")
	w.remove(t, cr)
	w.expectContents(t, namespace)
}

func (w *world) testSources(t *testing.T) {
	namespace := w.tenant(t, "secrets", "configmaps")
	w.await(t, w.create(t, namespace, "path", Spec{Chart: Chart{Ref: "./testdata/web"}}), "FetchFailed", "")
	cr := w.create(t, namespace, "private", Spec{Chart: Chart{Ref: w.repository + "/private/web-1.0.0.tgz"}})
	w.await(t, cr, "FetchFailed", "401")
	w.expectContents(t, namespace)
	check(t, w.kube.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "login"},
		StringData: map[string]string{"username": "tenant", "password": password},
	}))
	w.patch(t, cr, `{"spec": {"chart": {"secretName": "login"}}}`)
	w.await(t, cr, "Deployed", "")

	// Neither that login nor that download serves another tenant.
	other := w.tenant(t, "secrets", "configmaps")
	w.await(t, w.create(t, other, "anonymous", Spec{Chart: Chart{Ref: cr.Spec.Chart.Ref}}), "FetchFailed", "401")
	w.await(t, w.create(t, other, "borrowed", Spec{Chart: cr.Spec.Chart}), "FetchFailed", `"login" was not found`)
	w.await(t, w.create(t, other, "pinned", Spec{Chart: Chart{Ref: cr.Spec.Chart.Ref, Digest: w.digest(t)}}), "FetchFailed", "401")
}

// digest returns that of the served archive.
func (w *world) digest(t *testing.T) string {
	fetched, err := fetch.New(fetch.Options{}).Get(t.Context(), fetch.Request{Ref: "web", Repository: w.repository})
	check(t, err)
	return fetched.Digest
}

func (w *world) testFailures(t *testing.T) {
	namespace := w.tenant(t, "secrets", "configmaps", "pods")
	cr := w.create(t, namespace, "web", Spec{Values: raw(`{"color": ""}`)})
	w.await(t, cr, "RenderFailed", "objects.yaml:5")
	w.patch(t, cr, `{"spec": {"values": {"color": "Blue"}}}`)
	w.await(t, cr, "Refused", "web-Blue")
	w.remove(t, cr)

	// No kubelet runs the pod. The objects of the failed attempts go with the first success.
	cr = w.create(t, namespace, "web", Spec{TimeoutSeconds: 2, MaxFailures: 100, Values: raw(`{"workload": true}`)})
	w.await(t, cr, "NotReady", "Pod")
	w.patch(t, cr, `{"spec": {"timeoutSeconds": 300, "values": {"workload": false}}}`)
	w.await(t, cr, "Deployed", "")
	var pods corev1.PodList
	check(t, w.kube.List(t.Context(), &pods, client.InNamespace(namespace)))
	if len(pods.Items) > 0 {
		t.Error("the failed attempt's pod is left")
	}
}

func (w *world) testNamespaceDeletion(t *testing.T) {
	namespace := w.tenant(t, "secrets", "configmaps")
	cr := w.create(t, namespace, "web", Spec{})
	w.await(t, cr, "Deployed", "")
	// A namespace's contents go in any order. This is the worst.
	check(t, w.kube.DeleteAllOf(t.Context(), &rbacv1.RoleBinding{}, client.InNamespace(namespace)))
	w.remove(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
}

func TestFetcherLendsNothing(t *testing.T) {
	repository := serveCharts(t).URL
	dir, err := filepath.Abs("testdata/web")
	check(t, err)
	local := "file://" + filepath.ToSlash(dir)
	pointer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "apiVersion: v1\nentries:\n  web:\n  - {apiVersion: v2, name: web, version: 1.0.0, urls: [%q]}\n", local)
	}))
	defer pointer.Close()

	served := fetch.Request{Ref: "web", Repository: repository}
	if _, err := newCharts(nil).Get(t.Context(), served, 0); err == nil || !strings.Contains(err.Error(), "-allow-network") {
		t.Errorf("a loopback repository gave %v", err)
	}
	charts := newCharts([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")})
	_, err = charts.Get(t.Context(), served, 0)
	check(t, err)
	for _, request := range []fetch.Request{
		{Ref: dir}, {Ref: "./testdata/web"}, {Ref: "testdata/web"}, {Ref: local},
		{Ref: "web", Repository: "testdata"}, {Ref: "web", Repository: strings.TrimSuffix(local, "/web")}, {Ref: "web", Repository: pointer.URL},
	} {
		_, err := charts.Get(t.Context(), request, 0)
		t.Logf("%s in %q: %v", request.Ref, request.Repository, err)
		if err == nil {
			t.Errorf("%s in %q was read from disk", request.Ref, request.Repository)
		}
	}
}
