package deps

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
)

// State is the state of a dependency in charts/.
type State string

// The states of a [Status].
const (
	Present      State = "ok"
	Unpacked     State = "unpacked" // present as a directory
	Missing      State = "missing"
	WrongVersion State = "wrong version"
	// Undeclared charts are under charts/ without being a dependency, and are
	// always rendered.
	Undeclared State = "undeclared"
	Damaged    State = "damaged"
)

// Status is a line of [List].
type Status struct {
	// Dependency is as declared. For an undeclared chart it has that chart's
	// name and version, and for a damaged file the file's name.
	Dependency chart.Dependency
	State      State
}

// List compares the declared dependencies of the chart at path, a directory or
// an archive, with its charts/. What is there besides them comes last.
func List(path string, opts chart.LoadOptions) ([]Status, error) {
	d := &directory{}
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		if d, err = openDirectory(path, opts); err != nil {
			return nil, err
		}
	} else {
		c, err := chart.LoadPath(path, opts)
		if err != nil {
			return nil, err
		}
		d.metadata = c.Metadata()
		for _, sub := range c.Subcharts() {
			d.held = append(d.held, held{metadata: sub.Metadata()})
		}
	}
	var list []Status
	for _, dependency := range d.metadata.Dependencies {
		list = append(list, d.status(dependency))
	}
	for _, h := range d.held {
		if h.damaged {
			list = append(list, Status{chart.Dependency{Name: h.file}, Damaged})
		} else if !named(d.metadata.Dependencies, h.metadata.Name) {
			list = append(list, Status{chart.Dependency{Name: h.metadata.Name, Version: h.metadata.Version}, Undeclared})
		}
	}
	return list, nil
}

// directory is as much of a chart on disk as concerns its dependencies. It is
// not loaded as a whole, since a damaged archive must not block its repair.
type directory struct {
	path     string
	metadata chart.Metadata
	lock     *chart.Lock
	held     []held
}

// held is an entry of charts/.
type held struct {
	file              string
	metadata          chart.Metadata
	unpacked, damaged bool
}

func openDirectory(path string, opts chart.LoadOptions) (*directory, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory: unpack the chart first", path)
	}
	c, err := describe(path, opts, "requirements.yaml")
	if err != nil {
		return nil, err
	}
	d := &directory{path: path, metadata: c.Metadata()}
	if locked, err := describe(path, opts, "requirements.lock", "Chart.lock"); err == nil {
		d.lock = locked.Lock()
	} else {
		d.lock = &chart.Lock{} // as after a merge conflict: stale, and an update repairs it
	}
	entries, err := os.ReadDir(filepath.Join(path, "charts"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		name, file := entry.Name(), filepath.Join(path, "charts", entry.Name())
		info, err := os.Stat(file)
		h := held{file: name, unpacked: err == nil && info.IsDir()}
		switch {
		case name[0] == '_' || name[0] == '.':
			continue
		case h.unpacked:
			c, err = describe(file, opts)
		case strings.HasSuffix(name, ".tgz"):
			c, err = chart.LoadPath(file, opts)
		default:
			continue
		}
		if h.damaged = err != nil; !h.damaged {
			h.metadata = c.Metadata()
		}
		d.held = append(d.held, h)
	}
	return d, nil
}

