package report_test

import (
	"context"
	"log"
	"os"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func shop(colour string) render.Source {
	c, err := chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")},
		{Name: "templates/look.yaml", Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: look}, data: {colour: " + colour + "}}")},
	}, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	return render.Chart(c, render.ChartOptions{})
}

func ExamplePlan() {
	ctx, key := context.Background(), release.Key{Namespace: "default", Name: "web"}
	client, err := action.New(memcluster.New(memcluster.Options{}).Config(), action.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := client.Deploy(ctx, key, shop("red"), action.DeployOptions{}); err != nil {
		log.Fatal(err)
	}
	source := shop("blue")

	plan, err := client.PlanDeploy(ctx, key, source, action.DeployOptions{})
	if plan == nil { // a plan that cannot be executed comes beside its error, and is worth showing
		log.Fatal(err)
	}
	if err := report.Plan(plan).WriteText(os.Stdout, report.TextOptions{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// Plan: upgrade default/web  (shop-1.0.0, new revision 2, server-side apply)
	//
	//   changes configuration    1  ConfigMap default/look
	//
	// ~ update ConfigMap default/look  (shop/templates/look.yaml)
	//   data.colour
	//     - red
	//     + blue
	//
	// 1 to update
}
