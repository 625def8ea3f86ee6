// Package informer tells whether objects are still as they were read, from
// watches that many readers share. It keeps two hashes of each object, and no
// object.
package informer

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

// Informer holds one client's watches: one for each kind and scope that a
// [Subscription] needs. With no subscription it runs no goroutine.
type Informer struct {
	api    *kubeapi.Client
	poll   time.Duration
	digest Digest
	seed   maphash.Seed

	mu      sync.Mutex
	watches map[watchKey]*watch
	// clock counts the changes and lists that all watches have seen.
	clock uint64
	// relisted is when a watch last had to list again, as it must after the server
	// has restarted.
	relisted time.Time
}

// Digest hashes the parts of an object that matter. It is called only for kinds
// whose status changes often, and 0 means that every change matters.
type Digest func(context.Context, *unstructured.Unstructured) uint64

// New returns an informer that lists at the poll interval where it cannot watch.
func New(api *kubeapi.Client, poll time.Duration, digest Digest) *Informer {
	return &Informer{api: api, poll: poll, digest: digest, seed: maphash.MakeSeed(), watches: map[watchKey]*watch{}}
}

type watchKey struct {
	kind      schema.GroupKind
	namespace string // empty for all
}

// objectKey names an object or, without a name, all objects of a namespace. The
// zero value stands for all that a watch sees.
type objectKey struct{ namespace, name string }

// entry is what a watch knows of an object. It is zero for one that is absent.
type entry struct {
	// version is a hash of the name and the resourceVersion. For several objects,
	// it is the XOR of theirs.
	version uint64
	digest  uint64
	// changed is the informer's clock at the last change.
	changed uint64
}

func (in *Informer) version(key objectKey, resourceVersion string) uint64 {
	return maphash.Comparable(in.seed, [3]string{key.namespace, key.name, resourceVersion})
}

// hasStatus reports whether a kind's objects are worth receiving whole, to tell
// their status updates from other changes. CRDs are too large for that.
func hasStatus(kind kubeapi.Served) bool {
	return kind.HasStatus && kind.GroupVersionKind().GroupKind() != kinds.CRD
}

// watch follows one kind in one scope. Informer.mu guards it.
type watch struct {
	informer *Informer
	key      watchKey
	whole    bool
	ctx      context.Context
	stop     context.CancelFunc
	started  chan struct{} // closed once it has a state
	done     chan struct{}

	users       int
	state       kubeapi.FollowState
	entries     map[objectKey]entry // nil until the first list
	subscribers map[objectKey][]*Subscription
	changedAt   time.Time
	// listed is the informer's clock at the last list, and relisted that at the last
	// one but for the first.
	listed, relisted uint64
}

// acquire returns the watch of a kind, and starts it if necessary. A working watch of
// all namespaces serves each of them.
func (in *Informer) acquire(kind kubeapi.Served, namespace string) *watch {
	gvk := kind.GroupVersionKind()
	key := watchKey{kind: gvk.GroupKind()}
	if all := in.watches[key]; kind.Namespaced && (all == nil || all.state == kubeapi.Failing) {
		key.namespace = namespace
	}
	w := in.watches[key]
	if w == nil {
		w = &watch{informer: in, key: key, whole: hasStatus(kind), started: make(chan struct{}), done: make(chan struct{}),
			subscribers: map[objectKey][]*Subscription{}}
		w.ctx, w.stop = context.WithCancel(context.Background())
		in.watches[key] = w
		go func() {
			defer close(w.done)
			in.api.Follow(w.ctx, kubeapi.Collection{
				Locate:       func(ctx context.Context) (kubeapi.Resource, error) { return in.api.Locate(ctx, gvk) },
				Query:        kubeapi.Query{Namespace: key.namespace, MetadataOnly: !w.whole},
				PollInterval: in.poll,
			}, w)
		}()
	}
	w.users++
	return w
}

// release reports whether that was the last user, and the watch is stopping.
func (w *watch) release() bool {
	if w.users--; w.users > 0 {
		return false
	}
	delete(w.informer.watches, w.key)
	w.stop()
	return true
}

func (w *watch) Listed(objects []kubeapi.Metadata) {
	in := w.informer
	in.mu.Lock()
	defer in.mu.Unlock()
	in.clock++
	w.changedAt, w.listed = time.Now(), in.clock
	if w.entries == nil {
		w.entries = map[objectKey]entry{}
	} else {
		in.relisted, w.relisted = w.changedAt, in.clock
	}
	for _, subscribers := range w.subscribers {
		for _, s := range subscribers {
			s.notify()
		}
	}
	listed := make(map[objectKey]bool, len(objects))
	for _, m := range objects {
		key := objectKey{m.Namespace, m.Name}
		listed[key] = true
		w.set(key, in.version(key, m.ResourceVersion), 0)
	}
	for key := range w.entries {
		if key.name != "" && !listed[key] {
			w.set(key, 0, 0)
		}
	}
}

// discoveryLag is how long discovery may take to show a change to a CRD or an APIService.
const discoveryLag = 2 * time.Second

func (w *watch) Changed(m kubeapi.Metadata, event kubeapi.WatchEvent) {
	in, key := w.informer, objectKey{m.Namespace, m.Name}
	var version, digest uint64
	if !event.Deleted() {
		version = in.version(key, m.ResourceVersion)
		if w.whole && w.hasSubscribers(key) {
			if tree, err := kubeapi.DecodeTree(event.Object); err == nil {
				digest = in.digest(w.ctx, &unstructured.Unstructured{Object: tree})
			}
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	w.changedAt = time.Now().Add(discoveryLag)
	w.set(key, version, digest)
}

func (w *watch) hasSubscribers(key objectKey) bool {
	w.informer.mu.Lock()
	defer w.informer.mu.Unlock()
	return len(w.subscribers[key]) > 0
}

// set records an object's version, or 0 if it is gone, and wakes its subscribers.
func (w *watch) set(key objectKey, version, digest uint64) {
	difference := w.entries[key].version ^ version
	if difference == 0 {
		return
	}
	w.informer.clock++
	keys := []objectKey{key, {}}
	if key.namespace != "" {
		keys = append(keys, objectKey{namespace: key.namespace})
	}
	for _, k := range keys {
		e := entry{version: w.entries[k].version ^ difference, changed: w.informer.clock}
		if k == key {
			e.digest = digest
		}
		if w.entries[k] = e; e.version == 0 && k != (objectKey{}) {
			delete(w.entries, k)
		}
		for _, s := range w.subscribers[k] {
			s.notify()
		}
	}
}

func (w *watch) StateChanged(state kubeapi.FollowState, _ error) {
	w.informer.mu.Lock()
	defer w.informer.mu.Unlock()
	if w.state == kubeapi.Starting {
		close(w.started)
	}
	w.state = state
}
