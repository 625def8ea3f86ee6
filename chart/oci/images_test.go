package oci_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

func TestResolveImageGivesTheDigestOfAnIndex(t *testing.T) {
	registry := charttest.NewRegistry()
	host := strings.TrimPrefix(charttest.Registry(t, registry.ServeHTTP), oci.Scheme)
	index := `{"schemaVersion": 2, "manifests": [` + putManifest(t, registry, "amd64", manifestType, imageBody, "") + `]}`
	putManifest(t, registry, "1_2", indexType, index, "")
	resolver := charttest.Must(oci.NewImageResolver(plain()))
	if got, err := resolver.ResolveImage(t.Context(), host+"/web:1_2"); got != transfer.Digest([]byte(index)) {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := resolver.ResolveImage(t.Context(), host+"/web:absent"); !errors.Is(err, remote.ErrNotFound) {
		t.Errorf("a missing tag: %v", err)
	}
	if _, err := resolver.ResolveImage(t.Context(), "web"); !errors.As(err, new(*remote.ReferenceError)) {
		t.Errorf("a name without a registry: %v", err)
	}
}

func TestResolveImageOnARealRegistry(t *testing.T) {
	host, login := dockerRegistry(t, "hunter2"), remote.Access{Username: "me", Password: "hunter2"}
	opts := plain()
	opts.Access = login
	pushed := push(t, oci.Scheme+host, "1.0.0", opts)
	if _, err := oci.NewImageResolver(opts); err == nil {
		t.Error("credentials for any registry were accepted")
	}
	opts = plain()
	if _, err := charttest.Must(oci.NewImageResolver(opts)).ResolveImage(t.Context(), host+"/web:1.0.0"); !errors.Is(err, remote.ErrUnauthorized) {
		t.Errorf("without credentials: %v", err)
	}
	opts.Credentials = func(context.Context, string) (remote.Access, error) { return login, nil }
	if got, err := charttest.Must(oci.NewImageResolver(opts)).ResolveImage(t.Context(), host+"/web:1.0.0"); got != pushed.Reference.Digest {
		t.Errorf("got %s, %v", got, err)
	}
}
