package planner

import (
	"context"
	"errors"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/release"
)

// placer finds where objects belong, asking the cluster once for each kind.
type placer struct {
	cluster Cluster
	key     release.Key
	crds    []map[string]any // those that the plan, or an earlier one, brings
	known   map[kindQuery]servedKind
}

type kindQuery struct {
	kind schema.GroupVersionKind
	// stored asks for proof before the kind counts as gone, as objects may exist.
	stored bool
}

// servedKind is what the cluster says of one apiVersion and kind.
type servedKind struct {
	// resource is at another version, if unserved is set and there is one.
	resource apply.Resource
	unserved error
}

func (sc *scope) newPlacer() *placer {
	p := &placer{cluster: sc.cluster, key: sc.key, crds: sc.desired.Earlier.CRDs(), known: map[kindQuery]servedKind{}}
	for _, o := range slices.Concat(sc.desired.CRDs, sc.desired.Objects) {
		if o.GetKind() == kinds.CRD.Kind {
			p.crds = append(p.crds, o.Object)
		}
	}
	return p
}

func (p *placer) lookUp(ctx context.Context, q kindQuery) (k servedKind, err error) {
	if k, known := p.known[q]; known {
		return k, nil
	}
	k.resource, err = p.cluster.Resolve(ctx, q.kind)
	if unknown, ok := errors.AsType[*apply.UnknownKindError](err); ok && (q.stored || len(unknown.Served) > 0) {
		if k.resource, err = p.cluster.Locate(ctx, q.kind); err == nil && k.resource.GroupVersionKind() != q.kind {
			err = unknown
		}
	}
	if err != nil && plan.Reason(err) == "" {
		return k, err
	}
	k.unserved, p.known[q] = err, servedKind{k.resource, err}
	return k, nil
}

// definition returns the desired state's own CRD that serves a kind, or nil.
func (p *placer) definition(gvk schema.GroupVersionKind) map[string]any {
	for _, crd := range p.crds {
		if kinds.Serves(crd, gvk) {
			return crd
		}
	}
	return nil
}

// plannedVersion returns a version at which a planned CRD serves a kind.
func (p *placer) plannedVersion(kind schema.GroupKind) (string, bool) {
	for _, crd := range p.crds {
		if apis := kinds.APIsOf(crd); kinds.DefinedBy(crd) == kind && len(apis) > 0 {
			return path.Base(apis[0]), true
		}
	}
	return "", false
}

// place sets an object's resource, namespace and ownership metadata. A stored
// object whose version is gone moves to a served one, if there is any.
func (p *placer) place(ctx context.Context, o *plan.Object, stored bool) error {
	gvk := o.From.GroupVersionKind()
	k, err := p.lookUp(ctx, kindQuery{gvk, stored})
	if err != nil {
		return &plan.Problem{Object: apply.RefOf(o.From.Unstructured), Source: o.From.Source, Err: err}
	}
	o.Desired, o.Resource, o.Unserved = ownership.Editable(o.From.Unstructured), k.resource, k.unserved
	namespaced := k.resource.Namespaced || k.resource.Name == ""
	if k.unserved != nil {
		if crd := p.definition(gvk); crd != nil {
			namespaced = nested.Text(crd, "spec", "scope") != "Cluster"
		} else if stored && k.resource.Name != "" {
			o.Desired.SetGroupVersionKind(k.resource.GroupVersionKind())
			o.Unserved = nil
		}
	}
	ownership.RemoveAnnotation(o.Desired, groupsAnnotation)
	setNamespace(o.Desired, namespaced, p.key.Namespace)
	if o.Role == plan.Wanted || o.Role == plan.Dropped {
		ownership.Set(o.Desired, p.key)
	}
	o.Ref = apply.RefOf(o.Desired)
	return nil
}

func setNamespace(u *unstructured.Unstructured, namespaced bool, fallback string) {
	if !namespaced {
		u.SetNamespace("")
	} else if u.GetNamespace() == "" {
		u.SetNamespace(fallback)
	}
}

// kindIsGone reports whether the cluster has no such kind, at any version.
func kindIsGone(o *plan.Object) bool {
	return o.Resource.Name == "" && errors.As(o.Unserved, new(*apply.UnknownKindError))
}
