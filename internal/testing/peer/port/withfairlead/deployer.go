// Package withfairlead is the deploy helper, written against fairlead.
package withfairlead

import (
	"bytes"
	"context"
	"errors"
	"os"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/settings"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/peer/port"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Deployer manages the releases of one namespace.
type Deployer struct {
	client    *action.Client
	charts    *fetch.Client
	namespace string
}

// New returns a Deployer for the cluster of a kubeconfig file.
func New(kubeconfig, namespace string) (*Deployer, error) {
	env := settings.FromEnv(os.Getenv)
	env.Kubeconfig = kubeconfig
	client, err := env.Client(action.Options{})
	return &Deployer{client: client, charts: fetch.New(fetch.Options{}), namespace: namespace}, err
}

func (d *Deployer) key(name string) release.Key {
	return release.Key{Namespace: d.namespace, Name: name}
}

func (d *Deployer) load(ctx context.Context, req port.Request) (*chart.Chart, values.Values, error) {
	fetched, err := d.charts.Get(ctx, fetch.Request{Repository: req.Repository, Ref: req.Chart, Version: req.Version})
	if err != nil {
		return nil, values.Values{}, err
	}
	vals, err := values.Flags{Files: req.ValuesFiles, Set: req.Set}.Values()
	return fetched.Chart, vals, err
}

func setRegistry(registry string) render.PostRenderer {
	return render.PostRenderer{
		ID: "registry=" + registry,
		Text: func(_ context.Context, in []byte) ([]byte, error) {
			return bytes.ReplaceAll(in, []byte("###REGISTRY###"), []byte(registry)), nil
		},
	}
}

// Deploy installs or upgrades a release, and waits until it is ready.
func (d *Deployer) Deploy(ctx context.Context, req port.Request) error {
	c, vals, err := d.load(ctx, req)
	if err != nil {
		return err
	}
	source := render.PostRender(render.Chart(c, render.ChartOptions{}), setRegistry(req.Registry))
	_, err = d.client.Deploy(ctx, d.key(req.Name), source, action.DeployOptions{
		Values: vals,
		Run:    action.RunOptions{Wait: action.WaitReady, Timeout: req.Timeout, OnFailure: action.RollBackOnFailure},
	})
	return err
}

// SetValues changes some values of a release, without fetching its chart.
func (d *Deployer) SetValues(ctx context.Context, req port.Request) error {
	vals, err := values.Flags{Set: req.Set}.Values()
	if err != nil {
		return err
	}
	source := action.StoredChart(action.StoredChartOptions{
		PostRender: func(s render.Source) render.Source { return render.PostRender(s, setRegistry(req.Registry)) },
	})
	_, err = d.client.Upgrade(ctx, d.key(req.Name), source, action.DeployOptions{Values: vals, ReuseValues: true})
	return err
}

// Status reports a release's newest revision.
func (d *Deployer) Status(ctx context.Context, name string) (port.Status, error) {
	status, err := d.client.Status(ctx, d.key(name))
	if err != nil {
		return port.Status{}, err
	}
	r := status.Release
	return port.Status{Revision: r.Revision, Status: string(r.Status), Notes: r.Notes}, nil
}

// Uninstall removes a release if it exists, and waits until its objects are gone.
func (d *Deployer) Uninstall(ctx context.Context, name string) error {
	_, err := d.client.Uninstall(ctx, d.key(name), action.UninstallOptions{Run: action.RunOptions{Wait: action.WaitReady}})
	if errors.Is(err, action.ErrNotFound) {
		return nil
	}
	return err
}
