package readiness

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// legacyRules hold out for what Helm 3's --wait does. Other kinds are ready.
var legacyRules = map[schema.GroupKind]func(*unstructured.Unstructured) Result{
	kinds.Pod: pod, kinds.Service: legacyService, kinds.CRD: byConventions,
	claimKind: claim, deploymentKind: legacyDeployment, daemonSetKind: legacyDaemonSet,
	statefulSetKind: legacyStatefulSet, replicaSetKind: replicasReady, replicationControllerKind: replicasReady,
}

func legacy(live *unstructured.Unstructured) Result {
	if rule := legacyRules[KindOf(live)]; rule != nil {
		return rule(live)
	}
	return Result{State: Ready, Stable: true}
}

func legacyService(live *unstructured.Unstructured) Result {
	externalIPs, _ := nested.Value(live.Object, "spec", "externalIPs").([]any)
	switch serviceType := nested.Text(live.Object, "spec", "type"); {
	case serviceType != "ExternalName" && nested.Text(live.Object, "spec", "clusterIP") == "":
		return pending("it has no cluster IP")
	case serviceType != "LoadBalancer" || len(externalIPs) > 0:
		return Result{State: Ready, Stable: true}
	case len(nested.Maps(live.Object, "status", "loadBalancer", "ingress")) == 0:
		return pending("its load balancer has no address")
	}
	return Result{State: Ready}
}

func legacyDeployment(live *unstructured.Unstructured) Result {
	if isPaused(live) {
		return paused
	}
	wanted := Number(live, "spec", "replicas")
	spare := rollingLimit(live, "strategy", "maxUnavailable", wanted, false)
	rolling := nested.Map(live.Object, "spec", "strategy", "rollingUpdate") != nil
	if rolling && spare == 0 && rollingLimit(live, "strategy", "maxSurge", wanted, true) == 0 {
		spare = 1 // as the controller does, to be able to move at all
	}
	// The status does not say which replicas are ready, so all old ones may be.
	old := Number(live, "status", "replicas") - Number(live, "status", "updatedReplicas")
	return atLeast(live, max(0, Number(live, "status", "readyReplicas")-old), wanted-spare, "updated replicas ready")
}

func legacyDaemonSet(live *unstructured.Unstructured) Result {
	if updatesOnDelete(live) {
		return Result{State: Ready, Stable: true}
	}
	wanted := Number(live, "status", "desiredNumberScheduled")
	if result := atLeast(live, Number(live, "status", "updatedNumberScheduled"), wanted, "pods updated"); result.State != Ready {
		return result
	}
	return atLeast(live, Number(live, "status", "numberReady"), wanted-rollingLimit(live, "updateStrategy", "maxUnavailable", wanted, true), "pods ready")
}

func legacyStatefulSet(live *unstructured.Unstructured) Result {
	if updatesOnDelete(live) {
		return Result{State: Ready, Stable: true}
	}
	return byConventions(live)
}

// rollingLimit returns a limit of a rolling update, which may be a percentage, in pods.
func rollingLimit(live *unstructured.Unstructured, strategy, name string, total int64, roundUp bool) int64 {
	limit := intstr.Parse(fmt.Sprint(nested.Value(live.Object, "spec", strategy, "rollingUpdate", name)))
	pods, _ := intstr.GetScaledValueFromIntOrPercent(&limit, int(total), roundUp) // zero if there is none
	return int64(pods)
}
