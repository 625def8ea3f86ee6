package stack

import (
	"slices"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// inUse is what a stack's releases have or rely on once it is deployed. No
// release of the stack deletes any of it, whoever owns it.
type inUse struct {
	objects    map[clusterObject]bool
	namespaces map[clusterName]bool
	// kinds are those of their objects, and those that their crds/ define.
	kinds map[clusterName]bool
}

type clusterName struct {
	client *action.Client
	name   string
}

func newInUse(all members, planned []ReleasePlan) inUse {
	u := inUse{objects: map[clusterObject]bool{}, namespaces: map[clusterName]bool{}, kinds: map[clusterName]bool{}}
	for _, m := range all {
		u.namespaces[clusterName{m.Client, m.Key.Namespace}] = true
		u.namespaces[clusterName{m.Client, m.Key.Location().Namespace}] = true
		plan := planned[m.index].Plan
		for _, ref := range plan.Objects() {
			u.objects[clusterObject{m.Client, ref}] = true
			u.namespaces[clusterName{m.Client, ref.Namespace}] = true
			u.kinds[clusterName{m.Client, ref.GroupKind().String()}] = true
		}
		if record := plan.Record(); record != nil {
			for _, kind := range record.Inputs.CRDs {
				u.kinds[clusterName{m.Client, kind}] = true
			}
		}
	}
	return u
}

// deletedBy returns the objects in use that a plan would delete.
func (u inUse) deletedBy(client *action.Client, plan *action.Plan) (objects []apply.Selector) {
	for _, c := range deletions(plan) {
		used := u.objects[clusterObject{client, c.Object}]
		switch c.Object.GroupKind() {
		case kinds.Namespace:
			used = used || u.namespaces[clusterName{client, c.Object.Name}]
		case kinds.CRD:
			used = used || u.kinds[clusterName{client, kinds.DefinedBy(c.Live.Object).String()}]
		}
		if used {
			objects = append(objects, apply.Selector(c.Object))
		}
	}
	return objects
}

// continues reports whether a release of the stack has an object of one that is
// to be uninstalled.
func (u inUse) continues(client *action.Client, uninstall *action.Plan) bool {
	has := func(ref apply.Ref) bool { return u.objects[clusterObject{client, ref}] }
	return slices.ContainsFunc(uninstall.Changes, func(c action.Change) bool { return has(c.Object) }) ||
		slices.ContainsFunc(uninstall.Left, func(l action.Leftover) bool { return has(l.Object) })
}

// deletions returns the changes of a plan, which may be nil, that delete an object.
func deletions(plan *action.Plan) []action.Change {
	if plan == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(plan.WithSecrets().Changes), func(c action.Change) bool { return c.Action != apply.Delete || c.Live == nil })
}
