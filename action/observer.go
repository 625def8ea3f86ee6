package action

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/release"
)

// observer passes one operation's events to its caller, one at a time, and
// collects its result.
type observer struct {
	ctx     context.Context // for the log
	key     release.Key
	onEvent func(Event)
	log     *slog.Logger
	// id is the operation's, and parentID that of the one which it undoes, if any.
	id, parentID uint64
	began        time.Time

	mu     sync.Mutex
	op     Operation
	result *Result // nil until there is a plan to run
	warned map[string]bool
	// cascade is that of the plan that runs.
	cascade Cascade
	// secrets are those of the latest plan.
	secrets func() *redact.Set
}

// lastEventID makes IDs unique among clients, whose events may go to one callback.
var lastEventID atomic.Uint64

func newObserver(ctx context.Context, key release.Key, op Operation, onEvent func(Event), log *slog.Logger) *observer {
	return &observer{ctx: ctx, key: key, op: op, onEvent: onEvent, log: log, warned: map[string]bool{},
		id: lastEventID.Add(1), began: time.Now(), secrets: func() *redact.Set { return nil }}
}

func (o *observer) started() {
	o.send(Event{Type: EventStarted, ID: o.id, Message: fmt.Sprintf("reading release %s", o.key)}, nil)
}

// startUndo returns the observer of what follows the operation's failure.
func (o *observer) startUndo(ctx context.Context) *observer {
	undo := newObserver(ctx, o.key, o.op, o.onEvent, o.log)
	undo.parentID = o.id
	undo.send(Event{Type: EventUndoStarted, ID: undo.id, Message: fmt.Sprintf("undoing the %s of %s", o.op, o.key)}, nil)
	return undo
}

// hidden returns the secrets that nothing sent may hold.
func (o *observer) hidden() *redact.Set {
	o.mu.Lock()
	secrets := o.secrets
	o.mu.Unlock()
	return secrets()
}

func (o *observer) Mask(err error) error {
	if err == nil {
		return nil
	}
	return o.hidden().Error(err)
}

// send calls note, if it is not nil, and sends the event unless note says no.
func (o *observer) send(e Event, note func() bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if note != nil && !note() {
		return
	}
	if e.Key, e.Operation, e.ParentID = o.key, o.op, o.id; e.ID == o.id {
		e.ParentID = o.parentID
	}
	if e.Type != EventHookLog && e.Type != EventLog {
		o.log.DebugContext(o.ctx, e.Message, "event", e.Type, "release", o.key)
	}
	if o.onEvent != nil {
		o.onEvent(e)
	}
}

func (o *observer) planned(p *Plan) {
	o.mu.Lock()
	o.op, o.key, o.secrets = p.Operation, p.Key, p.secrets
	o.mu.Unlock()
	o.send(Event{Type: EventPlanned, Plan: p, Message: fmt.Sprintf("%s of %s: %d to change, %d unchanged", p.Operation, p.Key, len(p.Changes), p.Unchanged)}, nil)
	for _, warning := range p.Warnings {
		o.Warn(warning)
	}
}

// start begins the result of running p. What an earlier plan wrote stays in it.
func (o *observer) start(p *Plan) {
	result := &Result{Operation: p.Operation, Release: p.Record(), Left: slices.Clone(p.Left), Warnings: slices.Clone(p.Warnings)}
	if o.result != nil {
		result.Changes = o.result.Changes
	}
	o.result, o.cascade = result, Cascade(p.state.Options.Cascade)
}

func (o *observer) finished(err error) {
	kind := EventFinished
	if o.parentID != 0 {
		kind = EventUndoFinished
	}
	o.send(Event{Type: kind, ID: o.id, Result: o.result, Elapsed: time.Since(o.began), Err: err, Message: fmt.Sprintf("%s of %s %s", o.op, o.key, outcome(err))}, nil)
}

func outcome(err error) string {
	if err != nil {
		return "failed"
	}
	return "done"
}

func (o *observer) Changed(object *plan.Object, made *apply.Change) {
	for _, change := range changeOf(&plan.Object{Change: made, From: object.From, Contents: object.Contents}, o.cascade).withClaims() {
		change = change.masked(o.hidden())
		o.send(Event{Type: EventChanged, Object: change.Object, Action: change.Action, Message: fmt.Sprintf("%sd %s", strings.ToLower(string(change.Action)), change.Object)},
			func() bool { o.result.Changes = append(o.result.Changes, change); return true })
	}
}

func (o *observer) Left(leftover plan.Leftover) {
	leftover.Reason = o.hidden().Text(leftover.Reason)
	o.mu.Lock()
	defer o.mu.Unlock()
	if !slices.Contains(o.result.Left, Leftover(leftover)) {
		o.result.Left = append(o.result.Left, Leftover(leftover))
	}
}

// Warn sends a warning once, however often the operation is planned.
func (o *observer) Warn(message string) {
	message = o.hidden().Text(message)
	o.send(Event{Type: EventWarning, Message: message}, func() bool {
		if o.result != nil && !slices.Contains(o.result.Warnings, message) {
			o.result.Warnings = append(o.result.Warnings, message)
		}
		first := !o.warned[message]
		o.warned[message] = true
		return first
	})
}

func (o *observer) HookStarted(h *plan.Hook) (finished func(phase string, err error)) {
	e, start := Event{Type: EventHookStarted, ID: lastEventID.Add(1), Object: h.Ref, Hook: h.Event, Message: fmt.Sprintf("running %s hook %s", h.Event, h.Ref)}, time.Now()
	o.send(e, nil)
	return func(phase string, err error) {
		e.Type, e.Elapsed, e.Err, e.Message = EventHookFinished, time.Since(start), o.Mask(publicError(err)), fmt.Sprintf("%s hook %s: %s", h.Event, h.Ref, phase)
		o.send(e, nil)
	}
}

func (o *observer) WaitStarted(objects []apply.Ref, until plan.Condition) (finished func(err error)) {
	what := fmt.Sprintf("%d objects", len(objects))
	if len(objects) == 1 {
		what = objects[0].String()
	}
	state := "ready"
	if until == plan.Gone {
		state = "gone"
	}
	e, start := Event{Type: EventWaitStarted, ID: lastEventID.Add(1), Objects: objects, Deletion: until == plan.Gone, Message: fmt.Sprintf("waiting for %s to be %s", what, state)}, time.Now()
	o.send(e, nil)
	return func(err error) {
		e.Type, e.Elapsed, e.Err, e.Message = EventWaitFinished, time.Since(start), o.Mask(err), e.Message+": "+outcome(err)
		o.send(e, nil)
	}
}

func (o *observer) HookLog(h *plan.Hook, log apply.Log) {
	o.send(Event{Type: EventHookLog, Object: h.Ref, Hook: h.Event, Message: fmt.Sprintf("log of %s, container %s:\n%s", log.Pod, log.Container, o.hidden().Text(log.Text))}, nil)
}

func (o *observer) Status(s apply.Status) {
	s = redact.Fields(o.hidden(), s)
	o.send(Event{Type: EventStatus, Object: s.Object, Status: s, Message: s.String()}, nil)
}

func (o *observer) Log(line apply.LogLine) {
	line.Text = o.hidden().Text(line.Text)
	o.send(Event{Type: EventLog, Object: line.Object, Log: line, Message: line.String()}, nil)
}

func (o *observer) Blocked(object apply.Ref, message string) {
	o.send(Event{Type: EventBlocked, Object: object, Message: o.hidden().Text(message)}, nil)
}
