package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/examples/operator/tracing"
)

// The metrics have no label that a tenant chooses, so their number is bounded.
var (
	with, buckets    = promauto.With(metrics.Registry), prometheus.ExponentialBuckets(0.01, 4, 9)
	operationSeconds = with.NewHistogramVec(prometheus.HistogramOpts{Name: "fairlead_operation_duration_seconds", Help: "Operations on releases.", Buckets: buckets}, []string{"operation", "outcome"})
	hookSeconds      = with.NewHistogramVec(prometheus.HistogramOpts{Name: "fairlead_hook_duration_seconds", Help: "Hooks that ran.", Buckets: buckets}, []string{"hook", "outcome"})
	changes          = with.NewCounterVec(prometheus.CounterOpts{Name: "fairlead_object_changes_total", Help: "Writes to the objects of releases."}, []string{"action"})
	drifted          = with.NewCounter(prometheus.CounterOpts{Name: "fairlead_drifted_objects_total", Help: "Objects whose drift was repaired."})
	blocked          = with.NewCounter(prometheus.CounterOpts{Name: "fairlead_blocked_total", Help: "Waits for another writer of a release."})
)

// onEvent turns the SDK's events into spans, metrics and Kubernetes events.
func (r *reconciler) onEvent(ctx context.Context, cr *ChartRelease) func(action.Event) {
	trace := tracing.OnEvent(ctx, otel.Tracer("fairlead-operator"))
	return func(e action.Event) {
		trace(e)
		outcome := map[bool]string{true: "success", false: "failure"}[e.Err == nil]
		switch e.Type {
		case action.EventWarning:
			r.event(cr, "Warning", "Warning", e.Message)
		case action.EventBlocked:
			blocked.Inc()
			r.event(cr, "Normal", "Blocked", e.Message)
		case action.EventChanged:
			changes.WithLabelValues(string(e.Action)).Inc()
		case action.EventHookFinished:
			hookSeconds.WithLabelValues(e.Hook, outcome).Observe(e.Elapsed.Seconds())
		case action.EventFinished:
			if e.Err == nil && e.Operation == action.OpUninstall {
				r.event(cr, "Normal", "Uninstalled", fmt.Sprintf("the release is gone; objects left: %v", e.Result.Left))
			} else if e.Err == nil && !e.Result.NewRevision {
				e.Operation = action.OpRepair
				if made := e.Result.Changes; len(made) > 0 {
					drifted.Add(float64(len(made)))
					r.event(cr, "Normal", "DriftRepaired", fmt.Sprintf("objects restored: %d, first %s", len(made), made[0].Object))
				}
			}
			operationSeconds.WithLabelValues(string(e.Operation), outcome).Observe(e.Elapsed.Seconds())
		}
	}
}

func (r *reconciler) event(cr *ChartRelease, kind, reason, note string) {
	r.recorder.Eventf(cr, nil, kind, reason, "Reconcile", "%s", clip(note, 1024))
}

// clip shortens a text that the API server would refuse.
func clip(text string, size int) string { return strings.ToValidUTF8(text[:min(len(text), size)], "") }
