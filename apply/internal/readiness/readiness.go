// Package readiness judges whether an object is ready. A [Judge] reads only the
// object; a [Lookup] asks the cluster what an object cannot say of itself.
package readiness

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// The states of an object, which package apply documents.
const (
	Ready   = "Ready"
	Pending = "Pending"
	Failed  = "Failed"
	Missing = "Missing"
)

// Result is the judgement of one object.
type Result struct {
	State, Message string
	// Stable marks an object that stays ready unless it is edited or deleted.
	Stable bool
	// NoStatus marks a custom resource that is ready only because no controller
	// has written its status.
	NoStatus bool
	// Unbound marks a claim that is pending only because it has no volume.
	Unbound bool
}

// Completed is the result of a Job or Pod that has succeeded.
var Completed = Result{State: Ready, Message: "completed", Stable: true}

var notObserved = pending("its controller has not yet seen the latest change")

func pending(message string) Result { return Result{State: Pending, Message: message} }

// Func is a caller's own judgement. An empty state leaves the object to others.
type Func func(live *unstructured.Unstructured) (state, message string)

// Judge applies the first of these that speaks of an object: Rules, Funcs,
// ClientRules, and then the standard or the legacy rules.
type Judge struct {
	Rules, ClientRules []Rule
	Funcs              map[schema.GroupKind]Func
	Legacy             bool
	Jobs               bool // a Job must complete
}

// Ignores reports whether a wait has no need to look at an object.
func (j *Judge) Ignores(u *unstructured.Unstructured) bool {
	if rule := ruleFor(j.Rules, u); rule != nil {
		return rule.Skip
	}
	kind := KindOf(u)
	if j.Funcs[kind] != nil {
		return false
	}
	if rule := ruleFor(j.ClientRules, u); rule != nil {
		return rule.Skip
	}
	if kind == kinds.Job {
		return !j.Jobs
	}
	return j.Legacy && legacyRules[kind] == nil
}

// Ready judges live, of which first is the earliest state known.
func (j *Judge) Ready(live, first *unstructured.Unstructured) Result {
	if result, ok := j.byCaller(live); ok {
		return result
	}
	if KindOf(live) == kinds.Job {
		result := Job(live)
		if result.State == Pending && !j.Jobs {
			result.State = Ready
		}
		return result
	}
	if live.GetDeletionTimestamp() != nil {
		return pending(DeletionMessage(live))
	}
	if j.Legacy {
		return legacy(live)
	}
	return standard(live, first)
}

// Completed judges whether a Job or Pod has run to its end.
func (j *Judge) Completed(live *unstructured.Unstructured) Result {
	if result, ok := j.byCaller(live); ok {
		return result
	}
	if KindOf(live) == kinds.Job {
		return Job(live)
	}
	if result := pod(live); result.State != Ready || result == Completed {
		return result
	}
	return pending("running")
}

func (j *Judge) byCaller(live *unstructured.Unstructured) (Result, bool) {
	if rule := ruleFor(j.Rules, live); rule != nil {
		return rule.judge(live)
	}
	if judge := j.Funcs[KindOf(live)]; judge != nil {
		if state, message := judge(live); state != "" {
			return Result{State: state, Message: message}, true
		}
	}
	if rule := ruleFor(j.ClientRules, live); rule != nil {
		return rule.judge(live)
	}
	return Result{}, false
}

// KindOf returns an object's group and kind.
func KindOf(u *unstructured.Unstructured) schema.GroupKind { return u.GroupVersionKind().GroupKind() }

// RunsOnce reports whether objects of a kind end with a result that never
// changes afterwards.
func RunsOnce(kind schema.GroupKind) bool { return kind == kinds.Job || kind == kinds.Pod }
