package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/migrate"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtiller"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/helm2"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

type revision = testtiller.Revision

// fixture has a Tiller in one namespace, and its releases in another.
type fixture struct {
	*testing.T
	m       *migrate.Migrator
	cluster *testcluster.Cluster
	faults  *faults.Injector // of the Migrator
	client  *action.Client
	objects *apply.Client
	tiller  string
	key     release.Key
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	c := testcluster.Shared(t)
	f := &fixture{T: t, cluster: c, faults: new(faults.Injector), tiller: c.Namespace(t), key: release.Key{Namespace: c.Namespace(t), Name: "shop"}}
	var err error
	f.m, err = migrate.New(f.faults.Config(c.Config()), migrate.Options{Tiller: helm2.Options{Namespace: f.tiller}})
	f.must(err)
	f.client, err = action.New(c.Config(), action.Options{})
	f.must(err)
	f.objects, err = apply.New(c.Config(), apply.Options{})
	f.must(err)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// steps returns the steps of an operation that must succeed, one a line.
func (f *fixture) steps(steps []migrate.Step, err error) string {
	f.Helper()
	f.must(err)
	return lines(steps)
}

func lines(steps []migrate.Step) string {
	var b strings.Builder
	for _, step := range steps {
		fmt.Fprintln(&b, step)
	}
	return b.String()
}

func (f *fixture) store(revisions ...revision) {
	f.Helper()
	for _, r := range revisions {
		if r.Namespace = f.key.Namespace; r.Name == "" {
			r.Name = f.key.Name
		}
		testtiller.Store(f.T, f.cluster.Config(), f.tiller, r)
	}
}

func (f *fixture) kubectl(stdin string, args ...string) {
	f.Helper()
	_, err := f.cluster.Kubectl(f.T, stdin, append([]string{"--namespace", f.key.Namespace}, args...)...)
	f.must(err)
}

func (f *fixture) live(apiVersion, kind, name string) *unstructured.Unstructured {
	f.Helper()
	live, err := f.objects.Get(f.Context(), schema.FromAPIVersionAndKind(apiVersion, kind), f.key.Namespace, name)
	f.must(err)
	return live
}

// history returns the converted revisions, such as "1 superseded, 2 deployed".
func (f *fixture) history(name string) string {
	f.Helper()
	entries, err := f.client.Store().History(f.Context(), release.Key{Namespace: f.key.Namespace, Name: name})
	f.must(err)
	var words []string
	for _, e := range entries {
		words = append(words, fmt.Sprint(e.Revision, " ", e.Status))
	}
	return strings.Join(words, ", ")
}

// old returns the objects that hold Tiller's records.
func (f *fixture) old() string {
	f.Helper()
	store, err := helm2.New(f.cluster.Config(), helm2.Options{Namespace: f.tiller})
	f.must(err)
	records, err := store.List(f.Context())
	f.must(err)
	return fmt.Sprint(records)
}

func (f *fixture) equal(got, want string) {
	f.Helper()
	if got != want {
		f.Errorf("got  %s\nwant %s", got, want)
	}
}

func (f *fixture) mentions(got string, wants ...string) {
	f.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			f.Errorf("want %q in\n%s", want, got)
		}
	}
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {a: b}\n---\n"
}

func TestDryRunThenConvertTwice(t *testing.T) {
	f := setUp(t)
	f.kubectl(configMap("kept"), "create", "-f", "-")
	for n := 1; n <= 4; n++ {
		status := []string{"SUPERSEDED", "DEPLOYED", "FAILED", "FAILED"}[n-1]
		f.store(revision{Number: n, Status: status, Manifest: configMap("kept") + configMap("gone"), Values: "id: 9007199254740993", InSecret: true})
	}
	planned := f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{MaxRevisions: 2, DryRun: true}))
	if writes := f.faults.Requests(faults.Writes); len(writes) > 0 {
		t.Errorf("the dry run wrote: %v", writes)
	}
	f.equal(f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{MaxRevisions: 2})), planned)
	f.equal(f.history("shop"), "2 deployed, 3 failed, 4 failed")
	f.equal(f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{MaxRevisions: 2})), "")

	f.mentions(f.steps(f.m.Cleanup(t.Context(), migrate.CleanupOptions{Records: true})), "revision 1 has not been converted")

	f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{DeleteRecords: true}))
	f.equal(f.history("shop")+f.old(), "1 superseded, 2 deployed, 3 failed, 4 failed[]")
	r, err := f.client.Get(t.Context(), f.key, 1)
	if f.must(err); r.Values["id"] != int64(1<<53+1) {
		t.Errorf("values %v", r.Values)
	}
}

