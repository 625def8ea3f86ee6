package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

const (
	// watchLifetime bounds how long a connection that died in silence goes unnoticed.
	watchLifetime = time.Minute
	minFeedPause  = 50 * time.Millisecond
	maxFeedPause  = 2 * time.Second
)

// sighting is what a feed has learnt of one object.
type sighting struct {
	object *awaited
	live   *unstructured.Unstructured // when gone, its last state if that is known
	gone   bool
	result *verdict // of a Job that went unseen, from its events
	err    error    // the look failed
	fatal  bool     // and no other will do better
}

// objectFeed follows the awaited objects of one kind and namespace: by a watch,
// else by lists, else one by one, as far as the user's rights go.
type objectFeed struct {
	client    *Client
	gvk       schema.GroupVersionKind
	namespace string
	goal      waitGoal
	targets   map[string]*feedTarget
	out       chan<- []sighting

	resource        Resource
	from            string // where a watch resumes; empty when a fresh look must come first
	noWatch, noList bool
}

// feedTarget is a feed's own knowledge of an object.
type feedTarget struct {
	objects  []*awaited // several if the caller named it twice
	uid      types.UID
	version  string
	finished bool // nothing more can be learnt of it
}

func (f *objectFeed) add(o *awaited) {
	version := o.given.GetResourceVersion()
	// A watch can start at the oldest version given, if all states are known.
	if o.status.State == "" || versionNumber(version) == 0 {
		f.from = ""
	} else if len(f.targets) == 0 || f.from != "" && versionNumber(version) < versionNumber(f.from) {
		f.from = version
	}
	t := f.targets[o.given.GetName()]
	if t == nil {
		t = &feedTarget{uid: o.given.GetUID(), version: version}
		f.targets[o.given.GetName()] = t
	}
	t.objects = append(t.objects, o)
}

// versionNumber returns 0 for a resourceVersion that cannot be ordered.
func versionNumber(version string) uint64 {
	n, _ := strconv.ParseUint(version, 10, 64)
	return n
}

func (f *objectFeed) run(ctx context.Context) {
	pause, expired := minFeedPause, false
	for ctx.Err() == nil {
		moved, err := f.step(ctx)
		if ctx.Err() != nil {
			return
		}
		// A first 401 makes the transport renew its credentials.
		rejectedAgain := expired && apierrors.IsUnauthorized(err)
		expired = apierrors.IsUnauthorized(err)
		if err != nil {
			var unknown *UnknownKindError
			fatal := rejectedAgain || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || errors.As(err, &unknown)
			var batch []sighting
			for _, t := range f.targets {
				batch = t.sightings(batch, sighting{err: err, fatal: fatal})
			}
			f.send(ctx, batch)
		}
		if moved {
			pause = minFeedPause
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		pause = min(2*pause, maxFeedPause)
	}
}

// step looks and watches once. It reports whether the watch got anywhere, so
// that the next can follow without a pause.
func (f *objectFeed) step(ctx context.Context) (moved bool, err error) {
	if f.resource.Name == "" {
		if err := f.resolve(ctx); err != nil || f.resource.Name == "" {
			return false, err
		}
	}
	if f.from == "" || f.noWatch {
		if err := f.look(ctx); err != nil {
			return false, err
		}
		if f.noWatch || f.from == "" {
			return false, nil
		}
	}
	start := f.from
	err = f.watch(ctx, f.onlyName(), start, watchLifetime, func(u *unstructured.Unstructured, deleted bool) bool {
		f.from = u.GetResourceVersion()
		f.send(ctx, f.changed(nil, u, deleted))
		return true
	})
	moved = f.from != start
	switch {
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		f.noWatch = true
	case !moved || apierrors.IsResourceExpired(err) || apierrors.IsGone(err):
		// A fresh look also gets past a proxy that lets no watch through, and
		// tells of any lasting trouble.
		f.from = ""
	}
	return moved, nil
}

// resolve finds the resource. It leaves it unset if the kind is gone, and with
// it the objects whose deletion is awaited.
func (f *objectFeed) resolve(ctx context.Context) error {
	resource, err := f.client.Locate(ctx, f.gvk)
	if errors.As(err, new(*UnknownKindError)) && f.goal == untilDeleted {
		f.settle(ctx, nil)
		return nil
	}
	if err != nil {
		return err
	}
	if !resource.Namespaced {
		f.namespace = ""
	} else if f.namespace == "" {
		return apierrors.NewBadRequest(fmt.Sprintf("a %s to wait for has no namespace", f.gvk.Kind))
	}
	f.resource = resource
	return nil
}

// onlyName returns the name of the feed's object, if it has just one.
func (f *objectFeed) onlyName() string {
	if len(f.targets) == 1 {
		for name := range f.targets {
			return name
		}
	}
	return ""
}

// request asks for the collection, narrowed to name if that is set. A wait for
// deletion asks for metadata alone, which keeps a list of Secrets small.
func (f *objectFeed) request(name, metadataKind string) kubeapi.Request {
	r := kubeapi.Request{Path: f.resource.path(f.namespace, ""), Query: url.Values{}}
	if name != "" {
		r.Query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String())
	}
	if f.goal == untilDeleted {
		r.Accept = "application/json;as=" + metadataKind + ";g=meta.k8s.io;v=v1,application/json"
	}
	return r
}

