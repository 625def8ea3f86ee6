package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// application is a server-side apply being worked out.
type application struct {
	*planner
	change *Change
	owners *merge.Ownership
	base   map[string]any // the live object, with its ownership repaired
	body   map[string]any // the desired object, less what was yielded
	force  bool
	// emptied is what findEmptied gives.
	emptied []merge.Path
}

func (p *planner) planServerSide(ctx context.Context, change *Change) error {
	if (p.options.Schema != nil || len(p.ignored) > 0) && p.provenUnchanged() {
		p.setUnchanged(change)
		return nil
	}
	a := &application{planner: p, change: change, base: p.live.Object, body: p.desired}
	if err := a.repairOwnership(); err != nil {
		return err
	}
	if a.onlyOthersFieldsDiffer() {
		p.setUnchanged(change)
		return nil
	}
	var err error
	if a.emptied = a.findEmptied(); change.steps.repair != nil || p.request.Local || len(change.Conflicts) > 0 || len(a.emptied) > 0 {
		err = a.predict(ctx)
	} else {
		err = a.ask(ctx)
	}
	change.steps.write = a.write()
	if err == nil && !a.needsWrite() {
		p.setUnchanged(change)
	}
	return err
}

func (a *application) needsWrite() bool {
	if a.change.steps.repair != nil || a.request.Local && a.request.Always || a.changesOurFields(a.change, a.owners) {
		return true
	}
	// With no value to change, the write matters only if it gives us fields that
	// a later one may have to remove.
	before, after := a.appliedEntry(a.live.Object), a.appliedEntry(a.change.Result.Object)
	if before != nil && a.repeatsPrevious() {
		return false
	}
	return before["apiVersion"] != after["apiVersion"] || !sameValue(before["fieldsV1"], after["fieldsV1"])
}

// onlyOthersFieldsDiffer proves without the server that a repeated apply would
// change nothing, once the ignored and yielded fields are left out.
func (a *application) onlyOthersFieldsDiffer() bool {
	mayLeaveFields := len(a.ignored) > 0 || a.request.OnConflict != nil
	// Equal values do not show that we own the fields. Only a previous apply does.
	if !mayLeaveFields || len(a.previous) == 0 || a.change.steps.repair != nil || len(a.change.Conflicts) > 0 || !a.isProvable() {
		return false
	}
	trial := *a
	trial.change = &Change{Action: Update, steps: &steps{}}
	conflicts, err := merge.Conflicts(a.base, a.body, a.manager, a.options)
	if err != nil || trial.resolve(conflicts) != nil || len(a.ignored)+len(trial.change.Conflicts) == 0 {
		return false
	}
	predicted, err := merge.ServerSide(a.base, trial.body, a.manager, a.options)
	if err != nil {
		return false
	}
	if a.setResult(trial.change, predicted); len(trial.change.Fields) > 0 {
		return false
	}
	a.change.Conflicts = trial.change.Conflicts
	return true
}

// findEmptied lists the maps and lists of a custom resource that go from our
// entries to none. An apply would turn them into null, which the server refuses.
func (a *application) findEmptied() []merge.Path {
	if a.kind.isBuiltIn() {
		return nil
	}
	paths := merge.Placeholders(a.live.Object, a.body, a.options)
	if len(paths) == 0 {
		return nil
	}
	predicted, err := merge.ServerSide(a.base, a.body, a.manager, a.options)
	return slices.DeleteFunc(paths, func(path merge.Path) bool {
		value, _ := path.Get(predicted)
		return value != nil || err != nil
	})
}

// isProvable reports whether the object may be judged unchanged without a dry run.
func (p *planner) isProvable() bool {
	return !p.request.Always && !p.request.Adopt && (len(p.previous) == 0 || p.repeatsPrevious())
}

