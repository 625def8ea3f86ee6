package desired

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// Attempt is a run that added a revision. It failed or, with no Err, is to be
// taken back all the same.
type Attempt struct {
	Plan     *plan.Plan
	Progress plan.Progress
	Err      error
}

// Undo is what the planner must know of a failed attempt.
type Undo struct {
	// Created are the objects that the attempt created, as the server stored
	// them. An undo deletes no others.
	Created []*unstructured.Unstructured
	// Adopted are the objects that it took over, which go back as they were.
	Adopted []Adopted
	// SecretsRead are the Secrets that its source may have looked up, as it found them.
	SecretsRead map[apply.Ref]*unstructured.Unstructured
	// Standing is the revision whose objects a revert spares, or nil.
	Standing *release.Release
	// Purge has a revert delete the attempt's record, which is the only one.
	Purge bool
}

// Adopted is an object before an attempt took it over, and as the attempt wanted it.
type Adopted struct {
	Before, Wanted *unstructured.Unstructured
}

func (a Attempt) overtaken() bool { return errors.Is(a.Err, history.ErrOvertaken) }

// refused reports whether the server refused what the preflight had let through.
func (a Attempt) refused() bool {
	return errors.As(a.Err, new(plan.Problems)) && !a.Plan.Options.NoPreflight
}

// NeedsUndo reports whether anything is to follow the failure.
func (a Attempt) NeedsUndo() bool {
	return a.overtaken() || a.refused() || a.Plan.Options.OnFailure != ""
}

// ForUndo wants what follows a failed attempt. h includes the attempt's record.
func ForUndo(ctx context.Context, h *history.History, a Attempt) (*State, error) {
	opts, before := a.Plan.Options, a.Plan.History.Last()
	policy := opts.OnFailure
	if a.Err == nil {
		policy = plan.RollBackOnFailure
	}
	opts.OnFailure, opts.Description, opts.Adopt, opts.Always, opts.DeleteContents = "", "", false, false, false
	opts.AdoptOnly, opts.ForceReplace, opts.ForceReplaceOnly = nil, false, nil
	var s *State
	var good *release.Release
	var err error
	if policy == plan.RollBackOnFailure && a.Plan.History.Installed() && !a.overtaken() {
		if good, err = h.LastGood(ctx, a.Plan.Record.Revision); err != nil {
			return nil, err
		}
	}
	switch {
	case a.overtaken():
		// Helm could not prune what was created after it looked, and no later run would know of it.
		return a.cleanUp(h, opts), nil
	case good != nil:
		opts.Method, opts.Wait = MethodOf(good), cmp.Or(opts.Wait, plan.WaitReady)
		s, err = rollbackTo(h, good, opts)
	case policy == plan.RollBackOnFailure && (before.Revision == 0 || before.Status == release.Uninstalled):
		opts.KeepHistory, opts.Wait = before.Revision > 0, cmp.Or(opts.Wait, plan.WaitReady)
		s, err = ForUninstall(h, opts)
	case a.Err == nil:
		err = fmt.Errorf("looking for a successful revision of release %s before revision %d: %w", h.Key, a.Plan.Record.Revision, storage.ErrNotFound)
	case policy == plan.RollBackOnFailure || a.refused():
		s = a.cleanUp(h, opts)
		s.Objects, s.Undo.Purge = a.earlierForms(), before.Revision == 0 && !a.Progress.HooksRan
	default:
		return a.cleanUp(h, opts), nil
	}
	if err != nil {
		return nil, err
	}
	s.Undo, s.Options.OnConflict = cmp.Or(s.Undo, &Undo{Created: a.created()}), apply.YieldAll
	s.Undo.Adopted, s.Undo.SecretsRead = a.adopted(), a.secretsRead()
	return s, nil
}

// cleanUp wants the objects that the attempt created to go, and nothing else.
func (a Attempt) cleanUp(h *history.History, opts plan.Options) *State {
	undo := &Undo{Created: a.created()}
	for _, r := range h.Owning {
		if r.Revision != a.Plan.Record.Revision && (r.Status == release.Deployed || r.Status.IsPending()) {
			undo.Standing, opts.Method = r, MethodOf(r)
		}
	}
	opts.Wait = ""
	return &State{Verb: Revert, Record: cmp.Or(undo.Standing, h.Latest(), a.Plan.Record), Options: opts, Undo: undo}
}

// done returns the release's own objects that the attempt wrote or deleted.
func (a Attempt) done() []plan.Status {
	return slices.DeleteFunc(slices.Clone(a.Progress.Objects), func(s plan.Status) bool {
		return s.State != plan.Done || s.Object.Role != plan.Wanted && s.Object.Role != plan.Dropped
	})
}

func (a Attempt) created() (objects []*unstructured.Unstructured) {
	for _, s := range a.done() {
		if s.Made.Action == apply.Create {
			objects = append(objects, s.Made.Result)
		}
	}
	return objects
}

func (a Attempt) adopts(s plan.Status) bool {
	if s.Made.Action != apply.Update && s.Made.Action != apply.Recreate {
		return false
	}
	return len(s.Object.Previous) == 0 || ownership.HasOwner(s.Made.Live) && !ownership.BelongsTo(s.Made.Live, a.Plan.Record.Key)
}

func (a Attempt) adopted() (objects []Adopted) {
	for _, s := range a.done() {
		if a.adopts(s) {
			objects = append(objects, Adopted{Before: s.Made.Live, Wanted: s.Object.Desired})
		}
	}
	return objects
}

// earlierForms returns each object that the attempt changed or deleted as a
// stored manifest had it: the newest form that was live, or else the oldest.
func (a Attempt) earlierForms() (objects []render.Object) {
	for _, s := range a.done() {
		if s.Made.Action == apply.Create || a.adopts(s) || len(s.Object.Previous) == 0 {
			continue
		}
		form := s.Object.Previous[0]
		for _, later := range s.Object.Previous[1:] {
			if drift, err := merge.Drift(s.Made.Live.Object, later.Object, merge.Options{}); err == nil && len(drift) == 0 {
				form = later
			}
		}
		objects = append(objects, render.Object{Unstructured: form, Source: s.Object.From.Source})
	}
	return objects
}
