package action_test

import (
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/render"
)

func ExampleApproval() {
	client, source, _ := installed()
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	ok(client.Deploy(ctx, key, ok(render.ReadManifests("claim.yaml", strings.NewReader(claim), render.ManifestOptions{})), action.DeployOptions{}))

	keepData := func(plan *action.Plan) error {
		if plan.Risk() == action.RiskData {
			return errors.New("never delete a claim")
		}
		return nil
	}
	_, err := client.Deploy(ctx, key, source, action.DeployOptions{Approve: keepData})
	fmt.Println(err)
	// Output: never delete a claim
}

func ExampleClient_CompareRevisions() {
	client, source, _ := installed()
	ok(client.Deploy(ctx, key, source, action.DeployOptions{Values: replicas(3)}))

	plan, err := client.CompareRevisions(ctx, key, 1, 2)
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range plan.Changes {
		fmt.Println(change.Object.Kind, change.Risk, change.Fields[0].Path)
	}
	// Output: Deployment config spec.replicas
}

func ExampleDeployOptions_sensitive() {
	client, _, _ := installed()
	source := render.Chart(ok(chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: web, version: 1.0.0}")},
		{Name: "templates/c.yaml", Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {flag: --licence={{ .Values.licence }}}}")},
	}, chart.LoadOptions{})), render.ChartOptions{})
	vals := ok(values.From(map[string]any{"licence": "made-up-0042"}))

	opts := action.DeployOptions{Values: vals, Sensitive: []string{"licence", "db.url"}}
	fmt.Println(ok(client.PlanDeploy(ctx, key, source, opts)).Changes[0].Result.Object["data"])
	// Output: map[flag:--licence=(hidden)]
}
