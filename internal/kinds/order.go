package kinds

import (
	"cmp"
	"slices"
	"strings"
)

var install = strings.Fields(`
	PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange
	PodSecurityPolicy PodDisruptionBudget ServiceAccount Secret SecretList
	ConfigMap StorageClass PersistentVolume PersistentVolumeClaim
	CustomResourceDefinition ClusterRole ClusterRoleList ClusterRoleBinding
	ClusterRoleBindingList Role RoleList RoleBinding RoleBindingList Service
	DaemonSet Pod ReplicationController ReplicaSet Deployment
	HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress
	APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration`)

// uninstall is the reverse of install, except that Services go before the
// workloads behind them.
var uninstall = func() []string {
	kinds := slices.DeleteFunc(slices.Clone(install), func(k string) bool { return k == "Service" })
	slices.Reverse(kinds)
	return slices.Insert(kinds, slices.Index(kinds, "IngressClass")+1, "Service")
}()

// CompareInstall compares two kinds in Helm 4's order of installation, in which
// the API group plays no part. Kinds without a place of
// their own come last, alphabetically.
func CompareInstall(a, b string) int { return compare(install, a, b) }

// CompareUninstall compares two kinds in Helm 4's order of deletion.
// Kinds without a place of
// their own come last, alphabetically.
func CompareUninstall(a, b string) int { return compare(uninstall, a, b) }

func compare(order []string, a, b string) int {
	if a == b {
		return 0
	}
	// As an unsigned number, "not found" sorts after every index.
	return cmp.Or(cmp.Compare(uint(slices.Index(order, a)), uint(slices.Index(order, b))), cmp.Compare(a, b))
}
