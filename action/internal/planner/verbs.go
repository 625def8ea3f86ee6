package planner

import (
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/release"
)

// verb is all in which the verbs differ, beside their desired states.
type verb struct {
	// pre and post are the events of its hooks.
	pre, post string
	// pending is the status of a new revision, and complete its final description.
	pending  release.Status
	complete string
	// rendered is set if the objects come from a source. Otherwise they come from
	// a stored manifest, whose APIs the cluster may have dropped since.
	rendered bool
	// removes is set if the release itself goes.
	removes bool
	// hooksOnly leaves the objects alone.
	hooksOnly bool
	// partial touches only what a failed attempt wrote. It does what it can,
	// and leaves the history to whoever acts next.
	partial bool
}

var verbs = map[desired.Verb]verb{
	desired.Install:   {pre: "pre-install", post: "post-install", pending: release.PendingInstall, complete: "Install complete", rendered: true},
	desired.Upgrade:   {pre: "pre-upgrade", post: "post-upgrade", pending: release.PendingUpgrade, complete: "Upgrade complete", rendered: true},
	desired.Rollback:  {pre: "pre-rollback", post: "post-rollback", pending: release.PendingRollback},
	desired.Uninstall: {pre: "pre-delete", post: "post-delete", complete: "Uninstallation complete", removes: true},
	desired.Test:      {pre: "test", hooksOnly: true},
	desired.Repair:    {},
	desired.Revert:    {partial: true},
}

// PendingStatus returns the status with which a verb records a new revision.
func PendingStatus(v desired.Verb) release.Status { return verbs[v].pending }

// hookEvents returns the events before and after the objects are written.
func (sc *scope) hookEvents() (pre, post string) {
	switch status := sc.desired.Record.Status; {
	case sc.options.NoHooks:
	case sc.verb.removes && status == release.Uninstalling:
		return "", sc.verb.post // the others have run, and what they need may be gone
	case sc.verb.removes && status != release.Uninstalled, sc.verb.hooksOnly, sc.desired.NewRevision:
		return sc.verb.pre, sc.verb.post
	}
	return "", ""
}

func (sc *scope) runsHooksFirst() bool {
	pre, _ := sc.hookEvents()
	return slices.ContainsFunc(sc.desired.Record.Hooks, func(h release.Hook) bool { return slices.Contains(h.Events, pre) })
}

// description returns what the record says once the operation has succeeded.
func (sc *scope) description() string {
	switch {
	case sc.options.Description != "":
		return sc.options.Description
	case sc.verb.complete != "":
		return sc.verb.complete
	}
	return fmt.Sprintf("Rollback to %d", sc.desired.Record.RollbackRevision)
}
