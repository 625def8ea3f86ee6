package readiness

import (
	"cmp"
	"fmt"
	"math"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// This file gives the same answers as the kstatus library, which a test compares it
// with. Importing the library would link k8s.io/api/core/v1, which adds 5 MB to
// every program that deploys.

// byConventions judges an object by its observed generation, its conditions and,
// for built-in kinds, the counts in its status. Unlike kstatus, it does not trust a
// condition that describes an older generation. Pods, Jobs and claims are judged
// elsewhere.
func byConventions(live *unstructured.Unstructured) Result {
	ready, stalled := ConditionOf(live, "Ready"), ConditionOf(live, "Stalled")
	if ready.isStale(live) || stalled.Status == "True" && stalled.isStale(live) {
		return notObserved
	}
	if live.GetDeletionTimestamp() != nil {
		return pending(DeletionMessage(live))
	}
	generation, hasGeneration := nested.Value(live.Object, "metadata", "generation").(int64)
	field, reported, _ := unstructured.NestedFieldNoCopy(live.Object, "status", "observedGeneration")
	observed, isNumber := field.(int64)
	if hasGeneration && isNumber && observed != generation {
		return notObserved
	}
	if hasGeneration && reported && !isNumber || !hasUsualConditions(live) {
		// The status has a shape of its own, such as a hash for a generation.
		if ready.Status != "" && ready.Status != "True" {
			return pending(ready.Text())
		}
		return Result{State: Ready}
	}
	for kind, c := range conditions(live) {
		if kind == "Reconciling" && c.Status == "True" {
			return pending(c.Text())
		} else if kind == "Stalled" && c.Status == "True" {
			return Result{State: Failed, Message: c.Text()}
		}
	}
	kind := KindOf(live)
	if group, moved := kinds.Moved(kind.Group, kind.Kind); moved {
		kind.Group = group
	}
	switch kind {
	case deploymentKind:
		return deploymentRollout(live)
	case statefulSetKind:
		return statefulSetRollout(live)
	case daemonSetKind:
		return daemonSetRollout(live)
	case replicaSetKind:
		return replicaSetPods(live)
	case kinds.CRD:
		return established(live)
	case kinds.Service:
		if nested.Text(live.Object, "spec", "type") == "LoadBalancer" && nested.Text(live.Object, "spec", "clusterIP") == "" {
			return pending("it has no cluster IP")
		}
	default:
		if ready.Status == "False" || ready.Status == "Unknown" {
			return pending(ready.Text())
		}
	}
	return Result{State: Ready}
}

// hasUsualConditions reports whether status.conditions, if there are any, is a
// list of maps whose standard fields are strings.
func hasUsualConditions(live *unstructured.Unstructured) bool {
	if !isNilOr[map[string]any](live.Object["status"]) || !isNilOr[[]any](nested.Value(live.Object, "status", "conditions")) {
		return false
	}
	list, _ := nested.Value(live.Object, "status", "conditions").([]any)
	for _, c := range list {
		for _, field := range []string{"type", "status", "reason", "message"} {
			if !isNilOr[map[string]any](c) || !isNilOr[string](nested.Value(c, field)) {
				return false
			}
		}
	}
	return true
}

func isNilOr[T any](value any) bool {
	_, is := value.(T)
	return is || value == nil
}

func numberOr(live *unstructured.Unstructured, fallback int64, path ...string) int64 {
	if n, ok := nested.Value(live.Object, path...).(int64); ok {
		return n
	}
	return fallback
}

// count is a field of a workload's status, and the words for what it counts.
type count struct{ field, what string }

var (
	replicasCreated   = count{"replicas", "replicas created"}
	replicasUpdated   = count{"updatedReplicas", "replicas updated"}
	replicasAvailable = count{"availableReplicas", "replicas available"}
	replicasAreReady  = count{"readyReplicas", "replicas ready"}
)

// shortOf describes the first of the counts that is below need, or returns "".
func shortOf(live *unstructured.Unstructured, need int64, counts ...count) string {
	for _, c := range counts {
		if have := Number(live, "status", c.field); have < need {
			return fmt.Sprintf("%d of %d %s", have, need, c.what)
		}
	}
	return ""
}

// surplus describes the replicas beyond those wanted, or returns "".
func surplus(live *unstructured.Unstructured, wanted int64) string {
	return unless(Number(live, "status", "replicas") <= wanted, fmt.Sprintf("%d replicas still to be removed", Number(live, "status", "replicas")-wanted))
}

func unless(ok bool, reason string) string {
	if ok {
		return ""
	}
	return reason
}

// readyUnless is pending for the first reason that is not empty.
func readyUnless(reasons ...string) Result {
	if reason := cmp.Or(reasons...); reason != "" {
		return pending(reason)
	}
	return Result{State: Ready}
}

func deploymentRollout(live *unstructured.Unstructured) Result {
	progress, wanted := ConditionOf(live, "Progressing"), numberOr(live, 1, "spec", "replicas")
	if progress.reason == "ProgressDeadlineExceeded" {
		return Result{State: Failed, Message: "progress deadline exceeded"}
	}
	// Without a deadline, the controller writes no Progressing condition.
	noDeadline := numberOr(live, math.MaxInt32, "spec", "progressDeadlineSeconds") == math.MaxInt32
	return readyUnless(
		shortOf(live, wanted, replicasCreated, replicasUpdated, replicasAreReady),
		surplus(live, wanted),
		shortOf(live, Number(live, "status", "updatedReplicas"), replicasAvailable),
		unless(noDeadline || progress.Status == "True" && progress.reason == "NewReplicaSetAvailable", "its new ReplicaSet is not available"),
		unless(ConditionOf(live, "Available").Status == "True", "not available"),
	)
}

func statefulSetRollout(live *unstructured.Unstructured) Result {
	if updatesOnDelete(live) {
		return Result{State: Ready}
	}
	wanted := numberOr(live, 1, "spec", "replicas")
	scaled := cmp.Or(shortOf(live, wanted, replicasCreated, replicasAreReady), surplus(live, wanted))
	if partition := numberOr(live, -1, "spec", "updateStrategy", "rollingUpdate", "partition"); partition >= 0 {
		return readyUnless(scaled, shortOf(live, wanted-partition, replicasUpdated))
	}
	return readyUnless(scaled,
		shortOf(live, wanted, count{"currentReplicas", "replicas at the current revision"}),
		unless(nested.Text(live.Object, "status", "currentRevision") == nested.Text(live.Object, "status", "updateRevision"), "its update has not finished"),
	)
}

func daemonSetRollout(live *unstructured.Unstructured) Result {
	wanted := numberOr(live, -1, "status", "desiredNumberScheduled")
	if wanted < 0 || numberOr(live, -1, "status", "observedGeneration") < 0 {
		return notObserved
	}
	return readyUnless(shortOf(live, wanted, count{"currentNumberScheduled", "pods scheduled"}, count{"updatedNumberScheduled", "pods updated"},
		count{"numberAvailable", "pods available"}, count{"numberReady", "pods ready"}))
}

func replicaSetPods(live *unstructured.Unstructured) Result {
	failure, wanted := ConditionOf(live, "ReplicaFailure"), numberOr(live, 1, "spec", "replicas")
	return readyUnless(
		unless(failure.Status != "True", cmp.Or(failure.Text(), "its pods cannot be created")),
		shortOf(live, wanted, count{"fullyLabeledReplicas", "replicas created"}, replicasAvailable, replicasAreReady),
		surplus(live, wanted),
	)
}

func established(crd *unstructured.Unstructured) Result {
	for kind, c := range conditions(crd) {
		switch {
		case kind == "Established" && c.Status == "True":
			return Result{State: Ready}
		case c.Status == "False" && (kind == "NamesAccepted" || kind == "Established" && c.reason != "Installing"):
			return Result{State: Failed, Message: c.Text()}
		}
	}
	return pending("not established")
}
