package action

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
)

// decideDeletions keeps of the candidates those that are live and still ours.
func (w *work) decideDeletions(ctx context.Context) {
	all := slices.Concat(w.steps, w.deletions)
	unmarkedIsOurs := map[*release.Release]bool{}
	for _, r := range w.history.owning {
		unmarkedIsOurs[r] = predatesMarks(r, all)
	}
	w.deletions = slices.DeleteFunc(w.deletions, func(s *step) bool {
		if s.live == nil {
			return true
		}
		s.change.Live = s.live
		reason := w.reasonToLeave(s, slices.ContainsFunc(s.listedBy, func(r *release.Release) bool { return unmarkedIsOurs[r] }))
		if reason != "" {
			w.left = append(w.left, Leftover{s.ref, reason})
		}
		return reason != ""
	})
	leaving := map[apply.Ref]bool{}
	for _, s := range w.deletions {
		leaving[s.ref] = true
	}
	w.deletions = slices.DeleteFunc(w.deletions, func(s *step) bool {
		reason := w.wouldTakeAlong(ctx, s, leaving)
		if reason != "" {
			w.left = append(w.left, Leftover{s.ref, reason})
		}
		return reason != ""
	})
	slices.SortStableFunc(w.deletions, func(a, b *step) int {
		return cmp.Or(cmp.Compare(deletionRank(a.ref), deletionRank(b.ref)), kinds.CompareUninstall(a.ref.Kind, b.ref.Kind))
	})
}

func (w *work) reasonToLeave(s *step, unmarkedIsOurs bool) string {
	key, owner := w.history.key, ownerOf(s.live)
	switch {
	case owner == release.Key{} && !unmarkedIsOurs:
		return "it is not marked as this release's"
	case owner != release.Key{} && owner != key:
		return fmt.Sprintf("it belongs to the release %s", owner)
	case keeps(s.live) || keeps(s.desired) || slices.ContainsFunc(s.previous, keeps):
		return "its resource policy is keep"
	case w.adopted[s.ref]:
		return "it existed before the failed attempt adopted it"
	case w.op != OpUninstall && w.definesInCRDs(s.live):
		return "it is now one of the chart's crds/"
	case w.isHome(s.ref) && (w.op != OpUninstall || w.keepHistory):
		return "it holds the release's history"
	}
	return ""
}

// wouldTakeAlong says why a Namespace or CRD must stay: deleting it would delete
// all that is in it, or of its kind.
func (w *work) wouldTakeAlong(ctx context.Context, s *step, leaving map[apply.Ref]bool) string {
	kind := definedKind(s.live)
	if kind.Empty() && s.ref.GroupKind() != namespaceKind {
		return ""
	}
	holds := func(ref apply.Ref) bool {
		return ref.GroupKind() == kind || kind.Empty() && ref.Namespace == s.ref.Name
	}
	for _, wanted := range w.steps {
		if holds(wanted.ref) {
			return fmt.Sprintf("%s, which is still wanted, would go with it", wanted.ref)
		}
	}
	for _, left := range w.left {
		if holds(left.Object) && left.Reason != leftAsHook {
			return fmt.Sprintf("%s, which stays, would go with it", left.Object)
		}
	}
	if kind.Empty() {
		return ""
	}
	objects, _ := w.cluster.List(ctx, kind.WithVersion(""), "", "") // without the right to look, the CRD goes as under Helm
	objects = slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool {
		return leaving[apply.RefOf(o)] || len(o.GetOwnerReferences()) > 0 || o.GetDeletionTimestamp() != nil || annotation(o, hookAnnotation) != ""
	})
	switch {
	case len(objects) == 0:
		return ""
	case w.op == OpUninstall && !w.undoing:
		w.warnf("deleting %s also deletes objects that are not this release's: %d, such as %s", s.ref, len(objects), apply.RefOf(objects[0]))
		return ""
	}
	return fmt.Sprintf("%s, which is not this release's, would go with it", apply.RefOf(objects[0]))
}

// definesInCRDs reports whether a CRD is among the crds/ of the goal's chart,
// whether or not those are applied.
func (w *work) definesInCRDs(live *unstructured.Unstructured) bool {
	kind := definedKind(live)
	if kind.Empty() {
		return false
	}
	kinds := w.record.Inputs.CRDs
	if w.rendered != nil {
		crds, _ := w.rendered.CRDs() // if they are skipped, they need not parse
		kinds = definedKinds(crds)
	}
	return slices.Contains(kinds, kind.String())
}

// tryDeletions asks the server whether a policy or webhook forbids a deletion.
// An uninstall does not ask, as it can be resumed where it stopped.
func (w *work) tryDeletions(ctx context.Context) error {
	if w.op == OpUninstall {
		return nil
	}
	err := parallel.Each(ctx, len(w.deletions), w.workers, func(i int) error {
		s := w.deletions[i]
		if s.refusal = w.cluster.Delete(ctx, s.live, apply.DeleteOptions{DryRun: true}); !isVerdict(s.refusal) {
			return s.refusal
		}
		return nil
	})
	for _, s := range w.deletions {
		if reason := reasonOf(s.refusal); reason == "" || reason == apply.ReasonForbidden { // rights are listed apart
			continue
		}
		// An object is often protected for as long as another one uses it.
		user := slices.ContainsFunc(slices.Concat(w.writing(), w.deletions), func(other *step) bool {
			return other.ref.Name != s.ref.Name && mentions(s.refusal.Error(), other.ref.Name) ||
				other != s && strings.Contains(s.refusal.Error(), other.ref.Kind) && other.ref.Kind != s.ref.Kind
		})
		if remedy := w.cure(s, s.refusal); remedy != nil {
			s.deferred = remedy.reason
		} else if user {
			s.deferred = "the plan changes an object that the refusal names"
		} else {
			w.problems = append(w.problems, fmt.Errorf("deleting: %w", s.refusal))
		}
	}
	return err
}

// Custom resources go while their controllers still run, and Namespaces last.
const (
	rankCustom = iota
	rankBuiltIn
	rankNamespace
)

func deletionRank(ref apply.Ref) int {
	switch {
	case ref.GroupKind() == namespaceKind:
		return rankNamespace
	case isCustom(ref.Group):
		return rankCustom
	}
	return rankBuiltIn
}

func isCustom(group string) bool {
	switch group {
	case "", "apps", "autoscaling", "batch", "extensions", "policy",
		"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "certificates.k8s.io",
		"coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "networking.k8s.io",
		"node.k8s.io", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io":
		return false
	}
	return true
}
