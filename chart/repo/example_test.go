package repo_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `apiVersion: v1
entries:
  web:
  - {name: web, version: 1.2.0, urls: [web-1.2.0.tgz]}
  - {name: web, version: 1.10.0, urls: [web-1.10.0.tgz]}
  - {name: web, version: 2.0.0-rc.1, urls: [web-2.0.0-rc.1.tgz]}
`)
	}))
	defer server.Close()
	repositoryURL := server.URL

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
