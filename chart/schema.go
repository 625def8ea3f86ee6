package chart

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// schemaURL is the base against which a schema's relative references resolve.
const schemaURL = "file:///" + schemaFile

// ErrExternalReference means that a schema's $ref leads out of the chart, and
// SchemaOptions does not allow that.
var ErrExternalReference = errors.New("loading schemas from outside the chart was not allowed")

// SchemaOptions says what a $ref in values.schema.json may reach besides the
// chart's own files. The zero value allows nothing.
type SchemaOptions struct {
	// HTTPClient, if set, fetches http and https references.
	HTTPClient *http.Client
	// Files, if set, is the root for file references.
	Files fs.FS
}

// Validate checks the values of the chart and of each enabled subchart against
// its values.schema.json. It looks at the values as Resolve made them, whatever
// has been done to r.Values since.
//
// The error is a *SchemaError with every violation, the context's, or a
// *FileError if a schema cannot be used or meets a limit. A schema without
// external references is compiled once per Chart.
func (r *Resolved) Validate(ctx context.Context, opts SchemaOptions) error {
	if r == nil || !r.Chart.loaded() {
		return errNoChart
	}
	checked := r.withSchemas(nil)
	if len(checked) == 0 {
		return nil
	}
	violations, err := parallel.Detach(ctx, func() ([]Violation, error) {
		found := make([][]Violation, len(checked))
		var failed atomic.Bool // at a limit, which each further schema could take as long to meet
		err := parallel.Each(ctx, len(checked), min(runtime.GOMAXPROCS(0), 2), func(i int) (err error) {
			if failed.Load() {
				return nil
			}
			if found[i], err = checked[i].violations(ctx, opts); err != nil {
				if errors.As(err, new(*LimitError)) {
					failed.Store(true)
				}
				return within(checked[i].Path(), err)
			}
			return nil
		})
		return slices.Concat(found...), err
	})
	if err == nil && len(violations) > 0 {
		return &SchemaError{Violations: violations}
	}
	return err
}

// violations checks r's own values.
func (r *Resolved) violations(ctx context.Context, opts SchemaOptions) ([]Violation, error) {
	schema, err := r.Chart.compiledSchema(ctx, opts)
	if err != nil {
		return nil, err
	}
	failure, err := schema.validate(ctx, r.final)
	if failure != nil && r.parent != nil && !schema.namesGlobal {
		// Every subchart is given globals, whether or not its schema expects them.
		own := maps.Clone(r.final)
		delete(own, globalKey)
		failure, err = schema.validate(ctx, own)
	}
	if err != nil {
		return nil, &FileError{File: schemaFile, Err: err}
	} else if failure == nil {
		return nil, nil
	}
	return r.explain(ctx, failure)
}

// withSchemas appends those of r and the charts below it that have a schema.
func (r *Resolved) withSchemas(list []*Resolved) []*Resolved {
	if len(bytes.TrimSpace(r.Chart.Schema())) > 0 {
		list = append(list, r)
	}
	for _, sub := range r.Subcharts {
		list = sub.withSchemas(list)
	}
	return list
}

// schemaCache holds the outcome of compiling a schema from the chart alone.
type schemaCache struct {
	once     sync.Once
	compiled *checker
	err      error
}

func (c *content) compiledSchema(ctx context.Context, opts SchemaOptions) (*checker, error) {
	cache := &c.schema
	cache.once.Do(func() { cache.compiled, cache.err = c.compileSchema(ctx, SchemaOptions{}) })
	if errors.Is(cache.err, ErrExternalReference) && (opts.HTTPClient != nil || opts.Files != nil) {
		// What one caller may reach must not be served to the next.
		return c.compileSchema(ctx, opts)
	}
	return cache.compiled, cache.err
}

