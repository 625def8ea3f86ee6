package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fairlead-sdk/fairlead/chart/repo"
)

func (t *tool) searchCommand() *cobra.Command {
	return group("search", "Search for charts", t.searchRepoCommand(), t.searchHubCommand())
}

// found is a search result in the JSON form that Helm prints.
type found struct {
	Name        string            `json:"name,omitempty"`
	URL         string            `json:"url,omitempty"`
	Version     string            `json:"version"`
	AppVersion  string            `json:"app_version"`
	Description string            `json:"description"`
	Repository  map[string]string `json:"repository,omitempty"`
}

type searchFlags struct {
	format      outputFormat
	width       uint
	mustFind    bool
	withRepoURL bool
}

func (f *searchFlags) register(flags *pflag.FlagSet) {
	f.format.register(flags)
	flags.UintVar(&f.width, "max-col-width", 50, "longest description to print in full; 0 for no limit")
	flags.BoolVar(&f.mustFind, "fail-on-no-result", false, "fail if nothing is found")
}

func (t *tool) printFound(f searchFlags, heading string, results []found) error {
	if len(results) == 0 && f.mustFind {
		return errors.New("no results found")
	}
	return t.print(f.format, append([]found{}, results...), func() error {
		if len(results) == 0 {
			t.sayf("No results found")
			return nil
		}
		columns := 4
		if f.withRepoURL {
			columns++
		}
		rows := [][]string{[]string{heading, "CHART VERSION", "APP VERSION", "DESCRIPTION", "REPO URL"}[:columns]}
		for _, r := range results {
			rows = append(rows, []string{r.Name + r.URL, r.Version, r.AppVersion, shorten(r.Description, f.width), r.Repository["url"]}[:columns])
		}
		return t.table(rows)
	})
}

func shorten(text string, width uint) string {
	if runes := []rune(text); width > 3 && uint(len(runes)) > width {
		return string(runes[:width-3]) + "..."
	}
	return text
}

func (t *tool) searchRepoCommand() *cobra.Command {
	var f searchFlags
	var opts repo.SearchOptions
	var devel bool
	cmd := &cobra.Command{
		Use:   "repo [TERM]",
		Short: "Search the saved indexes of the named repositories",
		RunE: func(cmd *cobra.Command, args []string) error {
			repositories, err := t.repositories(nil)
			if err != nil {
				return err
			}
			opts.Version = versionRange(opts.Version, devel)
			matches, warnings, err := repo.SearchSaved(cmd.Context(), t.paths.IndexDir, repositories, strings.Join(args, " "), opts)
			if err != nil {
				return err
			}
			for _, warning := range warnings {
				t.warnf("%s", warning)
			}
			var results []found
			for _, m := range matches {
				results = append(results, found{Name: m.Reference, Version: m.Entry.Version, AppVersion: m.Entry.AppVersion, Description: m.Entry.Description})
			}
			return t.printFound(f, "NAME", results)
		},
	}
	flags := cmd.Flags()
	f.register(flags)
	flags.BoolVarP(&opts.Regexp, "regexp", "r", false, "read the term as a regular expression")
	flags.BoolVarP(&opts.AllVersions, "versions", "l", false, "list every version")
	flags.StringVar(&opts.Version, "version", "", "range of versions to search")
	flags.BoolVar(&devel, "devel", false, "consider prereleases too, unless --version is given")
	return cmd
}

func (t *tool) searchHubCommand() *cobra.Command {
	var f searchFlags
	var endpoint string
	cmd := &cobra.Command{
		Use:   "hub [TERM]",
		Short: "Search Artifact Hub",
		RunE: func(cmd *cobra.Command, args []string) error {
			charts, err := repo.SearchHub(cmd.Context(), endpoint, strings.Join(args, " "), t.network())
			if err != nil {
				return err
			}
			var results []found
			for _, c := range charts {
				results = append(results, found{
					URL: c.URL, Version: c.Version, AppVersion: c.AppVersion, Description: c.Description,
					Repository: map[string]string{"name": c.Repository.Name, "url": c.Repository.URL},
				})
			}
			return t.printFound(f, "URL", results)
		},
	}
	f.register(cmd.Flags())
	cmd.Flags().StringVar(&endpoint, "endpoint", repo.DefaultHub, "address of the hub")
	cmd.Flags().BoolVar(&f.withRepoURL, "list-repo-url", false, "print each chart's repository too")
	return cmd
}
