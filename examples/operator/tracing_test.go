package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/examples/operator/tracing"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// tree prints a release's spans below parent, in the order of their start, with a ! for an error.
func tree(spans []sdktrace.ReadWriteSpan, parent trace.SpanContext, name string) string {
	var children []string
	for _, span := range spans {
		if span.Parent().SpanID() != parent.SpanID() || !slices.Contains(span.Attributes(), attribute.String("fairlead.release", name)) {
			continue
		}
		text := span.Name()
		if span.Status().Code == codes.Error {
			text += "!"
		}
		if below := tree(spans, span.SpanContext(), name); below != "" {
			text += " (" + below + ")"
		}
		children = append(children, text)
	}
	return strings.Join(children, ", ")
}

// testTracing is here, and not in package tracing, to share a control plane.
func (w *world) testTracing(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test")
	ctx, root := tracer.Start(t.Context(), "root")
	onEvent := tracing.OnEvent(ctx, tracer) // one for all operations

	namespace := w.cluster.Namespace(t)
	web, err := chart.LoadPath("testdata/web", chart.LoadOptions{})
	check(t, err)
	// deploy calls interrupt, if it is given, once a wait or a hook has started.
	deploy := func(name, set string, interrupt func(cancel func())) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		run := action.RunOptions{OnFailure: action.RollBackOnFailure, Timeout: time.Minute}
		if interrupt == nil { // a pod fails at once; otherwise it stays pending, as there is no kubelet
			run.ReadinessPolicy.Rules = []apply.ReadinessRule{{Kind: "Pod", Failed: []apply.Check{{Path: ".spec", Operator: "exists"}}}}
		}
		_, _ = w.releases.Deploy(ctx, release.Key{Namespace: namespace, Name: name}, render.Chart(web, render.ChartOptions{}), action.DeployOptions{
			Values: parse(t, set), Run: run, OnEvent: func(e action.Event) {
				if onEvent(e); interrupt != nil && (e.Type == action.EventWaitStarted || e.Type == action.EventHookStarted) {
					interrupt(cancel)
				}
			},
		})
	}
	cases := map[string]struct {
		run  func(name string)
		want string
	}{
		"life": {func(name string) {
			deploy(name, "hook: 1", nil)
			_, _ = w.releases.Uninstall(ctx, release.Key{Namespace: namespace, Name: name}, action.UninstallOptions{Run: action.RunOptions{Wait: action.WaitReady}, OnEvent: onEvent})
		}, "install (wait for readiness), uninstall (hook pre-delete, wait for deletion)"},
		"undone": {func(name string) {
			deploy(name, "{}", nil)
			deploy(name, "workload: true", nil)
		}, "install (wait for readiness), upgrade! (wait for readiness!, undo (wait for readiness))"},
		"unrendered": {func(name string) { deploy(name, `color: ""`, nil) }, "upgrade!"},
		"cancelled":  {func(name string) { deploy(name, "workload: true", func(cancel func()) { cancel() }) }, "install! (wait for readiness!)"},
		"hook":       {func(name string) { deploy(name, "migration: true", func(cancel func()) { cancel() }) }, "install! (hook pre-install!)"},
		"panic": {func(name string) {
			defer func() { _ = recover() }()
			deploy(name, "migration: true", func(func()) { panic("in a callback") })
		}, "install! (hook pre-install!)"},
	}
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { c.run(name) })
	}
	running.Wait()
	root.End()

	spans := recorder.Started()
	for name, c := range cases {
		if got := tree(spans, root.SpanContext(), name); got != c.want {
			t.Errorf("%s has the spans\n%s, want\n%s", name, got, c.want)
		}
	}
	if ended := len(recorder.Ended()); ended != len(spans) {
		t.Errorf("%d of %d spans have ended", ended, len(spans))
	}
	undo := spans[slices.IndexFunc(spans, func(s sdktrace.ReadWriteSpan) bool { return s.Name() == "undo" })]
	for _, want := range []attribute.KeyValue{attribute.String("fairlead.operation", "rollback"), attribute.Int("fairlead.revision", 3)} {
		if !slices.Contains(undo.Attributes(), want) {
			t.Errorf("the undo has %v, want %v", undo.Attributes(), want)
		}
	}
	if events := fmt.Sprint(undo.Events()); !strings.Contains(events, "deleted Pod") {
		t.Errorf("the undo has the events %s", events)
	}
}
