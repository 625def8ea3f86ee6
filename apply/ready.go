package apply

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// State is how far an object is from being usable.
type State string

// The states of an object.
const (
	Ready   State = "Ready"   // usable; for a Job or a hook, finished with success
	Pending State = "Pending" // not ready, but may still become so
	Failed  State = "Failed"  // will not become ready without a change
	Missing State = "Missing" // not in the cluster
)

// Rule judges one object of a kind whose readiness the caller knows best, and
// says why in a few words. It must not change the object. Failed ends a wait
// at once. An empty State leaves the object to the built-in rules.
type Rule func(live *unstructured.Unstructured) (state State, message string)

// verdict is a judgement of one object, before any diagnosis.
type verdict struct {
	state   State
	message string
	// presumed marks a custom resource that counts as ready only because no
	// controller has written its status yet.
	presumed bool
}

// ranToEnd is the verdict on a Job or Pod that has succeeded.
var ranToEnd = verdict{state: Ready, message: "completed"}

// runsOnce reports whether objects of the kind end with a result that never
// changes afterwards.
func runsOnce(r Ref) bool {
	return isBatchJob(r) || isCorePod(r)
}

func isBatchJob(r Ref) bool { return r.Group == "batch" && r.Kind == "Job" }
func isCorePod(r Ref) bool  { return r.Group == "" && r.Kind == "Pod" }

// judgeReadiness judges live, of which first is the earliest state known.
func judgeReadiness(live, first *unstructured.Unstructured, opts *WaitOptions) verdict {
	ref := RefOf(live)
	if v, ok := judgeByRule(live, opts); ok {
		return v
	}
	if isBatchJob(ref) {
		v := judgeJob(live)
		if v.state == Pending && !opts.Jobs {
			v.state = Ready
		}
		return v
	}
	if live.GetDeletionTimestamp() != nil {
		return verdict{state: Pending, message: deletionMessage(live)}
	}
	switch ref.Group + "/" + ref.Kind {
	case "/Pod":
		return judgePod(live, false)
	case "apps/Deployment":
		return judgeDeployment(live, first)
	case "apps/DaemonSet":
		// Its pods are replaced only by hand, so being up to date is not awaited.
		if nested.Text(live.Object, "spec", "updateStrategy", "type") == "OnDelete" && generationObserved(live) &&
			statusNumber(live, "status", "numberReady") >= statusNumber(live, "status", "desiredNumberScheduled") {
			return verdict{state: Ready, message: "pods are ready, and are updated when deleted"}
		}
	}
	return judgeByConventions(live)
}

func judgeByRule(live *unstructured.Unstructured, opts *WaitOptions) (verdict, bool) {
	rule := opts.Readiness[live.GroupVersionKind().GroupKind()]
	if rule == nil {
		return verdict{}, false
	}
	state, message := rule(live)
	return verdict{state: state, message: message}, state != ""
}

// judgeByConventions asks kstatus, after setting aside conditions that speak
// of an older generation, which kstatus takes at their word.
func judgeByConventions(live *unstructured.Unstructured) verdict {
	for _, kind := range []string{"Ready", "Stalled"} {
		c := findCondition(live, kind)
		counts := kind == "Ready" || c.status == "True"
		if counts && c.generation > 0 && c.generation < live.GetGeneration() {
			return verdict{state: Pending, message: "its controller has not yet seen the latest change"}
		}
	}
	result, err := kstatus.Compute(live)
	if err != nil {
		// The status has a shape of its own, such as a hash for a generation.
		if c := findCondition(live, "Ready"); c.status != "" && c.status != "True" {
			return verdict{state: Pending, message: c.text()}
		}
		return verdict{state: Ready}
	}
	message := result.Message
	if len(result.Conditions) > 0 {
		reason := result.Conditions[0].Reason
		if reason == "LatestGenerationNotObserved" || reason == "NoObservedGeneration" {
			message = "its controller has not yet seen the latest change"
		}
		message = cmp.Or(message, reason)
	}
	switch result.Status {
	case kstatus.CurrentStatus:
		status, _ := live.Object["status"].(map[string]any)
		return verdict{state: Ready, presumed: status["conditions"] == nil && mayBeCustom(live.GroupVersionKind())}
	case kstatus.FailedStatus:
		return verdict{state: Failed, message: message}
	default:
		return verdict{state: Pending, message: message}
	}
}

func mayBeCustom(gvk schema.GroupVersionKind) bool {
	return strings.Contains(gvk.Group, ".") && !strings.HasSuffix(gvk.Group, ".k8s.io")
}

