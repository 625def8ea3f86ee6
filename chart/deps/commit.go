package deps

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
)

// change is a file to write or, with nil data, to remove.
type change struct {
	path string
	data []byte
}

func (c change) done() bool {
	current, err := transfer.ReadFile(c.path, int64(len(c.data)))
	if c.data == nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return err == nil && bytes.Equal(current, c.data)
}

func (c change) staged(stages map[string]string, prefix string) string {
	return filepath.Join(stages[filepath.Dir(c.path)], prefix+filepath.Base(c.path))
}

// commit makes all the changes or none. It first writes every new file aside,
// so that a full disk is met before anything is touched; what remains is
// renames, which can be taken back. A symbolic link is replaced, not followed.
func commit(dir string, changes []change) (err error) {
	if changes = slices.DeleteFunc(changes, change.done); len(changes) == 0 {
		return nil
	}
	charts := filepath.Join(dir, "charts")
	if os.Mkdir(charts, 0o755) == nil {
		defer os.Remove(charts) // succeeds only if it is still empty
	}
	// Each directory has its own stage, since charts/ may be another file system.
	stages := map[string]string{}
	var moves [][2]string
	defer func() {
		if err != nil {
			for _, m := range slices.Backward(moves) {
				if undoErr := os.Rename(m[1], m[0]); undoErr != nil {
					err = fmt.Errorf("%w; the former files could not be put back, and are in %s: %w",
						err, strings.Join(slices.Sorted(maps.Values(stages)), " and "), undoErr)
					return
				}
			}
		}
		for _, stage := range stages {
			os.RemoveAll(stage)
		}
	}()
	for _, c := range changes {
		if parent := filepath.Dir(c.path); stages[parent] == "" {
			// Loaders skip a name under charts/ that starts with a dot.
			stage, err := os.MkdirTemp(parent, ".update-")
			if err != nil {
				return err
			}
			stages[parent] = stage
		}
	}
	move := func(from, to string) error {
		err := os.Rename(from, to)
		if err == nil {
			moves = append(moves, [2]string{from, to})
		}
		return err
	}
	for _, c := range changes {
		if c.data != nil {
			if err := os.WriteFile(c.staged(stages, "new-"), c.data, 0o644); err != nil {
				return err
			}
		}
	}
	for _, c := range changes {
		if info, err := os.Lstat(c.path); err == nil && !info.IsDir() {
			if err := move(c.path, c.staged(stages, "old-")); err != nil {
				return err
			}
		}
		if c.data != nil {
			if err := move(c.staged(stages, "new-"), c.path); err != nil {
				return err
			}
		}
	}
	return nil
}
