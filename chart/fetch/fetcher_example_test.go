package fetch_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/url"
	"testing/fstest"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// A fetcher teaches the client another URL scheme, for charts, indexes and
// dependencies. A real one would call the S3 client here.
func Example_fetcher() {
	web, err := chart.Starter("web")
	if err != nil {
		log.Fatal(err)
	}
	var archive bytes.Buffer
	if err := web.WriteArchive(&archive); err != nil {
		log.Fatal(err)
	}
	buckets := fstest.MapFS{
		"charts/stable/web-0.1.0.tgz": {Data: archive.Bytes()},
		"charts/stable/index.yaml":    {Data: []byte(`{"apiVersion": "v1", "entries": {"web": [{"name": "web", "version": "0.1.0", "urls": ["web-0.1.0.tgz"]}]}}`)},
	}
	ctx := context.Background()

	s3 := remote.FetcherFunc(func(_ context.Context, u *url.URL) (io.ReadCloser, error) {
		return buckets.Open(u.Host + u.Path)
	})
	client := fetch.New(fetch.Options{Remote: remote.Options{Fetchers: map[string]remote.Fetcher{"s3": s3}}})
	result, err := client.Get(ctx, fetch.Request{Ref: "web", Repository: "s3://charts/stable"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Source)
	// Output: s3://charts/stable/web-0.1.0.tgz
}
