package fetch_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

func cached(dir string) []string { return charttest.Must(filepath.Glob(filepath.Join(dir, "*", "*"))) }

func TestEveryKindOfReferenceVerified(t *testing.T) {
	secret, public := charttest.Keyrings(charttest.Key("signer", nil))
	signer := charttest.Must(charttest.Must(provenance.ParseKeyring(secret)).Signer("", nil))
	server, dir := charttest.NewRepository(t, "pw"), t.TempDir()
	archive := server.Publish("web", "1.0.0+a")
	signature := charttest.Must(signer.Sign("web-1.0.0+a.tgz", archive))
	server.Put("web-1.0.0+a.tgz.prov", signature)
	server.Publish("web", "2.0.0")
	server.List("web", "3.0.0", "web-1.0.0+a.tgz", archive)
	registry := charttest.Registry(t, charttest.NewRegistry().ServeHTTP)
	pushed := charttest.Must(oci.Push(t.Context(), registry, archive, oci.PushOptions{Options: oci.Options{PlainHTTP: true}, Provenance: signature}))
	mirror := charttest.NewRepository(t, "")
	mirror.List("web", "1.0.0+a", registry+"/web:1.0.0_a", archive)
	mirror.List("web", "2.0.0", registry+"/web:1.0.0_a", nil)
	charttest.Write(dir, "web-1.0.0+a.tgz.prov", signature)

	client := fetch.New(fetch.Options{Repositories: []repo.Repository{
		{Name: "mine", URL: server.URL + "/", Access: remote.Access{Username: "me", Password: "pw"}},
		{Name: "registry", URL: registry},
	}})
	get := func(r fetch.Request) (*fetch.Result, error) {
		r.PlainHTTP, r.Keyring = true, charttest.Must(provenance.ParseKeyring(public))
		return client.Get(t.Context(), r)
	}
	for _, r := range []fetch.Request{
		{Ref: charttest.Write(dir, "web-1.0.0+a.tgz", archive)},
		{Ref: server.URL + "/web-1.0.0%2Ba.tgz"},
		{Ref: "mine/web", Version: "^1"},
		{Ref: "web", Repository: server.URL, Version: "1.0.0", Digest: transfer.Digest(archive)},
		{Ref: registry + "/web"},
		{Ref: registry + "/web@" + pushed.Reference.Digest, Version: "^1"},
		{Ref: "web", Repository: registry},
		{Ref: "registry/web"},
		{Ref: "web", Repository: mirror.URL, Version: "^1"},
	} {
		if got, err := get(r); err != nil || got.Digest != transfer.Digest(archive) || got.FileName != "web-1.0.0+a.tgz" || got.Verification == nil {
			t.Errorf("%s in %q: %v", r.Ref, r.Repository, err)
		}
	}
	for _, c := range []struct {
		request fetch.Request
		want    any
	}{
		{fetch.Request{Ref: "mine/web", Version: "2.0.0"}, new(*provenance.Error)}, // unsigned
		{fetch.Request{Ref: "mine/web", Version: "3.0.0"}, new(*provenance.Error)}, // an old version in its place
		{fetch.Request{Ref: "mine/web", Version: "^1", Digest: transfer.Digest(nil)}, new(*remote.DigestError)},
		{fetch.Request{Ref: "web", Repository: mirror.URL}, new(*remote.DigestError)},
		{fetch.Request{Ref: server.URL + "/web-1.0.0+a.tgz", Version: "^2"}, new(*remote.VersionNotFoundError)},
		{fetch.Request{Ref: "mine/web", Access: remote.Access{Username: "other"}}, new(*remote.StatusError)},
		{fetch.Request{Ref: "mien/web"}, new(*repo.UnknownRepositoryError)},
		{fetch.Request{Ref: "./absent"}, new(*fs.PathError)},
		{fetch.Request{Ref: dir}, new(*remote.ReferenceError)},
		{fetch.Request{Ref: "s3://bucket/web.tgz"}, new(*remote.ReferenceError)},
		{fetch.Request{}, new(*remote.ReferenceError)},
	} {
		if _, err := get(c.request); !errors.As(err, c.want) {
			t.Errorf("%s %s: got %v, want a %T", c.request.Ref, c.request.Version, err, c.want)
		}
	}
}

