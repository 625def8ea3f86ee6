package crashtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
)

// flaky returns a client of which a tenth of all requests fail, half of those
// after they have taken effect.
func (w *world) flaky(in *faults.Injector, seed uint64) *action.Client {
	for i, fault := range []faults.Fault{faults.Drop(), faults.Status(http.StatusServiceUnavailable), faults.Throttle(0),
		faults.DropReply(), faults.After(faults.Status(http.StatusGatewayTimeout)), faults.Truncate(20)} {
		in.Add(faults.Share(0.0175, seed*10+uint64(i)), fault)
	}
	return must(action.New(in.Config(w.cluster.Config()), action.Options{}))(w)
}

func TestEveryOperationSurvivesAFlakyServer(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.method, w.keep = []apply.Method{apply.ServerSide, apply.ClientSide}[seed%2], 2
			var in faults.Injector
			client := w.flaky(&in, seed)
			for _, step := range []struct{ verb, want string }{{"install", "a"}, {"upgrade", "b"}, {"rollback", "a"}, {"uninstall", ""}} {
				if err := operations[step.verb].do(t.Context(), w, client); err != nil {
					t.Fatalf("%s: %v", step.verb, err)
				}
				if step.want != "" {
					w.settledAt(step.want)
				}
			}
			if left := w.objects(); left != "" || len(w.list("Secret", "")) > 0 {
				t.Errorf("left: %s, %d Secrets", left, len(w.list("Secret", "")))
			}
			if len(in.Requests(func(r faults.Request) bool { return r.Faulted })) == 0 {
				t.Error("no request failed")
			}
		})
	}
}

// Whatever came before, an operation that succeeds leaves the release settled.
func TestModel(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w, random := newWorld(t), rand.New(rand.NewPCG(seed, 1))
			w.keep = []int{2, 10}[seed%2]
			for i := range 16 {
				w.method = []apply.Method{"", "", "", apply.ServerSide, apply.ClientSide}[random.IntN(5)]
				w.editFromOutside(random)
				var in faults.Injector
				client, doomed := w.flaky(new(faults.Injector), seed*100+uint64(i)), random.IntN(3) == 0
				if doomed {
					kill(&in, 10+random.IntN(25))
					client = w.doomed(&in)
				}
				var err error
				verb, v := random.IntN(6), fmt.Sprint("v", random.IntN(4))
				switch verb {
				case 0:
					_, err = client.Uninstall(t.Context(), w.key, action.UninstallOptions{KeepHistory: random.IntN(2) == 0, Run: w.runOptions(client).For(action.OpUninstall)})
				case 1:
					_, err = client.Rollback(t.Context(), w.key, action.RollbackOptions{Run: w.runOptions(client),
						Apply: action.ApplyOptions{OnConflict: apply.ForceAll}})
				default:
					err = w.deployWith(t.Context(), client, v)
				}
				t.Logf("step %d: verb %d, %s, method %q, doomed %v: %v", i, verb, v, w.method, doomed, err)
				switch {
				case doomed || verb < 2 && errors.Is(err, action.ErrNotFound):
				case err != nil:
					t.FailNow()
				case verb == 0 && w.objects() != "":
					t.Fatalf("left: %s", w.objects())
				case verb == 1:
					w.settled()
				case verb > 1:
					w.settledAt(v)
				}
			}
			w.uninstalled()
		})
	}
}

// editFromOutside now and then changes or deletes one of the release's objects.
func (w *world) editFromOutside(random *rand.Rand) {
	objects, what, which := w.list("ConfigMap", "app.kubernetes.io/managed-by=Helm"), random.IntN(5), random.IntN(6)
	if len(objects) == 0 || what > 1 {
		return
	}
	live := objects[which%len(objects)]
	if what == 0 {
		if err := w.admin.Delete(w.Context(), live, apply.DeleteOptions{}); err != nil {
			w.Fatal(err)
		}
		return
	}
	must(w.cluster.Kubectl(w.T, "", "patch", "configmap", live.GetName(), "-n", w.key.Namespace, "-p", `{"data":{"v":"edited"}}`))(w)
}
