package apply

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

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// inspection is one round's view of a namespace. Each list is fetched when it
// is first needed.
type inspection struct {
	client    *Client
	namespace string
	few       bool // few workloads: list by their selectors, not the whole namespace

	warnings, claimEvents func() map[types.UID][]*eventFacts
	claims                func() (map[string]*claimFacts, bool)
	pods, replicaSets     ownedIndex
}

// ownedIndex caches lists by selector, each indexed by owner.
type ownedIndex map[string]map[types.UID][]*podFacts

func newInspection(ctx context.Context, c *Client, namespace string, few bool) *inspection {
	// Events of cluster-scoped objects are filed in the default namespace.
	events := func(selector string) func() map[types.UID][]*eventFacts {
		return sync.OnceValue(func() map[types.UID][]*eventFacts { return c.eventFacts(ctx, cmp.Or(namespace, "default"), selector) })
	}
	return &inspection{
		client: c, namespace: namespace, few: few, pods: ownedIndex{}, replicaSets: ownedIndex{},
		warnings:    events("type=Warning"),
		claimEvents: events("involvedObject.kind=PersistentVolumeClaim"),
		claims: sync.OnceValues(func() (map[string]*claimFacts, bool) {
			items, ok := listFacts[claimFacts](ctx, c, "", "persistentvolumeclaims", namespace, url.Values{})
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
		selector, _ = podSelector(workload)
	}
	if cache[selector] == nil {
		items, _ := listFacts[podFacts](ctx, in.client, group, resource, in.namespace, url.Values{"labelSelector": {selector}})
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
	ref := RefOf(u)
	var found []finding
	switch {
	case u.GetDeletionTimestamp() != nil && (!runsOnce(ref) || !hasFailed(u)):
		return in.examineDeletion(ctx, u)
	case isCorePod(ref):
		var pod podFacts
		if decodeFacts(u, &pod) {
			return in.examinePod(&pod)
		}
	case ref.Group == "" && ref.Kind == "PersistentVolumeClaim":
		return []finding{in.unboundClaim(ref.Name, u.GetUID())}
	case hasPods(ref):
		return in.examineWorkload(ctx, u)
	}
	if events := in.warnings()[u.GetUID()]; len(events) > 0 {
		found = append(found, newFinding(ProblemOther, ref, "", events[0].Reason+": "+events[0].Message))
	}
	return found
}

func hasFailed(u *unstructured.Unstructured) bool {
	return nested.Text(u.Object, "status", "phase") == "Failed" || judgeJob(u).state == Failed
}

func newFinding(problem Problem, object Ref, container, message string) finding {
	return finding{Diagnosis: Diagnosis{Problem: problem, Object: object, Container: container, Message: message}}
}

func (in *inspection) examineWorkload(ctx context.Context, u *unstructured.Unstructured) []finding {
	const revision = "deployment.kubernetes.io/revision"
	ref, owner := RefOf(u), u.GetUID()
	if ref.Kind == "Deployment" {
		// Only the newest ReplicaSet matters: the others' pods are on their way out.
		for _, rs := range in.owned(ctx, in.replicaSets, "apps", "replicasets", u, u.GetUID()) {
			if rs.Metadata.Annotations[revision] == u.GetAnnotations()[revision] {
				owner = rs.Metadata.UID
			}
		}
	}
	pods := slices.Clone(in.owned(ctx, in.pods, "", "pods", u, owner))
	slices.SortStableFunc(pods, func(a, b *podFacts) int { return b.Metadata.CreationTimestamp.Compare(a.Metadata.CreationTimestamp) })

	var found []finding
	if c := findCondition(u, "ReplicaFailure"); c.status == "True" {
		found = append(found, refusedPods(ref, c.message))
	} else if ref.Kind != "Deployment" {
		// Other controllers tell only in events, which a later pod makes obsolete.
		for _, e := range in.warnings()[owner] {
			if e.Reason == "FailedCreate" && (len(pods) == 0 || e.last().After(pods[0].Metadata.CreationTimestamp) || lacksPods(u, len(pods))) {
				found = append(found, refusedPods(ref, e.Message))
				break
			}
		}
	}
	var stale []finding
	for _, pod := range pods {
		switch {
		case pod.Metadata.DeletionTimestamp != nil && ref.Kind != "Job":
		case pod.Status.Phase == "Failed" && ref.Kind != "Job":
			stale = append(stale, in.examinePod(pod)...) // evicted, and perhaps long replaced
		default:
			found = append(found, in.examinePod(pod)...)
		}
	}
	if len(found) == 0 {
		return stale
	}
	return found
}

// lacksPods reports whether a workload that makes all its pods at once has too few.
func lacksPods(u *unstructured.Unstructured, have int) bool {
	switch u.GetKind() {
	case "DaemonSet":
		return int64(have) < statusNumber(u, "status", "desiredNumberScheduled")
	case "StatefulSet":
		return int64(have) < statusNumber(u, "spec", "replicas") && statusNumber(u, "status", "readyReplicas") == int64(have)
	}
	return false
}

func refusedPods(workload Ref, message string) finding {
	problem := ProblemPodsRefused
	switch {
	case strings.Contains(message, "violates PodSecurity"):
		problem = ProblemPodSecurity
	case strings.Contains(message, "exceeded quota"), strings.Contains(message, "failed quota"), strings.Contains(message, "unknown for quota"):
		problem = ProblemQuota
	}
	return newFinding(problem, workload, "", "its pods cannot be created: "+strings.TrimPrefix(message, "Error creating: "))
}

func (in *inspection) unboundClaim(name string, uid types.UID) finding {
	message := "volume claim " + name + " is not bound"
	if events := in.claimEvents()[uid]; len(events) > 0 {
		message += ": " + events[0].Message
	}
	return newFinding(ProblemUnboundClaim, Ref{Kind: "PersistentVolumeClaim", Namespace: in.namespace, Name: name}, "", message)
}

func (in *inspection) examineDeletion(ctx context.Context, u *unstructured.Unstructured) []finding {
	ref := RefOf(u)
	var reasons []string
	if len(u.GetFinalizers()) > 0 {
		reasons = append(reasons, strings.TrimPrefix(deletionMessage(u), "being deleted, "))
	}
	// These two wait for what they contain, and say in their status what is left.
	if ref.Kind == "Namespace" || ref.Kind == "CustomResourceDefinition" {
		if full, err := in.client.Get(ctx, u.GroupVersionKind(), "", ref.Name); err == nil && full != nil {
			for _, kind := range []string{"NamespaceFinalizersRemaining", "NamespaceContentRemaining", "NamespaceDeletionDiscoveryFailure", "NamespaceDeletionContentFailure", "Terminating"} {
				if c := findCondition(full, kind); c.status == "True" {
					reasons = append(reasons, c.text())
				}
			}
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return []finding{newFinding(ProblemFinalizer, ref, "", strings.Join(reasons, "; "))}
}

func decodeFacts(u *unstructured.Unstructured, into *podFacts) bool {
	data, err := json.Marshal(u.Object)
	return err == nil && json.Unmarshal(data, into) == nil
}
