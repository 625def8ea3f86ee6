//go:build bench

package bench

import (
	"bytes"
	"context"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// fairleadSDK keeps every default. Hooks are off, as under Helm, since no pod runs.
type fairleadSDK struct {
	client      *action.Client
	namespace   string
	noPreflight bool
}

var noHooks = action.RunOptions{NoHooks: true}

func (f fairleadSDK) key(name string) release.Key {
	return release.Key{Namespace: f.namespace, Name: name}
}

func (f fairleadSDK) another(_ testing.TB, namespace string) sdk {
	f.namespace = namespace
	return f
}

func (f fairleadSDK) load(s sample) (loaded, error) {
	source, err := sourceOf(s)
	return fairleadChart{f, source, action.DeployOptions{Values: s.values, Apply: action.ApplyOptions{NoPreflight: f.noPreflight}, Run: noHooks}}, err
}

func sourceOf(s sample) (render.Source, error) {
	c, err := chart.LoadArchive(bytes.NewReader(s.archive), chart.LoadOptions{})
	if err != nil {
		return nil, err
	}
	return render.Chart(c, render.ChartOptions{}), nil
}

func (f fairleadSDK) uninstall(ctx context.Context, name string) error {
	_, err := f.client.Uninstall(ctx, f.key(name), action.UninstallOptions{Run: noHooks})
	return err
}

func (f fairleadSDK) list(ctx context.Context) ([]listed, error) {
	summaries, err := f.client.List(ctx, action.ListOptions{Namespace: f.namespace})
	var found []listed
	for _, s := range summaries {
		found = append(found, listed{s.Chart.Name, s.Revision})
	}
	return found, err
}

type fairleadChart struct {
	fairleadSDK
	source render.Source
	opts   action.DeployOptions
}

func (c fairleadChart) install(ctx context.Context, name string) error {
	_, err := c.client.Install(ctx, c.key(name), c.source, c.opts)
	return err
}

func (c fairleadChart) upgrade(ctx context.Context, name string) error {
	_, err := c.client.Upgrade(ctx, c.key(name), c.source, c.opts)
	return err
}

func (c fairleadChart) reconcile(ctx context.Context, name string) error {
	_, err := c.client.Deploy(ctx, c.key(name), c.source, c.opts)
	return err
}
