// Package transfer is the HTTP layer under repositories and registries. It
// keeps credentials to their origin, retries, bounds replies in size and in
// idle time, and turns failures into the errors of package remote.
package transfer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// MaxSmallBytes limits provenance files, pages of tags and files of settings.
const MaxSmallBytes = 16 << 20

// Client talks to one server, and to those that it points to.
type Client struct {
	Options remote.Options // with defaults filled in
	HTTP    *http.Client
	routes  *router
}

// WithDefaults fills in the zero fields of opts. Clients made from the result
// share their connections.
func WithDefaults(opts remote.Options) remote.Options {
	opts.Attempts = cmp.Or(max(opts.Attempts, 0), 4)
	opts.RetryDelay = cmp.Or(max(opts.RetryDelay, 0), 250*time.Millisecond)
	opts.StallTimeout = cmp.Or(max(opts.StallTimeout, 0), time.Minute)
	opts.MaxArchiveBytes = cmp.Or(max(opts.MaxArchiveBytes, 0), 100<<20)
	opts.MaxIndexBytes = cmp.Or(max(opts.MaxIndexBytes, 0), 256<<20)
	opts.Fetchers = maps.Clone(opts.Fetchers)
	var client http.Client
	if opts.HTTPClient != nil {
		client = *opts.HTTPClient
	}
	if client.Transport == nil {
		client.Transport = &http.Transport{
			Proxy:               opts.Proxy,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: 8,
			IdleConnTimeout:     30 * time.Second,
		}
	}
	opts.HTTPClient = &client
	return opts
}

// New returns a client whose credentials belong to home's origin. A user and
// password in home are used if access has none.
func New(home *url.URL, access remote.Access, opts remote.Options) (*Client, error) {
	opts = WithDefaults(opts)
	if IsHTTP(home) && home.User != nil && access.Username == "" && access.Password == "" {
		access.Username = home.User.Username()
		access.Password, _ = home.User.Password()
	}
	routes, err := newRouter(home, access, opts)
	if err != nil {
		return nil, err
	}
	client := *opts.HTTPClient
	client.Transport = routes
	return &Client{Options: opts, HTTP: &client, routes: routes}, nil
}

// ParseURL accepts an http or https URL, or one that opts has a fetcher for.
func ParseURL(raw string, opts remote.Options) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil {
		// Neither the parser's message nor the text is safe to repeat: either
		// may hold a piece of a password that was not escaped.
		return nil, &remote.ReferenceError{Reference: raw[strings.LastIndex(raw, "@")+1:], Reason: "not a valid URL"}
	}
	if !Supported(u, opts) || u.Opaque != "" || IsHTTP(u) && u.Hostname() == "" {
		if u.Host == "" {
			raw = raw[strings.LastIndex(raw, "@")+1:]
		}
		return nil, &remote.ReferenceError{Reference: raw, Reason: "not an http:// or https:// URL, and no fetcher is set for its scheme"}
	}
	return u, nil
}

