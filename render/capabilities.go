package render

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// The Helm release whose rendering this package follows, as charts see it.
const (
	helmVersion       = "v4.3.2"
	kubeClientVersion = "v1.37"
)

// Capabilities is what templates know of the cluster.
type Capabilities struct {
	// KubeVersion is, for example, "v1.34.3".
	KubeVersion string
	// APIVersions holds entries such as "apps/v1" and "apps/v1/Deployment".
	APIVersions []string
}

// DefaultCapabilities returns what Helm 4.3 assumes without a cluster.
func DefaultCapabilities() Capabilities {
	c := Capabilities{KubeVersion: kubeClientVersion + ".0", APIVersions: []string{"v1"}}
	for line := range strings.Lines(offlineAPIs) {
		group, versions, _ := strings.Cut(line, " ")
		for version := range strings.FieldsSeq(versions) {
			c.APIVersions = append(c.APIVersions, group+"/"+version)
		}
	}
	return c
}

const offlineAPIs = `admissionregistration.k8s.io v1 v1alpha1 v1beta1
internal.apiserver.k8s.io v1alpha1
apps v1 v1beta1 v1beta2
authentication.k8s.io v1 v1alpha1 v1beta1
authorization.k8s.io v1 v1beta1
autoscaling v1 v2
batch v1 v1beta1
certificates.k8s.io v1 v1beta1 v1alpha1
coordination.k8s.io v1alpha2 v1beta1 v1
discovery.k8s.io v1 v1beta1
events.k8s.io v1 v1beta1
extensions v1beta1
flowcontrol.apiserver.k8s.io v1 v1beta1 v1beta2 v1beta3
lifecycle.k8s.io v1alpha1
networking.k8s.io v1 v1beta1
node.k8s.io v1 v1alpha1 v1beta1
policy v1 v1beta1
rbac.authorization.k8s.io v1 v1beta1 v1alpha1
resource.k8s.io v1 v1beta2 v1beta1 v1alpha3
scheduling.k8s.io v1alpha3 v1beta1 v1
storage.k8s.io v1beta1 v1 v1alpha1
storagemigration.k8s.io v1 v1beta1
apiextensions.k8s.io v1beta1 v1`

// forTemplates returns .Capabilities, with the kinds of crds added.
func (c Capabilities) forTemplates(crds []Object) (engine.Capabilities, error) {
	if c.KubeVersion == "" || len(c.APIVersions) == 0 {
		defaults := DefaultCapabilities()
		c.KubeVersion = cmp.Or(c.KubeVersion, defaults.KubeVersion)
		if len(c.APIVersions) == 0 {
			c.APIVersions = defaults.APIVersions
		}
	}
	kube := engine.KubeVersion{Version: "v" + strings.TrimPrefix(c.KubeVersion, "v")}
	var major, minor int
	if _, err := fmt.Sscanf(kube.String(), "v%d.%d", &major, &minor); err != nil {
		return engine.Capabilities{}, fmt.Errorf("%w: %q is not a Kubernetes version such as 1.34.3", ErrInvalidInput, c.KubeVersion)
	}
	kube.Major, kube.Minor = strconv.Itoa(major), strconv.Itoa(minor)
	apis := slices.Clone(c.APIVersions)
	for _, crd := range crds {
		for _, api := range kinds.APIsOf(crd.Object) {
			if !slices.Contains(apis, api) {
				apis = append(apis, api)
			}
		}
	}
	return engine.Capabilities{
		KubeVersion: kube,
		APIVersions: apis,
		HelmVersion: engine.HelmVersion{Version: helmVersion, GoVersion: runtime.Version(), KubeClientVersion: kubeClientVersion},
	}, nil
}
