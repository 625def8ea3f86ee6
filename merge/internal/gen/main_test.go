package main

import (
	"os"
	"testing"
)

func TestTableIsCurrent(t *testing.T) {
	stored, err := os.ReadFile("../../builtin.txt")
	if err != nil {
		t.Fatal(err)
	}
	if string(stored) != table() {
		t.Error("builtin.txt is stale: run go generate ./merge")
	}
}
