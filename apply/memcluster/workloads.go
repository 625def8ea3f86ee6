package memcluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const (
	// maxPods bounds the pods of one workload. Its status counts the rest as if they fared the same.
	maxPods            = 100
	revisionAnnotation = "deployment.kubernetes.io/revision"
	revisionLabel      = appsv1.ControllerRevisionHashLabelKey
)

func templateHash(workload *object) string {
	hash := fnv.New32a()
	hash.Write(must(json.Marshal(nested.Value(workload.Object, "spec", "template"))))
	return rand.SafeEncodeString(strconv.FormatUint(uint64(hash.Sum32()), 10))
}

// controlled returns the objects of a resource that owner controls and that are not being deleted.
func (c *Cluster) controlled(owner *object, resource schema.GroupResource) []key {
	return slices.DeleteFunc(sortedKeys(c.dependents[owner.GetUID()]), func(k key) bool {
		return k.resource != resource || terminating(c.get(k)) || !metav1.IsControlledBy(c.get(k), owner)
	})
}

// offspring returns a copy of content, named and marked as controlled by owner. An empty name is generated.
func offspring(owner *object, name string, content tree) *object {
	o := &object{Object: runtime.DeepCopyJSON(content)}
	metadata := tree{}
	carry(metadata, nested.Map(o.Object, "metadata"), "labels", "annotations")
	o.Object["metadata"] = metadata
	if o.SetName(name); name == "" {
		o.SetGenerateName(owner.GetName() + "-")
	}
	o.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
	return o
}

// adopt gives owner an object that has no controller, as after a deletion that orphaned it.
func (c *Cluster) adopt(owner *object, k key) {
	if orphan := c.get(k); orphan != nil && metav1.GetControllerOf(orphan) == nil {
		c.edit(k, "", func(o *object) { o.SetOwnerReferences(offspring(owner, "", tree{}).GetOwnerReferences()) })
	}
}

func setLabel(t tree, name, value string) { child(child(t, "metadata"), "labels")[name] = value }

// keepPods gives a workload want pods, and returns how many are ready. With a
// revision, pods are labelled with it, and those of another one are replaced.
func (c *Cluster) keepPods(workload *object, want int64, revision string) (ready int64) {
	count := int(min(want, maxPods))
	var names []string // a StatefulSet's pods; others' names are generated
	for i := 0; i < count && workload.GetKind() == "StatefulSet"; i++ {
		names = append(names, fmt.Sprintf("%s-%d", workload.GetName(), i))
		c.adopt(workload, key{pods, workload.GetNamespace(), names[i]})
	}
	have := 0
	for _, k := range c.controlled(workload, pods) {
		pod := c.get(k)
		if have == count || names != nil && !slices.Contains(names, k.name) || revision != "" && pod.GetLabels()[revisionLabel] != revision {
			c.remove(k, metav1.DeletePropagationBackground)
			continue
		}
		if have++; holds(pod, "Ready") {
			ready++
		}
	}
	if names == nil {
		names = make([]string, count-have)
	}
	for _, name := range names {
		if c.get(key{pods, workload.GetNamespace(), name}) != nil {
			continue
		}
		pod := offspring(workload, name, nested.Map(workload.Object, "spec", "template"))
		if revision != "" {
			setLabel(pod.Object, revisionLabel, revision)
		}
		for _, template := range nested.Maps(workload.Object, "spec", "volumeClaimTemplates") {
			metadata := tree{"name": nested.Text(template, "metadata", "name") + "-" + name, "labels": nested.Value(workload.Object, "spec", "selector", "matchLabels")}
			c.spawn(claims, workload.GetNamespace(), tree{"metadata": metadata, "spec": template["spec"]})
		}
		c.spawn(pods, workload.GetNamespace(), pod.Object)
	}
	if ready == int64(count) {
		return want
	}
	return ready
}

func holds(o *object, kind string) bool {
	return slices.ContainsFunc(nested.Maps(o.Object, "status", "conditions"), func(c tree) bool { return c["type"] == kind && c["status"] == "True" })
}

func replicaStatus(workload *object, replicas, ready int64) tree {
	return tree{"observedGeneration": workload.GetGeneration(), "replicas": replicas, "readyReplicas": ready, "availableReplicas": ready}
}

func (c *Cluster) runReplicaSet(k key, o *object) {
	want := numberAt(o.Object, "spec", "replicas")
	status := replicaStatus(o, want, c.keepPods(o, want, ""))
	status["fullyLabeledReplicas"] = want
	c.setStatus(k, status)
}

func (c *Cluster) runStatefulSet(k key, o *object) {
	want, hash := numberAt(o.Object, "spec", "replicas"), templateHash(o)
	status := replicaStatus(o, want, c.keepPods(o, want, hash))
	fill(status, tree{"currentReplicas": want, "updatedReplicas": want, "currentRevision": k.name + "-" + hash, "updateRevision": k.name + "-" + hash})
	c.setStatus(k, status)
}

func (c *Cluster) runDaemonSet(k key, o *object) {
	const one = int64(1)
	ready := c.keepPods(o, one, templateHash(o))
	c.setStatus(k, tree{
		"observedGeneration": o.GetGeneration(), "numberReady": ready, "numberAvailable": ready, "numberUnavailable": one - ready,
		"desiredNumberScheduled": one, "currentNumberScheduled": one, "updatedNumberScheduled": one,
	})
}

