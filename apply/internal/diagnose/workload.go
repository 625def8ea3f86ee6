package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/apply/internal/pods"
	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// inspection is one round's view of a namespace. Each list is fetched when it
// is first needed.
type inspection struct {
	api       *kubeapi.Client
	namespace string
	few       bool // few workloads: list by their selectors, not the whole namespace

	warnings, claimEvents func() map[types.UID][]*eventFacts
	claims                func() (map[string]*claimFacts, bool)
	pods, replicaSets     ownedIndex
}

// ownedIndex caches lists by selector, each indexed by owner.
type ownedIndex map[string]map[types.UID][]*podFacts

func newInspection(ctx context.Context, api *kubeapi.Client, namespace string, few bool) *inspection {
	// Events of cluster-scoped objects are filed in the default namespace.
	events := func(selector string) func() map[types.UID][]*eventFacts {
		return sync.OnceValue(func() map[types.UID][]*eventFacts {
			return listEvents(ctx, api, cmp.Or(namespace, "default"), selector)
		})
	}
	return &inspection{
		api: api, namespace: namespace, few: few, pods: ownedIndex{}, replicaSets: ownedIndex{},
		warnings:    events("type=Warning"),
		claimEvents: events("involvedObject.kind=PersistentVolumeClaim"),
		claims: sync.OnceValues(func() (map[string]*claimFacts, bool) {
			items, ok := listFacts[claimFacts](ctx, api, "", "persistentvolumeclaims", namespace, url.Values{})
			byName := map[string]*claimFacts{}
			for _, item := range items {
				byName[item.Metadata.Name] = item
			}
			return byName, ok
		}),
	}
}

// owned returns the pods or ReplicaSets, of which only the metadata is read,
// that belong to owner.
func (in *inspection) owned(ctx context.Context, cache ownedIndex, group, resource string, workload *unstructured.Unstructured, owner types.UID) []*podFacts {
	var selector string
	if in.few {
		selector, _ = pods.Selector(workload)
	}
	if cache[selector] == nil {
		items, _ := listFacts[podFacts](ctx, in.api, group, resource, in.namespace, url.Values{"labelSelector": {selector}})
		index := map[types.UID][]*podFacts{}
		for _, item := range items {
			for _, ref := range item.Metadata.OwnerReferences {
				index[ref.UID] = append(index[ref.UID], item)
			}
		}
		cache[selector] = index
	}
	return cache[selector][owner]
}

func (in *inspection) examine(ctx context.Context, u *unstructured.Unstructured) []finding {
	ref := refOf(u)
	var found []finding
	switch {
	case u.GetDeletionTimestamp() != nil && (!readiness.RunsOnce(readiness.KindOf(u)) || !hasFailed(u)):
		return in.examineDeletion(ctx, u)
	case ref.isPod():
		var pod podFacts
		if decodeFacts(u, &pod) {
			return lastingOnlyIf(!readiness.PodStatusIsStale(u), in.examinePod(&pod))
		}
	case ref.Group == "" && ref.Kind == "PersistentVolumeClaim":
		return []finding{in.unboundClaim(ref.Name, u.GetUID())}
	case pods.BelongTo(u):
		return in.examineWorkload(ctx, u)
	}
	if events := in.warnings()[u.GetUID()]; len(events) > 0 {
		found = append(found, newFinding(Other, ref, "", events[0].Reason+": "+events[0].Message))
	}
	return found
}

func hasFailed(u *unstructured.Unstructured) bool {
	return nested.Text(u.Object, "status", "phase") == "Failed" || readiness.Job(u).State == readiness.Failed
}

func newFinding(problem string, object Ref, container, message string) finding {
	return finding{Cause: Cause{Problem: problem, Object: object, Container: container, Message: message}}
}

