package main

import (
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtiller"
)

func TestMigrate(t *testing.T) {
	s := newClusterShell(t)
	testtiller.Store(t, s.cluster.Config(), s.namespace, testtiller.Revision{Name: "old", Namespace: s.namespace, Number: 1, Values: "colour: red"})
	s.env["TILLER_NAMESPACE"] = s.namespace
	listed := func() bool { return strings.Contains(s.ok("migrate", "list"), "ConfigMap old.v1") }

	s.fails("either a release name or --all", "migrate", "convert")
	if out := s.ok("migrate", "convert", "old", "--dry-run"); !strings.HasPrefix(out, "would convert release") {
		t.Errorf("dry run: %q", out)
	}
	if got := s.run("migrate", "cleanup", "--yes"); !strings.Contains(got.stderr, "has not been converted") || !listed() {
		t.Errorf("early clean-up: %+v", got)
	}
	s.env["HELM_DRIVER"] = "memory"
	s.fails("would lose", "migrate", "convert", "old", "--delete-v2-releases")
	delete(s.env, "HELM_DRIVER")

	s.ok("migrate", "convert", "--all")
	if out := s.ok("get", "values", "old", "-n", s.namespace); !strings.Contains(out, "colour: red") {
		t.Errorf("values: %q", out)
	}
	if s.fails("--yes", "migrate", "cleanup"); !listed() {
		t.Error("deleted without a confirmation")
	}
	s.stdin = "y\r\n"
	if s.ok("migrate", "cleanup"); listed() {
		t.Error("the record stays")
	}
}