func revisionOf(o *object) int {
	n, _ := strconv.Atoi(o.GetAnnotations()[revisionAnnotation]) // none counts as 0
	return n
}

func setRevision(o *object, revision int) {
	child(child(o.Object, "metadata"), "annotations")[revisionAnnotation] = strconv.Itoa(revision)
}

// runDeployment keeps a ReplicaSet for each template. Older ones keep their pods until the newest is ready.
func (c *Cluster) runDeployment(k key, o *object) {
	spec, hash := nested.Map(o.Object, "spec"), templateHash(o)
	want, current := numberAt(spec, "replicas"), key{replicaSets, k.namespace, k.name + "-" + hash}
	older := slices.DeleteFunc(c.controlled(o, replicaSets), func(set key) bool { return set == current })
	slices.SortFunc(older, func(a, b key) int { return cmp.Compare(revisionOf(c.get(b)), revisionOf(c.get(a))) })
	revision := 1
	if len(older) > 0 {
		revision = revisionOf(c.get(older[0])) + 1
	}
	if c.get(current) == nil && spec["paused"] != true {
		set := offspring(o, current.name, tree{
			"metadata": nested.Value(spec, "template", "metadata"),
			"spec":     tree{"replicas": want, "selector": spec["selector"], "template": spec["template"]},
		})
		set.SetAnnotations(nil)
		setLabel(set.Object, appsv1.DefaultDeploymentUniqueLabelKey, hash)
		setLabel(nested.Map(set.Object, "spec", "template"), appsv1.DefaultDeploymentUniqueLabelKey, hash)
		child(nested.Map(set.Object, "spec", "selector"), "matchLabels")[appsv1.DefaultDeploymentUniqueLabelKey] = hash
		c.spawn(replicaSets, k.namespace, set.Object)
	}
	if c.get(current) == nil {
		status := runtime.DeepCopyJSON(nested.Map(o.Object, "status"))
		status["observedGeneration"] = o.GetGeneration()
		c.setStatus(k, status)
		return
	}
	c.adopt(o, current)
	revision = max(revision, revisionOf(c.get(current)))
	c.edit(current, "", func(set *object) {
		setRevision(set, revision)
		child(set.Object, "spec")["replicas"] = want
	})
	c.edit(k, "status", func(o *object) { setRevision(o, revision) })

	replicas, ready := want, min(want, numberAt(c.get(current).Object, "status", "readyReplicas"))
	rolledOut := ready == want
	for i, set := range older {
		switch {
		case rolledOut && int64(i) >= numberAt(spec, "revisionHistoryLimit"):
			c.remove(set, metav1.DeletePropagationBackground)
		case rolledOut || nested.Text(spec, "strategy", "type") == "Recreate":
			c.edit(set, "", func(set *object) { child(set.Object, "spec")["replicas"] = int64(0) })
		}
		if old := c.get(set); old != nil {
			replicas += numberAt(old.Object, "status", "replicas")
			ready += numberAt(old.Object, "status", "readyReplicas")
		}
	}
	c.setStatus(k, deploymentStatus(o, replicas, ready, rolledOut))
}

func deploymentStatus(o *object, replicas, ready int64, rolledOut bool) tree {
	want := numberAt(o.Object, "spec", "replicas")
	available := condition("Available", true, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	if ready < want {
		available = condition("Available", false, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
	progressing := condition("Progressing", true, "ReplicaSetUpdated", "The newest ReplicaSet is progressing.")
	if rolledOut && replicas == want {
		progressing = condition("Progressing", true, "NewReplicaSetAvailable", "The newest ReplicaSet has successfully progressed.")
	}
	status := replicaStatus(o, replicas, ready)
	fill(status, tree{"updatedReplicas": want, "unavailableReplicas": replicas - ready, "conditions": []any{available, progressing}})
	return status
}

// runJob lets one pod stand for all of a Job's completions and retries.
func (c *Cluster) runJob(k key, o *object) {
	spec := nested.Map(o.Object, "spec")
	if holds(o, "Complete") || holds(o, "Failed") {
		if spec["ttlSecondsAfterFinished"] == int64(0) {
			c.remove(k, metav1.DeletePropagationForeground)
		}
		return
	}
	if spec["suspend"] == true {
		c.keepPods(o, 0, "")
		c.setStatus(k, tree{"conditions": []any{condition("Suspended", true, "JobSuspended", "Job suspended")}})
		return
	}
	c.keepPods(o, 1, "")
	status := tree{"startTime": cmp.Or(nested.Text(o.Object, "status", "startTime"), now()), "active": int64(1)}
	for _, pod := range c.controlled(o, pods) {
		switch nested.Text(c.get(pod).Object, "status", "phase") {
		case "Succeeded":
			delete(status, "active")
			fill(status, tree{"succeeded": max(1, numberAt(spec, "completions")), "completionTime": now(), "conditions": []any{
				condition("Complete", true, "CompletionsReached", "Reached expected number of succeeded pods"),
			}})
		case "Failed":
			delete(status, "active")
			fill(status, tree{"failed": numberAt(spec, "backoffLimit") + 1, "conditions": []any{
				condition("Failed", true, "BackoffLimitExceeded", "Job has reached the specified backoff limit"),
			}})
		}
	}
	c.setStatus(k, status)
}
