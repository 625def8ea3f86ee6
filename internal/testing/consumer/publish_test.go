package consumer

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type file struct {
	name string
	data []byte
}

// workingTree returns the project's files, committed or not.
func workingTree(t *testing.T) []file {
	var files []file
	tree := os.DirFS(root)
	check(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		ignored := name == ".git" || name == "bin" || path.Ext(name) == ".test" || path.Ext(name) == ".prof"
		switch {
		case err != nil:
			return err
		case ignored && entry.IsDir():
			return fs.SkipDir
		case ignored || !entry.Type().IsRegular():
			return nil
		}
		data, err := fs.ReadFile(tree, name)
		files = append(files, file{name, data})
		return err
	}))
	return files
}

func write(t *testing.T, name string, data []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(name), 0o750))
	check(t, os.WriteFile(name, data, 0o600))
}

func fileURL(dir string) string {
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(dir)}).String()
}

// publishZip returns a directory that is a module proxy with the one version.
func publishZip(t *testing.T, version string, files []file) string {
	proxy := t.TempDir()
	versions := filepath.Join(proxy, module, "@v")
	var nested []string // other modules, which a zip must leave out
	for _, f := range files {
		if dir, name := path.Split(f.name); name == "go.mod" && dir != "" {
			nested = append(nested, dir)
		} else if name == "go.mod" {
			write(t, filepath.Join(versions, version+".mod"), f.data)
		}
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, f := range files {
		if !slices.ContainsFunc(nested, func(dir string) bool { return strings.HasPrefix(f.name, dir) }) {
			w, err := archive.Create(module + "@" + version + "/" + f.name)
			check(t, err)
			_, err = w.Write(f.data)
			check(t, err)
		}
	}
	check(t, archive.Close())
	write(t, filepath.Join(versions, version+".zip"), packed.Bytes())
	write(t, filepath.Join(versions, version+".info"), fmt.Appendf(nil, `{"Version": %q}`, version))
	write(t, filepath.Join(versions, "list"), []byte(version+"\n"))
	return proxy
}

// publishGit tags the files in a new repository, and has the go command fetch
// the module from there. It fetches into a cache of its own, whose downloads
// serve as a proxy: in the user's, the clone would take the real one's place.
func publishGit(t *testing.T, version string, files []file) string {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git is not installed")
	}
	repository, cache, config := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "gitconfig")
	for _, f := range files {
		write(t, filepath.Join(repository, f.name), f.data)
	}
	write(t, config, fmt.Appendf(nil, "[user]\nname = test\nemail = test@example.test\n[url %q]\ninsteadOf = https://%s\n", fileURL(repository), module))
	env := []string{
		"GIT_CONFIG_GLOBAL=" + config, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"GOMODCACHE=" + cache, "GOPROXY=direct", "GOSUMDB=off", "GOWORK=off", "GOFLAGS=-modcacherw",
	}
	for _, args := range [][]string{{"init"}, {"add", "--force", "."}, {"commit", "--message=Publish"}, {"tag", version}} {
		run(t, repository, env, "git", args...)
	}
	expect(t, run(t, t.TempDir(), env, "go", "mod", "download", "-json", module+"@"+version), `"VCS": "git"`)
	return filepath.Join(cache, "cache", "download")
}

// forget removes every trace of the version from a module cache.
func forget(t *testing.T, cache, version string) {
	versions := filepath.Join(cache, "cache", "download", module, "@v")
	check(t, os.RemoveAll(filepath.Join(cache, module+"@"+version)))
	entries, _ := os.ReadDir(versions) // absent if the test failed early
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), version+".") {
			check(t, os.RemoveAll(filepath.Join(versions, entry.Name())))
		}
	}
	list := filepath.Join(versions, "list")
	if text, err := os.ReadFile(list); err == nil {
		if others := bytes.ReplaceAll(text, []byte(version+"\n"), nil); len(others) > 0 {
			write(t, list, others)
		} else {
			check(t, os.RemoveAll(list))
		}
	}
	for _, dir := range []string{versions, filepath.Dir(versions), filepath.Dir(filepath.Dir(versions)), filepath.Join(cache, path.Dir(module))} {
		_ = os.Remove(dir) // stays if it holds other versions
	}
}