func (in *inspection) examineWorkload(ctx context.Context, u *unstructured.Unstructured) []finding {
	const revision = "deployment.kubernetes.io/revision"
	ref, owner := refOf(u), u.GetUID()
	if ref.Kind == "Deployment" {
		// Only the newest ReplicaSet matters: the others' pods are on their way out.
		for _, rs := range in.owned(ctx, in.replicaSets, "apps", "replicasets", u, u.GetUID()) {
			if rs.Metadata.Annotations[revision] == u.GetAnnotations()[revision] {
				owner = rs.Metadata.UID
			}
		}
	}
	own := slices.Clone(in.owned(ctx, in.pods, "", "pods", u, owner))
	slices.SortStableFunc(own, func(a, b *podFacts) int { return b.Metadata.CreationTimestamp.Compare(a.Metadata.CreationTimestamp) })

	var found []finding
	if c := readiness.ConditionOf(u, "ReplicaFailure"); c.Status == "True" {
		found = append(found, refusedPods(ref, c.Message))
	} else if ref.Kind != "Deployment" {
		// Other controllers tell only in events, which a later pod makes obsolete.
		for _, e := range in.warnings()[owner] {
			if e.Reason == "FailedCreate" && (len(own) == 0 || e.last().After(own[0].Metadata.CreationTimestamp) || lacksPods(u, len(own))) {
				found = append(found, refusedPods(ref, e.Message))
				break
			}
		}
	}
	var stale []finding
	for _, pod := range own {
		switch {
		case pod.Metadata.DeletionTimestamp != nil && ref.Kind != "Job":
		case pod.Status.Phase == "Failed" && ref.Kind != "Job":
			stale = append(stale, lastingOnlyIf(false, in.examinePod(pod))...) // evicted, and perhaps long replaced
		default:
			found = append(found, lastingOnlyIf(isOfLatestRevision(pod, u), in.examinePod(pod))...)
		}
	}
	if len(found) == 0 {
		return stale
	}
	return found
}

// isOfLatestRevision tells a workload's new pods from those that it is replacing,
// whose faults may be the very ones that the change repairs.
func isOfLatestRevision(pod *podFacts, workload *unstructured.Unstructured) bool {
	switch kind := workload.GetKind(); {
	case kind == "Job":
		return true
	case !readiness.GenerationObserved(workload):
		return false
	case kind == "StatefulSet":
		return pod.Metadata.Labels["controller-revision-hash"] == nested.Text(workload.Object, "status", "updateRevision")
	case kind == "DaemonSet":
		return pod.Metadata.Labels["pod-template-generation"] == workload.GetAnnotations()["deprecated.daemonset.template.generation"]
	}
	return true // of a Deployment, only the newest ReplicaSet is examined
}

func lastingOnlyIf(current bool, findings []finding) []finding {
	for i := range findings {
		findings[i].Lasting = findings[i].Lasting && current
	}
	return findings
}

// lacksPods reports whether a workload that makes all its pods at once has too few.
func lacksPods(u *unstructured.Unstructured, have int) bool {
	switch u.GetKind() {
	case "DaemonSet":
		return int64(have) < readiness.Number(u, "status", "desiredNumberScheduled")
	case "StatefulSet":
		return int64(have) < readiness.Number(u, "spec", "replicas") && readiness.Number(u, "status", "readyReplicas") == int64(have)
	}
	return false
}

func refusedPods(workload Ref, message string) finding {
	problem := PodsRefused
	switch {
	case strings.Contains(message, "violates PodSecurity"):
		problem = PodSecurity
	case strings.Contains(message, "exceeded quota"), strings.Contains(message, "failed quota"), strings.Contains(message, "unknown for quota"):
		problem = Quota
	}
	return newFinding(problem, workload, "", "its pods cannot be created: "+strings.TrimPrefix(message, "Error creating: "))
}

func (in *inspection) unboundClaim(name string, uid types.UID) finding {
	message := "volume claim " + name + " is not bound"
	if events := in.claimEvents()[uid]; len(events) > 0 {
		message += ": " + events[0].Message
	}
	return newFinding(UnboundClaim, Ref{Kind: "PersistentVolumeClaim", Namespace: in.namespace, Name: name}, "", message)
}

func (in *inspection) examineDeletion(ctx context.Context, u *unstructured.Unstructured) []finding {
	ref := refOf(u)
	var reasons []string
	if len(u.GetFinalizers()) > 0 {
		reasons = append(reasons, strings.TrimPrefix(readiness.DeletionMessage(u), "being deleted, "))
	}
	// These two wait for what they contain, and say in their status what is left.
	if ref.Kind == "Namespace" || ref.Kind == "CustomResourceDefinition" {
		resource := kubeapi.Resource{Group: ref.Group, Version: "v1", Kind: ref.Kind, Name: strings.ToLower(ref.Kind) + "s"}
		if full, _ := in.api.Get(ctx, resource, "", ref.Name); full != nil {
			for _, kind := range []string{"NamespaceFinalizersRemaining", "NamespaceContentRemaining", "NamespaceDeletionDiscoveryFailure", "NamespaceDeletionContentFailure", "Terminating"} {
				if c := readiness.ConditionOf(full, kind); c.Status == "True" {
					reasons = append(reasons, c.Text())
				}
			}
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return []finding{newFinding(Finalizer, ref, "", strings.Join(reasons, "; "))}
}

func decodeFacts(u *unstructured.Unstructured, into *podFacts) bool {
	data, err := json.Marshal(u.Object)
	return err == nil && json.Unmarshal(data, into) == nil
}
