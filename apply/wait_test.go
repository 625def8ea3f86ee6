package apply_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

type awaitedObjects = []*unstructured.Unstructured

func TestWaitForWorkloads(t *testing.T) {
	s := newWaitScene(t)
	objects := awaitedObjects{
		s.create(waitWorkload("Deployment", "a", "replicas: 2, minReadySeconds: 600, progressDeadlineSeconds: 900", "", "")),
		s.create(waitWorkload("Deployment", "b", "", "", "")),
		s.create(waitWorkload("StatefulSet", "c", `replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`, "", "")),
		s.create(waitWorkload("Job", "e", "", "", "")),
	}
	s.kubelet(testkubelet.Options{})
	objects = append(objects, s.create(waitWorkload("DaemonSet", "d", "", "", "")))
	last := map[string]apply.State{}
	s.check(s.client.Wait(t.Context(), objects, apply.WaitOptions{Timeout: waitLimit, Jobs: true, OnStatus: func(status apply.Status) { last[status.Object.Name] = status.State }}))
	if got := fmt.Sprint(last); got != "map[a:Ready b:Ready c:Ready d:Ready e:Ready]" {
		t.Errorf("last reports: %s", got)
	}
	if watches := s.faults.Requests(faults.Request.IsWatch); len(watches) != 4 {
		t.Errorf("want one watch for each kind, got %v", watches)
	}

	// A rollout replaces pods, which the stand-in must let go.
	next := s.patch(objects[2], "", "spec: {template: {metadata: {annotations: {v: '2'}}}}")
	s.check(s.start(s.client.Wait, next)())
	pods, err := s.client.Pods(t.Context(), next)
	if err != nil || len(pods) != 2 || pods[0].GetAnnotations()["v"] != "2" || pods[1].GetAnnotations()["v"] != "2" {
		t.Errorf("pods after the rollout: %v, %v", pods, err)
	}
}

func TestWaitCostsNothingForWhatIsReady(t *testing.T) {
	s := newWaitScene(t)
	config := s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}`)
	objects := awaitedObjects{
		config,
		s.create(`{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}]}}`),
		s.create(waitWorkload("Deployment", "paused", "paused: true", "", "")),
		s.create(waitWorkload("Job", "not-asked-for", "", "", "")),
	}
	s.check(s.client.Wait(t.Context(), objects, apply.WaitOptions{}))
	s.check(s.client.WaitCompleted(t.Context(), config, apply.WaitOptions{}))
	if requests := s.faults.Requests(); len(requests) > 0 {
		t.Errorf("requests: %v", requests)
	}
}

func TestWaitStopsAtFinalFailure(t *testing.T) {
	t.Run("Job", func(t *testing.T) {
		s := newWaitScene(t)
		s.kubelet(testkubelet.Options{})
		job := s.create(waitWorkload("Job", "migrate", "backoffLimit: 0", `testkubelet/outcome: crash, testkubelet/log: "no such table"`, ""))
		err := s.start(s.client.Wait, s.create(waitClaim("data")), job)()
		objects := s.notReady(err, "migrate failed", "backoff limit", "exit code 1", "no such table", "data is not ready")
		if errors.Unwrap(err) != nil || objects[0].State != apply.Failed {
			t.Errorf("got %v", err)
		}
	})
	t.Run("progress deadline, which a rollback does not inherit", func(t *testing.T) {
		s := newWaitScene(t)
		s.kubelet(testkubelet.Options{})
		web := s.create(waitWorkload("Deployment", "web", "", "", ""))
		s.check(s.start(s.client.Wait, web)())
		broken := s.patch(web, "", "spec: {progressDeadlineSeconds: 2, template: {metadata: {annotations: {testkubelet/outcome: fail-pull}}}}")
		err := s.start(s.client.Wait, broken)()
		if s.notReady(err, "progress deadline exceeded"); errors.Unwrap(err) != nil {
			t.Errorf("the wait ran out: %v", err)
		}
		restored := s.patch(web, "", "spec: {progressDeadlineSeconds: 600, template: {metadata: {annotations: null}}}")
		s.check(s.start(s.client.Wait, restored)())
	})
}

func TestWaitOutlastsACrashLoop(t *testing.T) {
	s := newWaitScene(t)
	var fixed atomic.Bool
	s.kubelet(testkubelet.Options{Outcome: func(*corev1.Pod) testkubelet.Outcome {
		if fixed.Load() {
			return testkubelet.Work
		}
		return testkubelet.Crash
	}})
	pod := s.create(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: app, image: example.invalid/app:1}]}}`)
	s.check(s.client.Wait(t.Context(), awaitedObjects{pod}, apply.WaitOptions{Timeout: waitLimit, OnStatus: func(status apply.Status) {
		if len(status.Causes) > 0 && status.Causes[0].Problem == apply.ProblemCrash {
			fixed.Store(true)
		}
	}}))
}

