package lint

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
	"github.com/fairlead-sdk/fairlead/render"
)

// checkRendering checks the values, the templates and their output. It returns
// nil if the values cannot be applied to the chart.
func (l *linter) checkRendering(ctx context.Context, original *chart.Chart) *chart.Resolved {
	name := original.Metadata().Name
	c, err := l.renderable(original)
	var resolved *chart.Resolved
	if err == nil {
		resolved, err = c.Resolve(l.opts.Input.Values)
	}
	if err != nil {
		l.addError(err, name)
		return nil
	}
	if !l.opts.Render.SkipSchema {
		l.checkSchema(ctx, resolved)
	}
	opts := l.opts.Render
	opts.SkipSchema, opts.Lenient = true, true
	result, err := render.Chart(c, opts).Render(ctx, l.opts.Input)
	if err == nil {
		l.checkResult(ctx, result)
	} else {
		l.addError(err, name)
		// The fault may only follow from a value that the chart asked for.
		if limit := (*render.LimitError)(nil); !errors.As(err, &limit) {
			opts.Lenient = false
			_, err = render.Chart(c, opts).Render(ctx, l.opts.Input)
			if rejection, ok := errors.AsType[*render.Error](err); ok && errors.Is(err, render.ErrRejected) {
				l.addRejection(rejection)
			}
		}
	}
	if !l.derived && original.Metadata().Type != chart.TypeLibrary {
		l.checkUnused(ctx, original, result)
	}
	return resolved
}

// renderable removes what would stop a render before its templates are read:
// missing dependencies, an unmet kubeVersion, and being a library.
func (l *linter) renderable(c *chart.Chart) (*chart.Chart, error) {
	m := c.Metadata()
	declared := len(m.Dependencies)
	m.Dependencies = slices.DeleteFunc(m.Dependencies, func(d chart.Dependency) bool { return len(vendored(c, d)) == 0 })
	if len(m.Dependencies) == declared && m.Type != chart.TypeLibrary && c.CheckKubeVersion(l.kubeVersion) == nil {
		return c, nil
	}
	if m.KubeVersion = ""; m.Type == chart.TypeLibrary {
		m.Type = chart.TypeApplication
		files := slices.DeleteFunc(c.AllFiles(), func(f chart.File) bool {
			return strings.HasPrefix(f.Name, "templates/") && !isPartial(f.Name)
		})
		var err error
		if c, err = chart.New(files, l.opts.Load); err != nil {
			return nil, err
		}
	}
	return c.WithMetadata(m)
}

func isPartial(name string) bool { return strings.HasPrefix(path.Base(name), "_") }

func (l *linter) checkSchema(ctx context.Context, resolved *chart.Resolved) {
	err := resolved.Validate(ctx, l.opts.Render.Schema)
	if err == nil {
		return
	} else if _, ok := errors.AsType[*chart.SchemaError](err); ok {
		l.addError(err, resolved.Path())
		return
	}
	f := Finding{Severity: Error, Rule: RuleSchema, File: resolved.Path() + "/values.schema.json", Message: err.Error()}
	if bad, ok := errors.AsType[*chart.FileError](err); ok {
		f.File, f.Line, f.Message = inChart(resolved.Path(), bad.File), bad.Line, bad.Err.Error()
	}
	if errors.Is(err, chart.ErrExternalReference) {
		f.Severity, f.Message = Warning, "the values were not checked: "+f.Message
	}
	l.add(f)
}

func inChart(root, file string) string {
	if strings.HasPrefix(file, root+"/") {
		return file
	}
	return path.Join(root, file)
}

// addError turns the error of a render into findings. root names the chart.
func (l *linter) addError(err error, root string) {
	if failure, ok := errors.AsType[*render.Error](err); ok {
		l.add(templateFinding(failure))
	} else if errors.Is(err, render.ErrInvalidInput) {
		l.err = cmp.Or(l.err, err)
	} else if schema, ok := errors.AsType[*chart.SchemaError](err); ok {
		for _, v := range schema.Violations {
			f := Finding{Severity: Error, Rule: RuleSchema, File: v.Schema, Field: valuepath.Format(v.Path)}
			f.Message = cmp.Or(f.Field, "the top level") + ": " + v.Message
			l.add(f.setAt(v.Origins))
		}
	} else if bad, ok := errors.AsType[*chart.FileError](err); ok {
		l.add(Finding{Severity: Error, Rule: RuleLoad, File: inChart(root, bad.File), Line: bad.Line, Message: bad.Err.Error()})
	} else if bad, ok := errors.AsType[*values.Error](err); ok {
		f := Finding{Severity: Error, Rule: RuleSchema, File: root, Message: bad.Err.Error()}
		l.add(f.setAt([]values.Origin{{File: bad.File, Line: bad.Line, Flag: bad.Flag}}))
	} else {
		l.add(Finding{Severity: Error, Rule: RuleTemplate, File: root, Message: err.Error()})
	}
}

