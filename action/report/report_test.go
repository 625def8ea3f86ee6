package report_test

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
)

type tree = map[string]any

// hostile tries to leave its place in each format.
const hostile = "</summary></pre></code></title><script>document.title='run'</script><img src=x>\x1b[2J\u202e\r```\n````\n# heading @everyone [link](x) `"

func changed(before, after any, path ...string) merge.Change {
	return merge.Change{Path: merge.FieldPath(path...), Kind: merge.Changed, Before: before, After: after}
}

func ref(kind, name string) apply.Ref { return apply.Ref{Kind: kind, Namespace: "shop", Name: name} }

func samplePlan() *action.Plan {
	const config = "user nginx;\nworker_processes 2;\nevents {}\nhttp {\n  server {\n    listen 80;\n    root /srv;\n    index index.html;\n    gzip on;\n    etag on;\n  }\n}\n"
	return &action.Plan{
		Operation: action.OpUpgrade, Key: release.Key{Namespace: "shop", Name: "web"}, Revision: 4, NewRevision: true,
		Chart: "web-1.2.0", Method: apply.ServerSide, Unchanged: 9,
		Changes: []action.Change{
			{Source: "web/templates/config.yaml", Change: apply.Change{Object: ref("ConfigMap", "nginx"), Action: apply.Update, Fields: []merge.Change{
				changed(config, strings.Replace(config, "80", "8080", 1), "data", "nginx.conf")}}},
			{Source: "web/templates/service.yaml", Change: apply.Change{Object: ref("Service", "web"), Action: apply.Create, Result: &unstructured.Unstructured{Object: tree{
				"apiVersion": "v1", "kind": "Service", "metadata": tree{"name": "web", "uid": "1"}, "spec": tree{"ports": []any{tree{"port": int64(80)}}}, "status": tree{}}}}},
			{Source: "web/templates/web.yaml", Change: apply.Change{Object: ref("Deployment", "web"), Action: apply.Update, Restarts: true,
				Fields: []merge.Change{changed(int64(5), int64(3), "spec", "replicas")},
				Conflicts: []apply.Conflict{{Resolution: apply.Force, Conflict: merge.Conflict{
					Path: merge.FieldPath("spec", "replicas"), Owner: merge.Owner{Manager: "kubectl", Subresource: "scale"}, Live: int64(5), Desired: int64(3)}}}}},
			{Change: apply.Change{Object: ref("CronJob", "old"), Action: apply.Delete}},
		},
		Hooks:    []action.Hook{{Event: "pre-upgrade", Object: ref("Job", "migrate"), Source: "web/templates/migrate.yaml"}},
		Problems: []string{"forbidden: the user may not delete cronjobs.batch in shop"},
	}
}

func hostilePlan() *action.Plan {
	object := ref(hostile, hostile)
	return &action.Plan{
		Operation: hostile, Key: release.Key{Name: hostile}, Chart: hostile,
		Changes: []action.Change{
			{Source: hostile, Deferred: hostile, Change: apply.Change{Object: object, Action: apply.Update, Warnings: []string{hostile},
				Fields:    []merge.Change{changed(hostile, hostile+"2", hostile), changed(tree{hostile: hostile}, "```", "b")},
				Conflicts: []apply.Conflict{{Conflict: merge.Conflict{Path: merge.FieldPath(hostile), Owner: merge.Owner{Manager: hostile}, Live: hostile}}}}},
			{Change: apply.Change{Object: object, Action: apply.Delete}},
		},
		Hooks: []action.Hook{{Event: hostile, Object: object, Source: hostile}}, Left: []action.Leftover{{Object: object, Reason: hostile}},
		DroppedValues: []string{hostile}, Warnings: []string{hostile}, Problems: []string{hostile},
	}
}

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func asText(t *testing.T, r *report.Report, color bool) string {
	return written(t, func(w io.Writer) error { return r.WriteText(w, report.TextOptions{Color: color}) })
}

func asMarkdown(t *testing.T, r *report.Report, maxBytes int) string {
	return written(t, func(w io.Writer) error { return r.WriteMarkdown(w, report.MarkdownOptions{MaxBytes: maxBytes}) })
}

