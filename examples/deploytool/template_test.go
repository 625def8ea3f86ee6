package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fairlead-sdk/fairlead/render"
)

func greetingChart(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "web")
	err := os.CopyFS(dir, fstest.MapFS{
		"Chart.yaml":  {Data: []byte("apiVersion: v2\nname: web\nversion: 1.0.0\n")},
		"values.yaml": {Data: []byte("greeting: hello\n")},
		"templates/config.yaml": {Data: []byte(`apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ .Values.greeting }}
  input: {{ with .Capabilities }}{{ .KubeVersion }} {{ .APIVersions.Has "a/v1" }} {{ .APIVersions.Has "v1" }}{{ end }} {{ .Release.Namespace }} {{ .Release.IsUpgrade }}
`)},
	})
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestTemplate(t *testing.T) {
	s, dir := newShell(t), greetingChart(t)
	out := s.ok("template", "shop", dir, "-n", "prod", "--kube-version", "1.30.1", "-a", "a/v1", "--is-upgrade", "-s", "templates/*")
	if !strings.Contains(out, "name: shop\n") || !strings.Contains(out, "input: v1.30.1 true true prod true\n") {
		t.Errorf("got\n%s", out)
	}
	into := t.TempDir()
	s.ok("template", dir, "--output-dir", into, "--release-name")
	if data, err := os.ReadFile(filepath.Join(into, "release-name", "web", "templates", "config.yaml")); !strings.Contains(string(data), "greeting: hello") {
		t.Errorf("got %q, %v", data, err)
	}
	s.fails("could not find template templates/no.yaml", "template", dir, "-s", "templates/no.yaml")
	s.fails("Not_A_Name", "template", "Not_A_Name", dir)
}

func TestTemplateDebugPrintsWhatDoesNotParse(t *testing.T) {
	s, dir := newShell(t), greetingChart(t)
	if got := s.run("template", dir, "--set", "greeting=a: b"); got.stdout != "" || !strings.Contains(got.stderr, "config.yaml:6") {
		t.Errorf("got %+v", got)
	}
	if got := s.run("template", dir, "--set", "greeting=a: b", "--debug"); got.status != 1 || !strings.Contains(got.stdout, "greeting: a: b") {
		t.Errorf("got %+v", got)
	}
}

func TestExplain(t *testing.T) {
	s, dir := newShell(t), greetingChart(t)
	var e render.Explanation
	out := s.ok("explain", "shop", dir, "--set", "greeting=hi", "--object", "configmap/shop", "--field", "data.greeting", "-o", "json")
	if err := json.Unmarshal([]byte(out), &e); err != nil || e.Frames[0].Line != 6 || e.Values[0].String() != `greeting = "hi" (--set greeting)` {
		t.Errorf("got %s, %v", out, err)
	}
	s.fails("these are: ConfigMap/shop", "explain", "shop", dir, "--object", "ConfigMap/other", "--field", "data")
}
