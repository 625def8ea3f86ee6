package deps_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/deps"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

// declare writes a chart with these dependencies to parent/name.
func declare(parent, name string, dependencies ...string) string {
	for _, f := range charttest.Files(name, "1.0.0", "dependencies: ["+strings.Join(dependencies, ", ")+"]") {
		charttest.Write(parent, name+"/"+f.Name, f.Data)
	}
	return filepath.Join(parent, name)
}

func on(repository, name, version string, more ...string) string {
	return fmt.Sprintf("{name: %s, version: %q, repository: %q, %s}", name, version, repository, strings.Join(more, ", "))
}

func snapshot(dir string) map[string]string {
	files := map[string]string{}
	charttest.Check(fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(data)
		return err
	}))
	return files
}

func expectCharts(t *testing.T, dir, want string) {
	t.Helper()
	var names []string
	for _, entry := range charttest.Must(os.ReadDir(filepath.Join(dir, "charts"))) {
		names = append(names, entry.Name())
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("charts/ holds %s, want %s", got, want)
	}
}

func TestTakesTurnsWithHelm(t *testing.T) {
	for _, helm := range []string{"helm3", "helm4"} {
		t.Run(helm, func(t *testing.T) {
			t.Parallel()
			server, root := charttest.NewRepository(t, ""), t.TempDir()
			registry := charttest.Registry(t, charttest.NewRegistry().ServeHTTP)
			charttest.Must(oci.Push(t.Context(), registry, charttest.Archive("queue", "1.0.0+a"), oci.PushOptions{Options: oci.Options{PlainHTTP: true}}))
			server.Publish("db", "v1.1.0")
			declare(root, "local")
			dir := declare(root, "shop",
				on("@mine", "db", ">=1.0.0 <2.0.0", "alias: first", "condition: first.on", "tags: [a]", "import-values: [x, {parent: p, child: c}]"),
				on(server.URL, "db", "^1", "alias: second", "enabled: true"), on(registry, "queue", "1.x"), on("file://../local", "local", "^1"), on("", "vendored", "^1"))
			declare(filepath.Join(dir, "charts"), "vendored")
			config := filepath.Join(root, "repositories.yaml")
			run := func(args ...string) {
				charttest.Helm(t, helm, append(args, "--repository-config", config, "--repository-cache", root)...)
			}
			run("repo", "add", "mine", server.URL+"/")
			opts := deps.Options{PlainHTTP: true, Client: fetch.New(fetch.Options{RepositoryFile: config, IndexDir: root})}

			charttest.Must(deps.Update(t.Context(), dir, opts))
			server.Publish("db", "1.2.0")
			charttest.Check(os.Remove(filepath.Join(dir, "charts", "db-v1.1.0.tgz")))
			run("dependency", "build", dir, "--plain-http")
			expectCharts(t, dir, "db-v1.1.0.tgz local-1.0.0.tgz queue-1.0.0+a.tgz vendored")

			run("dependency", "update", dir, "--plain-http")
			server.Publish("db", "1.3.0")
			charttest.Check(os.Remove(filepath.Join(dir, "charts", "db-1.2.0.tgz")))
			charttest.Must(deps.Build(t.Context(), dir, opts))
			expectCharts(t, dir, "db-1.2.0.tgz local-1.0.0.tgz queue-1.0.0+a.tgz vendored")
		})
	}
}

