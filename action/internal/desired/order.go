package desired

import (
	"cmp"
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
)

// recordOrder notes in a new revision that it is ordered, so that a rollback
// and an uninstall are too.
func recordOrder(s *State, next *release.Release) error {
	if !s.Options.Ordered() {
		return nil
	}
	c := s.Rendered.Chart
	next.Inputs.Ordered, next.Inputs.SubchartOrder = true, map[string][]string{}
	return subchartOrder(c, c.Metadata.Name, next.Inputs.SubchartOrder)
}

// subchartOrder adds to order what depends-on says in the Chart.yaml of c, whose
// templates are under path, and in those of its subcharts. The key is not part
// of chart.Dependency, which must hash into Chart.lock as it does under Helm.
func subchartOrder(c *chart.Resolved, path string, order map[string][]string) error {
	var metadata struct {
		Dependencies []struct {
			Name, Alias string
			DependsOn   []string `json:"depends-on"`
		}
	}
	text, _ := c.Chart.File("Chart.yaml")
	if err := yaml.Unmarshal(text, &metadata); err != nil {
		return fmt.Errorf("%s/Chart.yaml: depends-on must be a list of names: %w", path, err)
	}
	declared := map[string]bool{}
	for _, d := range metadata.Dependencies {
		declared[cmp.Or(d.Alias, d.Name)] = true
	}
	for _, d := range metadata.Dependencies {
		own := path + "/charts/" + cmp.Or(d.Alias, d.Name)
		for _, name := range d.DependsOn {
			if !declared[name] {
				return fmt.Errorf("%s/Chart.yaml: %s depends on %q, which is not a dependency of the chart", path, d.Name, name)
			}
			order[own] = append(order[own], path+"/charts/"+name)
		}
	}
	for _, sub := range c.Subcharts {
		if err := subchartOrder(sub, path+"/charts/"+sub.Metadata.Name, order); err != nil {
			return err
		}
	}
	return nil
}