// Display returns u without credentials or query.
func Display(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

// Origin returns u's scheme, host and port in a form that can be compared.
func Origin(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = "443"
		if u.Scheme == "http" {
			port = "80"
		}
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

// Digest returns data's digest as "sha256:HEX".
func Digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// NormalDigest gives the bare hex of an index the form that Digest returns.
func NormalDigest(digest string) string {
	if digest = strings.ToLower(strings.TrimSpace(digest)); digest == "" || strings.Contains(digest, ":") {
		return digest
	}
	return "sha256:" + digest
}

// Request describes a download.
type Request struct {
	URL   *url.URL
	Limit int64
	// Text allows compression in transit. Archives must not: some servers
	// label them as compressed, and unpacking them would change their digest.
	Text bool
	// Quiet reports no progress.
	Quiet bool
}

// Stream passes the body of a reply to consume, once for each attempt.
func (c *Client) Stream(ctx context.Context, r Request, consume func(io.Reader) error) error {
	return c.Retry(ctx, func() error {
		reader, size, err := c.open(ctx, r)
		if err != nil {
			return err
		}
		defer reader.Close()
		body := &Body{Reader: reader, URL: Display(r.URL), Total: size, Limit: r.Limit}
		if !r.Quiet {
			body.OnProgress = c.Options.OnProgress
		}
		return body.Consume(consume)
	})
}

// open starts a download. Its size is -1 if unknown.
func (c *Client) open(ctx context.Context, r Request) (body io.ReadCloser, size int64, err error) {
	if !IsHTTP(r.URL) {
		body, err = c.openWithFetcher(ctx, *r.URL)
		return body, -1, err
	}
	shown := Display(r.URL)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL.String(), nil)
	if err != nil {
		return nil, 0, Failure(shown, err)
	}
	if c.routes.trusts(req) && c.routes.authorization != "" {
		req.URL.User = nil
	}
	if !r.Text {
		// Without Accept, an API for release assets describes the file in JSON.
		req.Header.Set("Accept", "application/gzip,application/octet-stream")
		req.Header.Set("Accept-Encoding", "identity")
	}
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return nil, 0, Failure(shown, err)
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, 0, c.refusal(shown, resp)
	}
	return resp.Body, resp.ContentLength, nil
}

// Get returns the body of a reply.
func (c *Client) Get(ctx context.Context, r Request) (data []byte, err error) {
	err = c.Stream(ctx, r, func(body io.Reader) error {
		data, err = io.ReadAll(body)
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (c *Client) refusal(shown string, resp *http.Response) error {
	err := &remote.StatusError{URL: shown, Code: resp.StatusCode}
	switch {
	case !errors.Is(err, remote.ErrUnauthorized):
	case !c.routes.hasCredentials:
		err.Detail = "no credentials were given"
	case !c.routes.trusts(resp.Request):
		err.Detail = "the credentials for " + c.routes.origin + " are not sent to " + Origin(resp.Request.URL)
	default:
		err.Detail = "the credentials were refused"
	}
	return err
}

// Failure gives an error of the HTTP client its type.
func Failure(shown string, err error) error {
	if status, ok := errors.AsType[*remote.StatusError](err); ok {
		return status
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // the wrapper holds the URL in full
	}
	return &remote.TransferError{URL: shown, Err: err}
}

// Body is a download that is counted, limited and reported.
type Body struct {
	Reader       io.Reader
	URL          string
	Total, Limit int64
	OnProgress   func(remote.Progress)

	count int64
	err   error
}

// Consume passes the download to consume. If reading failed, that is the
// error, whatever a parser made of the part that it saw.
func (b *Body) Consume(consume func(io.Reader) error) error {
	if b.Total > b.Limit {
		return &remote.TooLargeError{URL: b.URL, Limit: b.Limit}
	}
	b.report(false)
	defer b.report(true)
	err := consume(b)
	if b.err != nil {
		return b.err
	}
	return err
}

// Bytes reads the whole download.
func (b *Body) Bytes() ([]byte, error) {
	var buffer bytes.Buffer
	err := b.Consume(func(r io.Reader) error {
		_, err := buffer.ReadFrom(r)
		return err
	})
	return buffer.Bytes(), err
}

func (b *Body) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.Reader.Read(p)
	b.count += int64(n)
	switch {
	case b.count > b.Limit:
		b.err = &remote.TooLargeError{URL: b.URL, Limit: b.Limit}
		return 0, b.err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF) && b.count < b.Total:
		b.err = &remote.TransferError{URL: b.URL, Err: fmt.Errorf("download cut short after %d bytes: %w", b.count, io.ErrUnexpectedEOF)}
		return n, b.err
	case err != nil && !errors.Is(err, io.EOF):
		b.err = Failure(b.URL, err)
		return n, b.err
	}
	b.report(false)
	return n, err
}

func (b *Body) report(done bool) {
	if b.OnProgress != nil {
		b.OnProgress(remote.Progress{URL: b.URL, Bytes: b.count, Total: b.Total, Done: done})
	}
}
