package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ChartRelease asks for a release of its own name in its own namespace.
// config/crd.yaml describes the fields, and holds their defaults.
type ChartRelease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status,omitzero"`
}

// Spec is what a tenant wants.
type Spec struct {
	Chart              Chart                `json:"chart"`
	Values             runtime.RawExtension `json:"values,omitzero"`
	ServiceAccountName string               `json:"serviceAccountName,omitempty"`
	IntervalSeconds    int32                `json:"intervalSeconds,omitempty"`
	TimeoutSeconds     int32                `json:"timeoutSeconds,omitempty"`
}

// Chart says where a chart comes from.
type Chart struct {
	Ref        string `json:"ref"`
	Repository string `json:"repository,omitempty"`
	Version    string `json:"version,omitempty"`
	Digest     string `json:"digest,omitempty"`
	PlainHTTP  bool   `json:"plainHTTP,omitempty"`
	SecretName string `json:"secretName,omitempty"`
}

// Status is what the operator last achieved.
type Status struct {
	Revision     int                `json:"revision,omitempty"`
	ChartVersion string             `json:"chartVersion,omitempty"`
	Conditions   []metav1.Condition `json:"conditions,omitempty"`
}

// ChartReleaseList is a list of [ChartRelease].
type ChartReleaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ChartRelease `json:"items"`
}

func addChartRelease(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "fairlead.example.com", Version: "v1alpha1"}
	scheme.AddKnownTypes(version, &ChartRelease{}, &ChartReleaseList{})
	metav1.AddToGroupVersion(scheme, version)
}

// DeepCopy returns a copy that shares nothing with r.
func (r *ChartRelease) DeepCopy() *ChartRelease {
	out := *r
	r.DeepCopyInto(&out.ObjectMeta)
	r.Spec.Values.DeepCopyInto(&out.Spec.Values)
	out.Status.Conditions = slices.Clone(r.Status.Conditions)
	return &out
}

// DeepCopyObject implements [runtime.Object].
func (r *ChartRelease) DeepCopyObject() runtime.Object { return r.DeepCopy() }

// DeepCopyObject implements [runtime.Object].
func (l *ChartReleaseList) DeepCopyObject() runtime.Object {
	out := &ChartReleaseList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopy())
	}
	return out
}
