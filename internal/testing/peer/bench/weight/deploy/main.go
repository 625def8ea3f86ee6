//go:build bench

// Deploy is the least program that deploys a chart with fairlead. Its arguments
// are a kubeconfig file, a namespace and a chart.
package main

import (
	"context"
	"log"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func main() {
	if err := deploy(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func deploy(kubeconfig, namespace, path string) error {
	c, err := chart.LoadPath(path, chart.LoadOptions{})
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client, err := action.New(config, action.Options{})
	if err != nil {
		return err
	}
	key := release.Key{Namespace: namespace, Name: "weighed"}
	_, err = client.Deploy(context.Background(), key, render.Chart(c, render.ChartOptions{}), action.DeployOptions{})
	return err
}
