// Platform deploys an operator, its custom resources and an application as one
// stack, on an empty cluster in memory.
package main

import (
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/action/stack"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

//go:embed all:operator all:database all:shop
var charts embed.FS

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func source(name string) render.Source {
	files, err := fs.Sub(charts, name)
	if err != nil {
		log.Fatal(err)
	}
	c, err := chart.Load(files, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	return render.Chart(c, render.ChartOptions{})
}

func run(ctx context.Context, out io.Writer) error {
	client, err := action.New(memcluster.New(memcluster.Options{}).Config(), action.Options{})
	if err != nil {
		return err
	}
	create := action.DeployOptions{CreateNamespace: true}
	platform := stack.Stack{Client: client, Name: "platform", Releases: []stack.Release{
		{Key: release.Key{Namespace: "operators", Name: "databases"}, Source: source("operator"), Options: create},
		{Key: release.Key{Namespace: "shop", Name: "orders"}, Source: source("database"), Options: create, Needs: []string{"operators/databases"}},
		{Key: release.Key{Namespace: "shop", Name: "web"}, Source: source("shop"), Needs: []string{"shop/orders"}},
	}}
	result, err := platform.Deploy(ctx, stack.Options{
		AllOrNothing: true,
		Approve:      func(plan *stack.Plan) error { return plan.Report().WriteText(out, report.TextOptions{}) },
	})
	if err != nil {
		return err
	}
	for _, r := range result.Releases {
		fmt.Fprintln(out, r.ID, r.Outcome)
	}
	return nil
}
