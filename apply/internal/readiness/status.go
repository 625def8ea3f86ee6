package readiness

import (
	"cmp"
	"iter"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// DeletionMessage says what an object that should be gone is waiting for.
func DeletionMessage(live *unstructured.Unstructured) string {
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

// GenerationObserved reports whether the status describes the latest spec.
func GenerationObserved(u *unstructured.Unstructured) bool {
	return Number(u, "status", "observedGeneration") >= u.GetGeneration()
}

// Number returns a field that holds a whole number, or zero.
func Number(u *unstructured.Unstructured, path ...string) int64 {
	n, _, _ := unstructured.NestedInt64(u.Object, path...)
	return n
}

// Condition is one entry of a list of conditions; all zero when absent.
type Condition struct {
	Status, Message string
	reason, updated string
	generation      int64
}

// Text returns the message, or else the reason.
func (c Condition) Text() string { return cmp.Or(c.Message, c.reason) }

func (c Condition) isStale(live *unstructured.Unstructured) bool {
	return c.generation > 0 && c.generation < live.GetGeneration()
}

// ConditionOf returns an entry of status.conditions.
func ConditionOf(u *unstructured.Unstructured, conditionType string) Condition {
	return conditionIn(nested.Value(u.Object, "status", "conditions"), conditionType)
}

func conditionIn(list any, conditionType string) Condition {
	for _, c := range nested.Maps(list) {
		if c["type"] == conditionType {
			return readCondition(c)
		}
	}
	return Condition{}
}

// conditions yields the entries of status.conditions in their order, each with its type.
func conditions(u *unstructured.Unstructured) iter.Seq2[string, Condition] {
	return func(yield func(string, Condition) bool) {
		for _, c := range nested.Maps(u.Object, "status", "conditions") {
			if !yield(nested.Text(c, "type"), readCondition(c)) {
				return
			}
		}
	}
}

func readCondition(c map[string]any) Condition {
	generation, _ := c["observedGeneration"].(int64)
	return Condition{
		Status: nested.Text(c, "status"), Message: nested.Text(c, "message"),
		reason: nested.Text(c, "reason"), updated: nested.Text(c, "lastUpdateTime"), generation: generation,
	}
}