// describe makes a chart of a directory's Chart.yaml and the other files named.
func describe(dir string, opts chart.LoadOptions, others ...string) (*chart.Chart, error) {
	var files []chart.File
	for _, name := range append([]string{"Chart.yaml"}, others...) {
		data, err := transfer.ReadFile(filepath.Join(dir, name), transfer.MaxSmallBytes)
		if err == nil {
			files = append(files, chart.File{Name: name, Data: data})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	c, err := chart.New(files, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return c, nil
}

func (d *directory) status(dependency chart.Dependency) Status {
	status := Status{dependency, Missing}
	for _, h := range d.held {
		switch {
		case satisfies(h.metadata, dependency) && h.unpacked:
			return Status{dependency, Unpacked}
		case satisfies(h.metadata, dependency):
			return Status{dependency, Present}
		case h.metadata.Name == dependency.Name:
			status.State = WrongVersion
		}
	}
	return status
}

// outdated reports whether an entry of charts/ was put there by an earlier
// update. Anything else may be the user's only copy.
func (d *directory) outdated(h held) bool {
	managed := slices.Clone(d.metadata.Dependencies)
	if slices.ContainsFunc(managed, func(dep chart.Dependency) bool { return dep.Repository == "" && satisfies(h.metadata, dep) }) {
		return false
	}
	if d.lock != nil {
		managed = append(managed, d.lock.Dependencies...)
	}
	return !h.unpacked && !d.isSource(h) && slices.ContainsFunc(managed, func(dep chart.Dependency) bool {
		return dep.Repository != "" && dep.Name == h.metadata.Name
	})
}

// isSource reports whether a file:// dependency is read from this entry of charts/.
func (d *directory) isSource(h held) bool {
	entry, err := os.Stat(filepath.Join(d.path, "charts", h.file))
	return err == nil && slices.ContainsFunc(d.metadata.Dependencies, func(dep chart.Dependency) bool {
		path, isLocal := strings.CutPrefix(dep.Repository, "file://")
		if !isLocal {
			return false
		}
		source, err := os.Stat(localPath(d.path, path))
		return err == nil && os.SameFile(entry, source)
	})
}

// replace makes charts/ and the lock file what they should be.
func (d *directory) replace(supplies []supply, lock *chart.Lock, opts Options) (*Result, error) {
	distinct, err := byFile(supplies)
	if err != nil {
		return nil, err
	}
	result := &Result{Lock: lock}
	var changes []change
	for _, s := range distinct {
		archive, err := s.bytes()
		if err != nil {
			return nil, err
		}
		result.Saved = append(result.Saved, s.fileName())
		changes = append(changes, change{filepath.Join(d.path, "charts", s.fileName()), archive})
	}
	for _, h := range d.held {
		switch {
		case slices.Contains(result.Saved, h.file):
		case d.outdated(h):
			result.Removed = append(result.Removed, h.file)
			changes = append(changes, change{path: filepath.Join(d.path, "charts", h.file)})
		case h.damaged:
			opts.warnf("charts/%s is not a valid chart", h.file)
		case (h.unpacked || d.isSource(h)) && slices.ContainsFunc(distinct, func(s supply) bool { return s.chart.Metadata().Name == h.metadata.Name }):
			opts.warnf("charts/%s also holds the chart %s; it stays, and may be rendered in place of the archive", h.file, h.metadata.Name)
		case !h.unpacked && !named(d.metadata.Dependencies, h.metadata.Name):
			opts.warnf("charts/%s is not a declared dependency; it stays, and will be rendered", h.file)
		}
	}
	lockFile := change{path: filepath.Join(d.path, "Chart.lock")}
	if _, err := os.Lstat(lockFile.path); err != nil && d.metadata.APIVersion != chart.APIVersionV2 {
		lockFile.path = filepath.Join(d.path, "requirements.lock")
	}
	switch {
	case lock == nil:
		changes = append(changes, lockFile)
	case d.lock != nil && d.lock.Digest == lock.Digest && samePins(d.lock, lock):
		result.Lock = d.lock // its time stays, so version control sees no change
	default:
		if lockFile.data, err = yaml.Marshal(lock); err != nil {
			return nil, err
		}
		changes = append(changes, lockFile)
	}
	if err := commit(d.path, changes); err != nil {
		return nil, err
	}
	return result, nil
}

func samePins(a, b *chart.Lock) bool {
	return slices.EqualFunc(a.Dependencies, b.Dependencies, func(x, y chart.Dependency) bool {
		return x.Name == y.Name && x.Version == y.Version && x.Repository == y.Repository
	})
}
