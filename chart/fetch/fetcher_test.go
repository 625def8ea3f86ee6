package fetch_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/deps"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

// files is a fetcher that knows whole URLs.
type files map[string][]byte

func (f files) Fetch(_ context.Context, u *url.URL) (io.ReadCloser, error) {
	data, ok := f[u.String()]
	if !ok {
		return nil, fmt.Errorf("get %s: %w", u, fs.ErrNotExist)
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func indexOf(address string, archive []byte) []byte {
	return fmt.Appendf(nil, "apiVersion: v1\nentries:\n  web:\n  - name: web\n    version: 1.0.0\n    digest: %s\n    urls:\n    - %s\n", transfer.Digest(archive), address)
}

func TestFetchers(t *testing.T) {
	secret, public := charttest.Keyrings(charttest.Key("signer", nil))
	archive := charttest.Archive("web", "1.0.0")
	signature := charttest.Must(charttest.Must(charttest.Must(provenance.ParseKeyring(secret)).Signer("", nil)).Sign("web-1.0.0.tgz", archive))
	const inBucket, git = "s3://bucket/charts/web-1.0.0.tgz", "git+ssh://git@git.test/team/charts@stable"
	store := files{
		"s3://bucket/charts/index.yaml": indexOf(inBucket, archive), inBucket: archive, inBucket + ".prov": signature,
		"s3://bucket/swapped/index.yaml": indexOf(inBucket, nil), "s3://bucket/foreign/index.yaml": indexOf("gs://bucket/web.tgz", archive),
		"s3://bucket/large.tgz": make([]byte, 2<<20), "s3://bucket/values.yaml": []byte("a: b"),
		git + "/index.yaml?ref=v1": indexOf("web-1.0.0.tgz", archive), git + "/web-1.0.0.tgz?ref=v1": archive, git + "/web-1.0.0.tgz.prov?ref=v1": signature,
	}
	mirror := charttest.NewRepository(t, "")
	mirror.List("web", "1.0.0", inBucket, archive)
	network := remote.Options{Fetchers: map[string]remote.Fetcher{"s3": store, "git+ssh": store}, MaxArchiveBytes: 1 << 20}
	named, saved := repo.Repository{Name: "bucket", URL: "s3://bucket/charts"}, t.TempDir()
	charttest.Check(charttest.Must(repo.New(named, network)).SaveIndex(t.Context(), saved))
	client := fetch.New(fetch.Options{Remote: network, Repositories: []repo.Repository{named, {Name: "git", URL: git + "?ref=v1"}}, IndexDir: saved})

	for _, r := range []fetch.Request{
		{Ref: inBucket}, {Ref: "bucket/web"}, {Ref: "web", Repository: named.URL, Version: "^1"}, {Ref: "git/web"}, {Ref: "web", Repository: mirror.URL},
	} {
		r.Keyring = charttest.Must(provenance.ParseKeyring(public))
		if got, err := client.Get(t.Context(), r); err != nil || got.Digest != transfer.Digest(archive) || got.Verification == nil {
			t.Errorf("%s in %q: %v", r.Ref, r.Repository, err)
		}
	}
	for _, c := range []struct {
		request fetch.Request
		want    any
	}{
		{fetch.Request{Ref: "web", Repository: "s3://bucket/swapped"}, new(*remote.DigestError)},
		{fetch.Request{Ref: "web", Repository: "s3://bucket/foreign"}, new(*repo.IndexError)},
		{fetch.Request{Ref: "s3://bucket/large.tgz"}, new(*remote.TooLargeError)},
		{fetch.Request{Ref: "gs://bucket/web.tgz"}, new(*remote.ReferenceError)},
		{fetch.Request{Ref: charttest.Serve(t, http.RedirectHandler(inBucket, http.StatusFound).ServeHTTP)}, new(*remote.TransferError)},
	} {
		if _, err := client.Get(t.Context(), c.request); !errors.As(err, c.want) {
			t.Errorf("%s in %q: got %v, want a %T", c.request.Ref, c.request.Repository, err, c.want)
		}
	}
	if _, err := client.Get(t.Context(), fetch.Request{Ref: "s3://bucket/absent.tgz?key=hunter2"}); !errors.Is(err, remote.ErrNotFound) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a missing file: %v", err)
	}
	if got, err := client.ReadURL(t.Context(), "s3://bucket/values.yaml", remote.Access{}); string(got) != "a: b" {
		t.Errorf("values: %q, %v", got, err)
	}
	shop := charttest.Must(chart.New(charttest.Files("shop", "1.0.0", "dependencies: [{name: web, version: ^1, repository: 's3://bucket/charts'}]"), chart.LoadOptions{}))
	if got, err := deps.Resolve(t.Context(), shop, deps.Options{Client: client}); err != nil || len(got.Subcharts()) != 1 {
		t.Errorf("as a dependency: %v", err)
	}
}

func TestCancellingEndsABlockedFetcher(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	blocked := remote.FetcherFunc(func(context.Context, *url.URL) (io.ReadCloser, error) {
		r, w := io.Pipe()
		go func() {
			_, _ = w.Write([]byte("start")) // returns once it is read
			cancel()
		}()
		return r, nil
	})
	client := fetch.New(fetch.Options{Remote: remote.Options{Fetchers: map[string]remote.Fetcher{"s3": blocked}}})
	if _, err := client.Get(ctx, fetch.Request{Ref: "s3://bucket/web.tgz"}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestMemoryDropsAChartThatAFetcherRefuses(t *testing.T) {
	for _, c := range []struct{ failure, want error }{
		{fs.ErrNotExist, remote.ErrNotFound}, {fs.ErrPermission, remote.ErrUnauthorized}, {remote.ErrUnauthorized, remote.ErrUnauthorized},
		{errors.New("the service is down"), nil}, {&net.OpError{Op: "dial", Err: fs.ErrPermission}, nil},
	} {
		var failure error
		fetcher := remote.FetcherFunc(func(context.Context, *url.URL) (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(charttest.Archive("web", "1.0.0"))), failure
		})
		memory := fetch.NewMemory(fetch.New(fetch.Options{Remote: remote.Options{Attempts: 1, Fetchers: map[string]remote.Fetcher{"s3": fetcher}}}), 1<<20)
		request := fetch.Request{Ref: "s3://bucket/web.tgz"}
		charttest.Must(memory.Get(t.Context(), request, 0))
		failure = c.failure
		if _, err := memory.Get(t.Context(), request, 0); !errors.Is(err, c.want) {
			t.Errorf("after %v: got %v, want %v", c.failure, err, c.want)
		}
	}
}

// failsOnClose is like the output of a program that has died halfway.
type failsOnClose struct{ io.Reader }

func (failsOnClose) Close() error { return io.ErrClosedPipe }

func TestAFetchersErrorOnCloseFailsEachDependency(t *testing.T) {
	fetcher := remote.FetcherFunc(func(context.Context, *url.URL) (io.ReadCloser, error) {
		return failsOnClose{bytes.NewReader(indexOf("web-1.0.0.tgz", nil))}, nil
	})
	client := fetch.New(fetch.Options{Remote: remote.Options{Fetchers: map[string]remote.Fetcher{"git": fetcher}}})
	const needs = "dependencies: [{name: web, version: ^1, repository: 'git://host/charts'}, {name: db, version: ^1, repository: 'git://host/charts'}]"
	shop := charttest.Must(chart.New(charttest.Files("shop", "1.0.0", needs), chart.LoadOptions{}))
	_, err := deps.Resolve(t.Context(), shop, deps.Options{Client: client})
	if !errors.Is(err, io.ErrClosedPipe) || !errors.As(err, new(*deps.Error)) {
		t.Fatalf("got %v", err)
	}
	for _, name := range []string{"web", "db"} {
		if !strings.Contains(err.Error(), "dependency "+name+": git://host/charts/index.yaml") {
			t.Errorf("want the index to fail for %s, got %v", name, err)
		}
	}
}
