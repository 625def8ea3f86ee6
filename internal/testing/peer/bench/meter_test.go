//go:build bench

package bench

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
)

// traffic is what a client sent.
type traffic struct {
	requests, writes, discovery, connections int
	inFlight                                 int // the most at once, watches and locks aside
}

// meter counts requests and can delay them. Unlike a [faults.Injector] it keeps
// no request, and so adds nothing to the memory that is measured.
type meter struct {
	mu          sync.Mutex
	delay       time.Duration
	seen        traffic
	open        int
	connections map[net.Conn]bool
}

func (m *meter) config(cfg *rest.Config) *rest.Config {
	m.connections = map[net.Conn]bool{}
	cfg.WarningHandler = rest.NoWarnings{}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return metered{m, next} })
	return cfg
}

func (m *meter) locked(fn func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fn()
}

// take returns the traffic since it was last called.
func (m *meter) take() (seen traffic) {
	m.locked(func() {
		seen, m.seen = m.seen, traffic{}
		seen.connections = len(m.connections)
		clear(m.connections)
	})
	return seen
}

type metered struct {
	*meter
	next http.RoundTripper
}

func (m metered) RoundTrip(req *http.Request) (*http.Response, error) {
	r := faults.Request{Method: req.Method, Path: req.URL.Path, Query: req.URL.Query()}
	queued := count(!r.IsWatch() && !isLock(req))
	var delay time.Duration
	m.locked(func() {
		m.seen.requests++
		m.seen.writes += count(r.IsWrite())
		m.seen.discovery += count(isDiscovery(r.Path))
		m.open += queued
		m.seen.inFlight, delay = max(m.seen.inFlight, m.open), m.delay
	})
	defer m.locked(func() { m.open -= queued })
	time.Sleep(delay)
	return m.next.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { m.locked(func() { m.connections[info.Conn] = true }) },
	})))
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

func isDiscovery(path string) bool {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	return parts[0] == "version" || parts[0] == "openapi" || parts[0] == "api" && len(parts) <= 2 || parts[0] == "apis" && len(parts) <= 3
}

// isLock recognizes the requests for fairlead's release locks, which skip its queue.
func isLock(req *http.Request) bool {
	const name = "fairlead.lock."
	if req.Method != http.MethodPost || !strings.HasSuffix(req.URL.Path, "/secrets") || req.GetBody == nil {
		return strings.Contains(req.URL.Path, name)
	}
	body, err := req.GetBody()
	if err != nil {
		return false
	}
	defer body.Close()
	head, err := io.ReadAll(io.LimitReader(body, 2048))
	return err == nil && bytes.Contains(head, []byte(name))
}
