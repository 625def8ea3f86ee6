package fetch

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/chart/internal/atomicfile"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
)

// DefaultMaxCacheBytes is what a zero Options.MaxCacheBytes means.
const DefaultMaxCacheBytes = 1 << 30

// cache is a directory of archives named by their digest. It needs no lock:
// files appear in one step, all writers of a name write the same bytes, every
// read is checked, and a file that was removed is downloaded again.
type cache struct {
	dir        string // empty for no cache
	maxBytes   int64
	maxArchive int64
}

const cacheWarning = "the chart cache could not be updated: "

func (c *Client) cache() cache {
	return cache{c.opts.CacheDir, c.opts.MaxCacheBytes, c.opts.Remote.MaxArchiveBytes}
}

// path refuses a digest that is not one, since an index chooses the text.
func (c cache) path(digest string) (string, bool) {
	name, ok := strings.CutPrefix(digest, "sha256:")
	if sum, err := hex.DecodeString(name); c.dir == "" || !ok || err != nil || len(sum) != sha256.Size {
		return "", false
	}
	return filepath.Join(c.dir, name[:2], name+".chart"), true
}

func (c cache) get(digest string) ([]byte, bool) {
	path, ok := c.path(digest)
	if !ok {
		return nil, false
	}
	data, err := transfer.ReadFile(path, c.maxArchive)
	if err != nil || transfer.Digest(data) != digest {
		return nil, false // a damaged file is replaced by the download
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // records the use, unless the cache is read-only
	return data, true
}

func (c cache) put(digest string, data []byte) error {
	path, ok := c.path(digest)
	if !ok || int64(len(data)) > c.maxBytes {
		return nil
	}
	return atomicfile.Write(path, data, 0o600)
}

// evict removes the least recently used archives until the rest fit. It touches
// only files that are named as the cache names them.
func (c cache) evict() error {
	if c.dir == "" {
		return nil
	}
	type archive struct {
		path string
		info fs.FileInfo
	}
	var archives []archive
	var total int64
	names, _ := fs.Glob(os.DirFS(c.dir), "??/*.chart") // only a bad pattern fails
	for _, name := range names {
		path, ok := c.path("sha256:" + strings.TrimSuffix(filepath.Base(name), ".chart"))
		if !ok || path != filepath.Join(c.dir, name) {
			continue
		}
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			archives, total = append(archives, archive{path, info}), total+info.Size()
		}
	}
	slices.SortFunc(archives, func(a, b archive) int { return a.info.ModTime().Compare(b.info.ModTime()) })
	for _, a := range archives {
		if total <= c.maxBytes {
			break
		}
		if err := os.Remove(a.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		_ = os.Remove(strings.TrimSuffix(a.path, ".chart") + ".prov") // Helm may have put one beside it
		total -= a.info.Size()
	}
	return nil
}
