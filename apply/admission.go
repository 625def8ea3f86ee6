package apply

import (
	"slices"

	"github.com/fairlead-sdk/fairlead/merge"
)

// changesOurFields reports whether a dry run shows a change that comes from the
// manifest. A webhook that stamps the time makes every dry run differ from the
// live object, which is no reason to write.
func (p *planner) changesOurFields(change *Change, owners *merge.Ownership) bool {
	forces := slices.ContainsFunc(change.Conflicts, func(c Conflict) bool { return c.Resolution == Force })
	return slices.ContainsFunc(change.Fields, func(field merge.Change) bool {
		if p.request.Local || field.Kind == merge.Removed || p.request.Always && field.Kind == merge.Added {
			return true
		}
		found := owners.Owners(field.Path)
		ours := slices.ContainsFunc(found, p.isOurs)
		if !p.names(field.Path) {
			return ours || forces
		}
		return !ours || p.request.Always || !p.isOverridden(field)
	})
}

// isOverridden reports whether admission has replaced, and would replace again,
// a string that the manifest has not changed.
func (p *planner) isOverridden(field merge.Change) bool {
	value, _ := field.Path.Get(p.desired)
	if _, isText := value.(string); !isText || field.Kind != merge.Changed || field.After == value || field.Before == value {
		return false
	}
	// The server's own spelling of the value, as of a quantity, is no override.
	result, _ := field.Path.Set(p.live.Object, field.After)
	if drift, _ := merge.Drift(result, p.desired, p.options); !slices.ContainsFunc(drift, func(c merge.Change) bool { return c.Path.Equal(field.Path) }) {
		return false
	}
	return len(p.previous) > 0 && !slices.ContainsFunc(p.previous, func(old map[string]any) bool {
		before, _ := field.Path.Get(old)
		return before != value
	})
}
