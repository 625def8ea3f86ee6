package desired

import (
	"cmp"
	"context"
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// reuseRender makes s the current revision if nothing that its chart reads has
// changed, so that random values and times stay as they are.
func (d Deploy) reuseRender(ctx context.Context, s *State, current *release.Release, in render.Input) (bool, error) {
	was := current.Inputs
	if was.Digest == "" || was.Source != d.Source.Digest() {
		return false, nil
	}
	in.Revision, in.Draws = cmp.Or(current.RollbackRevision, current.Revision), new(render.Draws)
	c := &changeCheck{renderer: renderer{source: d.Source, in: in, cache: newLookupCache(in.Lookup)}, current: current, options: d.Options}
	last := d.Checks.last(current)
	queries := slices.Concat(was.Lookups, last.lookups)
	for _, q := range was.OwnLookups {
		queries = append(queries, q.Lookup)
	}
	err := parallel.All(ctx,
		func() error { return c.cache.fetch(ctx, queries) },
		func() (err error) { c.objects, err = history.Objects(current, nil); return err })
	if err != nil {
		return false, err
	}
	record, err := c.unchangedRecord(ctx, d.Checks, last)
	if record == nil || err != nil {
		return false, err
	}
	s.Record, s.Objects = record, c.objects
	if s.Options.CRDs == plan.SkipCRDs || d.crdsAreCurrent(ctx, was) {
		return true, nil
	}
	// A record may lack the CRDs of subcharts; the source has them.
	rendered, err := c.render(ctx, variant{isUpgrade: true, own: always(c.own.present)})
	if err == nil {
		s.CRDs, err = rendered.CRDs()
	}
	return true, err
}

// changeCheck finds out whether the cluster has changed what a revision's source
// renders.
type changeCheck struct {
	renderer
	current *release.Release
	objects []render.Object
	options plan.Options
}

// unchangedRecord returns the current record, or nil if an upgrade is due. It
// renders only where neither the record nor the last check can tell.
func (c *changeCheck) unchangedRecord(ctx context.Context, checks *Checks, last check) (*release.Release, error) {
	was, today := c.current.Inputs, c.in.Capabilities.KubeVersion
	// An older record lists neither its own lookups nor what only an install renders.
	older := was.KubeVersion == ""
	c.own = newOwnObjects(c.current, c.objects)
	c.own.byPrefix = older
	inputs, err := inputsOf(c.current, c.in, c.own, c.cache)
	if err != nil {
		return nil, err
	}
	version, found := inputs.recordedVersion(was, today)
	if !found {
		return nil, nil
	}
	if !older && version == today && !slices.ContainsFunc(was.OwnLookups, func(q release.OwnLookup) bool { return c.ownChanged(q.Lookup) }) {
		return c.current, nil
	}
	if last.digest == "" || last.digest != c.digest(last.lookups) {
		if changed, err := c.rendersDiffer(ctx, version); changed || err != nil {
			return nil, err
		}
		last = check{installOnly: was.InstallOnly}
		if older {
			if last.installOnly, err = c.replayInstall(ctx); err != nil {
				return nil, err
			}
		}
		last.lookups = c.cache.asked()
		last.digest = c.digest(last.lookups)
		checks.add(c.current, last)
	}
	record := history.Copy(c.current)
	record.Inputs.InstallOnly = last.installOnly
	return record, nil
}

// ownChanged reports whether the release's objects that a lookup finds are neither
// as the revision's render saw them, nor as the revision wrote them.
func (c *changeCheck) ownChanged(q release.Lookup) bool {
	_, matches := c.own.split(q, c.cache.answer(q))
	live := liveObjects(matches)
	if len(live) == 0 {
		return false
	}
	was := c.current.Inputs
	if digest := digestObjects(live); digest != "" && slices.Contains(was.OwnLookups, release.OwnLookup{Lookup: q, Digest: digest}) {
		return false
	}
	return was.ReadsUIDs || slices.ContainsFunc(matches, func(m match) bool { return !c.own.isAsWritten(q, m) })
}

// rendersDiffer renders once as the revision left the cluster and once as it is
// now, and reports a difference that the revision does not have yet.
func (c *changeCheck) rendersDiffer(ctx context.Context, version string) (bool, error) {
	// A lookup whose answer is as it was gets that answer in both renders.
	then := func(otherwise form) view {
		return func(q release.Lookup) form {
			if c.ownChanged(q) {
				return otherwise
			}
			return c.own.present
		}
	}
	before, v, err := c.try(ctx,
		variant{version, true, then(c.own.written)}, variant{version, true, then(absent)},
		variant{version, false, then(c.own.written)}, variant{version, false, nil})
	if before == nil {
		return true, err
	}
	after, err := c.render(ctx, variant{isUpgrade: v.isUpgrade, own: always(c.own.present)})
	if err != nil || sameOutput(before, after) {
		return false, err
	}
	ns := c.current.Namespace
	hooks := func(all []release.Hook) trees { return hookTrees(ns, all, runsOnUpgrade(c.options)) }
	return lacksChange(treesOf(ns, c.objects), treesOf(ns, before.Objects), treesOf(ns, after.Objects)) ||
		lacksChange(hooks(c.current.Hooks), hooks(recordedHooks(before)), hooks(recordedHooks(after))), nil
}

// replayInstall works out what only an install renders, if the revision was one.
func (c *changeCheck) replayInstall(ctx context.Context) ([]release.InstallOnly, error) {
	if c.in.Revision > 1 && c.current.Description != "Install complete" {
		return nil, nil
	}
	installed, _, err := c.try(ctx, variant{})
	if installed == nil {
		return nil, err
	}
	replay := c.renderer
	replay.in.IsUpgrade = false
	replay.own = newOwnObjects(&release.Release{Key: c.current.Key, Hooks: recordedHooks(installed)}, installed.Objects)
	next, err := replay.previewUpgrade(ctx, installed)
	return next.installOnly, err
}
