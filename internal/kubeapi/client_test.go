package kubeapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func reply(code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

func client(t *testing.T, opts Options, f transport) *Client {
	c, err := New(&rest.Config{Host: "http://127.0.0.1:1", Transport: f}, opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRetries(t *testing.T) {
	const malformed = `{"kind":"Status","message":"failed to create typed patch object"}`
	for name, c := range map[string]struct {
		code, tries int
		body        string
		retried, ok bool
	}{
		"dropped":     {0, 2, "", true, true},
		"unavailable": {503, 2, "<html>", true, true},
		"throttled":   {429, 2, "", false, true},
		"not found":   {404, 1, "", false, false},
		"malformed":   {500, 1, malformed, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			tries := 0
			got, err := client(t, Options{}, func(r *http.Request) (*http.Response, error) {
				if body, _ := io.ReadAll(r.Body); string(body) != "sent" {
					t.Errorf("body %q", body)
				}
				if tries++; tries > 1 {
					return reply(200, "ok"), nil
				} else if c.code == 0 {
					return nil, io.ErrUnexpectedEOF
				}
				return reply(c.code, c.body), nil
			}).Do(t.Context(), Request{Method: "POST", Path: "/x", Body: []byte("sent")})
			if tries != c.tries || got.Retried != c.retried || (err == nil) != c.ok || apierrors.IsNotFound(err) != (c.code == 404) {
				t.Errorf("%d tries, retried %v, error %v", tries, got.Retried, err)
			}
		})
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := client(t, Options{}, func(*http.Request) (*http.Response, error) {
			if time.Since(start) > 0 {
				return reply(200, ""), nil
			}
			r := reply(429, "")
			r.Header.Set("Retry-After", "7")
			return r, nil
		}).Do(t.Context(), Request{})
		if err != nil || time.Since(start) != 7*time.Second {
			t.Fatalf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestUnreachableAndCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := client(t, Options{}, func(*http.Request) (*http.Response, error) { return nil, io.EOF })
		var unreachable *UnreachableError
		if _, err := c.Do(t.Context(), Request{}); !errors.As(err, &unreachable) {
			t.Errorf("got %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := c.Do(ctx, Request{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestSharedClientsHaveOneBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inFlight atomic.Int32
		gate := make(chan struct{})
		first := client(t, Options{MaxInFlight: 3}, func(*http.Request) (*http.Response, error) {
			inFlight.Add(1)
			<-gate
			return reply(200, ""), nil
		})
		second, _ := New(nil, Options{HTTPClient: first.HTTPClient()})
		var wg sync.WaitGroup
		for i, c := range []*Client{first, second, first, second, first, second} {
			wg.Go(func() { _, _ = c.Do(t.Context(), Request{Urgent: i == 0}) })
		}
		synctest.Wait()
		if got := inFlight.Load(); got != 4 {
			t.Errorf("%d in flight, want 3 and the urgent one", got)
		}
		close(gate)
		wg.Wait()
	})
}

func TestPathKeepsNamesAsText(t *testing.T) {
	if got, want := Path("apps", "v1", "deployments", "..", "a/scale?x"), "/apis/apps/v1/namespaces/%252E%252E/deployments/a%252Fscale%3Fx"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestGivenHTTPClientImpersonates(t *testing.T) {
	var header http.Header
	given := &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		header = r.Header
		return reply(200, "{}"), nil
	})}
	cfg := &rest.Config{Host: "http://127.0.0.1:1", Impersonate: rest.ImpersonationConfig{UserName: "tenant", Groups: []string{"shop"}}}
	c, err := New(cfg, Options{HTTPClient: given})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Do(t.Context(), Request{Path: "/version"}); err != nil {
		t.Fatal(err)
	}
	if header.Get("Impersonate-User") != "tenant" || header.Get("Impersonate-Group") != "shop" {
		t.Errorf("the request went out as the HTTP client's own user: %v", header)
	}
	if _, ok := given.Transport.(transport); !ok {
		t.Error("the caller's HTTP client was modified")
	}
}
