package desired

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// sameSettings compares what the caller chose.
func sameSettings(current, next *release.Release) bool {
	if MethodOf(current) != MethodOf(next) || !maps.Equal(current.Labels, next.Labels) || !sameRules(current.Inputs.Ignore, next.Inputs.Ignore) {
		return false
	}
	if !maps.Equal(current.Annotations, next.Annotations) || !slices.EqualFunc(current.OwnerReferences, next.OwnerReferences, sameOwner) {
		return false
	}
	if !slices.Equal(current.Sensitive.Paths, next.Sensitive.Paths) {
		return false
	}
	// As JSON, since a record that Helm wrote keeps no number's type.
	a, errA := json.Marshal(current.Values)
	b, errB := json.Marshal(next.Values)
	return len(current.Values)+len(next.Values) == 0 || errA == nil && errB == nil && string(a) == string(b)
}

// sameRevision reports whether next would only repeat current. Objects are
// compared, not text: Helm 3 and 4 differ in white space and in order.
func sameRevision(current, next *release.Release, s *State) bool {
	if !sameSettings(current, next) {
		return false
	}
	sameSource := current.Inputs.Source == next.Inputs.Source && next.Inputs.Source != unknownSource
	if !sameSource && !sameChart(current, next) {
		return false
	}
	if current.Manifest != next.Manifest {
		stored, err := history.Objects(current, s.Objects)
		if err != nil || !sameObjects(stored, s.Objects) {
			return false
		}
	}
	counts := runsOnUpgrade(s.Options)
	if !sameSource && current.Inputs.Digest != "" && next.Inputs.Source != unknownSource {
		// A subchart has changed, and its hooks for tests or an uninstall must be recorded.
		counts = func(release.Hook) bool { return true }
	}
	return slices.Equal(hookTexts(current, counts), hookTexts(next, counts))
}

// laterHooksChanged reports whether the hooks for a test, a rollback or an uninstall
// have changed, where no digest tells whether the source has, as under a
// post-renderer without an ID. Such hooks often have random names, so it renders
// once more, and passes over what differs between the two renders.
func laterHooksChanged(ctx context.Context, current, next *release.Release, s *State) bool {
	if current.Inputs.Source == "" || current.Inputs.Source != unknownSource && next.Inputs.Source != unknownSource {
		return false
	}
	runsLater := func(hook release.Hook) bool {
		return slices.ContainsFunc(hook.Events, func(e string) bool { return !strings.HasSuffix(e, "-install") && !strings.HasSuffix(e, "-upgrade") })
	}
	was, is := hookTexts(current, runsLater), hookTexts(next, runsLater)
	if slices.Equal(was, is) {
		return false
	}
	in := s.Input
	in.Revision, in.Draws = cmp.Or(current.RollbackRevision, current.Revision), nil
	in.IsUpgrade = in.Revision > 1
	rendered, err := s.Source.Render(ctx, in)
	if err != nil {
		return true
	}
	hooks := recordedHooks(rendered)
	stored, first, again := hookTrees(in.Namespace, current.Hooks, runsLater), hookTrees(in.Namespace, next.Hooks, runsLater), hookTrees(in.Namespace, hooks, runsLater)
	for ref, hook := range first {
		if again[ref] != nil && slices.ContainsFunc(differences(stored[ref], hook), func(c merge.Change) bool { return agreeAt(c.Path, hook, again[ref]) }) {
			return true
		}
	}
	return len(stored) != len(again)
}

// runsOnUpgrade returns a test for the hooks that an upgrade would run.
func runsOnUpgrade(opts plan.Options) func(release.Hook) bool {
	return func(hook release.Hook) bool {
		return !opts.NoHooks && (slices.Contains(hook.Events, "pre-upgrade") || slices.Contains(hook.Events, "post-upgrade"))
	}
}

func sameChart(current, next *release.Release) bool {
	// Even a disabled subchart counts, since new values for the stored chart may enable it.
	if was := current.Inputs.Rendering; was != nil && was.SubchartsDigest != next.Inputs.Rendering.SubchartsDigest {
		return false
	}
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

func hookTexts(r *release.Release, counts func(release.Hook) bool) (texts []string) {
	for _, hook := range r.Hooks {
		if counts(hook) {
			texts = append(texts, strings.TrimSpace(hook.Manifest))
		}
	}
	slices.Sort(texts)
	return texts
}
