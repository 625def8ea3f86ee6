package main

import (
	"strings"
	"testing"
)

func TestThePlatformIsPlannedAndDeployed(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), &out)
	if !strings.Contains(out.String(), "Database shop/orders") || !strings.HasSuffix(out.String(), "operators/databases deployed\nshop/orders deployed\nshop/web deployed\n") {
		t.Errorf("%v\n%s", err, &out)
	}
}
