package lint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render"
)

const (
	// maxPerObject bounds the findings about one object, each of which is traced.
	maxPerObject = 50
)

// object is a rendered object under inspection.
type object struct {
	render.Object
	flaws   []flaw
	secrets []string
}

// flaw is a finding that has no place yet.
type flaw struct {
	Finding
	key     string // of the field, unless it is one that the kind declares
	isEntry bool   // the key is a map's, and its value is at fault
	onKey   bool   // the line of the field's key is wanted, not that of its value
}

func (o *object) add(f flaw) {
	if len(o.flaws) < maxPerObject {
		o.flaws = append(o.flaws, f)
	}
}

func (o *object) addf(severity Severity, rule Rule, field, format string, args ...any) {
	o.add(flaw{Finding: Finding{Severity: severity, Rule: rule, Field: field, Message: fmt.Sprintf(format, args...)}})
}

// checkObjects checks objects, hooks and CRDs. If the result is incomplete, as
// it lacks values that the chart requires, what values can cure is no error.
func (l *linter) checkObjects(ctx context.Context, result *render.Result, incomplete bool) {
	rendered := slices.Clone(result.Objects)
	for _, hook := range result.Hooks {
		if _, hasItems := hook.Object.Object["items"]; !hasItems || !strings.HasSuffix(hook.GetKind(), "List") {
			rendered = append(rendered, hook.Object)
			continue
		}
		items, err := render.ParseManifest(hook.Text, nil)
		if failure, ok := errors.AsType[*render.Error](err); ok {
			l.add(Finding{Severity: Error, Rule: RuleTemplate, File: hook.Source, Message: failure.Message})
		}
		for _, item := range items {
			item.Source = hook.Source
			rendered = append(rendered, item)
		}
	}
	crds, err := result.CRDs()
	if err != nil {
		l.addError(err, result.Chart.Path())
	}
	for i, each := range slices.Concat(rendered, crds) {
		if ctx.Err() != nil {
			return
		}
		o, isCRD := &object{Object: each}, i >= len(rendered)
		if isCRD && o.GetKind() != "CustomResourceDefinition" {
			o.addf(Warning, RuleLayout, "kind", "crds/ is meant for CustomResourceDefinitions only")
		}
		if l.checkObject(o); len(o.flaws) > 0 && !isCRD {
			o.findSecrets(ctx, result)
		}
		for _, f := range o.flaws {
			if incomplete && !isCRD && f.Severity == Error && slices.Contains([]Rule{RuleName, RuleSelector, RuleFieldType}, f.Rule) {
				f.Severity = Warning
			}
			if isCRD {
				l.add(o.placeInFile(result, f))
			} else {
				l.add(o.trace(ctx, result, f))
			}
		}
	}
}

func (l *linter) checkObject(o *object) {
	if o.GetAPIVersion() == "" || o.GetKind() == "" {
		o.addf(Error, RuleTemplate, "", "a document has no apiVersion or no kind, and cannot be applied")
		return
	}
	kind, isBuiltin := kinds.Builtins().Kinds[o.GetAPIVersion()+"/"+o.GetKind()]
	l.checkNames(o, isBuiltin)
	if !isBuiltin {
		l.checkUnknownKind(o)
		return
	}
	l.checkLifecycle(o, kind)
	checkSelector(o)
	unknown := Error
	if l.minor > kinds.CatalogMinor {
		unknown = Warning // the field may be newer than the table
	}
	o.checkShape(kind.Shape, o.Unstructured.Object, "", unknown)
}

func (l *linter) checkLifecycle(o *object, k kinds.Entry) {
	f := Finding{Severity: Warning, Field: "apiVersion", Message: o.GetAPIVersion() + " " + o.GetKind()}
	switch {
	case k.Removed != 0 && l.minor >= k.Removed:
		f.Severity, f.Rule = l.onTarget, RuleRemovedAPI
		f.Message += fmt.Sprintf(" was removed in Kubernetes 1.%d", k.Removed)
	case k.Deprecated != 0 && l.minor >= k.Deprecated:
		f.Rule = RuleDeprecatedAPI
		f.Message += fmt.Sprintf(" is deprecated since Kubernetes 1.%d", k.Deprecated)
		if k.Removed != 0 {
			f.Message += fmt.Sprintf(", and removed in 1.%d", k.Removed)
		}
	case l.minor < k.Introduced:
		o.addf(Warning, RuleUnknownKind, f.Field, "%s is not served before Kubernetes 1.%d", f.Message, k.Introduced)
		return
	default:
		return
	}
	if successor := kinds.Builtins().Successor(k, l.minor); successor != "" {
		apiVersion, kind := kinds.SplitName(successor)
		f.Suggestion, f.Message = apiVersion, f.Message+"; use "+apiVersion+" "+kind
	}
	o.add(flaw{Finding: f})
}

