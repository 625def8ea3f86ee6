package deps_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/deps"
)

// dbRepository serves version 0.1.0 of a chart named db.
func dbRepository() *httptest.Server {
	db, err := chart.Starter("db")
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/db-0.1.0.tgz", func(w http.ResponseWriter, _ *http.Request) { _ = db.WriteArchive(w) })
	mux.HandleFunc("/index.yaml", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "{apiVersion: v1, entries: {db: [{name: db, version: 0.1.0, urls: [db-0.1.0.tgz]}]}}")
	})
	return httptest.NewServer(mux)
}

func ExampleResolve() {
	ctx := context.Background()
	server := dbRepository()
	defer server.Close()
	shop, err := chart.New([]chart.File{{Name: "Chart.yaml", Data: []byte(`
apiVersion: v2
name: shop
version: 1.0.0
dependencies:
  - name: db
    version: 0.x
    repository: ` + server.URL)}}, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}

	complete, err := deps.Resolve(ctx, shop, deps.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(complete.Subcharts()[0].Metadata().Version)
	// Output: 0.1.0
}
