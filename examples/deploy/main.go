// Deploy installs or upgrades a chart on the cluster of a given kubeconfig.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: deploy KUBECONFIG CHART [VALUES_FILE...]")
	}
	if err := deploy(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func deploy(kubeconfig, chartPath string, valuesFiles []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client, err := action.New(config, action.Options{})
	if err != nil {
		return err
	}
	web, err := chart.LoadPath(chartPath, chart.LoadOptions{}) // a directory or a .tgz
	if err != nil {
		return err
	}
	vals, err := values.Flags{Files: valuesFiles}.Values()
	if err != nil {
		return err
	}

	key := release.Key{Namespace: "shop", Name: "web"}
	result, err := client.Deploy(ctx, key, render.Chart(web, render.ChartOptions{}), action.DeployOptions{
		Values:          vals,
		CreateNamespace: true,
		Run:             action.RunOptions{Wait: action.WaitReady, Timeout: 2 * time.Minute},
		OnEvent:         func(e action.Event) { fmt.Println(e.Message) },
	})
	if err != nil {
		return err
	}
	fmt.Println("revision", result.Release.Revision, "is", result.Release.Status)
	return nil
}
