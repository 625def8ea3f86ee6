package apply_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/merge"
)

// unchangedUnasked checks that a manifest is no change, known without a dry run.
func (s *story) unchangedUnasked(text string) *apply.Change {
	s.Helper()
	before := len(s.traffic.Requests(faults.Request.IsDryRun))
	change, err := s.plan(text)
	s.must(err)
	if asked := len(s.traffic.Requests(faults.Request.IsDryRun)) - before; change.Action != apply.Unchanged || asked > 0 {
		s.Errorf("%s after %d dry runs: %v %v", change.Action, asked, change.Fields, change.Ownership)
	}
	return change
}

func (s *story) autoscale(workload string, replicas int) {
	s.kubectl("", "patch", workload, "--subresource=scale", "--field-manager=kube-controller-manager", "-p", fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
}

func TestIgnoredFields(t *testing.T) {
	underBoth(t, func(s *story) {
		s.answer(apply.Fail)
		s.request.Ignore = []apply.IgnoreRule{
			{Selector: apply.Selector{Kind: "deployment", Name: "w*"}, Path: "spec.replicas"},
			{Path: "spec.template.spec.containers[*].resources"},
			{Path: "spec.template.spec.containers[*].args[1]"},
			{Manager: "labeller"},
			{Selector: apply.Selector{Name: "another"}, Path: "spec"},
		}
		first := web{spec: "replicas: 1", labels: "tier: a", container: "args: [a, b], resources: {limits: {cpu: 1, memory: 1Gi}}"}.String()
		s.deploy(first)
		s.expect("spec.replicas", "1", webContainer+".resources.limits.cpu", `"1"`)
		s.kubectl("", "scale", "deploy/web", "--replicas=5")
		s.patchAs("editor", strategicPatch, "spec: {template: {spec: {containers: [{name: web, args: [a, theirs], resources: {limits: {cpu: 2}}}]}}}")
		s.patchAs("labeller", strategicPatch, "metadata: {labels: {tier: theirs}}")
		if got := s.unchangedUnasked(first).Ignored; len(got) != 4 {
			s.Errorf("ignored: %v", got)
		}
		s.deploy(web{tag: "2", spec: "replicas: 2", labels: "tier: b", container: "args: [c, d]"}.String())
		s.expect("spec.replicas", "5", "metadata.labels.tier", `"theirs"`, webContainer+".args", `["c","theirs"]`,
			webContainer+".resources.limits", `{"cpu":"2","memory":"1Gi"}`, webContainer+".image", `"example.invalid/web:2"`)
	})
}

func TestKeptFieldsOutliveTheirManifest(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(web{template: "annotations: {first: run}", container: "env: [{name: INIT, value: a}, {name: B, value: b}]"}.String())
		later := web{container: "env: [{name: B, value: b}]"}.String()
		for _, field := range merge.Diff(s.subject.Object, s.object(later).Object, merge.Options{}) {
			s.request.Keep = append(s.request.Keep, field.Path)
		}
		s.unchangedUnasked(later)
		s.deploy(web{tag: "2", container: "env: [{name: B, value: b}]"}.String())
		s.expect(webContainer+".env[0].name", `"INIT"`, "spec.template.metadata.annotations.first", `"run"`)
	})
}

func TestYieldedObjectCostsNoDryRun(t *testing.T) {
	underBoth(t, func(s *story) {
		text := configMapWith("data: {a: one}")
		s.deploy(text)
		s.edit("data: {a: edited}")
		s.answer(apply.Yield)
		if got := s.unchangedUnasked(text).Conflicts; len(got) != 1 || got[0].Resolution != apply.Yield {
			s.Errorf("conflicts: %v", got)
		}
	})
}

func TestFilledPlaceholders(t *testing.T) {
	underBoth(t, func(s *story) {
		s.answer(apply.Fail)
		s.deploy(configMapWith(`data: {empty: "", newline: "\n", emptied: full}`))
		s.edit("data: {empty: filled, newline: filled}")
		s.deploy(configMapWith(`data: {empty: "", newline: "\n", emptied: ""}`))
		s.expect("data", `{"emptied":"","empty":"filled","newline":"filled"}`)
		s.conflicts(configMapWith(`data: {empty: ours}`))

		s.setUp(gadgetCRD("x-kubernetes-preserve-unknown-fields: true"))
		s.request.Previous = nil
		s.deploy(gadgetWith(`hosts: [], routes: [{port: 1, ca: ""}]`))
		s.edit("spec: {hosts: [a], routes: [{port: 1, ca: filled}]}")
		for port := 2; port < 4; port++ {
			s.deploy(gadgetWith(fmt.Sprintf(`hosts: [], routes: [{port: %d, ca: ""}]`, port)))
			s.expect("spec", fmt.Sprintf(`{"hosts":["a"],"routes":[{"ca":"filled","port":%d}]}`, port))
		}
	})
}

func TestAutoscalersCount(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(web{spec: "replicas: 1"}.String())
		s.autoscale("deploy/web", 4)
		s.unchangedUnasked(web{spec: "replicas: 1"}.String())
		s.setUp(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
		s.deploy(web{tag: "2", spec: "replicas: 2"}.String())
		s.expect("spec.replicas", "4")

		s.request.AutoscalerRemoved = true
		s.deploy(web{tag: "2", spec: "replicas: 2"}.String())
		s.expect("spec.replicas", "2")

		s.request.AutoscalerRemoved = false
		s.autoscale("deploy/web", 4)
		s.kubectl("", "delete", "hpa/web")
		s.deploy(web{tag: "2", spec: "replicas: 3"}.String())
		s.expect("spec.replicas", "3")
	})
}

