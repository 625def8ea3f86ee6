// Package kubeapi is the one HTTP layer between the SDK and an API server. It
// adds retries, a bound on requests in flight, discovery and paging to
// client-go's transport, and links none of its schemes.
package kubeapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	clienttransport "k8s.io/client-go/transport"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/fairlead-sdk/fairlead/internal/writegate"
)

// DefaultMaxInFlight is the bound on requests in flight when none is given.
const DefaultMaxInFlight = 32

// Options configure a [Client].
type Options struct {
	// HTTPClient replaces the one built from the config, and must authenticate.
	HTTPClient *http.Client
	// MaxInFlight bounds concurrent requests, streams aside.
	MaxInFlight int
	// Logger hears of retries at debug level.
	Logger *slog.Logger
}

// Client sends requests to one API server. It is safe for concurrent use.
type Client struct {
	base    *url.URL
	http    *http.Client
	slots   chan struct{}
	limiter flowcontrol.RateLimiter // nil unless the config asks for one
	log     *slog.Logger
	warn    func(ctx context.Context, code int, agent, text string) // nil unless the config has a handler

	reached   atomic.Bool     // the server has answered at least once
	skew      atomic.Int64    // how far the server's clock is ahead of ours
	discovery *discoveryCache // shared with the clients that As makes
	crds      crdNames
}

// New returns a client for cfg without contacting the server.
func New(cfg *rest.Config, opts Options) (*Client, error) {
	if opts.HTTPClient != nil {
		if s, ok := opts.HTTPClient.Transport.(shared); ok {
			return s.client, nil
		}
	}
	if cfg == nil {
		return nil, errors.New("no cluster configuration: the *rest.Config is nil")
	}
	if cfg.Host == "" {
		return nil, errors.New("no cluster configuration: the *rest.Config has no Host")
	}
	if opts.MaxInFlight < 0 {
		return nil, fmt.Errorf("MaxInFlight is %d, and cannot be negative", opts.MaxInFlight)
	}
	own := *cfg
	own.UserAgent = cmp.Or(own.UserAgent, "fairlead")
	base, _, err := rest.DefaultServerUrlFor(&own)
	if err != nil {
		return nil, fmt.Errorf("cluster address: %w", err)
	}
	c := &Client{
		base:    base,
		http:    opts.HTTPClient,
		slots:   make(chan struct{}, cmp.Or(opts.MaxInFlight, DefaultMaxInFlight)),
		limiter: own.RateLimiter,
		warn:    warningHandler(cfg),
		log:     cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
	}
	c.discovery, c.crds.turn = &discoveryCache{client: c}, make(chan struct{}, 1)
	if c.limiter == nil && own.QPS > 0 {
		c.limiter = flowcontrol.NewTokenBucketRateLimiter(own.QPS, cmp.Or(own.Burst, rest.DefaultBurst))
	}
	if c.http == nil {
		if c.http, err = rest.HTTPClientFor(&own); err != nil {
			return nil, fmt.Errorf("cluster credentials: %w", err)
		}
	} else if as := own.Impersonate; as.UserName != "" {
		// Otherwise a caller who means to act as a tenant would act as itself.
		c.http = impersonating(c.http, as)
	}
	return c, nil
}

func impersonating(client *http.Client, user rest.ImpersonationConfig) *http.Client {
	own := *client
	own.Transport = clienttransport.NewImpersonatingRoundTripper(clienttransport.ImpersonationConfig(user), cmp.Or(client.Transport, http.DefaultTransport))
	return &own
}

// As returns a client that impersonates user. It shares c's connections, rate
// limit and discovery, which c's own user goes on asking for, and nothing else.
func (c *Client) As(user rest.ImpersonationConfig, opts Options) (*Client, error) {
	switch {
	case strings.TrimSpace(user.UserName) == "": // an empty header would impersonate nobody
		return nil, errors.New("the user to impersonate has no UserName")
	case opts.HTTPClient != nil:
		return nil, errors.New("a client that shares connections cannot have an HTTPClient of its own")
	case opts.MaxInFlight < 0:
		return nil, fmt.Errorf("MaxInFlight is %d, and cannot be negative", opts.MaxInFlight)
	}
	tenant := &Client{base: c.base, http: impersonating(c.http, user), slots: make(chan struct{}, cmp.Or(opts.MaxInFlight, DefaultMaxInFlight)),
		limiter: c.limiter, log: cmp.Or(opts.Logger, c.log), warn: c.warn, discovery: c.discovery}
	tenant.crds.turn = make(chan struct{}, 1)
	return tenant, nil
}

// shared carries a Client through the public HTTPClient options.
type shared struct{ client *Client }

func (s shared) RoundTrip(r *http.Request) (*http.Response, error) {
	return cmp.Or(s.client.http.Transport, http.DefaultTransport).RoundTrip(r)
}

