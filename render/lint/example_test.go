package lint_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/render/lint"
)

func ExampleChart() {
	ctx := context.Background()
	c, err := chart.Starter("web")
	if err != nil {
		log.Fatal(err)
	}
	vals, err := values.Parse("prod.yaml", []byte("image:\n  tga: \"1.2\"\n"))
	if err != nil {
		log.Fatal(err)
	}
	report, err := lint.Chart(ctx, c, lint.Options{Input: render.Input{
		Values:       vals,
		Capabilities: render.Capabilities{KubeVersion: "1.34.3"},
	}})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range report.Findings {
		if f.Severity != lint.Info {
			fmt.Println(f)
		}
	}
	fmt.Println("fails if strict:", report.Failed(true))
	// Output:
	// [WARNING] prod.yaml:2: no template reads the value image.tga (did you mean image.tag?) (unused-value)
	// fails if strict: true
}
