package apply

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestLongLogLinesAreCutAfterHiding(t *testing.T) {
	padding := strings.Repeat("x", maxLogLineRunes-5)
	got := newLogCleaner([]*unstructured.Unstructured{{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "stringData": map[string]any{"t": "made-up-token"}}}}).lines(padding + " made-up-token and more")
	if want := padding + " (hid…"; len(got) != 1 || got[0] != want {
		t.Errorf("got %q", got)
	}
}
