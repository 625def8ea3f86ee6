package apply

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// untracked is the manager to which the server credits all of an object that had
// no managedFields when it was first applied to.
const untracked = "before-first-apply"

// isOurs reports whether an entry is of our writes to the object itself.
func (c *Client) isOurs(owner merge.Owner) bool {
	return owner.Manager == c.manager && owner.Subresource == ""
}

func (c *Client) isOthers(owner merge.Owner) bool { return !c.isOurs(owner) }

// desiredPaths lists the fields and list items that the desired object sets.
func (p *planner) desiredPaths() []merge.Path {
	identity := map[string]any{"apiVersion": p.desired["apiVersion"], "kind": p.desired["kind"], "metadata": map[string]any{}}
	content := without(without(p.desired, "metadata", "name"), "metadata", "namespace")
	var paths []merge.Path
	for _, field := range merge.Diff(identity, content, p.options) {
		paths = append(paths, field.Path)
	}
	return paths
}

// adopt makes the former appliers give up their fields, and returns a note on
// each. The fields pass to nobody: those that we set become ours by the write,
// and the rest stay, but no longer keep alive a block that we drop.
func (p *planner) adopt(owners *merge.Ownership) (notes []string) {
	paths := p.desiredPaths()
	former := owners.Owners(merge.FieldPath("metadata", "annotations", LastAppliedAnnotation))
	share, owned := map[merge.Owner]int{}, 0
	for _, path := range paths {
		found := owners.Owners(path)
		owned += min(len(found), 1)
		for _, owner := range found {
			share[owner]++
		}
	}
	// Fields that were labelled or patched by hand to the very values that we set.
	var agreed []merge.Path
	for _, path := range owners.Fields(isKubectl) {
		have, _ := path.Get(p.live.Object)
		if want, found := path.Get(p.desired); found && sameValue(have, want) {
			agreed = append(agreed, path)
		}
	}
	for _, owner := range owners.Entries() {
		this := func(other merge.Owner) bool { return other == owner }
		// A tool of any name that owns most of what we set has applied the
		// object, where a controller adds a field or two.
		applier := slices.Contains(former, owner) || 2*share[owner] > owned ||
			slices.Contains([]string{"kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "tiller", untracked}, owner.Manager)
		switch {
		case p.isOurs(owner):
		case applier && owner.Subresource == "" && owners.Drop(this):
			notes = append(notes, fmt.Sprintf("takes over the fields of the field manager %q", owner.Manager))
		case isKubectl(owner) && len(agreed) > 0 && owners.Drop(this, agreed...):
			notes = append(notes, fmt.Sprintf("takes over fields that %q had set to the same values", owner.Manager))
		}
	}
	return notes
}

func isKubectl(owner merge.Owner) bool {
	return strings.HasPrefix(owner.Manager, "kubectl") && owner.Subresource == ""
}

// repairOwnership works out the managedFields under which a plain apply does the
// right thing. If they differ from the live ones, they become a step.
func (a *application) repairOwnership() (err error) {
	if a.owners, err = merge.ReadOwnership(a.live.Object); err != nil {
		return a.unmergeable(err)
	}
	note := func(format string, args ...any) {
		a.change.Ownership = append(a.change.Ownership, fmt.Sprintf(format, args...))
	}
	wasTracked := len(a.owners.Entries()) > 0
	if a.request.Adopt {
		a.change.Ownership = a.adopt(a.owners)
	}
	if len(a.previous) > 0 && a.owners.Drop(func(o merge.Owner) bool { return o.Manager == untracked }) {
		note("takes over the fields of the field manager %q", untracked)
	}
	if a.owners.Transfer(a.isOurs, a.manager) {
		note("converts this field manager's fields from client-side to server-side")
		if defaults := a.defaultsInEmptyBlocks(); len(defaults) > 0 {
			a.owners.Drop(a.isOurs, defaults...)
		}
	}
	if replicas := merge.FieldPath("spec", "replicas"); a.leavesReplicas() {
		if owners := a.owners.Owners(replicas); len(owners) == 1 && a.isOurs(owners[0]) {
			a.owners.Drop(a.isOurs, replicas)
			note("gives up ownership of %s, to keep the live replica count", replicas)
		}
	}
	if len(a.owners.Entries()) == 0 && (wasTracked && a.change.Ownership != nil || a.request.Adopt || len(a.previous) > 0) {
		a.owners.Claim(a.manager, a.desiredPaths()...)
		if !wasTracked && len(a.owners.Entries()) > 0 {
			note("starts tracking field ownership")
		}
	}
	rebase := func() {
		if a.change.Ownership != nil {
			a.change.steps.repair = a.owners.ManagedFields()
			a.base = with(a.live.Object, a.change.steps.repair, "metadata", "managedFields")
		}
	}
	rebase()
	for _, path := range a.leftovers() {
		a.owners.Drop(a.isOthers, path)
		a.owners.Claim(a.manager, path)
		note("takes ownership of %s in order to remove it", path)
	}
	rebase()
	return nil
}

// defaultsInEmptyBlocks lists what client-side writes have made ours in blocks
// that we set to {}. Pruning all of a block would remove the block as well.
func (a *application) defaultsInEmptyBlocks() []merge.Path {
	return slices.DeleteFunc(a.owners.Fields(a.isOurs), func(path merge.Path) bool {
		block, _ := path.Parent().Get(a.desired)
		return !isEmptyMap(block) || a.ref.isSecret() || slices.ContainsFunc(a.previous, func(old map[string]any) bool {
			_, set := path.Get(old)
			return set
		})
	})
}

// leftovers finds what has to go but would outlive the apply, which removes only
// what we alone own: a field that we set before and nobody owns, such as a key
// of stringData; or one that rules out what we now set, such as the defaulted
// rollingUpdate beside the Recreate strategy.
func (a *application) leftovers() (paths []merge.Path) {
	merged, err := a.threeWay(a.previous, a.desired)
	if err != nil {
		return nil // the apply meets the same fault, and reports it
	}
	var removed []merge.Change
	for _, field := range merge.Diff(a.live.Object, merged, a.options) {
		if field.Kind != merge.Removed {
			continue
		}
		_, named := field.Path.Get(a.desired)
		if owners := a.owners.Owners(field.Path); !named && (len(owners) == 0 || slices.ContainsFunc(owners, a.isOthers)) {
			removed = append(removed, field)
		}
	}
	if len(removed) == 0 {
		return nil
	}
	applied, err := merge.ServerSide(a.base, a.desired, a.manager, a.options)
	if err != nil {
		return nil
	}
	compatible, _ := a.threeWay(nil, a.desired)
	var seen []merge.Path
	for _, field := range removed {
		value, stays := field.Path.Get(applied)
		if !stays || !sameValue(value, field.Before) || slices.ContainsFunc(seen, field.Path.HasPrefix) {
			continue
		}
		if _, allowed := field.Path.Get(compatible); allowed {
			if len(a.owners.Owners(field.Path)) == 0 {
				paths = append(paths, field.Path)
			}
			continue
		}
		block := outermostAbsent(field.Path, compatible)
		seen = append(seen, block)
		if a.mayRemove(block) {
			paths = append(paths, block)
		}
	}
	return paths
}

// mayRemove decides the conflict with each other owner of a block that must go.
func (a *application) mayRemove(block merge.Path) bool {
	live, _ := block.Get(a.live.Object)
	allowed := true
	for _, owner := range a.owners.Owners(block) {
		if a.isOthers(owner) && a.decide(a.change, merge.Conflict{Path: block, Owner: owner, Live: live}) != Force {
			allowed = false
		}
	}
	if !allowed {
		a.body = withoutNamesake(a.body, block, live)
	}
	return allowed
}

// withoutNamesake makes room for a list item that is yielded, by removing the
// other item of its name: the same port under another number.
func withoutNamesake(object map[string]any, path merge.Path, yielded any) map[string]any {
	list, _ := path.Parent().Get(object)
	items, isList := list.([]any)
	_, present := path.Get(object)
	isPort := nested.Value(yielded, "port") != nil || nested.Value(yielded, "containerPort") != nil
	if !isList || present || !isPort {
		return object
	}
	rest := slices.DeleteFunc(slices.Clone(items), func(item any) bool { return nested.Text(item, "name") == nested.Text(yielded, "name") })
	if changed, err := path.Parent().Set(object, rest); err == nil {
		return changed
	}
	return object
}

func outermostAbsent(path merge.Path, object map[string]any) merge.Path {
	for {
		if _, found := path.Parent().Get(object); found {
			return path
		}
		path = path.Parent()
	}
}
