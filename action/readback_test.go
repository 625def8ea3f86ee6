package action_test

import (
	"fmt"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// keptLogin is a Secret that keeps its live password, and has a user of the chart's choice.
func keptLogin(user string) string { return keptPassword + "\nstringData: {user: " + user + "}" }

// undigestedSource stands for a source that runs the caller's Go functions.
type undigestedSource struct{ render.Source }

func (undigestedSource) Digest() string { return "" }

// forgetInputs rewrites the first record as Helm would.
func (r *rig) forgetInputs() {
	record := must(r.client.Store().Get(r.Context(), r.key, 1))(r)
	record.Inputs = release.Inputs{}
	if err := r.client.Store().Update(r.Context(), record); err != nil {
		r.Fatal(err)
	}
}

func TestRepairLeavesChangedValuesThatTheChartReads(t *testing.T) {
	for name, deploy := range map[string]func(*rig, render.Source){
		"recorded lookups": func(r *rig, s render.Source) { r.deploy(s, plain) },
		"no digest":        func(r *rig, s render.Source) { r.deploy(undigestedSource{s}, plain) },
		"Helm's record":    func(r *rig, s render.Source) { r.deploy(s, plain); r.forgetInputs() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			deploy(r, r.source(keptLogin("app"), configMap("a", "1")))
			first := r.password("db", "password")
			r.kubectl("", "patch", "secret/db", "-p", `{"data":{"user":null},"stringData":{"password":"rotated"}}`)
			r.kubectl("", "patch", "configmap/a", "-p", `{"data":{"v":"edited"}}`)
			result := must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t)
			r.equal(r.password("db", "password")+" "+r.password("db", "user")+" "+r.configMaps(), "rotated app a=1")
			r.contains(fmt.Sprint(result.Warnings), "/db", "not restored")
			if drift := must(r.client.Drift(t.Context(), r.key, action.DriftOptions{}))(t); len(drift.Objects) != 1 {
				t.Errorf("drift: %v", drift.Objects)
			}
			r.kubectl("", "delete", "secret/db")
			must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t)
			r.equal(r.password("db", "password"), first)
		})
	}
}

func TestRepairRestoresASecretOfAHelmChartWithoutLookups(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(dbSecret+"stringData: {password: given}"), plain)
	r.forgetInputs()
	r.rotate("db", "password", "edited")
	must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t)
	r.equal(r.password("db", "password"), "given")
}

func TestAnUndoKeepsAPasswordThatWasRotatedBefore(t *testing.T) {
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		t.Run(string(method), func(t *testing.T) {
			r := newRig(t)
			r.deploy(r.source(keptLogin("first")), action.DeployOptions{Apply: action.ApplyOptions{Method: method}})
			r.rotate("db", "password", "rotated")
			r.failHalfway(rollBack, keptLogin("second"))
			r.equal(r.password("db", "password")+" "+r.password("db", "user")+" "+r.history(), "rotated first 1:superseded 2:failed 3:deployed")
			r.deploy(r.source(keptLogin("first")), plain)
			r.equal(r.password("db", "password"), "rotated")
		})
	}
}