func TestWaitIgnoresThePastOfAnObject(t *testing.T) {
	s := newWaitScene(t)
	older := s.create(waitClaim("older"))
	later := s.create(waitClaim("later"))
	s.bind(later)
	s.bind(older)
	later = s.patch(later, "/status", "status: {phase: Pending}")
	// The watch starts before "later" was bound for a moment.
	err := s.client.Wait(t.Context(), awaitedObjects{older, later}, apply.WaitOptions{Timeout: 2 * time.Second})
	s.notReady(err, "timed out", "later is not ready")
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v is not a deadline", err)
	}
}

// expiredWatch answers as a server does whose history no longer goes back far enough.
func expiredWatch(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Request: req, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(
		`{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}`))}, nil
}

func TestWaitSurvivesBrokenWatches(t *testing.T) {
	for name, fault := range map[string]faults.Fault{
		"refused connection": faults.Drop(), "cut in an event": faults.Truncate(40), "410 event": expiredWatch,
		"410 reply": faults.Status(http.StatusGone), "500 reply": faults.Status(http.StatusInternalServerError),
	} {
		for _, times := range []int{2, 1 << 30} {
			t.Run(fmt.Sprint(name, " ", times), func(t *testing.T) {
				s := newWaitScene(t)
				s.faults.Add(faults.All(faults.Request.IsWatch, faults.First(times)), fault)
				a, b := s.create(waitClaim("a")), s.create(waitClaim("b"))
				join := s.start(s.client.Wait, a, b)
				s.untilRequests(1, faults.Request.IsWatch)
				s.bind(a)
				s.untilRequests(2, faults.Request.IsWatch)
				s.bind(b)
				s.check(join())
			})
		}
	}
}

func TestWaitWithFewPermissions(t *testing.T) {
	for _, verbs := range [][]string{{"get"}, {"list"}, {"watch"}} {
		t.Run(verbs[0], func(t *testing.T) {
			s := newWaitScene(t)
			s.become(s.cluster.User(t, s.namespace, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"persistentvolumeclaims"}, Verbs: verbs}))
			a, b := s.create(waitClaim("a")), s.create(waitClaim("b"))
			s.bind(a)
			join := s.start(s.client.Wait, a, b)
			s.untilRequests(1, faults.Request.IsWatch)
			s.bind(b)
			s.check(join())
		})
	}
	t.Run("none", func(t *testing.T) {
		s := newWaitScene(t)
		s.become(s.cluster.User(t, s.namespace))
		if err := s.start(s.client.Wait, s.create(waitClaim("a")))(); !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want the server's refusal", err)
		}
	})
}

func TestWaitOutlastsExpiredCredentials(t *testing.T) {
	s := newWaitScene(t)
	claim := s.create(waitClaim("a"))
	s.bind(claim)
	claim.SetResourceVersion("")
	s.faults.Add(faults.All(faults.Path("", "persistentvolumeclaims"), faults.Nth(1)), faults.Status(http.StatusUnauthorized))
	s.check(s.start(s.client.Wait, claim)())
	s.faults.Add(faults.Always, faults.Status(http.StatusUnauthorized))
	if err := s.start(s.client.Wait, claim)(); !apierrors.IsUnauthorized(err) {
		t.Errorf("got %v, want the server's refusal", err)
	}
}

