package action_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestLifeOfARelease(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(deployment("1", "", ""), configMap("a", "1"), configMap("b", "1")), plain)
	r.equal(r.configMaps(), "a=1 b=1")
	r.contains(r.field("ConfigMap/a", "metadata"), "release-name:web", "managed-by:Helm", "operation:Apply")

	r.seen(action.EventChanged)
	result := r.deploy(r.source(deployment("1", "", ""), configMap("a", "2"), configMap("c", "2")), plain)
	r.equal(r.configMaps(), "a=2 c=2")
	if len(result.Changes) != 3 || strings.Contains(r.seen(action.EventChanged), "web") {
		t.Errorf("changes: %v", result.Changes)
	}

	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{}))(t)
	r.equal(r.configMaps(), "a=1 b=1")
	r.equal(r.history(), "1:superseded 2:superseded 3:deployed")

	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{KeepHistory: true}))(t)
	r.equal(r.configMaps()+r.history(), "1:superseded 2:superseded 3:uninstalled")
	if _, err := r.client.Install(t.Context(), r.key, r.source(), plain); !errors.Is(err, action.ErrExists) {
		t.Errorf("install over kept history: %v", err)
	}
	if _, err := r.client.Upgrade(t.Context(), r.key, r.source(), plain); !errors.Is(err, action.ErrNotFound) {
		t.Errorf("upgrade of an uninstalled release: %v", err)
	}
	r.deploy(r.source(configMap("a", "{{ .Release.IsInstall }}{{ .Release.Revision }}")), plain)
	r.equal(r.configMaps(), "a=true4")

	r.uninstall()
	r.equal(r.configMaps()+r.history()+r.kubectl("", "get", "secrets", "-o", "name"), "")
}

func TestTakingTurnsWithHelm(t *testing.T) {
	r := newRig(t)
	c, dir := r.chart("templates/a.yaml", configMap("a", "{{ .Values.v }}")), t.TempDir()+"/app"
	if err := c.WriteDir(dir); err != nil {
		t.Fatal(err)
	}
	source, ns := render.Chart(c, render.ChartOptions{}), "--namespace="+r.key.Namespace
	method := func() string { return r.field("ConfigMap/a", "metadata.managedFields[0].operation") }

	must(r.cluster.Helm3(t, "install", "web", dir, ns, "--set=v=1"))(t)
	r.writesNothing(func() { r.deploy(source, action.DeployOptions{Values: r.values("v=1")}) })
	r.deploy(source, action.DeployOptions{Values: r.values("v=2")})
	r.equal(r.configMaps()+method(), "a=2Update")
	r.deploy(source, action.DeployOptions{Values: r.values("v=2"), Apply: action.ApplyOptions{Method: apply.ServerSide}})
	r.equal(method(), "Apply")

	must(r.cluster.Helm4(t, "upgrade", "web", dir, ns, "--set=v=3"))(t)
	r.writesNothing(func() { r.deploy(source, action.DeployOptions{Values: r.values("v=3")}) })
	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{Revision: 1}))(t)
	r.equal(r.configMaps(), "a=1")
	must(r.cluster.Helm4(t, "rollback", "web", "3", ns))(t)
	r.equal(r.configMaps(), "a=2")
	r.contains(must(r.cluster.Helm3(t, "get", "values", "web", "--revision=2", ns))(t), "v: 2")
	must(r.cluster.Helm3(t, "uninstall", "web", ns))(t)
	r.equal(r.configMaps()+r.history(), "")
}

