package apply_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

// waitLimit ends waits that should succeed; it is reached only when a test fails.
const waitLimit = 90 * time.Second

// waitScene is a namespace, an administrator who sets it up, and a client under
// test whose requests are recorded.
type waitScene struct {
	t         testing.TB
	cluster   *testcluster.Cluster
	namespace string
	admin     *apply.Client
	api       *kubeapi.Client
	faults    *faults.Injector
	client    *apply.Client
}

func newWaitScene(t testing.TB) *waitScene {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	cluster := testcluster.Shared(t)
	s := &waitScene{t: t, cluster: cluster, namespace: cluster.Namespace(t), faults: &faults.Injector{}}
	var err error
	s.api, err = kubeapi.New(cluster.Config(), kubeapi.Options{})
	s.check(err)
	s.admin, err = apply.New(cluster.Config(), apply.Options{HTTPClient: s.api.HTTPClient()})
	s.check(err)
	s.become(cluster.Config())
	return s
}

func (s *waitScene) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *waitScene) become(cfg *rest.Config) {
	var err error
	s.client, err = apply.New(s.faults.Config(cfg), apply.Options{})
	s.check(err)
}

func (s *waitScene) kubelet(opts testkubelet.Options) {
	opts.Namespace = s.namespace
	testkubelet.Run(s.t, s.cluster.Config(), opts)
}

func waitObject(t testing.TB, text string) *unstructured.Unstructured {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	u := &unstructured.Unstructured{}
	if err := errors.Join(err, u.UnmarshalJSON(data)); err != nil {
		t.Fatal(err)
	}
	return u
}

func (s *waitScene) create(text string) *unstructured.Unstructured {
	s.t.Helper()
	u := waitObject(s.t, text)
	u.SetNamespace(s.namespace)
	created, err := s.admin.Create(s.t.Context(), u, apply.ClientSide)
	s.check(err)
	return created
}

// patch sends a merge patch, given as YAML, to an object or its subresource.
func (s *waitScene) patch(u *unstructured.Unstructured, subresource, text string) *unstructured.Unstructured {
	s.t.Helper()
	r, err := s.admin.Resolve(s.t.Context(), u.GroupVersionKind())
	s.check(err)
	body, err := yaml.YAMLToJSON([]byte(text))
	s.check(err)
	reply, err := s.api.Do(s.t.Context(), kubeapi.Request{Method: http.MethodPatch, Body: body, ContentType: "application/merge-patch+json",
		Path: kubeapi.Path(r.Group, r.Version, r.Name, u.GetNamespace(), u.GetName()) + subresource, Query: url.Values{}})
	s.check(err)
	patched := &unstructured.Unstructured{}
	s.check(json.Unmarshal(reply.Body, patched))
	return patched
}

func (s *waitScene) delete(u *unstructured.Unstructured) {
	s.t.Helper()
	s.check(s.admin.Delete(s.t.Context(), u, apply.DeleteOptions{}))
}

// waitWorkload returns a workload of one pod. annotations and podSpec are the
// insides of YAML flow maps; the latter may define containers itself.
func waitWorkload(kind, name, spec, annotations, podSpec string) string {
	if !strings.Contains(podSpec, "containers:") {
		podSpec = "containers: [{name: app, image: example.invalid/app:1}], " + podSpec
	}
	apiVersion, selector := "apps/v1", fmt.Sprintf("selector: {matchLabels: {app: %s}}, ", name)
	if kind == "Job" {
		apiVersion, selector, podSpec = "batch/v1", "", "restartPolicy: Never, "+podSpec
	}
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%stemplate: {metadata: {labels: {app: %s}, annotations: {%s}}, spec: {%s}}, %s}}`,
		apiVersion, kind, name, selector, name, annotations, podSpec, spec)
}

// waitClaim is a claim, which no controller of the test cluster binds.
func waitClaim(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, annotations: {testkubelet/outcome: ignore}},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name)
}

func (s *waitScene) bind(claim *unstructured.Unstructured) {
	s.patch(claim, "/status", "status: {phase: Bound}")
}

// start runs a wait in the background, and returns a function that joins it.
func (s *waitScene) start(wait func(context.Context, []*unstructured.Unstructured, apply.WaitOptions) error, objects ...*unstructured.Unstructured) func() error {
	done := make(chan error, 1)
	go func() { done <- wait(s.t.Context(), objects, apply.WaitOptions{Timeout: waitLimit, Jobs: true}) }()
	return func() error { return <-done }
}

func (s *waitScene) until(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *waitScene) untilRequests(n int, matches ...faults.Match) {
	s.t.Helper()
	s.until(fmt.Sprint(n, " requests were made"), func() bool { return len(s.faults.Requests(matches...)) >= n })
}

// untilCause waits for the object, cancels once the problem is reported, and
// returns the error's text.
func (s *waitScene) untilCause(u *unstructured.Unstructured, problem apply.Problem, opts apply.WaitOptions, beside ...*unstructured.Unstructured) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), waitLimit)
	defer cancel()
	opts.OnStatus = func(status apply.Status) {
		if len(status.Causes) > 0 && status.Causes[0].Problem == problem {
			cancel()
		}
	}
	err := s.client.Wait(ctx, append(beside, u), opts)
	if !errors.Is(err, context.Canceled) {
		s.t.Fatalf("%s was never reported: %v", problem, err)
	}
	s.notReady(err)
	return err.Error()
}

// notReady checks an error, and returns its objects.
func (s *waitScene) notReady(err error, wants ...string) []apply.Status {
	s.t.Helper()
	var notReady *apply.NotReadyError
	if !errors.As(err, &notReady) {
		s.t.Fatalf("got %v, want a *NotReadyError", err)
	}
	s.mentions(err.Error(), wants...)
	return notReady.Objects
}

func (s *waitScene) mentions(text string, wants ...string) {
	s.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			s.t.Errorf("%q is missing from: %s", want, text)
		}
	}
}

// expiringContext reaches its deadline when told to, so that a test of a timeout
// does not depend on the machine's speed.
type expiringContext struct{ context.Context }

func (c expiringContext) Value(any) any { return nil }

func (c expiringContext) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// expireAt returns a context and options for a wait that times out when the
// named object is reported in the given state.
func (s *waitScene) expireAt(name string, state apply.State) (context.Context, apply.WaitOptions) {
	ctx, cancel := context.WithCancel(s.t.Context())
	return expiringContext{ctx}, apply.WaitOptions{Timeout: waitLimit, OnStatus: func(status apply.Status) {
		if status.Object.Name == name && status.State == state {
			cancel()
			time.Sleep(50 * time.Millisecond) // the expiry reaches derived contexts by a goroutine
		}
	}}
}
