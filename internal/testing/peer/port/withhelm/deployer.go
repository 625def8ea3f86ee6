// Package withhelm is the deploy helper, written against Helm's SDK.
package withhelm

import (
	"bytes"
	"context"
	"errors"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/loader"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/cli/values"
	"helm.sh/helm/v4/pkg/getter"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/fairlead-sdk/fairlead/internal/testing/peer/port"
)

// Deployer manages the releases of one namespace.
type Deployer struct {
	settings *cli.EnvSettings
	config   *action.Configuration
}

// New returns a Deployer for the cluster of a kubeconfig file.
func New(kubeconfig, namespace string) (*Deployer, error) {
	env := cli.New()
	env.KubeConfig = kubeconfig
	env.SetNamespace(namespace)
	config := action.NewConfiguration()
	err := config.Init(env.RESTClientGetter(), namespace, "secret")
	return &Deployer{settings: env, config: config}, err
}

func (d *Deployer) load(req port.Request) (chart.Charter, map[string]any, error) {
	where := action.ChartPathOptions{RepoURL: req.Repository, Version: req.Version}
	path, err := where.LocateChart(req.Chart, d.settings)
	if err != nil {
		return nil, nil, err
	}
	c, err := loader.Load(path)
	if err != nil {
		return nil, nil, err
	}
	flags := values.Options{ValueFiles: req.ValuesFiles, Values: req.Set}
	vals, err := flags.MergeValues(getter.All(d.settings))
	return c, vals, err
}

type setRegistry string

func (r setRegistry) Run(in *bytes.Buffer) (*bytes.Buffer, error) {
	return bytes.NewBuffer(bytes.ReplaceAll(in.Bytes(), []byte("###REGISTRY###"), []byte(r))), nil
}

// Deploy installs or upgrades a release, and waits until it is ready.
func (d *Deployer) Deploy(ctx context.Context, req port.Request) error {
	c, vals, err := d.load(req)
	if err != nil {
		return err
	}
	_, err = action.NewHistory(d.config).Run(req.Name)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		install := action.NewInstall(d.config)
		install.ReleaseName, install.Namespace = req.Name, d.settings.Namespace()
		install.PostRenderer = setRegistry(req.Registry)
		install.WaitStrategy, install.Timeout = kube.StatusWatcherStrategy, req.Timeout
		install.RollbackOnFailure = true
		_, err = install.RunWithContext(ctx, c, vals)
		return err
	} else if err != nil {
		return err
	}
	upgrade := action.NewUpgrade(d.config)
	upgrade.Namespace = d.settings.Namespace()
	upgrade.PostRenderer = setRegistry(req.Registry)
	upgrade.WaitStrategy, upgrade.Timeout = kube.StatusWatcherStrategy, req.Timeout
	upgrade.RollbackOnFailure, upgrade.ResetValues, upgrade.MaxHistory = true, true, 10
	_, err = upgrade.RunWithContext(ctx, req.Name, c, vals)
	return err
}

// Status reports a release's newest revision.
func (d *Deployer) Status(_ context.Context, name string) (port.Status, error) {
	found, err := action.NewStatus(d.config).Run(name)
	if err != nil {
		return port.Status{}, err
	}
	r, err := release.NewAccessor(found)
	if err != nil {
		return port.Status{}, err
	}
	return port.Status{Revision: r.Version(), Status: r.Status(), Notes: r.Notes()}, nil
}

// Uninstall removes a release if it exists, and waits until its objects are gone.
func (d *Deployer) Uninstall(_ context.Context, name string) error {
	uninstall := action.NewUninstall(d.config)
	uninstall.WaitStrategy, uninstall.Timeout = kube.StatusWatcherStrategy, 5*time.Minute
	uninstall.DeletionPropagation, uninstall.IgnoreNotFound = "background", true
	_, err := uninstall.Run(name)
	return err
}
