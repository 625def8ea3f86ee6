package repo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

const maxHubBytes, maxHubCharts = 64 << 20, 200_000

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
	var charts []HubChart
	err = hub.transfer.Stream(ctx, transfer.Request{URL: u, Limit: maxHubBytes, Text: true, Quiet: true}, func(body io.Reader) error {
		if charts, err = hub.readHubCharts(json.NewDecoder(body)); err != nil {
			// %v keeps an empty reply's io.EOF from counting as a dropped connection.
			return &remote.TransferError{URL: transfer.Display(u), Err: fmt.Errorf("the reply is not a hub's search result: %v", err)} //nolint:errorlint // see above
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return charts, nil
}

// hubResult is an item of the list "data" in a hub's reply.
type hubResult struct {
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

func (c *Client) readHubCharts(d *json.Decoder) ([]HubChart, error) {
	charts := []HubChart{}
	err := members(d, func(key string) error {
		if key != "data" {
			return d.Decode(new(json.RawMessage))
		}
		return within(d, '[', func() error {
			if len(charts) == maxHubCharts {
				return fmt.Errorf("it lists over %d charts", maxHubCharts)
			}
			var r hubResult
			err := d.Decode(&r)
			latest := r.Relationships.LatestChartVersion.Data
			charts = append(charts, HubChart{
				Name: r.Attributes.Name, Description: r.Attributes.Description,
				Version: latest.Version, AppVersion: latest.AppVersion,
				URL:        cmp.Or(r.ArtifactHub.PackageURL, transfer.Display(c.base.JoinPath("charts", r.ID))),
				Repository: Repository{Name: r.Attributes.Repo.Name, URL: r.Attributes.Repo.URL},
			})
			return err
		})
	})
	return charts, err
}