func (c *content) compileSchema(ctx context.Context, opts SchemaOptions) (*checker, error) {
	data, _ := c.file(schemaFile)
	document, err := c.decodeSchema(data)
	if err != nil {
		e := &FileError{File: schemaFile, Err: err}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			e.Line = 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
		}
		return nil, e
	}
	references := &referenceLoader{open: func(u *url.URL) (io.ReadCloser, error) { return c.openReference(ctx, opts, u) }, chart: c}
	compiled := &checker{patterns: map[string]*limit.Regexp{}}
	// The outcome is kept, so it must not depend on one caller's context.
	if err := compiled.run(context.WithoutCancel(ctx), func() error { return compiled.compile(document, references) }); err != nil {
		// The compiler's error does not wrap the loader's.
		return nil, &FileError{File: schemaFile, Err: cmp.Or(references.err, err)}
	}
	return compiled, nil
}

func (c *checker) compile(document any, references *referenceLoader) error {
	if err := references.size.add(document, schemaURL, nil, 0); err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(references)
	compiler.UseRegexpEngine(c.compilePattern)
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return err
	}
	schema, err := compiler.Compile(schemaURL)
	if err != nil {
		return err
	}
	// A $dynamicRef can lead to subschemas that no exported field does.
	roots := []*jsonschema.Schema{schema}
	for _, address := range references.size.anchors {
		if anchored, err := compiler.Compile(address); err == nil {
			roots = append(roots, anchored)
		}
	}
	c.meter(roots)
	c.schema = schema
	c.namesGlobal = slices.ContainsFunc(reachable(roots[:1], sameValueSchemas), func(s *jsonschema.Schema) bool {
		return s.Properties[globalKey] != nil || slices.Contains(s.Required, globalKey)
	})
	return nil
}

func (c *content) decodeSchema(data []byte) (any, error) {
	if most := c.opts.Values.FileBytes; int64(len(data)) > most {
		return nil, limit.Exceeded("the size of a schema, in bytes,", most)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("invalid JSON: %w", err)
	}
	return document, c.opts.treeLimits().Check(document)
}

// referenceLoader gives the compiler the documents that a schema refers to.
type referenceLoader struct {
	chart  *content
	open   func(*url.URL) (io.ReadCloser, error)
	loaded int
	size   schemaSize
	err    error
}

func (l *referenceLoader) Load(address string) (any, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	document, err := l.load(u)
	if err == nil {
		err = l.size.add(document, address, nil, 0)
	}
	if err != nil {
		u.User, u.RawQuery = nil, ""
		l.err = fmt.Errorf("$ref %s: %w", u, err)
	}
	return document, err
}

func (l *referenceLoader) load(u *url.URL) (any, error) {
	if u.Scheme == "urn" {
		return true, nil // a name with no location: as under Helm, it allows anything
	}
	if l.loaded++; l.loaded > maxReferences {
		return nil, limit.Exceeded("the number of documents that a schema refers to", maxReferences)
	}
	body, err := l.open(u)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(io.LimitReader(body, l.chart.opts.Values.FileBytes+1))
	if err != nil {
		return nil, err
	}
	return l.chart.decodeSchema(data)
}

func (c *content) openReference(ctx context.Context, opts SchemaOptions, u *url.URL) (io.ReadCloser, error) {
	switch name := strings.TrimPrefix(u.Path, "/"); {
	case u.Scheme == "file":
		if data, ok := c.file(name); ok {
			return io.NopCloser(bytes.NewReader(data)), nil
		}
		if opts.Files != nil {
			return opts.Files.Open(name)
		}
	case (u.Scheme == "http" || u.Scheme == "https") && opts.HTTPClient != nil:
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
		if err != nil {
			return nil, err
		}
		response, err := opts.HTTPClient.Do(request)
		if failure, ok := errors.AsType[*url.Error](err); ok {
			return nil, failure.Err // without the address, which may hold a token
		}
		if response.StatusCode != http.StatusOK {
			_ = response.Body.Close()
			return nil, fmt.Errorf("the server answered %d", response.StatusCode)
		}
		return response.Body, nil
	}
	return nil, ErrExternalReference
}
