package kube_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/kube"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// unhurried locks send no heartbeat, and are not lost on a slow machine.
var unhurried = kube.Options{Lock: storage.LockTimings{Heartbeat: time.Hour, Grace: 2 * time.Hour, Expiry: 3 * time.Hour}}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, cfg *rest.Config, opts kube.Options) *kube.Store {
	t.Helper()
	store, err := kube.New(cfg, opts)
	must(t, err)
	return store
}

// fixture is a release "web" in a namespace of its own.
type fixture struct {
	*testing.T
	cluster *testcluster.Cluster
	key     release.Key
	faults  *faults.Injector
	store   *kube.Store // through faults
	direct  *kube.Store
	secrets corev1client.SecretInterface
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	c := testcluster.Shared(t)
	f := &fixture{T: t, cluster: c, key: release.Key{Namespace: c.Namespace(t), Name: "web"}, faults: new(faults.Injector)}
	f.store, f.direct = open(t, f.faults.Config(c.Config()), kube.Options{}), open(t, c.Config(), kube.Options{})
	f.secrets = corev1client.NewForConfigOrDie(c.Config()).Secrets(f.key.Namespace)
	return f
}

func (f *fixture) get(revision int) *release.Release {
	f.Helper()
	r, err := f.direct.Get(f.Context(), f.key, revision)
	must(f, err)
	return r
}

// ours returns the names of the parts and locks in the namespace.
func (f *fixture) ours() (names []string) {
	f.Helper()
	list, err := f.secrets.List(f.Context(), metav1.ListOptions{LabelSelector: "owner=fairlead"})
	must(f, err)
	for _, s := range list.Items {
		names = append(names, s.Name)
	}
	return names
}

func (f *fixture) clean() {
	f.Helper()
	if left := f.ours(); len(left) > 0 {
		f.Errorf("left behind: %v", left)
	}
}

func (f *fixture) sweep() {
	f.Helper()
	_, unlock, err := f.direct.Lock(f.Context(), f.key, "sweeper")
	must(f, err)
	must(f, unlock(f.Context()))
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, resource := range []string{"secrets", "configmaps"} {
		t.Run(resource, func(t *testing.T) {
			t.Parallel()
			c := testcluster.Shared(t)
			// Exactly the rights that Helm's store needs.
			user := c.User(t, "", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource},
				Verbs: []string{"get", "list", "create", "update", "delete"}})
			opts := kube.Options{ConfigMaps: resource == "configmaps"}
			storagetest.Run(t, storagetest.Config{
				StorageNamespaces: true,
				Open:              func(t *testing.T) storage.Store { return open(t, user, opts) },
				Namespace:         func(t *testing.T) string { return c.Namespace(t) },
				OpenMortal: func(t *testing.T) (storage.Store, func()) {
					in, opts := new(faults.Injector), opts
					opts.Lock = storage.LockTimings{Heartbeat: 300 * time.Millisecond, Grace: 600 * time.Millisecond, Expiry: time.Second}
					return open(t, in.Config(user), opts), func() { in.Add(faults.Always, faults.Status(403)) }
				},
				Damage: func(t *testing.T, key release.Key, revision int) {
					must(t, corev1client.NewForConfigOrDie(c.Config()).RESTClient().Patch(types.MergePatchType).Namespace(key.Namespace).
						Resource(resource).Name(fmt.Sprintf("sh.helm.release.v1.%s.v%d", key.Name, revision)).
						Body([]byte(`{"data":{"release":"bm9wZQ=="}}`)).Do(t.Context()).Error())
				},
			})
		})
	}
}

func TestRequestsOfAnUpgrade(t *testing.T) {
	f := setUp(t)
	f.store = open(t, f.faults.Config(f.cluster.Config()), unhurried)
	held, unlock, err := f.store.Lock(t.Context(), f.key, "test")
	must(t, err)
	r := storagetest.Sample(f.key, 1)
	must(t, f.store.Create(held, r))
	must(t, f.store.Update(held, r))
	_, err = f.store.Get(held, f.key, 1)
	must(t, err)
	must(t, unlock(t.Context()))

	var methods []string
	for _, r := range f.faults.Requests() {
		if !strings.Contains(r.Query.Get("labelSelector"), "=part") { // the sweep, in the background
			methods = append(methods, r.Method)
		}
	}
	if want := []string{"POST", "POST", "PUT", "GET", "DELETE"}; !slices.Equal(methods, want) || len(f.faults.Requests()) != 6 {
		t.Errorf("requests: %v", f.faults.Requests())
	}
	f.clean()
}

func TestListFetchesOnlyTheNewest(t *testing.T) {
	f := setUp(t)
	for revision := 1; revision <= 3; revision++ {
		must(t, f.direct.Create(t.Context(), storagetest.Sample(f.key, revision)))
	}
	f.faults.Add(faults.Path("GET", "web.v3"), faults.Status(404)) // as if deleted since it was listed
	f.faults.Add(func(r faults.Request) bool { return r.Query.Get("resourceVersion") == "0" }, faults.Status(403))
	summaries, err := f.store.List(t.Context(), storage.Query{Namespace: f.key.Namespace})
	if err != nil || len(summaries) != 1 || summaries[0].Revision != 2 {
		t.Errorf("got %v, %v", summaries, err)
	}
	requests := f.faults.Requests()
	if len(f.faults.Requests(faults.Path("GET", "web.v1"))) > 0 || !strings.Contains(requests[0].Header.Get("Accept"), "PartialObjectMetadataList") {
		t.Errorf("requests: %v", requests)
	}
}

