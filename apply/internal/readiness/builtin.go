package readiness

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

var (
	claimKind                 = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	replicationControllerKind = schema.GroupKind{Kind: "ReplicationController"}
	deploymentKind            = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	daemonSetKind             = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	statefulSetKind           = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	replicaSetKind            = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}

	paused = Result{State: Ready, Message: "paused", Stable: true}
)

// standard is kstatus, corrected where that calls an object ready too soon or never.
func standard(live, first *unstructured.Unstructured) Result {
	kind := KindOf(live)
	switch {
	case kind == kinds.Pod:
		return pod(live)
	case kind == claimKind:
		return claim(live)
	case kind == deploymentKind:
		return deployment(live, first)
	// With OnDelete, pods are replaced only by hand, so their update is not awaited.
	case kind == daemonSetKind && updatesOnDelete(live):
		return atLeast(live, Number(live, "status", "numberReady"), Number(live, "status", "desiredNumberScheduled"), "pods ready")
	case kind == statefulSetKind && updatesOnDelete(live), kind == replicationControllerKind:
		return replicasReady(live)
	case kind == kinds.APIService:
		if available := ConditionOf(live, "Available"); available.Status != "True" {
			return pending(available.Text())
		}
		return Result{State: Ready}
	case kinds.RoleOf(kind) == kinds.Custom:
		return custom(live)
	}
	result := byConventions(live)
	result.Stable = kinds.RoleOf(kind) != kinds.Workload || kind.Kind == "CronJob"
	return result
}

func custom(live *unstructured.Unstructured) Result {
	written := hasWrittenStatus(live)
	if rule := ruleFor(popularRules, live); rule != nil && written {
		result, _ := rule.judge(live)
		return result
	}
	result := byConventions(live)
	result.NoStatus = result.State == Ready && !written
	return result
}

// hasWrittenStatus reports whether an object's status says something, and holds
// more than the defaults of its schema, which no manager owns.
func hasWrittenStatus(live *unstructured.Unstructured) bool {
	saysSomething := false
	for _, value := range nested.Map(live.Object, "status") {
		list, isList := value.([]any)
		saysSomething = saysSomething || !isList || len(list) > 0
	}
	managers := nested.Maps(live.Object, "metadata", "managedFields")
	for _, entry := range managers {
		if nested.Value(entry, "fieldsV1", "f:status") != nil {
			return saysSomething
		}
	}
	return saysSomething && len(managers) == 0
}

func updatesOnDelete(live *unstructured.Unstructured) bool {
	return nested.Text(live.Object, "spec", "updateStrategy", "type") == "OnDelete"
}

func isPaused(live *unstructured.Unstructured) bool {
	return nested.Value(live.Object, "spec", "paused") == true
}

func replicasReady(live *unstructured.Unstructured) Result {
	return atLeast(live, Number(live, "status", "readyReplicas"), Number(live, "spec", "replicas"), "replicas ready")
}

// atLeast is ready once a workload's current status counts enough of something.
func atLeast(live *unstructured.Unstructured, have, need int64, what string) Result {
	switch {
	case !GenerationObserved(live):
		return notObserved
	case have < need:
		return pending(fmt.Sprintf("%d of %d %s", have, need, what))
	}
	return Result{State: Ready}
}

func claim(live *unstructured.Unstructured) Result {
	switch nested.Text(live.Object, "status", "phase") {
	case "Bound":
		return Result{State: Ready}
	case "Lost":
		return pending("its volume is lost")
	}
	return Result{State: Pending, Message: "not bound", Unbound: true}
}

func deployment(live, first *unstructured.Unstructured) Result {
	if isPaused(live) {
		return paused
	}
	v := byConventions(live)
	if v.State == Ready {
		return v
	}
	if !GenerationObserved(live) {
		return notObserved
	}
	wanted, updated := Number(live, "spec", "replicas"), Number(live, "status", "updatedReplicas")
	progress := fmt.Sprintf("%d of %d replicas available", Number(live, "status", "availableReplicas"), wanted)
	if old := Number(live, "status", "replicas") - updated; old > 0 {
		progress = fmt.Sprintf("%d of %d replicas updated, %d old still running", updated, wanted, old)
	}
	if v.State != Failed {
		return pending(progress)
	}
	// The controller keeps the last rollout's missed deadline until the next
	// one makes progress, even after it has observed the new generation.
	now, before := ConditionOf(live, "Progressing"), ConditionOf(first, "Progressing")
	if !GenerationObserved(first) && before.reason == now.reason && before.updated == now.updated {
		return pending(progress)
	}
	return Result{State: Failed, Message: "progress deadline exceeded with " + progress}
}

// Job judges whether a Job has run to its end.
func Job(job *unstructured.Unstructured) Result {
	if ConditionOf(job, "Complete").Status == "True" {
		return Completed
	}
	// FailureTarget is final too: Failed follows once the pods have stopped.
	for _, kind := range []string{"Failed", "FailureTarget"} {
		if c := ConditionOf(job, kind); c.Status == "True" {
			return Result{State: Failed, Message: c.Text()}
		}
	}
	if suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend"); suspended {
		return pending("suspended")
	}
	return Result{State: Pending, Message: fmt.Sprintf("%d active, %d succeeded, %d failed",
		Number(job, "status", "active"), Number(job, "status", "succeeded"), Number(job, "status", "failed"))}
}

// pod differs from kstatus, which calls a failed pod current and gives up on one
// that is crashing or unschedulable, though both can recover.
func pod(live *unstructured.Unstructured) Result {
	ready := ConditionOf(live, "Ready")
	switch phase := nested.Text(live.Object, "status", "phase"); {
	case phase == "Succeeded":
		return Completed
	case phase == "Failed":
		return Result{State: Failed, Message: nested.Text(live.Object, "status", "reason")}
	case phase != "Running":
		return pending("not started")
	case PodStatusIsStale(live) || ready.isStale(live):
		return pending("its node has not yet seen the latest change")
	case ready.Status != "True":
		return pending("running")
	}
	return Result{State: Ready}
}

// PodStatusIsStale reports whether a pod's status describes an earlier spec.
// Before Kubernetes 1.34, a node does not say which one it has seen.
func PodStatusIsStale(live *unstructured.Unstructured) bool {
	return Number(live, "status", "observedGeneration") > 0 && !GenerationObserved(live)
}