func TestUpdateRemovesOnlyWhatItBrought(t *testing.T) {
	server, root := charttest.NewRepository(t, ""), t.TempDir()
	server.Publish("db", "1.0.0")
	server.Publish("queue", "1.0.0")
	dir := declare(root, "shop", on(server.URL, "db", "^1"), on(server.URL, "queue", "^1"))
	charttest.Write(dir, "charts/own.tgz", charttest.Archive("own", "1.0.0"))
	charttest.Write(dir, "charts/db-1.0.0.tgz", []byte("damaged"))
	charttest.Write(dir, "Chart.lock", []byte("<<<<<<< HEAD\n: [\n"))
	var warnings []string
	opts := deps.Options{OnWarning: func(w string) { warnings = append(warnings, w) }}
	charttest.Must(deps.Update(t.Context(), dir, opts))
	if server.Requests()["index.yaml"] != 1 || len(warnings) != 1 || !strings.Contains(warnings[0], "own.tgz") {
		t.Errorf("requests %v, warnings %q", server.Requests(), warnings)
	}
	before := snapshot(dir)
	if charttest.Must(deps.Update(t.Context(), dir, opts)); !maps.Equal(before, snapshot(dir)) {
		t.Error("an update with nothing new changed a file")
	}

	server.Publish("db", "2.0.0")
	declare(root, "shop", on(server.URL, "db", "^2"), on(server.URL, "cache", "^1"))
	if got := fmt.Sprint(states(dir)); got != "[db wrong version cache missing own undeclared queue undeclared]" {
		t.Error(got)
	}
	declare(root, "shop", on(server.URL, "db", "^2"))
	if _, err := deps.Build(t.Context(), dir, opts); !errors.Is(err, deps.ErrStaleLock) {
		t.Errorf("stale lock: %v", err)
	}
	charttest.Must(deps.Update(t.Context(), dir, opts))
	expectCharts(t, dir, "db-2.0.0.tgz own.tgz")

	declare(root, "shop")
	charttest.Must(deps.Update(t.Context(), dir, opts))
	expectCharts(t, dir, "own.tgz")
	if _, locked := snapshot(dir)["Chart.lock"]; locked {
		t.Error("the lock file outlived the last dependency")
	}
}

func states(dir string) (list []string) {
	for _, s := range charttest.Must(deps.List(dir, chart.LoadOptions{})) {
		list = append(list, s.Dependency.Name, string(s.State))
	}
	return list
}

func TestFailedUpdateChangesNothing(t *testing.T) {
	server, other, root := charttest.NewRepository(t, ""), charttest.NewRepository(t, ""), t.TempDir()
	server.Publish("db", "1.0.0")
	dir := declare(root, "shop", on(server.URL, "db", "^1"))
	charttest.Must(deps.Update(t.Context(), dir, deps.Options{}))
	newer := server.Publish("db", "1.1.0")
	other.Publish("db", "1.1.0", "description: another")
	server.List("swapped", "1.0.0", "db-1.1.0.tgz", nil)
	server.List("misnamed", "1.0.0", "db-1.1.0.tgz", newer)
	server.Publish("blocked", "1.0.0")
	charttest.Write(dir, "charts/blocked-1.0.0.tgz/in-the-way", nil)
	declare(root, "ring", on("file://../ring", "ring", ""))
	for second, want := range map[string]any{
		on(server.URL, "swapped", ""):       new(*remote.DigestError),
		on(server.URL, "absent", ""):        new(*remote.ChartNotFoundError),
		on(server.URL, "misnamed", ""):      new(*deps.Error),
		on(server.URL, "blocked", ""):       new(*os.LinkError), // fails after db has been moved in
		on(other.URL, "db", "", "alias: b"): new(*deps.Error),
		on("@absent", "db", "", "alias: b"): new(*repo.UnknownRepositoryError),
		on("", "vendored", ""):              new(*deps.Error),
		on("file://../ring", "ring", ""):    new(*deps.Error),
		on("file://../ring", "ring", "^2"):  new(*remote.VersionNotFoundError),
	} {
		declare(root, "shop", on(server.URL, "db", "^1"), second)
		before := snapshot(dir)
		if _, err := deps.Update(t.Context(), dir, deps.Options{}); !errors.As(err, want) || !maps.Equal(before, snapshot(dir)) {
			t.Errorf("%s gave %v, and left %q", second, err, slices.Sorted(maps.Keys(snapshot(dir))))
		}
	}
}

func TestCredentialsAreForOneServer(t *testing.T) {
	private, public, root := charttest.NewRepository(t, "pw"), charttest.NewRepository(t, ""), t.TempDir()
	private.Publish("db", "1.0.0")
	opts := deps.Options{Access: remote.Access{Username: "me", Password: "pw"}}
	charttest.Must(deps.Update(t.Context(), declare(root, "shop", on(private.URL, "db", "")), opts))
	_, err := deps.Update(t.Context(), declare(root, "shop", on(private.URL, "db", ""), on(public.URL, "queue", "")), opts)
	if !errors.Is(err, deps.ErrSeveralServers) || len(public.Requests()) > 0 {
		t.Errorf("got %v after %v", err, public.Requests())
	}
}

