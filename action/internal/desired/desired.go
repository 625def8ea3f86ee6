// Package desired works out the state that each verb wants: a record and its
// objects. The planner finds the way there.
package desired

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// Verb names what is done to a release.
type Verb string

// The verbs. Package action documents them.
const (
	Install   Verb = "install"
	Upgrade   Verb = "upgrade"
	Rollback  Verb = "rollback"
	Uninstall Verb = "uninstall"
	Repair    Verb = "repair"
	Test      Verb = "test"
	Revert    Verb = "revert"
)

// State is what an operation wants. It is not changed once made.
type State struct {
	Verb Verb
	// Record is the revision to add or, without NewRevision, the current one.
	Record      *release.Release
	NewRevision bool
	Objects     []render.Object
	CRDs        []render.Object // of crds/, where they have to be compared
	// SkippedKinds are the kinds of crds/ that a saved plan neither applies nor records.
	SkippedKinds []string
	// LostKinds are the kinds of crds/ whose deleted CRDs a repair cannot restore.
	LostKinds []string
	// Rendered traces fields to templates. It is nil for a stored manifest.
	Rendered *render.Result
	// Source and Input are what Rendered was made from.
	Source        render.Source
	Input         render.Input
	Warnings      []string
	DroppedValues []string

	Options plan.Options
	// Tests choose among the test hooks.
	Tests Tests
	// Earlier is not nil if the release is planned as one of several.
	Earlier Earlier
	// Undo is set if the state follows a failed attempt.
	Undo *Undo
	// ReportOnly is set if the state is compared with the cluster, and never written.
	ReportOnly bool
}

// Tests choose test hooks by name.
type Tests struct {
	Only, Skip []string
	Logs       bool
}

// NotFound returns the error for a release that does not exist.
func NotFound(key release.Key) error { return fmt.Errorf("release %s: %w", key, storage.ErrNotFound) }

// MethodOf returns the method by which a revision was applied.
func MethodOf(r *release.Release) apply.Method {
	if r.Method == string(apply.ServerSide) {
		return apply.ServerSide
	}
	return apply.ClientSide
}

// currentMethod returns the release's method, or the one for a new release.
func currentMethod(h *history.History) apply.Method {
	if r := h.Latest(); r != nil && r.Status != release.Uninstalled {
		return MethodOf(r)
	}
	return apply.ServerSide
}

// ForRollback wants an earlier revision again: the newest good one if revision is 0.
func ForRollback(ctx context.Context, h *history.History, revision int, opts plan.Options) (*State, error) {
	var target *release.Release
	var err error
	switch {
	case revision < 0:
		return nil, fmt.Errorf("%w: revision %d is negative", plan.ErrInvalidOptions, revision)
	case len(h.Entries) == 0:
		return nil, NotFound(h.Key)
	case revision > 0:
		target, err = h.Revision(ctx, revision)
	default:
		target, err = h.LastGood(ctx, h.Last().Revision)
	}
	if err != nil {
		return nil, err
	}
	if target == nil {
		return nil, fmt.Errorf("looking for a successful revision of release %s before revision %d: %w", h.Key, h.Last().Revision, storage.ErrNotFound)
	}
	return rollbackTo(h, target, opts)
}

func rollbackTo(h *history.History, target *release.Release, opts plan.Options) (*State, error) {
	if target.Incomplete() {
		return nil, fmt.Errorf("revision %d of release %s: %w", target.Revision, h.Key, release.ErrIncomplete)
	}
	opts.Method = cmp.Or(opts.Method, currentMethod(h))
	next := history.Copy(target)
	next.Revision, next.RollbackRevision = h.Last().Revision+1, target.Revision
	next.Method, next.Deleted = string(opts.Method), time.Time{}
	if opts.Ignore == nil {
		opts.Ignore = withRulesOf(target, ignoreRules(h, nil))
	}
	next.Inputs.Ignore = recordedRules(opts.Ignore)
	next.Inputs.Source = cmp.Or(next.Inputs.Source, unknownSource)
	next.Sensitive.Paths = sensitivePaths(h, target.Sensitive.Paths)
	if base := h.Base(); base != nil { // the target's owners may have given the release up since
		next.OwnerReferences = base.OwnerReferences
	}
	for i := range next.Hooks {
		next.Hooks[i].LastRun = release.HookRun{}
	}
	objects, err := history.Objects(target, nil)
	return &State{Verb: Rollback, Record: next, NewRevision: true, Objects: objects, Options: opts}, err
}

// ForRepair wants the deployed revision as it is.
func ForRepair(h *history.History, opts plan.Options) (*State, error) {
	deployed := h.Deployed()
	if deployed == nil || !h.Installed() {
		return nil, fmt.Errorf("a deployed revision of release %s: %w", h.Key, storage.ErrNotFound)
	}
	if opts.Method = cmp.Or(opts.Method, MethodOf(deployed)); opts.Method != MethodOf(deployed) {
		return nil, fmt.Errorf("%w: only an upgrade can change the apply method", plan.ErrInvalidOptions)
	}
	opts.Ignore = withRulesOf(deployed, opts.Ignore)
	objects, err := history.Objects(deployed, nil)
	return &State{Verb: Repair, Record: deployed, Objects: objects, Options: opts}, err
}

// ForUninstall wants no object.
func ForUninstall(h *history.History, opts plan.Options) (*State, error) {
	last := h.Last()
	if last.Revision == 0 {
		return nil, NotFound(h.Key)
	}
	if last.Status == release.Uninstalled && opts.KeepHistory {
		return nil, fmt.Errorf("release %s is already uninstalled: %w", h.Key, storage.ErrNotFound)
	}
	record := h.Latest()
	if record == nil { // only an undecodable attempt exists, and is replaced
		record = &release.Release{Key: h.Key, Revision: last.Revision, Status: last.Status}
	}
	opts.Method, opts.OnFailure = currentMethod(h), ""
	return &State{Verb: Uninstall, Record: record, Options: opts}, nil
}

// ForTest wants the newest revision's test hooks to run.
func ForTest(h *history.History, tests Tests, opts plan.Options) (*State, error) {
	record := h.Latest()
	if record == nil || record.Status == release.Uninstalled {
		return nil, NotFound(h.Key)
	}
	s, err := ForStatus(record)
	opts.Method = MethodOf(record)
	s.Options, s.Tests = opts, tests
	return s, err
}

// ForStatus holds a revision's objects, to be looked at and not changed.
func ForStatus(record *release.Release) (*State, error) {
	objects, err := history.Objects(record, nil)
	return &State{Verb: Test, Record: record, Objects: objects}, err
}

// Skips reports whether a test is not to run.
func (t Tests) Skips(name string) bool {
	return slices.Contains(t.Skip, name) || len(t.Only) > 0 && !slices.Contains(t.Only, name)
}
