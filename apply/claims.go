package apply

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

var sizeField = []string{"spec", "resources", "requests", "storage"}

// resize is a new size in one of a StatefulSet's claim templates.
type resize struct {
	template, field string
	from, to        resource.Quantity
}

func sizeOf(claim map[string]any) (resource.Quantity, bool) {
	size, err := resource.ParseQuantity(fmt.Sprint(nested.Value(claim, sizeField...)))
	return size, err == nil
}

// resizedTemplates lists the claim templates whose size a change alters.
func (p *planner) resizedTemplates(change *Change) (grown, shrunk []resize) {
	if p.ref.Group != "apps" || p.ref.Kind != "StatefulSet" {
		return nil, nil
	}
	before := map[string]map[string]any{}
	for _, template := range nested.Maps(p.live.Object, "spec", "volumeClaimTemplates") {
		before[nested.Text(template, "metadata", "name")] = template
	}
	for i, template := range nested.Maps(change.Result.Object, "spec", "volumeClaimTemplates") {
		name := nested.Text(template, "metadata", "name")
		from, had := sizeOf(before[name])
		to, has := sizeOf(template)
		r := resize{name, fmt.Sprintf("spec.volumeClaimTemplates[%d].%s", i, strings.Join(sizeField, ".")), from, to}
		switch {
		case !had || !has:
		case to.Cmp(from) > 0:
			grown = append(grown, r)
		case to.Cmp(from) < 0:
			shrunk = append(shrunk, r)
		}
	}
	return grown, shrunk
}

// keepsSelector reports whether a recreated StatefulSet would adopt the old pods.
func (p *planner) keepsSelector(change *Change) bool {
	return sameValue(nested.Value(p.live.Object, "spec", "selector"), nested.Value(change.Result.Object, "spec", "selector"))
}

// planClaims plans to grow each claim that was made from a grown template. Those
// of pods that were scaled away count too, as the pods may come back.
func (p *planner) planClaims(ctx context.Context, grown []resize) ([]*Change, error) {
	if len(grown) == 0 {
		return nil, nil
	}
	claims, err := p.List(ctx, schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}, p.ref.Namespace, "")
	if err != nil {
		return nil, fmt.Errorf("%s: finding the claims to grow: %w", p.ref, err)
	}
	var changes []*Change
	for _, r := range grown {
		for _, claim := range claims {
			ordinal, named := strings.CutPrefix(claim.GetName(), r.template+"-"+p.ref.Name+"-")
			_, notNumber := strconv.ParseUint(ordinal, 10, 32)
			if size, _ := sizeOf(claim.Object); !named || notNumber != nil || size.Cmp(r.to) >= 0 || claim.GetDeletionTimestamp() != nil {
				continue
			}
			change, err := p.planClaim(ctx, claim, r)
			if err != nil {
				return nil, err
			}
			changes = append(changes, change)
		}
	}
	return changes, nil
}

func (p *planner) planClaim(ctx context.Context, claim *unstructured.Unstructured, r resize) (*Change, error) {
	identity := map[string]any{"apiVersion": "v1", "kind": claim.GetKind(), "metadata": map[string]any{"name": claim.GetName(), "namespace": claim.GetNamespace()}}
	change, err := p.Plan(ctx, Request{
		Desired: &unstructured.Unstructured{Object: with(identity, r.to.String(), sizeField...)}, Live: claim, Method: ClientSide,
	})
	refused, ok := errors.AsType[*RefusedError](err)
	if !ok {
		if err == nil {
			change.Conflicts = nil // with the controller that made the claim
		}
		return change, err
	}
	reason, why := refused.Reason, refused.Message
	switch {
	case nested.Text(claim.Object, "status", "phase") != "Bound":
		reason, why = ReasonInvalid, "it is not bound to a volume yet"
	case reason == ReasonPolicy && strings.Contains(why, "resize"):
		reason, why = ReasonInvalid, fmt.Sprintf("its storage class %q does not allow volume expansion", nested.Text(claim.Object, "spec", "storageClassName"))
	case reason == ReasonImmutable:
		reason = ReasonInvalid
	}
	failure := invalid(p.ref, Cause{Field: r.field, Message: fmt.Sprintf("the claim %s cannot grow to %s: %s", claim.GetName(), &r.to, why)})
	failure.Reason, failure.err = reason, refused.err
	return nil, failure
}
