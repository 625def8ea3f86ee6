package apply

import (
	"cmp"
	"context"
	"slices"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// planReplace makes the change a PUT of the whole object. If that would change no
// field, it leaves the change as it was, for an ordinary update to look at.
func (p *planner) planReplace(ctx context.Context, change *Change) error {
	if err := p.loadSchema(ctx); err != nil {
		return err
	}
	put := *change
	q, err := p.ignoring(ctx, &put)
	if err != nil {
		return err
	}
	body, err := q.replacingObject()
	if err != nil {
		return err
	}
	w := write{content: contentJSON, body: p.pinned(body), put: true}
	if !p.request.Local {
		err = p.dryRun(ctx, &put, w)
	}
	if put.Result == nil {
		// Without the server's defaults, only what someone has set is known to go.
		p.setResult(&put, body)
		owners, _ := merge.ReadOwnership(p.live.Object)
		theirs := owners.Fields(p.isOthers)
		put.Fields = slices.DeleteFunc(put.Fields, func(field merge.Change) bool {
			return err != nil && field.Kind == merge.Removed && !q.wasSet(field.Path, theirs)
		})
	}
	if err != nil || len(put.Fields) > 0 {
		*change = put
		change.Replaces, change.steps.write = true, w
	}
	return err
}

// wasSet reports whether a field is in an earlier manifest, or holds one of theirs.
func (p *planner) wasSet(path merge.Path, theirs []merge.Path) bool {
	return slices.ContainsFunc(theirs, func(leaf merge.Path) bool { return leaf.HasPrefix(path) }) ||
		slices.ContainsFunc(p.previous, func(old map[string]any) bool { return has(old, path) })
}

func has(object map[string]any, path merge.Path) bool {
	value, _ := path.Get(object)
	return value != nil
}

// replacingObject returns the desired object with all that must outlast a PUT.
func (p *planner) replacingObject() (map[string]any, error) {
	body, err := p.newObject()
	if err != nil {
		return nil, err
	}
	switch p.ref.GroupKind().String() {
	case "Service":
		body = withAllocatedAddresses(body, p.live.Object)
	case "Pod", "Job.batch", "PersistentVolumeClaim", "PersistentVolume":
		// Kubernetes completes these specs, and then refuses to have that removed.
		merged, err := p.threeWay(p.previous, p.desired)
		if err != nil {
			return nil, err
		}
		body = with(body, merged["spec"], "spec")
	}
	owners, err := merge.ReadOwnership(p.live.Object)
	if err != nil {
		return nil, p.unmergeable(err)
	}
	kept := append(owners.Fields(isControlPlane), merge.FieldPath("metadata", "ownerReferences"), merge.FieldPath("status"))
	if p.leavesReplicas() {
		kept = append(kept, merge.FieldPath("spec", "replicas"))
	}
	kept = append(slices.DeleteFunc(kept, func(path merge.Path) bool { return has(body, path) }), p.ignored...)
	if body, err = p.withLiveValues(body, kept, owners); err != nil {
		return nil, p.unmergeable(err)
	}
	return p.withLiveFinalizers(body), nil
}

// isControlPlane matches the managers under which Kubernetes itself writes. Its
// controllers set some annotations through the status subresource.
func isControlPlane(owner merge.Owner) bool {
	return owner.Subresource != "scale" && containsAny(owner.Manager, "kube-controller-manager", "cloud-controller-manager", "kube-scheduler", "kube-apiserver",
		"clusterrole-aggregation-controller", "k3s", "kubelite", "hyperkube", "microshift")
}

// withLiveValues copies fields from the live object. A list item that body lacks
// comes along only if all of it is kept, since a part of one would be invalid.
func (p *planner) withLiveValues(body map[string]any, kept []merge.Path, owners *merge.Ownership) (_ map[string]any, err error) {
	owned := owners.Fields(func(merge.Owner) bool { return true })
	isKept := func(path merge.Path) bool { return slices.ContainsFunc(kept, path.HasPrefix) }
	for _, path := range kept {
		if item := p.missingItem(body, path); !item.IsZero() {
			if slices.ContainsFunc(owned, func(leaf merge.Path) bool { return leaf.HasPrefix(item) && !isKept(leaf) }) {
				continue
			}
			path = item
		}
		if value, _ := path.Get(p.live.Object); value != nil {
			if body, err = path.Set(withoutNamesake(body, path, value), value); err != nil {
				return nil, err
			}
		}
	}
	return body, nil
}

// missingItem returns the outermost list item on a path that body lacks, if any.
func (p *planner) missingItem(body map[string]any, path merge.Path) (item merge.Path) {
	for ; !path.IsZero() && !has(body, path); path = path.Parent() {
		parent, _ := path.Parent().Get(p.live.Object)
		if _, isList := parent.([]any); isList {
			item = path
		}
	}
	return item
}

// withLiveFinalizers keeps the finalizers that no manifest of ours has named. Without
// them, a later deletion would skip a clean-up, or remove a claim that is in use.
func (p *planner) withLiveFinalizers(body map[string]any) map[string]any {
	of := func(object map[string]any) []any {
		list, _ := nested.Value(object, "metadata", "finalizers").([]any)
		return list
	}
	finalizers := slices.DeleteFunc(slices.Clone(of(p.live.Object)), func(name any) bool {
		names := func(object map[string]any) bool { return slices.Contains(of(object), name) }
		return !names(body) && slices.ContainsFunc(p.previous, names)
	})
	for _, name := range of(body) {
		if !slices.ContainsFunc(finalizers, func(other any) bool { return sameValue(other, name) }) {
			finalizers = append(finalizers, name)
		}
	}
	if len(finalizers) == 0 {
		return body
	}
	return with(body, finalizers, "metadata", "finalizers")
}

// withAllocatedAddresses gives a Service the cluster IP and node ports that it has,
// as far as its new type has a use for them. Old servers keep none by themselves,
// and new ones give a renamed port another node port.
func withAllocatedAddresses(body, live map[string]any) map[string]any {
	keep := func(field string) {
		if value, now := nested.Value(live, "spec", field), nested.Value(body, "spec", field); value != nil && (now == nil || now == "") {
			body = with(body, value, "spec", field)
		}
	}
	kind := nested.Text(body, "spec", "type")
	if kind != "ExternalName" {
		keep("clusterIP")
	}
	if kind == "LoadBalancer" && nested.Text(body, "spec", "externalTrafficPolicy") == "Local" {
		keep("healthCheckNodePort")
	}
	wanted := nested.Maps(body, "spec", "ports")
	if kind != "NodePort" && kind != "LoadBalancer" || len(wanted) == 0 {
		return body
	}
	protocol := func(port map[string]any) string { return cmp.Or(nested.Text(port, "protocol"), "TCP") }
	ports := make([]any, len(wanted))
	for i, port := range wanted {
		ports[i] = port
		for _, old := range nested.Maps(live, "spec", "ports") {
			taken := slices.ContainsFunc(wanted, func(other map[string]any) bool { return sameValue(other["nodePort"], old["nodePort"]) })
			if port["nodePort"] == nil && !taken && sameValue(old["port"], port["port"]) && protocol(old) == protocol(port) {
				ports[i] = with(port, old["nodePort"], "nodePort")
			}
		}
	}
	return with(body, ports, "spec", "ports")
}
