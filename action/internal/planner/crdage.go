package planner

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/crd"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/render"
)

// chartAnnotation holds the name and version of the chart that last wrote a CRD
// of crds/, as "web 1.2.0".
const chartAnnotation = "fairlead/chart"

func (sc *scope) withChartAnnotation(definition *unstructured.Unstructured) *unstructured.Unstructured {
	chart := sc.desired.Record.Chart.Metadata
	annotated := ownership.Editable(definition)
	annotations := annotated.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[chartAnnotation] = chart.Name + " " + chart.Version
	annotated.SetAnnotations(annotations)
	return annotated
}

// crdAges tells whether a chart's CRD is newer or older than the live one. Each
// comparison is positive for newer, negative for older and zero if it cannot tell.
type crdAges struct {
	name, version string // of the chart
	// step compares the chart with that of the release's deployed revision, and
	// shipped returns the CRDs of that one.
	step    int
	shipped func() []render.Object
}

func (sc *scope) newCRDAges() crdAges {
	chart := sc.desired.Record.Chart.Metadata
	a := crdAges{name: chart.Name, version: chart.Version, shipped: func() []render.Object { return nil }}
	if base := sc.history.Deployed(); base != nil && base.Chart.Metadata.Name == chart.Name {
		a.step = crd.CompareVersions(chart.Version, base.Chart.Metadata.Version)
		a.shipped = sync.OnceValue(func() []render.Object { return desired.StoredCRDs(base) })
	}
	return a
}

// compareShared weighs the evidence on a CRD of crds/, the strongest first.
func (a crdAges) compareShared(o *plan.Object) int {
	live, wanted := o.Live.Object, o.Desired.Object
	if order := cmp.Or(crd.CompareStated(live, wanted), a.compareWithAnnotation(live), min(a.step, 0)); order != 0 {
		return order
	}
	var before map[string]any
	if i := slices.IndexFunc(a.shipped(), func(old render.Object) bool { return old.GetName() == o.Ref.Name }); i >= 0 {
		before = a.shipped()[i].Object
	}
	untouched := before != nil && crd.SameSpec(live, before)
	if untouched && a.step > 0 {
		return 1
	}
	if order := crd.CompareContent(live, wanted); order != 0 {
		return order
	}
	// Helm leaves a CRD as it first installed it, so a later chart's is newer.
	leftByHelm := a.step > 0 && slices.Contains(managersOf(live, "spec", "versions"), apply.DefaultFieldManager) &&
		(before == nil || !crd.SameSpec(before, wanted))
	if untouched || leftByHelm {
		return 1
	}
	return 0
}

func (a crdAges) compareWithAnnotation(live map[string]any) int {
	name, version, _ := strings.Cut(nested.Text(live, "metadata", "annotations", chartAnnotation), " ")
	if name != a.name {
		return 0
	}
	order, writers := crd.CompareVersions(a.version, version), managersOf(live, "spec", "versions")
	stillThatCharts := slices.ContainsFunc(managersOf(live, "metadata", "annotations", chartAnnotation), func(m string) bool { return slices.Contains(writers, m) })
	if order > 0 && !stillThatCharts {
		return 0
	}
	return order
}

// compareTemplated goes by the two CRDs alone, so that a rollback, a repair and
// the next deployment all come to the same answer.
func compareTemplated(o *plan.Object) int {
	return cmp.Or(crd.CompareStated(o.Live.Object, o.Desired.Object), crd.CompareContent(o.Live.Object, o.Desired.Object))
}

func managersOf(live map[string]any, field ...string) (managers []string) {
	owners, _ := merge.ReadOwnership(live) // with none known, nothing is concluded
	for _, owner := range owners.Owners(merge.FieldPath(field...)) {
		managers = append(managers, owner.Manager)
	}
	return managers
}
