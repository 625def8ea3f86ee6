package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
)

func TestLint(t *testing.T) {
	s, dir := newShell(t), filepath.Join(t.TempDir(), "web")
	s.ok("create", dir)
	if out := s.ok("lint", "--strict", "--with-subcharts", "--kube-version", "1.34", dir); !strings.Contains(out, "[INFO]") || !strings.Contains(out, "1 chart(s) linted, 0 chart(s) failed") {
		t.Errorf("a new chart: %s", out)
	}
	if out := s.ok("lint", "--quiet", dir); out != "" {
		t.Errorf("--quiet: %s", out)
	}
	var all []linted
	if err := json.Unmarshal([]byte(s.ok("lint", dir, "--quiet", "--set", "image.tga=1", "-o", "json")), &all); err != nil {
		t.Fatal(err)
	}
	if len(all) != 1 || len(all[0].Findings) != 1 || all[0].Findings[0].Suggestion != "image.tag" {
		t.Errorf("a typo: %+v", all)
	}
	s.fails("1 chart(s) failed", "lint", dir, "--strict", "--set", "image.tga=1")
	s.fails("2 chart(s) linted, 1 chart(s) failed", "lint", filepath.Join(dir, "none"), dir)
	s.fails("not a Kubernetes version", "lint", dir, "--kube-version", "new")
}
