package fetch_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

func Example() {
	ctx := context.Background()
	repositoryURL, stop := charttest.Example("web", "1.2.0", "1.10.0", "2.0.0")
	defer stop()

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
