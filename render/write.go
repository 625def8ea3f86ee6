package render

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/fairlead-sdk/fairlead/chart"
)

// WriteOptions choose what [Result.Write] and [Result.Files] give.
type WriteOptions struct {
	IncludeCRDs bool
	SkipTests   bool
	NoHooks     bool
	// ShowOnly keeps only the files that match these patterns, such as
	// "templates/*.yaml". One that matches nothing is an error.
	ShowOnly []string
}

// Write prints the result as `helm template` does, Secrets included.
func (r *Result) Write(w io.Writer, opts WriteOptions) error {
	if r == nil || w == nil {
		return errNoResult
	}
	var b strings.Builder
	if len(opts.ShowOnly) > 0 {
		docs, err := r.selected(opts)
		if err != nil {
			return err
		}
		for _, d := range docs {
			writeDocument(&b, d.Source, d.Text+"\n")
		}
	} else {
		var crds strings.Builder
		for _, d := range r.crdFiles(opts) {
			writeDocument(&crds, d.Source, d.Text)
		}
		if _, err := io.WriteString(w, strings.TrimSpace(crds.String()+r.Manifest)); err != nil {
			return err
		}
		b.WriteByte('\n')
		for _, d := range r.hookDocuments(opts) {
			writeDocument(&b, d.Source, d.Text)
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// Files returns what Write prints as one file per template, named like it.
func (r *Result) Files(opts WriteOptions) ([]chart.File, error) {
	if r == nil {
		return nil, errNoResult
	}
	docs, err := r.selected(opts)
	if err != nil {
		return nil, err
	}
	var files []chart.File
	index := map[string]int{}
	for _, d := range docs {
		i, known := index[d.Source]
		if !known {
			i = len(files)
			index[d.Source], files = i, append(files, chart.File{Name: d.Source})
		}
		var b strings.Builder
		writeDocument(&b, d.Source, d.Text)
		files[i].Data = append(files[i].Data, b.String()...)
	}
	return files, nil
}

func (r *Result) crdFiles(opts WriteOptions) []Document {
	var docs []Document
	if opts.IncludeCRDs {
		for _, f := range r.Chart.CRDs() {
			docs = append(docs, Document{Source: f.Name, Text: string(f.Data)})
		}
	}
	return docs
}

func (r *Result) hookDocuments(opts WriteOptions) []Document {
	var docs []Document
	for _, h := range r.Hooks {
		if !opts.NoHooks && (!opts.SkipTests || !slices.Contains(h.Events, testEvent)) {
			docs = append(docs, Document{Source: h.Source, Text: h.Text})
		}
	}
	return docs
}

func (r *Result) selected(opts WriteOptions) ([]Document, error) {
	docs := r.crdFiles(opts)
	for _, d := range r.manifest {
		docs = append(docs, d.Document)
	}
	if last := len(docs) - 1; last >= 0 && len(opts.ShowOnly) > 0 {
		docs[last].Text = strings.TrimRightFunc(docs[last].Text, unicode.IsSpace) // as in the whole output
	}
	docs = append(docs, r.hookDocuments(opts)...)
	if len(opts.ShowOnly) == 0 {
		return docs, nil
	}
	var chosen []Document
	for _, pattern := range opts.ShowOnly {
		before := len(chosen)
		for _, d := range docs {
			name := strings.TrimPrefix(d.Source, r.Chart.Path()+"/")
			if matched, _ := path.Match(pattern, name); matched || pattern == name {
				chosen = append(chosen, d)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("%w: could not find template %s in chart, or it gives no output", ErrInvalidInput, pattern)
		}
	}
	return chosen, nil
}
