package chart

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
)

// SchemaError reports values that a chart's values.schema.json refuses. It
// holds none of the values, since any of them may be a secret.
type SchemaError struct {
	Violations []Violation
}

// Violation is one way in which a value fails a schema.
type Violation struct {
	Schema  string   // such as "shop/charts/db/values.schema.json"
	Path    []string // within the outermost chart's values; a list index is "[0]"
	Message string
	// Origins are the places that set the value, the winner first, each
	// without its Value. There are none for a value that nobody set.
	Origins []values.Origin
	// Excerpt is the numbered lines around the winner, if it is in a file,
	// with only their keys.
	Excerpt string
}

// maxExcerpts is how many violations in one message come with their excerpt.
const maxExcerpts = 5

func (e *SchemaError) Error() string {
	var b strings.Builder
	b.WriteString("values do not meet the chart's schema")
	schema := ""
	for i, v := range e.Violations {
		if v.Schema != schema {
			schema = v.Schema
			b.WriteString("\n" + schema + ":")
		}
		b.WriteString("\n  " + v.String())
		if i < maxExcerpts {
			for line := range strings.Lines(v.Excerpt) {
				b.WriteString("\n    " + strings.Map(printable, strings.TrimSuffix(line, "\n")))
			}
		}
	}
	return b.String()
}

// String gives the value's path, what is wrong, and where it was set.
func (v Violation) String() string {
	text := cmp.Or(valuepath.Format(v.Path), "(top level)") + ": " + v.Message
	if len(v.Origins) > 0 {
		text += " (set by " + v.Origins[0].String() + ")"
	}
	return strings.Map(printable, text)
}

// finding is a violation relative to the values of one chart.
type finding struct {
	keys    []string
	message string
}

// explain turns the validator's tree of failures into violations, in order.
func (r *Resolved) explain(ctx context.Context, failure *jsonschema.ValidationError) ([]Violation, error) {
	var violations []Violation
	for _, f := range (describer{ctx, message.NewPrinter(language.English), map[string]string{}}).findings(failure) {
		if ctx.Err() != nil {
			break
		}
		keys := markIndexes(r.final, f.keys)
		v := Violation{Schema: r.Path() + "/" + schemaFile, Path: append(r.keys(), keys...), Message: f.message}
		if len(keys) > 0 {
			v.Origins = r.Origins(keys)
		}
		for i := range v.Origins {
			v.Origins[i].Value = nil
		}
		if len(v.Origins) > 0 {
			root := r.root()
			v.Excerpt = cmp.Or(root.user.Excerpt(v.Origins[0]), root.defaultExcerpt(v.Origins[0]))
		}
		violations = append(violations, v)
	}
	return violations, ctx.Err()
}

func markIndexes(tree any, keys []string) []string {
	keys = slices.Clone(keys)
	for i, key := range keys {
		list, isList := tree.([]any)
		if index, err := strconv.Atoi(key); isList && err == nil && index < len(list) {
			tree, keys[i] = list[index], "["+key+"]"
		} else {
			tree = nested.Value(tree, key)
		}
	}
	return keys
}

// describer words the validator's failures.
type describer struct {
	ctx     context.Context
	printer *message.Printer
	// choices holds what each enum or const allows, which can be long.
	choices map[string]string
}

// maxMessage bounds a message that lists what a schema allows.
const maxMessage = 2000

func shorten(text string) string {
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage], "") + "…"
}

func (d describer) findings(e *jsonschema.ValidationError) []finding {
	if d.ctx.Err() != nil {
		return []finding{{}}
	}
	var found []finding
	each := func(names []string, text string) {
		for _, name := range names {
			found = append(found, finding{append(slices.Clip(e.InstanceLocation), name), text})
		}
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Required:
		each(k.Missing, "is required")
	case *kind.AdditionalProperties:
		each(k.Properties, "is not a known key")
	case *kind.PropertyNames:
		each([]string{k.Property}, "is not an allowed name for a key")
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range e.Causes {
			found = append(found, d.findings(cause)...)
		}
	case *kind.AnyOf, *kind.OneOf:
		found = d.alternatives(e)
	}
	if len(found) == 0 {
		return []finding{{e.InstanceLocation, d.describe(e)}}
	}
	compare := func(a, b finding) int {
		return cmp.Or(slices.Compare(a.keys, b.keys), cmp.Compare(a.message, b.message))
	}
	slices.SortFunc(found, compare)
	return slices.CompactFunc(found, func(a, b finding) bool { return compare(a, b) == 0 })
}

// alternatives explains a value that fits none of several schemas. If only one
// of them is for the value's type, its failures are the ones that matter.
func (d describer) alternatives(e *jsonschema.ValidationError) []finding {
	var rightType [][]finding
	var reasons []string
	for _, cause := range e.Causes {
		found := d.findings(cause)
		if _, wrongType := cause.ErrorKind.(*kind.Type); !wrongType || len(cause.InstanceLocation) > len(e.InstanceLocation) {
			rightType = append(rightType, found)
		}
		below := found[0].keys[min(len(e.InstanceLocation), len(found[0].keys)):]
		reasons = append(reasons, strings.TrimSpace(valuepath.Format(below)+" "+found[0].message))
	}
	switch {
	case len(reasons) == 0:
		return nil
	case len(rightType) == 1:
		return rightType[0]
	}
	return []finding{{e.InstanceLocation, shorten("matches none of the allowed schemas: " + strings.Join(reasons, "; or "))}}
}

// describe words a failure. The validator's own text is used only where
// it does not quote the value.
func (d describer) describe(e *jsonschema.ValidationError) string {
	switch k := e.ErrorKind.(type) {
	case *kind.Enum, *kind.Const:
		key := e.SchemaURL + "/" + k.KeywordPath()[0]
		if d.choices[key] == "" {
			d.choices[key] = shorten(k.LocalizedString(d.printer))
		}
		return d.choices[key]
	case *kind.Pattern:
		return fmt.Sprintf("must match the pattern %q", shorten(k.Want))
	case *kind.Format:
		return "must be a valid " + k.Want
	case *kind.ContentEncoding:
		return "must be encoded as " + k.Want
	case *kind.ContentMediaType:
		return "must be " + k.Want
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want.Float64())
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want.Float64())
	case *kind.ExclusiveMinimum:
		return "must be above " + decimal(k.Want.Float64())
	case *kind.ExclusiveMaximum:
		return "must be below " + decimal(k.Want.Float64())
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want.Float64())
	case *kind.FalseSchema:
		return "is not allowed"
	}
	return shorten(e.ErrorKind.LocalizedString(d.printer))
}

func decimal(f float64, _ bool) string {
	return strconv.FormatFloat(f, 'f', -1, 64)
}
