package action_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/render"
)

func (r *rig) withCRD(properties, spec string) render.Source {
	template := `{{ if .Capabilities.APIVersions.Has "GROUP/v1/Gadget" }}` + "\n" + gadget(spec) + "\n{{ end }}"
	return render.Chart(r.chart("crds/gadget.yaml", crd(properties), "templates/g.yaml", template), render.ChartOptions{})
}

func TestCRDsAreWidenedButNeverNarrowedOrDeleted(t *testing.T) {
	r := newRig(t)
	definition := "CustomResourceDefinition/gadgets." + r.group
	r.writesNothing(func() {
		plan := must(r.client.PlanDeploy(t.Context(), r.key, r.withCRD(sized, "size: 1"), plain))(t)
		r.contains(plan.Changes[1].Deferred, "gadgets."+r.group)
	})
	r.deploy(r.withCRD(sized, "size: 1"), plain)
	r.writesNothing(func() { r.deploy(r.withCRD(sized, "size: 1"), plain) })

	wide := r.withCRD(coloured, "size: 1, colour: red")
	r.equal(string(as[*apply.RefusedError](t, r.refused(wide, action.DeployOptions{CRDs: action.CreateCRDs})).Reason), "UnknownField")
	r.deploy(wide, plain)
	r.equal(r.field("Gadget/g", "spec.colour"), "red")

	r.contains(fmt.Sprint(r.deploy(r.withCRD(sized, "size: 2"), plain).Warnings), "older")
	r.uninstall()
	r.contains(r.field(definition, "spec.versions"), "colour")
}

func TestATemplatedCRDAndItsObjectsComeAndGoTogether(t *testing.T) {
	r := newRig(t)
	_ = as[*apply.UnknownKindError](t, r.refused(r.source(configMap("a", "1"), gadget("size: 1")), plain))
	r.deploy(r.source(gadget("size: 1"), crd(sized), deployment("1", "", "")), plain)
	r.deploy(r.source(gadget("size: 1, colour: red"), crd(coloured), deployment("1", "", "")), plain)
	r.equal(r.field("Gadget/g", "spec.colour"), "red")

	r.kubectl("", "patch", "gadgets."+r.group+"/g", "--type=merge", "-p", `{"metadata":{"finalizers":["example.test/clean-up"]}}`)
	var controller string
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{Run: action.RunOptions{Wait: action.WaitReady}, OnEvent: func(e action.Event) {
		if e.Type == action.EventStatus && e.Object.Kind == "Gadget" && controller == "" {
			controller = r.field("Deployment/web", "kind")
			r.kubectl("", "patch", "gadgets."+r.group+"/g", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		}
	}}))(t)
	r.equal(controller, "Deployment") // it was still there to finalize its custom resource
	r.equal(r.field("Deployment/web", "kind")+r.field("CustomResourceDefinition/gadgets."+r.group, "kind")+r.history(), "absentabsent")
}

func TestAVersionThatIsNoLongerServedBlocksNothing(t *testing.T) {
	r := newRig(t)
	old := "\n  - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}"
	r.kubectl(crd(sized)+old, "apply", "-f", "-")
	r.kubectl("", "wait", "--for=condition=Established", "crd/gadgets."+r.group)
	r.deploy(r.source(strings.Replace(gadget("size: 1"), "/v1", "/v1beta1", 1)), plain)
	uid := r.get("Gadget/g").GetUID()
	r.kubectl(crd(sized)+strings.Replace(old, "served: true", "served: false", 1), "apply", "-f", "-")
	for strings.Contains(r.kubectl("", "api-versions"), r.group+"/v1beta1") {
		time.Sleep(100 * time.Millisecond)
	}
	r.client = must(action.New(r.cluster.Config(), action.Options{}))(t)
	r.deploy(r.source(gadget("size: 2")), plain)
	result := must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{}))(t)
	r.contains(fmt.Sprint(result.Warnings), "no longer served")
	r.equal(r.field("Gadget/g", "spec.size")+string(r.get("Gadget/g").GetUID()), "1"+string(uid))

	r.kubectl("", "delete", "crd/gadgets."+r.group)
	r.uninstall()
}
