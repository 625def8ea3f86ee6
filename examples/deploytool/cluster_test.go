package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

var shopChart = map[string]string{
	"Chart.yaml":          "{apiVersion: v2, name: shop, version: 1.0.0, appVersion: '2'}",
	"values.yaml":         "{colour: red, size: 1, token: made-up-token, outcome: ''}",
	"templates/NOTES.txt": "Log in with {{ .Values.token }}.\n",
	"templates/all.yaml": `apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {token: {{ .Values.token }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: look}
data: {colour: {{ .Values.colour }}, size: "{{ .Values.size }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  progressDeadlineSeconds: {{ .Values.deadline | default 600 }}
  template:
    metadata: {labels: {app: web}, annotations: {testkubelet/outcome: "{{ .Values.outcome }}", testkubelet/log: "bad login {{ .Values.token }}"}}
    spec: {containers: [{name: app, image: example.invalid/app:1}]}
---
apiVersion: v1
kind: Pod
metadata: {name: smoke, annotations: {helm.sh/hook: test, testkubelet/log: all is well}}
spec: {restartPolicy: Never, containers: [{name: app, image: example.invalid/app:1}]}
`,
}

// clusterShell is a shell whose commands go to a namespace of their own.
type clusterShell struct {
	*shell
	cluster          *testcluster.Cluster
	namespace, chart string
}

func newClusterShell(t *testing.T) *clusterShell {
	t.Parallel()
	cluster := testcluster.Shared(t)
	s := &clusterShell{shell: newShell(t), cluster: cluster, namespace: cluster.Namespace(t), chart: writeShopChart(t)}
	s.env["KUBECONFIG"], s.env["HELM_NAMESPACE"] = cluster.Kubeconfig(), s.namespace
	return s
}

