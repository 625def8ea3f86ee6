package kinds

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// namespaced lists the namespaced kinds of each built-in group that has any.
var namespaced = map[string]string{
	"": "Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate " +
		"ReplicationController ResourceQuota Secret Service ServiceAccount",
	"apps":                      "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
	"autoscaling":               "HorizontalPodAutoscaler",
	"batch":                     "CronJob Job",
	"certificates.k8s.io":       "PodCertificateRequest",
	"coordination.k8s.io":       "Lease LeaseCandidate",
	"discovery.k8s.io":          "EndpointSlice",
	"events.k8s.io":             "Event",
	"extensions":                "DaemonSet Deployment Ingress NetworkPolicy ReplicaSet",
	"networking.k8s.io":         "Ingress NetworkPolicy",
	"policy":                    "PodDisruptionBudget",
	"rbac.authorization.k8s.io": "Role RoleBinding",
	"resource.k8s.io":           "ResourceClaim ResourceClaimTemplate",
	"storage.k8s.io":            "CSIStorageCapacity",
}

// Namespaced tells the scope of a kind without a cluster, if it is built in or one
// of the objects is its CRD.
func Namespaced(kind schema.GroupKind, objects []map[string]any) (isNamespaced, known bool) {
	if RoleOf(kind) != Custom {
		return slices.Contains(strings.Fields(namespaced[kind.Group]), kind.Kind), true
	}
	for _, object := range objects {
		if DefinedBy(object) == kind {
			return nested.Text(object, "spec", "scope") != "Cluster", true
		}
	}
	return false, false
}
