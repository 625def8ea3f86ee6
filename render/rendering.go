package render

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

const notesFile = "NOTES.txt"

// rendering is one run of a chart's templates, with all that it takes to run
// them again under a trace.
type rendering struct {
	source       *chartSource
	engine       *engine.Engine
	templates    *templateSet
	input        Input
	resolved     *chart.Resolved
	capabilities engine.Capabilities

	outputs  map[string]string // by template name
	tape     engine.Tape
	asked    []string
	rejected bool // a lenient run went on past fail or required

	mu     sync.Mutex
	traced *tracedRendering
}

func (r *rendering) execute(ctx context.Context) error {
	var lookup engine.LookupFunc
	if r.input.Lookup != nil {
		lookup = r.input.Lookup.Lookup
	}
	run := r.engine.NewRun(ctx, &r.templates.set, lookup)
	if r.input.Draws != nil {
		run.ShareDraws(&r.input.Draws.shared)
	}
	scopes := r.scopes(r.resolved, func(string, map[string]any) {})
	r.outputs = make(map[string]string, len(r.templates.files))
	for _, f := range r.templates.files {
		text, err := run.Execute(f.name, scopes.enter(f))
		r.outputs[f.name], r.tape = text, run.Tape()
		if err != nil {
			return r.templateError(ctx, f, err)
		}
	}
	r.asked, r.rejected = run.APIsAsked(), len(run.Rejections()) > 0
	return nil
}

// scopes holds the top-level object of each chart, by the chart's path. All
// templates of a chart share it, and see what earlier ones changed in it.
type scopes map[string]engine.Values

func (s scopes) enter(f templateFile) engine.Values {
	top := s[f.chart]
	top["Template"] = engine.Values{"Name": f.name, "BasePath": f.chart + "/templates"}
	return top
}

// scopes builds them, and shows watch the built-in objects that it makes.
func (r *rendering) scopes(root *chart.Resolved, watch func(name string, object map[string]any)) scopes {
	release := map[string]any{
		"Name": r.input.Name, "Namespace": r.input.Namespace, "Revision": r.input.Revision,
		"IsInstall": !r.input.IsUpgrade, "IsUpgrade": r.input.IsUpgrade, "Service": "Helm",
	}
	watch(".Release", release)
	capabilities := r.capabilities
	all := scopes{}
	var build func(c *chart.Resolved) map[string]any
	build = func(c *chart.Resolved) map[string]any {
		files, subcharts := engine.Files{}, map[string]any{}
		for _, f := range c.Chart.Files() {
			files[f.Name] = f.Data
		}
		for _, sub := range c.Subcharts {
			subcharts[sub.Metadata.Name] = build(sub)
		}
		metadata := chartObject(c.Metadata, c == root)
		watch(".Chart", metadata)
		top := map[string]any{
			"Values": engine.Values(c.Values), "Release": release, "Chart": metadata,
			"Capabilities": &capabilities, "Files": files, "Subcharts": subcharts,
		}
		all[c.Path()] = top
		return top
	}
	build(root)
	return all
}

// chartObject returns .Chart, which in Helm 4 is a map with Go's field names.
func chartObject(m chart.Metadata, isRoot bool) map[string]any {
	text := func(s string) any { return s }
	return map[string]any{
		"Name": m.Name, "Version": m.Version, "AppVersion": m.AppVersion, "APIVersion": m.APIVersion,
		"Description": m.Description, "Type": m.Type, "Home": m.Home, "Icon": m.Icon,
		"KubeVersion": m.KubeVersion, "Condition": m.Condition, "Tags": m.Tags,
		"Deprecated": m.Deprecated, "IsRoot": isRoot, "Annotations": maps.Clone(m.Annotations),
		"Sources": listOf(m.Sources, text), "Keywords": listOf(m.Keywords, text),
		"Maintainers": listOf(m.Maintainers, func(p chart.Maintainer) any {
			return map[string]any{"Name": p.Name, "Email": p.Email, "URL": p.URL}
		}),
		"Dependencies": listOf(m.Dependencies, func(d chart.Dependency) any {
			return map[string]any{
				"Name": d.Name, "Version": d.Version, "Repository": d.Repository, "Condition": d.Condition,
				"Tags": listOf(d.Tags, text), "Enabled": d.Enabled, "Alias": d.Alias,
				"ImportValues": listOf(d.ImportValues, yamltree.Copy),
			}
		}),
	}
}

func listOf[T any](items []T, convert func(T) any) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = convert(item)
	}
	return list
}

func (r *rendering) notes(withSubcharts bool) string {
	own := r.resolved.Path() + "/templates/" + notesFile
	notes := []string{r.outputs[own]}
	if withSubcharts {
		for _, name := range slices.Sorted(maps.Keys(r.outputs)) {
			if name != own && strings.HasSuffix(name, notesFile) {
				notes = append(notes, r.outputs[name])
			}
		}
	}
	return strings.Join(slices.DeleteFunc(notes, func(text string) bool { return text == "" }), "\n")
}

// documents cuts the output into documents, in order of the files' names.
func (r *rendering) documents(budget *parseBudget) ([]*document, error) {
	var docs []*document
	for _, name := range slices.Sorted(maps.Keys(r.outputs)) {
		if !strings.HasSuffix(name, notesFile) {
			for offset, text := range splitDocuments(r.outputs[name]) {
				if err := budget.take(documentBytes); err != nil {
					return nil, &Error{File: name, Message: err.Error(), cause: err}
				}
				docs = append(docs, &document{Document: Document{Source: name, Text: trimKeptNewlines(text)}, rendering: r, offset: offset})
			}
		}
	}
	return docs, nil
}

// trimKeptNewlines trims a document that has a scalar which keeps its final newlines.
// Were that its last, the blank lines that a template's actions leave behind,
// and the newline that separates documents, would become data.
func trimKeptNewlines(text string) string {
	for rest := text; ; {
		before, after, found := strings.Cut(rest, "+")
		if !found {
			return text
		}
		if before = strings.TrimRight(before, "123456789"); strings.HasSuffix(before, " |") || strings.HasSuffix(before, " >") {
			return strings.TrimRight(text, " \t\r\n")
		}
		rest = after
	}
}

// rawOutput returns what the templates wrote, whether or not it is YAML.
func (r *rendering) rawOutput() string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.outputs)) {
		if text := r.outputs[name]; !strings.HasSuffix(name, notesFile) && strings.TrimSpace(text) != "" {
			writeDocument(&b, name, text)
		}
	}
	return b.String()
}
