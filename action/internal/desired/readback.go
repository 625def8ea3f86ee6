package desired

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
)

// ReadBack lists the changed values that a repair or an undo leaves in an object
// that the chart reads with lookup. Such a value, like a rotated password, may be
// the only copy, and only a render can tell whether the chart would keep it.
func (s *State) ReadBack(o *plan.Object) []merge.Path {
	switch {
	case o.Live == nil || o.Role != plan.Wanted:
		return nil
	case s.Undo != nil:
		before := s.Undo.SecretsRead[o.Ref]
		if before == nil {
			return nil
		}
		// What the attempt itself wrote does go back.
		return slices.DeleteFunc(changedValues(o), func(path merge.Path) bool { return !agreeAt(path, before.Object, o.Live.Object) })
	case s.Verb == Repair && !s.ReportOnly && mayRead(s.Record, o):
		return changedValues(o)
	}
	return nil
}

// changedValues lists the live values that writing the object would overwrite.
func changedValues(o *plan.Object) (paths []merge.Path) {
	drift, _ := merge.Drift(o.Live.Object, o.Desired.Object, merge.Options{}) // planning reports what does not merge
	for _, field := range drift {
		if field.Kind != merge.Added {
			paths = append(paths, field.Path)
		}
	}
	return paths
}

// mayRead reports whether a revision's source may look up one of its objects.
// Where the record lists no lookups, as Helm's do not, any Secret counts, unless
// the stored chart shows that it makes none.
func mayRead(r *release.Release, o *plan.Object) bool {
	if r.Inputs.KubeVersion == "" {
		return o.Ref.GroupKind() == kinds.Secret && (strings.Contains(o.From.Source, "/charts/") || mayCallLookup(r.Chart))
	}
	return slices.ContainsFunc(r.Inputs.OwnLookups, func(q release.OwnLookup) bool { return covers(q.Lookup, o.Ref) })
}

func covers(q release.Lookup, ref apply.Ref) bool {
	inNamespace := q.Namespace == "" || ref.Namespace == "" || q.Namespace == ref.Namespace
	return inNamespace && cmp.Or(q.Name, ref.Name) == ref.Name && schema.FromAPIVersionAndKind(q.APIVersion, q.Kind).GroupKind() == ref.GroupKind()
}

// mayCallLookup is true of any chart with dependencies, which a record lacks.
func mayCallLookup(c release.Chart) bool {
	if len(c.Metadata.Dependencies) > 0 {
		return true
	}
	content, err := c.Content()
	return err != nil || slices.ContainsFunc(content.Templates, func(f chart.File) bool { return bytes.Contains(f.Data, []byte("lookup")) })
}

// secretsRead returns the Secrets that the attempt's source may have looked up,
// as they were before it.
func (a Attempt) secretsRead() map[apply.Ref]*unstructured.Unstructured {
	found := map[apply.Ref]*unstructured.Unstructured{}
	for _, o := range a.Plan.Objects {
		if o.Ref.GroupKind() == kinds.Secret && o.Live != nil && mayRead(a.Plan.Record, o) {
			found[o.Ref] = o.Live
		}
	}
	return found
}