// watch hands each change after version to handle, until that returns false or
// the stream ends. A bookmark comes as an object without a name.
func (f *objectFeed) watch(ctx context.Context, name, version string, lifetime time.Duration, handle func(u *unstructured.Unstructured, deleted bool) bool) error {
	ctx, cancel := context.WithTimeout(ctx, lifetime+10*time.Second)
	defer cancel()
	r := f.request(name, "PartialObjectMetadata")
	r.Query.Set("watch", "true")
	r.Query.Set("resourceVersion", version)
	r.Query.Set("allowWatchBookmarks", "true")
	r.Query.Set("timeoutSeconds", strconv.Itoa(int(lifetime.Seconds())))
	r.Once = true
	stream, err := f.client.api.Stream(ctx, r)
	if err != nil {
		return err
	}
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Type == "ERROR" {
			var status metav1.Status
			if err := json.Unmarshal(event.Object, &status); err != nil {
				return err
			}
			return &apierrors.StatusError{ErrStatus: status}
		}
		u, err := f.decode(event.Object)
		if err != nil {
			return err
		}
		if !handle(u, event.Type == "DELETED") {
			return nil
		}
	}
}

// decode restores the kind, which list items and bare metadata lack.
func (f *objectFeed) decode(data []byte) (*unstructured.Unstructured, error) {
	tree, err := decodeTree(data)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{Object: tree}
	u.SetGroupVersionKind(f.resource.GroupVersionKind())
	return u, nil
}

// changed adds to batch what a watch event says of a target. A watch that
// starts at the oldest version replays other objects' pasts, which are dropped.
func (f *objectFeed) changed(batch []sighting, u *unstructured.Unstructured, deleted bool) []sighting {
	t := f.targets[u.GetName()]
	if t == nil || t.finished {
		return batch
	}
	if n := versionNumber(u.GetResourceVersion()); n != 0 && n < versionNumber(t.version) {
		return batch
	}
	return f.record(batch, t, u, deleted)
}

// record notes a target's state; u is nil if it is gone without a trace.
func (f *objectFeed) record(batch []sighting, t *feedTarget, u *unstructured.Unstructured, gone bool) []sighting {
	if u != nil {
		t.uid, t.version = u.GetUID(), u.GetResourceVersion()
	}
	t.finished = gone && (f.goal == untilDeleted || f.runsOnce() && t.uid != "")
	return t.sightings(batch, sighting{live: u, gone: gone})
}

func (f *objectFeed) runsOnce() bool {
	return f.goal != untilDeleted && runsOnce(Ref{Group: f.gvk.Group, Kind: f.gvk.Kind})
}

func (t *feedTarget) sightings(batch []sighting, s sighting) []sighting {
	for _, s.object = range t.objects {
		batch = append(batch, s)
	}
	return batch
}

func (f *objectFeed) send(ctx context.Context, batch []sighting) {
	if len(batch) == 0 {
		return
	}
	select {
	case f.out <- batch:
	case <-ctx.Done():
	}
}
