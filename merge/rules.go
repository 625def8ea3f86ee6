package merge

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// rules is what the API server's code does to a struct and no schema tells.
type rules struct {
	// defaults holds constants, or functions of the struct. A missing default
	// costs a dry run; a wrong one hides a change. List only certain ones.
	defaults    map[string]any
	independent bool
	uniqueName  bool
	reconcile   func(merged, live, desired map[string]any)
}

type defaults = map[string]any

// structRules is keyed by group and struct name, for all versions.
var structRules = sync.OnceValue(func() map[string]rules {
	all := podRules()
	maps.Copy(all, workloadRules())
	maps.Copy(all, networkRules())
	maps.Copy(all, clusterRules())
	return all
})

func podRules() map[string]rules {
	fileMode := rules{defaults: defaults{"defaultMode": 0o644}}
	profile := rules{reconcile: onlyWithType("Localhost", "localhostProfile")}
	independent := rules{independent: true}
	return map[string]rules{
		"core.PodSpec": {reconcile: followServiceAccountName, defaults: defaults{
			"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
			"terminationGracePeriodSeconds": 30, "securityContext": map[string]any{},
			"serviceAccount": sameAs("serviceAccountName"),
		}},
		"core.Container": {defaults: defaults{
			"imagePullPolicy":        pullPolicy,
			"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
		}},
		"core.Probe": {
			reconcile: oneOf("exec", "httpGet", "tcpSocket", "grpc"),
			defaults:  defaults{"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
		},
		"core.HTTPGetAction":                 {defaults: defaults{"path": "/", "scheme": "HTTP"}},
		"core.ObjectFieldSelector":           {defaults: defaults{"apiVersion": "v1"}},
		"core.ServiceAccountTokenProjection": {defaults: defaults{"expirationSeconds": 3600}},
		"core.HostPathVolumeSource":          {defaults: defaults{"type": ""}},
		"core.GRPCAction":                    {defaults: defaults{"service": ""}},
		"core.SecretVolumeSource":            fileMode,
		"core.ConfigMapVolumeSource":         fileMode,
		"core.DownwardAPIVolumeSource":       fileMode,
		"core.ProjectedVolumeSource":         fileMode,
		"core.Volume":                        {reconcile: oneBesideName},
		"core.PodResourceClaim":              {reconcile: oneBesideName},
		"core.EnvVar":                        {reconcile: oneBesideName},
		"core.EnvVarSource":                  {reconcile: oneBesideName},
		"core.LifecycleHandler":              {reconcile: oneBesideName},
		"core.SeccompProfile":                profile,
		"core.AppArmorProfile":               profile,
		"core.PodSecurityContext":            independent,
		"core.SecurityContext":               independent,
		"core.Capabilities":                  independent,
		"core.SELinuxOptions":                independent,
		"core.Affinity":                      independent,
		"core.NodeAffinity":                  independent,
		"core.PodAffinity":                   independent,
		"core.PodAntiAffinity":               independent,
		"core.PodDNSConfig":                  independent,
		"core.Lifecycle":                     independent,
		"core.ResourceRequirements":          independent,
	}
}

func workloadRules() map[string]rules {
	strategy := rules{defaults: defaults{"type": "RollingUpdate"}, reconcile: onlyWithType("RollingUpdate", "rollingUpdate")}
	return map[string]rules{
		"apps.DeploymentSpec":            {defaults: defaults{"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600}},
		"apps.StatefulSetSpec":           {defaults: defaults{"replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady"}},
		"apps.DaemonSetSpec":             {defaults: defaults{"revisionHistoryLimit": 10}},
		"apps.ReplicaSetSpec":            {defaults: defaults{"replicas": 1}},
		"apps.DeploymentStrategy":        strategy,
		"apps.DaemonSetUpdateStrategy":   strategy,
		"apps.StatefulSetUpdateStrategy": strategy,
		"apps.RollingUpdateDeployment":   {defaults: defaults{"maxSurge": "25%", "maxUnavailable": "25%"}},
		"apps.RollingUpdateDaemonSet":    {defaults: defaults{"maxSurge": 0, "maxUnavailable": 1}},
		"batch.CronJobSpec": {defaults: defaults{
			"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1,
		}},
		"batch.PodFailurePolicyOnPodConditionsPattern": {defaults: defaults{"status": "True"}},
		"autoscaling.HorizontalPodAutoscalerSpec":      {defaults: defaults{"minReplicas": 1}},
		"policy.PodDisruptionBudgetSpec":               {reconcile: oneOf("minAvailable", "maxUnavailable")},
		"core.PersistentVolumeClaim":                   {defaults: defaults{"apiVersion": "v1", "kind": "PersistentVolumeClaim"}},
		"core.PersistentVolumeClaimSpec":               {defaults: defaults{"volumeMode": "Filesystem"}},
		"core.PersistentVolumeClaimStatus":             {defaults: defaults{"phase": "Pending"}},
	}
}

func networkRules() map[string]rules {
	tcp := rules{defaults: defaults{"protocol": "TCP"}}
	return map[string]rules{
		// What the server has allocated to a Service survives being left unset.
		"core.ServiceSpec": {defaults: defaults{
			"type": "ClusterIP", "sessionAffinity": "None", "externalTrafficPolicy": "Cluster", "internalTrafficPolicy": "Cluster",
			"clusterIP": sameAs("clusterIP"), "clusterIPs": sameAs("clusterIPs"), "healthCheckNodePort": sameAs("healthCheckNodePort"),
			"ipFamilies": sameAs("ipFamilies"), "ipFamilyPolicy": sameAs("ipFamilyPolicy"),
		}},
		"core.ContainerPort":           {uniqueName: true},
		"core.ServicePort":             {uniqueName: true, defaults: defaults{"targetPort": sameAs("port"), "nodePort": sameAs("nodePort")}},
		"core.EndpointPort":            tcp,
		"discovery.EndpointPort":       {defaults: defaults{"protocol": "TCP", "name": ""}},
		"networking.NetworkPolicyPort": tcp,
		"networking.NetworkPolicySpec": {defaults: defaults{"policyTypes": policyTypes}},
		"networking.IngressBackend":    {reconcile: oneOf("service", "resource")},
	}
}

func clusterRules() map[string]rules {
	webhook := rules{defaults: defaults{
		"failurePolicy": "Fail", "matchPolicy": "Equivalent", "timeoutSeconds": 10, "reinvocationPolicy": "Never",
		"namespaceSelector": map[string]any{}, "objectSelector": map[string]any{},
	}}
	anyScope := rules{defaults: defaults{"scope": "*"}}
	return map[string]rules{
		"core.Secret":          {defaults: defaults{"type": "Opaque"}},
		"core.LimitRangeItem":  {defaults: defaults{"default": limitFrom("max"), "defaultRequest": limitFrom("min", "default")}},
		"storage.StorageClass": {defaults: defaults{"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"}},
		"rbac.RoleRef":         {defaults: defaults{"apiGroup": rbacGroup}},
		"rbac.Subject":         {defaults: defaults{"apiGroup": subjectGroup}},
		"rbac.ClusterRole":     {defaults: defaults{"rules": aggregatedRules}},

		"admissionregistration.MutatingWebhook":         webhook,
		"admissionregistration.ValidatingWebhook":       webhook,
		"admissionregistration.MatchResources":          webhook,
		"admissionregistration.RuleWithOperations":      anyScope,
		"admissionregistration.NamedRuleWithOperations": anyScope,
		"admissionregistration.ServiceReference":        {defaults: defaults{"port": 443}},
		"admissionregistration.WebhookClientConfig":     {reconcile: oneOf("url", "service")},

		"apiextensions.Spec":       {defaults: defaults{"conversion": map[string]any{"strategy": "None"}}},
		"apiextensions.Conversion": {reconcile: onlyWith("strategy", "Webhook", "webhook")},
	}
}

const rbacGroup = "rbac.authorization.k8s.io"

func sameAs(name string) func(map[string]any) any {
	return func(parent map[string]any) any { return parent[name] }
}

func pullPolicy(container map[string]any) any {
	name, _, pinned := strings.Cut(asString(container["image"]), "@")
	_, tag, tagged := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
	if tag == "latest" || name != "" && !tagged && !pinned {
		return "Always"
	}
	return "IfNotPresent"
}

func subjectGroup(subject map[string]any) any {
	if kind := subject["kind"]; kind == "User" || kind == "Group" {
		return rbacGroup
	}
	return nil
}

func policyTypes(spec map[string]any) any {
	if len(asList(spec["egress"])) > 0 {
		return []any{"Ingress", "Egress"}
	}
	return []any{"Ingress"}
}

// aggregatedRules leaves the rules of an aggregated role to its controller.
func aggregatedRules(role map[string]any) any {
	if role["aggregationRule"] != nil {
		return role["rules"]
	}
	return nil
}

// limitFrom fills a container's limit from others; a later one wins.
func limitFrom(sources ...string) func(map[string]any) any {
	return func(item map[string]any) any {
		if item["type"] != "Container" {
			return nil
		}
		out := map[string]any{}
		for _, source := range sources {
			maps.Copy(out, asMap(item[source]))
		}
		return out
	}
}

// exclusive keeps, of the fields that are members of a union, only those that
// desired sets, if it sets any.
func exclusive(merged, desired map[string]any, member func(string) bool) {
	for name, value := range desired {
		if member(name) && value != nil && value != "" {
			maps.DeleteFunc(merged, func(other string, _ any) bool { return member(other) && desired[other] == nil })
			return
		}
	}
}

func oneOf(members ...string) func(merged, live, desired map[string]any) {
	return func(merged, _, desired map[string]any) {
		exclusive(merged, desired, func(name string) bool { return slices.Contains(members, name) })
	}
}

func oneBesideName(merged, _, desired map[string]any) {
	exclusive(merged, desired, func(name string) bool { return name != "name" })
}

func onlyWithType(value, member string) func(merged, live, desired map[string]any) {
	return onlyWith("type", value, member)
}

func onlyWith(discriminator, value, member string) func(merged, live, desired map[string]any) {
	return func(merged, _, desired map[string]any) {
		if chosen := asString(desired[discriminator]); chosen != "" && chosen != value && desired[member] == nil {
			delete(merged, member)
		}
	}
}

// followServiceAccountName keeps a pod's two names for its service account in
// step. The server copies each to the other, which would bring a dropped
// account back.
func followServiceAccountName(merged, live, desired map[string]any) {
	const name, alias = "serviceAccountName", "serviceAccount"
	follow := func(leader, follower string) {
		if asString(desired[follower]) != "" || equal(merged[leader], live[leader]) {
			return
		}
		if _, had := live[follower]; had && merged[leader] != nil {
			merged[follower] = merged[leader]
		} else {
			delete(merged, follower)
		}
	}
	follow(name, alias)
	follow(alias, name)
}
