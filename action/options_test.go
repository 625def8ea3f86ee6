package action_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/render"
)

func errorOf(_ *action.Result, err error) error { return err }

func TestIgnoredOptionsAreRefused(t *testing.T) {
	r := newRig(t)
	ctx, source := t.Context(), r.source(configMap("a", "1"))
	shared := action.RunOptions{OnFailure: action.CleanUpOnFailure, MaxHistory: 3, Description: "mine", NoHooks: true}
	r.deploy(source, action.DeployOptions{Run: shared})
	uninstall := func(run action.RunOptions) error {
		return errorOf(r.client.Uninstall(ctx, r.key, action.UninstallOptions{Run: run, KeepHistory: true}))
	}
	repair := func(run action.RunOptions) error {
		return errorOf(r.client.Repair(ctx, r.key, action.RepairOptions{Run: run}))
	}
	r.writesNothing(func() {
		for want, err := range map[string]error{
			"on uninstall: Run.OnFailure;":                               uninstall(action.RunOptions{OnFailure: action.RollBackOnFailure}),
			"on uninstall: Run.MaxHistory;":                              uninstall(action.RunOptions{MaxHistory: -1}),
			"on repair: Run.Description;":                                repair(action.RunOptions{Description: "x"}),
			"on repair: Run.OnFailure;":                                  repair(action.RunOptions{OnFailure: action.CleanUpOnFailure}),
			"on repair: Run.MaxHistory;":                                 repair(action.RunOptions{MaxHistory: 1}),
			"on repair: Run.OnFailure, Run.MaxHistory, Run.Description;": repair(shared),
			"RetryToken have no effect on install":                       errorOf(r.client.Install(ctx, r.key, source, action.DeployOptions{MaxFailures: 1})),
			"RetryToken have no effect on upgrade":                       errorOf(r.client.Upgrade(ctx, r.key, source, action.DeployOptions{RetryToken: "x"})),
			"Replace has no effect on an upgrade":                        errorOf(r.client.Upgrade(ctx, r.key, source, action.DeployOptions{Replace: true})),
		} {
			if !errors.Is(err, action.ErrInvalidOptions) {
				t.Fatalf("%s: %v", want, err)
			}
			r.contains(err.Error(), want)
		}
	})
	r.equal(fmt.Sprint(shared.For(action.OpRollback)), fmt.Sprint(shared))
	shared.Description = "gone"
	if err := errors.Join(repair(shared.For(action.OpRepair)), uninstall(shared.For(action.OpUninstall))); err != nil {
		t.Fatal(err)
	}
	r.equal(must(r.client.Get(ctx, r.key, 0))(t).Description, "gone")
}

func TestAKindThatGoesAwayIsAnUnknownKind(t *testing.T) {
	r := newRig(t)
	r.in.Add(faults.Path(http.MethodPatch, "/configmaps/"), faults.Status(http.StatusNotFound))
	err := r.refused(r.source(configMap("a", "1")), plain)
	if as[*apply.UnknownKindError](t, err).Kind.Kind != "ConfigMap" || errors.As(err, new(*apply.RefusedError)) {
		t.Errorf("got %#v", err)
	}
}

func TestSkipCRDs(t *testing.T) {
	r := newRig(t)
	source := render.Chart(r.chart("crds/a.yaml", crd(sized), "templates/a.yaml", configMap("a", `{{ .Capabilities.APIVersions.Has "GROUP/v1" }}`)), render.ChartOptions{})
	skip, name := action.DeployOptions{CRDs: action.SkipCRDs}, "CustomResourceDefinition/gadgets."+r.group
	r.deploy(source, skip)
	r.equal(r.configMaps()+" "+r.field(name, "spec.scope"), "a=false absent")
	r.writesNothing(func() { r.deploy(source, skip) })
	r.deploy(source, plain)
	r.equal(r.configMaps()+" "+r.field(name, "spec.scope"), "a=true Namespaced")
}

