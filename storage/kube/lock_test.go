package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/kube"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

const lockName = "fairlead.lock.v1.web"

var shortGrace = kube.Options{Lock: storage.LockTimings{Heartbeat: 100 * time.Millisecond, Grace: 500 * time.Millisecond, Expiry: time.Second}}

func (f *fixture) lock(ctx context.Context, store *kube.Store) (held context.Context, unlock func()) {
	f.Helper()
	held, release, err := store.Lock(ctx, f.key, "holder")
	must(f, err)
	f.Cleanup(func() { _ = release(context.Background()) })
	return held, func() { must(f, release(f.Context())) }
}

func (f *fixture) lockSecret() *corev1.Secret {
	f.Helper()
	secret, err := f.secrets.Get(f.Context(), lockName, metav1.GetOptions{})
	must(f, err)
	return secret
}

// waitsFor checks that store waits for the holder of the lock.
func (f *fixture) waitsFor(store *kube.Store, holder string) {
	f.Helper()
	var err error
	for wait := 200 * time.Millisecond; wait < 10*time.Second; wait *= 2 { // a slow machine may not answer in time
		ctx, cancel := context.WithTimeout(f.Context(), wait)
		_, _, err = store.Lock(ctx, f.key, "latecomer")
		cancel()
		if busy, ok := errors.AsType[*storage.BusyError](err); ok && busy.Holder == holder {
			return
		} else if !errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	f.Fatalf("got %v, want to wait for %q", err, holder)
}

// allowOnly makes a policy refuse the namespace's Secrets and ConfigMaps unless
// they pass a CEL expression.
func (f *fixture) allowOnly(expression string) {
	f.Helper()
	_, err := f.cluster.Kubectl(f.T, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [CREATE, UPDATE]}]
  validations: [{expression: %[2]q, message: against the rules}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec:
  policyName: %[1]s
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}
`, f.key.Namespace, "object.metadata.name == 'web' || "+expression), "create", "-f", "-")
	must(f, err)
	probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"owner": "test"}}}
	for range retry.Attempts(f.Context(), 50*time.Millisecond, 200*time.Millisecond) {
		if _, err := f.secrets.Create(f.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); apierrors.IsInvalid(err) {
			return
		}
	}
}

func TestLockAndPartsHaveTheReleasesLabels(t *testing.T) {
	f := setUp(t)
	f.allowOnly("'team' in object.metadata.labels")
	r := withLargeChart(storagetest.Sample(f.key, 1))
	held, unlock := f.lock(storage.WithLockLabels(t.Context(), r.Labels), f.store)
	must(t, f.store.Create(held, r))
	if lock := f.lockSecret(); lock.Labels["team"] != "shop" || len(f.ours()) < 2 {
		t.Errorf("the lock has the labels %v, and is among %v", lock.Labels, f.ours())
	}
	must(t, f.store.Delete(held, f.key, 1))
	unlock()
	f.clean()
}

func TestHelmIgnoresALockAndPartsThatLookLikeRecords(t *testing.T) {
	t.Parallel()
	for _, c := range []helm{{nil, "helm3", "secret"}, {nil, "helm4", "secret"}, {nil, "helm3", "configmap"}, {nil, "helm4", "configmap"}} {
		t.Run(c.program+"-"+c.driver, func(t *testing.T) {
			h := helm{setUp(t), c.program, c.driver}
			opts := shortGrace
			opts.ConfigMaps = h.driver == "configmap"
			h.direct = open(t, h.cluster.Config(), opts)
			h.allowOnly("object.metadata.labels.owner == 'helm' && (object.kind == 'ConfigMap' || object.type == 'helm.sh/release.v1')")
			r := withLargeChart(storagetest.Sample(h.key, 1))
			must(t, h.direct.Create(t.Context(), r))
			held, unlock := h.lock(t.Context(), h.direct)

			list := testtools.Command(t, h.program, "list", "--short", "--namespace", h.key.Namespace, "--kubeconfig", h.cluster.Kubeconfig())
			list.Env = append(list.Env, "HELM_DRIVER="+h.driver)
			if out, err := list.CombinedOutput(); string(out) != "web\n" || err != nil {
				t.Errorf("helm list: %q, %v", out, err)
			}
			h.says("deployed", "upgrade", "web", "testdata/web")
			summaries, err := h.direct.List(held, storage.Query{Namespace: h.key.Namespace})
			if err != nil || len(summaries) != 1 || !h.get(1).Chart.Equal(r.Chart) {
				t.Errorf("listed %v, %v", summaries, err)
			}
			h.says("uninstalled", "uninstall", "web")
			h.says("deployed", "install", "web", "testdata/web")
			must(t, h.direct.Delete(held, h.key, 1))
			unlock()
			if left, err := h.cluster.Kubectl(t, "", "get", h.driver, "-n", h.key.Namespace, "-l", "fairlead-role", "-o", "name"); left != "" || err != nil {
				t.Errorf("left behind: %q, %v", left, err)
			}
		})
	}
}

func TestLockAndPartsAvoidAWebhookThatHangs(t *testing.T) {
	f := setUp(t)
	ordinary := func(r faults.Request) bool { return strings.Contains(string(r.Body), `"owner":"fairlead"`) }
	f.faults.Add(ordinary, faults.Delay(time.Hour))
	held, unlock := f.lock(t.Context(), f.store)
	f.waitsFor(f.direct, "holder")
	must(t, f.store.Create(held, withLargeChart(storagetest.Sample(f.key, 1))))
	unlock()
	if hung := f.faults.Requests(ordinary); len(hung) != 1 {
		t.Errorf("requests that hung: %v", hung)
	}
}

func TestLockIsRefusedOnlyIfNobodyHoldsIt(t *testing.T) {
	f := setUp(t)
	_, unlock := f.lock(t.Context(), open(t, f.cluster.Config(), unhurried))
	f.allowOnly("false")
	f.waitsFor(f.store, "holder")
	unlock()
	if _, _, err := f.store.Lock(t.Context(), f.key, "test"); !errors.Is(err, storage.ErrLockRefused) || !apierrors.IsInvalid(err) {
		t.Errorf("got %v", err)
	}
	f.faults.Add(faults.Path("GET", lockName), faults.Status(403))
	if _, _, err := f.store.Lock(t.Context(), f.key, "test"); err == nil || errors.Is(err, storage.ErrLockRefused) {
		t.Errorf("with a lock that cannot be read: %v", err)
	}
}

func TestLockIsRespectedInANamespaceThatIsBeingDeleted(t *testing.T) {
	f := setUp(t)
	_, unlock := f.lock(t.Context(), f.direct)
	f.faults.Add(faults.Path("POST", "secrets"), faults.Status(404))
	f.waitsFor(f.store, "holder")
	unlock()
	if _, _, err := f.store.Lock(t.Context(), f.key, "test"); !errors.Is(err, storage.ErrNoNamespace) {
		t.Errorf("got %v", err)
	}
}

func TestUserWhoMayNotDeleteDoesNotWaitForItsOwnLock(t *testing.T) {
	f := setUp(t)
	user := f.cluster.User(t, f.key.Namespace, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"},
		Verbs: []string{"get", "list", "create", "update"}})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // the locks would take hours to expire
	defer cancel()
	for range 2 {
		_, unlock := f.lock(ctx, open(t, user, unhurried))
		f.waitsFor(f.direct, "holder")
		unlock()
	}
	_, unlock := f.lock(ctx, f.direct)
	unlock()
	f.clean()
}

func TestRunGoesOnWhenAPolicyBeginsToRefuseRenewals(t *testing.T) {
	f := setUp(t)
	store := open(t, f.cluster.Config(), shortGrace)
	held, _ := f.lock(t.Context(), store)
	f.allowOnly("object.metadata.labels.owner == 'helm'")
	time.Sleep(2 * shortGrace.Lock.Grace)
	must(t, store.Create(held, storagetest.Sample(f.key, 1)))
}

func TestRetriedWriteDoesNotFollowTheNextHolder(t *testing.T) {
	f := setUp(t)
	store := open(t, f.faults.Config(f.cluster.Config()), shortGrace)
	held, _ := f.lock(t.Context(), store)
	r := storagetest.Sample(f.key, 1)
	must(t, store.Create(held, r))

	// The first try fails, but only after the lock has passed to another.
	f.faults.Add(faults.Path("", lockName), faults.Drop())
	f.faults.Add(faults.All(faults.Path("PUT", "web.v1"), faults.First(1)), func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		f.lock(t.Context(), f.direct)
		f.faults.Reset()
		return faults.Drop()(req, next)
	})
	r.Status = release.Failed
	if err := store.Update(context.WithoutCancel(held), r); !errors.Is(err, storage.ErrLockLost) || f.get(1).Status != release.Deployed {
		t.Errorf("got %v, and the status %s", err, f.get(1).Status)
	}
}

// Every version has to exclude every other, so this format cannot change.
func TestLockOfTheFirstRelease(t *testing.T) {
	f := setUp(t)
	first := &corev1.Secret{Type: "fairlead/lock.v1", ObjectMeta: metav1.ObjectMeta{Name: lockName,
		Labels:      map[string]string{"owner": "fairlead", "name": "web", "fairlead-role": "lock"},
		Annotations: map[string]string{"fairlead-token": "T", "fairlead-holder": "first", "fairlead-expiry": "15s", "fairlead-beat": "B"}}}
	_, err := f.secrets.Create(t.Context(), first, metav1.CreateOptions{})
	must(t, err)
	f.waitsFor(f.store, "first")
	must(t, f.secrets.Delete(t.Context(), lockName, metav1.DeleteOptions{}))

	f.lock(t.Context(), f.store)
	if got := f.lockSecret().Annotations; got["fairlead-token"] == "" || got["fairlead-holder"] != "holder" || got["fairlead-expiry"] == "" {
		t.Errorf("annotations %v", got)
	}
}
