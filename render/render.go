// Package render turns a chart, or another [Source], into Kubernetes objects.
//
// Charts render as under Helm 4. A [Result] can also tell which template line and
// which value produced any field, and every [Error] gives the same details for a
// failure. Nothing here talks to a cluster: [Input] supplies the capabilities and
// lookups.
package render

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/chart/values"
)

// Source is something that a release can be made from.
type Source interface {
	// Render may be called any number of times, concurrently.
	Render(ctx context.Context, in Input) (*Result, error)
	// Digest identifies the source: equal digests and equal inputs give equivalent
	// results. It is empty when that cannot be guaranteed.
	Digest() string
}

// Input describes the release, values and cluster to render a source for.
type Input struct {
	// Name and Namespace are the release's. The defaults are "release-name"
	// and "default".
	Name, Namespace string
	// Revision defaults to 1.
	Revision  int
	IsUpgrade bool
	Values    values.Values
	// Capabilities describe the cluster. An empty field takes its value from
	// [DefaultCapabilities].
	Capabilities Capabilities
	// OwnCRDs adds the kinds that the chart's crds/ define to the capabilities,
	// as they will be there by the time its objects are applied.
	OwnCRDs bool
	// Lookup serves the template function of that name. Without one, it finds
	// nothing.
	Lookup Lookup
	// Namespaced tells [OwnedBy] whether the cluster has a kind, and with which scope.
	// Without it, only built-in kinds and those of the source's own CRDs are known.
	Namespaced func(ctx context.Context, kind schema.GroupKind) (namespaced, known bool, err error)
	// Sensitive are paths of values, as --set takes them. Errors and explanations
	// mask what is at or below them.
	Sensitive []string
	// Draws, if set, repeats the random values and times of other renders.
	Draws *Draws
}

func (in Input) withDefaults() Input {
	in.Name = cmp.Or(in.Name, "release-name")
	in.Namespace = cmp.Or(in.Namespace, "default")
	in.Revision = cmp.Or(in.Revision, 1)
	return in
}

// Lookup reads objects for templates.
type Lookup interface {
	// Lookup returns the named object or, if name is empty, a list with the
	// objects under "items". A nil map means that there is none. The result is
	// copied before templates see it.
	Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error)
}

// Limits bound what templates may do, so that no chart can exhaust the program
// that renders it. A zero field means its default. Exceeding one gives an
// [*Error] that wraps a [*LimitError].
type Limits struct {
	// Depth is how deep include, template and tpl may nest: 2,000.
	Depth int
	// Size is the most bytes in the whole output, or in any one string: 64 MiB.
	Size int
	// Items is the most elements in a list or map, in a tree that is printed,
	// copied or parsed, and in one rendered document: 1,048,576.
	Items int
	// Memory is about the most bytes that templates may hold at once, and that
	// their parsed output may take: 256 MiB.
	Memory int
	// Steps bounds the work: 20,000,000. A call or a loop iteration is one step; large
	// strings and slow functions count as more.
	Steps int
}
