package desired

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// recordedCRDs is what a revision records of its chart's crds/.
type recordedCRDs struct {
	Kinds       []string
	NotUpgraded bool
}

// addCRDs adds the chart's crds/ to s. CRDs are large, so those that came with
// the current revision are only checked for being served.
func (d Deploy) addCRDs(ctx context.Context, s *State, current *release.Release) (recordedCRDs, error) {
	if s.Options.CRDs == plan.SkipCRDs {
		return recordedCRDs{}, nil
	}
	if current != nil && current.Inputs.Source == d.Source.Digest() && len(current.Inputs.CRDs) > 0 &&
		current.Manifest == s.Rendered.Manifest && d.crdsAreCurrent(ctx, current.Inputs) {
		return recordedCRDs{current.Inputs.CRDs, current.Inputs.CRDsNotUpgraded}, nil
	}
	var err error
	s.CRDs, err = s.Rendered.CRDs()
	defined := definedKinds(s.CRDs)
	return recordedCRDs{defined, len(defined) > 0 && s.Options.CRDs == plan.CreateCRDs}, err
}

// crdsAreCurrent reports whether the CRDs that a revision recorded need no further look.
func (d Deploy) crdsAreCurrent(ctx context.Context, was release.Inputs) bool {
	if d.Options.CRDs != plan.CreateCRDs && len(was.CRDs) > 0 && (was.CRDsNotUpgraded || d.Options.Always || d.Options.CRDs == plan.ForceCRDs) {
		return false
	}
	return !slices.ContainsFunc(was.CRDs, func(kind string) bool {
		_, err := d.Cluster.Resolve(ctx, schema.ParseGroupKind(kind).WithVersion(""))
		return err != nil
	})
}

// definedKinds returns "Kind.group" for each CRD among the objects.
func definedKinds(objects []render.Object) []string {
	var defined []string
	for _, o := range objects {
		if kind := kinds.DefinedBy(o.Object); !kind.Empty() {
			defined = append(defined, kind.String())
		}
	}
	return defined
}

// SharedKinds returns "Kind.group" for each CRD in the chart's crds/, whether or
// not those are applied.
func (s *State) SharedKinds() []string {
	if s.Rendered == nil {
		return slices.Concat(s.Record.Inputs.CRDs, s.SkippedKinds)
	}
	crds, _ := s.Rendered.CRDs() // if they are skipped, they need not parse
	return definedKinds(crds)
}
