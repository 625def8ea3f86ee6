package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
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

func TestReadyMadePostRenderers(t *testing.T) {
	const manifest = `{"schemaVersion": 2}`
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	put := httptest.NewRequest(http.MethodPut, "/v2/library/nginx/manifests/1", strings.NewReader(manifest))
	put.Header.Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
	images.ServeHTTP(httptest.NewRecorder(), put)
	server := httptest.NewServer(images)
	defer server.Close()
	host := server.Listener.Addr().String()

	s, owner := newShell(t), filepath.Join(t.TempDir(), "owner.yaml")
	if err := os.WriteFile(owner, []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: o, namespace: default, uid: u1}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.stdin = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - image: nginx:1\n"
	want := fmt.Sprintf("%s/library/nginx:1@sha256:%x  Pod/p  stdin:6\n", host, sha256.Sum256([]byte(manifest)))
	if got := s.ok("images", "-", "--move-images", "*="+host, "--pin-images", "--plain-http"); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	out := s.ok("template", "-", "--common-labels", "a=b", "--common-annotations", "c=d", "--owner", owner)
	for _, part := range []string{"labels:\n    a: b", "annotations:\n    c: d", "uid: u1"} {
		if !strings.Contains(out, part) {
			t.Errorf("no %q in\n%s", part, out)
		}
	}
}
