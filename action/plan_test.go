package action_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/render"
)

func summary(p *action.Plan) string {
	var lines []string
	for _, c := range p.Changes {
		line := fmt.Sprintf("%s %s/%s", c.Action, c.Object.Kind, c.Object.Name)
		for _, f := range c.Fields {
			line += " " + f.Path.String()
		}
		if c.Restarts {
			line += " restarts"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

func (r *rig) reread(plan *action.Plan, err error) *action.Plan {
	r.Helper()
	var file bytes.Buffer
	if err := errors.Join(err, plan.Save(&file)); err != nil {
		r.Fatal(err)
	}
	return must(action.ReadPlan(&file))(r)
}

func (r *rig) execute(plan *action.Plan) error {
	_, err := r.client.Execute(r.Context(), plan, action.ExecuteOptions{})
	return err
}

func TestAPlanShowsEveryChangeAndNoSecret(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(secret, deployment("1", "", ""), configMap("same", "1"), configMap("old", "1")), plain)
	next := r.source(secret+"-2", deployment("2", "", ""), configMap("same", "1"), configMap("new", "1"), hook(configMap("h", "1"), "post-upgrade"))
	var plan *action.Plan
	r.writesNothing(func() { plan = must(r.client.PlanDeploy(t.Context(), r.key, next, plain))(t) })
	for _, p := range []*action.Plan{plan, r.reread(plan, nil)} {
		r.equal(summary(p), "update Secret/login data.password; create ConfigMap/new; "+
			"update Deployment/web spec.template.spec.containers[name=web].image restarts; delete ConfigMap/old")
		r.equal(fmt.Sprint(p.Revision, p.Unchanged, len(p.Hooks)), "2 1 1")
		const encoded = "bWFkZS11cC1wYXNzd29y"
		if text := fmt.Sprintf("%s %+v", must(json.Marshal(p))(t), p); strings.Contains(text, "made-up") || strings.Contains(text, encoded) {
			t.Errorf("a Secret's value is in %s", text)
		}
		r.contains(string(must(json.Marshal(p.WithSecrets()))(t)), encoded)
	}
}

func TestASavedPlanAppliesExactlyWhatWasReviewed(t *testing.T) {
	r := newRig(t)
	r.key.Namespace += "-new"
	source := render.Chart(r.chart("crds/g.yaml", crd(sized), "templates/a.yaml", configMap("a", "{{ randAlpha 12 }}"),
		"templates/g.yaml", gadget("size: 1"), "templates/web.yaml", deployment("1", "replicas: 3", "")), render.ChartOptions{})
	plan := r.reread(r.client.PlanInstall(t.Context(), r.key, source, action.DeployOptions{CreateNamespace: true, Labels: map[string]string{"team": "a"}}))
	r.client = must(action.New(r.in.Config(r.cluster.Config()), action.Options{}))(t)
	result := must(r.client.Execute(t.Context(), plan, action.ExecuteOptions{}))(t)
	r.contains(plan.Record().Manifest, r.field("ConfigMap/a", "data.v"))
	r.equal(r.field("Gadget/g", "spec.size")+result.Release.Labels["team"], "1a")
	if err := r.execute(plan); !errors.Is(err, action.ErrStalePlan) {
		t.Fatalf("executed twice: %v", err)
	}

	r.kubectl("", "scale", "deployment/web", "--replicas=5")
	blocked, err := r.client.PlanUpgrade(t.Context(), r.key, source, plain)
	if len(blocked.Problems) != 1 || !errors.Is(r.execute(blocked), err) {
		t.Fatalf("a plan with a conflict: %v", err)
	}
	yield := action.DeployOptions{Apply: action.ApplyOptions{OnConflict: apply.YieldAll}}
	if err := r.execute(r.reread(r.client.PlanUpgrade(t.Context(), r.key, source, yield))); err != nil {
		t.Fatal(err)
	}
	r.equal(r.field("Deployment/web", "spec.replicas"), "5")
	if err := errors.Join(r.execute(r.reread(r.client.PlanRollback(t.Context(), r.key, action.RollbackOptions{Apply: yield.Apply}))),
		r.execute(r.reread(r.client.PlanUninstall(t.Context(), r.key, action.UninstallOptions{})))); err != nil {
		t.Fatal(err)
	}
	r.equal(r.configMaps()+r.history(), "")
}

func TestAnOvertakenPlanIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		edit  []string
		stale bool
	}{
		"changed field edited":   {[]string{"patch", "configmap/a", "-p", `{"data":{"v":"edited"}}`}, true},
		"unchanged object gone":  {[]string{"delete", "configmap/same"}, true},
		"new object made":        {[]string{"create", "configmap", "new"}, true},
		"dropped object is kept": {[]string{"annotate", "configmap/old", "helm.sh/resource-policy=keep"}, true},
		"foreign label":          {[]string{"label", "configmap/a", "team=ops"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.deploy(r.source(configMap("a", "1"), configMap("same", "1"), configMap("old", "1")), plain)
			plan := r.reread(r.client.PlanDeploy(t.Context(), r.key, r.source(configMap("a", "2"), configMap("same", "1"), configMap("new", "2")), plain))
			r.kubectl("", c.edit...)
			if !c.stale {
				if err := r.execute(plan); err != nil {
					t.Fatal(err)
				}
				return
			}
			r.writesNothing(func() {
				if err := r.execute(plan); !errors.Is(err, action.ErrStalePlan) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

// The file was written by format version 1, and must open in every later one.
func TestSavedPlanFiles(t *testing.T) {
	golden := string(must(os.ReadFile("testdata/plan-v1.json"))(t))
	for _, text := range []string{golden, "\uFEFF" + strings.ReplaceAll(golden, "\n", "\r\n")} {
		plan := must(action.ReadPlan(strings.NewReader(text)))(t)
		if got := summary(plan); got != "create Namespace/golden; create Secret/login; create ConfigMap/a" || len(plan.Hooks) != 1 {
			t.Errorf("got %s", got)
		}
	}
	for text, want := range map[string]string{
		"":                     "damaged",
		golden[:len(golden)/2]: "damaged",
		`{"kind": "Pod"}`:      "format",
		strings.Replace(golden, "made-up", "made-it", 1):           "checksum",
		strings.Replace(golden, `"version": 1`, `"version": 3`, 1): "version 3",
	} {
		if _, err := action.ReadPlan(strings.NewReader(text)); !errors.Is(err, action.ErrBadPlan) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// Format 1 compared the items of a list without keys by their index. Its plans
// name the UIDs of their cluster, so this one is a new plan with the old fields.
func TestAPlanThatComparedListsByIndexStillExecutes(t *testing.T) {
	const fieldsOfFormat1 = `[
		{"path": "spec.template.spec.containers[name=web].args[0]", "kind": "changed", "before": "a", "after": "b"},
		{"path": "spec.template.spec.containers[name=web].args[1]", "kind": "changed", "before": "b", "after": "c"},
		{"path": "spec.template.spec.containers[name=web].args[2]", "kind": "changed", "before": "c", "after": "x"},
		{"path": "spec.template.spec.containers[name=web].args[4]", "kind": "added", "after": "e"},
		{"path": "spec.template.spec.tolerations[0].key", "kind": "changed", "before": "a", "after": "b"},
		{"path": "spec.template.spec.tolerations[0].value", "kind": "added", "after": "z"},
		{"path": "spec.template.spec.tolerations[1]", "kind": "removed", "before": {"key": "b"}}]`
	r := newRig(t)
	source := func(args, tolerations string) render.Source {
		return r.source(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web, args: ` + args + `}], tolerations: ` + tolerations + `}}}}`)
	}
	r.deploy(source("[a, b, c, d]", "[{key: a}, {key: b}]"), action.DeployOptions{})
	var saved bytes.Buffer
	if err := must(r.client.PlanDeploy(t.Context(), r.key, source("[b, c, x, d, e]", "[{key: b, value: z}]"), action.DeployOptions{}))(t).Save(&saved); err != nil {
		t.Fatal(err)
	}
	var file struct{ Body map[string]any }
	if err := json.Unmarshal(saved.Bytes(), &file); err != nil {
		t.Fatal(err)
	}
	change := nested.Maps(file.Body, "plan", "changes")[0]
	change["fields"] = json.RawMessage(fieldsOfFormat1)
	delete(change, "risk")
	delete(file.Body, "cluster")
	body := must(json.Marshal(file.Body))(t)
	plan := must(action.ReadPlan(strings.NewReader(fmt.Sprintf(`{"format": "fairlead.plan", "version": 1, "sha256": "%x", "body": %s}`, sha256.Sum256(body), body))))(t)
	if err := r.execute(plan); err != nil {
		t.Fatal(err)
	}
	r.equal(r.kubectl("", "get", "deployment", "web", "-o", "jsonpath={.spec.template.spec.containers[0].args[*]}"), "b c x d e")
}

func TestTheGoldenPlanStillExecutes(t *testing.T) {
	r := newRig(t)
	plan := must(action.ReadPlan(bytes.NewReader(must(os.ReadFile("testdata/plan-v1.json"))(t))))(t)
	r.key = plan.Key
	if err := r.execute(plan); err != nil {
		t.Fatal(err)
	}
	r.equal(r.configMaps()+" "+r.history(), "a=1 h=1 1:deployed")
	r.kubectl("", "delete", "namespace", r.key.Namespace)
}