func TestEveryReplyLostOnce(t *testing.T) {
	f := setUp(t)
	f.store = open(t, f.faults.Config(f.cluster.Config()), unhurried)
	seen := map[string]bool{}
	f.faults.Add(func(r faults.Request) bool {
		id := r.String() + string(r.Body)
		first := !seen[id]
		seen[id] = true
		return first
	}, faults.DropReply())

	held, unlock, err := f.store.Lock(t.Context(), f.key, "test")
	must(t, err)
	r := withLargeManifest(storagetest.Sample(f.key, 1), 1400<<10)
	must(t, f.store.Create(held, r))
	r.Status = release.Failed
	must(t, f.store.Update(held, r))
	if f.get(1).Manifest != r.Manifest {
		t.Error("the manifest differs")
	}
	rival := storagetest.Sample(f.key, 1)
	if err := f.store.Create(held, rival); !errors.Is(err, storage.ErrExists) {
		t.Errorf("a retried Create took another's record for its own: %v", err)
	}
	must(t, f.store.Delete(held, f.key, 1))
	must(t, unlock(t.Context()))
	f.clean()
}

func TestMissingNamespace(t *testing.T) {
	f := setUp(t)
	key := release.Key{Namespace: "no-such-namespace", Name: "web"}
	_, _, lockErr := f.store.Lock(t.Context(), key, "test")
	for _, err := range []error{lockErr, f.store.Create(t.Context(), storagetest.Sample(key, 1))} {
		if !errors.Is(err, storage.ErrNoNamespace) || errors.Is(err, storage.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	}
}

func TestFailedLookUpIsNotAbsence(t *testing.T) {
	f := setUp(t)
	f.faults.Add(faults.Always, faults.Status(403))
	_, historyErr := f.store.History(t.Context(), f.key)
	_, getErr := f.store.Get(t.Context(), f.key, 1)
	for _, err := range []error{historyErr, getErr, f.store.Delete(t.Context(), f.key, 1)} {
		if err == nil || errors.Is(err, storage.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	}
}

func TestCancellingWhileLockingLeavesNoLock(t *testing.T) {
	f := setUp(t)
	ctx, cancel := context.WithCancel(t.Context())
	f.faults.Add(faults.Path("POST", "secrets"), faults.Before(cancel))
	if _, _, err := f.store.Lock(ctx, f.key, "test"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	f.clean()
}

func TestDeletedLockIsLost(t *testing.T) {
	f := setUp(t)
	store := open(t, f.cluster.Config(), kube.Options{Lock: storage.LockTimings{Heartbeat: 20 * time.Millisecond, Grace: time.Hour, Expiry: 2 * time.Hour}})
	held, unlock, err := store.Lock(t.Context(), f.key, "first")
	must(t, err)
	must(t, f.secrets.Delete(t.Context(), "fairlead.lock.v1.web", metav1.DeleteOptions{}))
	_, unlockSecond, err := f.direct.Lock(t.Context(), f.key, "second")
	must(t, err)
	if <-held.Done(); !errors.Is(context.Cause(held), storage.ErrLockLost) {
		t.Errorf("cause %v", context.Cause(held))
	}
	if must(t, unlock(t.Context())); len(f.ours()) != 1 {
		t.Error("the first holder removed the second's lock")
	}
	must(t, unlockSecond(t.Context()))
}

func TestRecordStatesItsOwnNamespace(t *testing.T) {
	f := setUp(t)
	payload, err := release.Codec{}.Encode(storagetest.Sample(release.Key{Namespace: "production", Name: "web"}, 1))
	must(t, err)
	for _, name := range []string{"sh.helm.release.v1.web.v1", "sh.helm.release.v1.web.v1-backup"} {
		_, err = f.secrets.Create(t.Context(), &corev1.Secret{Data: map[string][]byte{"release": payload},
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"owner": "helm", "name": "web"}}}, metav1.CreateOptions{})
		must(t, err)
	}
	entries, err := f.store.History(t.Context(), f.key)
	if got := f.get(1).Key; got != (release.Key{Namespace: "production", Name: "web", StorageNamespace: f.key.Namespace}) || err != nil || len(entries) != 1 {
		t.Errorf("key %v, history %v, %v", got, entries, err)
	}
}

func ExampleNew() {
	var cfg *rest.Config // from kubeconfig, or rest.InClusterConfig
	store, err := kube.New(cfg, kube.Options{})
	if err != nil {
		log.Fatal(err)
	}
	releases, err := store.List(context.Background(), storage.Query{Namespace: "shop", Selector: "status=deployed"})
	for _, r := range releases {
		fmt.Println(r.Name, r.Revision, r.Chart.Version)
	}
	if err != nil { // may name damaged records, beside a good result
		log.Fatal(err)
	}
}