// checkUnknownKind reports a kind that claims to be built in. A group without
// a dot cannot be that of a CRD.
func (l *linter) checkUnknownKind(o *object) {
	table, group := kinds.Builtins(), kinds.GroupOf(o.GetAPIVersion())
	if !table.Groups[group] && strings.Contains(group, ".") {
		return
	}
	var siblings []string
	var home string // a stable API version that has the kind
	for _, name := range slices.Sorted(maps.Keys(table.Kinds)) {
		apiVersion, kind := kinds.SplitName(name)
		if apiVersion == o.GetAPIVersion() {
			siblings = append(siblings, kind)
		} else if kind == o.GetKind() && !kinds.IsPrerelease(apiVersion) {
			home = apiVersion
		}
	}
	f := Finding{Severity: Warning, Rule: RuleUnknownKind, Field: "apiVersion"}
	f.Message = fmt.Sprintf("Kubernetes 1.%d has no kind %s in %s", kinds.CatalogMinor, o.GetKind(), o.GetAPIVersion())
	meant := home
	if meant == "" {
		f.Field, meant = "kind", nearest(o.GetKind(), siblings)
	}
	// Prereleases come and go, and distributions add kinds of their own.
	if meant != "" && !kinds.IsPrerelease(o.GetAPIVersion()) && l.minor <= kinds.CatalogMinor {
		f.Severity = Error
	}
	o.add(flaw{Finding: f.suggesting(meant)})
}

func (o *object) label(name string) string {
	if o.GetKind() == "" || name == "" {
		return o.GetKind()
	}
	return o.GetKind() + "/" + name
}

// findSecrets notes which of the texts that identify the object come from a
// secret value. Findings repeat no other text of it than these and keys.
func (o *object) findSecrets(ctx context.Context, result *render.Result) {
	for _, field := range [][2]string{
		{"metadata.name", o.GetName()}, {"metadata.generateName", o.GetGenerateName()}, {"kind", o.GetKind()}, {"apiVersion", o.GetAPIVersion()},
	} {
		if field[1] == "" {
			continue
		}
		if e, err := result.Explain(ctx, o.Object, field[0]); err == nil && slices.ContainsFunc(e.Values, func(v render.Value) bool { return v.Secret }) {
			o.secrets = append(o.secrets, field[1])
		}
	}
}

// trace gives a flaw the line that wrote its field, and the places of the
// values in it. It masks what comes from a secret.
func (o *object) trace(ctx context.Context, result *render.Result, f flaw) Finding {
	f.File, f.Object = o.Source, o.label(cmp.Or(o.GetName(), o.GetGenerateName()))
	for _, secret := range o.secrets {
		f.Object, f.Message = strings.ReplaceAll(f.Object, secret, redact.Marker), strings.ReplaceAll(f.Message, secret, redact.Marker)
	}
	field := f.Field
	if f.onKey {
		field = joinField(field, "?") // what is absent is traced to its parent's key
	}
	e, err := result.Explain(ctx, o.Object, field)
	if err != nil || len(e.Frames) == 0 {
		return f.withKeyMasked(o.GetKind() == "Secret")
	}
	frame := e.Frames[0]
	if f.key == "" || f.isEntry || !strings.Contains(markedLine(frame.Excerpt), f.key) {
		if f.onKey && len(e.Values) == 0 { // a key that toYaml wrote is traced by what is below it
			if below, err := result.Explain(ctx, o.Object, f.Field); err == nil {
				e.Values = below.Values
			}
		}
		f.Origins = originsOf(e.Values)
		// A library's helper that only passes values on is not where to look.
		own, _, _ := strings.Cut(o.Source, "/templates/")
		at := slices.IndexFunc(e.Frames, func(fr render.Frame) bool { return strings.HasPrefix(fr.File, own+"/templates/") })
		if at >= 0 && len(e.Values) > 0 {
			frame = e.Frames[at]
		}
	}
	f.File, f.Line = frame.File, frame.Line
	shown := cmp.Or(markedLine(e.Rendered), markedLine(e.Frames[0].Excerpt))
	return f.withKeyMasked(strings.Contains(shown, redact.Marker) && !strings.Contains(shown, f.key))
}

// withKeyMasked hides a key that may be a line of a secret that lost its
// indentation. A slip of the pen on a real field is none.
func (f flaw) withKeyMasked(hide bool) Finding {
	if hide && f.key != "" && !strings.EqualFold(f.key, f.Suggestion) {
		parent := strings.TrimSuffix(f.Field, joinField("x", f.key)[1:])
		if parent == f.Field {
			parent = ""
		}
		hidden := strings.TrimPrefix(parent+"."+redact.Marker, ".")
		f.Message, f.Field = strings.Replace(f.Message, " "+f.Field, " "+hidden, 1), hidden
	}
	return f.Finding
}

func markedLine(lines []render.Line) string {
	for _, line := range lines {
		if line.Marked {
			return line.Text
		}
	}
	return ""
}

// placeInFile gives a flaw its line in a file of crds/, which is no template.
func (o *object) placeInFile(result *render.Result, f flaw) Finding {
	f.File, f.Object = o.Source, o.label(o.GetName())
	for _, file := range result.Chart.CRDs() {
		if file.Name != o.Source {
			continue
		}
		before, _, found := strings.Cut(string(file.Data), o.Text)
		if span, ok := yamltree.Locate([]byte(o.Text), f.Field); found && ok {
			f.Line = strings.Count(before, "\n") + span.Line
		}
	}
	return f.withKeyMasked(o.GetKind() == "Secret")
}
