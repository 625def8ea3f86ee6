package report_test

import (
	"slices"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

var key = release.Key{Namespace: "default", Name: "web"}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newClient(t testing.TB) (*action.Client, *rest.Config) {
	config := memcluster.New(memcluster.Options{}).Config()
	return must(action.New(config, action.Options{}))(t), config
}

// chartOf makes a chart of pairs of file name and content.
func chartOf(t testing.TB, pairs ...string) render.Source {
	files := []chart.File{{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")}}
	for pair := range slices.Chunk(pairs, 2) {
		files = append(files, chart.File{Name: pair[0], Data: []byte(pair[1])})
	}
	return render.Chart(must(chart.New(files, chart.LoadOptions{}))(t), render.ChartOptions{})
}

func set(t testing.TB, flag string) values.Values {
	return must(values.Flags{Set: []string{flag}}.Values())(t)
}

// upgrade installs a template with some values, and plans it with others.
func upgrade(t *testing.T, template, before, after string) *action.Plan {
	t.Helper()
	client, _ := newClient(t)
	source := chartOf(t, "templates/all.yaml", template)
	must(client.Deploy(t.Context(), key, source, action.DeployOptions{Values: set(t, before), Run: action.RunOptions{NoHooks: true}}))(t)
	return must(client.PlanDeploy(t.Context(), key, source, action.DeployOptions{Values: set(t, after), Explain: true}))(t)
}
