package action

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/action/internal/planner"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/release"
)

// Status is a release's newest revision, and the readiness of its objects.
type Status struct {
	Release *release.Release
	// Objects holds the state of each object, and why it is not ready.
	Objects []apply.Status
}

// Ready reports whether the release is deployed and all of its objects are ready.
func (s *Status) Ready() bool {
	return s != nil && s.Release != nil && s.Release.Status == release.Deployed &&
		!slices.ContainsFunc(s.Objects, func(o apply.Status) bool { return o.State != apply.Ready })
}

// Status reads a release's objects, and diagnoses those that are not ready.
func (c *Client) Status(ctx context.Context, key release.Key) (*Status, error) {
	r, state, placed, err := c.placeRevision(ctx, key, 0)
	if err != nil {
		return nil, err
	}
	status := &Status{Release: r}
	if r.Status == release.Uninstalled {
		return status, nil
	}
	objects := make([]*unstructured.Unstructured, len(placed.Objects))
	for i, o := range placed.Objects {
		objects[i] = o.Desired
	}
	options := c.statusOptions()
	options.Secrets = placed.Secrets
	status.Objects, err = c.cluster.Status(ctx, objects, options)
	for i, s := range status.Objects {
		status.Objects[i] = allowAbsence(state, placed.Objects[i], s)
	}
	status.Objects = redact.Fields(secretsOf(placed.History, state, placed)(), status.Objects)
	return status, err
}

func (c *Client) statusOptions() apply.WaitOptions {
	return apply.WaitOptions{Jobs: true, Readiness: c.executor.Readiness}
}

// statusOf is the status of an object that has been read, without a diagnosis.
func (c *Client) statusOf(ctx context.Context, state *desired.State, o *plan.Object) (apply.Status, error) {
	if o.Live == nil {
		return allowAbsence(state, o, apply.Status{Object: o.Ref, State: apply.Missing}), nil
	}
	return c.cluster.StatusOf(ctx, o.Live, c.statusOptions())
}

// allowAbsence counts a missing object as ready if nothing would create it again.
func allowAbsence(state *desired.State, o *plan.Object, s apply.Status) apply.Status {
	switch {
	case s.State != apply.Missing || state.Record.Status != release.Deployed:
	case planner.Expires(o):
		s.State, s.Message = apply.Ready, "deleted by its TTL after it finished"
	case state.Unenforced(o.Ref, o.From, false).Object:
		s.State, s.Message = apply.Ready, "deleted, and not restored because the chart renders it only on install"
	}
	return s
}
