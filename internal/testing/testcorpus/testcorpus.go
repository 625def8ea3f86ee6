// Package testcorpus finds the public charts that FAIRLEAD_CORPUS names, for
// tests. A test that asks for them is skipped if the variable is not set.
package testcorpus

import (
	"os"
	"path/filepath"
	"testing"
)

// Dir returns the corpus folder.
func Dir(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("FAIRLEAD_CORPUS")
	if dir == "" {
		t.Skip("set FAIRLEAD_CORPUS to a folder of public charts")
	}
	return dir
}

// Archives returns the paths of the corpus's chart archives, sorted.
func Archives(t testing.TB) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(Dir(t), "charts", "*.tgz"))
	if len(paths) == 0 {
		t.Fatalf("FAIRLEAD_CORPUS holds no charts/*.tgz (error: %v)", err)
	}
	return paths
}
