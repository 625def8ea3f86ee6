package action

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/sensitive"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// CompareRevisions returns how the objects and hooks of one revision differ from
// those of another, as a plan that can be reported but not executed. A revision of
// 0 is the newest. It reads only the two records.
func (c *Client) CompareRevisions(ctx context.Context, key release.Key, from, to int) (*Plan, error) {
	var sides [2]compared
	for i, revision := range []int{from, to} {
		record, err := c.Get(ctx, key, revision)
		if err != nil {
			return nil, err
		}
		sides[i].record = record
		if sides[i].objects, err = history.Objects(record, nil); err != nil {
			return nil, err
		}
	}
	p := compare(ctx, sides[0], sides[1], false)
	p.Revision, p.From = sides[1].record.Revision, fmt.Sprintf("%s, revision %d", p.From, sides[0].record.Revision)
	return p, nil
}

// Version is a source with its values.
type Version struct {
	Source render.Source
	Values values.Values
}

// CompareOptions configure [CompareSources].
type CompareOptions struct {
	// Input is used to render both sources. Its Values are not used.
	Input render.Input
	// Explain is as in [DeployOptions].
	Explain bool
}

// CompareSources is [Client.CompareRevisions] for two sources, and needs no
// cluster. It compares crds/ too. Both get the same random values and time.
func CompareSources(ctx context.Context, from, to Version, opts CompareOptions) (*Plan, error) {
	if ctx == nil || from.Source == nil || to.Source == nil {
		return nil, fmt.Errorf("%w: the context or a source is nil", ErrInvalidOptions)
	}
	if opts.Input.Draws == nil {
		opts.Input.Draws = new(render.Draws)
	}
	var sides [2]compared
	for i, version := range []Version{from, to} {
		in := opts.Input
		in.Values = version.Values
		record, rendered, err := desired.Render(ctx, version.Source, in)
		if err != nil {
			return nil, err
		}
		crds, err := rendered.CRDs()
		if err != nil {
			return nil, err
		}
		sides[i] = compared{record, rendered, slices.Concat(crds, rendered.Objects), crds}
	}
	return compare(ctx, sides[0], sides[1], opts.Explain), ctx.Err()
}

// compared is one side of a comparison.
type compared struct {
	record   *release.Release
	rendered *render.Result // nil for a stored revision
	objects  []render.Object
	crds     []render.Object
}

func compare(ctx context.Context, from, to compared, explain bool) *Plan {
	p := &Plan{Operation: OpCompare, Key: to.record.Key, Chart: chartName(to.record), From: chartName(from.record)}
	sources := sensitive.Sources{Records: []*release.Release{from.record, to.record}}
	var why *explainer
	if to.rendered != nil {
		sources.Defaults = to.rendered.Chart.Values
	}
	if explain {
		why = newExplainer(from.record, to.record, to.rendered, func() *render.Result { return from.rendered })
	}
	old := map[apply.Ref]render.Object{}
	for _, o := range from.objects {
		old[identityOf(o, p.Key.Namespace)] = o
	}
	var changes []Change
	for _, o := range to.objects {
		id := identityOf(o, p.Key.Namespace)
		if change := difference(apply.RefOf(o.Unstructured), old[id], o); change.Action == apply.Unchanged {
			p.Unchanged++
		} else {
			change.Causes = why.causes(ctx, &change, o, nil)
			changes = append(changes, change)
		}
		delete(old, id)
	}
	for _, o := range slices.Concat(from.objects, to.objects) {
		sources.Objects = append(sources.Objects, o.Unstructured)
		ref := apply.RefOf(o.Unstructured)
		switch _, dropped := old[identityOf(o, p.Key.Namespace)]; {
		case !dropped:
		case ownership.AsksToBeKept(o.Unstructured):
			p.Left = append(p.Left, Leftover{ref, "its resource policy is keep"})
		case slices.Contains(from.crds, o):
			p.Left = append(p.Left, Leftover{ref, "it is a CRD from the chart's crds/ directory"})
		default:
			changes = append(changes, difference(ref, o, render.Object{}))
		}
	}
	p.secrets = sync.OnceValue(sources.Set)
	p.setChanges(changes, compareHooks(hookObjects(from.record), hookObjects(to.record), p.Key.Namespace))
	return p
}

// compareHooks returns those that come, change or go.
func compareHooks(before, after []render.Object, namespace string) (hooks []Hook) {
	add := func(o, from, to render.Object) {
		if change := difference(apply.RefOf(o.Unstructured), from, to); change.Action != apply.Unchanged {
			hooks = append(hooks, Hook{Event: ownership.Annotation(o.Unstructured, "helm.sh/hook"), Object: change.Object, Source: o.Source, Change: &change})
		}
	}
	matched := map[*unstructured.Unstructured]bool{}
	for i, earlier := range earlierHooks(before, after, namespace) {
		matched[earlier.Unstructured] = true
		add(after[i], earlier, after[i])
	}
	for _, o := range before {
		if !matched[o.Unstructured] {
			add(o, o, render.Object{})
		}
	}
	return hooks
}

// identityOf names an object as a manifest has it, where it may lack its namespace.
func identityOf(o render.Object, namespace string) apply.Ref {
	ref := apply.RefOf(o.Unstructured)
	ref.Namespace = cmp.Or(ref.Namespace, namespace)
	return ref
}

// difference compares two written forms of an object, of which one may be zero.
func difference(ref apply.Ref, before, after render.Object) Change {
	c := apply.Change{Object: ref, Action: apply.Update, Live: before.Unstructured, Result: after.Unstructured}
	switch {
	case c.Live == nil:
		c.Action = apply.Create
	case c.Result == nil:
		c.Action = apply.Delete
	default:
		if c.Fields = merge.DiffByContent(c.Live.Object, c.Result.Object, merge.Options{}); len(c.Fields) == 0 {
			c.Action = apply.Unchanged
		}
		c.Restarts = ref.Group == "apps" && nested.Text(c.Result.Object, "spec", "updateStrategy", "type") != "OnDelete" &&
			slices.ContainsFunc(c.Fields, func(f merge.Change) bool { return strings.HasPrefix(f.Path.String(), "spec.template.") })
	}
	change := Assess(c)
	change.Source = cmp.Or(after.Source, before.Source)
	return change
}

func chartName(r *release.Release) string {
	return r.Chart.Metadata.Name + "-" + r.Chart.Metadata.Version
}