func judgeDeployment(live, first *unstructured.Unstructured) verdict {
	if paused, _, _ := unstructured.NestedBool(live.Object, "spec", "paused"); paused {
		return verdict{state: Ready, message: "paused"}
	}
	v := judgeByConventions(live)
	if v.state == Ready {
		return v
	}
	if !generationObserved(live) {
		return verdict{state: Pending, message: "its controller has not yet seen the latest change"}
	}
	wanted, updated := statusNumber(live, "spec", "replicas"), statusNumber(live, "status", "updatedReplicas")
	progress := fmt.Sprintf("%d of %d replicas available", statusNumber(live, "status", "availableReplicas"), wanted)
	if old := statusNumber(live, "status", "replicas") - updated; old > 0 {
		progress = fmt.Sprintf("%d of %d replicas updated, %d old still running", updated, wanted, old)
	}
	if v.state != Failed {
		return verdict{state: Pending, message: progress}
	}
	// The controller keeps the last rollout's missed deadline until the next
	// one makes progress, even after it has observed the new generation.
	now, before := findCondition(live, "Progressing"), findCondition(first, "Progressing")
	if !generationObserved(first) && before.reason == now.reason && before.updated == now.updated {
		return verdict{state: Pending, message: progress}
	}
	return verdict{state: Failed, message: "progress deadline exceeded with " + progress}
}

func judgeJob(job *unstructured.Unstructured) verdict {
	if findCondition(job, "Complete").status == "True" {
		return ranToEnd
	}
	// FailureTarget is final too: Failed follows once the pods have stopped.
	for _, kind := range []string{"Failed", "FailureTarget"} {
		if c := findCondition(job, kind); c.status == "True" {
			return verdict{state: Failed, message: c.text()}
		}
	}
	if suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend"); suspended {
		return verdict{state: Pending, message: "suspended"}
	}
	return verdict{state: Pending, message: fmt.Sprintf("%d active, %d succeeded, %d failed",
		statusNumber(job, "status", "active"), statusNumber(job, "status", "succeeded"), statusNumber(job, "status", "failed"))}
}

// judgePod differs from kstatus, which calls a failed pod current and gives up
// on one that is crashing or unschedulable, though both can recover.
func judgePod(pod *unstructured.Unstructured, toCompletion bool) verdict {
	switch phase := nested.Text(pod.Object, "status", "phase"); {
	case phase == "Succeeded":
		return ranToEnd
	case phase == "Failed":
		return verdict{state: Failed, message: nested.Text(pod.Object, "status", "reason")}
	case phase == "Running" && toCompletion:
		return verdict{state: Pending, message: "running"}
	case phase == "Running" && findCondition(pod, "Ready").status == "True":
		return verdict{state: Ready}
	case phase == "Running":
		return verdict{state: Pending, message: "running"}
	default:
		return verdict{state: Pending, message: "not started"}
	}
}

func deletionMessage(live *unstructured.Unstructured) string {
	if live.GetDeletionTimestamp() == nil {
		return "not marked for deletion"
	}
	switch finalizers := live.GetFinalizers(); len(finalizers) {
	case 0:
		return "being deleted"
	case 1:
		return "being deleted, held by finalizer " + finalizers[0]
	default:
		return "being deleted, held by finalizers " + strings.Join(finalizers, ", ")
	}
}

func generationObserved(u *unstructured.Unstructured) bool {
	return statusNumber(u, "status", "observedGeneration") >= u.GetGeneration()
}

func statusNumber(u *unstructured.Unstructured, path ...string) int64 {
	n, _, _ := unstructured.NestedInt64(u.Object, path...)
	return n
}

// statusCondition is one entry of status.conditions; all zero when absent.
type statusCondition struct {
	status, reason, message, updated string
	generation                       int64
}

func (c statusCondition) text() string { return cmp.Or(c.message, c.reason) }

func findCondition(u *unstructured.Unstructured, kind string) statusCondition {
	status, _ := u.Object["status"].(map[string]any)
	conditions, _ := status["conditions"].([]any)
	var c statusCondition
	for _, item := range conditions {
		if m, _ := item.(map[string]any); m["type"] == kind {
			c.status, _ = m["status"].(string)
			c.reason, _ = m["reason"].(string)
			c.message, _ = m["message"].(string)
			c.updated, _ = m["lastUpdateTime"].(string)
			c.generation, _ = m["observedGeneration"].(int64)
			break
		}
	}
	return c
}