// repeatsPrevious reports whether all that was applied before is what is desired
// now. In metadata, callers add to the desired object what the previous ones
// lack; it is enough there that nothing is dropped or changed.
func (p *planner) repeatsPrevious() bool {
	content := without(p.normalized, "metadata")
	return len(p.previous) > 0 && !slices.ContainsFunc(p.previous, func(old map[string]any) bool {
		return !sameValue(without(old, "metadata"), content) || !within(nested.Map(old, "metadata"), nested.Map(p.desired, "metadata"))
	})
}

// within reports whether whole has every value of part.
func within(part, whole map[string]any) bool {
	for key, value := range part {
		if inner, ok := value.(map[string]any); ok && within(inner, nested.Map(whole, key)) {
			continue
		}
		if !sameValue(value, whole[key]) {
			return false
		}
	}
	return true
}

// provenUnchanged also tries the object as it was written, since that is how
// Helm applies it: with its nulls and stringData.
func (p *planner) provenUnchanged() bool {
	return p.isProvable() && (merge.Unchanged(p.live.Object, p.desired, p.manager, p.options) ||
		merge.Unchanged(p.live.Object, p.request.Desired.Object, p.manager, p.options))
}

// appliedEntry returns our server-side entry in an object's managedFields, or nil.
func (p *planner) appliedEntry(object map[string]any) map[string]any {
	for _, entry := range nested.Maps(object, "metadata", "managedFields") {
		if entry["manager"] == p.manager && entry["operation"] == merge.OperationApply && nested.Text(entry, "subresource") == "" {
			return entry
		}
	}
	return nil
}

// write returns the apply. Forcing takes every contested field, so it is tied to
// the version of the object on which the conflicts were decided.
func (a *application) write() write {
	if a.force {
		return write{content: contentApply, body: a.pinned(a.body), force: true}
	}
	return write{content: contentApply, body: a.body}
}

// ask has the server find the conflicts and the result.
func (a *application) ask(ctx context.Context) error {
	err := a.dryRun(ctx, a.change, a.write())
	if lostVersion(err) != "" { // which Commit repairs
		return a.predict(ctx)
	}
	if apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		conflicts, parseErr := a.reportedConflicts(err)
		if parseErr != nil {
			return parseErr
		}
		if err = a.resolve(conflicts); err == nil {
			return a.orPredicted(a.dryRun(ctx, a.change, a.write()))
		}
	}
	return a.orPredicted(err)
}

// orPredicted gives a change that has failed the best result known locally.
func (a *application) orPredicted(err error) error {
	if err != nil && !isStale(err) {
		if predicted, err := merge.ServerSide(a.base, a.body, a.manager, a.options); err == nil {
			a.setResult(a.change, predicted)
		}
	}
	return err
}

// predict finds the conflicts and the result locally. The server cannot try an
// apply on ownership that is not yet repaired, so it judges a patch to that
// result instead.
func (a *application) predict(ctx context.Context) error {
	conflicts, err := merge.Conflicts(a.base, a.body, a.manager, a.options)
	if err != nil {
		return a.unmergeable(err)
	}
	if err := a.resolve(conflicts); err != nil {
		return a.orPredicted(err)
	}
	predicted, err := merge.ServerSide(a.base, a.body, a.manager, a.options)
	if err != nil {
		return a.unmergeable(err)
	}
	for _, path := range a.emptied {
		empty, _ := path.Get(a.body)
		if predicted, err = path.Set(predicted, empty); err != nil {
			return a.unmergeable(err)
		}
	}
	a.setResult(a.change, predicted)
	patch := without(mergePatch(a.live.Object, a.withoutPruned(predicted)), "metadata", "managedFields")
	if len(a.emptied) > 0 {
		owners, err := merge.ReadOwnership(a.base)
		if err != nil {
			return a.unmergeable(err)
		}
		owners.Drop(a.isOurs, a.emptied...)
		a.change.steps.patch = a.pinned(with(patch, owners.ManagedFields(), "metadata", "managedFields"))
	} else {
		// Only the server knows all that forcing would take.
		a.change.steps.provisional = a.force && a.change.steps.repair == nil
	}
	if a.request.Local {
		return nil
	}
	if err := a.dryRun(ctx, a.change, write{content: contentMerge, body: a.pinned(patch)}); err != nil {
		return err
	}
	a.change.Result.Object = with(a.change.Result.Object, nested.Value(predicted, "metadata", "managedFields"), "metadata", "managedFields")
	return nil
}

