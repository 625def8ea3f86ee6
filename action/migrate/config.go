package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/repo"
)

// Paths say where Helm 2's settings are, and where they go.
type Paths struct {
	// From is Helm 2's home directory, usually ~/.helm.
	From string
	// RepositoryFile is the repositories.yaml of Helm 3 and 4.
	RepositoryFile string
	// StarterDir and PluginDir receive starters and plugins. If one is empty, those
	// files are not copied.
	StarterDir, PluginDir string
}

func (p Paths) check() error {
	if p.From == "" || p.RepositoryFile == "" {
		return errors.New("migrating settings needs Helm 2's home directory and the new repositories.yaml")
	}
	return nil
}

func (p Paths) oldRepositories() string {
	return filepath.Join(p.From, "repository", "repositories.yaml")
}

// ConfigOptions adjust [CopyConfig].
type ConfigOptions struct {
	DryRun bool
}

// CopyConfig adds Helm 2's repositories, starters and plugins to those of Helm 3
// and 4. Where the name is taken by something different, it leaves both as they
// are. Cached indexes are not copied. If paths.From is not a Helm 2 home, the
// error is [fs.ErrNotExist].
func CopyConfig(ctx context.Context, paths Paths, opts ConfigOptions) ([]Step, error) {
	if err := paths.check(); err != nil {
		return nil, err
	}
	if _, err := os.Stat(paths.oldRepositories()); err != nil {
		return nil, fmt.Errorf("%s is not a Helm 2 home directory: %w", paths.From, err)
	}
	j := &journal{dryRun: opts.DryRun}
	err := copyConfig(ctx, j, paths)
	return j.steps, err
}

func copyConfig(ctx context.Context, j *journal, paths Paths) error {
	return errors.Join(
		copyRepositories(ctx, j, paths),
		copyEntries(j, "starter", filepath.Join(paths.From, "starters"), paths.StarterDir),
		copyEntries(j, "plugin", filepath.Join(paths.From, "plugins"), paths.PluginDir))
}

func copyRepositories(ctx context.Context, j *journal, paths Paths) error {
	old, err := repo.LoadConfig(paths.oldRepositories())
	if err != nil {
		return err
	}
	current, err := repo.LoadConfig(paths.RepositoryFile)
	if err != nil {
		return err
	}
	for _, r := range old.Repositories {
		subject := fmt.Sprintf("repository %q", r.Name)
		existing, absent := current.Get(r.Name)
		switch {
		case r.Name == "local" && strings.HasPrefix(r.URL, "http://127.0.0.1:8879"):
			// Every Helm 2 home has this entry for "helm serve", which is gone.
		case absent == nil && !reflect.DeepEqual(existing, r):
			j.leave(subject, "%s has different settings under that name", paths.RepositoryFile)
		case absent != nil:
			err = errors.Join(err, j.do(Copy, subject, func() error {
				return repo.EditConfig(ctx, paths.RepositoryFile, func(c *repo.Config) error {
					if _, absent := c.Get(r.Name); absent != nil {
						c.Set(r)
					}
					return nil
				})
			}))
		}
	}
	return err
}

// copyEntries copies each file or directory in from whose name is free in to.
func copyEntries(j *journal, what, from, to string) error {
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		subject := fmt.Sprintf("%s %q", what, entry.Name())
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		_, unreadable := os.Stat(source)
		switch _, absent := os.Lstat(target); {
		case strings.HasPrefix(entry.Name(), "."), errors.Is(unreadable, fs.ErrNotExist): // or a link to nothing
		case to == "":
			j.leave(subject, "no directory was given for it")
		case absent != nil:
			err = errors.Join(err, j.do(Copy, subject, func() error { return copyEntry(source, target) }))
		case !contains(target, source):
			j.leave(subject, "%s exists, and differs", target)
		}
	}
	return err
}

