// Package repo reads, searches and writes Helm chart repositories: an
// index.yaml and the archives that it lists, served over HTTP.
//
// A [Client] talks to one repository. [Config] is Helm's list of named
// repositories, and [IndexFS] builds the index of a directory of archives. To
// turn any reference into a chart in one call, use package fetch.
package repo

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/internal/spelling"
)

// Index is a repository's index.yaml.
type Index struct {
	APIVersion  string            `json:"apiVersion"`
	Generated   time.Time         `json:"generated"`
	Annotations map[string]string `json:"annotations,omitempty"`
	PublicKeys  []string          `json:"publicKeys,omitempty"`
	// Entries holds the versions of each chart, newest first.
	Entries map[string][]Entry `json:"entries"`
	// Skipped lists what could not be read. It is not written.
	Skipped []Skipped `json:"-"`

	source string   // for errors
	names  []string // of all charts, including those that were not asked for
}

// Entry is one version of a chart in an index.
type Entry struct {
	chart.Metadata
	// URLs locate the archive, absolutely or from the repository's URL.
	URLs    []string  `json:"urls"`
	Created time.Time `json:"created,omitzero"`
	// Digest is the archive's SHA-256 in hex.
	Digest string `json:"digest,omitempty"`
	// Removed entries are chosen only by their exact version.
	Removed bool `json:"removed,omitempty"`
}

// Skipped is an invalid entry, or a file that was not indexed.
type Skipped struct {
	// Name is the chart's name in the index, or the file's path.
	Name string
	// Line is where the entry starts; zero for JSON and for files.
	Line   int
	Reason string
}

func (s Skipped) String() string {
	if s.Line == 0 {
		return s.Name + ": " + s.Reason
	}
	return fmt.Sprintf("%s (line %d): %s", s.Name, s.Line, s.Reason)
}

// Find returns the entry whose version is spelled like version, or else the
// newest in that range. An empty version asks for the newest that is not a
// prerelease. A miss is a [*remote.ChartNotFoundError] or a
// [*remote.VersionNotFoundError], which list what comes nearest.
func (x *Index) Find(name, version string) (Entry, error) {
	if x == nil {
		x = &Index{}
	}
	entries := x.Entries[name]
	var available []string
	for _, e := range entries {
		if e.Version == version || !e.Removed && len(e.URLs) > 0 {
			available = append(available, e.Version)
		}
	}
	picked, err := versions.Pick(name, available, version)
	if err == nil {
		return entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Version == picked })], nil
	}
	if len(entries) == 0 {
		others := slices.DeleteFunc(x.Names(), func(other string) bool { return other == name })
		err = &remote.ChartNotFoundError{Chart: name, Repository: cmp.Or(x.source, "the index"), Nearest: spelling.Nearest(name, others, 3)}
	}
	if i := slices.IndexFunc(x.Skipped, func(s Skipped) bool { return s.Name == name }); i >= 0 {
		err = fmt.Errorf("%w; an invalid entry was skipped: %s", err, x.Skipped[i])
	}
	return Entry{}, err
}

// Names returns the sorted names of the index's charts, including those whose
// entries were not asked for when it was read.
func (x *Index) Names() []string {
	if x == nil {
		return nil
	}
	names := slices.AppendSeq(slices.Clone(x.names), maps.Keys(x.Entries))
	slices.Sort(names)
	return slices.Compact(names)
}

func (x *Index) sort() {
	for _, entries := range x.Entries {
		versions.Sort(entries, func(e Entry) string { return e.Version })
	}
}

// IndexOptions tunes [IndexFS].
type IndexOptions struct {
	// URL is put before each archive's path. Without it the paths stay
	// relative, so that the repository can move.
	URL string
	// Merge is an earlier index. Its entries stay unless an archive has the
	// same name and version, and an unchanged archive keeps its creation time.
	// It must have been read in full, with nothing skipped, or entries would
	// be lost.
	Merge *Index
	// Time is written as the time of creation. Zero means now.
	Time time.Time
	// Load limits the archives.
	Load chart.LoadOptions
}

