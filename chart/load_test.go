package chart_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

const minimal = "apiVersion: v2\nname: web\nversion: 1.0.0\n"

// mapFS makes a file system from names and contents. A content that starts
// with "-> " makes a symbolic link.
func mapFS(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for pair := range slices.Chunk(pairs, 2) {
		fsys[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
		if target, ok := strings.CutPrefix(pair[1], "-> "); ok {
			fsys[pair[0]] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
	}
	return fsys
}

// tarball is mapFS for a tar archive.
func tarball(pairs ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for pair := range slices.Chunk(pairs, 2) {
		header, data := &tar.Header{Name: pair[0], Size: int64(len(pair[1]))}, pair[1]
		if target, ok := strings.CutPrefix(data, "-> "); ok {
			header, data = &tar.Header{Name: pair[0], Typeflag: tar.TypeSymlink, Linkname: target}, ""
		}
		must(0, w.WriteHeader(header))
		must(w.Write([]byte(data)))
	}
	must(0, w.Close())
	return out.Bytes()
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

func tgz(pairs ...string) string { return string(gzipped(tarball(pairs...))) }

func names(files []chart.File) string {
	var all []string
	for _, f := range files {
		all = append(all, f.Name)
	}
	return strings.Join(all, " ")
}

func isLimit(err error) bool {
	_, ok := errors.AsType[*chart.LimitError](err)
	return ok
}

func TestLoad(t *testing.T) {
	c := must(chart.Load(mapFS(
		"in/web/Chart.yaml", "\ufeffname: web\r\nversion: 1.2\r\nappVersion: 1.10\r\nnew: x\r\ndescription: |\r\n  two\r\n  lines\r\n",
		"in/web/requirements.yaml", "dependencies: [{name: a, version: 1.x}]",
		"in/web/requirements.lock", "digest: sha256:1\ngenerated: 2020-01-02T03:04:05Z",
		"in/web/values.yaml", "k: 1", "in/web/values.schema.json", "{}",
		"in/web/.helmignore", "\ufeff# note\r\n*.md\r\n!README.md\r\n/top.txt\r\ntmp/\r\ndocs/*.png\r\n",
		"in/web/README.md", "\ufeffhello", "in/web/docs/a.md", "", "in/web/docs/a.png", "", "in/web/docs/top.txt", "",
		"in/web/docs/tmp", "", "in/web/top.txt", "", "in/web/tmp/x", "",
		"in/web/templates/a.yaml", "", "in/web/templates/a/_b.tpl", "", "in/web/templates/.swap", "",
		"in/web/charts/packed.tgz", tgz(`any\Chart.yaml`, "name: a\nversion: 1.0.0"), "in/web/charts/packed.tgz.prov", "",
		"in/web/charts/b/Chart.yaml", "name: b\nversion: 1.0.0", "in/web/charts/_off/x", "", "in/web/charts/.keep", "",
	), chart.LoadOptions{}))
	readme, _ := c.File("README.md")
	for _, check := range [][2]string{
		{asJSON(c.Metadata()), `{"name":"web","version":"1.2","description":"two lines ","apiVersion":"v1","appVersion":"1.1","dependencies":[{"name":"a","version":"1.x","repository":""}]}`},
		{asJSON(c.Lock()), `{"generated":"2020-01-02T03:04:05Z","digest":"sha256:1","dependencies":null}`},
		{names(c.Templates()), "templates/a/_b.tpl templates/a.yaml"},
		{names(c.Files()), ".helmignore README.md charts/packed.tgz.prov docs/tmp docs/top.txt requirements.lock requirements.yaml"},
		{asJSON(c.Values()) + string(c.Schema()) + string(readme), `{"k":1}{}hello`},
		{c.Subcharts()[0].Metadata().Name + c.Subcharts()[1].Metadata().Name, "ab"},
	} {
		if check[0] != check[1] {
			t.Errorf("got  %s\nwant %s", check[0], check[1])
		}
	}
}

func TestBadFiles(t *testing.T) {
	for _, c := range [][3]string{
		{"Chart.yaml", "version: 1.0.0", "Chart.yaml: name is required"},
		{"Chart.yaml", "name: ../x\nversion: 1.0.0", "Chart.yaml:1: name"},
		{"Chart.yaml", "name: x\nversion: latest", `Chart.yaml:2: version "latest"`},
		{"Chart.yaml", "name: x\nversion: 1.0.0\napiVersion: v3", `Chart.yaml:3: apiVersion "v3"`},
		{"Chart.yaml", minimal + "type: plugin", "Chart.yaml:4: type"},
		{"Chart.yaml", minimal + "keywords: x", "Chart.yaml:4: keywords must be a list, not a string"},
		{"Chart.yaml", minimal + "dependencies:\n- name: a\n  alias: a/b", "Chart.yaml:6: alias"},
		{"requirements.yaml", "dependencies:\n- name: a\n- name: a", "requirements.yaml:3: more than one"},
		{"values.yaml", "a: 1\nb: c: d", "values.yaml:2: invalid YAML"},
		{".helmignore", "a\n**/b", ".helmignore:2: pattern"},
		{".helmignore", "[", ".helmignore:1: pattern"},
		{".helmignore", strings.Repeat("a\n", 2001), ".helmignore:2001: the number of patterns"},
		{"requirements.yaml", "dependencies:" + strings.Repeat("\n- name: a", 2001), "Chart.yaml: the number of subcharts"},
		{"charts/notes.txt", "", "charts/notes.txt: not a chart"},
		{"charts/a/values.yaml", "", "charts/a: not a chart: Chart.yaml is missing"},
		{"charts/a.tgz", tgz("a/Chart.yaml", minimal, "a/values.yaml", "- x"), "charts/a.tgz/values.yaml:1: values must be a map"},
	} {
		_, err := chart.Load(mapFS("Chart.yaml", minimal, c[0], c[1]), chart.LoadOptions{})
		if _, ok := errors.AsType[*chart.FileError](err); !ok || !strings.HasPrefix(err.Error(), c[2]) {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
	if _, err := chart.LoadPath(t.TempDir(), chart.LoadOptions{}); !errors.Is(err, chart.ErrNotChart) {
		t.Errorf("an empty directory gave %v", err)
	}
}

func TestBadArchives(t *testing.T) {
	good := tgz("web/Chart.yaml", minimal)
	flipped := []byte(good)
	flipped[len(flipped)-6] ^= 1 // in the checksum
	bad := map[string]error{
		"": chart.ErrNotChart, "<html>an error page</html>": chart.ErrNotChart, tgz("web/a", ""): chart.ErrNotChart,
		good[:len(good)/2]: chart.ErrDamagedArchive, good[:len(good)-3]: chart.ErrDamagedArchive, string(flipped): chart.ErrDamagedArchive,
		tgz("web/Chart.yaml", minimal, "web/link", "-> ../outside"): chart.ErrUnsafePath,
		tgz("web/Chart.yaml", minimal, "web/a", "", "web/a/b", ""):  chart.ErrUnsafePath,
		good + "trailing text after the archive":                    nil,
	}
	for _, name := range []string{"web/../../x", `web\..\x`, "/abs/x", "web//abs", "web/c:/x", `c:\x`, "../x", "loose"} {
		bad[tgz("web/Chart.yaml", minimal, name, "")] = chart.ErrUnsafePath
	}
	for archive, want := range bad {
		if _, err := chart.LoadArchive(strings.NewReader(archive), chart.LoadOptions{}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestLoadLimits(t *testing.T) {
	sub := tgz("a/Chart.yaml", minimal, "a/big", strings.Repeat("x", 40<<10), "a/values.yaml", "k: "+strings.Repeat("v", 3000))
	inner := tgz("web/Chart.yaml", minimal, "web/charts/a.tgz", sub, "web/charts/b.tgz", sub)
	archive := tgz("web/Chart.yaml", minimal, "web/charts/inner.tgz", inner)
	c := must(chart.LoadArchive(strings.NewReader(archive), chart.LoadOptions{}))
	dir := t.TempDir()
	must(0, c.WriteDir(dir))
	for _, opts := range []chart.LoadOptions{
		{MaxBytes: 64 << 10}, {MaxFiles: 7}, {MaxDepth: 1}, {MaxCharts: 2},
		{Values: values.Limits{FileBytes: 2000}}, {Values: values.Limits{TreeBytes: 5000}},
	} {
		_, fromArchive := chart.LoadArchive(strings.NewReader(archive), opts)
		_, fromDir := chart.LoadPath(dir, opts)
		_, fromFiles := chart.New(c.AllFiles(), opts)
		if !isLimit(fromArchive) || !isLimit(fromDir) || !isLimit(fromFiles) {
			t.Errorf("%+v: got %v; %v; %v", opts, fromArchive, fromDir, fromFiles)
		}
	}

	var header bytes.Buffer
	must(0, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "web/huge", Size: 1 << 40}))
	if _, err := chart.LoadArchive(bytes.NewReader(gzipped(header.Bytes())), chart.LoadOptions{}); !isLimit(err) {
		t.Errorf("a header that claims a terabyte gave %v", err)
	}
}

func TestSymbolicLinks(t *testing.T) {
	for name, c := range map[string]struct {
		links []string
		want  string // the files, or "" for a refusal
	}{
		"inside":          {[]string{"f", "-> dir/a", "d", "-> dir"}, "d/a dir/a f"},
		"ignored":         {[]string{".helmignore", "out/\ngone", "out", "-> ..", "gone", "-> none"}, ".helmignore dir/a"},
		"outside":         {[]string{"f", "-> ../outside"}, ""},
		"through another": {[]string{"dir/up", "-> ..", "a", "-> dir/up/../outside"}, ""},
		"ignore file":     {[]string{".helmignore", "-> ../outside"}, ""},
		"to itself":       {[]string{"f", "-> f"}, ""},
		"to its parent":   {[]string{"dir/up", "-> .."}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			fsys := mapFS(append([]string{"Chart.yaml", minimal, "dir/a", "x"}, c.links...)...)
			dir := filepath.Join(t.TempDir(), "web")
			if err := os.CopyFS(dir, fsys); err != nil {
				t.Skipf("cannot make symbolic links here: %v", err)
			}
			must(0, os.WriteFile(filepath.Join(dir, "..", "outside"), []byte("secret"), 0o600))
			check := func(got *chart.Chart, err error) {
				t.Helper()
				if c.want == "" && !errors.Is(err, chart.ErrUnsafePath) || names(got.Files()) != c.want {
					t.Errorf("got %q, %v", names(got.Files()), err)
				}
			}
			check(chart.LoadPath(dir, chart.LoadOptions{}))
			check(chart.Load(os.DirFS(dir), chart.LoadOptions{}))
			if name == "outside" {
				c.want = "dir/a f"
				check(chart.LoadPath(dir, chart.LoadOptions{FollowOutsideSymlinks: true}))
			}
		})
	}
}

func TestWritingIsReproducible(t *testing.T) {
	files := append(specs{"": {values: "# kept\n"}, "a": {}, "a/b": {}}.files(),
		chart.File{Name: "charts/second.tgz", Data: []byte(tgz("a/Chart.yaml", "name: a\nversion: 2.0.0"))},
		chart.File{Name: "files/" + strings.Repeat("é", 100), Data: []byte{0, 1}})
	archive := func(c *chart.Chart) []byte {
		var out bytes.Buffer
		must(0, c.WriteArchive(&out))
		return out.Bytes()
	}
	first := must(chart.New(files, chart.LoadOptions{}))
	slices.Reverse(files)
	dir := filepath.Join(t.TempDir(), "new")
	must(0, first.WriteDir(dir))
	for name, c := range map[string]*chart.Chart{
		"reordered": must(chart.New(files, chart.LoadOptions{})),
		"archive":   must(chart.LoadArchive(bytes.NewReader(archive(first)), chart.LoadOptions{})),
		"directory": must(chart.LoadPath(dir, chart.LoadOptions{})),
	} {
		if c.Digest() != first.Digest() || !bytes.Equal(archive(c), archive(first)) || len(c.Subcharts()) != 2 {
			t.Errorf("%s differs: %s", name, names(c.AllFiles()))
		}
	}
	if err := first.WriteDir(dir); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing over files gave %v", err)
	}
}

func TestWithMetadataAndSubcharts(t *testing.T) {
	for _, c := range []*chart.Chart{
		specs{"": {deps: "{name: a}"}, "a": {}}.chart(),
		must(chart.Load(mapFS("Chart.yaml", "name: old\nversion: 1.0.0", "requirements.yaml", "dependencies: [{name: a}]"), chart.LoadOptions{})),
	} {
		before, m := asJSON(c.Metadata()), c.Metadata()
		m.Version, m.Dependencies[0].Name = "2.0.0", "b"
		changed := must(must(c.WithMetadata(m)).WithSubcharts(must(chart.Starter("b"))))
		reloaded := must(chart.New(changed.AllFiles(), chart.LoadOptions{}))
		if asJSON(reloaded.Metadata()) != asJSON(m) || reloaded.Subcharts()[0].Metadata().Name != "b" {
			t.Errorf("saved as %s", asJSON(reloaded.Metadata()))
		}
		if asJSON(c.Metadata()) != before || changed.Digest() == c.Digest() || must(changed.WithSubcharts()).Digest() == changed.Digest() {
			t.Error("the original changed, or a digest did not")
		}
		if _, err := c.WithMetadata(chart.Metadata{Name: "x"}); err == nil {
			t.Error("metadata without a version was accepted")
		}
	}
}

func TestCheckKubeVersion(t *testing.T) {
	c := must(chart.Load(mapFS("Chart.yaml", minimal+`kubeVersion: ">=1.28.0 <1.31.0"`), chart.LoadOptions{}))
	for version, ok := range map[string]bool{"v1.28.0": true, "1.30": true, "v1.30.1-gke.1": true, "v1.29.2+k3s1": true, "v1.31.0-eks-1": false, "v1.27.9": false} {
		err := c.CheckKubeVersion(version)
		if _, refused := errors.AsType[*chart.KubeVersionError](err); refused == ok {
			t.Errorf("%s: %v", version, err)
		}
	}
}

func TestNilAndZeroArguments(t *testing.T) {
	second := func(_ any, err error) error { return err }
	errs := []error{
		second(chart.Load(nil, chart.LoadOptions{})), second(chart.LoadArchive(nil, chart.LoadOptions{})),
		second(chart.LoadPath("", chart.LoadOptions{})), second(chart.New(nil, chart.LoadOptions{})), second(chart.Starter("")),
		must(chart.Starter("a")).WriteArchive(nil), second(must(chart.Starter("a")).WithSubcharts(nil)),
		new(chart.Resolved).Validate(t.Context(), chart.SchemaOptions{}),
	}
	for _, c := range []*chart.Chart{nil, {}} {
		errs = append(errs, second(c.Resolve(values.Values{})), second(c.WithMetadata(c.Metadata())), c.WriteDir(t.TempDir()))
		if c.Lock() != nil || c.Digest() != "" || len(c.Files())+len(c.Templates())+len(c.Schema())+len(c.Subcharts()) > 0 {
			t.Error("an empty chart has content")
		}
	}
	for i, err := range errs {
		if err == nil {
			t.Errorf("call %d gave no error", i)
		}
	}
}

func TestCorpusSurvivesRepacking(t *testing.T) {
	t.Parallel()
	for name, data := range corpus(t) {
		c := must(chart.LoadArchive(bytes.NewReader(data), chart.LoadOptions{}))
		if _, err := c.Resolve(values.Values{}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if must(chart.New(c.AllFiles(), chart.LoadOptions{})).Digest() != c.Digest() {
			t.Errorf("%s changed", name)
		}
	}
}

// FuzzLoad holds that whatever loads can be resolved or refused, and saved
// without change.
func FuzzLoad(f *testing.F) {
	f.Add(minimal+"dependencies: [{name: web, version: '*', alias: x, condition: x.up, import-values: [e]}]",
		"{x: {up: true}, exports: {e: {k: null}}, global: {a: {b: {c: 1}}}}", "*.md\n!a\n/b/", "templates/a.yaml")
	f.Add("name: a\nversion: 1", "global: 1", "[", "charts/b.tgz")
	f.Fuzz(func(t *testing.T, metadata, defaults, ignore, name string) {
		if !fs.ValidPath(name) || name == "." {
			t.Skip()
		}
		c, err := chart.Load(mapFS(name, "x", "Chart.yaml", metadata, "values.yaml", defaults, ".helmignore", "#\n"+ignore,
			"charts/web/Chart.yaml", minimal, "charts/web/values.yaml", defaults), chart.LoadOptions{})
		if err != nil {
			return
		}
		if r, err := c.Resolve(c.Values()); err == nil && slices.ContainsFunc(r.Subcharts, func(s *chart.Resolved) bool { return s.Values == nil }) {
			t.Fatal("a subchart has no values")
		}
		if again, err := chart.New(c.AllFiles(), chart.LoadOptions{}); err != nil || again.Digest() != c.Digest() {
			t.Fatalf("changed by saving: %v", err)
		}
	})
}
