// Package testkubelet stands in for the scheduler, the kubelet, a volume
// provisioner and a load balancer on a test cluster. No container runs: pods are
// given the status that a test asks for.
//
// Pods get no address, and the one Node points at a log server on loopback, so
// the API server has nothing else to dial.
package testkubelet

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

// Annotations by which a pod template scripts its pods, and a claim itself.
const (
	OutcomeAnnotation = "testkubelet/outcome" // an Outcome; on a claim, Ignore leaves it unbound
	LogAnnotation     = "testkubelet/log"     // what each container has written
)

// Outcome is what becomes of a pod.
type Outcome string

// The outcomes.
const (
	Work          Outcome = ""              // becomes ready or, unless it restarts always, succeeds
	Hang          Outcome = "hang"          // runs, and neither becomes ready nor ends
	Crash         Outcome = "crash"         // exits with code 1: fails if it never restarts, else loops
	FailPull      Outcome = "fail-pull"     // its images cannot be pulled
	FailProbe     Outcome = "fail-probe"    // runs, and fails its readiness probe
	Unschedulable Outcome = "unschedulable" // gets no node
	Ignore        Outcome = "ignore"        // is left as it is, except that it can be deleted
)

// Options configure a stand-in. The zero value makes every pod work, unless it
// is annotated otherwise.
type Options struct {
	// Namespace limits the stand-in, so that tests can share a cluster.
	Namespace string
	// Outcome replaces the annotation. It is asked again several times a second
	// until the pod is ready or has ended, so a test can change its answer.
	Outcome func(*corev1.Pod) Outcome
	// CheckReferences holds back a pod until the Secrets and ConfigMaps that it
	// needs exist. It is off by default, as many charts have a pod create them.
	CheckReferences bool
}

const resyncEvery = 100 * time.Millisecond

type kubelet struct {
	t    testing.TB
	api  *kubeapi.Client
	opts Options
}

// Run starts a stand-in that stops when the test ends. cfg must be an
// administrator's.
func Run(t testing.TB, cfg *rest.Config, opts Options) {
	t.Helper()
	api, err := kubeapi.New(cfg, kubeapi.Options{})
	if err != nil {
		t.Fatal(err)
	}
	k := &kubelet{t: t, api: api, opts: opts}
	useNode(t, cfg.Host, api)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	pods := make(chan change[corev1.Pod], 256)
	running.Go(func() { k.runPods(ctx, pods) })
	running.Go(func() {
		follow(ctx, k, "pods", func(c change[corev1.Pod]) {
			select {
			case pods <- c:
			case <-ctx.Done():
			}
		})
	})
	running.Go(func() {
		follow(ctx, k, "persistentvolumeclaims", func(c change[corev1.PersistentVolumeClaim]) { k.bindClaim(ctx, c.Object) })
	})
	running.Go(func() { follow(ctx, k, "services", func(c change[corev1.Service]) { k.exposeService(ctx, c.Object) }) })
}

type change[T any] struct {
	Type   string
	Object *T
}

// follow hands over every object of a core resource, then every change.
func follow[T any](ctx context.Context, k *kubelet, resource string, handle func(change[T])) {
	r := kubeapi.Request{Path: kubeapi.Path("", "v1", resource, k.opts.Namespace, ""), Query: url.Values{"watch": {"true"}, "resourceVersion": {"0"}}}
	for ctx.Err() == nil {
		if stream, err := k.api.Stream(ctx, r); err == nil {
			for decoder := json.NewDecoder(stream); ; {
				var c change[T]
				if decoder.Decode(&c) != nil || c.Type == "ERROR" {
					break
				}
				handle(c)
			}
			stream.Close()
		}
		select {
		case <-ctx.Done():
		case <-time.After(resyncEvery):
		}
	}
}

func (k *kubelet) runPods(ctx context.Context, changes <-chan change[corev1.Pod]) {
	unsettled := map[types.UID]*corev1.Pod{}
	tick := time.NewTicker(resyncEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case c := <-changes:
			unsettled[c.Object.UID] = c.Object
			if c.Type == "DELETED" || k.syncPod(ctx, c.Object) {
				delete(unsettled, c.Object.UID)
			}
		case <-tick.C:
			for uid, pod := range unsettled {
				if k.syncPod(ctx, pod) {
					delete(unsettled, uid)
				}
			}
		}
	}
}

func (k *kubelet) bindClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	if claim.Status.Phase != corev1.ClaimPending || claim.DeletionTimestamp != nil || Outcome(claim.Annotations[OutcomeAnnotation]) == Ignore {
		return
	}
	status := corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests}
	k.write(ctx, http.MethodPatch, kubeapi.Path("", "v1", "persistentvolumeclaims", claim.Namespace, claim.Name)+"/status", map[string]any{"status": status})
}

func (k *kubelet) exposeService(ctx context.Context, service *corev1.Service) {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return
	}
	status := corev1.ServiceStatus{LoadBalancer: corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{{IP: "127.0.0.1"}}}}
	k.write(ctx, http.MethodPatch, kubeapi.Path("", "v1", "services", service.Namespace, service.Name)+"/status", map[string]any{"status": status})
}

// write reports whether the request succeeded. Losing a race with a controller
// is no fault, since the change that won arrives by the watch.
func (k *kubelet) write(ctx context.Context, method, path string, body any) bool {
	err := send(ctx, k.api, method, path, body)
	if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
		k.t.Logf("testkubelet: %s %s: %v", method, path, err)
	}
	return err == nil
}

func send(ctx context.Context, api *kubeapi.Client, method, path string, body any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	r := kubeapi.Request{Method: method, Path: path, Body: data, Query: url.Values{"fieldManager": {"kubelet"}}}
	if method == http.MethodPatch {
		r.ContentType = string(types.MergePatchType)
	}
	_, err = api.Do(ctx, r)
	return err
}

func get[T any](ctx context.Context, api *kubeapi.Client, resource, namespace, name string) (*T, error) {
	reply, err := api.Do(ctx, kubeapi.Request{Path: kubeapi.Path("", "v1", resource, namespace, name)})
	if err != nil {
		return nil, err
	}
	object := new(T)
	return object, json.Unmarshal(reply.Body, object)
}
