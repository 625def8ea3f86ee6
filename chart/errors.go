package chart

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/values"
)

var (
	// ErrNotChart means that the input has no Chart.yaml, or is no archive.
	ErrNotChart = errors.New("not a chart")
	// ErrDamagedArchive means that an archive is corrupt or cannot be read to its end.
	ErrDamagedArchive = errors.New("damaged or incomplete archive")
	// ErrUnsafePath means that a file's name or a symbolic link leads out of
	// the chart or in a circle, or that a file is not a regular one.
	ErrUnsafePath = errors.New("unsafe path")

	errNoChart = errors.New("chart is nil or was not loaded")
)

// LimitError reports a chart beyond one of the limits in LoadOptions.
type LimitError = values.LimitError

// FileError reports a file of a chart that cannot be read or used.
type FileError struct {
	File string // relative to the outermost chart, such as "charts/db/values.yaml"
	Line int    // from 1; 0 when unknown
	Err  error
}

func (e *FileError) Error() string {
	name := strings.Map(printable, e.File)
	if e.Line > 0 {
		return fmt.Sprintf("%s:%d: %v", name, e.Line, e.Err)
	}
	return fmt.Sprintf("%s: %v", name, e.Err)
}

// Unwrap returns the cause.
func (e *FileError) Unwrap() error { return e.Err }

// within places an error from a subchart under that subchart's path.
func within(dir string, err error) error {
	if e, ok := errors.AsType[*FileError](err); ok {
		return &FileError{File: dir + "/" + e.File, Line: e.Line, Err: e.Err}
	}
	return &FileError{File: dir, Err: err}
}

// MissingDependencyError reports dependencies that a chart declares but does
// not hold under charts/.
type MissingDependencyError struct {
	Chart string
	Names []string
}

func (e *MissingDependencyError) Error() string {
	return fmt.Sprintf("chart %s declares dependencies that are missing from its charts/ directory: %s; build its dependencies first",
		e.Chart, strings.Join(e.Names, ", "))
}

// KubeVersionError reports a cluster outside a chart's kubeVersion range.
type KubeVersionError struct {
	Chart, Required, Actual string
}

func (e *KubeVersionError) Error() string {
	return fmt.Sprintf("chart %s requires kubeVersion %s, which is incompatible with Kubernetes %s", e.Chart, e.Required, e.Actual)
}
