package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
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

func TestOnlyTheOwnerCanReadWrittenSecrets(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no file modes")
	}
	s, dir, into := newShell(t), greetingChart(t), t.TempDir()
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: %s, annotations: {%s}}}"
	private := map[string]string{
		"templates/plain.yaml": "{apiVersion: v1, kind: Service, metadata: {name: a}}\n---\n" + fmt.Sprintf(secret, "a", ""),
		"templates/hook.yaml":  fmt.Sprintf(secret, "b", "helm.sh/hook: pre-install"),
		"templates/list.yaml":  "{apiVersion: v1, kind: List, items: [" + fmt.Sprintf(secret, "c", "") + "]}",
		"templates/twin.yaml":  fmt.Sprintf(secret, "a", ""),
		"crds/stray.yaml":      fmt.Sprintf(secret, "d", ""),
	}
	for name, text := range private {
		s.save(filepath.Join(dir, name), text)
	}
	s.save(filepath.Join(into, "web/templates/plain.yaml"), "from an earlier run")
	usual, err := os.Stat(s.save(filepath.Join(into, "usual"), ""))
	if err != nil {
		t.Fatal(err)
	}
	s.ok("template", dir, "--include-crds", "--output-dir", into)
	for _, name := range append(slices.Collect(maps.Keys(private)), "templates/config.yaml") {
		want := usual.Mode()
		if private[name] != "" {
			want = 0o600
		}
		if info, err := os.Stat(filepath.Join(into, "web", name)); err != nil {
			t.Error(err)
		} else if info.Mode() != want {
			t.Errorf("%s has the mode %v, want %v", name, info.Mode(), want)
		}
	}
}

func TestOutputDirDoesNotReplaceTheSource(t *testing.T) {
	s, root := newShell(t), t.TempDir()
	const object = "# the only copy\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n"
	s.save(filepath.Join(root, "web/Chart.yaml"), "{apiVersion: v2, name: web, version: 1.0.0}")
	for source, file := range map[string]string{"web": "web/templates/a.yaml", "manifests": "manifests/a.yaml", "a.yaml": "a.yaml"} {
		path := s.save(filepath.Join(root, file), object)
		s.fails("would overwrite", "template", filepath.Join(root, source), "--output-dir", root)
		if data, err := os.ReadFile(path); err != nil || string(data) != object {
			t.Errorf("%s now holds %q, %v", file, data, err)
		}
	}
	for range 2 {
		s.ok("template", filepath.Join(root, "web"), "--output-dir", filepath.Join(root, "web/out"))
	}
}
