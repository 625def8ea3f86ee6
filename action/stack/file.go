package stack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/release"
)

// FileRelease is one release of a stack file, whose keys are helmfile's. Turning
// its chart and values into a [Release] is up to the caller.
type FileRelease struct {
	Key release.Key
	// Chart is a path relative to the file, or a chart's reference.
	Chart, Version string
	// Values are in order, and later ones override earlier ones.
	Values []FileValues
	// Needs are IDs, as "namespace/name".
	Needs           []string
	CreateNamespace bool
}

// FileValues is a file of values, or values given in place.
type FileValues struct {
	File   string
	Inline map[string]any
}

// FileError reports what is wrong with a stack file. It wraps [ErrInvalid].
type FileError struct {
	// Field is a path such as "releases[1].labels". It is empty if the YAML is broken.
	Field string
	Err   error
}

func (e *FileError) Error() string {
	if e.Field == "" {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s: %v", e.Field, e.Err)
}

func (e *FileError) Unwrap() []error { return []error{ErrInvalid, e.Err} }

// ParseFile reads a stack file. namespace is for the releases that name none.
// A key that is unknown or repeated is an error, so that nothing is silently ignored.
func ParseFile(data []byte, namespace string) ([]FileRelease, error) {
	var r fileReader
	var releases []FileRelease
	for document := range yamltree.Documents(data) {
		tree, err := yamltree.Decode(document.Text, yamltree.Floats)
		if err != nil {
			return nil, &FileError{Err: err}
		}
		// Of two keys the last would win, and the releases under the first be pruned.
		if repeated, ok := errors.AsType[*yaml.TypeError](yaml.Unmarshal(document.Text, new(any))); ok {
			return nil, &FileError{Err: errors.New(repeated.Errors[0])}
		}
		root := r.object(tree, "", "releases")
		for _, item := range as[[]any](&r, root["releases"], "releases", "a list") {
			releases = append(releases, r.release(item, fmt.Sprintf("releases[%d]", len(releases)), namespace))
		}
	}
	if len(releases) == 0 {
		r.fail("releases", "the file lists none")
	}
	for _, own := range releases {
		for i, need := range own.Needs {
			own.Needs[i] = resolveNeed(need, own.Key.Namespace, releases)
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	return releases, nil
}

// resolveNeed takes a bare name for the release of that name in the same
// namespace, or else for the only one of that name.
func resolveNeed(need, namespace string, releases []FileRelease) string {
	named := slices.DeleteFunc(slices.Clone(releases), func(r FileRelease) bool { return r.Key.Name != need })
	switch {
	case strings.Contains(need, "/"):
		return need
	case len(named) == 1:
		return named[0].Key.String()
	}
	return namespace + "/" + need
}

// fileReader keeps the first fault.
type fileReader struct{ err error }

func (r *fileReader) fail(field, problem string) {
	r.err = cmp.Or[error](r.err, &FileError{Field: field, Err: errors.New(problem)})
}

// as returns a value of the wanted type, or zero for an absent one.
func as[T any](r *fileReader, value any, field, wanted string) T {
	typed, ok := value.(T)
	if !ok && value != nil {
		r.fail(cmp.Or(field, "the file"), "must be "+wanted)
	}
	return typed
}

func (r *fileReader) object(value any, field string, keys ...string) map[string]any {
	object := as[map[string]any](r, value, field, "a map")
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(keys, key) {
			r.fail(strings.TrimPrefix(field+"."+key, "."), "unknown key; the known ones are "+strings.Join(keys, ", "))
		}
	}
	return object
}

func (r *fileReader) release(value any, field, namespace string) FileRelease {
	object := r.object(value, field, "name", "namespace", "chart", "version", "values", "needs", "createNamespace")
	text := func(key string) string { return as[string](r, object[key], field+"."+key, "a string; quote it") }
	out := FileRelease{Key: release.Key{Namespace: cmp.Or(text("namespace"), namespace), Name: text("name")}, Chart: text("chart"), Version: text("version"),
		CreateNamespace: object["createNamespace"] == nil || as[bool](r, object["createNamespace"], field+".createNamespace", "true or false")}
	if out.Key.Name == "" || out.Chart == "" {
		r.fail(field, "needs a name and a chart")
	}
	for _, need := range as[[]any](r, object["needs"], field+".needs", "a list") {
		out.Needs = append(out.Needs, as[string](r, need, field+".needs", "a list of names"))
	}
	for _, values := range as[[]any](r, object["values"], field+".values", "a list") {
		if file, ok := values.(string); strings.HasSuffix(file, ".gotmpl") {
			r.fail(field+".values", file+" is a helmfile template, and those are not rendered")
		} else if ok {
			out.Values = append(out.Values, FileValues{File: file})
		} else {
			out.Values = append(out.Values, FileValues{Inline: as[map[string]any](r, values, field+".values", "a list of file names and maps")})
		}
	}
	return out
}
