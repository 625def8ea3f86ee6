package main

import (
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func TestTour(t *testing.T) {
	for name, config := range map[string]func(*testing.T) *rest.Config{
		"in memory": func(*testing.T) *rest.Config { return memcluster.New(memcluster.Options{}).Config() },
		"real":      func(t *testing.T) *rest.Config { return testcluster.Shared(t).Config() },
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			if err := tour(t.Context(), config(t), &out); err != nil {
				t.Fatal(err)
			}
			for _, want := range []string{"created Deployment", "spec.replicas", "+ 3", "rollback of fairlead-quickstart/web done", "deleted Service"} {
				if !strings.Contains(out.String(), want) {
					t.Errorf("no %q in:\n%s", want, &out)
				}
			}
		})
	}
}
