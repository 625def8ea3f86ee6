package main

import (
	"os/exec"
	"strings"
	"testing"
)

func TestPostRenderer(t *testing.T) {
	if _, err := exec.LookPath("sed"); err != nil {
		t.Skip(err)
	}
	s, dir := newShell(t), greetingChart(t)
	out := s.ok("template", dir, "--set", "greeting=@NAME@", "--post-renderer", "sed", "--post-renderer-args", "s/@NAME@/hi/")
	if !strings.Contains(out, "# Source: web/templates/config.yaml\n") || !strings.Contains(out, "greeting: hi\n") {
		t.Errorf("got\n%s", out)
	}
	s.fails("running sed: exit status", "template", dir, "--post-renderer", "sed", "--post-renderer-args", "s/")
	s.fails("there is no Kubernetes object", "template", dir, "--post-renderer", "sed", "--post-renderer-args", "d")
	s.fails("need --post-renderer", "template", dir, "--post-renderer-args", "d")
}
