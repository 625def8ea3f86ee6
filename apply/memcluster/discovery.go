package memcluster

import (
	"slices"
	"strconv"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
)

const aggregatedType = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

func (c *Cluster) versionInfo() version.Info {
	info := version.Info{GitVersion: "v" + strings.TrimPrefix(c.opts.KubernetesVersion, "v")}
	if v, err := utilversion.ParseGeneric(info.GitVersion); err == nil {
		info.Major, info.Minor = strconv.Itoa(int(v.Major())), strconv.Itoa(int(v.Minor()))
	}
	return info
}

// discover answers for /api or /apis and, below them, a group or a group and version.
func (c *Cluster) discover(path []string, accept string) (reply, error) {
	core, below := path[0] == "api", path[1:]
	groups := slices.DeleteFunc(c.groups(), func(g discoveryv2.APIGroupDiscovery) bool { return core != (g.Name == "") })
	switch {
	case len(below) > 0:
	case strings.Contains(accept, "g=apidiscovery.k8s.io;v=v2;"):
		list := discoveryv2.APIGroupDiscoveryList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupDiscoveryList", APIVersion: "apidiscovery.k8s.io/v2"}, Items: groups}
		return reply{body: list, contentType: aggregatedType}, nil
	case core:
		return reply{body: metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}}}, nil
	default:
		list := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}}
		for _, g := range groups {
			list.Groups = append(list.Groups, legacyGroup(g))
		}
		return reply{body: list}, nil
	}
	wanted := strings.Join(below, "/")
	for _, g := range groups {
		if g.Name == wanted {
			group := legacyGroup(g)
			group.TypeMeta = metav1.TypeMeta{Kind: "APIGroup", APIVersion: "v1"}
			return reply{body: group}, nil
		}
		for _, v := range g.Versions {
			if (schema.GroupVersion{Group: g.Name, Version: v.Version}).String() == wanted {
				return reply{body: legacyResources(wanted, v)}, nil
			}
		}
	}
	return reply{}, errNoSuchPath()
}

func (c *Cluster) groups() []discoveryv2.APIGroupDiscovery {
	var groups []discoveryv2.APIGroupDiscovery
	for _, r := range c.served() {
		if len(groups) == 0 || groups[len(groups)-1].Name != r.Group {
			groups = append(groups, discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: r.Group}})
		}
		group := &groups[len(groups)-1]
		i, found := slices.BinarySearchFunc(group.Versions, r.Version, func(v discoveryv2.APIVersionDiscovery, target string) int {
			return version.CompareKubeAwareVersionStrings(target, v.Version)
		})
		if !found {
			group.Versions = slices.Insert(group.Versions, i, discoveryv2.APIVersionDiscovery{Version: r.Version, Freshness: discoveryv2.DiscoveryFreshnessCurrent})
		}
		group.Versions[i].Resources = append(group.Versions[i].Resources, describe(r))
	}
	return groups
}

func describe(r *resource) discoveryv2.APIResourceDiscovery {
	d := discoveryv2.APIResourceDiscovery{
		Resource: r.name.Resource, SingularResource: r.singular, Scope: discoveryv2.ScopeCluster,
		ResponseKind: new(metav1.GroupVersionKind(r.GroupVersionKind)),
		Verbs:        []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"},
	}
	if r.namespaced {
		d.Scope = discoveryv2.ScopeNamespace
	}
	if r.name == accessReviews {
		d.Verbs = []string{"create"}
	}
	for _, name := range r.subresources() {
		sub := discoveryv2.APISubresourceDiscovery{Subresource: name, ResponseKind: d.ResponseKind, Verbs: []string{"get", "patch", "update"}}
		switch name {
		case "log":
			sub.Verbs = []string{"get"}
		case "scale":
			sub.ResponseKind = &metav1.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"}
		}
		d.Subresources = append(d.Subresources, sub)
	}
	return d
}

func legacyGroup(g discoveryv2.APIGroupDiscovery) metav1.APIGroup {
	group := metav1.APIGroup{Name: g.Name}
	for _, v := range g.Versions {
		group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: g.Name + "/" + v.Version, Version: v.Version})
	}
	group.PreferredVersion = group.Versions[0]
	return group
}

func legacyResources(groupVersion string, v discoveryv2.APIVersionDiscovery) metav1.APIResourceList {
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{Kind: "APIResourceList", APIVersion: "v1"}, GroupVersion: groupVersion}
	for _, r := range v.Resources {
		namespaced := r.Scope == discoveryv2.ScopeNamespace
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: r.Resource, SingularName: r.SingularResource, Namespaced: namespaced, Kind: r.ResponseKind.Kind, Verbs: r.Verbs,
		})
		for _, sub := range r.Subresources {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: r.Resource + "/" + sub.Subresource, Namespaced: namespaced, Verbs: sub.Verbs,
				Group: sub.ResponseKind.Group, Version: sub.ResponseKind.Version, Kind: sub.ResponseKind.Kind,
			})
		}
	}
	return list
}
