package fetch_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// memoryRig serves a chart of any name, with 100 kB of files, to those with the password.
type memoryRig struct {
	*testing.T
	server   *httptest.Server
	memory   *fetch.Memory
	requests atomic.Int32
	status   atomic.Int32 // if set, the answer to everything
}

func newMemoryRig(t *testing.T, maxBytes int64) *memoryRig {
	r := &memoryRig{T: t, memory: fetch.NewMemory(fetch.New(fetch.Options{Remote: remote.Options{Attempts: 1}}), maxBytes)}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
		r.requests.Add(1)
		if status := r.status.Load(); status != 0 {
			w.WriteHeader(int(status))
			return
		}
		if _, password, _ := q.BasicAuth(); password != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		c, err := chart.New([]chart.File{
			{Name: "Chart.yaml", Data: fmt.Appendf(nil, "apiVersion: v2\nname: %s\nversion: 1.0.0\n", strings.TrimSuffix(path.Base(q.URL.Path), ".tgz"))},
			{Name: "filler", Data: bytes.Repeat([]byte("x"), 100_000)},
		}, chart.LoadOptions{})
		if err == nil {
			err = c.WriteArchive(w)
		}
		if err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(r.server.Close)
	return r
}

func (r *memoryRig) request(name, password string) fetch.Request {
	return fetch.Request{Ref: r.server.URL + "/" + name + ".tgz", Access: remote.Access{Username: "user", Password: password}}
}

// get wants a chart, and the given number of requests for it.
func (r *memoryRig) get(name string, maxAge time.Duration, requests int32) *fetch.Result {
	r.Helper()
	before := r.requests.Load()
	result, err := r.memory.Get(r.Context(), r.request(name, "right"), maxAge)
	if made := r.requests.Load() - before; err != nil || made != requests || result.Chart.Metadata().Name != path.Base(name) {
		r.Fatalf("%s: %d requests, want %d: %v", name, made, requests, err)
	}
	return result
}

func TestMemoryOutlastsAnOutageButNoRefusal(t *testing.T) {
	r := newMemoryRig(t, 1<<20)
	if r.get("web", time.Hour, 1).Cached || !r.get("web", time.Hour, 0).Cached || r.get("web", 0, 1).Cached {
		t.Error("Cached is wrong")
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.memory.Get(cancelled, r.request("web", "right"), 0); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call gave %v", err)
	}
	for _, status := range []int32{503, 429} {
		r.status.Store(status)
		if got := r.get("web", 0, 1).Warnings; len(got) != 1 || !strings.Contains(got[0], fmt.Sprint(status)) {
			t.Errorf("the warnings are %q", got)
		}
	}
	for _, status := range []int32{403, 503} {
		r.status.Store(status)
		if _, err := r.memory.Get(t.Context(), r.request("web", "right"), 0); err == nil {
			t.Errorf("a refused chart was returned at a %d", status)
		}
	}
	r.status.Store(0)
	r.get("web", time.Hour, 1)
	r.server.Close()
	r.get("web", 0, 0)
}

func TestMemoryAnswersOnlyTheSameCredentials(t *testing.T) {
	r := newMemoryRig(t, 1<<20)
	digest := r.get("web", time.Hour, 1).Digest
	for _, status := range []int32{0, 503} {
		r.status.Store(status)
		for _, password := range []string{"", "wrong"} {
			for _, pinned := range []string{"", digest} {
				request := r.request("web", password)
				request.Digest = pinned
				if _, err := r.memory.Get(t.Context(), request, time.Hour); err == nil {
					t.Errorf("the password %q and the digest %q got the chart", password, pinned)
				}
			}
		}
	}
	r.get("web", time.Hour, 0)
}

func TestMemoryIsBoundedAndKeepsADigestOnce(t *testing.T) {
	r := newMemoryRig(t, 280_000) // two charts
	for _, requests := range []int32{1, 0} {
		for _, name := range []string{"a", "mirror/a", "other/a", "b"} {
			r.get(name, time.Hour, requests)
		}
	}
	if r.get("mirror/a", time.Hour, 0).Chart != r.get("a", time.Hour, 0).Chart {
		t.Error("one digest has two copies")
	}
	r.get("c", time.Hour, 1)
	r.get("a", time.Hour, 0)
	r.get("b", time.Hour, 1)

	r = newMemoryRig(t, 50_000)
	r.get("a", time.Hour, 1)
	r.get("a", time.Hour, 1)
}
