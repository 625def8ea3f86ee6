package transfer

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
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
	own            http.RoundTripper        // presents the client certificate
	foreign        func() http.RoundTripper // does not
	stall          time.Duration
}

func newRouter(home *url.URL, access remote.Access, opts remote.Options) (*router, error) {
	base := opts.HTTPClient.Transport
	r := &router{
		origin:         Origin(home),
		hasCredentials: access.HasCredentials(),
		pass:           access.PassCredentials,
		own:            base,
		foreign:        func() http.RoundTripper { return base },
		stall:          opts.StallTimeout,
	}
	switch {
	case access.Token != "":
		r.authorization = "Bearer " + access.Token
	case access.Username != "" || access.Password != "":
		r.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(access.Username+":"+access.Password))
	}
	if err := r.configureTLS(base, access); err != nil {
		return nil, fmt.Errorf("TLS settings for %s: %w", r.origin, err)
	}
	return r, nil
}

func (r *router) configureTLS(base http.RoundTripper, access remote.Access) error {
	ca, caErr := dataOrFile(access.CA, access.CAFile)
	cert, certErr := dataOrFile(access.Cert, access.CertFile)
	key, keyErr := dataOrFile(access.Key, access.KeyFile)
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return err
	}
	if ca == nil && cert == nil && key == nil && !access.InsecureSkipVerify {
		return nil
	}
	transport, ok := base.(*http.Transport)
	if !ok {
		return fmt.Errorf("they cannot be applied to an HTTP client whose transport is a %T", base)
	}
	derive := func() *http.Transport {
		t := transport.Clone()
		if t.TLSClientConfig == nil {
			t.TLSClientConfig = &tls.Config{}
		}
		t.TLSClientConfig.InsecureSkipVerify = t.TLSClientConfig.InsecureSkipVerify || access.InsecureSkipVerify
		t.TLSClientConfig.ClientSessionCache = nil // a resumed session would carry the identity over
		t.IdleConnTimeout = 5 * time.Second        // nobody else can use or close these connections
		return t
	}
	own := derive()
	if ca != nil {
		own.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !own.TLSClientConfig.RootCAs.AppendCertsFromPEM(ca) {
			return errors.New("the CA holds no PEM certificate")
		}
	}
	if cert != nil || key != nil {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("client certificate and key: %w", err)
		}
		own.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	r.own = own
	r.foreign = sync.OnceValue(func() http.RoundTripper {
		t := derive()
		if ca != nil {
			t.TLSClientConfig.RootCAs = extendedPool(t.TLSClientConfig.RootCAs, ca)
		}
		return t
	})
	return nil
}

func extendedPool(pool *x509.CertPool, ca []byte) *x509.CertPool {
	if pool != nil {
		pool = pool.Clone()
	} else if pool, _ = x509.SystemCertPool(); pool == nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(ca)
	return pool
}

func dataOrFile(data []byte, file string) ([]byte, error) {
	switch {
	case len(data) > 0:
		return data, nil
	case file != "":
		return os.ReadFile(file)
	}
	return nil, nil
}

// trusts reports whether req may carry the credentials.
func (r *router) trusts(req *http.Request) bool {
	if req == nil {
		return false
	}
	first := req
	for first.Response != nil && first.Response.Request != nil {
		first = first.Response.Request
	}
	origin := Origin(req.URL)
	return origin == r.origin || r.pass && origin == Origin(first.URL)
}

// errStalled is the cause of an attempt in which nothing moved.
var errStalled = errors.New("the server stopped answering")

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
	next := r.own
	if !r.trusts(original) {
		next = r.foreign()
		if req.URL.Scheme == "http" && strings.HasPrefix(r.origin, "https:") {
			req.Header.Del("Authorization") // a registry's token is kept by host name alone
		}
	} else if r.authorization != "" {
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

// watchdog cancels a request when no byte has moved for a while.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	limit  time.Duration
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

func (w *watchdog) explain(err error) error {
	if errors.Is(context.Cause(w.ctx), errStalled) {
		return fmt.Errorf("%w for %s", errStalled, w.limit)
	}
	return err
}

type watchedBody struct {
	io.ReadCloser
	watch *watchdog
	last  bool // closing it ends the exchange
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watch.timer.Reset(b.watch.limit)
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.watch.explain(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	if b.last {
		defer b.watch.stop()
	}
	return b.ReadCloser.Close()
}
