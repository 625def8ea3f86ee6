package planner

import (
	"context"
	"fmt"
	"strings"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// servesKindOf reports whether the kind that a CRD defines is served, which
// shows that the CRD exists to a user who may not read it.
func (sc *scope) servesKindOf(ctx context.Context, crd *plan.Object) bool {
	kind := kinds.DefinedBy(crd.Desired.Object)
	if kind.Empty() {
		return false
	}
	_, err := sc.cluster.Resolve(ctx, kind.WithVersion(""))
	return err == nil
}

// planCRDUpgrade plans an object of crds/ that exists. Whatever stands against
// upgrading it leaves it as it is, with the reason in Stays.
func (sc *scope) planCRDUpgrade(ctx context.Context, o *plan.Object, local bool) error {
	o.Change = &apply.Change{Object: o.Ref, Action: apply.Unchanged, Live: o.Live, Result: o.Live}
	switch {
	case sc.options.CRDs == plan.CreateCRDs || o.Ref.GroupKind() != kinds.CRD:
		return nil
	case o.Live == nil:
		o.Stays = o.Unreadable.Error()
		return nil
	case ownership.HasOwner(o.Live) && !ownership.BelongsTo(o.Live, sc.key):
		o.Stays = fmt.Sprintf("it belongs to the release %s", ownership.Owner(o.Live))
		return nil
	}
	upgraded, unsafe := apply.UpgradeCRD(o.Live, o.Desired)
	if len(unsafe) > 0 {
		const shown = 5
		if more := len(unsafe) - shown; more > 0 {
			unsafe = append(unsafe[:shown], fmt.Sprintf("and %d more", more))
		}
		o.Stays = "the chart's version would narrow it: " + strings.Join(unsafe, "; ")
		return nil
	}
	// Client-side whatever the release's method, since a CRD is shared: this
	// drops nothing that others added, and moves no ownership when all is equal.
	change, err := sc.cluster.Plan(ctx, apply.Request{Desired: upgraded, Live: o.Live, Method: apply.ClientSide, Local: local, Timeout: sc.options.WaitLimit()})
	switch {
	case err == nil:
		o.Change = change
	case plan.Reason(err) != "":
		o.Stays = err.Error()
	default:
		return err
	}
	return nil
}