func TestWaitForCustomResources(t *testing.T) {
	s := newWaitScene(t)
	group := s.namespace + ".example.test"
	crd, err := s.admin.Create(t.Context(), waitObject(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.`+group+`},
  spec: {group: `+group+`, scope: Namespaced, names: {kind: Gadget, plural: gadgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`), apply.ServerSide)
	s.check(err)
	s.check(s.start(s.admin.Wait, crd)())
	gadget, claim := s.create(`{apiVersion: `+group+`/v1, kind: Gadget, metadata: {name: g}}`), s.create(waitClaim("a"))

	// It had no status when it was written; its controller objects a moment later.
	s.patch(gadget, "", "status: {conditions: [{type: Ready, status: 'False', message: no licence}]}")
	ctx, opts := s.expireAt("g", apply.Pending)
	s.notReady(s.client.Wait(ctx, awaitedObjects{gadget, claim}, opts), "g is not ready (no licence)")

	// Its kind goes with it, which a wait for deletion must take for success.
	s.faults.Add(faults.Request.IsWatch, faults.Status(http.StatusForbidden))
	watches := len(s.faults.Requests(faults.Request.IsWatch))
	join := s.start(s.client.WaitDeleted, gadget, crd)
	s.untilRequests(watches+2, faults.Request.IsWatch)
	s.delete(crd)
	s.check(join())
}

func TestWaitCompletedAfterTheTTL(t *testing.T) {
	for name, blind := range map[string]faults.Match{
		"watch":             func(faults.Request) bool { return false },
		"first watch drops": faults.All(faults.Request.IsWatch, faults.First(1)),
		"no watch":          faults.Request.IsWatch,
	} {
		t.Run(name, func(t *testing.T) {
			s := newWaitScene(t)
			s.kubelet(testkubelet.Options{})
			s.faults.Add(blind, expiredWatch)
			good := s.create(waitWorkload("Job", "good", "ttlSecondsAfterFinished: 0", "", ""))
			bad := s.create(waitWorkload("Job", "bad", "ttlSecondsAfterFinished: 0, backoffLimit: 0", "testkubelet/outcome: crash", ""))
			s.check(s.start(s.admin.WaitDeleted, good, bad)())
			s.check(s.client.WaitCompleted(t.Context(), good, apply.WaitOptions{Timeout: waitLimit}))
			s.notReady(s.client.WaitCompleted(t.Context(), bad, apply.WaitOptions{Timeout: waitLimit}), "bad failed", "backoff limit")
		})
	}
}

func TestWaitCompletedNeverGuessesSuccess(t *testing.T) {
	s := newWaitScene(t)
	job := s.create(waitWorkload("Job", "task", "ttlSecondsAfterFinished: 0", "", ""))
	s.delete(job)
	s.notReady(s.client.WaitCompleted(t.Context(), job, apply.WaitOptions{Timeout: waitLimit}), "deleted before it was seen to finish")
}

func TestWaitDeleted(t *testing.T) {
	s := newWaitScene(t)
	const plain = `{apiVersion: v1, kind: ConfigMap, metadata: {name: replaced}}`
	held, replaced := s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.test/backup]}}`), s.create(plain)
	s.delete(held)
	s.delete(replaced)
	s.create(plain)
	unserved := waitObject(t, `{apiVersion: gone.example.test/v1, kind: Gadget, metadata: {name: g}}`)
	s.check(s.start(s.client.WaitDeleted, replaced, unserved)())

	ctx, opts := s.expireAt("held", apply.Pending)
	err := s.client.WaitDeleted(ctx, awaitedObjects{held, replaced}, opts)
	var notDeleted *apply.NotDeletedError
	if !errors.As(err, &notDeleted) || len(notDeleted.Objects) != 1 || notDeleted.Objects[0].Causes[0].Problem != apply.ProblemFinalizer {
		t.Fatalf("got %v", err)
	}
	s.mentions(err.Error(), "held still exists", "example.test/backup")

	s.faults.Reset()
	join := s.start(s.client.WaitDeleted, held)
	s.untilRequests(1, faults.Request.IsWatch)
	s.patch(held, "", "metadata: {finalizers: null}")
	s.check(join())
}

func TestWaitByRule(t *testing.T) {
	s := newWaitScene(t)
	opts := apply.WaitOptions{Timeout: waitLimit, Readiness: map[schema.GroupKind]apply.Rule{
		{Kind: "ConfigMap"}: func(live *unstructured.Unstructured) (apply.State, string) {
			return apply.State(live.GetLabels()["state"]), "says its label"
		},
	}}
	config := s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {state: Pending}}}`)
	failed := s.patch(config, "", "metadata: {labels: {state: Failed}}")
	s.notReady(s.client.Wait(t.Context(), awaitedObjects{config}, opts), "c failed (says its label)")
	s.patch(config, "", "metadata: {labels: null}")
	s.check(s.client.Wait(t.Context(), awaitedObjects{failed}, opts))
}

func TestWaitLeavesNoGoroutineAfterAPanic(t *testing.T) {
	s := newWaitScene(t)
	claim := s.create(waitClaim("a"))
	var recovered any
	pprof.Do(t.Context(), pprof.Labels("wait", s.namespace), func(ctx context.Context) {
		defer func() { recovered = recover() }()
		_ = s.client.Wait(ctx, awaitedObjects{claim}, apply.WaitOptions{Timeout: waitLimit, OnStatus: func(status apply.Status) {
			if len(status.Causes) > 0 {
				panic("from the callback")
			}
		}})
	})
	if recovered != "from the callback" {
		t.Errorf("recovered %v", recovered)
	}
	var profile strings.Builder
	s.check(pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, s.namespace) && (strings.Contains(stack, "watch.(*Watcher)") || strings.Contains(stack, "Diagnoser")) {
			t.Errorf("still running:\n%s", stack)
		}
	}
}

func TestWaitRefusesBadObjects(t *testing.T) {
	s := newWaitScene(t)
	var unknown *apply.UnknownKindError
	if err := s.start(s.client.Wait, waitObject(t, `{apiVersion: gone.example.test/v1, kind: Gadget, metadata: {name: g}}`))(); !errors.As(err, &unknown) {
		t.Errorf("unknown kind: %v", err)
	}
	s.mentions(fmt.Sprint(s.start(s.client.Wait, nil)()), "no kind or no name")
	s.mentions(fmt.Sprint(s.start(s.client.Wait, waitObject(t, waitClaim("a")))()), "no namespace")
}

// BenchmarkWait300 reports how long after the last of 300 workloads became ready
// the wait returned, and how many watches and other requests it took.
func BenchmarkWait300(b *testing.B) {
	var lag time.Duration
	var watches, requests int
	for b.Loop() {
		s := newWaitScene(b)
		var hold atomic.Bool
		hold.Store(true)
		s.kubelet(testkubelet.Options{Outcome: func(pod *corev1.Pod) testkubelet.Outcome {
			if pod.Labels["app"] == "w0" && hold.Load() {
				return testkubelet.Hang
			}
			return testkubelet.Work
		}})
		objects := make(awaitedObjects, 300)
		for i := range objects {
			objects[i] = s.create(waitWorkload([]string{"Deployment", "StatefulSet"}[i%2], fmt.Sprint("w", i), "", "", ""))
		}
		// A second watch, on the last workload alone, tells when it became ready.
		becameReady := make(chan time.Time, 1)
		go func() {
			_ = s.admin.Wait(b.Context(), objects[:1], apply.WaitOptions{})
			becameReady <- time.Now()
		}()
		ready := map[apply.Ref]bool{}
		s.check(s.client.Wait(b.Context(), objects, apply.WaitOptions{OnStatus: func(status apply.Status) {
			if status.State == apply.Ready {
				ready[status.Object] = true
				hold.Store(len(ready) < len(objects)-1)
			}
		}}))
		returned := time.Now()
		lag += max(0, returned.Sub(<-becameReady))
		watches += len(s.faults.Requests(faults.Request.IsWatch))
		requests += len(s.faults.Requests())
	}
	b.ReportMetric(lag.Seconds()*1000/float64(b.N), "ms-late/op")
	b.ReportMetric(float64(watches)/float64(b.N), "watches/op")
	b.ReportMetric(float64(requests)/float64(b.N), "requests/op")
}
