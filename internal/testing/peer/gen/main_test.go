package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

func TestTablesAreCurrent(t *testing.T) {
	for path, table := range tables {
		if stored, err := os.ReadFile(path); err != nil || string(stored) != table() {
			t.Errorf("%s is stale or unreadable (%v): run go generate -C internal/testing/peer ./gen", path, err)
		}
	}
	if module, err := os.ReadFile("../go.mod"); err != nil || !strings.Contains(string(module), fmt.Sprintf("k8s.io/api v0.%d.", kinds.CatalogMinor)) {
		t.Error("kinds.CatalogMinor is not the version of k8s.io/api")
	}
}
