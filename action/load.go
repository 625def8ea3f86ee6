package action

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// load checks a request, and reads the history while discovery warms up.
func (c *Client) load(ctx context.Context, r request) (h *history.History, err error) {
	if err := cmp.Or(c.ready(ctx), r.validate()); err != nil {
		return nil, err
	}
	err = parallel.All(ctx,
		func() (err error) { h, err = c.readHistory(ctx, r.key, r.listed); return err },
		func() error { _, _ = c.cluster.Discover(ctx); return nil }) // whoever needs the answer reports a failure
	return h, err
}

// readHistory reads the records at key. Their own word on where the release's
// objects are counts, as Flux keeps records in another namespace than those.
func (c *Client) readHistory(ctx context.Context, key release.Key, listed []storage.Entry) (*history.History, error) {
	key = key.StoredIn(key.Location().Namespace)
	h, err := history.Read(ctx, c.store, key, listed)
	if err != nil {
		return nil, err
	}
	latest := h.Latest()
	if latest == nil || latest.Namespace == key.Namespace {
		return h.As(key), nil
	}
	if key.StorageNamespace != "" {
		return nil, fmt.Errorf("%w: the records of %q in %s are those of a release in the namespace %s", ErrInvalidOptions, key.Name, key.StorageNamespace, latest.Namespace)
	}
	if copied, err := c.isCopy(ctx, h); copied || err != nil {
		return h.As(key), err
	}
	return h.As(release.Key{Namespace: latest.Namespace, Name: key.Name, StorageNamespace: key.Namespace}), nil
}

// isCopy reports whether records that name another namespace were copied from
// there, as a restore from backup does. Then the original must not be touched.
func (c *Client) isCopy(ctx context.Context, h *history.History) (bool, error) {
	latest := h.Latest()
	originals, err := c.store.History(ctx, release.Key{Namespace: latest.Namespace, Name: latest.Name})
	if len(originals) > 0 || err != nil && plan.Reason(err) == "" {
		return true, err
	}
	here, err := desired.ForStatus(latest)
	if err != nil {
		return false, err
	}
	placed, err := c.planner.Place(ctx, h, here)
	if err != nil {
		return false, err
	}
	var objects []*unstructured.Unstructured
	for _, o := range placed.Objects {
		if o.From.GetNamespace() == "" && o.Ref.Namespace != "" {
			objects = append(objects, o.Desired)
		}
	}
	live, err := c.cluster.Read(ctx, objects, apply.ReadOptions{})
	if plan.Reason(err) != "" { // a user who may not read objects here has none here
		return false, nil
	}
	return slices.ContainsFunc(live, func(u *unstructured.Unstructured) bool { return u != nil && ownership.Owner(u).Name == latest.Name }), err
}
