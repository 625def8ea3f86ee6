package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/writegate"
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

func TestConflictsAndConversionFailures(t *testing.T) {
	const quota = `{"kind":"Status","reason":"Conflict","message":"Operation cannot be fulfilled on resourcequotas \"all\": the object has been modified"}`
	for name, c := range map[string]struct {
		path, body  string
		code, tries int
		once        bool
	}{
		"a quota's":            {"/api/v1/namespaces/a/secrets", quota, 409, 10, false},
		"a quota's, once only": {"/api/v1/namespaces/a/secrets", quota, 409, 10, true},
		"the quota's own":      {"/api/v1/namespaces/a/resourcequotas/all", quota, 409, 1, false},
		"the object's own":     {"/api/v1/namespaces/a/secrets/s", strings.Replace(quota, "resourcequotas", "secrets", 1), 409, 1, false},
		"conversion":           {"/x", `{"kind":"Status","message":"conversion webhook for a/v1, Kind=B failed"}`, 500, 4, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			tries := 0
			got, err := client(t, Options{}, func(*http.Request) (*http.Response, error) {
				tries++
				return reply(c.code, c.body), nil
			}).Do(t.Context(), Request{Method: "PUT", Path: c.path, Once: c.once})
			if tries != c.tries || err == nil || got.Retried != (c.code == 500) {
				t.Errorf("%s: %d tries, retried %v, error %v", name, tries, got.Retried, err)
			}
		})
	}
}

func TestListStartsAgainAfterA410(t *testing.T) {
	for _, expiries := range []int{0, 1, 99} {
		c := client(t, Options{}, func(r *http.Request) (*http.Response, error) {
			switch query := r.URL.Query(); {
			case !query.Has("limit"):
				return reply(200, `{"items": [1, 2]}`), nil
			case !query.Has("continue"):
				return reply(200, `{"metadata": {"continue": "x"}, "items": [1]}`), nil
			case expiries > 0:
				expiries--
				return reply(410, `{"kind": "Status", "reason": "Expired"}`), nil
			}
			return reply(200, `{"items": [2]}`), nil
		})
		if got, err := List[int](t.Context(), c, Request{}, json.Unmarshal); err != nil || !slices.Equal(got.Items, []int{1, 2}) {
			t.Errorf("got %v, %v", got.Items, err)
		}
	}
}

type heardWarnings []string

func (h *heardWarnings) HandleWarningHeader(_ int, _, text string) { *h = append(*h, text) }

func (h *heardWarnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*h = append(*h, text)
}

func TestWarningsReachTheConfigsHandler(t *testing.T) {
	var plain, withContext heardWarnings
	for _, cfg := range []*rest.Config{{}, {WarningHandler: &plain}, {WarningHandler: &plain, WarningHandlerWithContext: &withContext}} {
		cfg.Host, cfg.Transport = "http://127.0.0.1:1", transport(func(*http.Request) (*http.Response, error) {
			r := reply(422, "")
			r.Header.Set("Warning", `299 - "weak value"`)
			return r, nil
		})
		c, err := New(cfg, Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range []Request{
			{Path: "/api/v1/namespaces/secrets/pods/secrets"},
			{Path: "/api/v1/namespaces/a/secrets"},
			{Path: "/api/v1/namespaces/a/secrets/s", Redact: strings.NewReplacer("value", "(hidden)").Replace},
		} {
			_, _ = c.Do(t.Context(), r)
		}
	}
	if want := (heardWarnings{"weak value", "weak (hidden)"}); !slices.Equal(plain, want) || !slices.Equal(withContext, want) {
		t.Errorf("got %q and %q", plain, withContext)
	}
}

func TestOnlyWritesPassTheGate(t *testing.T) {
	lost := errors.New("lost")
	for name, c := range map[string]struct {
		request Request
		gated   bool
	}{
		"read":          {Request{Path: "/api/v1/pods"}, false},
		"dry run":       {Request{Method: "PATCH", Query: map[string][]string{"dryRun": {"All"}}}, false},
		"access review": {Request{Method: "POST", Path: Path("authorization.k8s.io", "v1", "selfsubjectaccessreviews", "", "")}, false},
		"role":          {Request{Method: "POST", Path: Path("rbac.authorization.k8s.io", "v1", "clusterroles", "", "")}, true},
		"delete":        {Request{Method: "DELETE"}, true},
	} {
		asked, sent := 0, false
		ctx := writegate.With(t.Context(), func(context.Context) error { asked++; return lost })
		_, err := client(t, Options{}, func(*http.Request) (*http.Response, error) { sent = true; return reply(200, ""), nil }).Do(ctx, c.request)
		if sent == c.gated || errors.Is(err, lost) != c.gated || asked > 1 {
			t.Errorf("%s: sent %v after asking %d times: %v", name, sent, asked, err)
		}
	}
}
