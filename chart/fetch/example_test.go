package fetch_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// webRepository serves three versions of a chart.
func webRepository() *httptest.Server {
	mux, index := http.NewServeMux(), "apiVersion: v1\nentries:\n  web:\n"
	for _, version := range []string{"1.2.0", "1.10.0", "2.0.0"} {
		index += fmt.Sprintf("  - {name: web, version: %s, urls: [web-%[1]s.tgz]}\n", version)
		web, err := chart.New([]chart.File{{Name: "Chart.yaml", Data: []byte("apiVersion: v2\nname: web\nversion: " + version)}}, chart.LoadOptions{})
		if err != nil {
			log.Fatal(err)
		}
		mux.HandleFunc("/web-"+version+".tgz", func(w http.ResponseWriter, _ *http.Request) { _ = web.WriteArchive(w) })
	}
	mux.HandleFunc("/index.yaml", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, index) })
	return httptest.NewServer(mux)
}

func Example() {
	ctx := context.Background()
	server := webRepository()
	defer server.Close()
	repositoryURL := server.URL

	client := fetch.New(fetch.Options{})
	result, err := client.Get(ctx, fetch.Request{Ref: "web", Repository: repositoryURL, Version: "^1"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Chart.Metadata().Version)

	_, err = client.Get(ctx, fetch.Request{Ref: "web", Repository: repositoryURL, Version: "1.3.0"})
	if missing, ok := errors.AsType[*remote.VersionNotFoundError](err); ok {
		fmt.Println("try one of", missing.Nearest)
	}
	// Output:
	// 1.10.0
	// try one of [2.0.0 1.10.0 1.2.0]
}

// A command-line tool shares Helm's repositories, logins and caches.
func ExampleHelmPaths() {
	opts := fetch.HelmPaths(os.Getenv).Options()
	opts.Remote.Proxy = http.ProxyFromEnvironment
	client := fetch.New(opts)

	result, err := client.Get(context.Background(), fetch.Request{Ref: "stable/web"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Source)
}

func ExampleMemory() {
	ctx := context.Background()
	server := webRepository()
	defer server.Close()
	request := fetch.Request{Ref: "web", Repository: server.URL, Version: "^1"}

	charts := fetch.NewMemory(fetch.New(fetch.Options{}), 128<<20)
	for range 2 {
		result, err := charts.Get(ctx, request, 5*time.Minute)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Version, result.Cached)
	}
	// Output:
	// 1.10.0 false
	// 1.10.0 true
}
