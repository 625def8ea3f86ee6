package chart

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// schemaURL is the base against which a schema's relative references resolve.
const schemaURL = "file:///" + schemaFile

// maxReferences bounds the documents that one schema may load.
const maxReferences = 256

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
// The error is a *SchemaError with every violation, or a *FileError if a schema
// cannot be used. A schema without external references is compiled once per Chart.
func (r *Resolved) Validate(ctx context.Context, opts SchemaOptions) error {
	if r == nil || !r.Chart.loaded() {
		return errNoChart
	}
	checked := r.withSchemas(nil)
	found := make([][]Violation, len(checked))
	err := parallel.Each(ctx, len(checked), runtime.GOMAXPROCS(0), func(i int) error {
		if checked[i].Chart.schemaRules().proves(checked[i].final) {
			return nil
		}
		schema, err := checked[i].Chart.compiledSchema(ctx, opts)
		if err != nil {
			return within(checked[i].Path(), err)
		}
		if failure, ok := errors.AsType[*jsonschema.ValidationError](schema.Validate(checked[i].final)); ok {
			found[i] = checked[i].explain(failure)
		}
		return nil
	})
	if violations := slices.Concat(found...); err == nil && len(violations) > 0 {
		return &SchemaError{Violations: violations}
	}
	return err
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
	compiled *jsonschema.Schema
	err      error

	rulesOnce sync.Once
	rules     *rule
}

func (c *content) schemaRules() *rule {
	c.schema.rulesOnce.Do(func() {
		data, _ := c.file(schemaFile)
		if document, err := c.decodeSchema(data); err == nil {
			c.schema.rules = compileRules(document)
		}
	})
	return c.schema.rules
}

func (c *content) compiledSchema(ctx context.Context, opts SchemaOptions) (*jsonschema.Schema, error) {
	cache := &c.schema
	cache.once.Do(func() { cache.compiled, cache.err = c.compileSchema(ctx, SchemaOptions{}) })
	if errors.Is(cache.err, ErrExternalReference) && (opts.HTTPClient != nil || opts.Files != nil) {
		// What one caller may reach must not be served to the next.
		return c.compileSchema(ctx, opts)
	}
	return cache.compiled, cache.err
}

func (c *content) compileSchema(ctx context.Context, opts SchemaOptions) (*jsonschema.Schema, error) {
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
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(references)
	var schema *jsonschema.Schema
	if err = compiler.AddResource(schemaURL, document); err == nil {
		schema, err = compiler.Compile(schemaURL)
	}
	if err != nil {
		if references.err != nil {
			err = references.err // the compiler's error does not wrap it
		}
		return nil, &FileError{File: schemaFile, Err: err}
	}
	return schema, nil
}

func (c *content) decodeSchema(data []byte) (any, error) {
	if limit := c.opts.Values.FileBytes; int64(len(data)) > limit {
		return nil, &LimitError{Limit: "bytes in a schema", Max: limit}
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("invalid JSON: %w", err)
	}
	return document, publicLimit(c.opts.treeLimits().Check(document))
}

// referenceLoader gives the compiler the documents that a schema refers to.
type referenceLoader struct {
	chart  *content
	open   func(*url.URL) (io.ReadCloser, error)
	loaded int
	err    error
}

func (l *referenceLoader) Load(address string) (any, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	document, err := l.load(u)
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
		return nil, &LimitError{Limit: "documents that a schema refers to", Max: maxReferences}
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
