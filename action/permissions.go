package action

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// need is a verb that the work uses on some objects of one resource.
type need struct {
	verb      string
	resource  apply.Resource
	namespace string
}

func (n need) permission() Permission {
	return Permission{Verb: n.verb, Group: n.resource.Group, Resource: n.resource.Name, Namespace: n.namespace}
}

// needs maps each need to the names of the objects concerned.
type needs map[need][]string

func (n needs) add(s *step, verbs ...string) {
	for _, verb := range verbs {
		if s.resource.Name != "" {
			key := need{verb, s.resource, s.ref.Namespace}
			n[key] = append(n[key], s.ref.Name)
		}
	}
}

// creationVerbs are the rights that creating an object takes.
func (w *work) creationVerbs() []string {
	if w.apply.Method == apply.ServerSide {
		return []string{"create", "patch"}
	}
	return []string{"create"}
}

// checkPermissions asks for the rights that no dry run has proved. It returns
// those that are missing as a problem.
func (w *work) checkPermissions(ctx context.Context) (problem, err error) {
	wanted := needs{}
	for _, s := range w.writing() {
		if s.change.Action == apply.Recreate {
			wanted.add(s, "delete")
		}
		switch reason := reasonOf(s.refusal); {
		case reason != apply.ReasonForbidden && reason != apply.ReasonNamespaceMissing:
		case s.live == nil:
			wanted.add(s, w.creationVerbs()...)
		default:
			wanted.add(s, "patch")
		}
	}
	for _, s := range w.deletions {
		wanted.add(s, "delete")
	}
	for _, hook := range slices.Concat(w.pre, w.post) {
		wanted.add(&hook.step, append(w.creationVerbs(), "get")...)
		if hook.deletedOn(afterSuccess) || hook.live != nil && hook.replaces() {
			wanted.add(&hook.step, "delete")
		}
	}
	if w.ownStore {
		records := &step{ref: apply.Ref{Namespace: w.history.key.Namespace}, resource: apply.Resource{Version: "v1", Kind: "Secret", Name: "secrets", Namespaced: true}}
		wanted.add(records, "update", "delete")
	}
	return w.missingOf(ctx, wanted)
}

func (w *work) missingOf(ctx context.Context, wanted needs) (problem, err error) {
	all := slices.SortedFunc(maps.Keys(wanted), func(a, b need) int { return strings.Compare(a.permission().String(), b.permission().String()) })
	denied := make([]bool, len(all))
	err = parallel.Each(ctx, len(all), w.workers, func(i int) error {
		n := all[i]
		allowed, err := w.cluster.Allowed(ctx, n.verb, n.resource, n.namespace, "")
		// A role may grant the right name by name.
		for _, name := range wanted[n] {
			if allowed || err != nil {
				break
			}
			if named, err := w.cluster.Allowed(ctx, n.verb, n.resource, n.namespace, name); !named {
				denied[i] = err == nil
				break
			}
		}
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) { // the question itself is not allowed
			return nil
		}
		return err
	})
	missing := &PermissionError{}
	for i, n := range all {
		if denied[i] && !slices.Contains(missing.Missing, n.permission()) {
			missing.Missing = append(missing.Missing, n.permission())
		}
	}
	if err != nil || len(missing.Missing) == 0 {
		return nil, err
	}
	if w.mayGainRights() {
		w.warnf("%v; going on, since the release's own roles may allow it", missing)
		return nil, nil
	}
	return missing, nil
}

// mayGainRights reports whether the work binds a role to the user.
func (w *work) mayGainRights() bool {
	var denial string
	for _, s := range w.steps {
		if reasonOf(s.refusal) == apply.ReasonForbidden {
			denial = cmp.Or(denial, s.refusal.Error())
		}
	}
	return slices.ContainsFunc(w.pre, func(h *hookStep) bool { return strings.HasSuffix(h.ref.Kind, "RoleBinding") && denial != "" }) ||
		slices.ContainsFunc(w.writing(), func(s *step) bool { return isRBAC(s.ref) }) && w.grantsTo(denial)
}

// listsAsMissing reports whether a [PermissionError] already covers the step.
func (w *work) listsAsMissing(s *step) bool {
	var listed *PermissionError
	return errors.As(errors.Join(w.problems...), &listed) && slices.ContainsFunc(listed.Missing, func(p Permission) bool {
		return p.Group == s.resource.Group && p.Resource == s.resource.Name && p.Namespace == s.ref.Namespace
	})
}

// explainUnreadable turns a forbidden read into the list of all missing rights,
// so that the user need not find them one run at a time.
func (w *work) explainUnreadable(ctx context.Context, cause error) error {
	if !apierrors.IsForbidden(cause) {
		return cause
	}
	wanted := needs{}
	for _, s := range w.steps {
		if len(s.previous) == 0 {
			wanted.add(s, w.creationVerbs()...)
		}
		wanted.add(s, "get", "patch")
	}
	for _, s := range w.crdSteps {
		wanted.add(s, "get")
	}
	for _, s := range w.deletions {
		wanted.add(s, "get", "delete")
	}
	if missing, _ := w.missingOf(ctx, wanted); missing != nil {
		return &PreflightError{Problems: []error{missing}}
	}
	return cause
}
