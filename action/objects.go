package action

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// Objects lists the objects of one revision of a release, or of the newest if
// revision is 0, as [Plan.Objects] does: without hooks and crds/, and with the
// namespace that each has in the cluster. It reads the record and the cluster's
// list of kinds, and does not check that the objects exist. A revision that is
// marked uninstalled has none.
func (c *Client) Objects(ctx context.Context, key release.Key, revision int) ([]apply.Ref, error) {
	if revision < 0 {
		return nil, fmt.Errorf("%w: revision %d is negative", ErrInvalidOptions, revision)
	}
	_, _, placed, err := c.placeRevision(ctx, key, revision)
	if err != nil {
		return nil, err
	}
	refs := []apply.Ref{}
	for _, o := range placed.Objects {
		refs = append(refs, o.Ref)
	}
	return refs, nil
}

// placeRevision reads a revision, or the newest for 0, and gives its objects their
// namespaces. For an uninstalled one, the state is nil and the plan has no objects.
func (c *Client) placeRevision(ctx context.Context, key release.Key, revision int) (*release.Release, *desired.State, *plan.Plan, error) {
	h, err := c.load(ctx, request{key: key})
	if err != nil {
		return nil, nil, nil, err
	} else if len(h.Entries) == 0 {
		return nil, nil, nil, desired.NotFound(key)
	}
	r, err := h.Revision(ctx, cmp.Or(revision, h.Last().Revision))
	if err != nil || r.Status == release.Uninstalled {
		return r, nil, &plan.Plan{}, err
	}
	state, err := desired.ForStatus(r)
	if err != nil {
		return nil, nil, nil, err
	}
	placed, err := c.planner.Place(ctx, h, state)
	return r, state, placed, publicError(err)
}