// copyEntry makes the copy under another name first, so that an interruption
// leaves no half of it. A source that is a link, as an installed plugin is, gives
// a real copy.
func copyEntry(source, target string) error {
	partial := filepath.Join(filepath.Dir(target), "."+filepath.Base(target)+".partial")
	if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.RemoveAll(partial)); err != nil {
		return err
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.CopyFS(partial, os.DirFS(source))
	} else {
		var data []byte
		if data, err = os.ReadFile(source); err == nil {
			err = os.WriteFile(partial, data, info.Mode().Perm())
		}
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return os.Rename(partial, target)
}

// contains reports whether every regular file of source is the same in target.
func contains(target, source string) bool {
	source, err := filepath.EvalSymlinks(source)
	return err == nil && nil == filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		original, err1 := os.ReadFile(path)
		copied, err2 := os.ReadFile(target + strings.TrimPrefix(path, source))
		if !bytes.Equal(original, copied) {
			return fs.ErrExist
		}
		return errors.Join(err1, err2)
	})
}

// removeHome deletes what Helm 2 itself put in its home, unless it is needed.
func removeHome(j *journal, paths Paths, needed string) (err error) {
	if _, err := os.Stat(paths.oldRepositories()); errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(paths.From); err == nil {
			j.leave(paths.From, "it holds no Helm 2 settings")
		}
		return nil
	}
	if needed == "" {
		if needed, err = homeNeeded(paths); err != nil {
			return err
		}
	}
	if needed != "" {
		j.leave(paths.From, "%s", needed)
		return nil
	}
	// repositories.yaml goes last: it is how a later run knows the directory.
	for _, name := range homeContents {
		path := filepath.Join(paths.From, name)
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if err := j.do(Delete, path, func() error { return os.RemoveAll(path) }); err != nil {
			return err
		}
	}
	if j.dryRun {
		return nil
	}
	// These fail if anything else is there, such as keys or packaged charts.
	_ = os.Remove(filepath.Join(paths.From, "repository", "local"))
	_ = os.Remove(filepath.Join(paths.From, "repository"))
	if os.Remove(paths.From) != nil {
		j.leave(paths.From, "it holds other files too")
	}
	return nil
}

var homeContents = []string{"starters", "plugins", "cache", "repository/cache", "repository/local/index.yaml", "repository/repositories.yaml"}

// homeNeeded returns why the home's contents must stay, or "".
func homeNeeded(paths Paths) (string, error) {
	trial := &journal{dryRun: true}
	if err := copyConfig(context.Background(), trial, paths); err != nil { // a dry run does not wait for anything
		return "", err
	}
	if len(trial.steps) > 0 {
		var subjects []string
		for _, step := range trial.steps {
			subjects = append(subjects, step.Subject)
		}
		return "not copied: " + strings.Join(subjects, ", "), nil
	}
	inUse := []string{paths.RepositoryFile, paths.StarterDir, paths.PluginDir}
	for _, dir := range inUse[1:] {
		entries, _ := os.ReadDir(dir) // may hold links into the home
		for _, entry := range entries {
			inUse = append(inUse, filepath.Join(dir, entry.Name()))
		}
	}
	current, err := repo.LoadConfig(paths.RepositoryFile)
	for _, r := range current.Repositories {
		inUse = append(inUse, r.Access.CAFile, r.Access.CertFile, r.Access.KeyFile)
	}
	for _, path := range inUse {
		if slices.ContainsFunc(homeContents, func(name string) bool { return within(path, filepath.Join(paths.From, name)) }) {
			return "the new settings use " + path, nil
		}
	}
	return "", err
}

// within reports whether path exists and is dir or lies below it, links followed.
func within(path, dir string) bool {
	if path == "" {
		return false
	}
	resolve := func(path string) (string, error) {
		absolute, err := filepath.Abs(path)
		if err != nil {
			return "", err
		}
		return filepath.EvalSymlinks(absolute)
	}
	path, err1 := resolve(path)
	dir, err2 := resolve(dir)
	relative, err3 := filepath.Rel(dir, path)
	return errors.Join(err1, err2, err3) == nil && filepath.IsLocal(relative)
}
