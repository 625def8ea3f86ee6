package kubeapi

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource says where the server keeps the objects of a kind.
type Resource struct {
	Group, Version, Kind string
	Name                 string // the plural in the URL
	Namespaced           bool
}

// CRDs is the resource of CustomResourceDefinitions.
var CRDs = Resource{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition", Name: "customresourcedefinitions"}

// GroupVersionKind returns the kind at the resource's version.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// Path gives the URL path of an object, or of the collection if name is empty.
func (r Resource) Path(namespace, name string) string {
	if !r.Namespaced {
		namespace = ""
	}
	return Path(r.Group, r.Version, r.Name, namespace, name)
}

// Served is a resource with what discovery says of it.
type Served struct {
	Resource
	HasStatus bool // status is a subresource, which a write to the object ignores
	HasScale  bool
	verbs     []string
}

func (s Served) supports(verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(s.verbs, verb) })
}

// UnknownKindError reports that the cluster does not serve a kind, or not at the
// version asked for.
type UnknownKindError struct {
	Kind   schema.GroupVersionKind
	Served []string // the versions at which the kind is served, the preferred first
}

func (e *UnknownKindError) Error() string {
	text := "the cluster does not serve kind " + e.Kind.Kind
	switch {
	case e.Kind.Version != "":
		text += " in " + e.Kind.GroupVersion().String()
	case e.Kind.Group != "":
		text += " in " + e.Kind.Group
	}
	if len(e.Served) > 0 {
		return text + "; it is served at " + strings.Join(e.Served, ", ")
	}
	return text + "; check the spelling, and that its CustomResourceDefinition is installed"
}

// DiscoveryError reports that an API group is registered but does not answer, so
// nothing can be said of its kinds or their objects.
type DiscoveryError struct {
	GroupVersion schema.GroupVersion
	Err          error
}

func (e *DiscoveryError) Error() string {
	return fmt.Sprintf("the API %s is registered but does not answer: %v", e.GroupVersion, e.Err)
}

// Unwrap returns the failure of the request.
func (e *DiscoveryError) Unwrap() error { return e.Err }
