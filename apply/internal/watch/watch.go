// Package watch follows named objects through outages, expired history and
// limited permissions.
package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
	// refusedFor is how long a server that has answered before may refuse. One
	// that is restarting does so until it has loaded its roles and CRDs.
	refusedFor = 30 * time.Second
)

// Target is an object to follow.
type Target struct {
	ID     int
	Object *unstructured.Unstructured
	Known  bool // the caller has judged this state, so only later ones matter
}

// Event is what a Watcher has learnt of one target.
type Event struct {
	ID     int
	Live   *unstructured.Unstructured // when Gone, its last state if that is known
	Gone   bool
	Result *readiness.Result // of a Job that was removed unseen, from its events
	Err    error             // the read failed
	Fatal  bool              // and no other will do better
}

// Watcher follows the targets of one kind and namespace: by a watch, else by
// lists, else one by one, as far as the user's permissions go.
type Watcher struct {
	api       *kubeapi.Client
	gvk       schema.GroupVersionKind
	namespace string
	deletion  bool // only the objects' deletion is of interest
	targets   map[string]*target
	out       chan<- []Event

	resource        kubeapi.Resource
	from            string // where a watch resumes; empty when a fresh read must come first
	noWatch, noList bool
	answered        bool // a watch or a read has succeeded
}

// target is a Watcher's own knowledge of an object.
type target struct {
	ids      []int // several if the caller named it twice
	uid      types.UID
	version  string
	finished bool // nothing more can be learnt of it
}

// New returns one Watcher for each kind and namespace. With deletion set, they
// read only metadata, and take a kind that is gone for objects that are.
func New(api *kubeapi.Client, targets []Target, deletion bool) []*Watcher {
	type key struct {
		gvk       schema.GroupVersionKind
		namespace string
	}
	byKey := map[key]*Watcher{}
	var watchers []*Watcher
	for _, t := range targets {
		k := key{t.Object.GroupVersionKind(), t.Object.GetNamespace()}
		if byKey[k] == nil {
			byKey[k] = &Watcher{api: api, gvk: k.gvk, namespace: k.namespace, deletion: deletion, targets: map[string]*target{}}
			watchers = append(watchers, byKey[k])
		}
		byKey[k].add(t)
	}
	return watchers
}

func (w *Watcher) add(t Target) {
	name, version := t.Object.GetName(), t.Object.GetResourceVersion()
	// A watch can start at the oldest version given, if all states are known.
	if !t.Known || versionNumber(version) == 0 {
		w.from = ""
	} else if len(w.targets) == 0 || IsOlder(version, w.from) {
		w.from = version
	}
	if w.targets[name] == nil {
		w.targets[name] = &target{uid: t.Object.GetUID(), version: version}
	}
	w.targets[name].ids = append(w.targets[name].ids, t.ID)
}

// IsOlder reports whether one resourceVersion is known to come before another.
func IsOlder(a, b string) bool { return versionNumber(a) != 0 && versionNumber(a) < versionNumber(b) }

// versionNumber returns 0 for a resourceVersion that cannot be ordered.
func versionNumber(version string) uint64 {
	n, _ := strconv.ParseUint(version, 10, 64)
	return n
}

// Run sends what it learns to out until ctx ends.
func (w *Watcher) Run(ctx context.Context, out chan<- []Event) {
	w.out = out
	for ctx.Err() == nil {
		var refusedSince time.Time
		for range retry.Attempts(ctx, firstPause, longestPause) {
			moved, err := w.step(ctx)
			if moved || ctx.Err() != nil {
				break
			}
			again := !refusedSince.IsZero()
			if !isRefusal(err) {
				refusedSince = time.Time{}
			} else if !again {
				refusedSince = time.Now()
			}
			if err == nil {
				continue
			}
			// A first 401 makes the transport renew its credentials.
			lasting := again || !apierrors.IsUnauthorized(err)
			if w.answered {
				lasting = time.Since(refusedSince) > refusedFor
			}
			w.sendFailure(ctx, err, isRefusal(err) && lasting)
		}
	}
}

func isRefusal(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || errors.As(err, new(*kubeapi.UnknownKindError))
}

func (w *Watcher) sendFailure(ctx context.Context, err error, fatal bool) {
	w.noWatch, w.noList = false, false // the refusals that set them may pass too
	var batch []Event
	for _, t := range w.targets {
		batch = t.events(batch, Event{Err: err, Fatal: fatal})
	}
	w.send(ctx, batch)
}

