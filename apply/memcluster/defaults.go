package memcluster

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// setDefaults fills in what a real server would for the kinds that charts use most.
func setDefaults(kind string, o tree) {
	spec := nested.Map(o, "spec")
	if template := podTemplate(kind, o); template != nil {
		defaultPodSpec(nested.Map(template, "spec"))
	}
	switch kind {
	case "Pod":
		defaultPodSpec(spec)
		fill(spec, tree{"enableServiceLinks": true})
	case "Deployment":
		fill(spec, tree{"replicas": int64(1), "revisionHistoryLimit": int64(10), "progressDeadlineSeconds": int64(600)})
		defaultStrategy(child(spec, "strategy"), tree{"maxSurge": "25%", "maxUnavailable": "25%"})
	case "DaemonSet":
		fill(child(child(o, "metadata"), "annotations"), tree{appsv1.DeprecatedTemplateGeneration: "0"})
		fill(spec, tree{"revisionHistoryLimit": int64(10)})
		defaultStrategy(child(spec, "updateStrategy"), tree{"maxSurge": int64(0), "maxUnavailable": int64(1)})
	case "StatefulSet":
		defaultStatefulSet(spec)
	case "ReplicaSet":
		fill(spec, tree{"replicas": int64(1)})
	case "ReplicationController":
		fill(spec, tree{"replicas": int64(1), "selector": maps.Clone(nested.Map(spec, "template", "metadata", "labels"))})
	case "Job":
		if spec["parallelism"] == nil {
			fill(spec, tree{"completions": int64(1)})
		}
		fill(spec, tree{
			"parallelism": int64(1), "backoffLimit": int64(6), "completionMode": "NonIndexed", "suspend": false,
			"manualSelector": false, "podReplacementPolicy": "TerminatingOrFailed",
		})
	case "CronJob":
		fill(spec, tree{"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": int64(3), "failedJobsHistoryLimit": int64(1)})
	case "Service":
		defaultService(spec)
	case "Namespace":
		if name := nested.Text(o, "metadata", "name"); name != "" {
			setLabel(o, corev1.LabelMetadataName, name)
		}
	case "Secret":
		fill(o, tree{"type": "Opaque"})
	case "PersistentVolumeClaim":
		fill(spec, tree{"volumeMode": "Filesystem"})
	case "HorizontalPodAutoscaler":
		fill(spec, tree{"minReplicas": int64(1)})
	case "RoleBinding", "ClusterRoleBinding":
		group := tree{"apiGroup": "rbac.authorization.k8s.io"}
		fill(nested.Map(o, "roleRef"), group)
		for _, subject := range nested.Maps(o, "subjects") {
			if subject["kind"] != "ServiceAccount" {
				fill(subject, group)
			}
		}
	case "CustomResourceDefinition":
		name := nested.Text(spec, "names", "kind")
		fill(nested.Map(spec, "names"), tree{"singular": strings.ToLower(name), "listKind": name + "List"})
		fill(spec, tree{"conversion": tree{"strategy": "None"}})
	}
}

// podTemplatePath says where a kind keeps its pod template, if it has one.
func podTemplatePath(kind string) []string {
	switch kind {
	case "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet":
		return []string{"spec", "template"}
	case "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template"}
	}
	return nil
}

func podTemplate(kind string, o tree) tree {
	if place := podTemplatePath(kind); place != nil {
		return nested.Map(o, place...)
	}
	return nil
}

func defaultStrategy(strategy, rolling tree) {
	if fill(strategy, tree{"type": "RollingUpdate"}); strategy["type"] == "RollingUpdate" {
		fill(child(strategy, "rollingUpdate"), rolling)
	}
}

func defaultStatefulSet(spec tree) {
	fill(spec, tree{"replicas": int64(1), "revisionHistoryLimit": int64(10), "podManagementPolicy": "OrderedReady"})
	fill(child(spec, "persistentVolumeClaimRetentionPolicy"), tree{"whenDeleted": "Retain", "whenScaled": "Retain"})
	if strategy := child(spec, "updateStrategy"); strategy["type"] == nil || strategy["rollingUpdate"] != nil {
		defaultStrategy(strategy, tree{"partition": int64(0)})
	}
	for _, claim := range nested.Maps(spec, "volumeClaimTemplates") {
		fill(claim, tree{"apiVersion": "v1", "kind": "PersistentVolumeClaim"})
		fill(child(claim, "spec"), tree{"volumeMode": "Filesystem"})
		fill(child(claim, "status"), tree{"phase": "Pending"})
	}
}

func defaultService(spec tree) {
	fill(spec, tree{"type": "ClusterIP", "sessionAffinity": "None"})
	switch spec["type"] {
	case "LoadBalancer":
		fill(spec, tree{"allocateLoadBalancerNodePorts": true})
		fallthrough
	case "NodePort":
		fill(spec, tree{"externalTrafficPolicy": "Cluster"})
		fallthrough
	case "ClusterIP":
		fill(spec, tree{"internalTrafficPolicy": "Cluster"})
	}
	for _, port := range nested.Maps(spec, "ports") {
		fill(port, tree{"protocol": "TCP"})
		if port["targetPort"] == int64(0) || port["targetPort"] == "" {
			port["targetPort"] = port["port"]
		}
	}
}

func containersOf(podSpec tree) []tree {
	return slices.Concat(nested.Maps(podSpec, "initContainers"), nested.Maps(podSpec, "containers"))
}

func defaultPodSpec(spec tree) {
	fill(spec, tree{
		"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
		"securityContext": tree{}, "terminationGracePeriodSeconds": int64(30),
	})
	if account := cmp.Or(nested.Text(spec, "serviceAccountName"), nested.Text(spec, "serviceAccount")); account != "" {
		spec["serviceAccountName"], spec["serviceAccount"] = account, account
	}
	for _, volume := range nested.Maps(spec, "volumes") {
		for _, source := range []string{"configMap", "downwardAPI", "projected", "secret"} {
			fill(nested.Map(volume, source), tree{"defaultMode": int64(0o644)})
		}
	}
	for _, container := range containersOf(spec) {
		image, pull := path.Base(nested.Text(container, "image")), "IfNotPresent"
		if !strings.Contains(image, ":") || strings.HasSuffix(image, ":latest") {
			pull = "Always"
		}
		fill(container, tree{"imagePullPolicy": pull, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"})
		for _, port := range nested.Maps(container, "ports") {
			fill(port, tree{"protocol": "TCP"})
		}
		for _, variable := range nested.Maps(container, "env") {
			fill(nested.Map(variable, "valueFrom", "fieldRef"), tree{"apiVersion": "v1"})
		}
		for _, probe := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
			fill(nested.Map(container, probe), tree{"timeoutSeconds": int64(1), "periodSeconds": int64(10), "successThreshold": int64(1), "failureThreshold": int64(3)})
			fill(nested.Map(container, probe, "httpGet"), tree{"path": "/", "scheme": "HTTP"})
		}
	}
}
