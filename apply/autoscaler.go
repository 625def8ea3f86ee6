package apply

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// isAutoscaler tells an autoscaler's writes from a person's. Both go through the
// scale subresource, so it takes the manager's name: that of the program that
// runs the HorizontalPodAutoscaler controller, or of another autoscaler.
func isAutoscaler(owner merge.Owner) bool {
	return owner.Subresource == "scale" &&
		containsAny(owner.Manager, "controller-manager", "autoscal", "keda", "vpa-recommender", "k3s", "kubelite", "hyperkube", "microshift")
}

// autoscaled lists the replica count if it is an autoscaler's. That ends when
// the autoscaler is removed, or the manifest has a new count and no autoscaler
// is left to set another.
func (p *planner) autoscaled(ctx context.Context) []merge.Path {
	scaled := slices.ContainsFunc(nested.Maps(p.live.Object, "metadata", "managedFields"), func(entry map[string]any) bool {
		return entry["subresource"] == "scale"
	})
	if !scaled || p.request.AutoscalerRemoved {
		return nil
	}
	owners, _ := merge.ReadOwnership(p.live.Object)
	return slices.DeleteFunc(owners.Fields(isAutoscaler), func(path merge.Path) bool {
		count, named := path.Get(p.desired)
		if !named || len(p.previous) == 0 {
			return !named
		}
		before, _ := path.Get(p.previous[0])
		return !sameValue(before, count) && !p.mayHaveAutoscaler(ctx)
	})
}

func (p *planner) mayHaveAutoscaler(ctx context.Context) bool {
	kind := schema.GroupVersionKind{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"}
	all, err := p.List(ctx, kind, p.ref.Namespace, "")
	return err != nil || slices.ContainsFunc(all, func(autoscaler *unstructured.Unstructured) bool {
		return kinds.Scales(autoscaler.Object, p.ref.Kind, p.ref.Namespace, p.ref.Name)
	})
}