func TestConfiguredCredentialsStayBelowTheirURL(t *testing.T) {
	server := charttest.NewRepository(t, "pw")
	client := fetch.New(fetch.Options{Repositories: []repo.Repository{{URL: server.URL + "/team", Access: remote.Access{Username: "me", Password: "pw"}}}})
	for path, want := range map[string]error{
		"/team/a.tgz": remote.ErrNotFound, "/team2/a.tgz": remote.ErrUnauthorized,
		"/team/../a.tgz": remote.ErrUnauthorized, "/team/%2e%2e/a.tgz": remote.ErrUnauthorized,
	} {
		if _, err := client.Get(t.Context(), fetch.Request{Ref: server.URL + path}); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}

func TestRemoteOnly(t *testing.T) {
	request := fetch.Request{Ref: charttest.Write(t.TempDir(), "web.tgz", charttest.Archive("web", "1.0.0"))}
	charttest.Must(fetch.New(fetch.Options{}).Get(t.Context(), request))
	if _, err := fetch.New(fetch.Options{RemoteOnly: true}).Get(t.Context(), request); !errors.As(err, new(*remote.ReferenceError)) {
		t.Error(err)
	}
}

func TestCache(t *testing.T) {
	server, dir := charttest.NewRepository(t, ""), t.TempDir()
	archive := server.Publish("web", "1.0.0")
	get := func(name string) (*fetch.Result, error) {
		return fetch.New(fetch.Options{CacheDir: dir}).Get(t.Context(), fetch.Request{Ref: name, Repository: server.URL})
	}
	server.List("swapped", "1.0.0", "web-1.0.0.tgz", []byte("other"))
	if _, err := get("swapped"); !errors.As(err, new(*remote.DigestError)) {
		t.Errorf("swapped: %v", err)
	}
	server.Put("page.tgz", []byte("<html><body>Sign in"))
	server.List("page", "1.0.0", "page.tgz", []byte("<html><body>Sign in"))
	if _, err := get("page"); !errors.Is(err, chart.ErrNotChart) || len(cached(dir)) != 0 {
		t.Errorf("a page gave %v, and left %v", err, cached(dir))
	}

	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { charttest.Must(get("web")) })
	}
	wg.Wait()
	before := server.Requests()["web-1.0.0.tgz"]
	if !charttest.Must(get("web")).Cached || server.Requests()["web-1.0.0.tgz"] != before || len(cached(dir)) != 1 {
		t.Fatalf("the cache holds %v", cached(dir))
	}
	charttest.Check(os.WriteFile(cached(dir)[0], archive[:20], 0o600))
	if charttest.Must(get("web")).Cached || !charttest.Must(get("web")).Cached {
		t.Error("a damaged file was used, or not replaced")
	}
	dir = cached(dir)[0] // a file, so nothing can be written below it
	if got := charttest.Must(get("web")); len(got.Warnings) != 1 {
		t.Errorf("warnings: %q", got.Warnings)
	}
}

func TestSavedIndex(t *testing.T) {
	server, dir := charttest.NewRepository(t, ""), t.TempDir()
	server.Publish("web", "1.0.0")
	mine := repo.Repository{Name: "mine", URL: server.URL}
	charttest.Check(charttest.Must(repo.New(mine, remote.Options{})).SaveIndex(t.Context(), dir))
	server.Publish("web", "2.0.0")
	client := fetch.New(fetch.Options{Repositories: []repo.Repository{mine}, IndexDir: dir})
	for i, r := range []fetch.Request{{Ref: "mine/web"}, {Ref: "mine/web", Version: "^2"}, {Ref: "mine/web", Index: fetch.Live}, {Ref: "web", Repository: server.URL}, {Ref: "web", Repository: server.URL, Index: fetch.Saved}} {
		if got, want := charttest.Must(client.Get(t.Context(), r)).Version, []string{"1.0.0", "2.0.0", "2.0.0", "2.0.0", "1.0.0"}[i]; got != want {
			t.Errorf("request %d gave %s, want %s", i, got, want)
		}
	}
}

func TestGetAllReadsTheIndexOnceAndReportsProgress(t *testing.T) {
	server := charttest.NewRepository(t, "")
	var requests []fetch.Request
	for i := range 12 {
		server.Publish(fmt.Sprint("c", i), "1.0.0")
		requests = append(requests, fetch.Request{Ref: fmt.Sprint("c", i), Repository: server.URL})
	}
	finished := make(chan remote.Progress, 100)
	client := fetch.New(fetch.Options{Remote: remote.Options{OnProgress: func(p remote.Progress) {
		if p.Done && p.Bytes == p.Total {
			finished <- p
		}
	}}})
	for i, result := range charttest.Must(client.GetAll(t.Context(), requests)) {
		if name := result.Chart.Metadata().Name; name != requests[i].Ref {
			t.Errorf("result %d is %s", i, name)
		}
	}
	if server.Requests()["index.yaml"] != 1 || len(finished) != 13 {
		t.Errorf("%d downloads reported, requests %v", len(finished), server.Requests())
	}
}

func TestHelmPaths(t *testing.T) {
	if got := fetch.HelmPaths(func(string) string { return "" }); got != (fetch.Paths{}) {
		t.Errorf("an empty environment gave %+v", got)
	}
	if runtime.GOOS != "linux" {
		return
	}
	env := map[string]string{"HOME": "/h", "XDG_CACHE_HOME": "/x", "HELM_DATA_HOME": "/d", "HELM_CONTENT_CACHE": "/c"}
	got := strings.Fields(strings.Trim(fmt.Sprint(fetch.HelmPaths(func(name string) string { return env[name] })), "{}"))
	want := "/h/.config/helm/repositories.yaml /x/helm/repository /c /h/.config/helm/registry/config.json /h/.docker/config.json /d/starters /h/.gnupg/pubring.gpg"
	if strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
}