func TestALongHistorySurvivesConversionAndCleanup(t *testing.T) {
	f := setUp(t)
	var revisions []revision
	for n := 1; n < 12; n++ {
		revisions = append(revisions, revision{Number: n, Status: "SUPERSEDED"})
	}
	f.store(append(revisions, revision{Number: 12})...)
	f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{}))
	f.steps(f.m.Cleanup(t.Context(), migrate.CleanupOptions{Records: true}))
	f.equal(fmt.Sprint(strings.Count(f.history("shop"), "superseded"), f.old()), "11[]")
}

func TestInterruptedAtEveryWrite(t *testing.T) {
	f := setUp(t)
	for n, finished := 1, false; !finished; n++ {
		name := fmt.Sprint("r", n)
		f.kubectl(configMap(name), "create", "-f", "-")
		f.store(revision{Name: name, Number: 1, Status: "SUPERSEDED"}, revision{Name: name, Number: 2, Manifest: configMap(name)})
		f.faults.Reset()
		// The lock is spared, so that the next run need not wait for it to expire.
		notLock := func(r faults.Request) bool { return !strings.Contains(r.Path+string(r.Body), "fairlead.lock") }
		f.faults.Add(faults.All(faults.Writes, notLock, faults.From(n)), faults.Status(403))
		_, err := f.m.Convert(t.Context(), name, migrate.ConvertOptions{DeleteRecords: true})
		finished = err == nil

		f.faults.Reset()
		f.steps(f.m.Cleanup(t.Context(), migrate.CleanupOptions{Records: true})) // must not take what is still needed
		f.steps(f.m.ConvertAll(t.Context(), migrate.ConvertOptions{DeleteRecords: true}))
		f.equal(f.history(name)+f.old(), "1 superseded, 2 deployed[]")
		f.equal(f.live("v1", "ConfigMap", name).GetAnnotations()["meta.helm.sh/release-name"], name)
	}
}

func TestWhatCannotBeConvertedIsReportedAndStays(t *testing.T) {
	f := setUp(t)
	f.store(revision{Name: "Capital", Number: 1},
		revision{Name: "broken", Number: 1, Status: "SUPERSEDED"}, revision{Name: "broken", Number: 2, Damaged: true},
		revision{Name: "dented", Number: 1, Status: "SUPERSEDED", Damaged: true}, revision{Name: "dented", Number: 2},
		revision{Name: "taken", Number: 1}, revision{Name: "twice", Number: 1}, revision{Name: "twice", Number: 1, InSecret: true},
		revision{Name: "well", Number: 1, Status: "DELETED"})
	f.must(f.client.Store().Create(t.Context(), storagetest.Sample(release.Key{Namespace: f.key.Namespace, Name: "taken"}, 5)))

	_, err := f.m.ConvertAll(t.Context(), migrate.ConvertOptions{})
	if !errors.As(err, new(*release.KeyError)) || !errors.As(err, new(*storage.CorruptError)) || !errors.Is(err, migrate.ErrConflict) {
		t.Fatalf("got %v", err)
	}
	f.mentions(err.Error(), `"Capital"`, "broken.v2", "dented.v1", `"taken"`, "both ConfigMaps and Secrets")
	f.equal(strings.Join([]string{f.history("broken"), f.history("dented"), f.history("taken"), f.history("well")}, "|"), "|2 deployed|5 deployed|1 uninstalled")

	f.mentions(f.steps(f.m.Cleanup(t.Context(), migrate.CleanupOptions{Records: true})), `"Capital"`, "broken.v2", "dented.v1", `"taken"`)
	f.equal(f.old(), "[ConfigMap capital.v1 ConfigMap broken.v1 ConfigMap broken.v2 ConfigMap dented.v1 ConfigMap taken.v1 ConfigMap twice.v1 Secret twice.v1]")
	if _, err := f.m.Convert(t.Context(), "absent", migrate.ConvertOptions{}); !errors.Is(err, storage.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestTillerGoesOnAfterAConversion(t *testing.T) {
	f := setUp(t)
	f.store(revision{Number: 1})
	f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{}))
	f.store(revision{Number: 1, Status: "SUPERSEDED"}, revision{Number: 2})
	f.mentions(f.steps(f.m.Cleanup(t.Context(), migrate.CleanupOptions{Records: true})), "revision 2 has not been converted")
	f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{}))
	f.equal(f.history("shop"), "1 superseded, 2 deployed")

	// Now both go on, each to a revision 3 of its own.
	_, err := f.client.Rollback(t.Context(), f.key, action.RollbackOptions{Revision: 1})
	f.must(err)
	f.equal(f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{})), "")
	f.store(revision{Number: 2, Status: "SUPERSEDED"}, revision{Number: 3})
	if _, err := f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{DeleteRecords: true}); !errors.Is(err, migrate.ErrConflict) {
		t.Errorf("got %v", err)
	}
	f.mentions(f.old(), "shop.v1", "shop.v3")
}

