//go:build bench

package bench

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/kube"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

const helmTimeout = 5 * time.Minute

// helmAccess gives Helm a cluster with no rate limit, and discovery cached in memory.
type helmAccess struct {
	config    *rest.Config
	namespace string
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
}

func (a helmAccess) ToRESTConfig() (*rest.Config, error)    { return rest.CopyConfig(a.config), nil }
func (a helmAccess) ToRESTMapper() (meta.RESTMapper, error) { return a.mapper, nil }

func (a helmAccess) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return a.discovery, nil
}

func (a helmAccess) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(api.Config{}, &clientcmd.ConfigOverrides{
		ClusterInfo: api.Cluster{Server: a.config.Host}, Context: api.Context{Namespace: a.namespace}})
}

// helmSDK sets the options that Helm's own program has by default.
type helmSDK struct {
	access helmAccess
	config *action.Configuration
}

func newHelm(t testing.TB, config *rest.Config, namespace string) *helmSDK {
	cached := memory.NewMemCacheClient(must(discovery.NewDiscoveryClientForConfig(config))(t))
	h := &helmSDK{access: helmAccess{config, namespace, cached, restmapper.NewDeferredDiscoveryRESTMapper(cached)}}
	return h.another(t, namespace).(*helmSDK)
}

// another shares only discovery, since a Configuration serves one action at a time.
func (h *helmSDK) another(t testing.TB, namespace string) sdk {
	config, access := action.NewConfiguration(), h.access
	access.namespace = namespace
	check(t, config.Init(access, namespace, "secret"))
	return &helmSDK{access, config}
}

func (h *helmSDK) load(s sample) (loaded, error) {
	c, err := loader.LoadArchive(bytes.NewReader(s.archive))
	return helmChart{h, c, s.values.Map()}, err
}

func (h *helmSDK) uninstall(_ context.Context, name string) error {
	uninstall := action.NewUninstall(h.config)
	uninstall.WaitStrategy, uninstall.Timeout, uninstall.DeletionPropagation = kube.HookOnlyStrategy, helmTimeout, "background"
	uninstall.DisableHooks = true
	_, err := uninstall.Run(name)
	return err
}

func (h *helmSDK) list(context.Context) ([]listed, error) {
	list := action.NewList(h.config)
	list.SetStateMask()
	releases, err := list.Run()
	var found []listed
	for _, each := range releases {
		r, err := helmRecord(each, nil)
		if err != nil {
			return nil, err
		}
		found = append(found, listed{r.Chart.Name(), r.Version})
	}
	return found, err
}

// helmChart serves one action, as Helm changes the charts that it is given.
type helmChart struct {
	*helmSDK
	chart  *chart.Chart
	values tree
}

func (c helmChart) install(ctx context.Context, name string) error {
	install := action.NewInstall(c.config)
	install.ReleaseName, install.Namespace, install.ServerSideApply = name, c.access.namespace, true
	install.WaitStrategy, install.Timeout, install.DisableHooks = kube.HookOnlyStrategy, helmTimeout, true
	_, err := install.RunWithContext(ctx, c.chart, c.values)
	return err
}

func (c helmChart) upgrade(ctx context.Context, name string) error {
	upgrade := action.NewUpgrade(c.config)
	upgrade.Namespace, upgrade.ServerSideApply, upgrade.MaxHistory = c.access.namespace, "auto", 10
	upgrade.WaitStrategy, upgrade.Timeout, upgrade.DisableHooks = kube.HookOnlyStrategy, helmTimeout, true
	_, err := upgrade.RunWithContext(ctx, name, c.chart, c.values)
	return err
}

func (c helmChart) reconcile(ctx context.Context, name string) error { return c.upgrade(ctx, name) }

// helmRender does what "helm template" does.
func helmRender(ctx context.Context, c *chart.Chart, values tree) (*release.Release, error) {
	version, err := common.ParseKubeVersion(kubeVersion)
	if err != nil {
		return nil, err
	}
	install := action.NewInstall(action.NewConfiguration())
	install.ReleaseName, install.Namespace, install.KubeVersion = releaseName, renderNamespace, version
	install.DryRunStrategy, install.Replace = action.DryRunClient, true
	return helmRecord(install.RunWithContext(ctx, c, values))
}

func helmRecord(result any, err error) (*release.Release, error) {
	r, ok := result.(*release.Release)
	if err == nil && !ok {
		err = fmt.Errorf("got a %T from Helm", result)
	}
	return r, err
}
