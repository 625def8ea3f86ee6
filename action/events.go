package action

import (
	"time"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// EventType says what an [Event] reports.
type EventType string

const (
	// EventStarted begins every operation. Whether a Deploy is an install is not
	// known yet, so its Operation is OpUpgrade until it has been planned.
	EventStarted EventType = "started"
	// EventPlanned follows planning, and carries the Plan.
	EventPlanned EventType = "planned"
	// EventBlocked reports a wait for another operation, or for its hook.
	EventBlocked EventType = "blocked"
	// EventChanged reports a write, with its Object and Action.
	EventChanged EventType = "changed"
	// EventHookStarted carries the hook's Object and its Hook event.
	EventHookStarted EventType = "hook-started"
	// EventHookFinished carries the same, with Elapsed, and Err on failure.
	EventHookFinished EventType = "hook-finished"
	// EventHookLog carries a container's output, for a hook that asks for it.
	EventHookLog EventType = "hook-log"
	// EventLog carries one line in Log, if [RunOptions.StreamLogs] is set.
	EventLog EventType = "log"
	// EventWaitStarted carries the Objects that must become ready or, if Deletion
	// is set, be gone.
	EventWaitStarted EventType = "wait-started"
	// EventWaitFinished carries the same, with Elapsed, and Err on failure.
	EventWaitFinished EventType = "wait-finished"
	// EventStatus reports the Status of an Object that is waited for.
	EventStatus EventType = "status"
	// EventWarning reports something that did not stop the operation.
	EventWarning EventType = "warning"
	// EventUndoStarted begins the rollback, uninstall or revert that follows a failure.
	EventUndoStarted EventType = "undo-started"
	// EventUndoFinished ends it, with Elapsed, its own Result, and Err if it failed too.
	EventUndoFinished EventType = "undo-finished"
	// EventFinished ends every operation, with Elapsed, and the Result and Err
	// that the call returns. If the call panics, Err says so.
	EventFinished EventType = "finished"
)

// Event reports progress. The callback is never called concurrently, nor after
// its operation has returned, and the operation waits for it.
type Event struct {
	Type      EventType
	Key       release.Key
	Operation Operation
	// Message describes the event in one sentence.
	Message string
	// ID is the same in the events that start and finish one operation, undo, hook
	// or wait, and unique in the process. It is 0 in other events.
	ID uint64
	// ParentID is the ID of the operation or undo in which the event happens. It
	// is 0 in EventStarted and EventFinished.
	ParentID uint64

	Plan    *Plan
	Result  *Result
	Object  apply.Ref
	Objects []apply.Ref
	Action  apply.Action
	Hook    string
	Status  apply.Status
	Log     apply.LogLine
	Elapsed time.Duration
	Err     error

	// Deletion says that a wait is for objects to be gone.
	Deletion bool
}
