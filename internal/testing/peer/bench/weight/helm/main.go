//go:build bench

// Helm is the least program that installs a chart with Helm's SDK. Its arguments
// are a kubeconfig file, a namespace and a chart.
package main

import (
	"log"
	"os"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/loader"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

func main() {
	c, err := loader.Load(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	access := genericclioptions.NewConfigFlags(true)
	access.KubeConfig, access.Namespace = &os.Args[1], &os.Args[2]
	config := action.NewConfiguration()
	if err := config.Init(access, os.Args[2], "secret"); err != nil {
		log.Fatal(err)
	}
	install := action.NewInstall(config)
	install.ReleaseName, install.Namespace, install.WaitStrategy = "weighed", os.Args[2], kube.HookOnlyStrategy
	if _, err := install.Run(c, nil); err != nil {
		log.Fatal(err)
	}
}
