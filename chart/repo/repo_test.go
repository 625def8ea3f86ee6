package repo_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

func TestIndexFSMerges(t *testing.T) {
	before, now := time.Unix(1000, 0).UTC(), time.Unix(2000, 0).UTC()
	files := fstest.MapFS{
		"web-1.2.0.tgz":      {Data: charttest.Archive("web", "1.2.0")},
		"old one/web-1.tgz":  {Data: charttest.Archive("web", "1.0.0")},
		"web-1.10.0.tgz":     {Data: charttest.Archive("web", "1.10.0")},
		"backup.tgz":         {Data: []byte("not a chart")},
		"src/charts/sub.tgz": {Data: charttest.Archive("sub", "1.0.0")},
	}
	old := charttest.Must(repo.IndexFS(files, repo.IndexOptions{Time: before, URL: "https://example.test/charts/"}))
	if len(old.Skipped) != 1 || len(old.Entries) != 1 {
		t.Fatalf("indexed %v, skipped %v", old.Names(), old.Skipped)
	}
	old = charttest.Must(repo.ReadIndex(strings.NewReader(string(charttest.Must(yaml.Marshal(old))))))
	delete(files, "old one/web-1.tgz")
	files["web-1.10.0.tgz"].Data = charttest.Archive("web", "1.10.0", "description: changed")
	var got []string
	for _, e := range charttest.Must(repo.IndexFS(files, repo.IndexOptions{Time: now, Merge: old})).Entries["web"] {
		got = append(got, fmt.Sprint(e.URLs, e.Created.Unix()))
	}
	if want := []string{"[web-1.10.0.tgz] 2000", "[web-1.2.0.tgz] 1000", "[https://example.test/charts/old%20one/web-1.tgz] 1000"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, names := range [][]string{nil, {"web"}} {
		partial := charttest.Must(repo.ReadIndex(strings.NewReader("apiVersion: v1\nentries:\n  db:\n  - name: db\n"), names...))
		if _, err := repo.IndexFS(files, repo.IndexOptions{Merge: partial}); !is[*repo.IndexError](err) {
			t.Errorf("a merge that loses entries: %v", err)
		}
	}
}

func TestTakesTurnsWithHelm(t *testing.T) {
	for _, helm := range []string{"helm3", "helm4"} {
		t.Run(helm, func(t *testing.T) {
			t.Parallel()
			www, home := t.TempDir(), t.TempDir()
			charttest.Write(www, "web-1.0.0+a.tgz", charttest.Archive("web", "1.0.0+a", "dependencies: [{name: db, import-values: [a, {child: b, parent: c}]}]"))
			ours := charttest.Must(repo.IndexFS(os.DirFS(www), repo.IndexOptions{}))
			charttest.Write(www, "index.yaml", charttest.Must(yaml.Marshal(ours)))
			url, config := charttest.Serve(t, http.FileServer(http.Dir(www)).ServeHTTP), filepath.Join(home, "repositories.yaml")
			run := func(args ...string) string {
				return charttest.Helm(t, helm, append(args, "--repository-config", config, "--repository-cache", home)...)
			}
			run("repo", "add", "theirs", url, "--username", "me", "--password", "123")
			charttest.Check(repo.EditConfig(t.Context(), config, func(c *repo.Config) error {
				c.Set(repo.Repository{Name: "mine", URL: url})
				return open(url, remote.Access{}).SaveIndex(t.Context(), home)
			}))
			if out := run("show", "chart", "mine/web"); !strings.Contains(out, "1.0.0+a") {
				t.Error(out)
			}
			if theirs, err := charttest.Must(repo.LoadConfig(config)).Get("theirs"); err != nil || theirs.Access.Password != "123" {
				t.Errorf("got %v, %v", theirs, err)
			}
			run("repo", "index", www)
			got, want := charttest.Must(repo.ReadIndexFile(filepath.Join(www, "index.yaml"))).Entries["web"][0], ours.Entries["web"][0]
			if got.Created = want.Created; fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("Helm's entry is %v, ours %v", got, want)
			}
		})
	}
}

func TestConcurrentEditsAreAllKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "repositories.yaml")
	var wg sync.WaitGroup
	for i := range 10 {
		wg.Go(func() {
			charttest.Check(repo.EditConfig(t.Context(), path, func(c *repo.Config) error {
				c.Set(repo.Repository{Name: fmt.Sprint("r", i)})
				return nil
			}))
		})
	}
	wg.Wait()
	if err := repo.EditConfig(t.Context(), path, func(c *repo.Config) error { return c.Remove("other") }); !errors.Is(err, remote.ErrNotFound) {
		t.Error(err)
	}
	if got := charttest.Must(repo.LoadConfig(path)).Repositories; len(got) != 10 {
		t.Errorf("kept %v", got)
	}
	if mode := charttest.Must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("mode %v", mode)
	}
}

func TestBrokenConfigHidesItsPassword(t *testing.T) {
	for _, password := range []string{"*hunter2", "[hunter2]", "\"hunter2"} {
		_, err := repo.LoadConfig(charttest.Write(t.TempDir(), "r.yaml", []byte("repositories:\n- name: a\n  password: "+password+"\n")))
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", password, err)
		}
	}
}

