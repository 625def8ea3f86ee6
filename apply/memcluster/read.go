package memcluster

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// existing returns a copy of the requested object, in the requested version.
func (c *Cluster) existing(r *request) (*object, error) {
	stored := c.get(r.key())
	if stored == nil {
		return nil, apierrors.NewNotFound(r.resource.name, r.access.Name)
	}
	return r.resource.view(stored), nil
}

func (r *request) wantsMetadata() bool {
	return strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
}

// present gives the part of an object that the client asked for.
func (r *request) present(o *object) tree {
	switch {
	case r.access.Subresource == "scale":
		return scaleOf(o)
	case r.wantsMetadata():
		return tree{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": o.Object["metadata"]}
	}
	return o.Object
}

func (c *Cluster) serveGet(r *request) (reply, error) {
	o, err := c.existing(r)
	if err != nil {
		return reply{}, err
	}
	return reply{body: r.present(o)}, nil
}

// selectable lists the fields that a selector may name besides the name and namespace.
var selectable = map[string]string{
	"Event": "type reason involvedObject.apiVersion involvedObject.fieldPath involvedObject.kind involvedObject.name " +
		"involvedObject.namespace involvedObject.resourceVersion involvedObject.uid reportingComponent",
	"Namespace": "status.phase",
	"Pod":       "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName status.phase status.podIP",
	"Secret":    "type",
	"Service":   "spec.clusterIP spec.type",
}

// filter returns a test for the request's namespace and selectors, which nil fails.
func (r *request) filter() (func(*object) bool, error) {
	byLabel, err := labels.Parse(r.query.Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	byField, err := fields.ParseSelector(r.query.Get("fieldSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	known := strings.Fields("metadata.name metadata.namespace " + selectable[r.resource.builtInKind()])
	required := byField.Requirements()
	for _, term := range required {
		if !slices.Contains(known, term.Field) {
			return nil, apierrors.NewBadRequest("field label not supported: " + term.Field)
		}
	}
	return func(o *object) bool {
		if o == nil || r.access.Namespace != "" && o.GetNamespace() != r.access.Namespace {
			return false
		}
		values := fields.Set{}
		for _, term := range required {
			values[term.Field] = nested.Text(o.Object, strings.Split(term.Field, ".")...)
		}
		return byField.Matches(values) && byLabel.Matches(labels.Set(o.GetLabels()))
	}, nil
}

// bookmark is the content of a continue token.
type bookmark struct {
	Version         int64
	Namespace, Name string
}

func (c *Cluster) serveList(r *request) (reply, error) {
	matches, err := r.filter()
	if err != nil {
		return reply{}, err
	}
	limit, err := r.number("limit")
	if err != nil {
		return reply{}, err
	}
	last := bookmark{Version: c.version}
	if token := r.query.Get("continue"); token != "" {
		data, err := base64.RawURLEncoding.DecodeString(token)
		if err != nil || json.Unmarshal(data, &last) != nil {
			return reply{}, apierrors.NewBadRequest("invalid continue token")
		}
	}
	objects, err := c.snapshot(r.resource.name, last.Version)
	if err != nil {
		return reply{}, err
	}
	metadata, items := tree{"resourceVersion": strconv.FormatInt(last.Version, 10)}, []tree{}
	for _, k := range sortedKeys(objects) {
		if compareKeys(k, key{k.resource, last.Namespace, last.Name}) <= 0 || !matches(objects[k]) {
			continue
		}
		if limit > 0 && int64(len(items)) == limit {
			metadata["continue"] = base64.RawURLEncoding.EncodeToString(must(json.Marshal(last)))
			break
		}
		item := r.present(r.resource.view(objects[k]))
		if !r.resource.custom && !r.wantsMetadata() {
			carry(item, nil, "apiVersion", "kind") // a real server gives these only on the list
		}
		items, last.Namespace, last.Name = append(items, item), k.namespace, k.name
	}
	list := tree{"apiVersion": r.resource.GroupVersion().String(), "kind": r.resource.Kind + "List", "metadata": metadata, "items": items}
	if r.wantsMetadata() {
		list["apiVersion"], list["kind"] = "meta.k8s.io/v1", "PartialObjectMetadataList"
	}
	return reply{body: list}, nil
}

// watcher is the body of a watch's reply. The reader's own goroutine does its waiting.
type watcher struct {
	cluster *Cluster
	request *request
	matches func(*object) bool
	version int64 // of the last change seen
	unread  bytes.Buffer
	ended   bool
	ctx     context.Context
	cancel  context.CancelFunc
}

func (c *Cluster) serveWatch(r *request) (reply, error) {
	matches, err := r.filter()
	if err != nil {
		return reply{}, err
	}
	w := &watcher{cluster: c, request: r, matches: matches}
	if w.version, err = r.number("resourceVersion"); err != nil {
		return reply{}, err
	}
	seconds, err := r.number("timeoutSeconds")
	if err != nil {
		return reply{}, err
	}
	if seconds == 0 {
		seconds = 3600
	}
	w.ctx, w.cancel = context.WithTimeout(r.Context(), time.Duration(seconds)*time.Second)
	if streamed := r.flag("sendInitialEvents"); streamed || w.version == 0 {
		w.version = c.version
		for _, k := range sortedKeys(c.objects[r.resource.name]) {
			if o := c.get(k); matches(o) {
				w.send(watch.Added, r.present(r.resource.view(o)))
			}
		}
		if streamed {
			end := r.resource.blank()
			end.SetResourceVersion(strconv.FormatInt(c.version, 10))
			end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
			w.send(watch.Bookmark, r.present(end))
		}
	}
	return reply{stream: w}, nil
}

func (w *watcher) send(kind watch.EventType, content any) {
	fmt.Fprintf(&w.unread, "{\"type\":%q,\"object\":%s}\n", kind, must(json.Marshal(content)))
}

func (w *watcher) Read(p []byte) (int, error) {
	for w.unread.Len() == 0 && !w.ended {
		changed := w.catchUp()
		if w.unread.Len() > 0 || w.ended {
			break
		}
		select {
		case <-changed:
		case <-w.ctx.Done():
			if err := w.request.Context().Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
	}
	return w.unread.Read(p)
}

// catchUp queues events for the changes not yet seen, and returns a channel that the next one closes.
func (w *watcher) catchUp() <-chan struct{} {
	c, r := w.cluster, w.request
	c.mu.Lock()
	defer c.mu.Unlock()
	changes, err := c.since(w.version)
	if err != nil {
		w.send(watch.Error, statusOf(err))
	}
	for _, change := range changes {
		w.version++
		if change.key.resource != r.resource.name {
			continue
		}
		switch was, is := w.matches(change.before), w.matches(change.after); {
		case was && is:
			w.send(watch.Modified, r.present(r.resource.view(change.after)))
		case is:
			w.send(watch.Added, r.present(r.resource.view(change.after)))
		case was:
			last := r.resource.view(change.before)
			last.SetResourceVersion(strconv.FormatInt(w.version, 10))
			w.send(watch.Deleted, r.present(last))
		}
	}
	// A watch on a custom resource ends when its definition changes.
	w.ended = err != nil || !slices.Contains(c.kinds[r.resource.name], r.resource)
	return c.changed
}

func (w *watcher) Close() error {
	w.cancel()
	return nil
}
