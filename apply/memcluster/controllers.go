package memcluster

import (
	"cmp"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const controllerManager = "kube-controller-manager"

// runControllers runs the controllers until they have nothing left to do.
func (c *Cluster) runControllers() {
	for len(c.unseen) > 0 {
		touched := map[key]bool{}
		for _, change := range c.unseen {
			touched[change.key] = true
			for _, o := range []*object{change.before, change.after} {
				for _, owner := range cmp.Or(o, &object{}).GetOwnerReferences() {
					touched[c.byUID[owner.UID]] = true
				}
			}
			if change.after == nil {
				delete(c.logs, change.before.GetUID())
				maps.Copy(touched, c.dependents[change.before.GetUID()])
				touched[key{resource: namespaces, name: change.key.namespace}] = true
				touched[definitionKey(change.key.resource)] = true
			}
		}
		c.unseen = nil
		for _, k := range sortedKeys(touched) {
			c.reconcile(k)
		}
	}
}

func (c *Cluster) reconcile(k key) {
	o := c.get(k)
	switch {
	case o == nil:
		return
	case terminating(o):
		c.finalize(k, o)
		return
	case c.abandoned(o):
		c.remove(k, metav1.DeletePropagationBackground)
		return
	}
	switch c.kinds[k.resource][0].builtInKind() {
	case "Namespace":
		if c.get(key{serviceAccounts, k.name, "default"}) == nil {
			c.spawn(serviceAccounts, k.name, tree{"metadata": tree{"name": "default"}})
		}
	case "CustomResourceDefinition":
		c.establish(k, o)
	case "Deployment":
		c.runDeployment(k, o)
	case "ReplicaSet", "ReplicationController":
		c.runReplicaSet(k, o)
	case "StatefulSet":
		c.runStatefulSet(k, o)
	case "DaemonSet":
		c.runDaemonSet(k, o)
	case "Job":
		c.runJob(k, o)
	case "Pod":
		c.runPod(k, o)
	case "PersistentVolumeClaim":
		spec := nested.Map(o.Object, "spec")
		c.setStatus(k, tree{"phase": "Bound", "accessModes": spec["accessModes"], "capacity": nested.Value(spec, "resources", "requests")})
	case "Service":
		if nested.Text(o.Object, "spec", "type") == "LoadBalancer" {
			c.setStatus(k, tree{"loadBalancer": tree{"ingress": []any{tree{"hostname": k.name + ".memcluster.invalid"}}}})
		}
	case "PodDisruptionBudget":
		c.setStatus(k, tree{"observedGeneration": o.GetGeneration()})
	case "APIService":
		c.setStatus(k, tree{"conditions": []any{condition("Available", true, "Passed", "all checks passed")}})
	}
}

// spawn creates an object as a controller. It is refused, and nothing happens, if
// the object exists or its namespace is being deleted.
func (c *Cluster) spawn(name schema.GroupResource, namespace string, content tree) {
	r := c.kinds[name][0]
	if o, _, err := r.normalize(content); err == nil {
		_, _ = c.create(write{resource: r, namespace: namespace, manager: controllerManager}, o)
	}
}

// edit changes an object as a controller. A refused change is dropped, and the
// object stays as it was.
func (c *Cluster) edit(k key, subresource string, change func(o *object)) {
	r := c.kinds[k.resource][0]
	live, edited := r.view(c.get(k)), r.view(c.get(k))
	change(edited)
	if o, _, err := r.normalize(edited.Object); err == nil && differ(o.Object, live.Object) {
		_, _ = c.update(write{resource: r, namespace: k.namespace, subresource: subresource, manager: controllerManager}, live, o)
	}
}

// setStatus replaces the status. A condition that has not changed keeps its time.
func (c *Cluster) setStatus(k key, status tree) {
	c.edit(k, "status", func(o *object) {
		status = runtime.DeepCopyJSON(status)
		for _, next := range nested.Maps(status, "conditions") {
			for _, last := range nested.Maps(o.Object, "status", "conditions") {
				if next["type"] == last["type"] && next["status"] == last["status"] {
					carry(next, last, "lastTransitionTime")
				}
			}
		}
		o.Object["status"] = status
	})
}

func condition(kind string, holds bool, reason, message string) tree {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return tree{"type": kind, "status": string(status), "reason": reason, "message": message, "lastTransitionTime": now()}
}