func writeShopChart(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range shopChart {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func (s *clusterShell) kubectl(args ...string) string {
	s.t.Helper()
	out, err := s.cluster.Kubectl(s.t, "", append(args, "-n", s.namespace)...)
	if err != nil {
		s.t.Fatal(err)
	}
	return out
}

// expect runs a command, and checks its status and what it prints to either stream.
func (s *shell) expect(status int, command []string, wants ...string) string {
	s.t.Helper()
	got := s.run(command...)
	all := got.stdout + got.stderr
	for _, want := range wants {
		if unwanted, ok := strings.CutPrefix(want, "not "); strings.Contains(all, unwanted) == ok {
			s.t.Errorf("%q: want %q in:\n%s", command, want, all)
		}
	}
	if got.status != status {
		s.t.Fatalf("%q: exit %d, want %d\n%s", command, got.status, status, all)
	}
	return got.stdout
}

func words(args ...string) []string { return args }

func TestOutputIsHelms(t *testing.T) {
	s := newClusterShell(t)
	s.ok("install", "a", s.chart, "--set", "colour=blue,size=null,extra.x=1", "-l", "team=ops")
	s.ok("upgrade", "a", s.chart, "--reuse-values", "--set", "colour=green")
	s.ok("rollback", "a")
	for _, command := range []string{
		"list -o json", "list -q -o json", "list --failed -o json", "list -l team=ops -o yaml", "history a -o json", "history a --max 1 -o yaml",
		"get values a", "get values a --all", "get values a --revision 2 -o json", "get manifest a", "get hooks a", "get notes a", "status a -o json --show-secrets",
	} {
		args := strings.Fields(command)
		got := s.ok(args...)
		want, err := s.cluster.Helm4(t, append(strings.Fields(strings.TrimSuffix(command, "--show-secrets")), "-n", s.namespace)...)
		if err != nil {
			t.Fatal(err)
		}
		if args[0] == "status" {
			var ours, helms map[string]any
			if err := errors.Join(json.Unmarshal([]byte(got), &ours), json.Unmarshal([]byte(want), &helms)); err != nil {
				t.Fatal(err)
			}
			delete(helms["info"].(map[string]any), "resources")
			for key := range helms {
				if !reflect.DeepEqual(ours[key], helms[key]) {
					t.Errorf("%s: %s is %v, and Helm's %v", command, key, ours[key], helms[key])
				}
			}
		} else if got != want {
			t.Errorf("%s:\n%s\nHelm's:\n%s", command, got, want)
		}
	}
}

func TestValuesOnUpgrade(t *testing.T) {
	s := newClusterShell(t)
	s.ok("upgrade", "--install", "a", s.chart, "--set", "colour=blue")
	for _, c := range []struct{ flags, values, says string }{
		{"", `{"colour":"blue"}`, "is unchanged"},
		{"--reuse-values --set size=2", `{"colour":"blue","size":2}`, "not Warning"},
		{"--set size=3", `{"size":3}`, "Warning: this upgrade drops values that were set before: colour"},
		{"--reset-values --reuse-values", `null`, "not Warning"},
	} {
		s.expect(0, append(words("upgrade", "a", s.chart), strings.Fields(c.flags)...), c.says)
		s.expect(0, words("get", "values", "a", "-o", "json"), c.values)
	}
	s.ok("upgrade", "a", s.chart, "--set", "size=4")
	s.expect(0, words("uninstall", "a", "b", "--ignore-not-found", "--keep-history"), `"a" uninstalled`, `"b" does not exist`)
	s.ok("upgrade", "--install", "a", s.chart)
	s.expect(0, words("get", "values", "a", "-o", "json"), "null")
	s.fails("not found", "upgrade", "b", s.chart)
}

func TestUpgradeFromTheRecord(t *testing.T) {
	s := newClusterShell(t)
	s.kubectl("create", "configmap", "owner")
	owner := "v1,ConfigMap,owner," + s.kubectl("get", "configmap", "owner", "-o", "jsonpath={.metadata.uid}")
	s.ok("install", "a", s.chart, "--common-labels", "team=a", "--record-annotations", "note=mine", "--record-owner", owner)
	s.kubectl("label", "configmap", "look", "theirs=x")
	s.fails("rendered with a post-renderer", "upgrade", "a", "--stored-chart", "--set", "size=2")
	s.fails("needs --stored-chart", "upgrade", "a", s.chart, "--assume-complete")
	s.ok("upgrade", "a", "--stored-chart", "--set", "size=2", "--common-labels", "team=a", "--force-replace-only", "ConfigMap")
	got := s.kubectl("get", "configmap/look", "secret/sh.helm.release.v1.a.v2", "-o",
		"jsonpath={range .items[*]}{.data.size}{.metadata.labels.team}{.metadata.labels.theirs}{.metadata.annotations.note}{.metadata.ownerReferences[*].name},{end}")
	if got != "2a,mineowner," {
		t.Errorf("got %s", got)
	}
}

func TestDryRuns(t *testing.T) {
	s := newClusterShell(t)
	offline := newShell(t)
	offline.expect(0, words("install", "a", writeShopChart(t), "--dry-run"), "token: (hidden)", "Log in with (hidden)", "name: smoke")
	for _, format := range []string{"table", "json"} {
		// The sample also puts its token into the Deployment, which is no Secret.
		if out := s.ok("install", "a", s.chart, "--dry-run=server", "--set", "token=made-up-again", "-o", format); strings.Contains(out, "made-up") {
			t.Errorf("%s:\n%s", format, out)
		}
	}
	s.expect(0, words("install", "a", s.chart, "--dry-run=server", "--hide-secret=false"), "Log in with made-up-token", "3 to create")
	if left := s.kubectl("get", "secrets,deployments", "-o", "name"); left != "" {
		t.Errorf("dry runs made %s", left)
	}
	s.ok("install", "a", s.chart)
	s.expect(0, words("uninstall", "a", "--dry-run"), "3 to delete")
	s.kubectl("get", "deployment/web")
}

func TestDiffSaveAndExecute(t *testing.T) {
	s := newClusterShell(t)
	s.ok("install", "a", s.chart)
	s.expect(0, words("diff", "a", s.chart), "No changes.")
	plan := filepath.Join(t.TempDir(), "plan.json")
	if err := os.WriteFile(plan, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	s.expect(2, words("diff", "a", s.chart, "--set", "colour=blue", "--save-plan", plan, "--color=always"), "\x1b[31m- red", "+ blue")
	if info, err := os.Stat(plan); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the plan's file: %v, %v", info, err)
	}
	for format, want := range map[string]string{"markdown": "```diff", "html": "<!doctype html>", "json": `"after":"blue"`} {
		s.expect(0, words("execute", plan, "--dry-run", "-o", format), want)
	}
	s.fails("not for the namespace other", "execute", plan, "-n", "other")
	s.expect(0, words("execute", plan), "has been upgraded")
	if got := s.kubectl("get", "configmap/look", "-o", "jsonpath={.data.colour}"); got != "blue" {
		t.Errorf("colour is %q", got)
	}
	s.fails("stale", "execute", plan)
}

func TestDriftAndRepair(t *testing.T) {
	s := newClusterShell(t)
	s.ok("install", "a", s.chart)
	s.kubectl("patch", "configmap/look", "-p", `{"data":{"colour":"pink"}}`)
	s.kubectl("patch", "secret/login", "-p", `{"stringData":{"token":"edited"}}`)
	s.expect(2, words("drift", "a"), "- red", "+ pink", "kubectl-patch", "data.token", "not ZWRpdGVk")
	s.expect(2, words("drift", "a", "--show-secrets"), "ZWRpdGVk")
	s.expect(1, words("diff", "a", s.chart), "conflict at data.colour")
	s.expect(0, words("drift", "a", "--repair"), "repaired")
	s.expect(0, words("drift", "a"), "No drift.")
}

func TestWaitingSaysWhy(t *testing.T) {
	s := newClusterShell(t)
	testkubelet.Run(t, s.cluster.Config(), testkubelet.Options{Namespace: s.namespace})
	s.expect(0, words("install", "a", s.chart, "--wait"), "web is ready", "not \x1b")
	s.expect(0, words("test", "a", "--logs", "--filter", "name=smoke"), "Phase:          Succeeded", "all is well")

	// A signal arrives once progress has named the cause.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stderr := &cancelOnText{text: "crash loop", cancel: cancel}
	run := &tool{stdout: &bytes.Buffer{}, stderr: stderr, getenv: func(name string) string { return s.env[name] }}
	if status := run.run(ctx, words("upgrade", "a", s.chart, "--set", "outcome=crash", "--wait")); status != 1 || ctx.Err() == nil {
		t.Fatalf("exit %d\n%s", status, stderr)
	}
	s.expect(0, words("status", "a"), "STATUS: failed", "crash loop", "bad login (hidden)")
	s.expect(0, words("rollback", "a", "--wait"), "rolled back to revision 1")
	s.ok("uninstall", "a", "--wait", "--cascade", "foreground")
	if left := s.kubectl("get", "deployments,replicasets", "-o", "name"); left != "" {
		t.Errorf("left: %s", left)
	}
}

type cancelOnText struct {
	bytes.Buffer
	text   string
	cancel func()
}

func (w *cancelOnText) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(w.text)) {
		w.cancel()
	}
	return w.Buffer.Write(p)
}

