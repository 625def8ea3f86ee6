package main

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart"
)

// A section returns the documents that show one aspect of a chart.
type section func(*chart.Chart) ([]string, error)

func (t *tool) showCommand() *cobra.Command {
	cmd := group("show", "Show the contents of a chart",
		t.showPart("all", "Show all of the below", showMetadata, showValues, showReadme, showCRDs),
		t.showPart("chart", "Show Chart.yaml", showMetadata),
		t.showPart("values", "Show values.yaml", showValues),
		t.showPart("readme", "Show the README", showReadme),
		t.showPart("crds", "Show the files under crds/", showCRDs),
	)
	cmd.Aliases = []string{"inspect"}
	return cmd
}

func (t *tool) showPart(name, short string, sections ...section) *cobra.Command {
	var f chartFlags
	cmd := &cobra.Command{
		Use:   name + " CHART",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := t.loadChart(cmd.Context(), args[0], &f)
			if err != nil {
				return err
			}
			var documents []string
			for _, show := range sections {
				texts, err := show(c)
				if err != nil {
					return err
				}
				for _, text := range texts {
					documents = append(documents, strings.TrimSuffix(text, "\n")+"\n")
				}
			}
			text := strings.Join(documents, "---\n")
			if isTerminal(t.stdout) { // a file gets the very bytes
				text = printable(text)
			}
			_, err = fmt.Fprint(t.stdout, text)
			return err
		},
	}
	f.registerLocation(cmd.Flags())
	registerLoad(cmd.Flags(), &f.load)
	return cmd
}

func showMetadata(c *chart.Chart) ([]string, error) {
	text, err := yaml.Marshal(c.Metadata())
	return []string{string(text)}, err
}

func showValues(c *chart.Chart) ([]string, error) {
	if text, _ := c.File("values.yaml"); len(text) > 0 {
		return []string{string(text)}, nil
	}
	return nil, nil
}

func showReadme(c *chart.Chart) ([]string, error) {
	for _, f := range c.Files() {
		if slices.Contains([]string{"readme.md", "readme.txt", "readme"}, strings.ToLower(f.Name)) {
			return []string{string(f.Data)}, nil
		}
	}
	return nil, nil
}

func showCRDs(c *chart.Chart) ([]string, error) {
	var texts []string
	for _, f := range c.Files() {
		if strings.HasPrefix(f.Name, "crds/") && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(f.Name))) {
			texts = append(texts, strings.TrimPrefix(string(f.Data), "---\n"))
		}
	}
	for _, sub := range c.Subcharts() {
		more, _ := showCRDs(sub)
		texts = append(texts, more...)
	}
	return texts, nil
}