func templateFinding(e *render.Error) Finding {
	f := Finding{Severity: Error, Rule: RuleTemplate, File: e.File, Line: e.Line, Message: strings.TrimSpace(e.Message), Origins: originsOf(e.Values)}
	if e.Expression != "" && len(e.Expression) <= 120 {
		f.Message += ", in {{ " + e.Expression + " }}"
	}
	if last := len(e.Frames) - 1; last > 0 {
		f.Message += "; reached from " + place(e.Frames[last].File, e.Frames[last].Line)
	}
	return f
}

// addRejection reports required or fail. A chart may well ask for values that
// have no default; values of the user's that it refuses deserve a warning.
func (l *linter) addRejection(e *render.Error) {
	f := templateFinding(e)
	if f.Rule, f.Severity = RuleRequiredValue, Warning; l.derived || l.opts.Input.Values.IsZero() {
		f.Severity = Info
	}
	l.add(f)
}

// originsOf returns where the first few values were set.
func originsOf(used []render.Value) []values.Origin {
	var origins []values.Origin
	for _, v := range used {
		if len(v.Origins) == 0 || len(origins) == 3 {
			continue
		}
		o := values.Origin{File: v.Origins[0].File, Line: v.Origins[0].Line, Flag: v.Origins[0].Flag}
		if o != (values.Origin{}) && !slices.Contains(origins, o) {
			origins = append(origins, o)
		}
	}
	return origins
}

func (l *linter) checkResult(ctx context.Context, result *render.Result) {
	// If the templates cannot be traced, the objects are still worth checking.
	rejections, err := result.Rejections(ctx)
	for _, rejection := range rejections {
		l.addRejection(rejection)
	}
	root := result.Chart.Path()
	for _, warning := range result.Warnings {
		f := Finding{Severity: Warning, Rule: RuleTemplate, File: root, Message: warning}
		if file, message, ok := strings.Cut(warning, ": "); ok {
			f.File, f.Line, f.Message = file, hookLine(result.Chart, file, message), message
		}
		// These two have findings of their own, with a line.
		if !strings.HasSuffix(warning, "cannot be applied") && warning != "chart "+root+" is deprecated" {
			l.add(f)
		}
	}
	l.checkObjects(ctx, result, len(rejections) > 0 || err != nil)
}

// hookLine returns the line of a hook annotation whose value a warning of the
// render repeats, if the template has exactly one such line.
func hookLine(c *chart.Resolved, file, warning string) int {
	for _, sub := range c.Subcharts {
		if strings.HasPrefix(file, sub.Path()+"/") {
			return hookLine(sub, file, warning)
		}
	}
	data, _ := c.Chart.File(strings.TrimPrefix(file, c.Path()+"/"))
	found := 0
	for i, line := range strings.Split(string(data), "\n") {
		key, value, _ := strings.Cut(line, ":")
		named := func(word string) bool {
			word = strings.Trim(word, "\"' \r")
			return strings.Contains(warning, `"`+word+`"`) || word == "crd-install" && strings.Contains(warning, word)
		}
		if strings.Contains(key, "helm.sh/hook") && slices.ContainsFunc(strings.Split(value, ","), named) {
			if found != 0 {
				return 0
			}
			found = i + 1
		}
	}
	return found
}

// checkSubcharts checks the files of c's subcharts, and renders those that are
// not enabled in resolved. prefix is c's name in findings.
func (l *linter) checkSubcharts(ctx context.Context, c *chart.Chart, resolved *chart.Resolved, prefix string) {
	for _, sub := range c.Subcharts() {
		name := localNames(c, sub)[0]
		at := slices.IndexFunc(resolved.Subcharts, func(r *chart.Resolved) bool { return r.Chart == sub || r.Chart.Digest() == sub.Digest() })
		if at >= 0 {
			name = resolved.Subcharts[at].Metadata.Name
		}
		subPrefix := prefix + "/charts/" + name
		l.checkFiles(sub, subPrefix)
		if at >= 0 {
			l.checkSubcharts(ctx, sub, resolved.Subcharts[at], subPrefix)
		} else if own := l.checkDisabled(ctx, sub, resolved.Values[name], resolved.Values["global"], subPrefix); own != nil {
			l.checkSubcharts(ctx, sub, own, subPrefix)
		}
	}
}

// checkDisabled renders a subchart by itself, with what its parent would give it.
func (l *linter) checkDisabled(ctx context.Context, c *chart.Chart, section, global any, prefix string) *chart.Resolved {
	// Both are parts of values that were accepted whole.
	given, _ := values.From(section)
	if global != nil {
		shared, _ := values.From(map[string]any{"global": global})
		given = values.Merge(given, shared)
	}
	own := *l
	own.findings, own.derived, own.opts.Input.Values = nil, true, given
	resolved := own.checkRendering(ctx, c)
	rename := func(file *string) {
		if rest, ok := strings.CutPrefix(*file, c.Metadata().Name); ok {
			*file = prefix + rest
		}
	}
	for _, f := range own.findings {
		if f.Rule == RuleTemplate && f.Severity == Error {
			// It may count on named templates or values of its parent.
			f.Severity, f.Message = Warning, "rendered without its parent: "+f.Message
		}
		rename(&f.File)
		for i := range f.Origins {
			rename(&f.Origins[i].File)
		}
		l.add(f)
	}
	l.err = own.err
	return resolved
}