func TestTemplateAsksTheClusterOnlyWhenTold(t *testing.T) {
	s := newClusterShell(t)
	const found = `{apiVersion: v1, kind: ConfigMap, metadata: {name: "found-{{ dig "metadata" "name" "nothing" (lookup "v1" "ServiceAccount" .Release.Namespace "default") }}"}}`
	if err := os.WriteFile(filepath.Join(s.chart, "templates", "found.yaml"), []byte(found), 0o600); err != nil {
		t.Fatal(err)
	}
	s.expect(0, words("template", "a", s.chart), "found-nothing")
	s.expect(0, words("template", "a", s.chart, "--dry-run=server"), "found-default")
}

func TestApplyWithNoRelease(t *testing.T) {
	s := newClusterShell(t)
	testkubelet.Run(t, s.cluster.Config(), testkubelet.Options{Namespace: s.namespace})
	file := filepath.Join(t.TempDir(), "all.yaml")
	if err := os.WriteFile(file, []byte(s.run("template", s.chart).stdout), 0o600); err != nil {
		t.Fatal(err)
	}
	s.expect(1, words("apply", "-f", s.chart), "belongs to a chart")
	s.expect(2, words("diff", "-f", file, "--full"), "4 to create", "token: (hidden)")
	s.expect(0, words("apply", "-f", file, "--dry-run"), "look created (dry run)")
	s.expect(0, words("apply", "-f", file, "--wait"), "look created\n", "web is ready")
	s.expect(0, words("diff", "-f", file), "No changes.")
	s.kubectl("patch", "configmap/look", "-p", `{"data":{"colour":"pink"}}`)
	s.expect(2, words("diff", "-f", file), "- pink", "+ red")
	s.expect(0, words("apply", "-f", file, "--wait"), "look configured", "login unchanged")
	s.expect(0, words("list", "-o", "json"), "[]")
}

