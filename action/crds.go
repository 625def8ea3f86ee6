package action

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

var crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// aimAtCRDs adds the chart's crds/ to g, and returns the kinds that they define.
// CRDs are large, so those that came with the current revision are only checked
// for being served.
func (c *Client) aimAtCRDs(ctx context.Context, g *goal, current *release.Release, source string) ([]string, error) {
	if g.crdPolicy == SkipCRDs {
		return nil, nil
	}
	if current != nil && current.Inputs.Source == source && len(current.Inputs.CRDs) > 0 &&
		current.Manifest == g.rendered.Manifest && c.crdsSettled(ctx, g, current.Inputs.CRDs) {
		return current.Inputs.CRDs, nil
	}
	var err error
	g.crds, err = g.rendered.CRDs()
	kinds := definedKinds(g.crds)
	if len(kinds) > 0 && g.crdPolicy == CreateCRDs {
		kinds = append(kinds, notUpgraded)
	}
	return kinds, err
}

// notUpgraded ends the recorded kinds of a revision that left existing CRDs alone.
const notUpgraded = "(not upgraded)"

// crdsSettled reports whether the CRDs that a revision recorded need no further look.
func (c *Client) crdsSettled(ctx context.Context, g *goal, kinds []string) bool {
	if i := slices.Index(kinds, notUpgraded); i >= 0 {
		return g.crdPolicy == CreateCRDs && c.servesAll(ctx, kinds[:i])
	}
	return (len(kinds) == 0 || !g.apply.Always) && c.servesAll(ctx, kinds)
}

// definedKind returns the kind that an object defines, which is zero unless it is a CRD.
func definedKind(u *unstructured.Unstructured) schema.GroupKind {
	if u.GetKind() != crdKind.Kind {
		return schema.GroupKind{}
	}
	return schema.GroupKind{Group: nested.Text(u.Object, "spec", "group"), Kind: nested.Text(u.Object, "spec", "names", "kind")}
}

// definedKinds returns "Kind.group" for each CRD among the objects.
func definedKinds(objects []render.Object) []string {
	var kinds []string
	for _, o := range objects {
		if kind := definedKind(o.Unstructured); !kind.Empty() {
			kinds = append(kinds, kind.String())
		}
	}
	return kinds
}

func (c *Client) servesAll(ctx context.Context, kinds []string) bool {
	return !slices.ContainsFunc(kinds, func(kind string) bool {
		_, err := c.cluster.Resolve(ctx, schema.ParseGroupKind(kind).WithVersion(""))
		return err != nil
	})
}

func definesVersion(crd *unstructured.Unstructured, gvk schema.GroupVersionKind) bool {
	return definedKind(crd) == gvk.GroupKind() && slices.ContainsFunc(nested.Maps(crd.Object, "spec", "versions"),
		func(version map[string]any) bool { return version["name"] == gvk.Version && version["served"] == true })
}

// definitionOf returns the goal's own CRD that serves gvk, or nil.
func (w *work) definitionOf(gvk schema.GroupVersionKind) *unstructured.Unstructured {
	for _, crd := range w.definitions {
		if definesVersion(crd, gvk) {
			return crd
		}
	}
	return nil
}

// planCRDUpgrade plans an object of crds/ that exists. Whatever stands against
// upgrading it leaves it as it is, with the reason in s.skipped.
func (w *work) planCRDUpgrade(ctx context.Context, s *step, local bool) error {
	unreadable := s.refusal
	s.change, s.refusal, s.deferred = &apply.Change{Object: s.ref, Action: apply.Unchanged, Live: s.live, Result: s.live}, nil, ""
	if w.crdPolicy == CreateCRDs || s.ref.GroupKind() != crdKind {
		return nil
	}
	if s.live == nil {
		s.skipped = fmt.Sprint(unreadable)
		return nil
	}
	if owner := ownerOf(s.live); owner != (release.Key{}) && owner != w.history.key {
		s.skipped = fmt.Sprintf("it belongs to the release %s", owner)
		return nil
	}
	upgraded, unsafe := apply.UpgradeCRD(s.live, s.desired)
	if len(unsafe) > 0 {
		const shown = 5
		if more := len(unsafe) - shown; more > 0 {
			unsafe = append(unsafe[:shown], fmt.Sprintf("and %d more", more))
		}
		s.skipped = "the chart's version would narrow it: " + strings.Join(unsafe, "; ")
		return nil
	}
	// Client-side whatever the release's method, since a CRD is shared: this
	// drops nothing that others added, and moves no ownership when all is equal.
	change, err := w.cluster.Plan(ctx, apply.Request{Desired: upgraded, Live: s.live, Method: apply.ClientSide, Local: local})
	switch {
	case err == nil:
		s.change = change
	case isVerdict(err):
		s.skipped = err.Error()
	default:
		return err
	}
	return nil
}