func TestText(t *testing.T) {
	const want = `Plan: upgrade shop/web  (web-1.2.0, new revision 4, server-side apply)

  deletes or recreates     1  CronJob shop/old
  restarts pods            1  Deployment shop/web
  changes configuration    2  ConfigMap shop/nginx, Service shop/web

Problems:
  forbidden: the user may not delete cronjobs.batch in shop

- delete CronJob shop/old

~ update Deployment shop/web  [restarts pods]  (web/templates/web.yaml)
  ! conflict at spec.replicas: kubectl (scale) set it to 5, wanted 3 (forced)
  spec.replicas
    - 5
    + 3

~ update ConfigMap shop/nginx  (web/templates/config.yaml)
  data["nginx.conf"]
    @@ -3,7 +3,7 @@
      events {}
      http {
        server {
    -     listen 80;
    +     listen 8080;
          root /srv;
          index index.html;
          gzip on;

+ create Service shop/web  (web/templates/service.yaml)

Hooks:
  pre-upgrade: Job shop/migrate (web/templates/migrate.yaml)

1 to create, 2 to update, 1 to delete, 9 unchanged, 1 conflict, 1 problem
`
	r := report.Plan(samplePlan())
	if got := asText(t, r, false); got != want {
		t.Errorf("got:\n%s", got)
	}
	wantText(t, asText(t, r.Full(), false), "+ kind: Service\n    + metadata:\n    +   name: web\n    + spec:", "not status")
	coloured := asText(t, r, true)
	if !strings.Contains(coloured, "\x1b[31m- 5\x1b[0m") || regexp.MustCompile("\x1b\\[[0-9;]+m").ReplaceAllString(coloured, "") != want {
		t.Errorf("in colour:\n%q", coloured)
	}
}

func TestSmallDifferencesShow(t *testing.T) {
	long := strings.Repeat("word ", 40)
	for _, c := range []struct {
		before, after any
		want          string
	}{
		{"1", int64(1), "- \"1\"\n    + 1\n"},
		{"a\nb\n", "a\nb", "- b\n    + b\n    \\ no line feed at the end\n"},
		{"a\r\nb\n", "a\nb\n", "- a\\r\n    + a\n"},
		{"a\n", "", "- a\n"},
		{"a", "a ", "+ 'a '\n"},
		{"x", long + "x", `+ "` + long + "x\"\n"},
		{[]any{"a", "b"}, []any{"b", "a"}, "      - a\n"},
	} {
		change := &apply.Change{Action: apply.Update, Fields: []merge.Change{changed(c.before, c.after, "f")}}
		if got := asText(t, report.Changes([]*apply.Change{change}, report.ChangesOptions{}), false); !strings.Contains(got, c.want) {
			t.Errorf("%q to %q: %q lacks %q", c.before, c.after, got, c.want)
		}
	}
}

