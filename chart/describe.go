package chart

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

var errNoMetadata = fmt.Errorf("%w: %s is missing", ErrNotChart, metadataFile)

// describe parses the files that describe a chart: metadata, lock and values.
func (l *loader) describe(c *content) error {
	if _, ok := c.file(metadataFile); !ok {
		return errNoMetadata
	}
	m := &c.metadata
	if err := l.decodeFile(c, metadataFile, m); err != nil {
		return err
	}
	var requirements struct {
		Dependencies []Dependency `json:"dependencies"`
	}
	if err := l.decodeFile(c, requirementsFile, &requirements); err != nil {
		return err
	}
	if requirements.Dependencies != nil {
		m.Dependencies = requirements.Dependencies
	}
	if m.APIVersion == "" {
		m.APIVersion = APIVersionV1
	}
	if len(m.Dependencies) > l.opts.MaxCharts {
		return &FileError{File: metadataFile, Err: l.charts.exceeded()}
	}
	m.tidy()
	if field, err := m.check(); err != nil {
		if requirements.Dependencies != nil && strings.HasPrefix(field, "dependencies") {
			return c.fieldError(requirementsFile, field, err)
		}
		return c.fieldError(metadataFile, field, err)
	}
	for _, name := range []string{lockFile, requirementsLock} {
		if _, ok := c.file(name); ok && (c.lock == nil || m.APIVersion == APIVersionV1) {
			c.lock = &Lock{}
			if err := l.decodeFile(c, name, c.lock); err != nil {
				return err
			}
		}
	}
	var err error
	c.values, c.defaults, err = l.parse(c, valuesFile)
	return err
}

// parse reads one of the chart's YAML files; a missing one is empty.
func (l *loader) parse(c *content, name string) (values.Values, map[string]any, error) {
	data, ok := c.file(name)
	if !ok {
		return values.Values{}, nil, nil
	}
	if len(data) > 1<<20 {
		l.large.Lock()
		defer l.large.Unlock()
	}
	parsed, err := l.opts.Values.Parse(name, data)
	if e, ok := errors.AsType[*values.Error](err); ok {
		return values.Values{}, nil, &FileError{File: name, Line: e.Line, Err: e.Err}
	}
	tree := parsed.Map()
	size, _ := l.opts.treeLimits().Size(tree) // Parse has applied these limits
	if err := l.decoded.take(size); err != nil {
		return values.Values{}, nil, &FileError{File: name, Err: err}
	}
	return parsed, tree, nil
}

func (o LoadOptions) treeLimits() yamltree.Limits {
	return yamltree.Limits{Depth: o.Values.Depth, TreeBytes: o.Values.TreeBytes}
}

// decodeFile fills a struct from one of the chart's YAML files, if it exists.
func (l *loader) decodeFile(c *content, name string, into any) error {
	_, tree, err := l.parse(c, name)
	if err != nil || tree == nil {
		return err
	}
	text, err := json.Marshal(tree)
	if err == nil && json.Unmarshal(text, into) != nil {
		// A number or boolean may stand for a string, as in "appVersion: 1.2".
		// This slower decoder converts them as Helm does.
		data, _ := c.file(name)
		reflect.ValueOf(into).Elem().SetZero()
		err = yaml.Unmarshal(data, into)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return c.fieldError(name, mismatch.Field, fmt.Errorf("%s must be %s, not %s",
			mismatch.Field, kindName(mismatch.Type.Kind()), jsonName(mismatch.Value)))
	}
	if err != nil {
		return &FileError{File: name, Err: err}
	}
	return nil
}

func kindName(kind reflect.Kind) string {
	switch kind {
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a map"
	}
	return "a " + kind.String()
}

func jsonName(value string) string {
	return "a " + strings.NewReplacer("array", "list", "object", "map").Replace(value)
}

// fieldError places err at a field of one of the chart's YAML files.
func (c *content) fieldError(name, field string, err error) error {
	e := &FileError{File: name, Err: err}
	data, _ := c.file(name)
	if span, ok := yamltree.Locate(data, field); ok && (span.Exact || strings.Contains(field, ".")) {
		e.Line = span.Line
	}
	return e
}
