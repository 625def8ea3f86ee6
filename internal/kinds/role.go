// Package kinds is the one table of what the SDK knows about built-in kinds:
// their versions and fields, what their objects are for, Helm's order, and the
// groups that they moved to.
package kinds

import "k8s.io/apimachinery/pkg/runtime/schema"

// Role says what the objects of a kind are for.
type Role int

const (
	// Custom is any kind outside the built-in API groups.
	Custom Role = iota
	// Other is a built-in kind with none of the roles below, such as Ingress.
	Other
	// Container is a Namespace or CRD: deleting one deletes other objects.
	Container
	// Limit is a ResourceQuota or LimitRange.
	Limit
	// Class is a class or policy that pods, claims or Ingresses are subject to.
	Class
	// Config is what pods refer to: ConfigMaps, Secrets, accounts and Services.
	Config
	// Volume is a PersistentVolume or a claim.
	Volume
	// Permission is a Role or ClusterRole.
	Permission
	// Binding is a RoleBinding or ClusterRoleBinding.
	Binding
	// Workload is a kind that runs pods.
	Workload
	// Admission is a webhook configuration, an admission policy or its binding.
	Admission
)

// Kinds that several packages treat specially.
var (
	Namespace  = schema.GroupKind{Kind: "Namespace"}
	Secret     = schema.GroupKind{Kind: "Secret"}
	Service    = schema.GroupKind{Kind: "Service"}
	Pod        = schema.GroupKind{Kind: "Pod"}
	Job        = schema.GroupKind{Group: "batch", Kind: "Job"}
	CRD        = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	APIService = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

// roles has every built-in group, and in each the kinds that are not Other.
var roles = map[string]map[string]Role{
	"": {
		"Namespace": Container, "ResourceQuota": Limit, "LimitRange": Limit,
		"ConfigMap": Config, "Secret": Config, "ServiceAccount": Config, "Service": Config,
		"PersistentVolume": Volume, "PersistentVolumeClaim": Volume,
		"Pod": Workload, "ReplicationController": Workload,
	},
	"admissionregistration.k8s.io": {
		"MutatingWebhookConfiguration": Admission, "ValidatingWebhookConfiguration": Admission,
		"MutatingAdmissionPolicy": Admission, "MutatingAdmissionPolicyBinding": Admission,
		"ValidatingAdmissionPolicy": Admission, "ValidatingAdmissionPolicyBinding": Admission,
	},
	"apiextensions.k8s.io": {"CustomResourceDefinition": Container},
	"apps":                 {"DaemonSet": Workload, "Deployment": Workload, "ReplicaSet": Workload, "StatefulSet": Workload},
	"batch":                {"Job": Workload, "CronJob": Workload},
	"extensions": {
		"DaemonSet": Workload, "Deployment": Workload, "ReplicaSet": Workload,
		"NetworkPolicy": Class, "PodSecurityPolicy": Class,
	},
	"networking.k8s.io":         {"IngressClass": Class, "NetworkPolicy": Class},
	"node.k8s.io":               {"RuntimeClass": Class},
	"policy":                    {"PodDisruptionBudget": Class, "PodSecurityPolicy": Class},
	"rbac.authorization.k8s.io": {"Role": Permission, "ClusterRole": Permission, "RoleBinding": Binding, "ClusterRoleBinding": Binding},
	"resource.k8s.io":           {"DeviceClass": Class, "ResourceClaim": Config, "ResourceClaimTemplate": Config},
	"scheduling.k8s.io":         {"PriorityClass": Class},
	"storage.k8s.io":            {"StorageClass": Class, "VolumeAttributesClass": Class},

	"apiregistration.k8s.io": nil, "autoscaling": nil, "certificates.k8s.io": nil, "coordination.k8s.io": nil,
	"discovery.k8s.io": nil, "events.k8s.io": nil, "flowcontrol.apiserver.k8s.io": nil,
}

// RoleOf returns the role of a kind.
func RoleOf(kind schema.GroupKind) Role {
	group, builtIn := roles[kind.Group]
	if !builtIn {
		return Custom
	}
	return max(group[kind.Kind], Other)
}

// HoldsData reports whether deleting an object of a kind destroys more than
// its manifest can bring back.
func HoldsData(kind schema.GroupKind) bool {
	role := RoleOf(kind)
	return role == Container || role == Volume
}
