package kinds

import "github.com/fairlead-sdk/fairlead/internal/nested"

// Scales reports whether an object, such as a HorizontalPodAutoscaler or a KEDA
// ScaledObject, sets the replica count of a workload.
func Scales(autoscaler map[string]any, kind, namespace, name string) bool {
	target := nested.Map(autoscaler, "spec", "scaleTargetRef")
	return nested.Text(autoscaler, "metadata", "namespace") == namespace && target["name"] == name && (target["kind"] == kind || target["kind"] == nil)
}
