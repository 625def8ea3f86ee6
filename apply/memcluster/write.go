package memcluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// write says where and by whom a normalized object is written.
type write struct {
	resource                        *resource
	namespace, subresource, manager string
	applied                         bool // the field manager has seen it already
	dryRun                          bool
}

// track records in o which fields the write sets.
func (w write) track(live, o *object) (*object, error) {
	o.SetNamespace(w.namespace)
	if w.applied {
		return o, nil
	}
	tracked, err := w.resource.fieldManager(w.subresource).Update(live.DeepCopy(), o, w.manager)
	if err == nil {
		return tracked.(*object), nil
	}
	// A value of the wrong type, which validation is about to name.
	o.SetManagedFields(live.GetManagedFields())
	return o, w.resource.validate(o, nil)
}

func (c *Cluster) create(w write, o *object) (*object, error) {
	r := w.resource
	if err := c.admitCreation(r, w.namespace, o.GetName()); err != nil {
		return nil, err
	}
	if prefix := o.GetGenerateName(); o.GetName() == "" && prefix != "" {
		for o.GetName() == "" || c.get(key{r.name, w.namespace, o.GetName()}) != nil {
			o.SetName(prefix[:min(len(prefix), 58)] + rand.String(5))
		}
	}
	o, err := w.track(r.blank(), o)
	if err != nil {
		return nil, err
	}
	metadata := child(o.Object, "metadata")
	carry(metadata, tree{"uid": string(uuid.NewUUID()), "creationTimestamp": now()},
		"uid", "creationTimestamp", "resourceVersion", "generation", "deletionTimestamp", "deletionGracePeriodSeconds")
	if r.hasGeneration() {
		o.SetGeneration(1)
	}
	if r.status && r.builtInKind() != "Node" {
		carry(o.Object, r.blank().Object, "status")
	}
	c.prepare(r, o, nil)
	if err := r.validate(o, nil); err != nil {
		return nil, err
	}
	k := key{r.name, w.namespace, o.GetName()}
	if c.get(k) != nil {
		return nil, apierrors.NewAlreadyExists(r.name, k.name)
	}
	if !w.dryRun {
		c.put(k, o)
	}
	return o, nil
}

func (c *Cluster) admitCreation(r *resource, namespace, name string) error {
	if r.custom && terminating(c.get(definitionKey(r.name))) {
		return failure(http.StatusForbidden, metav1.StatusReasonForbidden, "create not allowed while custom resource definition is terminating")
	}
	if !r.namespaced {
		return nil
	}
	switch home := c.get(key{resource: namespaces, name: namespace}); {
	case home == nil:
		return apierrors.NewNotFound(namespaces, namespace)
	case terminating(home):
		err := apierrors.NewForbidden(r.name, name, fmt.Errorf("unable to create new content in namespace %s because it is being terminated", namespace))
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause, Field: "metadata.namespace", Message: "namespace " + namespace + " is being terminated"}}
		return err
	}
	return nil
}

// update replaces live, which is in the write's version, with o.
func (c *Cluster) update(w write, live, o *object) (*object, error) {
	r := w.resource
	if version := o.GetResourceVersion(); version != "" && version != live.GetResourceVersion() {
		return nil, apierrors.NewConflict(r.name, live.GetName(), errors.New("the object has been modified; please apply your changes to the latest version and try again"))
	}
	o, err := w.track(live, o)
	if err != nil {
		return nil, err
	}
	if w.subresource == "status" {
		written := o
		o = live.DeepCopy()
		carry(o.Object, written.Object, "status")
		o.SetManagedFields(written.GetManagedFields())
		if !r.custom {
			o.SetAnnotations(written.GetAnnotations())
		}
	} else {
		metadata, before := child(o.Object, "metadata"), nested.Map(live.Object, "metadata")
		carry(metadata, before, "creationTimestamp", "resourceVersion", "generation", "deletionTimestamp", "deletionGracePeriodSeconds")
		fill(metadata, tree{"uid": before["uid"]})
		if r.status {
			carry(o.Object, live.Object, "status")
		}
		c.prepare(r, o, live)
		if r.startsGeneration(o, live) {
			o.SetGeneration(live.GetGeneration() + 1)
		}
	}
	if err := r.validate(o, live); err != nil {
		return nil, err
	}
	if reflect.DeepEqual(timeless(o), timeless(live)) {
		return live, nil
	}
	if !w.dryRun {
		c.put(key{r.name, w.namespace, o.GetName()}, o)
	}
	return o, nil
}

