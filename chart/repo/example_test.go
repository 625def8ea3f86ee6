package repo_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

func Example() {
	repositoryURL, stop := charttest.Example("web", "1.2.0", "1.10.0", "2.0.0-rc.1")
	defer stop()

	client, err := repo.New(repo.Repository{URL: repositoryURL}, remote.Options{})
	if err != nil {
		log.Fatal(err)
	}
	index, err := client.Index(context.Background(), "web") // parses no other chart's entries
	if err != nil {
		log.Fatal(err)
	}
	newest, err := index.Find("web", "")
	fmt.Println(len(index.Entries["web"]), newest.Version, err)
	// Output: 3 1.10.0 <nil>
}
