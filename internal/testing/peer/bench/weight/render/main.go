//go:build bench

// Render is the least program that prints a chart's manifest with fairlead.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/render"
)

func main() {
	c, err := chart.LoadPath(os.Args[1], chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := render.Chart(c, render.ChartOptions{}).Render(context.Background(), render.Input{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Manifest)
}