func TestDeployHoldsStill(t *testing.T) {
	r := newRig(t)
	r.kubectl(configMap("outside", "x"), "create", "-f", "-")
	source := r.source(configMap("a", `{{ randAlpha 12 }}{{ .Release.Revision }}{{ .Values.n }}`),
		configMap("b", `{{ (lookup "v1" "ConfigMap" .Release.Namespace "outside").data.v }}{{ len (lookup "v1" "ConfigMap" .Release.Namespace "a") }}`),
		configMap("c", `{{ len (lookup "v1" "Secret" .Release.Namespace "").items }}{{ .Capabilities.APIVersions.Has "apps/v1" }}`))
	opts := action.DeployOptions{Values: r.values("n=1000000")}
	r.deploy(source, opts)
	first := r.field("ConfigMap/a", "data.v")
	r.writesNothing(func() { r.deploy(source, opts) })

	r.kubectl("", "delete", "configmap", "a")
	if result := r.deploy(source, opts); result.NewRevision || r.field("ConfigMap/a", "data.v") != first {
		t.Fatalf("a deleted object came back as %s, not %s", r.field("ConfigMap/a", "data.v"), first)
	}
	r.kubectl("", "patch", "configmap", "outside", "-p", `{"data":{"v":"y"}}`)
	if !r.deploy(source, opts).NewRevision || r.field("ConfigMap/b", "data.v")[0] != 'y' {
		t.Fatal("a changed lookup was not seen")
	}
	if !must(r.client.Upgrade(t.Context(), r.key, source, opts))(t).NewRevision {
		t.Fatal("Upgrade did not render")
	}
}

func TestWhatCountsAsAChange(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", "1"), hook(configMap("h", "1"), "pre-upgrade"))
	r.deploy(source, plain)
	r.writesNothing(func() { must(r.client.Upgrade(t.Context(), r.key, source, plain))(t) })
	for name, opts := range map[string]action.DeployOptions{
		"forced": {ForceRevision: true},
		"values": {Values: r.values("unused=1"), ReuseValues: true},
		"labels": {Labels: map[string]string{"team": "a"}, ReuseValues: true},
		"method": {Apply: action.ApplyOptions{Method: apply.ClientSide}, ReuseValues: true},
	} {
		if !r.deploy(source, opts).NewRevision || r.seen(action.EventHookStarted) != "h" {
			t.Errorf("%s: no revision, or no hook", name)
		}
	}
}

func TestReusingValues(t *testing.T) {
	r := newRig(t)
	template := configMap("a", "{{ .Values.mine.x }}-{{ .Values.level }}-{{ .Values.more }}")
	r.deploy(r.source(template), action.DeployOptions{Values: r.values("mine.x=1000000")})
	next := render.Chart(r.chart("templates/a.yaml", template, "values.yaml", "level: info\nmine: {}"), render.ChartOptions{})
	plan := must(r.client.PlanDeploy(t.Context(), r.key, next, action.DeployOptions{Values: r.values("more=m")}))(t)
	r.equal(fmt.Sprint(plan.DroppedValues), "[mine.x]")
	r.deploy(next, action.DeployOptions{Values: r.values("more=m"), ReuseValues: true})
	r.equal(r.configMaps(), "a=1000000-info-m")
}

func TestNamespaces(t *testing.T) {
	r := newRig(t)
	r.key.Namespace += "-new"
	if err := r.refused(r.source(configMap("a", "1")), plain); !errors.Is(err, action.ErrNoNamespace) || len(as[*action.PreflightError](t, err).Problems) != 1 {
		t.Fatal(err)
	} else if !strings.Contains(err.Error(), "CreateNamespace") {
		t.Errorf("the error does not name the option that helps: %v", err)
	}
	create := action.DeployOptions{CreateNamespace: true}
	_, err := r.try(r.source(configMap("a", "1"), service("s", 70000, "")), create)
	_ = as[*action.PreflightError](t, err)
	r.equal(r.configMaps()+r.history(), "")

	r.key.Namespace += "er"
	own := "apiVersion: v1\nkind: Namespace\nmetadata: {name: {{ .Release.Namespace }} }"
	r.deploy(r.source(own, configMap("a", "1")), create)
	result := r.deploy(r.source(configMap("a", "1")), create)
	r.equal(fmt.Sprint(result.Left), fmt.Sprintf("[{Namespace %s it holds the release's history}]", r.key.Namespace))
	r.equal(r.history(), "1:superseded 2:deployed")
}