// HTTPClient returns a value that, given to [New], yields c itself, so that
// several packages share its connections and its bound.
func (c *Client) HTTPClient() *http.Client { return &http.Client{Transport: shared{c}} }

// MaxInFlight returns the bound on concurrent requests.
func (c *Client) MaxInFlight() int { return cap(c.slots) }

// ServerTime returns the time by the server's clock, to about a second.
func (c *Client) ServerTime() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

// Request is one call to the API server.
type Request struct {
	Method      string // GET when empty
	Path        string // escaped, as [Path] returns it
	Query       url.Values
	Body        []byte
	ContentType string // JSON when empty
	Accept      string // JSON when empty
	Urgent      bool   // skips the bound and the rate limit, as a heartbeat must
	Once        bool   // is not retried
	Packed      bool   // the reply is mostly compressed data, which the server need not gzip again
	// Redact hides secrets in the warnings that go to the config's handler.
	Redact func(string) string
}

// isWrite reports whether r may change the cluster, which a dry run or an access
// review does not.
func (r Request) isWrite() bool {
	return cmp.Or(r.Method, http.MethodGet) != http.MethodGet && !r.Query.Has("dryRun") &&
		!strings.HasPrefix(r.Path, "/apis/authorization.k8s.io/")
}

// Response is the server's answer.
type Response struct {
	Body     []byte
	Header   http.Header
	Warnings []string
	// Retried reports that an earlier try failed in a way that leaves open
	// whether it took effect. It is set beside an error too.
	Retried bool
}

// Do sends r and reads the whole reply. The error is an apimachinery
// *StatusError, an [*UnreachableError], or the cause of ctx's end.
func (c *Client) Do(ctx context.Context, r Request) (Response, error) {
	var out Response
	retried, err := c.retry(ctx, r, func() error {
		if !r.Urgent {
			select {
			case c.slots <- struct{}{}:
				defer func() { <-c.slots }()
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		reply, err := c.send(ctx, c.http, r)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		body := bytes.NewBuffer(make([]byte, 0, min(max(reply.ContentLength, 4<<10), 4<<20)+bytes.MinRead))
		if _, err := body.ReadFrom(reply.Body); err != nil {
			return err
		}
		out = Response{Body: body.Bytes(), Header: reply.Header}
		for _, w := range warningsOf(reply.Header) {
			out.Warnings = append(out.Warnings, w.Text)
		}
		return nil
	})
	out.Retried = retried
	return out, err
}

// Stream opens a long reply, such as a watch or a log. Only the opening is
// retried, and the stream does not count against the bound.
func (c *Client) Stream(ctx context.Context, r Request) (io.ReadCloser, error) {
	untimed := *c.http
	untimed.Timeout = 0
	var body io.ReadCloser
	_, err := c.retry(ctx, r, func() error {
		reply, err := c.send(ctx, &untimed, r) //nolint:bodyclose // the caller closes it
		if err == nil {
			body = reply.Body
		}
		return err
	})
	return body, err
}

// send makes one try. A reply is returned only if it reports success.
func (c *Client) send(ctx context.Context, client *http.Client, r Request) (*http.Response, error) {
	if c.limiter != nil && !r.Urgent {
		if err := c.limiter.Wait(ctx); err != nil {
			return nil, err
		}
	}
	if r.isWrite() {
		if err := writegate.Wait(ctx); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	address := strings.TrimSuffix(c.base.String(), "/") + r.Path
	if len(r.Query) > 0 {
		address += "?" + r.Query.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, address, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", cmp.Or(r.Accept, "application/json"))
	if r.Packed {
		request.Header.Set("Accept-Encoding", "identity")
	}
	if r.Body != nil {
		request.Header.Set("Content-Type", cmp.Or(r.ContentType, "application/json"))
	}
	reply, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	c.reached.Store(true)
	if date, err := http.ParseTime(reply.Header.Get("Date")); err == nil {
		c.skew.Store(int64(time.Until(date)))
	}
	c.passWarnings(ctx, r, reply.Header)
	if reply.StatusCode/100 == 2 {
		return reply, nil
	}
	defer reply.Body.Close()
	return nil, statusError(reply)
}

// Path returns the escaped path of a resource, or of one object if name is set.
func Path(group, version, resource, namespace, name string) string {
	path := "/api/" + segment(version)
	if group != "" {
		path = "/apis/" + segment(group) + "/" + segment(version)
	}
	if namespace != "" {
		path += "/namespaces/" + segment(namespace)
	}
	path += "/" + segment(resource)
	if name != "" {
		path += "/" + segment(name)
	}
	return path
}

func segment(s string) string {
	// The server routes on the decoded path, where a slash or a dot segment
	// would address something else. Escaped twice, they stay one name, which
	// no object can have.
	if s == "." || s == ".." {
		s = strings.ReplaceAll(s, ".", "%2E")
	}
	return url.PathEscape(strings.ReplaceAll(s, "/", "%2F"))
}
