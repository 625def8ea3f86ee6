package action

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Deploy installs the release, or upgrades it if it exists. Called again with the
// same input it writes nothing, even for a chart that generates random values or
// reads the clock, so it suits a reconcile loop.
func (c *Client) Deploy(ctx context.Context, key release.Key, source render.Source, opts DeployOptions) (*Result, error) {
	r := c.deployment("", key, source, opts)
	r.unchanged = func(ctx context.Context) *Plan {
		return c.unchangedPlan(ctx, key, c.deploy(source, opts), r.options.Waits() && !opts.WaitOnlyIfNewRevision)
	}
	r.limit = c.newFailureLimit(opts)
	return c.perform(ctx, r)
}

// Install is [Client.Deploy] for a new release only: a name in use gives [ErrExists].
func (c *Client) Install(ctx context.Context, key release.Key, source render.Source, opts DeployOptions) (*Result, error) {
	return c.perform(ctx, c.deployment(OpInstall, key, source, opts))
}

// Upgrade is [Client.Deploy] for an existing release only, else it gives
// [ErrNotFound]. Like Helm, it always renders; if that yields what is deployed,
// it runs no hook and adds no revision.
func (c *Client) Upgrade(ctx context.Context, key release.Key, source render.Source, opts DeployOptions) (*Result, error) {
	return c.perform(ctx, c.deployment(OpUpgrade, key, source, opts))
}

// PlanDeploy returns what [Client.Deploy] would do, and writes nothing.
func (c *Client) PlanDeploy(ctx context.Context, key release.Key, source render.Source, opts DeployOptions) (*Plan, error) {
	return c.preview(ctx, c.deployment("", key, source, opts))
}

// PlanDeployAfter is [Client.PlanDeploy] as if the earlier plans, of other
// releases, had been executed: their Namespaces are assumed to exist, their CRDs
// are in the capabilities, and a refusal that their changes may resolve is
// deferred. Execute the result only after them. Package stack builds on it.
func (c *Client) PlanDeployAfter(ctx context.Context, key release.Key, source render.Source, opts DeployOptions, earlier []*Plan) (*Plan, error) {
	changes := desired.Earlier{}
	for _, p := range earlier {
		if p == nil || p.revealed == nil {
			return nil, fmt.Errorf("%w: an earlier plan was not made by a Client or by ReadPlan", ErrInvalidOptions)
		}
		for _, change := range p.revealed() {
			changes = append(changes, &change.Change)
		}
	}
	return c.preview(ctx, c.deploymentAfter(changes, "", key, source, opts))
}

// Lookup returns the default implementation of the lookup template function, so
// that a [DeployOptions.Lookup] can wrap it.
func (c *Client) Lookup() render.Lookup {
	if c == nil {
		return desired.ClusterLookup((*apply.Client)(nil))
	}
	return desired.ClusterLookup(c.cluster)
}

// PlanInstall returns what [Client.Install] would do, and writes nothing.
func (c *Client) PlanInstall(ctx context.Context, key release.Key, source render.Source, opts DeployOptions) (*Plan, error) {
	return c.preview(ctx, c.deployment(OpInstall, key, source, opts))
}

// PlanUpgrade returns what [Client.Upgrade] would do, and writes nothing.
func (c *Client) PlanUpgrade(ctx context.Context, key release.Key, source render.Source, opts DeployOptions) (*Plan, error) {
	return c.preview(ctx, c.deployment(OpUpgrade, key, source, opts))
}

// Template renders the source as [Client.Deploy] would now: with the cluster's
// capabilities and objects, and the release's next revision. To render with no
// cluster, call the source's own Render method.
func (c *Client) Template(ctx context.Context, key release.Key, source render.Source, opts DeployOptions) (*render.Result, error) {
	h, err := c.load(ctx, c.deployment("", key, source, opts))
	if err != nil {
		return nil, err
	}
	if source, err = resolveSource(ctx, source, h); err != nil {
		return nil, err
	}
	in, err := c.deploy(source, opts).Input(ctx, h)
	if err != nil {
		return nil, err
	}
	return source.Render(ctx, in)
}

func (c *Client) deploy(source render.Source, opts DeployOptions) desired.Deploy {
	options := planOptions(opts.Apply, opts.Run)
	options.CRDs, options.CreateNamespace, options.Explain = string(opts.CRDs), opts.CreateNamespace, opts.Explain
	d := desired.Deploy{Source: source, Values: opts.Values, ReuseValues: opts.ReuseValues, Lookup: opts.Lookup,
		AlwaysRender: opts.AlwaysRender || opts.ForceRevision, ForceRevision: opts.ForceRevision, Sensitive: opts.Sensitive, Options: options,
		Labels: opts.Labels, Annotations: opts.Annotations, Owners: opts.OwnerReferences}
	if c != nil {
		d.Cluster, d.Checks = c.cluster, c.checks
	}
	return d
}

// deployment requests an install or an upgrade; only, if set, rules out the other.
func (c *Client) deployment(only Operation, key release.Key, source render.Source, opts DeployOptions) request {
	return c.deploymentAfter(nil, only, key, source, opts)
}

func (c *Client) deploymentAfter(earlier desired.Earlier, only Operation, key release.Key, source render.Source, opts DeployOptions) request {
	opts.AlwaysRender = opts.AlwaysRender || only != ""
	deploy := c.deploy(source, opts)
	deploy.Earlier = earlier
	r := request{key: key, op: cmp.Or(only, OpUpgrade), options: deploy.Options, approve: opts.Approve, onEvent: opts.OnEvent}
	if r.invalid = opts.checkFor(only); source == nil {
		r.invalid = fmt.Errorf("%w: the source is nil", ErrInvalidOptions)
	}
	r.desire = func(ctx context.Context, h *history.History) (*desired.State, error) {
		switch last := h.Last(); {
		case only == OpUpgrade && (last.Revision == 0 || last.Status == release.Uninstalled):
			return nil, desired.NotFound(key)
		case only == OpInstall && last.Revision > 0 && (!opts.Replace || last.Status == release.Deployed):
			return nil, fmt.Errorf("cannot install %s: %w (revision %d is %s)", key, ErrExists, last.Revision, last.Status)
		}
		deploy := deploy
		var err error
		if deploy.Source, err = resolveSource(ctx, source, h); err != nil {
			return nil, err
		}
		state, err := deploy.State(ctx, h)
		if err == nil && opts.WaitOnlyIfNewRevision && !state.NewRevision {
			state.Options = state.Options.WithoutWaiting()
		}
		return state, err
	}
	return r
}
