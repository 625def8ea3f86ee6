package main

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
)

// ChartRelease asks for a release of its own name in its own namespace.
// config/crd.yaml describes the fields, and holds their defaults.
type ChartRelease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              Spec `json:"spec"`
	Status            struct {
		Revision     int                `json:"revision,omitempty"`
		ChartVersion string             `json:"chartVersion,omitempty"`
		Conditions   []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

// Spec is what a tenant wants.
type Spec struct {
	Chart              Chart                `json:"chart"`
	Values             runtime.RawExtension `json:"values,omitzero"`
	Ignore             []apply.IgnoreRule   `json:"ignore,omitempty"`
	Suspend            bool                 `json:"suspend,omitempty"`
	OnFailure          action.FailurePolicy `json:"onFailure,omitempty"`
	MaxFailures        int                  `json:"maxFailures,omitempty"`
	RetryToken         string               `json:"retryToken,omitempty"`
	ServiceAccountName string               `json:"serviceAccountName,omitempty"`
	IntervalSeconds    int32                `json:"intervalSeconds,omitempty"`
	TimeoutSeconds     int32                `json:"timeoutSeconds,omitempty"`
}

func (s Spec) interval() time.Duration { return time.Duration(s.IntervalSeconds) * time.Second }

func (s Spec) applyOptions() action.ApplyOptions {
	// Nil would keep the rules of the last revision.
	return action.ApplyOptions{OnConflict: apply.ForceAll, Ignore: append([]apply.IgnoreRule{}, s.Ignore...)}
}

func (s Spec) runOptions() action.RunOptions {
	return action.RunOptions{Wait: action.WaitReady, OnFailure: s.OnFailure, Timeout: time.Duration(s.TimeoutSeconds) * time.Second}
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

// ChartReleaseList is a list of [ChartRelease].
type ChartReleaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ChartRelease `json:"items"`
}

func init() {
	version := schema.GroupVersion{Group: "fairlead.example.com", Version: "v1alpha1"}
	scheme.Scheme.AddKnownTypes(version, &ChartRelease{}, &ChartReleaseList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)
}

// DeepCopy returns a copy that shares nothing with r.
func (r *ChartRelease) DeepCopy() *ChartRelease {
	out := *r
	r.DeepCopyInto(&out.ObjectMeta)
	r.Spec.Values.DeepCopyInto(&out.Spec.Values)
	out.Spec.Ignore, out.Status.Conditions = slices.Clone(r.Spec.Ignore), slices.Clone(r.Status.Conditions)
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