// step reads and watches once. It reports whether the watch got anywhere, so
// that the next can follow without a pause.
func (w *Watcher) step(ctx context.Context) (moved bool, err error) {
	if w.resource.Name == "" {
		if err := w.resolve(ctx); err != nil || w.resource.Name == "" {
			return false, err
		}
	}
	if w.from == "" || w.noWatch {
		if err := w.read(ctx); err != nil {
			return false, err
		}
		if w.answered = true; w.noWatch || w.from == "" {
			return false, nil
		}
	}
	start := w.from
	err = w.watch(ctx, w.onlyName(), start, kubeapi.WatchLifetime, func(u *unstructured.Unstructured, deleted bool) bool {
		w.from = u.GetResourceVersion()
		w.send(ctx, w.changed(nil, u, deleted))
		return true
	})
	moved = w.from != start
	switch {
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		w.noWatch = true
	case !moved || apierrors.IsResourceExpired(err) || apierrors.IsGone(err):
		// A fresh read also gets past a proxy that lets no watch through, and
		// tells of any lasting trouble.
		w.from = ""
	}
	return moved, nil
}

// resolve finds the resource. It leaves it unset if the kind is gone, and with
// it the objects whose deletion is awaited.
func (w *Watcher) resolve(ctx context.Context) error {
	resource, err := w.api.Locate(ctx, w.gvk)
	if errors.As(err, new(*kubeapi.UnknownKindError)) && w.deletion {
		w.sendAll(ctx, nil)
		return nil
	}
	if err != nil {
		return err
	}
	if !resource.Namespaced {
		w.namespace = ""
	} else if w.namespace == "" {
		return apierrors.NewBadRequest(fmt.Sprintf("a %s to wait for has no namespace", w.gvk.Kind))
	}
	w.resource = resource
	return nil
}

// onlyName returns the name of the watcher's object, if it has just one.
func (w *Watcher) onlyName() string {
	if len(w.targets) == 1 {
		for name := range w.targets {
			return name
		}
	}
	return ""
}

// request asks for the collection, narrowed to name if that is set. A wait for
// deletion asks for metadata alone, which keeps a list of Secrets small.
func (w *Watcher) request(name, acceptMetadata string) kubeapi.Request {
	r := kubeapi.Request{Path: w.resource.Path(w.namespace, ""), Query: url.Values{}}
	if name != "" {
		r.Query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String())
	}
	if w.deletion {
		r.Accept = acceptMetadata
	}
	return r
}

// watch hands each change after version to handle, until that returns false or
// the stream ends. A bookmark comes as an object without a name.
func (w *Watcher) watch(ctx context.Context, name, version string, lifetime time.Duration, handle func(u *unstructured.Unstructured, deleted bool) bool) error {
	stream, err := w.api.OpenWatch(ctx, w.request(name, kubeapi.AcceptMetadata), version, lifetime)
	if err != nil {
		return err
	}
	defer stream.Close()
	w.answered = true
	for {
		event, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		u, err := w.decode(event.Object)
		if err != nil {
			return err
		}
		if !handle(u, event.Deleted()) {
			return nil
		}
	}
}

// decode restores the kind, which list items and bare metadata lack.
func (w *Watcher) decode(data []byte) (*unstructured.Unstructured, error) {
	tree, err := kubeapi.DecodeTree(data)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{Object: tree}
	u.SetGroupVersionKind(w.resource.GroupVersionKind())
	return u, nil
}

// changed adds to batch what a watch event says of a target. A watch that
// starts at the oldest version replays other objects' pasts, which are dropped.
func (w *Watcher) changed(batch []Event, u *unstructured.Unstructured, deleted bool) []Event {
	t := w.targets[u.GetName()]
	if t == nil || t.finished {
		return batch
	}
	if IsOlder(u.GetResourceVersion(), t.version) {
		return batch
	}
	return w.record(batch, t, u, deleted)
}

// record notes a target's state; u is nil if it is gone without a trace.
func (w *Watcher) record(batch []Event, t *target, u *unstructured.Unstructured, gone bool) []Event {
	if u != nil {
		t.uid, t.version = u.GetUID(), u.GetResourceVersion()
	}
	t.finished = gone && (w.deletion || w.runsOnce() && t.uid != "")
	return t.events(batch, Event{Live: u, Gone: gone})
}

func (w *Watcher) runsOnce() bool {
	return !w.deletion && readiness.RunsOnce(w.gvk.GroupKind())
}

func (t *target) events(batch []Event, event Event) []Event {
	for _, event.ID = range t.ids {
		batch = append(batch, event)
	}
	return batch
}

func (w *Watcher) send(ctx context.Context, batch []Event) {
	if len(batch) == 0 {
		return
	}
	select {
	case w.out <- batch:
	case <-ctx.Done():
	}
}
