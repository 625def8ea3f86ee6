package transfer

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// router decides on credentials for each single request. net/http alone would
// let them follow a redirect to another port or a subdomain.
type router struct {
	origin         string
	authorization  string
	hasCredentials bool
	pass           bool
	transports     transports
	stall          time.Duration
}

func newRouter(home *url.URL, access remote.Access, opts remote.Options) (_ *router, err error) {
	r := &router{origin: Origin(home), hasCredentials: access.HasCredentials(), pass: access.PassCredentials, stall: opts.StallTimeout}
	switch {
	case access.Token != "":
		r.authorization = "Bearer " + access.Token
	case access.Username != "" || access.Password != "":
		r.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(access.Username+":"+access.Password))
	}
	if r.transports, err = newTransports(opts.HTTPClient.Transport, access); err != nil {
		return nil, fmt.Errorf("TLS settings for %s: %w", r.origin, err)
	}
	return r, nil
}

// trusts reports whether req may carry the credentials. They follow a redirect
// only within an origin, or from http to https on the same host.
func (r *router) trusts(req *http.Request) bool {
	switch {
	case req == nil:
		return false
	case Origin(req.URL) == r.origin:
		return true
	case req.Response == nil || req.Response.Request == nil:
		return r.pass
	}
	from := req.Response.Request
	return (Origin(from.URL) == Origin(req.URL) || isUpgrade(from.URL, req.URL)) && r.trusts(from)
}

func isUpgrade(from, to *url.URL) bool {
	return from.Scheme == "http" && to.Scheme == "https" && strings.EqualFold(from.Hostname(), to.Hostname())
}

func (r *router) RoundTrip(original *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(original.Context())
	watch := &watchdog{ctx: ctx, cancel: cancel, limit: r.stall}
	watch.timer = time.AfterFunc(r.stall, func() { cancel(errStalled) })

	req := original.Clone(ctx)
	req.Header.Del("Referer") // it would repeat a token in the former URL's query
	req.Header.Set("User-Agent", "fairlead")
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = &watchedBody{ReadCloser: req.Body, watch: watch}
	}
	if req.URL.Scheme == "http" && strings.HasPrefix(r.origin, "https:") {
		req.Header.Del("Authorization") // a registry's token is kept by host name alone
	}
	next, trusted := r.transports.home, r.trusts(original)
	switch {
	case !trusted:
		next = r.transports.anonymous()
	case Origin(req.URL) != r.origin:
		next = r.transports.trusted()
	}
	if trusted && r.authorization != "" {
		req.Header.Set("Authorization", r.authorization)
	}
	resp, err := next.RoundTrip(req)
	if err != nil {
		defer watch.stop()
		return nil, watch.explain(err)
	}
	resp.Request = original
	resp.Body = &watchedBody{ReadCloser: resp.Body, watch: watch, last: true}
	if temporaryStatus(resp.StatusCode) {
		// As an error, this passes through the registry library with its delay.
		resp.Body.Close()
		return nil, &remote.StatusError{URL: Display(req.URL), Code: resp.StatusCode, RetryAfter: retryAfter(resp.Header)}
	}
	return resp, nil
}
