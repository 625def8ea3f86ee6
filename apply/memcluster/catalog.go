package memcluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
)

// builtIn lists the kinds served. A trailing "*" marks a cluster-scoped kind,
// and "+" one with a status subresource.
const builtIn = `
v1 ConfigMap Endpoints Event LimitRange Namespace*+ Node*+ PersistentVolume*+ PersistentVolumeClaim+ Pod+ PodTemplate ReplicationController+ ResourceQuota+ Secret Service+ ServiceAccount
admissionregistration.k8s.io/v1 MutatingWebhookConfiguration* ValidatingAdmissionPolicy*+ ValidatingAdmissionPolicyBinding* ValidatingWebhookConfiguration*
apiextensions.k8s.io/v1 CustomResourceDefinition*+
apiregistration.k8s.io/v1 APIService*+
apps/v1 ControllerRevision DaemonSet+ Deployment+ ReplicaSet+ StatefulSet+
authorization.k8s.io/v1 SelfSubjectAccessReview*
autoscaling/v1 HorizontalPodAutoscaler+
autoscaling/v2 HorizontalPodAutoscaler+
batch/v1 CronJob+ Job+
certificates.k8s.io/v1 CertificateSigningRequest*+
coordination.k8s.io/v1 Lease
discovery.k8s.io/v1 EndpointSlice
flowcontrol.apiserver.k8s.io/v1 FlowSchema*+ PriorityLevelConfiguration*+
networking.k8s.io/v1 IPAddress* Ingress+ IngressClass* NetworkPolicy ServiceCIDR*+
node.k8s.io/v1 RuntimeClass*
policy/v1 PodDisruptionBudget+
rbac.authorization.k8s.io/v1 ClusterRole* ClusterRoleBinding* Role RoleBinding
resource.k8s.io/v1 DeviceClass* ResourceClaim+ ResourceClaimTemplate ResourceSlice*
scheduling.k8s.io/v1 PriorityClass*
storage.k8s.io/v1 CSIDriver* CSINode* CSIStorageCapacity StorageClass* VolumeAttachment*+ VolumeAttributesClass*
`

var (
	namespaces      = schema.GroupResource{Resource: "namespaces"}
	pods            = schema.GroupResource{Resource: "pods"}
	claims          = schema.GroupResource{Resource: "persistentvolumeclaims"}
	serviceAccounts = schema.GroupResource{Resource: "serviceaccounts"}
	replicaSets     = schema.GroupResource{Group: "apps", Resource: "replicasets"}
	definitions     = schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}
	accessReviews   = schema.GroupResource{Group: "authorization.k8s.io", Resource: "selfsubjectaccessreviews"}
)

var builtInTypes = sync.OnceValue(func() managedfields.TypeConverter {
	return applyconfigurations.NewTypeConverter(scheme.Scheme)
})

// resource is one version of a kind.
type resource struct {
	schema.GroupVersionKind
	name                       schema.GroupResource
	singular                   string
	namespaced, status, served bool
	custom                     bool
	schema                     tree // OpenAPI; nil for the kinds that client-go has Go types for
	types                      func() managedfields.TypeConverter
	versions                   []*resource // of the same kind, this one included, the preferred first
}

// builtInKind is the kind's name, or "" for a custom resource, which may share a name with a built-in one.
func (r *resource) builtInKind() string {
	if r.custom {
		return ""
	}
	return r.Kind
}

func (r *resource) subresources() []string {
	var names []string
	switch r.builtInKind() {
	case "Pod":
		names = append(names, "log")
	case "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet":
		names = append(names, "scale")
	}
	if r.status {
		names = append(names, "status")
	}
	return names
}

// catalog holds each resource's versions.
type catalog struct {
	kinds   map[schema.GroupResource][]*resource
	defined map[schema.GroupResource]int64 // the generation of the definition behind a custom resource
}

func newCatalog() catalog {
	versions := map[schema.GroupResource][]*resource{}
	for line := range strings.Lines(strings.TrimSpace(builtIn)) {
		words := strings.Fields(line)
		for _, word := range words[1:] {
			gvk := schema.FromAPIVersionAndKind(words[0], strings.TrimRight(word, "*+"))
			plural, singular := meta.UnsafeGuessKindToResource(gvk) // right for every kind in the table
			r := &resource{
				GroupVersionKind: gvk, name: plural.GroupResource(), singular: singular.Resource, served: true,
				namespaced: !strings.Contains(word, "*"), status: strings.Contains(word, "+"), types: builtInTypes,
			}
			if r.schema = extensionSchema(gvk.Kind); r.schema != nil {
				r.types = sync.OnceValue(func() managedfields.TypeConverter { return must(typesOf([]*resource{r})) })
			}
			versions[r.name] = append(versions[r.name], r)
		}
	}
	c := catalog{kinds: map[schema.GroupResource][]*resource{}, defined: map[schema.GroupResource]int64{}}
	for _, list := range versions {
		c.register(list)
	}
	return c
}

func (c *catalog) register(versions []*resource) {
	slices.SortFunc(versions, func(a, b *resource) int { return version.CompareKubeAwareVersionStrings(b.Version, a.Version) })
	for _, r := range versions {
		r.versions = versions
	}
	c.kinds[versions[0].name] = versions
}

// find returns nil unless the resource is served at that version.
func (c *catalog) find(gvr schema.GroupVersionResource) *resource {
	for _, r := range c.kinds[gvr.GroupResource()] {
		if r.Version == gvr.Version && r.served {
			return r
		}
	}
	return nil
}

// served returns every served resource, ordered by group and name.
func (c *catalog) served() []*resource {
	all := slices.Concat(slices.Collect(maps.Values(c.kinds))...)
	slices.SortStableFunc(all, func(a, b *resource) int {
		return compareNames(a.name, b.name)
	})
	return slices.DeleteFunc(all, func(r *resource) bool { return !r.served })
}

func compareNames(a, b schema.GroupResource) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
}
