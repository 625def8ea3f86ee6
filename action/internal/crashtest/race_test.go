package crashtest

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

func TestEightUpgradesRace(t *testing.T) {
	for _, keep := range []int{2, 10} {
		for _, helms := range []int{0, 3} {
			t.Run(fmt.Sprintf("history %d, %d by Helm", keep, helms), func(t *testing.T) {
				w := newWorld(t)
				w.keep = keep
				w.deploy("first")
				dir := t.TempDir() + "/app"
				if err := must(app())(t).WriteDir(dir); err != nil {
					t.Fatal(err)
				}
				var wg sync.WaitGroup
				for i := range 8 {
					v := fmt.Sprint("v", i)
					wg.Go(func() {
						if i < helms {
							// Helm does not wait its turn, so it is given more of them.
							for range 20 {
								if _, err := w.cluster.Helm4(t, "upgrade", "web", dir, "-n", w.key.Namespace, "--set=v="+v); err == nil {
									return
								}
							}
							t.Error("Helm never got its turn")
						} else if err := w.deployWith(t.Context(), must(action.New(w.cluster.Config(), action.Options{}))(t), v); err != nil {
							t.Errorf("%s: %v", v, err)
						}
					})
				}
				wg.Wait()
				w.settled()
				if last := must(w.client.Get(t.Context(), w.key, 0))(t); last.Revision != 9 {
					t.Errorf("eight upgrades ended at revision %d", last.Revision)
				}
			})
		}
	}
}

// With a short history of its own, Helm prunes the number that it is about to
// create, and so applies a stale upgrade that nothing can hold off.
func TestAnUpgradeThatHelmMadeOutOfTurnIsRepaired(t *testing.T) {
	w := newWorld(t)
	w.keep = 1
	w.deploy("stale")
	store := must(kube.New(w.cluster.Config(), kube.Options{}))(t)
	stale := must(store.Get(t.Context(), w.key, 1))(t)
	w.deploy("a")
	w.deploy("b")
	for _, o := range must(render.ParseManifest(stale.Manifest, nil))(t) {
		o.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "Helm"})
		o.SetAnnotations(map[string]string{"meta.helm.sh/release-name": w.key.Name, "meta.helm.sh/release-namespace": w.key.Namespace})
		must(w.cluster.Kubectl(t, string(must(o.MarshalJSON())(t)), "apply", "--server-side", "--field-manager=helm", "-n", w.key.Namespace, "-f", "-"))(t)
	}
	stale.Revision = 2
	if err := store.Create(t.Context(), stale); err != nil {
		t.Fatal(err)
	}
	w.deploy("b")
	w.settledAt("b")
}

func TestABusyReleaseNamesItsHolder(t *testing.T) {
	w := newWorld(t)
	holder := must(action.New(w.cluster.Config(), action.Options{Holder: "the night shift"}))(t)
	var err error
	must(holder.Deploy(t.Context(), w.key, w.source, action.DeployOptions{Values: must(values.From(map[string]any{"v": "a"}))(t), OnEvent: func(e action.Event) {
		if e.Type == action.EventHookStarted {
			_, err = w.client.Uninstall(t.Context(), w.key, action.UninstallOptions{Run: action.RunOptions{Timeout: 2 * time.Second}})
		}
	}}))(t)
	if busy, ok := errors.AsType[*storage.BusyError](err); !ok || busy.Holder != "the night shift" {
		t.Fatal(err)
	}
	w.settledAt("a")
}

func TestARunThatLosesTheLockStopsWriting(t *testing.T) {
	w := newWorld(t)
	w.deploy("a")
	var in faults.Injector
	var once sync.Once
	// The run stalls in its first write to an object, and its heartbeats stop.
	in.Add(faults.All(faults.Writes, faults.Path("PATCH", "")), func(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
		once.Do(func() {
			in.Add(func(r faults.Request) bool { return strings.Contains(r.Path, "lock") }, dead)
		})
		<-r.Context().Done()
		return nil, r.Context().Err()
	})
	if err := w.deployWith(t.Context(), w.doomed(&in), "b"); !errors.Is(err, storage.ErrLockLost) {
		t.Fatal(err)
	}
	if writes := in.Requests(faults.Writes, faults.Path("", "configmaps")); len(writes) > 0 {
		t.Errorf("went on to the next stage: %v", writes)
	}
	w.deploy("c")
	w.settledAt("c")
}
