package repo_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

const emptyIndex = "apiVersion: v1\nentries: {}\n"

func open(url string, access remote.Access) *repo.Client {
	return charttest.Must(repo.New(repo.Repository{Name: "mine", URL: url, Access: access}, charttest.Quick()))
}

func at(url string) repo.Entry { return repo.Entry{URLs: []string{url}} }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// echo answers with what could identify the caller, or redirects.
func echo(w http.ResponseWriter, r *http.Request) {
	if to := r.URL.Query().Get("to"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	fmt.Fprint(w, r.Header.Get("Authorization"), r.Referer(), r.URL.RawQuery)
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		fmt.Fprint(w, "certificate")
	}
}

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	home, other, third := charttest.Serve(t, echo), charttest.Serve(t, echo), charttest.Serve(t, echo)
	token, passed := remote.Access{Token: "t"}, remote.Access{Token: "t", PassCredentials: true}
	withUser := strings.Replace(home, "//", "//me:pw@", 1)
	for _, c := range []struct {
		repository string
		access     remote.Access
		url, want  string
	}{
		{home, token, "a.tgz", "Bearer t"},
		{home, remote.Access{Username: "me", Password: "pw"}, home + "/a.tgz", "Basic bWU6cHc="},
		{withUser, remote.Access{}, "a.tgz", "Basic bWU6cHc="},
		{home, token, "a.tgz?to=/b.tgz", "Bearer t"},
		{home + "/charts?sig=s", remote.Access{}, "a.tgz", "sig=s"},
		{home + "?sig=now", remote.Access{}, "a.tgz?v=%2f&sig=former", "v=%2f&sig=now"},
		{home, remote.Access{}, "a.tgz?sig=own", "sig=own"},
		{home, token, other + "/a.tgz", ""},
		{home, token, "a.tgz?to=" + other, ""},
		{withUser, remote.Access{}, "a.tgz?to=" + other, ""},
		{home + "?sig=s", token, "a.tgz?to=" + other, ""},
		{home + "?sig=s", token, strings.TrimPrefix(other, "http:") + "/a.tgz", ""},
		{home, passed, other + "/a.tgz", "Bearer t"},
		{home, passed, other + "/a.tgz?to=" + third, ""},
	} {
		if got, err := open(c.repository, c.access).Download(t.Context(), at(c.url)); err != nil || string(got) != c.want {
			t.Errorf("%s from %s: the server saw %q, %v; want %q", c.url, c.repository, got, err, c.want)
		}
	}
}

func TestClientCertificateStaysWithItsOrigin(t *testing.T) {
	home, other := charttest.ServeTLS(t, echo, tls.RequestClientCert), charttest.ServeTLS(t, echo, tls.RequestClientCert)
	client := open(home.URL, remote.Access{CAFile: charttest.Write(t.TempDir(), "ca.pem", home.Cert), Cert: home.Cert, Key: home.Key})
	for url, want := range map[string]string{"a.tgz": "certificate", "a.tgz?to=" + other.URL: "", other.URL: ""} {
		if got, err := client.Download(t.Context(), at(url)); err != nil || string(got) != want {
			t.Errorf("%s: the server saw %q, %v; want %q", url, got, err, want)
		}
	}
	if _, err := open(home.URL, remote.Access{}).Download(t.Context(), at("a.tgz")); !is[*tls.CertificateVerificationError](err) {
		t.Errorf("an unknown authority: %v", err)
	}
	if _, err := open(home.URL, remote.Access{InsecureSkipVerify: true}).Download(t.Context(), at("a.tgz")); err != nil {
		t.Error(err)
	}
}

func TestCredentialsFollowARedirectToHTTPS(t *testing.T) {
	plain, secure := charttest.Serve(t, echo), charttest.ServeTLS(t, echo, tls.NoClientCert)
	other := charttest.ServeTLS(t, echo, tls.NoClientCert)
	via := func(first, then string) string { return first + "/a.tgz?to=" + url.QueryEscape(then) }
	for _, c := range []struct{ repository, url, want string }{
		{plain, via(plain, secure.URL), "Bearer t"},
		{plain, via(plain, via(secure.URL, "/b.tgz")), "Bearer t"},
		{plain, via(plain, via(secure.URL, other.URL)), ""},
		{plain, via(plain, strings.Replace(secure.URL, "127.0.0.1", "localhost", 1)), ""},
		{plain, via(charttest.Serve(t, echo), secure.URL), ""},
		{secure.URL, via(secure.URL, plain), ""},
	} {
		got, err := open(c.repository, remote.Access{Token: "t", InsecureSkipVerify: true}).Download(t.Context(), at(c.url))
		if err != nil || string(got) != c.want {
			t.Errorf("%s: the server saw %q, %v; want %q", c.url, got, err, c.want)
		}
	}
}

func TestArchivesAreAskedForAsBytes(t *testing.T) {
	home := charttest.Serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Accept")) })
	if got, err := open(home, remote.Access{}).Download(t.Context(), at("assets/1")); !strings.Contains(string(got), "application/octet-stream") {
		t.Errorf("Accept: %s, %v", got, err)
	}
}

func TestRetryAfterLengthensTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, times := time.Now(), ""
		network := &http.Client{Transport: roundTripper(func(*http.Request) (*http.Response, error) {
			times += fmt.Sprint(time.Since(start), " ")
			wait := map[bool]string{true: "7", false: "3600"}[time.Since(start) == 0]
			return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {wait}}, Body: http.NoBody}, nil
		})}
		_, err := charttest.Must(repo.New(repo.Repository{URL: "http://charts.test"}, remote.Options{HTTPClient: network, Attempts: 3})).Index(t.Context())
		if !is[*remote.StatusError](err) || times != "0s 7s 37s " {
			t.Errorf("tried at %s: %v", times, err)
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestBadReplies(t *testing.T) {
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		typed    func(error) bool
		attempts int32
	}{
		"401": {func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.RawQuery, http.StatusUnauthorized) },
			func(err error) bool { return errors.Is(err, remote.ErrUnauthorized) }, 1},
		"404":  {http.NotFound, func(err error) bool { return errors.Is(err, remote.ErrNotFound) }, 1},
		"503":  {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, is[*remote.StatusError], 4},
		"HTML": {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in") }, is[*repo.IndexError], 1},
		"cut where it still parses": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "500")
			fmt.Fprint(w, emptyIndex)
		}, func(err error) bool { return is[*remote.TransferError](err) && errors.Is(err, io.ErrUnexpectedEOF) }, 4},
		"dropped":       {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, is[*remote.TransferError], 4},
		"said too long": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "99999999") }, is[*remote.TooLargeError], 1},
		"unpacks too long": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			fmt.Fprint(z, emptyIndex, strings.Repeat("\n", 20_000))
			z.Close()
		}, is[*remote.TooLargeError], 1},
		"redirects for ever": {func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.String(), http.StatusFound) }, is[*remote.TransferError], 10},
	} {
		t.Run(name, func(t *testing.T) {
			var attempts atomic.Int32
			home := charttest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
				attempts.Add(1)
				c.handler(w, r)
			})
			opts := charttest.Quick()
			opts.MaxIndexBytes = 10_000
			client := charttest.Must(repo.New(repo.Repository{Name: "mine", URL: strings.Replace(home, "//", "//me:hunter2@", 1) + "?sig=hunter2"}, opts))
			_, err := client.Index(t.Context(), "web")
			if !c.typed(err) || strings.Contains(err.Error(), "hunter2") || attempts.Load() != c.attempts {
				t.Errorf("after %d attempts: %T %v", attempts.Load(), err, err)
			}
			dir := t.TempDir()
			former := charttest.Write(dir, "mine-index.yaml", []byte("former"))
			err = client.SaveIndex(t.Context(), dir)
			if !c.typed(err) || string(charttest.Must(os.ReadFile(former))) != "former" || len(charttest.Must(os.ReadDir(dir))) != 1 {
				t.Errorf("SaveIndex gave %v, and left %v", err, charttest.Must(os.ReadDir(dir)))
			}
		})
	}
}

func TestBadURLsHideTheirPassword(t *testing.T) {
	for _, url := range []string{"https://me:hun/ter2@example.test", "https://me:hun ter2@example.test", "me:hunter2@example.test", "ftp://me:hunter2@example.test", ""} {
		if _, err := repo.New(repo.Repository{URL: url}, remote.Options{}); !is[*remote.ReferenceError](err) || strings.Contains(err.Error(), "hun") {
			t.Errorf("%s: %v", url, err)
		}
	}
	if _, err := open("http://127.0.0.1:1", remote.Access{}).URL(at("file:///charts/a.tgz")); !is[*repo.IndexError](err) {
		t.Errorf("an index that names a local file: %v", err)
	}
}

func TestRetryStartsAfresh(t *testing.T) {
	var attempts atomic.Int32
	home := charttest.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		switch attempts.Add(1) {
		case 1:
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			w.Header().Set("Content-Length", "500")
			fmt.Fprint(w, strings.Repeat("junk ", 50))
		default:
			fmt.Fprint(w, emptyIndex)
		}
	})
	dir := t.TempDir()
	charttest.Check(open(home, remote.Access{}).SaveIndex(t.Context(), dir))
	if got := charttest.Must(os.ReadFile(filepath.Join(dir, "mine-index.yaml"))); string(got) != emptyIndex {
		t.Errorf("saved %q", got)
	}
}

func TestStallAndCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	home := charttest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/cancel") {
			cancel()
		}
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	client := charttest.Must(repo.New(repo.Repository{URL: home}, remote.Options{Attempts: 1, StallTimeout: 50 * time.Millisecond}))
	if _, err := client.Index(t.Context()); !is[*remote.TransferError](err) || !strings.Contains(err.Error(), "stopped answering") {
		t.Errorf("stalled: %v", err)
	}
	if _, err := open(home+"/cancel", remote.Access{}).Index(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}

func TestProxy(t *testing.T) {
	home := charttest.Serve(t, http.NotFound)
	proxy := charttest.Serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	client := charttest.Must(repo.New(repo.Repository{URL: home + "/a%2Fb"}, remote.Options{Proxy: http.ProxyURL(charttest.Must(url.Parse(proxy)))}))
	if got, err := client.Provenance(t.Context(), at("x+1.tgz")); string(got) != home+"/a%2Fb/x+1.tgz.prov" {
		t.Errorf("the proxy saw %q, %v", got, err)
	}
}

func TestArchiveLabelledAsCompressedKeepsItsBytes(t *testing.T) {
	archive := charttest.Archive("web", "1.0.0")
	home := charttest.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		charttest.Must(w.Write(archive))
	})
	if got, err := open(home, remote.Access{}).Download(t.Context(), at("a.tgz")); !bytes.Equal(got, archive) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestUnusualLayoutIsDownloadedAgain(t *testing.T) {
	server := charttest.NewRepository(t, "")
	server.Put("index.yaml", []byte("apiVersion: v1\nentries: {web: [{name: web, version: 1.0.0, urls: [a]}]}"))
	index := charttest.Must(open(server.URL, remote.Access{}).Index(t.Context(), "web"))
	if len(index.Entries["web"]) != 1 || server.Requests()["index.yaml"] != 2 {
		t.Errorf("got %v after %v", index.Entries, server.Requests())
	}
}
