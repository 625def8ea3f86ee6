package main

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fairlead-sdk/fairlead/action"
)

// metrics have no label that a tenant chooses, so their number is bounded.
type metrics struct {
	operations, hooks *prometheus.HistogramVec
	changes           *prometheus.CounterVec
	drifted, blocked  prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with, seconds := promauto.With(registry), prometheus.ExponentialBuckets(0.01, 4, 9)
	return &metrics{
		operations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "fairlead_operation_duration_seconds", Help: "Operations on releases.", Buckets: seconds,
		}, []string{"operation", "outcome"}),
		hooks: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "fairlead_hook_duration_seconds", Help: "Hooks that ran.", Buckets: seconds,
		}, []string{"hook", "outcome"}),
		changes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "fairlead_object_changes_total", Help: "Writes to the objects of releases.",
		}, []string{"action"}),
		drifted: with.NewCounter(prometheus.CounterOpts{
			Name: "fairlead_drifted_objects_total", Help: "Objects found to have drifted.",
		}),
		blocked: with.NewCounter(prometheus.CounterOpts{
			Name: "fairlead_blocked_total", Help: "Waits for another writer of a release.",
		}),
	}
}

func (m *metrics) observe(e action.Event) {
	outcome := "success"
	if e.Err != nil {
		outcome = "failure"
	}
	switch e.Type {
	case action.EventPlanned:
		if e.Operation != action.OpUninstall && !e.Plan.NewRevision {
			m.drifted.Add(float64(len(e.Plan.Changes)))
		}
	case action.EventBlocked:
		m.blocked.Inc()
	case action.EventChanged:
		m.changes.WithLabelValues(string(e.Action)).Inc()
	case action.EventHookFinished:
		m.hooks.WithLabelValues(e.Hook, outcome).Observe(e.Elapsed.Seconds())
	case action.EventFinished:
		if e.Operation == action.OpUpgrade && e.Result != nil && !e.Result.NewRevision && e.Err == nil {
			e.Operation = action.OpRepair
		}
		m.operations.WithLabelValues(string(e.Operation), outcome).Observe(e.Elapsed.Seconds())
	}
}
