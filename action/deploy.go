package action

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// Deploy installs the release, or upgrades it if it exists. Called again with
// the same input it writes nothing, even for a chart that draws random values
// or reads the clock, so it suits a reconcile loop.
func (c *Client) Deploy(ctx context.Context, key release.Key, source render.Source, opts DeployOptions) (*Result, error) {
	return c.perform(ctx, c.deployment("", key, source, opts))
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
	if err := cmp.Or(c.readyFor(ctx, key), checkSource(source)); err != nil {
		return nil, err
	}
	h, err := c.readHistory(ctx, key)
	if err != nil {
		return nil, err
	}
	in, err := c.renderInput(ctx, h, opts)
	if err != nil {
		return nil, err
	}
	return source.Render(ctx, in)
}

func checkSource(source render.Source) error {
	if source == nil {
		return fmt.Errorf("%w: the source is nil", ErrInvalidOptions)
	}
	return nil
}

// deployment requests an install or an upgrade; only, if set, rules out the other.
func (c *Client) deployment(only Operation, key release.Key, source render.Source, opts DeployOptions) request {
	opts.AlwaysRender = opts.AlwaysRender || opts.ForceRevision || only != ""
	return request{key: key, op: cmp.Or(only, OpUpgrade), run: opts.Run, onEvent: opts.OnEvent, invalid: checkSource(source),
		aim: func(ctx context.Context, h *history) (*goal, error) {
			last := h.last()
			switch {
			case only == OpUpgrade && (last.Revision == 0 || last.Status == release.Uninstalled):
				return nil, notFound(key)
			case only == OpInstall && last.Revision > 0 && (!opts.Replace || last.Status == release.Deployed):
				return nil, fmt.Errorf("cannot install %s: %w (revision %d is %s)", key, ErrExists, last.Revision, last.Status)
			}
			return c.aimAtSource(ctx, h, source, opts)
		}}
}

func (c *Client) aimAtSource(ctx context.Context, h *history, source render.Source, opts DeployOptions) (*goal, error) {
	g := &goal{op: OpInstall, apply: opts.Apply, run: opts.Run, crdPolicy: opts.CRDs, createNamespace: opts.CreateNamespace}
	if h.installed() {
		g.op = OpUpgrade
	}
	g.apply.Method = cmp.Or(opts.Apply.Method, h.method())
	in, err := c.renderInput(ctx, h, opts)
	if err != nil {
		return nil, err
	}
	next := &release.Release{Key: h.key, Revision: in.Revision, Values: in.Values.Map(), Method: methodName(g.apply.Method)}
	if next.Labels, err = recordLabels(h, opts.Labels); err != nil {
		return nil, err
	}
	current := h.current()
	if current != nil && !opts.AlwaysRender && sameSettings(current, next) {
		held, err := c.holdStill(ctx, g, current, source, in)
		if held || err != nil {
			return g, err
		}
	}

	lookups := &lookupLog{source: in.Lookup, key: h.key}
	in.Lookup = lookups
	if g.rendered, err = source.Render(ctx, in); err != nil {
		return nil, err
	}
	g.objects, g.warnings = g.rendered.Objects, g.rendered.Warnings
	next.Chart, next.Manifest, next.Notes = release.ChartOf(g.rendered.Chart), g.rendered.Manifest, g.rendered.Notes
	own := slices.Clone(g.objects)
	for _, hook := range g.rendered.Hooks {
		next.Hooks, own = append(next.Hooks, storedHook(hook)), append(own, hook.Object)
	}
	kinds, err := c.aimAtCRDs(ctx, g, current, source.Digest())
	if err != nil {
		return nil, err
	}
	if next.Inputs, err = lookups.inputs(source.Digest(), in, next.Values, g.rendered.APIsAsked, kinds, own); err != nil {
		return nil, err
	}
	if base := h.base(); base != nil && g.op == OpUpgrade {
		next.FirstDeployed = base.FirstDeployed
		g.dropped = droppedPaths("", base.Values, next.Values)
	}
	if current != nil && !opts.ForceRevision && sameRevision(current, next, g.objects) {
		g.record = current
		return g, nil
	}
	g.record, g.newRevision = next, true
	return g, nil
}

// method returns the release's apply method, or the one for a new release.
func (h *history) method() apply.Method {
	if r := h.latest(); r != nil && r.Status != release.Uninstalled {
		return methodOf(r)
	}
	return apply.ServerSide
}

func (c *Client) renderInput(ctx context.Context, h *history, opts DeployOptions) (render.Input, error) {
	apis, err := c.cluster.Discover(ctx)
	if err != nil {
		return render.Input{}, err
	}
	in := render.Input{
		Name:         h.key.Name,
		Namespace:    h.key.Namespace,
		Revision:     h.last().Revision + 1,
		IsUpgrade:    h.installed(),
		Values:       opts.Values,
		Capabilities: render.Capabilities{KubeVersion: apis.KubeVersion, APIVersions: apis.Versions},
		OwnCRDs:      opts.CRDs != SkipCRDs,
		Lookup:       opts.Lookup,
	}
	if in.Lookup == nil {
		in.Lookup = clusterLookup{c.cluster}
	}
	if base := h.base(); opts.ReuseValues && base != nil && base.Status != release.Uninstalled {
		old, err := values.From(base.Values)
		if err != nil {
			return in, fmt.Errorf("values of revision %d: %w", base.Revision, err)
		}
		in.Values = values.Merge(old, opts.Values)
	}
	return in, nil
}

func recordLabels(h *history, given map[string]string) (map[string]string, error) {
	labels := map[string]string{}
	if base := h.base(); base != nil && h.installed() {
		maps.Copy(labels, base.Labels)
	}
	maps.Copy(labels, given)
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "null" })
	if err := storage.ValidateLabels(labels); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidOptions, err)
	}
	return labels, nil
}

// droppedPaths lists the keys that before has and after has not.
func droppedPaths(prefix string, before, after map[string]any) []string {
	var paths []string
	for _, key := range slices.Sorted(maps.Keys(before)) {
		value, kept := after[key]
		old, isMap := before[key].(map[string]any)
		if now, stillMap := value.(map[string]any); isMap && len(old) > 0 && (stillMap || !kept) {
			paths = append(paths, droppedPaths(prefix+key+".", old, now)...)
		} else if !kept {
			paths = append(paths, prefix+key)
		}
	}
	return paths
}
