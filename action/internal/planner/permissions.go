package planner

import (
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// need is a verb that the plan uses on some objects of one resource.
type need struct {
	verb      string
	resource  apply.Resource
	namespace string
}

func (n need) permission() plan.Permission {
	return plan.Permission{Verb: n.verb, Group: n.resource.Group, Resource: n.resource.Name, Namespace: n.namespace}
}

// needs maps each need to the names of the objects concerned.
type needs map[need][]string

func (n needs) add(o *plan.Object, verbs ...string) {
	for _, verb := range verbs {
		if key := (need{verb, o.Resource, o.Ref.Namespace}); o.Resource.Name != "" {
			n[key] = append(n[key], o.Ref.Name)
		}
	}
}

// creationVerbs are the permissions that creating an object takes.
func (sc *scope) creationVerbs() []string {
	if sc.options.Method == apply.ServerSide {
		return []string{"create", "patch"}
	}
	return []string{"create"}
}

// unprovenNeeds returns the permissions that no dry run proves.
func (sc *scope) unprovenNeeds(d *draft, recordsAreSecrets bool) needs {
	n := needs{}
	// In a namespace that has yet to be created, permissions may come with it.
	if sc.options.NoPreflight || d.namespace != nil || sc.desired.Earlier.CreatesNamespace(sc.key.Namespace) || !sc.desired.NewRevision && !sc.verb.removes {
		return n
	}
	for _, h := range slices.Concat(d.pre, d.post) {
		n.add(&h.Object, append(sc.creationVerbs(), "get")...)
		if h.DeletedOn(plan.AfterSuccess) || h.Live != nil && h.Runs() {
			n.add(&h.Object, "delete")
		}
	}
	for _, o := range d.dropped {
		if o.LosesOwners() && o.RemoveOwners.Required {
			n.add(o, "patch")
		}
	}
	records := &plan.Object{Ref: apply.Ref{Namespace: sc.key.Location().Namespace}}
	if recordsAreSecrets {
		records.Resource = apply.Resource{Version: "v1", Kind: "Secret", Name: "secrets", Namespaced: true}
	}
	if n.add(records, "update"); !sc.verb.removes {
		return n
	}
	if !sc.options.KeepHistory {
		n.add(records, "delete")
	}
	for _, o := range d.dropped {
		if apierrors.IsForbidden(o.Unreadable) && !ownership.AsksToBeKept(o.Desired) {
			n.add(o, "get", "delete")
		} else if o.Changes() {
			n.add(o, "delete")
		}
	}
	return n
}

// likelyNeeds returns what an uninstall needs if all its objects exist. It has no
// dry runs to ask along with, so it asks while it reads the objects.
func (sc *scope) likelyNeeds(d *draft, recordsAreSecrets bool) needs {
	if !sc.verb.removes || sc.options.NoPreflight {
		return nil
	}
	n := sc.unprovenNeeds(d, recordsAreSecrets)
	for _, o := range d.dropped {
		if o.Role == plan.Dropped || sc.options.DeleteHooks {
			n.add(o, "delete")
		}
	}
	return n
}

// granted returns the needs that the server allows for every name. It leaves
// any failure for missingPermissions to find.
func (sc *scope) granted(ctx context.Context, wanted needs) []need {
	all := slices.Collect(maps.Keys(wanted))
	allowed := make([]bool, len(all))
	_ = parallel.EachUntilError(ctx, len(all), sc.workers, func(i int) (err error) {
		allowed[i], err = sc.cluster.Allowed(ctx, all[i].verb, all[i].resource, all[i].namespace, "")
		return err
	})
	var granted []need
	for i, n := range all {
		if allowed[i] {
			granted = append(granted, n)
		}
	}
	return granted
}

func (n needs) without(granted []need) needs {
	for _, each := range granted {
		delete(n, each)
	}
	return n
}

// needsOfForbidden returns all that the forbidden objects need, so that the user
// does not find the missing permissions one run at a time.
func (sc *scope) needsOfForbidden(objects []*plan.Object) needs {
	n := needs{}
	for _, o := range objects {
		if o.Unreadable != nil {
			n.add(o, "get")
		}
		switch {
		case o.Change.Action == apply.Create:
			n.add(o, sc.creationVerbs()...)
		case o.Change.Replaces:
			n.add(o, "update", "patch")
		default:
			n.add(o, "patch")
		}
	}
	return n
}

// missingPermissions asks the server about each need.
func (sc *scope) missingPermissions(ctx context.Context, wanted needs) (missing plan.MissingPermissions, err error) {
	all := slices.Collect(maps.Keys(wanted))
	denied := make([]bool, len(all))
	err = parallel.EachUntilError(ctx, len(all), sc.workers, func(i int) error {
		n := all[i]
		allowed, err := sc.cluster.Allowed(ctx, n.verb, n.resource, n.namespace, "")
		for _, name := range wanted[n] { // a role may grant it name by name
			if allowed || denied[i] || err != nil {
				break
			}
			var named bool
			named, err = sc.cluster.Allowed(ctx, n.verb, n.resource, n.namespace, name)
			denied[i] = !named && err == nil
		}
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) { // the question itself is not allowed
			return nil
		}
		return err
	})
	for i, n := range all {
		if denied[i] {
			missing = append(missing, n.permission())
		}
	}
	return sortPermissions(missing), err
}

func sortPermissions(all plan.MissingPermissions) plan.MissingPermissions {
	slices.SortFunc(all, func(a, b plan.Permission) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(all)
}
