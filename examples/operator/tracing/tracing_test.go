package tracing_test

import (
	"errors"
	"testing"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/examples/operator/tracing"
)

// The operator's tests trace real operations.
func TestAFailureEndsOnlyItsOwnSpansAndShowsNoLog(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	onEvent := tracing.OnEvent(t.Context(), sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test"))
	for _, e := range []action.Event{
		{Type: action.EventStarted, ID: 1, Operation: action.OpUpgrade},
		{Type: action.EventStarted, ID: 2, Operation: action.OpUpgrade},
		{Type: action.EventWaitStarted, ID: 3, ParentID: 2},
		{Type: action.EventUndoStarted, ID: 4, ParentID: 1},
		{Type: action.EventHookStarted, ID: 5, ParentID: 4, Hook: "pre-delete"},
		{Type: action.EventFinished, ID: 1, Operation: action.OpInstall, Err: errors.New("it failed\na line of a log")},
	} {
		onEvent(e)
	}
	ended, names := recorder.Ended(), []string{"hook pre-delete", "undo", "install"}
	if len(ended) != len(names) {
		t.Fatalf("%d spans have ended, want %q", len(ended), names)
	}
	for i, span := range ended {
		if span.Name() != names[i] || span.Status() != (sdktrace.Status{Code: codes.Error, Description: "it failed"}) {
			t.Errorf("got %s with %+v, want %s", span.Name(), span.Status(), names[i])
		}
		if i > 0 && ended[i-1].Parent().SpanID() != span.SpanContext().SpanID() {
			t.Errorf("%s is no child of %s", names[i-1], names[i])
		}
	}
}
