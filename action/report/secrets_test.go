package report_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

// The ways for $s to become secret, to be written elsewhere, and to look.
var (
	secretPlaces = []string{
		"stringData: {a: {{ quote $s }}}",
		"data: {a: {{ b64enc $s }}}",
		`stringData: {a: {{ printf "db://me:%s@db/app" $s | quote }}}`,
		`data: {a: {{ dict "x" $s "enabled" true | toJson | b64enc }}}`,
		`stringData: {a: {{ printf "first: line\nx: %s\n" $s | quote }}}`,
		"marked",
		"lookup",
	}
	otherPlaces = []string{
		"{{ quote $s }}", "{{ b64enc $s | quote }}", `{{ printf "https://me:%s@host" (urlquery $s) | quote }}`,
		`{{ printf "a\nb=%s\nc\n" $s | quote }}`, `{{ printf "me:%s" $s | b64enc | quote }}`, `{{ dict "k" $s | toJson | quote }}`,
	}
	shapes = []string{"%s", "p@ss/%s&x", `a"%s\b`, "é %s", "%s\nand-more"}
)

func TestPlantedSecretsShowNowhere(t *testing.T) {
	for seed := range uint64(56) {
		random := rand.New(rand.NewPCG(seed, 1))
		pick := func(list []string) string { return list[random.IntN(len(list))] }
		place, shape := secretPlaces[int(seed)%len(secretPlaces)], pick(shapes)
		var cores, planted []string
		for range 2 {
			core := fmt.Sprintf("zq%08d-w", random.IntN(1e8))
			cores, planted = append(cores, core), append(planted, fmt.Sprintf(shape, core))
		}
		head, secret, opts := "{{ $s := .Values.db.x }}", "---\n{apiVersion: v1, kind: Secret, metadata: {name: own}, "+place+"}\n", action.DeployOptions{Explain: true}
		switch place {
		case "marked":
			secret, opts.Sensitive = "", []string{"db"}
		case "lookup":
			head, secret = `{{ $s := (lookup "v1" "Secret" "default" "theirs").data.a | b64dec }}`, ""
		}
		source := chartOf(t, "templates/NOTES.txt", head+pick(otherPlaces), "templates/all.yaml", head+secret+
			"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: other, annotations: {a: "+pick(otherPlaces)+"}}, data: {plain: visible, a: "+pick(otherPlaces)+"}}\n"+
			"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}, data: {a: "+pick(otherPlaces)+"}}\n")
		client, config := newClient(t)
		admin := must(apply.New(config, apply.Options{FieldManager: "someone"}))(t)
		var out strings.Builder
		show := func(data any) { out.Write(must(json.Marshal(data))(t)) }
		showPlan := func(plan *action.Plan) {
			for _, r := range []*report.Report{report.Plan(plan), report.Plan(plan).Full()} {
				out.WriteString(asText(t, r, false) + asMarkdown(t, r, 0) + written(t, r.WriteHTML))
			}
			show(plan)
			show(report.MaskRecord(plan.Record()))
		}
		write := func(kind, name, field, value string) {
			object := &unstructured.Unstructured{Object: tree{"apiVersion": "v1", "kind": kind, "metadata": tree{"name": name}, field: tree{"a": value}}}
			must(admin.Apply(t.Context(), []*unstructured.Unstructured{object}, apply.ApplyOptions{Namespace: "default", Method: apply.ServerSide, OnConflict: apply.ForceAll}))(t)
		}
		opts.OnEvent = func(e action.Event) { fmt.Fprint(&out, e.Message, e.Err) }
		for _, value := range planted {
			if place == "lookup" {
				write("Secret", "theirs", "data", base64.StdEncoding.EncodeToString([]byte(value)))
			} else {
				opts.Values = must(values.From(tree{"db": tree{"x": value}}))(t)
			}
			plan := must(client.PlanDeploy(t.Context(), key, source, opts))(t)
			var saved bytes.Buffer
			if err := plan.Save(&saved); err != nil {
				t.Fatal(err)
			}
			showPlan(plan)
			showPlan(must(action.ReadPlan(&saved))(t))
			if full := asText(t, report.Plan(plan).Full(), false); !strings.Contains(full, "ConfigMap default/other") || !strings.Contains(full, "(hidden") {
				t.Errorf("seed %d: the change does not show:\n%s", seed, full)
			}
			show(must(client.Deploy(t.Context(), key, source, opts))(t).Changes)
			show(report.MaskRecord(must(client.Get(t.Context(), key, 0))(t)))
			opts.Sensitive = nil // the record keeps it
		}
		showPlan(must(client.CompareRevisions(t.Context(), key, 1, 2))(t))
		showPlan(must(client.PlanRollback(t.Context(), key, action.RollbackOptions{}))(t))
		showPlan(must(client.PlanUninstall(t.Context(), key, action.UninstallOptions{}))(t))
		write("ConfigMap", "other", "data", "edited")
		show(must(client.Drift(t.Context(), key, action.DriftOptions{Additions: true}))(t))
		_, err := client.Deploy(t.Context(), key, source, opts)
		conflict, ok := errors.AsType[*apply.ConflictError](err)
		if !ok {
			t.Fatalf("seed %d: want a conflict, got %v", seed, err)
		}
		fmt.Fprint(&out, err, conflict)
		show(conflict)

		for i, value := range planted {
			forms := []string{cores[i], url.QueryEscape(value)}
			for shift := range 3 {
				forms = append(forms, base64.StdEncoding.EncodeToString([]byte(cores[i][shift:shift+9])))
			}
			for _, form := range forms {
				if at := strings.Index(out.String(), form); at >= 0 {
					t.Errorf("seed %d, %s: %q shows as %q in %.300q", seed, place, value, form, out.String()[max(at-150, 0):])
				}
			}
		}
	}
}

