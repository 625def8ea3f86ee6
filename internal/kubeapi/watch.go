package kubeapi

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WatchLifetime is how long a watch stays open. It bounds how long a connection
// that died in silence goes unnoticed.
const WatchLifetime = time.Minute

// WatchEvent is one change to an object, or a bookmark, whose object has no name.
type WatchEvent struct {
	Type   string
	Object json.RawMessage
}

// Deleted reports whether the object is gone, or has left the selection.
func (e WatchEvent) Deleted() bool { return e.Type == "DELETED" }

// Watch is an open watch. It must be closed.
type Watch struct {
	stream  io.Closer
	decoder *json.Decoder
	cancel  context.CancelFunc
}

// OpenWatch watches the collection that r names for changes after version. The
// server ends the watch after lifetime.
func (c *Client) OpenWatch(ctx context.Context, r Request, version string, lifetime time.Duration) (*Watch, error) {
	query := url.Values{"watch": {"true"}, "resourceVersion": {version}, "allowWatchBookmarks": {"true"},
		"timeoutSeconds": {strconv.Itoa(int(lifetime.Seconds()))}}
	maps.Copy(query, r.Query)
	r.Query, r.Once = query, true
	ctx, cancel := context.WithTimeout(ctx, lifetime+10*time.Second)
	stream, err := c.Stream(ctx, r)
	if err != nil {
		cancel()
		return nil, err
	}
	return &Watch{stream: stream, decoder: json.NewDecoder(stream), cancel: cancel}, nil
}

// Next waits for an event. It returns io.EOF when the server has ended the watch.
func (w *Watch) Next() (event WatchEvent, err error) {
	if err := w.decoder.Decode(&event); err != nil || event.Type != "ERROR" {
		return event, err
	}
	var status metav1.Status
	if err := json.Unmarshal(event.Object, &status); err != nil {
		return event, err
	}
	return event, &apierrors.StatusError{ErrStatus: status}
}

// Close ends the watch.
func (w *Watch) Close() {
	w.cancel()
	_ = w.stream.Close() // nothing more is read
}
