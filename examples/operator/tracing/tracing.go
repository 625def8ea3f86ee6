// Package tracing turns the events of fairlead's operations into OpenTelemetry spans.
package tracing

import (
	"context"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/fairlead-sdk/fairlead/action"
)

// OnEvent returns a function for the OnEvent option of any operation. Each
// operation becomes a child of the span in ctx, and its hooks, waits and undo
// become its children. Operations that run at once can share the function.
func OnEvent(ctx context.Context, tracer trace.Tracer) func(action.Event) {
	var mu sync.Mutex
	open := spans{}
	return func(e action.Event) {
		mu.Lock()
		defer mu.Unlock()
		parent, nested := open[e.ParentID]
		switch e.Type {
		case action.EventStarted, action.EventUndoStarted, action.EventHookStarted, action.EventWaitStarted:
			ctx := ctx
			if nested {
				ctx = trace.ContextWithSpan(ctx, parent.Span)
			}
			_, started := tracer.Start(ctx, name(e), trace.WithAttributes(attributes(e)...))
			open[e.ID] = span{started, e.ParentID}
		case action.EventFinished, action.EventUndoFinished, action.EventHookFinished, action.EventWaitFinished:
			if s, ok := open[e.ID]; ok {
				s.SetName(name(e)) // only now is a Deploy known to be an install
				s.SetAttributes(attributes(e)...)
				open.end(e.ID, e.Err)
			}
		case action.EventPlanned, action.EventBlocked, action.EventChanged, action.EventWarning:
			if nested {
				parent.AddEvent(string(e.Type), trace.WithAttributes(attribute.String("fairlead.message", e.Message)))
			}
		}
	}
}

// spans holds those that have not ended, by the ID of their events.
type spans map[uint64]span

type span struct {
	trace.Span
	parentID uint64
}

// end ends a span, and before it any child that a panic has left open.
func (open spans) end(id uint64, err error) {
	for childID, child := range open {
		if child.parentID == id {
			open.end(childID, err)
		}
	}
	if err != nil {
		summary, _, _ := strings.Cut(err.Error(), "\n") // what follows may be a container's log
		open[id].SetStatus(codes.Error, summary)
	}
	open[id].End()
	delete(open, id)
}

// name has nothing in it that a chart or a user chooses freely.
func name(e action.Event) string {
	switch e.Type {
	case action.EventUndoStarted, action.EventUndoFinished:
		return "undo"
	case action.EventHookStarted, action.EventHookFinished:
		return "hook " + e.Hook
	case action.EventWaitStarted, action.EventWaitFinished:
		if e.Deletion {
			return "wait for deletion"
		}
		return "wait for readiness"
	}
	return string(e.Operation)
}

func attributes(e action.Event) []attribute.KeyValue {
	list := []attribute.KeyValue{
		attribute.String("k8s.namespace.name", e.Key.Namespace),
		attribute.String("fairlead.release", e.Key.Name),
		attribute.String("fairlead.operation", string(e.Operation)),
	}
	if e.Hook != "" {
		list = append(list, attribute.String("fairlead.object", e.Object.String()))
	}
	if len(e.Objects) > 0 {
		list = append(list, attribute.Int("fairlead.objects", len(e.Objects)))
	}
	if result := e.Result; result != nil {
		list = append(list, attribute.Bool("fairlead.new_revision", result.NewRevision), attribute.Int("fairlead.changes", len(result.Changes)))
		if result.Release != nil {
			list = append(list, attribute.Int("fairlead.revision", result.Release.Revision))
		}
	}
	return list
}
