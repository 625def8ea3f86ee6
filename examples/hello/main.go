// Hello installs a chart on a cluster in memory, and prints the plan of an upgrade.
package main

import (
	"context"
	"log"
	"os"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func main() {
	ctx := context.Background()
	config := memcluster.New(memcluster.Options{}).Config() // or any *rest.Config
	client := must(action.New(config, action.Options{}))
	web := render.Chart(must(chart.Starter("web")), render.ChartOptions{}) // or chart.LoadPath
	key := release.Key{Namespace: "default", Name: "shop"}
	must(client.Deploy(ctx, key, web, action.DeployOptions{}))

	vals := must(values.Flags{Set: []string{"replicas=3,image.tag=1.29"}}.Values())
	plan := must(client.PlanDeploy(ctx, key, web, action.DeployOptions{Values: vals}))
	if err := report.Plan(plan).WriteText(os.Stdout, report.TextOptions{}); err != nil {
		log.Fatal(err)
	}
	must(client.Execute(ctx, plan, action.ExecuteOptions{}))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
