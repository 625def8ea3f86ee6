package desired

import (
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/render"
)

// Earlier are the changes of other releases that will be made first. A state is
// planned as if they had been.
type Earlier []*apply.Change

// CRDs returns the CRDs that they create or change.
func (e Earlier) CRDs() (crds []map[string]any) {
	for _, c := range e {
		if c.Object.GroupKind() == kinds.CRD && c.Action != apply.Delete && c.Result != nil {
			crds = append(crds, c.Result.Object)
		}
	}
	return crds
}

// CreatesNamespace reports whether one of them creates a namespace.
func (e Earlier) CreatesNamespace(name string) bool {
	for _, c := range e {
		if c.Object.GroupKind() == kinds.Namespace && c.Object.Name == name && c.Action == apply.Create {
			return true
		}
	}
	return false
}

// ClusterLookup answers the templates' lookups from a cluster.
func ClusterLookup(cluster Cluster) render.Lookup { return clusterLookup{cluster} }