func TestAlwaysRender(t *testing.T) {
	r := newRig(t)
	always, random, fixed := action.DeployOptions{AlwaysRender: true}, r.source(configMap("a", "{{ randAlpha 20 }}")), r.source(configMap("a", "1"))
	r.deploy(random, plain)
	before := r.configMaps()
	r.writesNothing(func() { r.deploy(random, plain) })
	if !r.deploy(random, always).NewRevision || r.configMaps() == before {
		t.Errorf("the value is still %s", before)
	}
	r.deploy(fixed, plain)
	r.writesNothing(func() { r.deploy(fixed, always) })
}

func TestPlanRepair(t *testing.T) {
	r := newRig(t)
	preview := func() (plan *action.Plan) {
		r.writesNothing(func() { plan = must(r.client.PlanRepair(t.Context(), r.key, action.RepairOptions{}))(t) })
		return plan
	}
	r.deploy(r.source(configMap("a", "1"), configMap("b", "1"), configMap("c", "1")), plain)
	r.kubectl("", "patch", "configmap", "a", "-p", `{"data": {"v": "edited"}}`)
	r.kubectl("", "delete", "configmap", "b")
	plan := preview()
	var changes []string
	for _, change := range plan.Changes {
		changes = append(changes, fmt.Sprint(change.Action, " ", change.Object.Name))
	}
	r.equal(fmt.Sprint(plan.Operation, changes, plan.Unchanged, plan.NewRevision), "repair[update a create b] 1 false")
	must(r.client.Execute(t.Context(), plan, action.ExecuteOptions{}))(t)
	r.equal(fmt.Sprint(r.configMaps(), " ", r.history(), " ", preview().Empty()), "a=1 b=1 c=1 1:deployed true")
}

func TestCascadeOrphan(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: example.invalid/db}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`), plain)
	r.kubectl("", "wait", "--for=create", "pod/db-0")
	r.kubectl("", "wait", "--for=jsonpath={.metadata.ownerReferences[0].name}=db", "pvc/data-db-0")
	opts := action.UninstallOptions{Run: action.RunOptions{Wait: action.WaitReady}}
	outcome := func(change action.Change) string { return fmt.Sprint(len(change.Takes), " ", change.Risk) }
	r.equal(outcome(must(r.client.PlanUninstall(t.Context(), r.key, opts))(t).Changes[0]), "1 data")
	opts.Cascade = action.CascadeOrphan
	r.equal(outcome(must(r.client.PlanUninstall(t.Context(), r.key, opts))(t).Changes[0]), "0 delete")
	r.equal(outcome(must(r.client.Uninstall(t.Context(), r.key, opts))(t).Changes[0]), "0 delete")
	r.equal(r.kubectl("", "get", "statefulsets,pods,pvc", "-o", "jsonpath={range .items[*]}{.metadata.name}{.metadata.ownerReferences}{.metadata.deletionTimestamp},{end}"), "db-0,data-db-0,")
}

// overlaid answers for one name, and passes the other lookups on.
type overlaid struct {
	next        render.Lookup
	name, value string
}

func (l overlaid) Lookup(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	if name == l.name {
		return map[string]any{"data": map[string]any{"v": l.value}}, nil
	}
	return l.next.Lookup(ctx, apiVersion, kind, namespace, name)
}

func TestLookupOption(t *testing.T) {
	r := newRig(t)
	r.kubectl(configMap("real", "cluster"), "create", "-f", "-")
	source := r.source(configMap("a", `{{ range list "real" "fake" }}{{ (lookup "v1" "ConfigMap" $.Release.Namespace .).data.v }}.{{ end }}`))
	with := func(value string) action.DeployOptions {
		return action.DeployOptions{Lookup: overlaid{r.client.Lookup(), "fake", value}}
	}
	r.deploy(source, with("one"))
	r.equal(r.field("ConfigMap/a", "data.v"), "cluster.one.")
	r.writesNothing(func() { r.deploy(source, with("one")) })
	r.deploy(source, with("two"))
	r.equal(r.field("ConfigMap/a", "data.v"), "cluster.two.")
}
