package desired

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// unknownSource stands in a record of ours for a source that has no digest.
const unknownSource = "none"

// reuseRender makes s the current revision if that was rendered from the same
// inputs, so that random values and times stay as they are.
func (d Deploy) reuseRender(ctx context.Context, s *State, current *release.Release, in render.Input) (bool, error) {
	was := current.Inputs
	if was.Digest == "" || was.Source != d.Source.Digest() {
		return false, nil
	}
	lookups := &lookupLog{source: in.Lookup, key: current.Key}
	var objects []render.Object
	err := parallel.Each(ctx, len(was.Lookups)+1, len(was.Lookups)+1, func(i int) (err error) {
		if i == len(was.Lookups) {
			objects, err = history.Objects(current, nil)
			return err
		}
		q := was.Lookups[i]
		_, err = lookups.Lookup(ctx, q.APIVersion, q.Kind, q.Namespace, q.Name)
		return err
	})
	if err != nil {
		return false, err
	}
	now, err := lookups.inputs(was.Source, in, current.Values, was.APIs, was.CRDs, nil)
	if err != nil || now.Digest != was.Digest {
		return false, err
	}
	s.Record, s.Objects = current, objects
	if s.Options.CRDs == plan.SkipCRDs || d.crdsAreCurrent(ctx, was) {
		return true, nil
	}
	// A record does not hold the CRDs of subcharts; only the source does.
	rendered, err := d.Source.Render(ctx, in)
	if err == nil {
		s.CRDs, err = rendered.CRDs()
	}
	return true, err
}

// inputs digests all that a render depended on, but for the release's own objects.
func (l *lookupLog) inputs(source string, in render.Input, values map[string]any, asked, crds []string, own []render.Object) (release.Inputs, error) {
	out := release.Inputs{Source: cmp.Or(source, unknownSource), APIs: asked, CRDs: crds}
	if source == "" {
		return out, nil
	}
	ours := map[release.Lookup]bool{}
	for _, o := range own {
		ours[release.Lookup{Kind: o.GetKind(), Namespace: cmp.Or(o.GetNamespace(), in.Namespace), Name: o.GetName()}] = true
	}
	out.Lookups = slices.SortedFunc(maps.Keys(l.found), func(a, b release.Lookup) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	out.Lookups = slices.DeleteFunc(out.Lookups, func(q release.Lookup) bool {
		return q.Name != "" && ours[release.Lookup{Kind: q.Kind, Namespace: cmp.Or(q.Namespace, in.Namespace), Name: q.Name}]
	})
	valuesText, err := json.Marshal(values)
	if err != nil {
		return out, fmt.Errorf("values: %w", err)
	}
	if len(values) == 0 {
		valuesText = nil
	}
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %v %q", source, valuesText, in.Capabilities.KubeVersion, in.OwnCRDs, answers(in.Capabilities.APIVersions, asked, crds))
	for _, q := range out.Lookups {
		fmt.Fprintf(sum, "%q %q", q, l.found[q])
	}
	out.Digest = fmt.Sprintf("sha256:%x", sum.Sum(nil))
	return out, nil
}

// answers returns the served APIs that the templates asked about. Others may
// come and go, and the groups of the chart's own CRDs come with the release.
func answers(served, asked, crds []string) []string {
	all := slices.Contains(asked, "*")
	var found []string
	for _, api := range served {
		group, _, _ := strings.Cut(api, "/")
		if (all || slices.Contains(asked, api)) && !slices.ContainsFunc(crds, func(kind string) bool { return schema.ParseGroupKind(kind).Group == group }) {
			found = append(found, api)
		}
	}
	slices.Sort(found)
	return found
}