func TestDrift(t *testing.T) {
	drift := &action.Drift{Key: release.Key{Namespace: "shop", Name: "web"}, Revision: 2,
		Objects: []action.DriftedObject{{Object: ref("Service", "web"), Missing: true}, {Object: ref("Deployment", "web"), Fields: []action.DriftedField{{
			Path: merge.FieldPath("spec", "replicas"), Deployed: int64(3), Live: int64(5), By: []merge.Owner{{Manager: "kubectl", Time: time.Unix(0, 0)}}}}}},
		Additions: []action.Addition{{Object: ref("Pod", "web-1"), Path: merge.FieldPath("spec", "priority"), Value: int64(0), Origin: action.OriginAdmission}}}
	got := asText(t, report.Drift(drift), false)
	for _, want := range []string{"missing Service shop/web", "(set by kubectl, last write 1970-01-01 00:00:00 UTC)\n    - 3\n    + 5", "spec.priority  (admission)", "1 drifted, 1 missing"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
	if got := report.Drift(&action.Drift{}).Summary(); got != "No drift." {
		t.Errorf("got %q", got)
	}
}

func TestChangesMaskSecretsUnlessAsked(t *testing.T) {
	changes := []*apply.Change{nil, {Object: ref("Secret", "s"), Action: apply.Update, Fields: []merge.Change{changed("b2xk", "bmV3", "data", "token")}}}
	for _, show := range []bool{false, true} {
		got := asText(t, report.Changes(changes, report.ChangesOptions{ShowSecrets: show}), false)
		if !strings.Contains(got, "data.token") || strings.Contains(got, "bmV3") != show || strings.Contains(got, "b2xk") != show {
			t.Errorf("ShowSecrets %v:\n%s", show, got)
		}
	}
}

func TestHostileTextCannotDriveATerminal(t *testing.T) {
	got := asText(t, report.Plan(hostilePlan()), false)
	if strings.ContainsAny(got, "\x1b\r\u202e") || strings.Contains(got, "\n# heading") || !strings.Contains(got, `\x1b[2J\u202e\r`) {
		t.Errorf("got:\n%q", got)
	}
}

func TestHostileTextStaysInMarkdownCode(t *testing.T) {
	var outside strings.Builder
	fence := ""
	for line := range strings.Lines(asMarkdown(t, report.Plan(hostilePlan()), 0)) {
		// By CommonMark, a fence is closed by one at least as long, indented under four spaces.
		run := regexp.MustCompile("^ {0,3}(`{3,})([a-z]*)\\s*$").FindStringSubmatch(line)
		switch {
		case fence == "" && run != nil:
			fence = run[1]
		case fence == "":
			outside.WriteString(line)
		case run != nil && run[2] == "" && len(run[1]) >= len(fence):
			fence = ""
		}
	}
	// The hostile text's longest run is four backticks.
	rest := regexp.MustCompile("````` .*? `````|<code>[^<\n]*</code>").ReplaceAllString(outside.String(), "")
	if fence != "" || strings.ContainsAny(rest, "@[\x1b") || strings.Contains(rest, "<script") {
		t.Errorf("outside of code:\n%s", rest)
	}
}

func TestMarkdownFitsItsBound(t *testing.T) {
	plan := samplePlan()
	plan.Changes[0].Fields = []merge.Change{changed("", strings.Repeat("line\n", 20_000), "data", "big")}
	wantText(t, asMarkdown(t, report.Plan(plan), 0), "the full report has 19921 more added")
	got := asMarkdown(t, report.Plan(plan).Full(), 0)
	if len(got) > 60_000 || !strings.Contains(got, "shop/nginx` (too long") || !strings.Contains(got, "# spec.replicas\n- 5\n+ 3") {
		t.Errorf("one huge diff:\n%.2000s", got)
	}
	if got := asMarkdown(t, report.Plan(plan), -1); strings.Count(got, "+ line") != 20_000 {
		t.Error("a negative bound left lines out")
	}
	for i := range 100 {
		plan.Changes = append(plan.Changes, action.Change{Change: apply.Change{Object: ref("Service", fmt.Sprint("service-", i)), Action: apply.Delete}})
	}
	if got := asMarkdown(t, report.Plan(plan), 1500); len(got) > 1500 || !strings.Contains(got, "of them are deletions") {
		t.Errorf("many objects, %d bytes:\n%s", len(got), got)
	}
}

func TestNilIsAnError(t *testing.T) {
	if r := report.Plan(nil); r.WriteText(io.Discard, report.TextOptions{}) == nil || r.WriteMarkdown(io.Discard, report.MarkdownOptions{}) == nil || report.Drift(nil).WriteHTML(io.Discard) == nil {
		t.Error("a nil report was written")
	}
}

func TestMaskRecord(t *testing.T) {
	const config = "---\n# Source: web/templates/c.yaml\n# kept as written\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\n"
	record := &release.Release{
		Values: tree{"token": "made-up-one"}, Notes: "Log in with made-up-one or made-up-two.",
		Manifest: "---\n# Source: web/templates/s.yaml\n# was made-up-zero\napiVersion: v1\nkind: \"Secret\"\nmetadata: {name: s}\nstringData: {token: made-up-one}\n" + config +
			"---\napiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Secret, data: {other: bWFkZS11cC10d28=}}]\n",
		Hooks: []release.Hook{{Manifest: "apiVersion: v1\nkind: Secret\nstringData: {pin: made-up-three}\n"}, {Manifest: "kind: Secret\n\tdata: made-up-four"}},
	}
	masked := report.MaskRecord(record)
	data, err := masked.MarshalJSON()
	if err != nil || strings.Contains(string(data), "made-up") || strings.Contains(string(data), "bWFk") {
		t.Errorf("got %s, %v", data, err)
	}
	if !strings.HasPrefix(masked.Manifest, "---\n# Source: web/templates/s.yaml\napiVersion") || !strings.Contains(masked.Manifest, "token: (hidden)\n"+config+"---\n") {
		t.Errorf("manifest:\n%s", masked.Manifest)
	}
	if !strings.Contains(record.Hooks[0].Manifest, "made-up-three") {
		t.Error("the record itself was changed")
	}
}
