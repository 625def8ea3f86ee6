package chart_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

var shopFiles = fstest.MapFS{
	"Chart.yaml": {Data: []byte(`apiVersion: v2
name: shop
version: 1.0.0
dependencies:
  - {name: db, version: 2.x, condition: db.enabled}
`)},
	"values.yaml":           {Data: []byte("replicas: 1\ndb:\n  size: 10Gi\n")},
	"values.schema.json":    {Data: []byte(`{"properties": {"replicas": {"type": "integer"}}}`)},
	"charts/db/Chart.yaml":  {Data: []byte("apiVersion: v2\nname: db\nversion: 2.1.0\n")},
	"charts/db/values.yaml": {Data: []byte("size: 1Gi\nuser: app\n")},
}

func ExampleLoad() {
	shop, err := chart.Load(shopFiles, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(shop.Metadata().Name, shop.Subcharts()[0].Metadata().Version)
	// Output: shop 2.1.0
}

func ExampleChart_Resolve() {
	shop, err := chart.Load(shopFiles, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	user, err := values.Flags{Set: []string{"db.size=50Gi,db.user=null"}}.Values()
	if err != nil {
		log.Fatal(err)
	}

	resolved, err := shop.Resolve(user)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resolved.Subcharts[0].Values)
	fmt.Println(resolved.Origins([]string{"db", "size"}))
	// Output:
	// map[global:map[] size:50Gi]
	// [--set db.size shop/values.yaml:3 shop/charts/db/values.yaml:1]
}

func ExampleResolved_Validate() {
	shop, err := chart.Load(shopFiles, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	user, err := values.Parse("prod.yaml", []byte("password: hunter2\nreplicas: many\n"))
	if err != nil {
		log.Fatal(err)
	}
	resolved, err := shop.Resolve(user)
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(resolved.Validate(context.Background(), chart.SchemaOptions{}))
	// Output:
	// values do not meet the chart's schema
	// shop/values.schema.json:
	//   replicas: got string, want integer (set by prod.yaml:2)
	//          1 | password: …
	//     >    2 | replicas: …
}

func ExampleStarter() {
	web, err := chart.Starter("web")
	if err != nil {
		log.Fatal(err)
	}
	var archive bytes.Buffer
	if err := web.WriteArchive(&archive); err != nil {
		log.Fatal(err)
	}
	loaded, err := chart.LoadArchive(&archive, chart.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(loaded.Digest() == web.Digest())
	// Output: true
}
