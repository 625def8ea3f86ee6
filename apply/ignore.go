package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// IgnoreRule names fields that are written when an object is created, and left
// alone afterwards: they never count as a change, a conflict or drift. It needs a
// Path, a Manager or both.
//
// Two rules are built in: an empty placeholder that someone else has filled,
// and the replica count of a workload that an autoscaler has scaled.
type IgnoreRule struct {
	Selector
	// Path is a [merge.Pattern], such as spec.template.spec.containers[*].resources.
	Path string `json:"path,omitempty"`
	// Manager limits the rule to the fields that this field manager owns.
	Manager string `json:"manager,omitempty"`
}

// ErrInvalidRule is wrapped by the error for a malformed [IgnoreRule].
var ErrInvalidRule = errors.New("invalid ignore rule")

// String gives "Deployment/web:spec.replicas", with the manager if there is one.
func (r IgnoreRule) String() string {
	text := strings.TrimSuffix(r.Selector.String()+":"+r.Path, ":")
	if r.Manager != "" {
		text += " (fields of " + r.Manager + ")"
	}
	return text
}

// Validate refuses a malformed rule with an error that wraps [ErrInvalidRule].
func (r IgnoreRule) Validate() error {
	_, err := r.pattern()
	return err
}

func (r IgnoreRule) pattern() (pattern merge.Pattern, err error) {
	switch err = r.Selector.Validate(); {
	case err != nil:
	case r.Path != "":
		pattern, err = merge.ParsePattern(r.Path)
		identity := map[string]any{"apiVersion": "", "kind": "", "metadata": map[string]any{"name": "", "namespace": ""}}
		if len(pattern.Find(identity, merge.Options{})) > 0 {
			err = errors.New("an object's apiVersion, kind, name and namespace cannot be ignored")
		}
	case r.Manager == "":
		err = errors.New("it needs a path or a field manager")
	}
	if err != nil {
		return pattern, fmt.Errorf("%w %q: %w", ErrInvalidRule, r, err)
	}
	return pattern, nil
}

// Names reports whether the rule matches a field of an object. live is nil if the
// object does not exist yet, and the rule's Manager is then assumed to match.
func (r IgnoreRule) Names(desired, live *unstructured.Unstructured) bool {
	if desired == nil || !r.Matches(RefOf(desired)) {
		return false
	}
	if live == nil {
		if r.Manager, live = "", desired; r.Path == "" {
			return true
		}
	}
	paths, _ := r.find(live.Object, []map[string]any{desired.Object}, merge.Options{})
	return len(paths) > 0
}

// find lists the fields that the rule names in a live object and its manifests.
func (r IgnoreRule) find(live map[string]any, manifests []map[string]any, opts merge.Options) ([]merge.Path, error) {
	pattern, err := r.pattern()
	if err != nil {
		return nil, err
	}
	paths := pattern.Find(live, opts)
	if r.Manager == "" {
		for _, manifest := range manifests {
			paths = append(paths, pattern.Find(manifest, opts)...)
		}
		return paths, nil
	}
	owners, err := merge.ReadOwnership(live)
	theirs := owners.Fields(func(o merge.Owner) bool { return o.Manager == r.Manager })
	if r.Path == "" {
		return theirs, err
	}
	within := func(paths, outer []merge.Path) []merge.Path {
		return slices.DeleteFunc(slices.Clone(paths), func(path merge.Path) bool { return !slices.ContainsFunc(outer, path.HasPrefix) })
	}
	return append(within(theirs, paths), within(paths, theirs)...), err
}

// ignoring returns a planner whose desired and previous objects leave the
// ignored fields as they are, and lists in change those that it would have changed.
func (p *planner) ignoring(ctx context.Context, change *Change) (*planner, error) {
	paths, err := p.ignoredPaths(ctx)
	if err != nil || len(paths) == 0 {
		return p, err
	}
	q, t := *p, *p.target
	q.target, q.ignored, q.previous = &t, paths, nil
	t.desired, t.normalized = q.keep(p.desired), q.keep(p.normalized)
	for _, previous := range p.previous {
		q.previous = append(q.previous, q.keep(previous))
	}
	// Without its ownership metadata, an object would be lost to its release.
	for _, keys := range [][]string{
		{"metadata", "labels", "app.kubernetes.io/managed-by"},
		{"metadata", "annotations", "meta.helm.sh/release-name"},
		{"metadata", "annotations", "meta.helm.sh/release-namespace"},
	} {
		if value := nested.Value(p.desired, keys...); value != nil {
			t.desired = with(t.desired, value, keys...)
		}
	}
	change.Ignored = p.differing(paths)
	return &q, nil
}

// keep returns a manifest that leaves the ignored fields as they are.
func (p *planner) keep(manifest map[string]any) map[string]any {
	if len(p.ignored) == 0 {
		return manifest
	}
	kept, err := merge.Keep(p.live.Object, manifest, p.ignored, p.options)
	if err != nil {
		return manifest // planning meets the same malformed managedFields, and reports them
	}
	return kept
}

// differing returns, once each, the paths at which the live object departs from
// the desired one.
func (p *planner) differing(paths []merge.Path) (found []merge.Path) {
	drift, _ := merge.Drift(p.live.Object, p.desired, p.options)
	drifted := map[string]bool{}
	for _, field := range drift {
		for path := field.Path; !path.IsZero(); path = path.Parent() {
			drifted[path.String()] = true
		}
	}
	for _, path := range paths {
		if text := path.String(); drifted[text] {
			found, drifted[text] = append(found, path), false
		}
	}
	slices.SortFunc(found, func(a, b merge.Path) int { return strings.Compare(a.String(), b.String()) })
	return found
}

func (p *planner) ignoredPaths(ctx context.Context) ([]merge.Path, error) {
	paths := slices.Concat(p.request.Keep, p.filledPlaceholders(), p.autoscaled(ctx))
	for _, rule := range p.request.Ignore {
		if !rule.Matches(p.ref) {
			continue
		}
		found, err := rule.find(p.live.Object, append([]map[string]any{p.desired}, p.previous...), p.options)
		if err != nil {
			return nil, p.unmergeable(err)
		}
		paths = append(paths, found...)
	}
	return paths, nil
}

// filledPlaceholders lists what the manifest leaves empty and others have filled.
func (p *planner) filledPlaceholders() []merge.Path {
	paths := merge.Placeholders(p.live.Object, p.desired, p.options)
	if len(paths) == 0 {
		return nil
	}
	owners, _ := merge.ReadOwnership(p.live.Object)
	return slices.DeleteFunc(paths, func(path merge.Path) bool {
		found := owners.Owners(path)
		theirs := len(found) > 0 && !slices.ContainsFunc(found, p.isOurs)
		return !theirs && !p.neverFilled(path)
	})
}

// neverFilled reports whether we have only ever left a string of a custom
// resource empty. No default fills that, so someone else has, although we own
// the field again once we have written the list that holds it.
func (p *planner) neverFilled(path merge.Path) bool {
	return !p.kind.isBuiltIn() && len(p.previous) > 0 && !slices.ContainsFunc(p.previous, func(old map[string]any) bool {
		value, _ := path.Get(old)
		_, isText := value.(string)
		return !isText || !merge.IsPlaceholder(value)
	})
}
