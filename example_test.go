package fairlead_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func deploy(ctx context.Context, config *rest.Config, path string) (*action.Result, error) {
	client, err := action.New(config, action.Options{})
	if err != nil {
		return nil, err
	}
	web, err := chart.LoadPath(path, chart.LoadOptions{})
	if err != nil {
		return nil, err
	}
	key := release.Key{Namespace: "shop", Name: "web"}
	return client.Deploy(ctx, key, render.Chart(web, render.ChartOptions{}), action.DeployOptions{CreateNamespace: true})
}

func Example() {
	config := memcluster.New(memcluster.Options{}).Config()
	for range 2 {
		result, err := deploy(context.Background(), config, "examples/quickstart/chart")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("revision", result.Release.Revision, "with", len(result.Changes), "writes")
	}
	// Output:
	// revision 1 with 3 writes
	// revision 1 with 0 writes
}
