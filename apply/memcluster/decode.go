package memcluster

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/fairlead-sdk/fairlead/internal/crdschema"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// blank returns what the field manager takes as the state before an object's creation.
func (r *resource) blank() *object {
	o := &object{Object: tree{}}
	if r.schema == nil {
		o.Object = must(runtime.DefaultUnstructuredConverter.ToUnstructured(must(scheme.Scheme.New(r.GroupVersionKind))))
	}
	o.SetGroupVersionKind(r.GroupVersionKind)
	return o
}

// normalize returns content as the server would hold it, with defaults, in
// canonical form and less the unknown fields, which it lists.
func (r *resource) normalize(content tree) (o *object, unknown []error, err error) {
	o = &object{}
	if r.schema == nil {
		typed := must(scheme.Scheme.New(r.GroupVersionKind))
		if o.Object, unknown, err = through(content, typed); err != nil {
			return nil, nil, err
		}
		setDefaults(r.Kind, o.Object)
	} else {
		// Only the metadata has a Go type.
		envelope, extra, err := through(tree{"metadata": content["metadata"]}, &metav1.PartialObjectMetadata{})
		if err != nil {
			return nil, nil, err
		}
		o.Object = runtime.DeepCopyJSON(content)
		o.Object["metadata"] = envelope["metadata"]
		unknown = append(extra, crdschema.Conform(o.Object, r.schema)...)
		setDefaults(r.builtInKind(), o.Object)
	}
	o.SetGroupVersionKind(r.GroupVersionKind)
	return o, unknown, nil
}

// through decodes content into typed, and returns the result as a tree.
func through(content tree, typed runtime.Object) (result tree, unknown []error, err error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, nil, err
	}
	if unknown, err = kjson.UnmarshalStrict(data, typed, kjson.DisallowUnknownFields); err != nil {
		return nil, nil, err
	}
	if secret, ok := typed.(*corev1.Secret); ok && secret.StringData != nil {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		for name, value := range secret.StringData {
			secret.Data[name] = []byte(value)
		}
		secret.StringData = nil
	}
	result, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return result, unknown, err
}

// view returns a copy of a stored object in this version.
func (r *resource) view(stored *object) *object {
	o := stored.DeepCopy()
	if r.custom {
		crdschema.Conform(o.Object, r.schema) // the schema may have changed since the write
	} else if r.Kind == "HorizontalPodAutoscaler" && o.GroupVersionKind() != r.GroupVersionKind {
		convertAutoscaler(o.Object, r.Version)
	}
	o.SetGroupVersionKind(r.GroupVersionKind)
	return o
}

// convertAutoscaler keeps what both versions can express.
func convertAutoscaler(hpa tree, version string) {
	const cpuTarget = "targetCPUUtilizationPercentage"
	spec := child(hpa, "spec")
	if version == "v2" && spec[cpuTarget] != nil {
		target := tree{"type": "Utilization", "averageUtilization": spec[cpuTarget]}
		spec["metrics"] = []any{tree{"type": "Resource", "resource": tree{"name": "cpu", "target": target}}}
	}
	delete(spec, cpuTarget)
	if version == "v1" {
		for _, metric := range nested.Maps(spec, "metrics") {
			if share := nested.Value(metric, "resource", "target", "averageUtilization"); share != nil && nested.Text(metric, "resource", "name") == "cpu" {
				spec[cpuTarget] = share
			}
		}
		carry(spec, nil, "metrics", "behavior")
	}
	carry(child(hpa, "status"), nil, "conditions", "currentMetrics", "currentCPUUtilizationPercentage")
}

// fieldManager returns the manager for writes to the object or one of its subresources.
func (r *resource) fieldManager(subresource string) *managedfields.FieldManager {
	// A write does not come to own the part that the server ignores in it.
	ignored := map[fieldpath.APIVersion]fieldpath.Filter{}
	for _, v := range r.versions {
		part := "status"
		if subresource == "status" {
			part = "spec"
		}
		if v.status {
			ignored[fieldpath.APIVersion(v.GroupVersion().String())] = fieldpath.NewExcludeSetFilter(fieldpath.NewSet(fieldpath.MakePathOrDie(part)))
		}
	}
	k := kindScheme{versions: r.versions}
	return must(managedfields.NewDefaultCRDFieldManager(r.types(), k, k, k, r.GroupVersionKind, r.GroupVersion(), subresource, ignored))
}

// kindScheme creates and converts objects of one kind for the field manager.
type kindScheme struct {
	runtime.ObjectConvertor // the field manager calls only ConvertToVersion
	versions                []*resource
}

func (k kindScheme) New(gvk schema.GroupVersionKind) (runtime.Object, error) {
	r, err := k.version(gvk.GroupVersion())
	if err != nil {
		return nil, err
	}
	return r.blank(), nil
}

// Default does nothing, as the field manager's result is normalized afterwards.
func (kindScheme) Default(runtime.Object) {}

func (k kindScheme) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	o, isObject := in.(*object)
	gv, isVersion := target.(schema.GroupVersion)
	if !isObject || !isVersion {
		return nil, fmt.Errorf("cannot convert %T to %v", in, target)
	}
	if o.GetAPIVersion() == gv.String() {
		return o, nil
	}
	r, err := k.version(gv)
	if err != nil {
		return nil, err
	}
	return r.view(o), nil
}

func (k kindScheme) version(gv schema.GroupVersion) (*resource, error) {
	i := slices.IndexFunc(k.versions, func(r *resource) bool { return r.GroupVersion() == gv })
	if i < 0 {
		return nil, runtime.NewNotRegisteredErrForKind("memcluster", gv.WithKind(k.versions[0].Kind))
	}
	return k.versions[i], nil
}
