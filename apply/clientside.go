package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// planClientSide merges here, and sends the difference as a JSON merge patch that
// is tied to the live object's version. Lists travel whole, so the server's
// strategic merge, which confuses items with equal first keys, has no part.
func (p *planner) planClientSide(ctx context.Context, change *Change) error {
	previous, desired := p.previous, p.desired
	if p.method == LastApplied {
		applied := p.lastApplied(change)
		var err error
		if desired, err = p.withLastApplied(applied); err != nil {
			return err
		}
		if applied != nil {
			previous = append([]map[string]any{p.keep(normalize(applied, p.kind))}, previous...)
		}
	}
	merged, err := p.threeWay(previous, desired)
	if err != nil {
		return err
	}
	// With no history and no adoption, the method is not ours to switch.
	converts := p.method == ClientSide && (len(previous) > 0 || p.request.Adopt) && p.appliedEntry(p.live.Object) != nil
	if !converts && !p.request.Adopt && !p.request.Always && len(mergePatch(p.live.Object, merged)) == 0 {
		p.setUnchanged(change)
		return nil
	}

	owners, err := merge.ReadOwnership(p.live.Object)
	if err != nil {
		return p.unmergeable(err)
	}
	if converts {
		change.Ownership = []string{"converts this field manager's fields from server-side to client-side"}
	}
	if p.request.Adopt && p.method == ClientSide {
		if notes := p.adopt(owners); notes != nil {
			change.Ownership = append(change.Ownership, notes...)
			owners.Claim(p.manager, slices.DeleteFunc(p.desiredPaths(), func(path merge.Path) bool { return owners.Owners(path) != nil })...)
		}
	}
	if merged, err = p.resolveEdits(change, owners, previous, merged); err != nil {
		return err
	}
	patch := mergePatch(p.live.Object, merged)
	if change.Ownership != nil {
		patch = with(patch, p.asClientSide(owners), "metadata", "managedFields")
	}
	if len(patch) == 0 && !p.request.Always {
		p.setUnchanged(change)
		return nil
	}
	change.steps.write = write{content: contentMerge, body: p.pinned(patch)}
	if err = p.unresolved(change); err == nil && !p.request.Local {
		err = p.dryRun(ctx, change, change.steps.write)
	}
	if change.Result == nil {
		p.setResult(change, merged)
	} else if change.Ownership == nil && !p.changesOurFields(change, owners) {
		p.setUnchanged(change)
	}
	return err
}

// asClientSide returns managedFields with all our fields in one Update entry.
func (p *planner) asClientSide(owners *merge.Ownership) []any {
	owners.Transfer(p.isOurs, p.manager)
	entries := owners.ManagedFields()
	if ours := p.appliedEntry(with(nil, entries, "metadata", "managedFields")); ours != nil {
		ours["operation"] = merge.OperationUpdate
	}
	return entries
}

// resolveEdits decides on each live edit that merged would overwrite, and returns
// merged with the yielded ones put back.
func (p *planner) resolveEdits(change *Change, owners *merge.Ownership, previous []map[string]any, merged map[string]any) (map[string]any, error) {
	seen := []merge.Path{merge.FieldPath("metadata", "annotations", LastAppliedAnnotation)}
	editorsOf := p.editors(owners, previous)
	for _, field := range merge.Diff(p.live.Object, merged, p.options) {
		if slices.ContainsFunc(seen, field.Path.HasPrefix) {
			continue
		}
		path, editors := editorsOf(field.Path)
		live, exists := path.Get(p.live.Object)
		if len(editors) == 0 || !exists || slices.ContainsFunc(previous, func(old map[string]any) bool {
			value, found := path.Get(old)
			return found && sameValue(value, live)
		}) {
			continue
		}
		seen = append(seen, path)
		desired, kept := path.Get(merged)
		// What only a failed attempt named, and others own, was never ours.
		restore := !kept && onlyAttempted(path, previous)
		if !restore {
			restore = p.decide(change, merge.Conflict{Path: path, Owner: editors[0], Live: live, Desired: desired}) == Yield
		}
		if restore {
			var err error
			if merged, err = path.Set(withoutNamesake(merged, path, live), live); err != nil {
				return nil, p.unmergeable(err)
			}
		}
	}
	return merged, nil
}

func onlyAttempted(path merge.Path, previous []map[string]any) bool {
	return slices.IndexFunc(previous, func(old map[string]any) bool {
		_, found := path.Get(old)
		return found
	}) > 0
}

// editors returns a function that tells who, other than us, last wrote a field.
// For part of a value that is written whole, it gives the path of that value.
func (p *planner) editors(owners *merge.Ownership, previous []map[string]any) func(merge.Path) (merge.Path, []merge.Owner) {
	if len(owners.Entries()) == 0 && len(previous) > 0 {
		// With no record of owners, an edit shows only as drift.
		drift, _ := merge.Drift(p.live.Object, previous[0], p.options)
		return func(path merge.Path) (merge.Path, []merge.Owner) {
			if slices.ContainsFunc(drift, func(field merge.Change) bool { return field.Path.Equal(path) }) {
				return path, []merge.Owner{{Manager: "unknown"}}
			}
			return path, nil
		}
	}
	var theirs []merge.Path
	return func(path merge.Path) (merge.Path, []merge.Owner) {
		found := owners.Owners(path)
		if len(found) == 0 || slices.ContainsFunc(found, p.isOurs) {
			return path, nil
		}
		if theirs == nil {
			theirs = owners.Fields(p.isOthers)
		}
		if i := slices.IndexFunc(theirs, path.HasPrefix); i >= 0 {
			path = theirs[i]
		}
		return path, found
	}
}

// lastApplied reads the live object's annotation. Without a sound one nothing is
// known to be ours, and so nothing is removed.
func (p *planner) lastApplied(change *Change) map[string]any {
	text := nested.Text(p.live.Object, "metadata", "annotations", LastAppliedAnnotation)
	applied, err := decodeTree([]byte(text))
	if err != nil {
		problem := "is " + err.Error()
		if text == "" {
			problem = "is missing"
		}
		change.Warnings = append(change.Warnings, fmt.Sprintf("the annotation %s %s, so no field is removed this time", LastAppliedAnnotation, problem))
	}
	return applied
}

// withLastApplied returns the desired object with a copy of itself, as it was
// written, in the annotation. One that says the same as applied is left as it is.
func (p *planner) withLastApplied(applied map[string]any) (map[string]any, error) {
	keys := []string{"metadata", "annotations", LastAppliedAnnotation}
	written := without(p.request.Desired.Object, keys...)
	if !p.kind.Namespaced {
		written = without(written, "metadata", "namespace")
	}
	if nested.Value(written, "metadata", "annotations") == nil {
		written = with(written, map[string]any{}, "metadata", "annotations") // as kubectl writes it
	}
	if applied != nil && sameValue(applied, written) {
		return with(p.desired, nested.Value(p.live.Object, keys...), keys...), nil
	}
	text, err := json.Marshal(written)
	if err != nil {
		return nil, invalid(p.ref, Cause{Message: secretsOf(p.sources...).Text(err.Error())})
	}
	if annotations := nested.Value(p.desired, keys[:2]...); annotations != nil && nested.Map(p.desired, keys[:2]...) == nil {
		return nil, invalid(p.ref, Cause{Field: "metadata.annotations", Message: "expected a map"})
	}
	return with(p.desired, string(text)+"\n", keys...), nil
}
