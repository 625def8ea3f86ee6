package action

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/merge"
)

// Origin says where a field that is not in the manifest came from.
type Origin string

const (
	// OriginDefault is a default that the API server filled in.
	OriginDefault Origin = "default"
	// OriginAdmission is a field that no client wrote, and that is not a known
	// default: it was added by a webhook, a policy or an admission plugin.
	OriginAdmission Origin = "admission"
	// OriginManager is a field that a controller or person wrote; see [Addition.By].
	OriginManager Origin = "manager"
	// OriginStatus is the object's status.
	OriginStatus Origin = "status"
)

// Addition is a field of a live object that the manifest does not name, or a field of
// a pod that is not in its workload's template.
type Addition struct {
	Object apply.Ref     `json:"object"`
	Path   merge.Path    `json:"path"`
	Value  any           `json:"value"`
	Origin Origin        `json:"origin"`
	By     []merge.Owner `json:"by,omitempty"`
}

// additions lists them for every object, and for one pod of each workload.
func (c *Client) additions(ctx context.Context, objects []*plan.Object, showSecrets bool) ([]Addition, error) {
	found := make([][]Addition, len(objects))
	err := parallel.Each(ctx, len(objects), c.planner.Workers, func(i int) (err error) {
		s := objects[i]
		if s.Live == nil || s.Role != plan.Wanted {
			return nil
		}
		live := s.Live
		if !showSecrets {
			live = (&apply.Change{Object: s.Ref, Live: live}).Masked().Live
		}
		if found[i], err = additionsOf(live, s.Desired, c.manager); err != nil {
			return err
		}
		if status, _ := live.Object["status"].(map[string]any); len(status) > 0 {
			found[i] = append(found[i], Addition{Object: s.Ref, Path: merge.FieldPath("status"), Value: status, Origin: OriginStatus})
		}
		ofPod, err := c.podAdditions(ctx, s.Live)
		found[i] = append(found[i], ofPod...)
		return err
	})
	return slices.Concat(found...), err
}

func (c *Client) podAdditions(ctx context.Context, workload *unstructured.Unstructured) ([]Addition, error) {
	value, _, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", "template")
	template, _ := value.(map[string]any)
	if len(nested.Maps(template, "spec", "containers")) == 0 {
		return nil, nil
	}
	pods, _ := c.cluster.Pods(ctx, workload) // without the permission to list pods, the list is shorter
	if len(pods) == 0 {
		return nil, nil
	}
	newest := slices.MaxFunc(pods, func(a, b *unstructured.Unstructured) int {
		return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	})
	wanted := ownership.Editable(&unstructured.Unstructured{Object: template})
	wanted.SetGroupVersionKind(newest.GroupVersionKind())
	wanted.SetNamespace(newest.GetNamespace())
	wanted.SetName(newest.GetName())
	return additionsOf(newest, wanted, "")
}

// additionsOf labels what live has beyond desired. Our own manager owns the
// defaults that were filled into its client-side writes.
func additionsOf(live, desired *unstructured.Unstructured, manager string) ([]Addition, error) {
	fields, err := merge.Additions(live.Object, desired.Object, merge.Options{})
	out := make([]Addition, len(fields))
	for i, f := range fields {
		a := Addition{Object: apply.RefOf(live), Path: f.Path, Value: f.Value, Origin: OriginAdmission}
		a.By = slices.DeleteFunc(f.Owners, func(o merge.Owner) bool { return o.Manager == manager })
		switch {
		case f.Default || len(a.By) == 0 && (len(f.Owners) > 0 || isAllocated(f.Path)):
			a.Origin, a.By = OriginDefault, nil
		case len(a.By) > 0:
			a.Origin = OriginManager
		}
		out[i] = a
	}
	return out, err
}

// isAllocated reports whether the API server itself picks a field's value.
func isAllocated(path merge.Path) bool {
	text := path.String()
	return strings.HasPrefix(text, "spec.clusterIP") || strings.HasPrefix(text, "spec.ipFamil") || strings.HasSuffix(text, "odePort")
}
