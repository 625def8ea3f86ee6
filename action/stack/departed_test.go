package stack_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/action/stack"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/render"
)

var prune = stack.Options{Prune: true}

const deleteHook = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: erase, annotations: {helm.sh/hook: pre-delete} }"

func TestTwoClientsOfOneClusterDoNotPruneEachOthersReleases(t *testing.T) {
	r := newRig(t)
	s := r.stack(r.release("a", configMap("a", "1")), r.release("b<a", configMap("b", "1")), r.release("gone<b"))
	s.Releases[1].Client = must(action.New(r.cluster.Config(), action.Options{}))(t)
	must(r.deploy(s, prune))(t)
	s.Releases = s.Releases[:2]
	r.equal(must(r.deploy(s, prune))(t), "a=unchanged b=unchanged gone=uninstalled")
}

func TestStacksOfOneNameAreToldApartByNamespace(t *testing.T) {
	r := newRig(t)
	for _, namespace := range []string{"production", "staging", ""} {
		s := r.stack(r.release("db" + namespace))
		s.Namespace = namespace
		r.equal(must(r.deploy(s, prune))(t), "db"+namespace+"=deployed")
	}
	s := r.stack()
	s.Namespace = "staging"
	r.equal(fmt.Sprint(must(s.Uninstall(t.Context(), action.UninstallOptions{}))(t).Departed), "["+r.namespace+"/dbstaging]")
	r.equal(must(r.deploy(s, prune))(t), "dbstaging=uninstalled")
}

func TestMovingTheRecordsOfAReleaseKeepsItsObjects(t *testing.T) {
	r := newRig(t)
	s := r.stack(r.release("db", configMap("data", "1")))
	must(r.deploy(s, prune))(t)
	uid := r.uid("data")
	s.Releases[0].Key = s.Releases[0].Key.StoredIn(r.cluster.Namespace(t))
	r.equal(must(r.deploy(s, prune))(t)+r.uid("data"), "db=deployed db=uninstalled"+uid)
}

func TestANamespaceOrCRDThatAnotherReleaseUsesStays(t *testing.T) {
	r := newRig(t)
	must(r.deploy(r.stack(r.release("base", crd, "apiVersion: v1\nkind: Namespace\nmetadata: {name: NS-app}")), prune))(t)
	operator := r.release("operator")
	operator.Key.Namespace += "-app"
	operator.Source = render.Chart(must(chart.New([]chart.File{{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")},
		{Name: "crds/a.yaml", Data: []byte(strings.ReplaceAll(crd, "NS", r.namespace))}}, chart.LoadOptions{}))(t), render.ChartOptions{})
	left := func(p *action.Plan) string { return fmt.Sprint(len(p.Changes), len(p.Left)) }
	r.equal(left(must(r.stack(r.release("base"), operator).Plan(t.Context(), prune))(t).Releases[0].Plan), "0 2")
	r.equal(left(must(r.stack(operator).Plan(t.Context(), prune))(t).Departed[0].Plan), "0 2")
	r.equal(left(must(r.stack().Plan(t.Context(), prune))(t).Departed[0].Plan), "2 0")
}

func TestARenamedReleaseRunsNoDeleteHooks(t *testing.T) {
	r := newRig(t)
	must(r.deploy(r.stack(r.release("old", configMap("data", "1"), deleteHook)), prune))(t)
	hooks := func(s stack.Stack, opts stack.Options) string {
		d := must(s.Plan(t.Context(), opts))(t).Departed[0]
		return fmt.Sprint(len(d.Plan.Hooks), d.SkipsHooks)
	}
	r.equal(hooks(r.stack(), prune), "1 false")
	r.equal(hooks(r.stack(), stack.Options{Prune: true, PruneOptions: action.RunOptions{NoHooks: true}}), "0 false")
	renamed := r.stack(r.release("new", configMap("data", "1")))
	r.equal(hooks(renamed, prune), "0 true")
	must(r.deploy(renamed, stack.Options{}))(t)
	r.equal(hooks(renamed, prune), "0 true")

	var text strings.Builder
	if err := must(renamed.Plan(t.Context(), stack.Options{}))(t).Report().WriteText(&text, report.TextOptions{}); err != nil {
		t.Fatal(err)
	}
	if want := "Plan: keep " + r.namespace + "/old\n"; !strings.Contains(text.String(), want) {
		t.Errorf("want %q in:\n%s", want, &text)
	}
}

func TestDepartedReleasesGoInTheReverseOrderOfTheirInstalls(t *testing.T) {
	r := newRig(t)
	at := func(v string) stack.Stack {
		return r.stack(r.release("base", configMap("base", v)), r.release("user<base"))
	}
	must(r.deploy(at("1"), prune))(t)
	empty := r.stack(r.release("other"))
	plan := must(empty.Plan(t.Context(), prune))(t)
	must(r.deploy(at("2"), prune))(t)

	r.in.Reset()
	if _, err := empty.Execute(t.Context(), plan, stack.Options{}); !errors.Is(err, action.ErrStalePlan) || len(r.in.Requests(faults.Writes)) > 0 {
		t.Fatalf("got %v, and the writes %v", err, r.in.Requests(faults.Writes))
	}
	r.equal(must(r.deploy(empty, prune))(t), "other=deployed user=uninstalled base=uninstalled")
}
