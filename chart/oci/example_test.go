package oci_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/oci"
)

func Example() {
	ctx := context.Background()
	server := httptest.NewServer(charttest.NewRegistry())
	defer server.Close()
	host, archive := server.Listener.Addr().String(), charttest.Archive("web", "1.2.0")
	opts := oci.Options{PlainHTTP: true}

	pushed, err := oci.Push(ctx, "oci://"+host+"/charts", archive, oci.PushOptions{Options: opts})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pushed.Reference.Repository, pushed.Reference.Tag)

	web, err := oci.Open("oci://"+host+"/charts/web", opts)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(web.Versions(ctx))
	// Output:
	// charts/web 1.2.0
	// [1.2.0] <nil>
}
