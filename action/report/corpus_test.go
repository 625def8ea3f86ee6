package report_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
	"github.com/fairlead-sdk/fairlead/render"
)

// TestPublicChartsGiveShortReports installs each chart, and then changes its
// version and all its images. With -artifacts, the reports are kept for reading.
func TestPublicChartsGiveShortReports(t *testing.T) {
	for _, path := range testcorpus.Archives(t) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".tgz"), func(t *testing.T) {
			c := must(chart.LoadPath(path, chart.LoadOptions{}))(t)
			client, _ := newClient(t)
			check := func(name string, plan *action.Plan) {
				text := asText(t, report.Plan(plan), false)
				lines := strings.Count(text, "\n")
				if t.Logf("%s: %d lines for %d changes", name, lines, len(plan.Changes)); lines >= 300 {
					t.Errorf("%s takes %d lines", name, lines)
				}
				for file, content := range map[string]string{name + ".txt": text, name + ".html": written(t, report.Plan(plan).WriteHTML)} {
					if err := os.WriteFile(filepath.Join(t.ArtifactDir(), file), []byte(content), 0o600); err != nil {
						t.Fatal(err)
					}
				}
			}
			source := render.Chart(c, render.ChartOptions{})
			plan, err := client.PlanDeploy(t.Context(), key, source, action.DeployOptions{})
			if plan == nil {
				t.Skipf("it does not render with its defaults: %.200v", err)
			}
			check("install", plan)
			if _, err := client.Deploy(t.Context(), key, source, action.DeployOptions{Run: action.RunOptions{NoHooks: true}}); err != nil {
				t.Skipf("this cluster cannot run it: %.200v", err)
			}
			if plan, err = client.PlanDeploy(t.Context(), key, nextVersion(t, c), action.DeployOptions{}); errors.Is(err, render.ErrRejected) {
				t.Skipf("it cannot be upgraded with its defaults: %.200v", err)
			} else if plan == nil {
				t.Fatal(err)
			}
			check("upgrade", plan)
		})
	}
}

func nextVersion(t *testing.T, c *chart.Chart) render.Source {
	files := c.AllFiles()
	for i, f := range files {
		if f.Name == "Chart.yaml" {
			files[i].Data = regexp.MustCompile(`(?m)^((?:appV|v)ersion: *["']?v?\d+\.\d+\.)`).ReplaceAll(f.Data, []byte("${1}9"))
		}
	}
	var retag func(tree any)
	retag = func(tree any) {
		items, _ := tree.([]any)
		for _, item := range items {
			retag(item)
		}
		fields, _ := tree.(map[string]any)
		for name, value := range fields {
			if image, ok := value.(string); ok && name == "image" {
				fields[name] = image + "-next"
			}
			retag(value)
		}
	}
	next := render.Chart(must(chart.New(files, chart.LoadOptions{}))(t), render.ChartOptions{})
	return render.PostRender(next, render.PostRenderer{Func: func(_ context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
		for _, o := range objects {
			retag(o.Object)
		}
		return objects, nil
	}})
}
