package memcluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const cleanupFinalizer = "customresourcecleanup.apiextensions.k8s.io"

func terminating(o *object) bool { return o != nil && o.GetDeletionTimestamp() != nil }

func (c *Cluster) serveDelete(r *request) (reply, error) {
	opts, err := r.deleteOptions()
	if err != nil {
		return reply{}, err
	}
	done := metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, Status: metav1.StatusSuccess}
	if r.access.Verb == "deletecollection" {
		matches, err := r.filter()
		for _, k := range sortedKeys(c.objects[r.resource.name]) {
			if err == nil && opts.DryRun == nil && matches(c.get(k)) {
				c.remove(k, *opts.PropagationPolicy)
			}
		}
		return reply{body: done}, err
	}
	live, err := c.existing(r)
	if err != nil {
		return reply{}, err
	}
	k := r.key()
	switch want := cmp.Or(opts.Preconditions, &metav1.Preconditions{}); {
	case k.resource == namespaces && slices.Contains([]string{"default", "kube-public", "kube-system"}, k.name):
		return reply{}, apierrors.NewForbidden(namespaces, k.name, errors.New("this namespace may not be deleted"))
	case want.UID != nil && *want.UID != live.GetUID():
		return reply{}, errPrecondition(r.resource, k.name, "UID", string(*want.UID), string(live.GetUID()))
	case want.ResourceVersion != nil && *want.ResourceVersion != live.GetResourceVersion():
		return reply{}, errPrecondition(r.resource, k.name, "ResourceVersion", *want.ResourceVersion, live.GetResourceVersion())
	}
	if opts.DryRun == nil {
		if c.remove(k, *opts.PropagationPolicy); c.get(k) != nil {
			return reply{body: r.present(r.resource.view(c.get(k)))}, nil
		}
	}
	done.Details = &metav1.StatusDetails{Name: k.name, Group: k.resource.Group, Kind: k.resource.Resource, UID: live.GetUID()}
	return reply{body: done}, nil
}

func (r *request) deleteOptions() (metav1.DeleteOptions, error) {
	// A real server reads the query only if there is no body.
	var opts metav1.DeleteOptions
	if len(r.body) > 0 {
		if err := json.Unmarshal(r.body, &opts); err != nil {
			return opts, apierrors.NewBadRequest(err.Error())
		}
	} else if opts.DryRun = r.query["dryRun"]; r.query.Has("propagationPolicy") {
		opts.PropagationPolicy = new(metav1.DeletionPropagation(r.query.Get("propagationPolicy")))
	}
	if len(opts.DryRun) == 0 {
		opts.DryRun = nil
	}
	if errs := metavalidation.ValidateDeleteOptions(&opts); len(errs) > 0 {
		return opts, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", errs)
	}
	policy := metav1.DeletePropagationBackground
	if kind := r.resource.builtInKind(); kind == "Job" || kind == "ReplicationController" {
		policy = metav1.DeletePropagationOrphan
	}
	opts.PropagationPolicy = cmp.Or(opts.PropagationPolicy, &policy)
	return opts, nil
}

// remove deletes an object, or marks it for deletion if something must happen first.
func (c *Cluster) remove(k key, policy metav1.DeletionPropagation) {
	stored := c.get(k)
	if stored == nil || terminating(stored) {
		return
	}
	finalizers := stored.GetFinalizers()
	switch policy {
	case metav1.DeletePropagationForeground:
		finalizers = append(finalizers, metav1.FinalizerDeleteDependents)
	case metav1.DeletePropagationOrphan:
		finalizers = append(finalizers, metav1.FinalizerOrphanDependents)
	}
	if k.resource == definitions {
		finalizers = append(finalizers, cleanupFinalizer)
	}
	if len(finalizers) == 0 && k.resource != namespaces {
		c.put(k, nil)
		return
	}
	o := stored.DeepCopy()
	o.SetFinalizers(finalizers)
	o.SetDeletionTimestamp(new(metav1.Now()))
	o.SetDeletionGracePeriodSeconds(new(int64(0)))
	if o.GetGeneration() > 0 {
		o.SetGeneration(o.GetGeneration() + 1)
	}
	if k.resource == namespaces {
		child(o.Object, "status")["phase"] = "Terminating"
	}
	c.put(k, o)
}

// finalize does the server's own work for an object that is marked for
// deletion, and removes the object once nothing holds it.
func (c *Cluster) finalize(k key, o *object) {
	held := slices.DeleteFunc(o.GetFinalizers(), func(finalizer string) bool {
		switch finalizer {
		case metav1.FinalizerOrphanDependents:
			for _, dependent := range sortedKeys(c.dependents[o.GetUID()]) {
				c.disown(dependent, o)
			}
			return true
		case metav1.FinalizerDeleteDependents:
			return c.removeAll(sortedKeys(c.dependents[o.GetUID()]), metav1.DeletePropagationForeground)
		case cleanupFinalizer:
			name := schema.ParseGroupResource(k.name)
			return c.defined[name] == 0 || c.removeAll(sortedKeys(c.objects[name]), metav1.DeletePropagationBackground)
		}
		return false
	})
	empty := k.resource != namespaces || c.removeAll(c.contents(k.name), metav1.DeletePropagationBackground)
	switch {
	case len(held) == 0 && empty:
		c.put(k, nil)
		if name := schema.ParseGroupResource(k.name); k.resource == definitions && c.defined[name] != 0 {
			for _, left := range sortedKeys(c.objects[name]) { // if someone took the finalizer off by force
				c.put(left, nil)
			}
			delete(c.kinds, name)
			delete(c.defined, name)
		}
	case len(held) < len(o.GetFinalizers()):
		o = o.DeepCopy()
		o.SetFinalizers(held)
		c.put(k, o)
	}
}

// removeAll reports whether all the objects are gone.
func (c *Cluster) removeAll(keys []key, policy metav1.DeletionPropagation) bool {
	for _, k := range keys {
		c.remove(k, policy)
	}
	return !slices.ContainsFunc(keys, func(k key) bool { return c.get(k) != nil })
}

func (c *Cluster) contents(namespace string) []key {
	var keys []key
	for _, k := range c.byUID {
		if k.namespace == namespace {
			keys = append(keys, k)
		}
	}
	slices.SortFunc(keys, compareKeys)
	return keys
}

func (c *Cluster) disown(k key, owner *object) {
	o := c.get(k).DeepCopy()
	owners := slices.DeleteFunc(o.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() })
	if len(owners) == 0 {
		owners = nil
	}
	o.SetOwnerReferences(owners)
	c.put(k, o)
}

// abandoned reports whether o has had owners and all are gone.
func (c *Cluster) abandoned(o *object) bool {
	owners := o.GetOwnerReferences()
	return len(owners) > 0 && !slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool {
		_, exists := c.byUID[ref.UID]
		return exists
	})
}
