package informer

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

// Reads collects the reads that a result depends on. It is safe for concurrent use.
type Reads struct {
	informer *Informer
	since    uint64 // the informer's clock before the first read

	mu         sync.Mutex
	reads      []read
	incomplete bool
}

// read is an object, or a list of objects, as it was found.
type read struct {
	kind            kubeapi.Served
	key             objectKey
	version, digest uint64
}

// Begin must be called before the first read.
func (in *Informer) Begin() *Reads {
	in.mu.Lock()
	defer in.mu.Unlock()
	return &Reads{informer: in, since: in.clock}
}

// Incomplete notes that the result depends on something that no watch can show.
func (r *Reads) Incomplete() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.incomplete = true
}

// Object notes an object, or with a nil one that it is absent. If exact is set,
// every change to it matters, and otherwise those that change its [Digest].
func (r *Reads) Object(ctx context.Context, kind schema.GroupKind, namespace, name string, object *unstructured.Unstructured, exact bool) {
	found, ok := r.resolve(ctx, kind, objectKey{namespace, name})
	if !ok {
		return
	}
	if object != nil {
		found.version = r.informer.version(found.key, object.GetResourceVersion())
		if !exact && hasStatus(found.kind) {
			// The watch is at this version, unless one of the kind is running already.
			found.kind.Version, found.digest = object.GroupVersionKind().Version, r.informer.digest(ctx, object)
		}
	}
	r.add(found)
}

// List notes all the objects of a kind in a namespace, or in all if that is empty.
func (r *Reads) List(ctx context.Context, kind schema.GroupKind, namespace string, objects []*unstructured.Unstructured) {
	found, ok := r.resolve(ctx, kind, objectKey{namespace: namespace})
	if !ok {
		return
	}
	for _, o := range objects {
		found.version ^= r.informer.version(objectKey{o.GetNamespace(), o.GetName()}, o.GetResourceVersion())
	}
	r.add(found)
}

func (r *Reads) resolve(ctx context.Context, kind schema.GroupKind, key objectKey) (read, bool) {
	served, err := r.informer.api.Resolve(ctx, kind.WithVersion(""), kubeapi.ResolveFor)
	if err != nil {
		r.Incomplete()
	}
	if !served.Namespaced {
		key.namespace = ""
	}
	return read{kind: served, key: key}, err == nil
}

func (r *Reads) add(found read) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reads = append(r.reads, found)
}

// apiResources are the resources whose objects change what discovery lists.
var apiResources = []kubeapi.Resource{
	kubeapi.CRDs,
	{Group: kinds.APIService.Group, Version: "v1", Kind: kinds.APIService.Kind, Name: "apiservices"},
}
