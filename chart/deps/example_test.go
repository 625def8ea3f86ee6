package deps_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/deps"
	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
)

func ExampleResolve() {
	ctx := context.Background()
	repositoryURL, stop := charttest.Example("db", "1.4.0", "2.0.0")
	defer stop()
	shop, err := chart.New([]chart.File{{Name: "Chart.yaml", Data: []byte(`
apiVersion: v2
name: shop
version: 1.0.0
dependencies:
  - name: db
    version: ^1
    repository: ` + repositoryURL)}}, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}

	complete, err := deps.Resolve(ctx, shop, deps.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(complete.Subcharts()[0].Metadata().Version)
	// Output: 1.4.0
}
