package action

import (
	"time"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// EventType says what an [Event] reports.
type EventType string

const (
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
	// EventStatus reports the Status of an Object that is waited for.
	EventStatus EventType = "status"
	// EventWarning reports something that did not stop the operation.
	EventWarning EventType = "warning"
	// EventFinished ends every operation, with Elapsed, and the Result and Err
	// that the call returns.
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

	Plan    *Plan
	Result  *Result
	Object  apply.Ref
	Action  apply.Action
	Hook    string
	Status  apply.Status
	Log     apply.LogLine
	Elapsed time.Duration
	Err     error
}
