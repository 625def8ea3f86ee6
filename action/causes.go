package action

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Cause says why a field changes. Edited and EditedBy are always filled in. The other
// fields are set only if [DeployOptions.Explain] asks for it.
type Cause struct {
	Path merge.Path `json:"path"`
	// Edited is set if the field is unchanged in the manifest but was changed in the
	// cluster. EditedBy is empty if the field was removed, because the server does
	// not record who removes a field.
	Edited   bool          `json:"edited,omitempty"`
	EditedBy []merge.Owner `json:"editedBy,omitempty"`
	// Values are the chart values that the field depends on, directly or through a
	// condition, and that differ from the last revision's. They include built-in
	// objects, and functions such as now.
	Values []render.Value `json:"values,omitempty"`
	// File and Line are where the field is written, if no value explains it. Line is
	// 0 for a field that the file no longer writes.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// explainedFields bounds the fields of one object that get a cause.
const explainedFields = 100

// explainer traces fields to what differs between two records. A nil one finds
// only edits.
type explainer struct {
	before, after *release.Release
	rendered      *render.Result
	// earlier returns a rendering that may have the fields that go, or nil.
	earlier func() *render.Result
	// old and now are the records' values, with the defaults of the outermost chart.
	old, now  map[string]any
	sameChart bool
}

func newExplainer(before, after *release.Release, rendered *render.Result, earlier func() *render.Result) *explainer {
	if before == nil || rendered == nil {
		return nil
	}
	e := &explainer{sameChart: before.Chart.Equal(after.Chart), before: before, after: after, rendered: rendered, earlier: earlier}
	var err error
	if e.old, err = before.AllValues(); err != nil { // the stored chart is damaged
		e.old = before.Values
	}
	e.now, _ = after.AllValues() // it was encoded just now
	return e
}

// renderWithValuesOf renders the new source with a record's values, when first
// called. If that fails, it returns nil.
func renderWithValuesOf(ctx context.Context, r *release.Release, state *desired.State) func() *render.Result {
	return sync.OnceValue(func() *render.Result {
		in := state.Input
		var err error
		if in.Values, err = values.From(r.Values); err != nil {
			return nil
		}
		result, _ := state.Source.Render(ctx, in)
		return result
	})
}

// causes explains the fields of a change to o. stored is o's last form in a
// record, and nil where the change is not to a live object.
func (e *explainer) causes(ctx context.Context, c *Change, o render.Object, stored *unstructured.Unstructured) []Cause {
	var causes []Cause
	var owners *merge.Ownership
	for _, f := range c.Fields[:min(len(c.Fields), explainedFields)] {
		cause := Cause{Path: f.Path}
		if stored != nil && c.Live != nil && isAsStored(f, stored.Object, o.Object) {
			if owners == nil {
				owners, _ = merge.ReadOwnership(c.Live.Object) // without them, the editor has no name
			}
			if cause.Edited = true; owners != nil && f.Kind != merge.Added {
				cause.EditedBy = owners.Owners(f.Path)
			}
		} else if e == nil || !e.trace(ctx, &cause, o, f) {
			continue
		}
		causes = append(causes, cause)
	}
	return causes
}

// isAsStored reports whether both manifests set a field, and alike. An item of a
// list without keys is judged by the whole list.
func isAsStored(f merge.Change, stored, desired map[string]any) bool {
	path := wholeList(f.Path)
	was, wasSet := path.Get(stored)
	is, isSet := path.Get(desired)
	return wasSet && isSet && reflect.DeepEqual(was, is)
}

// wholeList cuts a path before its first index.
func wholeList(path merge.Path) merge.Path {
	list := path
	for p := path; !p.IsZero(); p = p.Parent() {
		if text := p.String(); strings.HasSuffix(text, "]") {
			if _, err := strconv.Atoi(text[strings.LastIndexByte(text, '[')+1 : len(text)-1]); err == nil {
				list = p.Parent()
			}
		}
	}
	return list
}

// trace fills in the values or the line behind a field, and reports whether it could.
func (e *explainer) trace(ctx context.Context, cause *Cause, o render.Object, f merge.Change) bool {
	result := e.rendered
	if f.Kind == merge.Removed {
		if result = e.earlier(); result == nil {
			return false
		}
	}
	path := f.Path.String()
	explanation, err := result.Explain(ctx, o, path)
	if key, inData := strings.CutPrefix(path, "data"); err == nil && !explanation.Exact && inData && o.GetKind() == "Secret" {
		explanation, err = result.Explain(ctx, o, "stringData"+key)
	}
	if err == nil && explanation.Exact {
		cause.Values = e.changedValues(explanation)
	}
	switch {
	case len(cause.Values) > 0:
	case f.Kind == merge.Removed && !e.sameChart:
		cause.File = o.Source
	case f.Kind != merge.Removed && err == nil && explanation.Exact && len(explanation.Frames) > 0:
		cause.File, cause.Line = explanation.Frames[0].File, explanation.Frames[0].Line
	default: // the server or the SDK sets it
		return false
	}
	for i, v := range cause.Values {
		if f.Kind == merge.Removed && v.Path != nil { // it is the new value that removes it
			cause.Values[i] = render.Value{Name: v.Name, Path: v.Path, Origins: e.rendered.Chart.Origins(v.Path)}
			for j := range cause.Values[i].Origins {
				cause.Values[i].Origins[j].Value = nil
			}
		}
	}
	return true
}

// changedValues returns the inputs that are known to differ or, without any, the
// functions whose results may.
func (e *explainer) changedValues(explanation *render.Explanation) []render.Value {
	if known := slices.DeleteFunc(slices.Concat(explanation.Values, explanation.Conditions), func(v render.Value) bool { return !e.differs(v) }); len(known) > 0 {
		return known
	}
	return slices.DeleteFunc(slices.Clone(explanation.Values), func(v render.Value) bool { return v.Path != nil || strings.HasPrefix(v.Name, ".") })
}

func (e *explainer) differs(v render.Value) bool {
	was, is := e.before.Chart.Metadata, e.after.Chart.Metadata
	switch {
	case v.Path != nil:
		// As JSON, since a record that Helm wrote keeps no number's type.
		old, _ := json.Marshal(valueAt(e.old, v.Path))
		now, _ := json.Marshal(valueAt(e.now, v.Path))
		return string(old) != string(now)
	case v.Name == ".Chart.Version":
		return was.Version != is.Version
	case v.Name == ".Chart.AppVersion":
		return was.AppVersion != is.AppVersion
	case v.Name == ".Release.Revision":
		return e.before.Revision != e.after.Revision
	case v.Name == ".Release.IsInstall", v.Name == ".Release.IsUpgrade":
		return e.before.Revision == 1 && e.after.Revision > 1
	}
	return false
}

func valueAt(tree any, path []string) any {
	for _, key := range path {
		items, isList := tree.([]any)
		if i, err := strconv.Atoi(strings.Trim(key, "[]")); isList && err == nil && i >= 0 && i < len(items) {
			tree = items[i]
		} else {
			tree = nested.Value(tree, key)
		}
	}
	return tree
}
