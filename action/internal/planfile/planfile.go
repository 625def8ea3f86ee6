// Package planfile reads and writes the JSON file around a saved plan: its
// format, its version and a checksum. docs/reference/plans.md describes it.
package planfile

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
)

// maxSize is some ten times the plan of the largest tested release.
const maxSize = 1 << 30

// ErrBad is documented in package action, as ErrBadPlan.
var ErrBad = errors.New("cannot read the saved plan")

// Format is a kind of plan whose body is a T, and its newest version.
type Format[T any] struct {
	Name    string
	Version int
}

type file struct {
	Format  string          `json:"format"`
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"` // of Body, without white space
	Body    json.RawMessage `json:"body"`
}

// Write writes a file of the newest version.
func (f Format[T]) Write(w io.Writer, body T) error {
	text, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("encoding the plan: %w", err)
	}
	return json.NewEncoder(w).Encode(file{f.Name, f.Version, fmt.Sprintf("%x", sha256.Sum256(text)), text})
}

// Read reads a file of any version up to the newest.
func (f Format[T]) Read(r io.Reader, body *T) error {
	if r == nil {
		return fmt.Errorf("%w: the reader is nil", plan.ErrInvalidOptions)
	}
	text, err := io.ReadAll(io.LimitReader(unicode.UTF8BOM.NewDecoder().Reader(r), maxSize+1))
	if err != nil {
		return fmt.Errorf("reading the plan: %w", err)
	}
	if err := f.decode(text, body); err != nil {
		return fmt.Errorf("%w: %w", ErrBad, err)
	}
	return nil
}

func (f Format[T]) decode(text []byte, body *T) error {
	var saved file
	if len(text) > maxSize {
		return fmt.Errorf("it is larger than %d MiB", maxSize>>20)
	}
	if err := json.Unmarshal(text, &saved); err != nil {
		return fmt.Errorf("it is damaged, or not a plan: %w", err)
	}
	compact, err := json.Marshal(saved.Body)
	switch {
	case saved.Format != f.Name || err != nil:
		return fmt.Errorf("its format is not %q", f.Name)
	case saved.Version < 1 || saved.Version > f.Version:
		return fmt.Errorf("it has format version %d, and this version of fairlead reads up to %d", saved.Version, f.Version)
	case fmt.Sprintf("%x", sha256.Sum256(compact)) != saved.SHA256:
		return errors.New("it is damaged: the checksum does not match")
	}
	return kjson.Unmarshal(compact, body)
}
