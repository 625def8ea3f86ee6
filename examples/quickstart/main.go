// Quickstart installs an embedded chart, reviews and executes an upgrade, rolls
// it back and uninstalls. It uses a cluster in memory, or with -kubeconfig a
// real one, where it works in the namespace fairlead-quickstart.
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Without "all:", Go would leave out files such as _helpers.tpl.
//
//go:embed all:chart
var files embed.FS

func main() {
	kubeconfig := flag.String("kubeconfig", "", "use this real cluster")
	flag.Parse()
	config := memcluster.New(memcluster.Options{}).Config()
	if *kubeconfig != "" {
		var err error
		if config, err = clientcmd.BuildConfigFromFlags("", *kubeconfig); err != nil {
			log.Fatal(err)
		}
	}
	if err := tour(context.Background(), config, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func tour(ctx context.Context, config *rest.Config, out io.Writer) error {
	client, err := action.New(config, action.Options{})
	if err != nil {
		return err
	}
	web, err := chart.Load(files, chart.LoadOptions{})
	if err != nil {
		return err
	}
	key, source := release.Key{Namespace: "fairlead-quickstart", Name: "web"}, render.Chart(web, render.ChartOptions{})
	show := func(e action.Event) { fmt.Fprintln(out, e.Message) }

	if _, err := client.Deploy(ctx, key, source, action.DeployOptions{CreateNamespace: true, OnEvent: show}); err != nil {
		return err
	}

	three, err := values.From(map[string]any{"replicas": 3})
	if err != nil {
		return err
	}
	plan, err := client.PlanDeploy(ctx, key, source, action.DeployOptions{Values: three})
	if err != nil {
		return err
	}
	if err := report.Plan(plan).WriteText(out, report.TextOptions{}); err != nil {
		return err
	}
	if _, err := client.Execute(ctx, plan, action.ExecuteOptions{OnEvent: show}); err != nil {
		return err
	}

	if _, err := client.Rollback(ctx, key, action.RollbackOptions{OnEvent: show}); err != nil {
		return err
	}
	_, err = client.Uninstall(ctx, key, action.UninstallOptions{OnEvent: show})
	return err
}