func TestASecretThatBreaksYAMLIsNoKey(t *testing.T) {
	for _, c := range []struct{ data, value string }{
		{"stringData: {a: {{ .Values.x }}}", "first, swordfish"},
		{"stringData:\n  a: {{ .Values.x }}", "first\n  swordfish: rest"},
		{"stringData:\n  a: {{ .Values.x }}", "first\nswordfish: rest"},
		{"stringData:\n  a: {{ .Values.x }}", "first\n  sword/swordfish: rest"},
		{"stringData:\n  a: {{ .Values.x }}", "*swordfish"},
	} {
		client, _ := newClient(t)
		source := chartOf(t, "templates/s.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"+c.data+"\n")
		plan, err := client.PlanDeploy(t.Context(), key, source, action.DeployOptions{Values: must(values.From(tree{"x": c.value}))(t)})
		out := fmt.Sprint(err)
		if problem, ok := errors.AsType[*action.ObjectError](err); ok {
			out += string(must(json.Marshal(problem))(t))
		}
		if plan != nil {
			out += asText(t, report.Plan(plan).Full(), false) + string(must(json.Marshal([]any{plan, report.MaskRecord(plan.Record())}))(t))
		}
		if strings.Contains(out, "swordfish") {
			t.Errorf("%q shows in:\n%s", c.value, out)
		}
	}
}

func TestCredentialsOutsideSecretsAreMaskedAndStillDeployed(t *testing.T) {
	client, config := newClient(t)
	source := chartOf(t, "templates/all.yaml", `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: web
        args: ["--db-password=made-up-flag-{{ .Values.v }}", "--level=debug{{ .Values.v }}"]
        env:
        - {name: DB_PASSWORD, value: "made-up-env-{{ .Values.v }}"}
        - {name: DB_URL, value: "postgres://app:made-up-url-{{ .Values.v }}@db/orders"}
        - {name: APPLICATION_CREDENTIALS, value: "/etc/keys/{{ .Values.v }}.json"}
`)
	var shown string
	for _, v := range []string{"v=1", "v=2"} {
		result := must(client.Deploy(t.Context(), key, source, action.DeployOptions{Values: set(t, v), Approve: func(plan *action.Plan) error {
			shown += asText(t, report.Plan(plan).Full(), false) + string(must(json.Marshal(plan))(t))
			return nil
		}}))(t)
		shown += report.MaskRecord(result.Release).Manifest
	}
	wantText(t, shown, "not made-up", "+ --db-password=(hidden, after)", "+ --level=debug2", "postgres://app:(hidden, after)@db/orders", "/etc/keys/2.json")
	live := must(must(apply.New(config, apply.Options{}))(t).Get(t.Context(), schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}, "default", "web"))(t)
	for _, kept := range []string{fmt.Sprint(live.Object), must(client.Get(t.Context(), key, 0))(t).Manifest} {
		wantText(t, kept, "made-up-flag-2", "made-up-env-2", "made-up-url-2", "not (hidden")
	}
}

func TestOrdinaryValuesOfASecretHideNothing(t *testing.T) {
	plan := upgrade(t, `
{apiVersion: v1, kind: Secret, metadata: {name: orders-db}, stringData: {a: admin, b: "5432", c: "true", d: orders-db, e: "1", f: "{{ .Values.v }}", g: "enabled: true"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: "admin orders-db:5432 enabled: true 1 {{ .Values.v }}"}}`, "v=1.2.3", "v=1.2.4")
	wantText(t, asText(t, report.Plan(plan), false), "admin orders-db:5432 enabled: true 1 1.2.4")
}
