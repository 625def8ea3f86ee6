package action

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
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
	h, err := c.load(ctx, request{key: key})
	if err != nil {
		return nil, err
	} else if len(h.Entries) == 0 {
		return nil, desired.NotFound(key)
	}
	r, err := h.Revision(ctx, cmp.Or(revision, h.Last().Revision))
	if err != nil {
		return nil, err
	}
	refs := []apply.Ref{}
	if r.Status == release.Uninstalled {
		return refs, nil
	}
	state, err := desired.ForStatus(r)
	if err != nil {
		return nil, err
	}
	placed, err := c.planner.Place(ctx, h, state)
	if err != nil {
		return nil, publicError(err)
	}
	for _, o := range placed.Objects {
		refs = append(refs, o.Ref)
	}
	return refs, nil
}