func TestVersion1Charts(t *testing.T) {
	server, dir := charttest.NewRepository(t, ""), t.TempDir()
	server.Publish("db", "1.0.0")
	server.Publish("db", "1.1.0")
	charttest.Write(dir, "Chart.yaml", []byte("name: shop\nversion: 1.0.0\n"))
	charttest.Write(dir, "requirements.yaml", []byte("dependencies: ["+on(server.URL, "db", "^1")+"]"))
	helm2 := sha256.Sum256(fmt.Appendf(nil, `{"dependencies":[{"name":"db","version":"^1","repository":%q}]}`, server.URL))
	charttest.Write(dir, "requirements.lock", fmt.Appendf(nil, "dependencies: [%s]\ndigest: sha256:%x\n", on(server.URL, "db", "1.0.0"), helm2))
	charttest.Must(deps.Build(t.Context(), dir, deps.Options{}))
	expectCharts(t, dir, "db-1.0.0.tgz")
	charttest.Must(deps.Update(t.Context(), dir, deps.Options{}))
	if files := snapshot(dir); !strings.Contains(files["requirements.lock"], "1.1.0") || files["Chart.lock"] != "" {
		t.Errorf("files: %q", slices.Sorted(maps.Keys(files)))
	}
}

func tree(c *chart.Chart) string {
	var subs []string
	for _, sub := range c.Subcharts() {
		subs = append(subs, tree(sub))
	}
	slices.Sort(subs)
	return fmt.Sprint(c.Metadata().Name, "-", c.Metadata().Version, subs)
}

func TestResolveInMemory(t *testing.T) {
	server, root := charttest.NewRepository(t, ""), t.TempDir()
	server.Publish("db", "1.0.0")
	declare(root, "local", on(server.URL, "db", "^1"))
	dir := declare(root, "shop", on(server.URL, "db", "^1"), on(server.URL, "db", "^1", "alias: b"), on("file://../local", "local", ""))
	charttest.Must(deps.Update(t.Context(), dir, deps.Options{}))
	charttest.Check(os.RemoveAll(filepath.Join(dir, "charts")))
	charttest.Write(dir, "charts/db-0.9.0.tgz", charttest.Archive("db", "0.9.0"))
	server.Publish("db", "1.1.0")

	c, before := charttest.Must(chart.LoadPath(dir, chart.LoadOptions{})), snapshot(root)
	if _, err := deps.Resolve(t.Context(), c, deps.Options{}); !errors.As(err, new(*deps.Error)) {
		t.Errorf("file:// without a directory: %v", err)
	}
	complete := charttest.Must(deps.Resolve(t.Context(), c, deps.Options{Dir: dir}))
	if got := tree(complete); got != "shop-1.0.0[db-1.0.0[] local-1.0.0[db-1.1.0[]]]" || !maps.Equal(before, snapshot(root)) {
		t.Errorf("got %s, or a file changed", got)
	}
	requests := server.Requests()
	if again := charttest.Must(deps.Resolve(t.Context(), complete, deps.Options{})); again != complete || !maps.Equal(requests, server.Requests()) {
		t.Error("a complete chart was fetched again")
	}
}

func TestUpdateWarnsOfAnUnpackedTwin(t *testing.T) {
	root := t.TempDir()
	declare(root, "db")
	dir := declare(root, "shop", on("file://../db", "db", "^1"))
	declare(filepath.Join(dir, "charts"), "db")
	var warnings []string
	charttest.Must(deps.Update(t.Context(), dir, deps.Options{OnWarning: func(w string) { warnings = append(warnings, w) }}))
	expectCharts(t, dir, "db db-1.0.0.tgz")
	if len(warnings) != 1 || !strings.Contains(warnings[0], "charts/db also holds") {
		t.Errorf("warnings %q", warnings)
	}
}