func TestHistoryIsPruned(t *testing.T) {
	r := newRig(t)
	opts := action.DeployOptions{Run: action.RunOptions{MaxHistory: 3}, Apply: action.ApplyOptions{NoPreflight: true}}
	r.deploy(r.source(configMap("a", "1")), opts)
	r.deploy(r.source(configMap("a", "2")), opts)
	for _, name := range []string{"only-once", "b", "b", "b"} {
		if _, err := r.try(r.source(configMap(name, "x"), service("s", 70000, "")), opts); err == nil {
			t.Fatal("no failure")
		}
	}
	r.equal(r.history(), "1:superseded 2:deployed 3:failed 6:failed")
	r.deploy(r.source(configMap("a", "3")), opts)
	r.equal(r.history(), "1:superseded 2:superseded 7:deployed")
	r.equal(r.configMaps(), "a=3")
}

func TestListing(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"db", "web", "web-2"} {
		r.key.Name = name
		r.deploy(r.source(configMap("{{ .Release.Name }}", "1")), action.DeployOptions{Labels: map[string]string{"of": name}})
	}
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{KeepHistory: true}))(t)
	for want, opts := range map[string]action.ListOptions{
		"db web web-2": {},
		"web web-2":    {Name: regexp.MustCompile("^web")},
		"db":           {Selector: "of=db"},
		"db web":       {Statuses: []release.Status{release.Deployed}},
	} {
		var names []string
		opts.Namespace = r.key.Namespace
		for _, s := range must(r.client.List(t.Context(), opts))(t) {
			names = append(names, s.Name)
		}
		r.equal(strings.Join(names, " "), want)
	}
}

func TestAFailedLookUpIsNotAMissingRelease(t *testing.T) {
	r := newRig(t)
	if _, err := r.client.Get(t.Context(), r.key, 0); !errors.Is(err, action.ErrNotFound) {
		t.Errorf("missing release: %v", err)
	}
	r.in.Add(faults.Path("GET", "secrets"), faults.Status(403))
	if err := r.refused(r.source(configMap("a", "1")), plain); errors.Is(err, action.ErrNotFound) {
		t.Errorf("forbidden history: %v", err)
	}
	r.in.Reset()
	r.in.Add(faults.Always, faults.Drop())
	r.client = must(action.New(r.in.Config(r.cluster.Config()), action.Options{}))(t)
	_ = as[*apply.UnreachableError](t, r.refused(r.source(), plain))
}

func TestNonsenseIsAnError(t *testing.T) {
	ctx, key := t.Context(), release.Key{Namespace: "a", Name: "b"}
	if _, err := action.New(nil, action.Options{}); err == nil {
		t.Error("a nil config was accepted")
	}
	var in faults.Injector
	in.Add(faults.Always, faults.Status(403))
	client := must(action.New(in.Config(&rest.Config{Host: "http://127.0.0.1:1"}), action.Options{}))(t)
	second := func(_ *action.Result, err error) error { return err }
	for name, err := range map[string]error{
		"nil client":  second((*action.Client)(nil).Deploy(ctx, key, nil, plain)),
		"zero client": second(new(action.Client).Uninstall(ctx, key, action.UninstallOptions{})),
		"zero key":    second(client.Rollback(ctx, release.Key{}, action.RollbackOptions{})),
		"nil source":  second(client.Deploy(ctx, key, nil, plain)),
		"bad policy":  second(client.Repair(ctx, key, action.RepairOptions{Run: action.RunOptions{Wait: "soon"}})),
		"nil plan":    second(client.Execute(ctx, nil, action.ExecuteOptions{})),
		"zero plan":   second(client.Execute(ctx, &action.Plan{}, action.ExecuteOptions{})),
		"zero save":   new(action.Plan).Save(nil),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if requests := in.Requests(); len(requests) > 0 {
		t.Errorf("sent %v", requests)
	}
}
