package main

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"
)

// shell runs commands in process, with an environment and Helm directories of
// its own.
type shell struct {
	t     *testing.T
	env   map[string]string
	stdin string
}

type outcome struct {
	stdout, stderr string
	status         int
}

func newShell(t *testing.T) *shell {
	home := t.TempDir()
	return &shell{t: t, env: map[string]string{
		"HOME":             home,
		"HELM_CONFIG_HOME": filepath.Join(home, "config"),
		"HELM_CACHE_HOME":  filepath.Join(home, "cache"),
		"HELM_DATA_HOME":   filepath.Join(home, "data"),
		"KUBECONFIG":       filepath.Join(home, "no-kubeconfig"),
	}}
}

func (s *shell) run(args ...string) outcome {
	var stdout, stderr bytes.Buffer
	t := &tool{
		stdin:  strings.NewReader(s.stdin),
		stdout: &stdout,
		stderr: &stderr,
		getenv: func(name string) string { return s.env[name] },
	}
	status := t.run(s.t.Context(), args)
	return outcome{stdout.String(), stderr.String(), status}
}

// ok runs a command that must succeed, and returns its stdout.
func (s *shell) ok(args ...string) string {
	s.t.Helper()
	got := s.run(args...)
	if got.status != 0 {
		s.t.Fatalf("%q: exit %d\n%s", args, got.status, got.stderr)
	}
	return got.stdout
}

// fails runs a command that must exit with 1 and print want to stderr.
func (s *shell) fails(want string, args ...string) {
	s.t.Helper()
	got := s.run(args...)
	if got.status != 1 || !strings.Contains(got.stderr, "Error: ") || !strings.Contains(got.stderr, want) {
		s.t.Fatalf("%q: exit %d, want 1 and an error with %q\n%s", args, got.status, want, got.stderr)
	}
}

func TestErrorsCannotDriveTheTerminal(t *testing.T) {
	newShell(t).fails(`--a\x1b[2J\u202eb`, "--a\x1b[2J\u202eb")
}

func TestHelp(t *testing.T) {
	if out := newShell(t).ok("--help"); !strings.Contains(out, "Deploy Helm charts") {
		t.Errorf("help = %q", out)
	}
}
