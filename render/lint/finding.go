package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/values"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	// Error is something that fails an install, or that Helm's lint refuses.
	Error Severity = "error"
	// Warning is probably a mistake, or fails on some clusters.
	Warning Severity = "warning"
	// Info is advice.
	Info Severity = "info"
)

// Rule names the check behind a finding.
type Rule string

// The rules.
const (
	RuleLoad          Rule = "load"           // the chart cannot be read
	RuleMetadata      Rule = "metadata"       // Chart.yaml
	RuleDependency    Rule = "dependency"     // the declared dependencies against charts/
	RuleLayout        Rule = "layout"         // files that are missing or out of place
	RuleKubeVersion   Rule = "kube-version"   // the chart's kubeVersion against the target
	RuleSchema        Rule = "schema"         // values against values.schema.json
	RuleUnusedValue   Rule = "unused-value"   // a user's value that no template reads
	RuleTemplate      Rule = "template"       // an error or warning of the render
	RuleRequiredValue Rule = "required-value" // the chart called required or fail
	RuleName          Rule = "name"           // an object's name, namespace or labels
	RuleSelector      Rule = "selector"       // a workload's selector against its pods
	RuleUnknownKind   Rule = "unknown-kind"   // a built-in group has no such kind
	RuleUnknownField  Rule = "unknown-field"  // a built-in kind has no such field
	RuleFieldType     Rule = "field-type"     // a field of a built-in kind has the wrong type
	RuleRemovedAPI    Rule = "removed-api"    // the target no longer serves the API version
	RuleDeprecatedAPI Rule = "deprecated-api" // the target serves it, but later versions will not
)

// Finding is one thing that is wrong, or worth knowing. It holds no Secret values.
type Finding struct {
	Severity Severity `json:"severity"`
	Rule     Rule     `json:"rule"`
	// File is a chart's file, named as in "shop/charts/db/templates/job.yaml",
	// or a user's values file. It is empty for a flag or a value from Go.
	File string `json:"file,omitempty"`
	// Line is counted from 1, and is 0 when the finding has none.
	Line int `json:"line,omitempty"`
	// Object is, for example, "Deployment/web".
	Object string `json:"object,omitempty"`
	// Field is a path in the object, in the values, or in Chart.yaml.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	// Suggestion is the key, field, kind or API version that was probably meant.
	Suggestion string `json:"suggestion,omitempty"`
	// Origins are the places, other than File, that set the values involved.
	// Their Value is always nil.
	Origins []values.Origin `json:"origins,omitempty"`
}

// String gives the finding as "[ERROR] file:line: object: message (rule)".
func (f Finding) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "[%s] ", strings.ToUpper(string(f.Severity)))
	for _, part := range []string{place(f.File, f.Line), f.Object} {
		if part != "" {
			b.WriteString(part + ": ")
		}
	}
	b.WriteString(strings.ReplaceAll(f.Message, "\n", "\n\t"))
	if len(f.Origins) > 0 {
		b.WriteString("; see " + f.Origins[0].String())
		for _, o := range f.Origins[1:] {
			b.WriteString(", " + o.String())
		}
	}
	fmt.Fprintf(&b, " (%s)", f.Rule)
	return b.String()
}

func place(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}

// suggesting adds a guess at what was meant, if there is one.
func (f Finding) suggesting(meant string) Finding {
	if meant != "" {
		f.Suggestion, f.Message = meant, f.Message+" (did you mean "+meant+"?)"
	}
	return f
}

// setAt puts a finding about a value at the first of the places that set it.
func (f Finding) setAt(origins []values.Origin) Finding {
	switch {
	case len(origins) == 0:
	case origins[0].File != "":
		f.File, f.Line = origins[0].File, origins[0].Line
	case origins[0].Flag != "":
		f.File, f.Origins = "", []values.Origin{{Flag: origins[0].Flag}}
	}
	return f
}

// Report is the outcome of a lint.
type Report struct {
	// Findings are in order of file and line.
	Findings []Finding `json:"findings"`
}

// Failed reports whether there is an error or, if strict, a warning.
func (r *Report) Failed(strict bool) bool {
	return r != nil && slices.ContainsFunc(r.Findings, func(f Finding) bool {
		return f.Severity == Error || strict && f.Severity == Warning
	})
}

func newReport(findings []Finding) *Report {
	r, seen := &Report{Findings: []Finding{}}, map[string]bool{}
	for _, f := range findings {
		if text := f.String(); !seen[text] {
			seen[text], r.Findings = true, append(r.Findings, f)
		}
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line)
	})
	return r
}
