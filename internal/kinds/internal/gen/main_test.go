package main

import (
	"os"
	"testing"
)

func TestKindsAreCurrent(t *testing.T) {
	if stored, err := os.ReadFile("../../kinds.txt"); err != nil || string(stored) != table() {
		t.Errorf("kinds.txt is stale or unreadable (%v): run go generate ./internal/kinds", err)
	}
}