func TestOthersObjectsAreNotMarked(t *testing.T) {
	f := setUp(t)
	f.kubectl(configMap("theirs")+configMap("in-the-way")+configMap("leftover"), "create", "-f", "-")
	f.kubectl("", "annotate", "configmap", "theirs", "meta.helm.sh/release-name=other", "meta.helm.sh/release-namespace=far")
	created := f.live("v1", "ConfigMap", "leftover").GetCreationTimestamp().Time
	f.store(revision{Number: 1, Manifest: configMap("theirs")},
		revision{Number: 2, Status: "FAILED", At: created, Manifest: configMap("leftover")},
		revision{Number: 3, Status: "FAILED", At: created.Add(time.Minute), Manifest: configMap("in-the-way")})
	steps, err := f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{})
	f.mentions(f.steps(steps, err), "belongs to release far/other", "in-the-way: it is listed only in the unsuccessful revision 3")
	steps = slices.DeleteFunc(steps, func(s migrate.Step) bool { return s.Action != migrate.Mark })
	f.equal(lines(steps), "mark ConfigMap "+f.key.Namespace+"/leftover\n")
}

func TestTillerGoesOnlyWhenNothingIsLeft(t *testing.T) {
	f := setUp(t)
	f.store(revision{Number: 1}, revision{Name: "other", Number: 1})
	tiller := func(backend string) {
		f.kubectl(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: tiller-deploy}, spec: {replicas: 0, selector: {matchLabels: {app: helm}}, template: {
  metadata: {labels: {app: helm}}, spec: {containers: [{name: tiller, image: example.invalid/tiller, command: [/tiller, --storage=`+backend+`]}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: tiller-deploy}, spec: {ports: [{port: 44134}]}}`, "apply", "--server-side", "-f", "-", "--namespace", f.tiller)
	}
	tiller("sql")
	all := migrate.CleanupOptions{Records: true, Tiller: true}
	f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{}))
	f.mentions(f.steps(f.m.Cleanup(t.Context(), all)), "delete ConfigMap shop.v1", "tiller-deploy: Helm 2 still has records of other")

	mistyped, err := migrate.New(f.cluster.Config(), migrate.Options{Tiller: helm2.Options{Namespace: f.tiller, Owner: "TILER"}})
	f.must(err)
	f.mentions(f.steps(mistyped.Cleanup(t.Context(), all)), "still has records of other")

	f.steps(f.m.ConvertAll(t.Context(), migrate.ConvertOptions{}))
	dry := migrate.CleanupOptions{Records: true, Tiller: true, DryRun: true}
	f.mentions(f.steps(f.m.Cleanup(t.Context(), dry)), "tiller-deploy: Tiller runs with --storage=sql")
	tiller("configmap")
	want := fmt.Sprintf("delete ConfigMap other.v1\ndelete Service %s/tiller-deploy\ndelete Deployment %[1]s/tiller-deploy\n", f.tiller)
	f.equal(f.steps(f.m.Cleanup(t.Context(), dry)), want)
	f.equal(f.steps(f.m.Cleanup(t.Context(), all)), want)
	f.equal(f.steps(f.m.Cleanup(t.Context(), all)), "")
}

func ExampleMigrator_ConvertAll() {
	ctx := context.Background()
	var cfg *rest.Config // from kubeconfig, or rest.InClusterConfig

	m, err := migrate.New(cfg, migrate.Options{Tiller: helm2.Options{Namespace: "kube-system"}})
	if err != nil {
		log.Fatal(err)
	}
	steps, err := m.ConvertAll(ctx, migrate.ConvertOptions{DryRun: true})
	for _, step := range steps {
		fmt.Println(step)
	}
	if err != nil { // names each release that cannot be converted
		log.Fatal(err)
	}
}