func TestSearch(t *testing.T) {
	index := charttest.Must(repo.IndexFS(fstest.MapFS{
		"1.tgz": {Data: charttest.Archive("cache", "1.0.0")},
		"2.tgz": {Data: charttest.Archive("cache", "1.1.0")},
		"3.tgz": {Data: charttest.Archive("cache", "2.0.0-rc.1")},
		"4.tgz": {Data: charttest.Archive("app", "1.0.0", "description: Needs a Cache (c++)")},
		"5.tgz": {Data: charttest.Archive("db", "1.0.0", "keywords: [sql]")},
	}, repo.IndexOptions{}))
	for _, c := range []struct {
		term string
		opts repo.SearchOptions
		want string
	}{
		{"CACHE", repo.SearchOptions{}, "r/cache 1.1.0;r/app 1.0.0;"},
		{"r/cache", repo.SearchOptions{AllVersions: true, Version: ">1.0.0-0"}, "r/cache 2.0.0-rc.1;r/cache 1.1.0;r/cache 1.0.0;"},
		{"(c++", repo.SearchOptions{}, "r/app 1.0.0;"},
		{"^s.l$", repo.SearchOptions{Regexp: true}, "r/db 1.0.0;"},
		{"", repo.SearchOptions{}, "r/app 1.0.0;r/cache 1.1.0;r/db 1.0.0;"},
	} {
		got := ""
		for _, m := range charttest.Must(repo.Search(map[string]*repo.Index{"r": index}, c.term, c.opts)) {
			got += m.Reference + " " + m.Entry.Version + ";"
		}
		if got != c.want {
			t.Errorf("%q: got %s, want %s", c.term, got, c.want)
		}
	}
}

func TestSearchHub(t *testing.T) {
	hub := charttest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/chartsvc/v1/charts/search" {
			fmt.Fprint(w, "<html>")
			return
		}
		fmt.Fprintf(w, `{"data": [{"id": "r/web", "attributes": {"name": "web", "description": %q, "repo": {"url": "u"}},
			"relationships": {"latestChartVersion": {"data": {"version": "1.2.3", "app_version": "4"}}}}]}`, r.URL.Query().Get("q"))
	})
	got := charttest.Must(repo.SearchHub(t.Context(), hub, "a&b #c", remote.Options{}))[0]
	if got.Description != "a&b #c" || got.Version != "1.2.3" || got.AppVersion != "4" || got.Repository.URL != "u" || got.URL != hub+"/charts/r/web" {
		t.Errorf("got %+v", got)
	}
	if _, err := repo.SearchHub(t.Context(), hub+"/site", "", remote.Options{}); !is[*remote.TransferError](err) {
		t.Errorf("a web page: %v", err)
	}
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	const text = "repositories:\n- name: a\n  URL: http://a.test\n  password: 0123\n  insecure_skip_tls_verify: yes\n-\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, text := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
		got := charttest.Must(repo.LoadConfig(charttest.Write(t.TempDir(), "r.yaml", []byte(text)))).Repositories
		if len(got) != 1 || got[0].URL != "http://a.test" || got[0].Access.Password != "0123" || !got[0].Access.InsecureSkipVerify {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestConfigIsBounded(t *testing.T) {
	load := func(text string) error {
		_, err := repo.LoadConfig(charttest.Write(t.TempDir(), "r.yaml", []byte(text)))
		return err
	}
	if err := load(strings.Repeat("#\n", 1<<20)); !is[*remote.TooLargeError](err) {
		t.Errorf("a large file: %v", err)
	}
	if load("a: &a "+strings.Repeat("x", 1<<19)+"\nb: ["+strings.Repeat("*a,", 1000)+"]") == nil {
		t.Error("aliases expanded to 500 MiB")
	}
}

func TestIndexFSWithSeveralArchivesOfAVersion(t *testing.T) {
	usual, other := charttest.Archive("web", "1.0.0"), charttest.Archive("web", "1.0.0", "description: other")
	index := charttest.Must(repo.IndexFS(fstest.MapFS{
		"a.tgz": {Data: other}, "web-1.0.0.tgz": {Data: usual}, "z.tgz": {Data: usual}, "old/web-1.0.0.tgz": {Data: other}, "dir.tgz/x": {},
	}, repo.IndexOptions{}))
	var skipped []string
	for _, s := range index.Skipped {
		skipped = append(skipped, s.Name)
	}
	entries := index.Entries["web"]
	if len(entries) != 1 || entries[0].URLs[0] != "web-1.0.0.tgz" || entries[0].Digest != fmt.Sprintf("%x", sha256.Sum256(usual)) ||
		fmt.Sprint(skipped) != "[dir.tgz a.tgz old/web-1.0.0.tgz]" {
		t.Errorf("indexed %v, skipped %v", entries, index.Skipped)
	}
}

func TestSearchHubIsBounded(t *testing.T) {
	hub := charttest.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data": [`, strings.Repeat("{},", 200_001), "{}]}")
	})
	if _, err := repo.SearchHub(t.Context(), hub, "", remote.Options{}); !strings.Contains(fmt.Sprint(err), "over 200000 charts") {
		t.Error(err)
	}
}

func TestEditConfigLeavesAnotherKindOfFileAlone(t *testing.T) {
	for _, text := range []string{"replicas: 3\n", "apiVersion: v1\nkind: Config\n", "repositories: [{name: a, url: 'https://a.test'}]\nreleases: []\n"} {
		path := charttest.Write(t.TempDir(), "other.yaml", []byte(text))
		err := repo.EditConfig(t.Context(), path, func(*repo.Config) error { return nil })
		if now := string(charttest.Must(os.ReadFile(path))); !errors.Is(err, repo.ErrNotConfig) || now != text {
			t.Errorf("%q became %q, with the error %v", text, now, err)
		}
	}
}
