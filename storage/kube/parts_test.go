package kube_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

func withLargeManifest(r *release.Release, size int) *release.Release {
	r.Status = release.PendingInstall
	r.Manifest += "# " + storagetest.Noise(byte(r.Revision), size) + "\n"
	return r
}

func withLargeChart(r *release.Release) *release.Release {
	r.Chart = release.NewChart(r.Chart.Metadata, release.Content{Values: map[string]any{"colour": "red"},
		Files: []chart.File{{Name: "large", Data: []byte(storagetest.Noise(9, 1100<<10))}}})
	return r
}

func TestTwentyMiBManifest(t *testing.T) {
	f := setUp(t)
	r := storagetest.Sample(f.key, 1)
	// A seventh is noise, so it compresses less than real manifests do.
	r.Status, r.Manifest = release.PendingInstall, storagetest.Noise(1, 3<<20)+strings.Repeat("  key: some value\n", 17<<20/18)
	must(t, f.store.Create(t.Context(), r))

	read := f.get(1)
	if read.Manifest != r.Manifest || read.Incomplete() || len(read.Hooks) != 1 {
		t.Fatalf("read back %d bytes and %d hooks", len(read.Manifest), len(read.Hooks))
	}
	f.faults.Reset()
	read.Status = release.Deployed
	must(t, f.store.Update(t.Context(), read))
	read.Revision = 2 // as a rollback copies it
	must(t, f.store.Create(t.Context(), read))
	if writes := f.faults.Requests(faults.Writes); len(writes) != 2 {
		t.Errorf("parts were sent again: %v", writes)
	}

	must(t, f.store.Delete(t.Context(), f.key, 1))
	if f.get(2).Manifest != r.Manifest {
		t.Error("deleting one revision damaged the other")
	}
	must(t, f.store.Delete(t.Context(), f.key, 2))
	f.clean()
}

// TestKilledAtEveryRequest cuts a writer off at each request of a large record's
// life, and then does what the next writer would.
func TestKilledAtEveryRequest(t *testing.T) {
	f := setUp(t)
	first := withLargeManifest(storagetest.Sample(f.key, 1), 1400<<10)
	var sawIncomplete, sawOrphans bool
	for n, survived := 1, false; !survived; n++ {
		f.faults.Reset()
		f.faults.Add(faults.From(n), faults.Status(403))
		r := *first
		created := f.store.Create(t.Context(), &r) == nil
		r.Status = release.Deployed
		survived = created && f.store.Update(t.Context(), &r) == nil && f.store.Delete(t.Context(), f.key, 1) == nil

		before := len(f.ours())
		f.sweep()
		sawOrphans = sawOrphans || len(f.ours()) < before
		found, err := f.direct.Get(t.Context(), f.key, 1)
		if errors.Is(err, storage.ErrNotFound) {
			f.clean()
			continue
		}
		must(t, err)
		if found.Incomplete() {
			sawIncomplete = true
			f.checkIncomplete(found, created)
		} else if found.Manifest != first.Manifest {
			t.Fatalf("cut at request %d: the manifest differs", n)
		}
		must(t, f.direct.Delete(t.Context(), f.key, 1))
		f.clean()
	}
	if !sawIncomplete || !sawOrphans {
		t.Errorf("saw an incomplete record: %v; saw orphaned parts: %v", sawIncomplete, sawOrphans)
	}
}

func (f *fixture) checkIncomplete(r *release.Release, created bool) {
	if created || r.Manifest != "" || len(r.Hooks) != 1 {
		f.Fatalf("incomplete with created = %v, manifest %.40q and %d hooks", created, r.Manifest, len(r.Hooks))
	}
	for _, status := range []release.Status{release.Failed, release.Uninstalling} {
		r.Status = status
		must(f, f.direct.Update(f.Context(), r))
		if r = f.get(1); !r.Incomplete() || r.Status != status || len(r.Hooks) != 1 {
			f.Fatalf("after an update to %s: %+v", status, r)
		}
	}
	rollback := release.Release{Key: r.Key, Revision: 2, Status: release.PendingRollback, Chart: r.Chart, Manifest: r.Manifest}
	if err := f.direct.Create(f.Context(), &rollback); !errors.Is(err, release.ErrIncomplete) {
		f.Fatalf("a copy of an incomplete record: %v", err)
	}
}

func TestPartsThatAreReplacedOrRefusedGo(t *testing.T) {
	f := setUp(t)
	r := withLargeChart(storagetest.Sample(f.key, 1))
	if err := f.store.Update(t.Context(), r); !errors.Is(err, storage.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	f.clean()

	f.faults.Add(faults.All(faults.Path("POST", ""), faults.From(2)), faults.Status(403))
	r.Status = release.PendingInstall
	if f.store.Create(t.Context(), r) == nil {
		t.Fatal("Create succeeded without a part")
	}
	f.clean()

	f.faults.Reset()
	must(t, f.store.Create(t.Context(), r))
	old := f.ours()
	must(t, f.store.Update(t.Context(), withLargeManifest(storagetest.Sample(f.key, 1), 1400<<10)))
	if now := fmt.Sprint(f.ours()); strings.Contains(now, old[0]) {
		t.Errorf("%s was replaced, yet is among %s", old[0], now)
	}
}

func TestDeployedRecordWithAPartMissingIsCorrupt(t *testing.T) {
	f := setUp(t)
	r := withLargeManifest(storagetest.Sample(f.key, 1), 1400<<10)
	r.Status = release.Deployed
	must(t, f.store.Create(t.Context(), r))
	must(t, f.secrets.Delete(t.Context(), f.ours()[0], metav1.DeleteOptions{}))
	if _, err := f.store.Get(t.Context(), f.key, 1); !errors.As(err, new(*storage.CorruptError)) || !errors.Is(err, release.ErrIncomplete) {
		t.Errorf("got %v", err)
	}
	must(t, f.store.Delete(t.Context(), f.key, 1))
	f.clean()
}