// withoutPruned removes the defaults that a prediction has put back in place of
// pruned fields, so that the server works them out anew, as it will for the apply.
func (a *application) withoutPruned(predicted map[string]any) map[string]any {
	for _, path := range a.owners.Fields(a.isOurs) {
		// A block goes with the last of its fields.
		for ; !path.IsZero(); path = path.Parent() {
			if _, named := path.Get(a.body); named || slices.ContainsFunc(a.owners.Owners(path), a.isOthers) {
				break
			}
			predicted = path.Remove(predicted)
			if rest, _ := path.Parent().Get(predicted); !isEmptyMap(rest) {
				break
			}
		}
	}
	return predicted
}

// reportedConflicts reads the conflicts in the server's answer.
func (a *application) reportedConflicts(answer error) ([]merge.Conflict, error) {
	var status *apierrors.StatusError
	errors.As(answer, &status)
	var conflicts []merge.Conflict
	for _, cause := range status.ErrStatus.Details.Causes {
		path, err := merge.ParsePath(cause.Field)
		if err != nil {
			return nil, fmt.Errorf("%s: %s on %s", a.ref, cause.Message, cause.Field)
		}
		conflict := merge.Conflict{Path: path.Resolve(a.live.Object, a.body)}
		quoted, _ := strconv.QuotedPrefix(strings.TrimPrefix(cause.Message, "conflict with "))
		conflict.Owner.Manager, _ = strconv.Unquote(quoted)
		owners := a.owners.Owners(conflict.Path)
		if i := slices.IndexFunc(owners, func(o merge.Owner) bool { return o.Manager == conflict.Owner.Manager }); i >= 0 {
			conflict.Owner = owners[i]
		} else if !a.acceptNewer {
			return nil, fmt.Errorf("%s: %w", a.ref, errStale)
		}
		conflict.Live, _ = conflict.Path.Get(a.live.Object)
		conflict.Desired, _ = conflict.Path.Get(a.body)
		conflicts = append(conflicts, conflict)
	}
	return conflicts, nil
}

// onlyIgnoredEdits reports whether the other owner of a list that is written
// whole has changed nothing in it but ignored fields.
func (a *application) onlyIgnoredEdits(conflict merge.Conflict) bool {
	if !slices.ContainsFunc(a.ignored, func(path merge.Path) bool { return path.HasPrefix(conflict.Path) }) {
		return false
	}
	return slices.ContainsFunc(a.previous, func(old map[string]any) bool {
		_, named := conflict.Path.Get(old)
		restored, _ := merge.ThreeWay(nil, a.live.Object, old, a.options)
		value, _ := conflict.Path.Get(restored)
		return named && sameValue(value, conflict.Live)
	})
}

// resolve decides each conflict, and adjusts the apply to the decisions.
func (a *application) resolve(conflicts []merge.Conflict) error {
	var stored map[string]any
	if len(conflicts) > 0 {
		stored, _ = merge.ThreeWay(nil, a.live.Object, a.body, a.options)
	}
	for _, conflict := range conflicts {
		// The server compares before it applies defaults and tidies quantities,
		// so it also reports values that would end as they are.
		if value, found := conflict.Path.Get(stored); found && sameValue(value, conflict.Live) || a.onlyIgnoredEdits(conflict) {
			a.force = true
			continue
		}
		switch a.decide(a.change, conflict) {
		case Force:
			a.force = true
		case Yield:
			a.body = conflict.Path.Remove(a.body)
		}
	}
	return a.unresolved(a.change)
}
