package chart

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxHops bounds the links in one path, and the links on the way down to a file.
const maxHops = 32

var (
	errLinkLoop    = fmt.Errorf("%w: symbolic links form a loop", ErrUnsafePath)
	errLinkOutside = fmt.Errorf("%w: a symbolic link leads out of the chart, and following such links was not allowed", ErrUnsafePath)
	errIrregular   = fmt.Errorf("%w: not a regular file", ErrUnsafePath)
)

// LoadPath loads a chart from a directory or an archive on disk.
func LoadPath(name string, opts LoadOptions) (*Chart, error) {
	c, err := loadPath(name, opts)
	if err != nil {
		return nil, fmt.Errorf("load chart %s: %w", name, err)
	}
	return c, nil
}

func loadPath(name string, opts LoadOptions) (*Chart, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return LoadArchive(file, opts)
	}
	root, err := filepath.Abs(name)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, err
	}
	return loadDir(os.DirFS(root), opts, func(link string) error { return checkLinkOnDisk(root, link) })
}

// Load loads a chart from the root of fsys or, as suits an embed.FS, from the
// only directory in it, however deep. Embed with the all: prefix, or files
// such as _helpers.tpl are left out.
func Load(fsys fs.FS, opts LoadOptions) (*Chart, error) {
	if fsys == nil {
		return nil, errors.New("load chart: the file system is nil")
	}
	dir := "."
	for {
		entries, err := fs.ReadDir(fsys, dir)
		if err != nil {
			return nil, err
		}
		if len(entries) != 1 || !entries[0].IsDir() {
			break
		}
		dir = path.Join(dir, entries[0].Name())
	}
	fsys, err := fs.Sub(fsys, dir)
	if err != nil {
		return nil, err
	}
	return loadDir(fsys, opts, func(link string) error { return checkLink(fsys, link) })
}

// walker reads a chart's directory.
type walker struct {
	*loader
	fsys      fs.FS
	checkLink func(name string) error // refuses a link that leaves the chart
	ignore    ignoreRules
	found     []File
}

func loadDir(fsys fs.FS, opts LoadOptions, checkLink func(string) error) (*Chart, error) {
	w := &walker{loader: newLoader(opts), fsys: fsys, checkLink: checkLink}
	if opts.FollowOutsideSymlinks {
		w.checkLink = func(string) error { return nil }
	}
	if _, err := fs.Lstat(fsys, metadataFile); errors.Is(err, fs.ErrNotExist) {
		return nil, errNoMetadata
	}
	if info, err := fs.Lstat(fsys, ignoreFile); err == nil {
		if err := w.visit(ignoreFile, fs.FileInfoToDirEntry(info), nil); err != nil {
			return nil, err
		}
	}
	if len(w.found) == 1 {
		var err error
		if w.ignore, err = parseIgnore(w.found[0].Data); err != nil {
			return nil, err
		}
	}
	w.found = nil
	w.files.used.Store(0)
	w.bytes.used.Store(0)
	if err := w.walk(".", nil); err != nil {
		return nil, err
	}
	return w.root(w.found)
}

// walk reads dir, which was reached through the linked directories in via.
func (w *walker) walk(dir string, via []fs.FileInfo) error {
	entries, err := fs.ReadDir(w.fsys, dir)
	if err != nil {
		return &FileError{File: dir, Err: err}
	}
	for _, entry := range entries {
		if err := w.visit(path.Join(dir, entry.Name()), entry, via); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) visit(name string, entry fs.DirEntry, via []fs.FileInfo) error {
	mode := entry.Type()
	var err error
	if mode&fs.ModeSymlink != 0 {
		var target fs.FileInfo
		if target, err = w.follow(name, via); target != nil {
			mode, via = target.Mode(), append(slices.Clip(via), target)
		}
	}
	if w.ignore.match(name, mode.IsDir()) {
		return nil
	}
	if err == nil {
		err = w.files.take(1)
	}
	switch {
	case err != nil:
	case mode.IsDir():
		return w.walk(name, via)
	case mode.IsRegular():
		err = w.read(name)
	default:
		err = errIrregular
	}
	if err != nil {
		return &FileError{File: name, Err: err}
	}
	return nil
}

// follow describes a link's target. It does so for a refused link too, where
// it can, because an ignored link is no error.
func (w *walker) follow(name string, via []fs.FileInfo) (fs.FileInfo, error) {
	refusal := w.checkLink(name)
	if errors.Is(refusal, errLinkLoop) {
		return nil, refusal
	}
	target, err := fs.Stat(w.fsys, name)
	switch {
	case refusal != nil:
		return target, refusal
	case err != nil:
		return nil, err
	case len(via) >= maxHops || slices.ContainsFunc(via, func(seen fs.FileInfo) bool { return os.SameFile(seen, target) }):
		return target, errLinkLoop
	}
	return target, nil
}

func (w *walker) read(name string) error {
	file, err := w.fsys.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := w.bytes.take(info.Size()); err != nil {
		return err
	}
	data := make([]byte, max(0, info.Size()))
	if _, err := io.ReadFull(file, data); err != nil {
		return err
	}
	// A file system may understate a size.
	var probe [1]byte
	if n, _ := io.ReadFull(file, probe[:]); n > 0 {
		more, err := io.ReadAll(metered{file, &w.bytes})
		if err != nil {
			return err
		}
		data = slices.Concat(data, probe[:], more)
	}
	w.found = append(w.found, File{Name: name, Data: data})
	return nil
}

// checkLinkOnDisk lets the system resolve a link, which may then be absolute,
// or leave root and come back.
func checkLinkOnDisk(root, name string) error {
	target, err := filepath.EvalSymlinks(filepath.Join(root, filepath.FromSlash(name)))
	if _, isPathError := errors.AsType[*fs.PathError](err); isPathError {
		return err
	} else if err != nil {
		return fmt.Errorf("%w (%w)", errLinkLoop, err)
	}
	if rel, err := filepath.Rel(root, target); err != nil || !filepath.IsLocal(rel) {
		return errLinkOutside
	}
	return nil
}

// checkLink resolves a link one element at a time, never leaving fsys.
func checkLink(fsys fs.FS, name string) error {
	at, todo := ".", strings.Split(name, "/")
	for hops := 0; len(todo) > 0; {
		next := path.Join(at, todo[0])
		todo = todo[1:]
		if !fs.ValidPath(next) {
			return errLinkOutside
		}
		info, err := fs.Lstat(fsys, next)
		if err != nil {
			return err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			if hops == 0 && len(todo) == 0 {
				return fmt.Errorf("%w: the file system cannot resolve this symbolic link", ErrUnsafePath)
			}
			at = next
			continue
		}
		target, err := fs.ReadLink(fsys, next)
		if err != nil {
			return err
		}
		if hops++; hops > maxHops {
			return errLinkLoop
		}
		if path.IsAbs(filepath.ToSlash(target)) || filepath.VolumeName(target) != "" {
			return errLinkOutside
		}
		todo = append(strings.Split(filepath.ToSlash(target), "/"), todo...)
	}
	return nil
}
