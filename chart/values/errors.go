package values

import (
	"errors"
	"fmt"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// Limits bounds the values that are accepted. A zero field means its default.
type Limits struct {
	// FileBytes is the size of one values file: 8 MiB.
	FileBytes int64
	// Depth is how deep maps and lists may nest: 500.
	Depth int
	// AliasBytes is how much YAML aliases may add to a document: 16 MiB.
	AliasBytes int64
	// TreeBytes is the size of values in memory, roughly: 64 MiB.
	TreeBytes int64
	// ListIndex is the highest index in a flag such as --set a[2]=x: 65536.
	// All flags together may pad lists with 16 times as many nulls.
	ListIndex int
}

func (l Limits) withDefaults() Limits {
	if l.FileBytes <= 0 {
		l.FileBytes = 8 << 20
	}
	if l.Depth <= 0 {
		l.Depth = yamltree.DefaultDepth
	}
	if l.TreeBytes <= 0 {
		l.TreeBytes = 64 << 20
	}
	if l.ListIndex <= 0 {
		l.ListIndex = 65536
	}
	return l
}

// bytesPerItem is roughly what a map entry or list item takes in memory.
const bytesPerItem = 64

func (l Limits) yaml() yamltree.Limits {
	return yamltree.Limits{Depth: l.Depth, AliasBytes: l.AliasBytes, TreeBytes: l.TreeBytes, Items: int(max(l.TreeBytes/bytesPerItem, 1))}
}

// LimitError reports input beyond a limit: What was counted, and its Max. It is
// the same type as chart.LimitError and render.LimitError. Values that contain
// themselves exceed the nesting depth.
type LimitError = limit.Error

func (l Limits) fileTooLarge() error {
	return limit.Exceeded("the size of a values file, in bytes,", l.FileBytes)
}

// Error reports values that cannot be read. It names their place, and quotes
// no value.
type Error struct {
	File string // the values file, if any
	Line int    // from 1; 0 when unknown
	Flag string // the flag and its key, such as "--set image.tag"
	Err  error  // the cause: a *LimitError, say, or fs.ErrNotExist
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %v", Origin{File: e.File, Line: e.Line, Flag: e.Flag}, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// fileError places an error in a document that starts at firstLine of a file.
func fileError(name string, firstLine int, err error) *Error {
	syntax, ok := errors.AsType[*yamltree.SyntaxError](err)
	if !ok {
		return &Error{File: name, Err: err}
	}
	e := &Error{File: name, Err: errors.New("invalid YAML: " + syntax.Message)}
	if syntax.Line > 0 {
		e.Line = firstLine + syntax.Line - 1
	}
	return e
}
