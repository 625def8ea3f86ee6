package repo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// SearchOptions tunes [Search].
type SearchOptions struct {
	// Regexp reads the term as a regular expression.
	Regexp bool
	// Version is the range to search. Empty means all but prereleases.
	Version string
	// AllVersions lists every version in the range, not only the newest.
	AllVersions bool
}

// Match is a result of [Search].
type Match struct {
	// Reference is "repository/chart".
	Reference string
	Entry     Entry
}

// Search looks for term, in any case, in the name, description and keywords of
// the charts in indexes, whose keys are the repositories' names. A match in the
// chart's name ranks first. The empty term matches everything.
func Search(indexes map[string]*Index, term string, opts SearchOptions) ([]Match, error) {
	if !opts.Regexp {
		term = regexp.QuoteMeta(term)
	}
	pattern, err := regexp.Compile("(?i)" + term)
	if err != nil {
		return nil, fmt.Errorf("search term: %w", err)
	}
	within, err := versions.Parse(opts.Version)
	if err != nil {
		return nil, err
	}
	var matches []Match
	ranks := map[string]int{}
	for repository, index := range indexes {
		if index == nil {
			continue
		}
		for name, entries := range index.Entries {
			reference := repository + "/" + name
			for _, e := range entries {
				if e.Removed || !within.Contains(e.Version) {
					continue
				}
				fields := append([]string{name, reference, e.Description}, e.Keywords...)
				if rank := slices.IndexFunc(fields, pattern.MatchString); rank >= 0 {
					ranks[reference] = cmp.Or(ranks[reference], 1+min(rank, 3))
					matches = append(matches, Match{reference, e})
				}
				if !opts.AllVersions {
					break
				}
			}
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int {
		return cmp.Or(ranks[a.Reference]-ranks[b.Reference], cmp.Compare(a.Reference, b.Reference))
	})
	return matches, nil
}

// DefaultHub is the address under which Artifact Hub answers Helm's searches.
const DefaultHub = "https://hub.helm.sh"

// HubChart is a result of [SearchHub].
type HubChart struct {
	Name, Description   string
	Version, AppVersion string // of the newest release
	// URL is the chart's page on the hub.
	URL string
	// Repository is where to get the chart.
	Repository Repository
}

// SearchHub asks the hub at endpoint, usually [DefaultHub], for charts.
func SearchHub(ctx context.Context, endpoint, term string, opts remote.Options) ([]HubChart, error) {
	hub, err := New(Repository{URL: endpoint}, opts)
	if err != nil {
		return nil, err
	}
	u := hub.base.JoinPath("api/chartsvc/v1/charts/search")
	u.RawQuery = url.Values{"q": {term}}.Encode()
	body, err := hub.transfer.Get(ctx, transfer.Request{URL: u, Limit: 4 * transfer.MaxSmallBytes, Text: true, Quiet: true})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data []struct {
			ID          string
			ArtifactHub struct{ PackageURL string }
			Attributes  struct {
				Name, Description string
				Repo              struct{ Name, URL string }
			}
			Relationships struct {
				LatestChartVersion struct {
					Data struct {
						Version    string
						AppVersion string `json:"app_version"`
					}
				}
			}
		}
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return nil, &remote.TransferError{URL: transfer.Display(u), Err: fmt.Errorf("the reply is not a hub's search result: %w", err)}
	}
	charts := make([]HubChart, len(reply.Data))
	for i, d := range reply.Data {
		latest := d.Relationships.LatestChartVersion.Data
		charts[i] = HubChart{
			Name: d.Attributes.Name, Description: d.Attributes.Description,
			Version: latest.Version, AppVersion: latest.AppVersion,
			URL:        cmp.Or(d.ArtifactHub.PackageURL, transfer.Display(hub.base.JoinPath("charts", d.ID))),
			Repository: Repository{Name: d.Attributes.Repo.Name, URL: d.Attributes.Repo.URL},
		}
	}
	return charts, nil
}
