package plan

import (
	"time"

	"github.com/fairlead-sdk/fairlead/release"
)

// Operation is one node of a plan. To add a type, declare it here and handle it
// in the executor's do method. The planner's graph.go then puts it into a graph.
type Operation interface{ operation() }

// Apply writes an object. If the server refuses, the operations that follow are
// postponed, up to the next [ReplanWrites].
type Apply struct {
	Object ID
	// Optional makes a refusal a warning.
	Optional bool
}

// Delete deletes an object that the deletion gate has passed. A refusal stops
// nothing, since a webhook may protect an object only while others use it.
type Delete struct {
	Object ID
	// Retry marks the second try, after the other deletions. A refusal is then
	// an error or, with Optional, leaves the object with a warning.
	Retry, Optional bool
}

// RemoveOwners removes the [Object.RemoveOwners] of those objects that have any by then.
type RemoveOwners struct {
	Objects []ID
}

// Condition is what a [Wait] waits for.
type Condition int

const (
	// Ready is as the readiness rules say. For a CRD it means established.
	Ready Condition = iota
	// Gone means that a deleted object no longer exists.
	Gone
)

// Wait waits for objects, up to the plan's timeout.
type Wait struct {
	Objects []ID
	Until   Condition
	// Pods has the pods of the objects go too.
	Pods bool
	// Jobs waits for Jobs to complete, whatever the options say.
	Jobs bool
	// AtMost, if set, ends the wait sooner and without an error.
	AtMost time.Duration
}

// RunHooks runs the hooks of one event, singly, and then deletes those that ask
// for it, since one may need another's objects.
type RunHooks struct {
	Hooks []*Hook
	// SkipFinished does not repeat a hook whose success an [AwaitHook] has seen.
	SkipFinished bool
	// Logs reports every hook's log, whatever its log policy.
	Logs bool
	// FailLast has the run go on after a hook has failed, and return the error at
	// its end. An uninstall that could never finish would leave the release stuck.
	FailLast bool
}

// AwaitHook waits for a hook that an interrupted run left running: deleting it,
// a database migration say, could do harm.
type AwaitHook struct {
	Hook *Hook
	// Counts is set if this run repeats the interrupted one.
	Counts bool
}

// RecordStep names a method of history.Writer.
type RecordStep int

const (
	// Verify makes sure that the history is the one that was planned on.
	Verify RecordStep = iota
	// CloseInterrupted closes the Revision that a dead run left open.
	CloseInterrupted
	// Begin adds the new revision with a pending Status.
	Begin
	// VerifyAndBegin does both in one round trip.
	VerifyAndBegin
	// Check makes sure that Helm has not gone past the run.
	Check
	// Complete marks the new revision deployed, with a Description.
	Complete
	// Supersede marks the older revisions superseded.
	Supersede
	// SetStatus stores the revision with another Status and Description.
	SetStatus
	// Save stores the revision with the outcomes of its hooks.
	Save
	// Purge deletes all records. Status and Description go to the result only.
	Purge
)

// WriteRecord changes the release's history.
type WriteRecord struct {
	Step        RecordStep
	Revision    int
	Status      release.Status
	Description string
	// Spare are revisions that Complete does not prune.
	Spare []int
	// Optional ignores a failure, where the records go with their namespace anyway.
	Optional bool
}

// ReplanWrites writes whatever is still unwritten: it plans those objects again,
// runs the graph that comes back, and repeats that until none is left or a
// refusal is final. With nothing left to write, it sends no request.
type ReplanWrites struct {
	Objects []ID
	// All reads every object again, after hooks or a new namespace have changed
	// the cluster. Otherwise only the refused ones are.
	All bool
	// CheckOnly fails on a final refusal, and writes nothing.
	CheckOnly bool
	// HooksFirst says that hooks will run before the objects are written.
	HooksFirst bool
}

// ReplanDeletions looks again at what is to be deleted, after others have had
// the time to take an object over, mark it as kept or put something into it.
type ReplanDeletions struct {
	Objects []ID
}

func (Apply) operation()           {}
func (Delete) operation()          {}
func (RemoveOwners) operation()    {}
func (Wait) operation()            {}
func (RunHooks) operation()        {}
func (AwaitHook) operation()       {}
func (WriteRecord) operation()     {}
func (ReplanWrites) operation()    {}
func (ReplanDeletions) operation() {}