func TestUpdateKeepsTheArchiveThatItReads(t *testing.T) {
	archive := charttest.NewRepository(t, "").Publish("db", "1.0.0")
	dir := declare(t.TempDir(), "shop", on("file://charts/db-patched.tgz", "db", "^1"))
	charttest.Write(dir, "charts/db-patched.tgz", archive)
	for range 2 {
		if result, err := deps.Update(t.Context(), dir, deps.Options{}); err != nil || len(result.Removed) > 0 {
			t.Fatalf("got %+v, %v", result, err)
		}
	}
}

func TestUpdateWithChartsOnAnotherFileSystem(t *testing.T) {
	elsewhere, err := os.MkdirTemp("/dev/shm", "charts-")
	if err != nil {
		t.Skip("no second file system:", err)
	}
	defer os.RemoveAll(elsewhere)
	root := t.TempDir()
	declare(root, "db")
	dir := declare(root, "shop", on("file://../db", "db", ""))
	if err := os.Symlink(elsewhere, filepath.Join(dir, "charts")); err != nil {
		t.Fatal(err)
	}
	if _, err := deps.Update(t.Context(), dir, deps.Options{}); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int{elsewhere: 1, dir: 4} { // the archive; Chart.lock, Chart.yaml, charts and templates
		if entries, err := os.ReadDir(path); err != nil || len(entries) != want {
			t.Errorf("%s holds %v, want %d entries: %v", path, entries, want, err)
		}
	}
}

func TestLockFileHoldsNoCredentials(t *testing.T) {
	server := charttest.NewRepository(t, "hunter2")
	server.Publish("db", "1.0.0")
	url := strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "?sig=hunter2"
	opts := deps.Options{Client: fetch.New(fetch.Options{Repositories: []repo.Repository{{Name: "private", URL: url}}})}
	dir := declare(t.TempDir(), "shop", on("@private", "db", "^1"))
	charttest.Must(deps.Update(t.Context(), dir, opts))
	if lock := snapshot(dir)["Chart.lock"]; strings.Contains(lock, "hunter2") || !strings.Contains(lock, server.URL) {
		t.Errorf("the lock file holds:\n%s", lock)
	}
	server.Publish("db", "1.1.0")
	charttest.Check(os.RemoveAll(filepath.Join(dir, "charts")))
	charttest.Must(deps.Build(t.Context(), dir, opts))
	expectCharts(t, dir, "db-1.0.0.tgz")
}

func TestStaleLockOfALocalDependency(t *testing.T) {
	server, root := charttest.NewRepository(t, ""), t.TempDir()
	server.Publish("db", "1.0.0")
	server.Publish("cache", "1.0.0")
	child := declare(root, "child", on(server.URL, "db", "^1"), on(server.URL, "cache", "^1"))
	charttest.Must(deps.Update(t.Context(), child, deps.Options{}))
	charttest.Check(os.RemoveAll(filepath.Join(child, "charts")))
	server.Publish("db", "1.1.0")
	server.Publish("cache", "2.0.0")
	declare(root, "child", on(server.URL, "db", "^1"), on(server.URL, "cache", "^2"))

	dir, before := declare(root, "shop", on("file://../child", "child", "")), snapshot(child)
	var warnings []string
	charttest.Must(deps.Update(t.Context(), dir, deps.Options{OnWarning: func(w string) { warnings = append(warnings, w) }}))
	got := tree(charttest.Must(chart.LoadPath(dir, chart.LoadOptions{})))
	if got != "shop-1.0.0[child-1.0.0[cache-2.0.0[] db-1.0.0[]]]" || len(warnings) != 1 || !maps.Equal(before, snapshot(child)) {
		t.Errorf("got %s with the warnings %q, or the child changed", got, warnings)
	}
}

func TestLocalDependenciesAreBounded(t *testing.T) {
	root := t.TempDir()
	dir := declare(root, "c0")
	for i := range 40 { // each level doubles the work
		name := fmt.Sprint("c", i)
		dir = declare(root, fmt.Sprint("c", i+1), on("file://../"+name, name, ""), on("file://../"+name, name, "", "alias: b"))
	}
	if _, err := deps.Update(t.Context(), dir, deps.Options{Load: chart.LoadOptions{MaxCharts: 100}}); !errors.Is(err, deps.ErrTooMany) {
		t.Error(err)
	}
}
