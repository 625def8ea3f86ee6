package tracing_test

import (
	"context"
	"log"

	"go.opentelemetry.io/otel"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/examples/operator/tracing"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

var (
	ctx    = context.Background()
	client *action.Client
	key    release.Key
	source render.Source
)

func ExampleOnEvent() {
	_, err := client.Deploy(ctx, key, source, action.DeployOptions{
		Run:     action.RunOptions{OnFailure: action.RollBackOnFailure},
		OnEvent: tracing.OnEvent(ctx, otel.Tracer("deployer")),
	})
	if err != nil {
		log.Fatal(err)
	}
}