// IndexFS indexes the .tgz files at the top of fsys and one directory down, as
// Helm does. Of several archives of one version, it takes NAME-VERSION.tgz at the
// top, or else the first. [Index.Skipped] lists the others if they differ, and
// files that are not charts. The result marshals to an index with encoding/json
// or sigs.k8s.io/yaml.
func IndexFS(fsys fs.FS, opts IndexOptions) (*Index, error) {
	if fsys == nil {
		return nil, errors.New("no directory to index")
	}
	if _, err := fs.ReadDir(fsys, "."); err != nil {
		return nil, err
	}
	if opts.Time.IsZero() {
		opts.Time = time.Now().UTC()
	}
	x := &Index{APIVersion: "v1", Generated: opts.Time, Entries: map[string][]Entry{}}
	top, _ := fs.Glob(fsys, "*.tgz") // only a bad pattern fails
	below, _ := fs.Glob(fsys, "*/*.tgz")
	paths := map[[2]string]string{} // from a name and version to its archive
	entries := map[string]Entry{}   // by path
	for _, path := range append(top, below...) {
		e, invalid, err := entryOfArchive(fsys, path, opts)
		if err != nil {
			return nil, err
		}
		if invalid != nil {
			x.Skipped = append(x.Skipped, Skipped{Name: path, Reason: invalid.Error()})
			continue
		}
		entries[path] = e
		key := [2]string{e.Name, e.Version}
		kept, isTwin := paths[key]
		if !isTwin || path == e.Name+"-"+e.Version+".tgz" {
			kept, path = path, kept
		}
		if paths[key] = kept; isTwin && entries[kept].Digest != entries[path].Digest {
			x.Skipped = append(x.Skipped, Skipped{Name: path, Reason: fmt.Sprintf("%s also holds %s %s, with different content", kept, e.Name, e.Version)})
		}
	}
	for _, path := range slices.Sorted(maps.Values(paths)) {
		e := entries[path]
		x.Entries[e.Name] = append(x.Entries[e.Name], e)
	}
	if err := x.merge(opts.Merge); err != nil {
		return nil, err
	}
	x.sort()
	return x, nil
}

// entryOfArchive tells a file that is not a chart from one that cannot be read.
func entryOfArchive(fsys fs.FS, path string, opts IndexOptions) (e Entry, invalid, err error) {
	f, err := fsys.Open(path)
	if err != nil {
		return Entry{}, nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && !info.Mode().IsRegular() {
		return Entry{}, errors.New("not a regular file"), nil
	}
	hash := sha256.New()
	c, invalid := chart.LoadArchive(io.TeeReader(f, hash), opts.Load)
	if _, err := io.Copy(hash, f); err != nil || invalid != nil {
		return Entry{}, invalid, err
	}
	address := (&url.URL{Path: path}).String()
	if opts.URL != "" {
		address = strings.TrimRight(opts.URL, "/") + "/" + address
	}
	return Entry{Metadata: c.Metadata(), URLs: []string{address}, Created: opts.Time, Digest: hex.EncodeToString(hash.Sum(nil))}, nil, nil
}

func (x *Index) merge(old *Index) error {
	if old == nil {
		return nil
	}
	if len(old.Skipped) > 0 {
		return &IndexError{Source: old.source, Err: fmt.Errorf("merging would lose an invalid entry; fix or remove it: %s", old.Skipped[0])}
	}
	if len(old.Names()) > len(old.Entries) {
		return &IndexError{Source: old.source, Err: errors.New("merging would lose the charts that were not read")}
	}
	x.Annotations, x.PublicKeys = maps.Clone(old.Annotations), slices.Clone(old.PublicKeys)
	for name, entries := range old.Entries {
		var kept []Entry
		byVersion := map[string]*Entry{}
		for i, e := range x.Entries[name] {
			byVersion[e.Version] = &x.Entries[name][i]
		}
		for _, e := range entries {
			if fresh := byVersion[e.Version]; fresh == nil {
				kept = append(kept, e)
			} else if fresh.Digest == e.Digest && !e.Created.IsZero() {
				fresh.Created, fresh.Removed = e.Created, e.Removed
			}
		}
		if len(kept) > 0 {
			x.Entries[name] = append(x.Entries[name], kept...)
		}
	}
	return nil
}
