package desired

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// sameSettings compares what the caller chose.
func sameSettings(current, next *release.Release) bool {
	if MethodOf(current) != MethodOf(next) || !maps.Equal(current.Labels, next.Labels) || !sameRules(current.Inputs.Ignore, next.Inputs.Ignore) {
		return false
	}
	// As JSON, since a record that Helm wrote keeps no number's type.
	a, errA := json.Marshal(current.Values)
	b, errB := json.Marshal(next.Values)
	return len(current.Values)+len(next.Values) == 0 || errA == nil && errB == nil && string(a) == string(b)
}

// sameRevision reports whether next would only repeat current. Objects are
// compared, not text: Helm 3 and 4 differ in white space and in order.
func sameRevision(current, next *release.Release, objects []render.Object) bool {
	if !sameSettings(current, next) || len(current.Hooks) != len(next.Hooks) {
		return false
	}
	if (current.Inputs.Source != next.Inputs.Source || next.Inputs.Digest == "") && !sameChart(current, next) {
		return false
	}
	if current.Manifest != next.Manifest {
		stored, err := history.Objects(current, objects)
		if err != nil || !sameObjects(stored, objects) {
			return false
		}
	}
	return slices.Equal(hookTexts(current), hookTexts(next))
}

func sameChart(current, next *release.Release) bool {
	if current.Inputs.Digest != "" {
		return current.Chart.Equal(next.Chart)
	}
	// Helm's versions disagree on the defaults that they store, and what those
	// do to the objects is compared anyway.
	a, errA := current.Chart.Content()
	b, errB := next.Chart.Content()
	a.Values, b.Values = nil, nil
	return errA == nil && errB == nil && release.NewChart(current.Chart.Metadata, a).Equal(release.NewChart(next.Chart.Metadata, b))
}

func sameObjects(a, b []render.Object) bool {
	byRef := make(map[apply.Ref]map[string]any, len(a))
	for _, o := range a {
		byRef[apply.RefOf(o.Unstructured)] = o.Object
	}
	return len(byRef) == len(b) && !slices.ContainsFunc(b, func(o render.Object) bool {
		return !reflect.DeepEqual(byRef[apply.RefOf(o.Unstructured)], o.Object)
	})
}

func hookTexts(r *release.Release) []string {
	texts := make([]string, len(r.Hooks))
	for i, hook := range r.Hooks {
		texts[i] = strings.TrimSpace(hook.Manifest)
	}
	slices.Sort(texts)
	return texts
}