func TestBadIgnoreRules(t *testing.T) {
	s := newStory(t, apply.ServerSide)
	for _, rule := range []apply.IgnoreRule{
		{}, {Path: "/spec/replicas"}, {Path: "spec.a["}, {Path: "metadata"}, {Path: "metadata.*"},
		{Path: "spec", Selector: apply.Selector{Name: "["}}, {Path: "spec", Selector: apply.Selector{Kind: "apps/Deployment"}},
	} {
		_, err := s.client.Apply(t.Context(), objectList{s.object(configMapWith(""))}, apply.ApplyOptions{Ignore: []apply.IgnoreRule{rule}})
		if !errors.Is(err, apply.ErrInvalidRule) || len(s.traffic.Requests(faults.Writes)) > 0 {
			t.Errorf("%q: %v", rule, err)
		}
	}
	changes, err := s.client.Apply(t.Context(), objectList{s.object(configMapWith("data: {a: b}"))},
		apply.ApplyOptions{Ignore: []apply.IgnoreRule{{Path: "data.a"}, {Path: "data.typo"}, {Manager: "later"}}})
	if s.must(err); fmt.Sprint(changes[0].Warnings) != `[the ignore rule "*:data.typo" matches nothing]` {
		t.Errorf("warnings: %q", changes[0].Warnings)
	}
}

func TestSelectors(t *testing.T) {
	object := apply.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web-1"}
	for text, want := range map[string]bool{
		"*": true, "deployment": true, "Deployment.apps/web-*": true, "*/shop/*": true, "*/web-1": true,
		"Service": false, "Deployment.example.com": false, "Deployment/web": false, "Deployment/other/web-1": false,
	} {
		selector, err := apply.ParseSelector(text)
		if err != nil || selector.Matches(object) != want || selector.String() != text {
			t.Errorf("%s: read as %s, with %v", text, selector, err)
		}
	}
	for _, text := range []string{"", "a//b", "a/b/c/d", "De*", "a/["} {
		if _, err := apply.ParseSelector(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
	var rule apply.IgnoreRule
	const saved = `{"kind":"Deployment","name":"web","path":"spec.replicas","manager":"m"}`
	if err := json.Unmarshal([]byte(saved), &rule); err != nil || asJSON(rule) != saved {
		t.Errorf("got %s, %v", asJSON(rule), err)
	}
}

func TestRecreatingLeavesFieldsWithTheirOwners(t *testing.T) {
	underBoth(t, func(s *story) {
		manifest := func(app string) string {
			return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, annotations: {ca: "", yielded: ours, managed: ours}},
  spec: {replicas: 1, selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {tolerations: [], containers: [{name: web, image: web}]}}}}`, app)
		}
		s.request.Recreate, s.request.Ignore = true, []apply.IgnoreRule{{Manager: "operator"}, {Path: "spec.template.spec.containers[*].resources"}}
		s.request.OnConflict = func(c apply.Conflict) apply.Resolution {
			if c.Live == "edited" {
				return apply.Yield
			}
			return apply.Fail
		}
		s.deploy(manifest("a"))
		s.autoscale("deploy/web", 4)
		s.edit("{metadata: {annotations: {ca: filled, yielded: edited}}, spec: {template: {spec: {tolerations: [{operator: Exists}]}}}}")
		s.patchAs("operator", strategicPatch, "metadata: {annotations: {managed: theirs, added: theirs}}")
		s.patchAs("sizer", strategicPatch, "spec: {template: {spec: {containers: [{name: web, resources: {limits: {cpu: 2}}}]}}}")
		for _, app := range []string{"b", "c"} {
			if change := s.deploy(manifest(app)); change.Action != apply.Recreate {
				s.Fatal(change.Action)
			}
			s.unchangedUnasked(manifest(app))
			s.expect("spec.replicas", "4", "spec.template.spec.tolerations", `[{"operator":"Exists"}]`,
				"metadata.annotations.ca", `"filled"`, "metadata.annotations.yielded", `"edited"`, "metadata.annotations.managed", `"theirs"`,
				"metadata.annotations.added", `"theirs"`, webContainer+".resources.limits.cpu", `"2"`)
		}
	})
}

// Without a previous object, equal values do not show that we own the fields.
func TestANewFieldIsOwnedBesideAnIgnoredOne(t *testing.T) {
	s := newStory(t, apply.ServerSide)
	s.request.Ignore = []apply.IgnoreRule{{Path: "data.ignored"}}
	s.deploy(configMapWith("data: {ignored: ours}"))
	s.edit("data: {ignored: theirs}")
	s.kubectl(asJSON(s.object(configMapWith("data: {shared: x}"))), "apply", "--server-side", "--field-manager=other", "-f", "-")

	s.request.Previous = nil
	s.deploy(configMapWith("data: {ignored: ours, shared: x}"))
	s.kubectl(asJSON(s.object(configMapWith(""))), "apply", "--server-side", "--field-manager=other", "-f", "-")
	s.expect("data.shared", `"x"`, "data.ignored", `"theirs"`)
}
