package action

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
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
	// Message says it all in a sentence.
	Message string

	Plan    *Plan
	Result  *Result
	Object  apply.Ref
	Action  apply.Action
	Hook    string
	Status  apply.Status
	Elapsed time.Duration
	Err     error
}

// progress passes one operation's events to its caller, one at a time.
type progress struct {
	mu      sync.Mutex
	key     release.Key
	op      Operation
	onEvent func(Event)
	log     *slog.Logger
	warned  map[string]bool
}

func (p *progress) send(ctx context.Context, e Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.Key, e.Operation = p.key, p.op
	if e.Type != EventHookLog {
		p.log.DebugContext(ctx, e.Message, "event", e.Type, "release", p.key)
	}
	if p.onEvent != nil {
		p.onEvent(e)
	}
}

// warn sends a warning once, however often the operation is planned.
func (p *progress) warn(ctx context.Context, text string) {
	if p.warned == nil {
		p.warned = map[string]bool{}
	}
	if !p.warned[text] {
		p.warned[text] = true
		p.send(ctx, Event{Type: EventWarning, Message: text})
	}
}

func (p *progress) planned(ctx context.Context, plan *Plan) {
	p.op = plan.Operation
	p.send(ctx, Event{Type: EventPlanned, Plan: plan,
		Message: fmt.Sprintf("%s of %s: %d to change, %d unchanged", plan.Operation, plan.Key, len(plan.Changes), plan.Unchanged)})
}

func (p *progress) finished(ctx context.Context, start time.Time, result *Result, err error) {
	outcome := "done"
	if err != nil {
		outcome = "failed"
	}
	p.send(ctx, Event{Type: EventFinished, Result: result, Elapsed: time.Since(start), Err: err, Message: fmt.Sprintf("%s of %s %s", p.op, p.key, outcome)})
}
