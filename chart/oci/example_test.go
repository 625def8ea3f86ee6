package oci_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/oci"
)

func Example() {
	ctx := context.Background()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	starter, err := chart.Starter("web")
	if err != nil {
		log.Fatal(err)
	}
	var packed bytes.Buffer
	if err := starter.WriteArchive(&packed); err != nil {
		log.Fatal(err)
	}
	host, archive := server.Listener.Addr().String(), packed.Bytes()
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
	// charts/web 0.1.0
	// [0.1.0] <nil>
}
