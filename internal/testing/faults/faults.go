// Package faults is an HTTP transport for tests that records a client's
// requests and makes chosen ones go wrong.
//
//	var in faults.Injector
//	in.Add(faults.Nth(3), faults.DropReply())
//	cfg := in.Config(cluster.Config())
package faults

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
)

// Request is one recorded request.
type Request struct {
	Method, Path string
	Query        url.Values
	Header       http.Header
	Body         []byte
	Faulted      bool // a rule matched it
}

// String gives the method, path and query.
func (r Request) String() string {
	return strings.TrimSuffix(r.Method+" "+r.Path+"?"+r.Query.Encode(), "?")
}

// IsWrite reports whether the request would change the cluster. Dry runs and access reviews do not.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && !r.IsDryRun() && !strings.HasPrefix(r.Path, "/apis/authorization.k8s.io/")
}

// IsDryRun reports whether the request asks for a dry run, which a delete may do in its body.
func (r Request) IsDryRun() bool {
	return r.Query.Has("dryRun") || r.Method == http.MethodDelete && bytes.Contains(r.Body, []byte(`"dryRun"`))
}

// IsWatch reports whether the request opens a watch.
func (r Request) IsWatch() bool {
	watch, _ := strconv.ParseBool(r.Query.Get("watch"))
	return watch
}

// A Match chooses requests. An [Injector] makes one call at a time, so a Match may keep state.
type Match func(Request) bool

// Always matches every request.
func Always(Request) bool { return true }

// Writes matches the requests that would change the cluster.
func Writes(r Request) bool { return r.IsWrite() }

// Path matches requests with the method, or any if it is empty, whose path contains part.
func Path(method, part string) Match {
	return func(r Request) bool { return (method == "" || r.Method == method) && strings.Contains(r.Path, part) }
}

// Nth matches only the nth request it is shown, counting from 1.
func Nth(n int) Match { return between(n, n) }

// First matches the first n requests it is shown.
func First(n int) Match { return between(1, n) }

// From matches the nth request it is shown and all later ones. With [Drop] it
// cuts a client off, which to the server looks like a killed process.
func From(n int) Match {
	before := First(n - 1)
	return func(r Request) bool { return !before(r) }
}

func between(first, last int) Match {
	seen := 0
	return func(Request) bool {
		seen++
		return first <= seen && seen <= last
	}
}

// Share matches a seeded random share of requests, from 0 to 1.
func Share(share float64, seed uint64) Match {
	random := rand.New(rand.NewPCG(seed, 0))
	return func(Request) bool { return random.Float64() < share }
}

// All matches what every one of matches does. Each is shown only the requests
// that passed those before it, so All(Writes, Nth(2)) is the second write.
func All(matches ...Match) Match {
	return func(r Request) bool {
		return !slices.ContainsFunc(matches, func(m Match) bool { return !m(r) })
	}
}

// A Fault stands in for the round trip; next reaches the server.
type Fault func(req *http.Request, next http.RoundTripper) (*http.Response, error)

// Status answers with a Kubernetes Status of the given code, without reaching the server.
func Status(code int) Fault {
	return func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
		body := fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","message":"injected fault","reason":%q,"code":%d}`, reason(code), code)
		return &http.Response{
			StatusCode: code, Status: strconv.Itoa(code) + " " + http.StatusText(code), Request: req,
			Header: http.Header{"Content-Type": {"application/json"}},
			Body:   io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body)),
		}, nil
	}
}

func reason(code int) string {
	switch code {
	case http.StatusInternalServerError:
		return "InternalError"
	case http.StatusGatewayTimeout:
		return "Timeout"
	case http.StatusUnprocessableEntity:
		return "Invalid"
	}
	return strings.ReplaceAll(http.StatusText(code), " ", "")
}

// Throttle answers 429 with a Retry-After header, without reaching the server.
func Throttle(seconds int) Fault {
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := Status(http.StatusTooManyRequests)(req, next)
		resp.Header.Set("Retry-After", strconv.Itoa(seconds))
		return resp, err
	}
}

// Drop resets the connection before the request reaches the server.
func Drop() Fault {
	return func(*http.Request, http.RoundTripper) (*http.Response, error) {
		return nil, &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
	}
}

// DropReply lets the request take effect, then resets the connection.
func DropReply() Fault { return After(Drop()) }

// After lets the request take effect, discards the reply, and answers with fault.
func After(fault Fault) Fault {
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		resp.Body.Close()
		return fault(req, next)
	}
}

// Delay holds the request back for d, or until its context ends.
func Delay(d time.Duration) Fault {
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		select {
		case <-time.After(d):
			return next.RoundTrip(req)
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	}
}

// Before calls fn and then sends the request, to edit an object or cancel a run at an exact point.
func Before(fn func()) Fault {
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		fn()
		return next.RoundTrip(req)
	}
}

// Truncate ends the reply's body with an error after n bytes, as when a watch or download is cut.
func Truncate(n int64) Fault {
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil {
			resp.Body = &truncated{resp.Body, n}
		}
		return resp, err
	}
}

type truncated struct {
	io.ReadCloser
	left int64
}

func (t *truncated) Read(p []byte) (int, error) {
	if t.left == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := t.ReadCloser.Read(p[:min(int64(len(p)), t.left)])
	t.left -= int64(n)
	return n, err
}

// Injector records requests and applies rules to them. The zero value only
// records. It is safe for concurrent use.
type Injector struct {
	mu       sync.Mutex
	rules    []rule
	requests []Request
}

type rule struct {
	match Match
	fault Fault
}

// Add applies fault to the later requests that match. Every rule is shown
// every request; if several match, the one added first wins.
func (in *Injector) Add(match Match, fault Fault) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.rules = append(in.rules, rule{match, fault})
}

// Reset forgets the rules and the recorded requests.
func (in *Injector) Reset() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.rules, in.requests = nil, nil
}

// Requests returns the recorded requests that pass all of matches, in the order in which they began.
func (in *Injector) Requests(matches ...Match) []Request {
	in.mu.Lock()
	defer in.mu.Unlock()
	match := All(matches...)
	return slices.DeleteFunc(slices.Clone(in.requests), func(r Request) bool { return !match(r) })
}

// Config returns a copy of cfg whose requests pass through the injector.
func (in *Injector) Config(cfg *rest.Config) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(in.Wrap)
	return cfg
}

// Wrap returns a transport that passes requests through the injector to next.
func (in *Injector) Wrap(next http.RoundTripper) http.RoundTripper { return &transport{in, next} }

func (in *Injector) record(r Request) Fault {
	in.mu.Lock()
	defer in.mu.Unlock()
	var fault Fault
	for _, rule := range in.rules {
		if rule.match(r) && fault == nil {
			fault = rule.fault
		}
	}
	r.Faulted = fault != nil
	in.requests = append(in.requests, r)
	return fault
}

type transport struct {
	injector *Injector
	next     http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the connections, to close idle ones.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	r := Request{Method: req.Method, Path: req.URL.Path, Query: req.URL.Query(), Header: req.Header.Clone()}
	if req.Body != nil && req.Body != http.NoBody {
		var err error
		r.Body, err = io.ReadAll(req.Body)
		req.Body.Close()
		if err != nil {
			return nil, err
		}
		req = req.Clone(req.Context())
		req.Body = io.NopCloser(bytes.NewReader(r.Body))
	}
	if fault := t.injector.record(r); fault != nil {
		return fault(req, t.next)
	}
	return t.next.RoundTrip(req)
}
