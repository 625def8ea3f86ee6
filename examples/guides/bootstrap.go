package guides

import (
	"context"
	"fmt"
	"io"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/action/stack"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Bootstrap deploys an operator, a database that the operator manages, and an
// application that uses the database.
func Bootstrap(ctx context.Context, client *action.Client, out io.Writer) error {
	charts, err := fetch.New(fetch.Options{}).GetAll(ctx, []fetch.Request{
		{Ref: "./operator"}, // or {Ref: "oci://registry.example/charts/operator", Version: "1.4.0"}
		{Ref: "./database"},
		{Ref: "./shop"},
	})
	if err != nil {
		return err
	}
	source := func(i int) render.Source { return render.Chart(charts[i].Chart, render.ChartOptions{}) }
	options := action.DeployOptions{CreateNamespace: true}

	platform := stack.Stack{Client: client, Name: "platform", Releases: []stack.Release{
		{Key: release.Key{Namespace: "operators", Name: "databases"}, Source: source(0), Options: options},
		{Key: release.Key{Namespace: "shop", Name: "orders"}, Source: source(1), Options: options, Needs: []string{"operators/databases"}},
		{Key: release.Key{Namespace: "shop", Name: "web"}, Source: source(2), Options: options, Needs: []string{"shop/orders"}},
	}}
	result, err := platform.Deploy(ctx, stack.Options{
		// Called before the first write. An error stops the deploy.
		Approve: func(plan *stack.Plan) error { return plan.Report().WriteText(out, report.TextOptions{}) },
	})
	if result != nil { // it is set after a failure too, if anything ran
		for _, r := range result.Releases {
			fmt.Fprintln(out, r.ID, r.Outcome)
		}
	}
	return err
}
