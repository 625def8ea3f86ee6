package guides

import (
	"context"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// DeployScaled deploys a release whose Deployment "web" is scaled by someone else.
func DeployScaled(ctx context.Context, client *action.Client, key release.Key, source render.Source) error {
	_, err := client.Deploy(ctx, key, source, action.DeployOptions{
		Apply: action.ApplyOptions{Ignore: []apply.IgnoreRule{
			{Selector: apply.Selector{Kind: "Deployment", Name: "web"}, Path: "spec.replicas"},
		}},
	})
	return err
}

// YieldReplicas is an OnConflict function that keeps a replica count that
// someone else has set, and fails on every other conflict.
func YieldReplicas(conflict apply.Conflict) apply.Resolution {
	if conflict.Path.String() == "spec.replicas" {
		return apply.Yield
	}
	return apply.Fail
}
