package action

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/planner"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/release"
)

// Status is a release's newest revision, and the readiness of its objects.
type Status struct {
	Release *release.Release
	// Objects say of each object whether it is ready and, if not, why.
	Objects []apply.Status
}

// Ready reports whether the release is deployed and all of its objects are ready.
func (s *Status) Ready() bool {
	return s != nil && s.Release != nil && s.Release.Status == release.Deployed &&
		!slices.ContainsFunc(s.Objects, func(o apply.Status) bool { return o.State != apply.Ready })
}

// Status reads a release's objects, and diagnoses those that are not ready.
func (c *Client) Status(ctx context.Context, key release.Key) (*Status, error) {
	h, err := c.load(ctx, request{key: key})
	if err != nil {
		return nil, err
	}
	if len(h.Entries) == 0 {
		return nil, desired.NotFound(key)
	}
	r, err := h.Revision(ctx, h.Last().Revision)
	if err != nil {
		return nil, err
	}
	status := &Status{Release: r}
	if r.Status == release.Uninstalled {
		return status, nil
	}
	state, err := desired.ForStatus(r)
	if err != nil {
		return nil, err
	}
	placed, err := c.planner.Place(ctx, h, state)
	if err != nil {
		return nil, publicError(err)
	}
	objects := make([]*unstructured.Unstructured, len(placed.Objects))
	for i, o := range placed.Objects {
		objects[i] = o.Desired
	}
	status.Objects, err = c.cluster.Status(ctx, objects, apply.WaitOptions{Jobs: true, Readiness: c.executor.Readiness, Secrets: placed.Secrets})
	for i, o := range status.Objects {
		switch object := placed.Objects[i]; {
		case o.State != apply.Missing || r.Status != release.Deployed:
		case planner.Expires(object):
			status.Objects[i].State, status.Objects[i].Message = apply.Ready, "deleted by its TTL after it finished"
		case state.Unenforced(object.Ref, object.From, false).Object:
			status.Objects[i].State, status.Objects[i].Message = apply.Ready, "deleted, and not restored because the chart renders it only on install"
		}
	}
	status.Objects = redact.Fields(secretsOf(h, state, placed)(), status.Objects)
	return status, err
}