// timeless returns o less the times of its managers, which alone do not make a change.
func timeless(o *object) tree {
	o = o.DeepCopy()
	managers := map[string]tree{} // entries are ordered by time
	for _, entry := range nested.Maps(o.Object, "metadata", "managedFields") {
		delete(entry, "time")
		managers[fmt.Sprintln(entry["manager"], entry["operation"], entry["subresource"], entry["apiVersion"])] = entry
	}
	child(o.Object, "metadata")["managedFields"] = managers
	return o.Object
}

func (r *resource) hasGeneration() bool {
	switch r.builtInKind() {
	case "", "CronJob", "CustomResourceDefinition", "DaemonSet", "Deployment", "EndpointSlice", "FlowSchema", "Ingress", "IngressClass",
		"Job", "MutatingWebhookConfiguration", "NetworkPolicy", "Pod", "PodDisruptionBudget", "PodTemplate", "PriorityClass",
		"PriorityLevelConfiguration", "ReplicaSet", "ReplicationController", "StatefulSet", "ValidatingAdmissionPolicy",
		"ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration":
		return true
	}
	return false
}

func (r *resource) startsGeneration(o, live *object) bool {
	after, before := maps.Clone(o.Object), maps.Clone(live.Object)
	delete(after, "metadata")
	delete(before, "metadata")
	// A Deployment's annotations count, as they are copied to its ReplicaSets.
	return r.hasGeneration() && differ(after, before) || r.builtInKind() == "Deployment" && differ(o.Object, live.Object, "metadata", "annotations")
}

// prepare sets the fields that the server chooses and no manager owns. live is nil for a new object.
func (c *Cluster) prepare(r *resource, o, live *object) {
	kind := r.builtInKind()
	switch {
	case kind == "Service":
		c.allocate(child(o.Object, "spec"), live)
	case kind == "Namespace":
		setLabel(o.Object, corev1.LabelMetadataName, o.GetName())
		o.Object["spec"] = tree{"finalizers": []any{string(corev1.FinalizerKubernetes)}}
		fill(child(o.Object, "status"), tree{"phase": "Active"})
	case kind == "DaemonSet":
		before := cmp.Or(live, &object{})
		n, _ := strconv.Atoi(before.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]) // none counts as 0
		if differ(o.Object, before.Object, "spec", "template") {
			n++
		}
		nested.Map(o.Object, "metadata", "annotations")[appsv1.DeprecatedTemplateGeneration] = strconv.Itoa(n)
	case live != nil:
	case kind == "Pod", kind == "PersistentVolumeClaim":
		o.Object["status"] = tree{"phase": "Pending"}
	case kind == "Job" && nested.Value(o.Object, "spec", "manualSelector") != true:
		spec, uid := child(o.Object, "spec"), string(o.GetUID())
		labels := child(child(child(spec, "template"), "metadata"), "labels")
		fill(labels, tree{"batch.kubernetes.io/controller-uid": uid, "controller-uid": uid, "batch.kubernetes.io/job-name": o.GetName(), "job-name": o.GetName()})
		fill(child(child(spec, "selector"), "matchLabels"), tree{"batch.kubernetes.io/controller-uid": uid})
		fill(child(o.Object, "metadata"), tree{"labels": maps.Clone(labels)})
	}
}

// allocate gives a Service an address and node ports, or keeps those it has.
func (c *Cluster) allocate(spec tree, live *object) {
	if spec["type"] == "ExternalName" {
		return
	}
	var before tree
	if live != nil {
		before = nested.Map(live.Object, "spec")
	}
	next := func() int {
		c.services++
		return c.services
	}
	fill(spec, tree{"clusterIP": before["clusterIP"]})
	if spec["clusterIP"] == nil {
		n := next()
		spec["clusterIP"] = fmt.Sprintf("127.96.%d.%d", n>>8&255, n&255)
	}
	spec["clusterIPs"] = []any{spec["clusterIP"]}
	fill(spec, tree{"ipFamilies": []any{"IPv4"}, "ipFamilyPolicy": "SingleStack"})
	for _, port := range nested.Maps(spec, "ports") {
		if spec["type"] == "ClusterIP" {
			delete(port, "nodePort")
			continue
		}
		for _, old := range nested.Maps(before, "ports") {
			if old["name"] == port["name"] {
				fill(port, tree{"nodePort": old["nodePort"]})
			}
		}
		if port["nodePort"] == nil {
			port["nodePort"] = int64(30000 + next()%2768)
		}
	}
}
