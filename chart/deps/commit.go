package deps

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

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
	// Loaders skip a name under charts/ that starts with a dot.
	stage, err := os.MkdirTemp(charts, ".update-")
	if err != nil {
		return err
	}
	var moves [][2]string
	defer func() {
		if err != nil {
			for _, m := range slices.Backward(moves) {
				if undoErr := os.Rename(m[1], m[0]); undoErr != nil {
					err = fmt.Errorf("%w; the former files could not be put back, and are in %s: %w", err, stage, undoErr)
					return
				}
			}
		}
		os.RemoveAll(stage)
	}()
	move := func(from, to string) error {
		err := os.Rename(from, to)
		if err == nil {
			moves = append(moves, [2]string{from, to})
		}
		return err
	}
	staged := func(i int) string { return filepath.Join(stage, "new-"+strconv.Itoa(i)) }
	for i, c := range changes {
		if c.data != nil {
			if err := os.WriteFile(staged(i), c.data, 0o644); err != nil {
				return err
			}
		}
	}
	for i, c := range changes {
		if info, err := os.Lstat(c.path); err == nil && !info.IsDir() {
			if err := move(c.path, filepath.Join(stage, "old-"+filepath.Base(c.path))); err != nil {
				return err
			}
		}
		if c.data != nil {
			if err := move(staged(i), c.path); err != nil {
				return err
			}
		}
	}
	return nil
}
