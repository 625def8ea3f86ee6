package main

import (
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

func check(t *testing.T, cfg *rest.Config) {
	var out strings.Builder
	if err := run(t.Context(), cfg, &out); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, row := range []string{
		"image web:2 (helm) web:2 (helm) web:1 (helm) web:2 (helm)",
		"replicas 5 (someone) 3 (helm) 5 (someone) 5 (someone)",
		"label tier - - front (helm) -",
		"label team" + strings.Repeat(" ops (someone)", 4),
		"proxy" + strings.Repeat(" proxy:1 (someone)", 4),
		`server-side: spec.replicas conflicts with "someone" (5, wanted 3): fail`,
	} {
		if !strings.Contains(got, row) {
			t.Errorf("%q is missing from\n%s", row, out.String())
		}
	}
}

func TestInMemory(t *testing.T) { check(t, memcluster.New(memcluster.Options{}).Config()) }

func TestOnRealServer(t *testing.T) {
	check(t, testcluster.Start(t, testcluster.Options{NoControllers: true}).Config())
}
