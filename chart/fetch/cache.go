package fetch

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/internal/atomicfile"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
)

// cache is a directory of archives named by their digest; empty for none. It
// needs no lock: files appear in one step, all writers of a name write the same
// bytes, and every read is checked.
type cache string

// path refuses a digest that is not one, since an index chooses the text.
func (c cache) path(digest string) (string, bool) {
	name, ok := strings.CutPrefix(digest, "sha256:")
	if sum, err := hex.DecodeString(name); c == "" || !ok || err != nil || len(sum) != sha256.Size {
		return "", false
	}
	return filepath.Join(string(c), name[:2], name+".chart"), true
}

// get looks for the digest that the source promises, or else the caller's.
func (c cache) get(promised, pinned string) ([]byte, bool) {
	digest := promised
	if digest == "" {
		digest = pinned
	}
	path, ok := c.path(digest)
	if !ok {
		return nil, false
	}
	data, err := os.ReadFile(path)
	if err != nil || transfer.Digest(data) != digest {
		return nil, false // a damaged file is replaced by the download
	}
	return data, true
}

func (c cache) put(digest string, data []byte) error {
	path, ok := c.path(digest)
	if !ok {
		return nil
	}
	return atomicfile.Write(path, data, 0o600)
}
