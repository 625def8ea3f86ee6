package guides

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Plan runs on the pull request. It writes a Markdown report for the reviewers,
// saves the plan to planFile, and changes nothing in the cluster.
func Plan(ctx context.Context, client *action.Client, chartPath, valuesFile, planFile string, comment io.Writer) error {
	web, err := chart.LoadPath(chartPath, chart.LoadOptions{})
	if err != nil {
		return err
	}
	vals, err := values.Flags{Files: []string{valuesFile}}.Values()
	if err != nil {
		return err
	}
	key := release.Key{Namespace: "shop", Name: "web"}
	plan, err := client.PlanDeploy(ctx, key, render.Chart(web, render.ChartOptions{}), action.DeployOptions{
		Values:          vals,
		CreateNamespace: true,
		Explain:         true, // name the value or template line behind each change
		Run:             action.RunOptions{Wait: action.WaitReady, OnFailure: action.RollBackOnFailure, Timeout: 10 * time.Minute},
	})
	if plan != nil { // a plan with problems comes with an error, and its report lists them
		err = errors.Join(err, report.Plan(plan).WriteMarkdown(comment, report.MarkdownOptions{}))
	}
	if err != nil {
		return err
	}
	var saved bytes.Buffer
	if err := plan.Save(&saved); err != nil {
		return err
	}
	return os.WriteFile(planFile, saved.Bytes(), 0o600) // it contains the release's Secrets
}

// Execute runs after the approval. It needs neither the chart nor the values.
func Execute(ctx context.Context, client *action.Client, planFile string, log io.Writer) error {
	saved, err := os.ReadFile(planFile)
	if err != nil {
		return err
	}
	plan, err := action.ReadPlan(bytes.NewReader(saved))
	if err != nil {
		return err
	}
	_, err = client.Execute(ctx, plan, action.ExecuteOptions{
		OnEvent: func(e action.Event) { fmt.Fprintln(log, e.Message) },
	})
	if errors.Is(err, action.ErrStalePlan) {
		return fmt.Errorf("nothing was changed, plan and review again: %w", err)
	}
	return err
}