func TestCacheEvictsTheLeastRecentlyUsed(t *testing.T) {
	server, dir := charttest.NewRepository(t, ""), t.TempDir()
	size := len(server.Publish("a", "1.0.0"))
	server.Publish("b", "1.0.0")
	server.Publish("c", "1.0.0")
	strangers := []string{charttest.Write(dir, "my/notes.chart", make([]byte, 10*size)), charttest.Write(dir, "notes", nil)}
	client := fetch.New(fetch.Options{CacheDir: dir, MaxCacheBytes: int64(size * 5 / 2)})
	var hits string
	for _, name := range strings.Fields("a b a c a b") {
		for _, path := range cached(dir) { // a file system's clock may be coarse
			charttest.Check(os.Chtimes(path, time.Time{}, charttest.Must(os.Stat(path)).ModTime().Add(-time.Hour)))
		}
		if charttest.Must(client.Get(t.Context(), fetch.Request{Ref: name, Repository: server.URL})).Cached {
			hits += name
		}
	}
	if hits != "aa" || len(cached(dir)) != 3 {
		t.Errorf("hits %q; the cache holds %v", hits, cached(dir))
	}
	for _, path := range strangers {
		charttest.Must(os.Stat(path))
	}
}

func TestStaleSavedIndexIsNotTheLastWord(t *testing.T) {
	server, dir := charttest.NewRepository(t, ""), t.TempDir()
	archive := server.Publish("web", "1.0.0")
	client := fetch.New(fetch.Options{Repositories: []repo.Repository{{Name: "mine", URL: server.URL}}, IndexDir: dir})
	for why, entry := range map[string]string{"published again": "urls: [web-1.0.0.tgz], digest: " + transfer.Digest(nil), "moved": "urls: [former.tgz]"} {
		charttest.Write(dir, "mine-index.yaml", []byte("apiVersion: v1\nentries: {web: [{name: web, version: 1.0.0, "+entry+"}]}"))
		if got, err := client.Get(t.Context(), fetch.Request{Ref: "mine/web"}); err != nil || got.Digest != transfer.Digest(archive) {
			t.Errorf("%s: %v", why, err)
		}
	}
	server.Put("web-1.0.0.tgz", charttest.Archive("web", "1.0.0", "description: swapped"))
	if _, err := client.Get(t.Context(), fetch.Request{Ref: "mine/web"}); !errors.As(err, new(*remote.DigestError)) {
		t.Errorf("an archive that matches neither index: %v", err)
	}
}

func TestUnavailableProvenanceStopsOnlyAVerification(t *testing.T) {
	_, public := charttest.Keyrings(charttest.Key("signer", nil))
	client := fetch.New(fetch.Options{Remote: charttest.Quick()})
	for _, code := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusInternalServerError} {
		request := fetch.Request{Provenance: true, Ref: charttest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, ".prov") {
				w.WriteHeader(code)
			}
			charttest.Must(w.Write(charttest.Archive("web", "1.0.0")))
		}) + "/web-1.0.0.tgz"}
		if got, err := client.Get(t.Context(), request); err != nil || got.Provenance != nil || len(got.Warnings) != 1 {
			t.Errorf("%d: %+v, %v", code, got, err)
		}
		request.Keyring = charttest.Must(provenance.ParseKeyring(public))
		if _, err := client.Get(t.Context(), request); err == nil {
			t.Errorf("%d: an unsigned chart was verified", code)
		}
	}
}

func TestRepositoryCAServesTheRegistryInItsIndex(t *testing.T) {
	handler, index := charttest.NewRegistry(), charttest.NewRepository(t, "")
	registry := charttest.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.PeerCertificates) > 0 {
			t.Error("the repository's client certificate went to the registry")
		}
		handler.ServeHTTP(w, r)
	}, tls.RequestClientCert)
	base, archive := "oci"+strings.TrimPrefix(registry.URL, "https"), charttest.Archive("web", "1.0.0")
	charttest.Must(oci.Push(t.Context(), base, archive, oci.PushOptions{Options: oci.Options{Access: remote.Access{CA: registry.Cert}}}))
	index.List("web", "1.0.0", base+"/web:1.0.0", archive)
	home := charttest.ServeTLS(t, index.ServeHTTP, tls.RequireAnyClientCert)
	request := fetch.Request{Ref: "web", Repository: home.URL, Access: remote.Access{CA: home.Cert, Cert: home.Cert, Key: home.Key}}
	if _, err := fetch.New(fetch.Options{}).Get(t.Context(), request); err != nil {
		t.Error(err)
	}
}

func TestCredentialsInAConfiguredURLServeURLsBelowIt(t *testing.T) {
	server := charttest.NewRepository(t, "pw")
	server.Publish("web", "1.0.0")
	client := fetch.New(fetch.Options{Repositories: []repo.Repository{{URL: strings.Replace(server.URL, "//", "//me:pw@", 1)}}})
	if _, err := client.Get(t.Context(), fetch.Request{Ref: "web", Repository: server.URL}); err != nil {
		t.Error(err)
	}
}
