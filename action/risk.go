package action

import (
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// Risk says how much harm a change can do. Risks are ordered, so compare them with <
// and >.
type Risk int

// The risks, lowest first.
const (
	// RiskNone is the risk of a plan with no changes.
	RiskNone Risk = iota
	// RiskMetadata changes only labels, annotations or who owns fields.
	RiskMetadata
	// RiskConfig creates an object, or changes its content.
	RiskConfig
	// RiskRestart replaces a workload's pods.
	RiskRestart
	// RiskAccess widens permissions or exposure; see [Change.Grants].
	RiskAccess
	// RiskDelete deletes or recreates an object.
	RiskDelete
	// RiskData deletes a claim, a volume, a Namespace or a CRD.
	RiskData
)

var riskNames = []string{"none", "metadata", "config", "restart", "access", "delete", "data"}

// String returns the name that is used in JSON: "metadata", "config", "restart",
// "access", "delete" or "data".
func (r Risk) String() string {
	if r < 0 || int(r) >= len(riskNames) {
		return strconv.Itoa(int(r))
	}
	return riskNames[r]
}

// MarshalText returns the risk's name.
func (r Risk) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads a risk's name.
func (r *Risk) UnmarshalText(text []byte) error {
	i := slices.Index(riskNames, string(text))
	if i < 0 || r == nil {
		return fmt.Errorf("%w: the risk %q is not one of %q", ErrInvalidOptions, text, riskNames)
	}
	*r = Risk(i)
	return nil
}

// Risk returns the greatest risk of the plan's changes and hooks.
func (p *Plan) Risk() Risk {
	risk := RiskNone
	if p == nil {
		return risk
	}
	for _, c := range p.Changes {
		risk = max(risk, c.Risk)
	}
	for _, h := range p.Hooks {
		if h.Change != nil {
			risk = max(risk, h.Change.Risk)
		}
	}
	return risk
}

var (
	specPath        = merge.FieldPath("spec")
	labelsPath      = merge.FieldPath("metadata", "labels")
	annotationsPath = merge.FieldPath("metadata", "annotations")
)

func riskOf(c *Change) Risk {
	deletes := c.Action == apply.Delete || c.Action == apply.Recreate
	switch {
	case deletes && kinds.HoldsData(c.Object.GroupKind()), len(c.Takes) > 0, reclaimsVolume(&c.Change):
		return RiskData
	case deletes:
		return RiskDelete
	case len(c.Grants) > 0:
		return RiskAccess
	case c.Restarts:
		return RiskRestart
	case c.Action == apply.Create, slices.ContainsFunc(c.Fields, func(f merge.Change) bool { return !isMetadata(c.Object, f.Path) }):
		return RiskConfig
	case c.Action == apply.Update && len(c.Fields) == 0 && len(c.Ownership) == 0 && c.Live == nil: // it could not be compared
		return RiskConfig
	}
	return RiskMetadata
}

// reclaimsVolume reports whether a volume that has lost its claim, and was
// retained, gets a policy under which Kubernetes erases it.
func reclaimsVolume(c *apply.Change) bool {
	if c.Object.Group != "" || c.Object.Kind != "PersistentVolume" || c.Live == nil || c.Result == nil {
		return false
	}
	erases := func(u *unstructured.Unstructured) bool {
		policy := nested.Text(u.Object, "spec", "persistentVolumeReclaimPolicy")
		return policy == "Delete" || policy == "Recycle"
	}
	return nested.Text(c.Live.Object, "status", "phase") == "Released" && !erases(c.Live) && erases(c.Result)
}

// isMetadata reports whether a field only describes its object. Controllers take
// their settings from the annotations of some kinds, and policies and webhooks
// select a Namespace by its labels.
func isMetadata(object apply.Ref, path merge.Path) bool {
	is := func(name string) bool { return path.Equal(merge.FieldPath("metadata", "annotations", name)) }
	switch {
	case !path.HasPrefix(annotationsPath):
		return path.HasPrefix(labelsPath) && object.GroupKind() != kinds.Namespace
	case is(apply.LastAppliedAnnotation), is("meta.helm.sh/release-name"), is("meta.helm.sh/release-namespace"):
		return true
	case is(kinds.PolicyAnnotation), is("helm.sh/hook"), is("helm.sh/hook-weight"), is("helm.sh/hook-delete-policy"):
		return false
	}
	return !slices.Contains([]string{"Service", "Ingress", "IngressClass", "Gateway", "Route", "ServiceAccount", "StorageClass"}, object.Kind)
}

// maxNamedClaims bounds the claims of one StatefulSet's template that a change names.
const maxNamedClaims = 1000

// deletedClaims returns those that a StatefulSet's controller will delete.
func deletedClaims(c *apply.Change) []apply.Ref {
	if c.Object.Group != "apps" || c.Object.Kind != "StatefulSet" || c.Live == nil {
		return nil
	}
	ordinals := func(u *unstructured.Unstructured) (start, end int64) {
		start, _ = nested.Value(u.Object, "spec", "ordinals", "start").(int64)
		replicas, set := nested.Value(u.Object, "spec", "replicas").(int64)
		if !set {
			replicas = 1
		}
		return start, start + replicas
	}
	deletes := func(u *unstructured.Unstructured, when string) bool {
		return u != nil && nested.Text(u.Object, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete"
	}
	// A recreation spares the claims, but its new StatefulSet may adopt the pods and scale down.
	var keptStart, keptEnd int64
	switch {
	case c.Action == apply.Delete && deletes(c.Live, "whenDeleted"):
	case c.Action != apply.Delete && deletes(c.Result, "whenScaled"):
		keptStart, keptEnd = ordinals(c.Result)
	default:
		return nil
	}
	start, end := ordinals(c.Live)
	var claims []apply.Ref
	for _, template := range nested.Maps(c.Live.Object, "spec", "volumeClaimTemplates") {
		for _, gone := range [][2]int64{{start, min(end, keptStart)}, {max(start, keptEnd), end}} {
			for i := gone[0]; i < min(gone[1], gone[0]+maxNamedClaims); i++ {
				name := fmt.Sprintf("%s-%s-%d", nested.Text(template, "metadata", "name"), c.Object.Name, i)
				claims = append(claims, apply.Ref{Kind: "PersistentVolumeClaim", Namespace: c.Object.Namespace, Name: name})
			}
		}
	}
	return claims
}