func TestApplyReadsSubdirectoriesOnlyWhenTold(t *testing.T) {
	s, dir := newClusterShell(t), t.TempDir()
	s.save(filepath.Join(dir, "top.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: top}}")
	s.save(filepath.Join(dir, "old", "below.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: below}}")
	s.prints("name: below", "template", dir) // a release's manifests
	s.expect(0, words("apply", "-f", dir), "top created")
	s.expect(0, words("diff", "-f", dir), "No changes.")
	s.expect(2, words("diff", "-R", "-f", dir), "1 to create")
	s.expect(0, words("apply", "-R", "-f", dir), "below created")
}

func TestDrivers(t *testing.T) {
	s := newClusterShell(t)
	s.env["HELM_DRIVER"] = "configmap"
	s.ok("install", "a", s.chart)
	s.kubectl("get", "configmap/sh.helm.release.v1.a.v1")
	for driver, want := range map[string]string{"secret": "not found", "memory": "not found", "sql": "CONNECTION_STRING", "tape": `"tape"`} {
		s.env["HELM_DRIVER"] = driver
		s.fails(want, "history", "a")
	}
}

func TestLiveProgressRedrawsAndClears(t *testing.T) {
	var screen strings.Builder
	p := &eventProgress{out: &screen, rows: 4}
	status := func(name string, state apply.State, causes ...apply.Diagnosis) action.Event {
		return action.Event{Type: action.EventStatus, Status: apply.Status{Object: apply.Ref{Kind: "Job", Name: name}, State: state, Message: "m", Causes: causes}}
	}
	for _, c := range []struct {
		event action.Event
		want  string
	}{
		{status("a", apply.Pending), "Waiting for 1:\n  Job a: m\n"},
		{status("b", apply.Pending, apply.Diagnosis{Message: "why\x1b"}), "\x1b[2F\x1b[JWaiting for 2:\n  Job b: m\n    why\\x1b\n  Job a: m\n"},
		{status("c", apply.Pending), "\x1b[4F\x1b[JWaiting for 3:\n  Job b: m\n    why\\x1b\n  …\n"},
		{status("b", apply.Ready), "\x1b[4F\x1b[JWaiting for 2:\n  Job a: m\n  Job c: m\n"},
		{action.Event{Type: action.EventFinished}, "\x1b[3F\x1b[J"},
	} {
		screen.Reset()
		p.show(c.event)
		if got := strings.NewReplacer("\x1b[?7l", "", "\x1b[?7h", "").Replace(screen.String()); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestStorageNamespace(t *testing.T) {
	s := newClusterShell(t)
	records := s.cluster.Namespace(t)
	s.ok("install", "shop", s.chart, "--storage-namespace", records)
	if out := s.ok("list", "--short"); out != "" {
		t.Errorf("beside the objects, list shows %q", out)
	}
	for _, flag := range []string{"--storage-namespace", "--namespace"} {
		if out := s.ok("list", flag, records, "-o", "json"); !strings.Contains(out, `"`+s.namespace+`"`) {
			t.Errorf("list %s shows %s", flag, out)
		}
	}
}

func TestNoCommandShowsASecretUnasked(t *testing.T) {
	s := newClusterShell(t)
	for _, c := range []struct {
		status  int
		command string
	}{
		{0, "install a CHART --set token=made-up-one"},
		{2, "diff a CHART --set token=made-up-two --full --explain"},
		{0, "upgrade a CHART --set token=made-up-two -o json"},
		{0, "status a"},
		{0, "status a -o json"},
		{2, "compare a 1 2"},
		{2, "compare a CHART CHART --from-set token=made-up-one --set token=made-up-two -o json"},
	} {
		args := strings.Fields(c.command)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "CHART", s.chart)
		}
		if out := s.expect(c.status, args, "(hidden"); strings.Contains(out, "made-up") {
			t.Errorf("%s:\n%s", c.command, out)
		}
	}
}
