package action_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestARetriedAdoptionNeverDeletesTheObject(t *testing.T) {
	r := newRig(t)
	r.kubectl(configMap("theirs", "0"), "create", "-f", "-")
	for range 2 {
		r.failHalfway(action.DeployOptions{Run: action.RunOptions{OnFailure: action.RollBackOnFailure}, Apply: adopt.Apply}, configMap("theirs", "0"))
		r.equal(r.configMaps()+r.field("ConfigMap/theirs", "metadata.annotations"), "theirs=0absent")
	}
}

func TestACRDStaysWhileItsObjectsAreNeeded(t *testing.T) {
	for name, story := range map[string]func(*rig) *action.Result{
		"its object is still wanted": func(r *rig) *action.Result {
			r.deploy(r.source(crd(sized), gadget("size: 1")), plain)
			return r.deploy(r.source(gadget("size: 1")), plain)
		},
		"its object is kept": func(r *rig) *action.Result {
			r.deploy(r.source(crd(sized), annotated(gadget("size: 1"), "helm.sh/resource-policy: keep")), plain)
			return r.uninstall()
		},
		"someone else has an object": func(r *rig) *action.Result {
			r.deploy(r.source(crd(sized)), plain)
			r.kubectl(gadget("size: 1"), "create", "-f", "-")
			return r.deploy(r.source(), plain)
		},
		"a rollback moves it to crds/": func(r *rig) *action.Result {
			r.deploy(render.Chart(r.chart("crds/g.yaml", crd(sized)), render.ChartOptions{}), plain)
			r.deploy(r.source(crd(sized)), adopt)
			result := must(r.client.Rollback(r.Context(), r.key, action.RollbackOptions{}))(r)
			r.kubectl(gadget("size: 1"), "create", "-f", "-")
			return result
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.contains(fmt.Sprint(story(r).Left), "CustomResourceDefinition")
			r.equal(r.field("Gadget/g", "spec.size"), "1")
		})
	}
}

func TestANamespaceStaysWhileItHoldsAKeptObject(t *testing.T) {
	r := newRig(t)
	more := r.key.Namespace + "-more"
	r.deploy(r.source("apiVersion: v1\nkind: Namespace\nmetadata: {name: "+more+"}",
		annotated(configMap("a\n  namespace: "+more, "1"), "helm.sh/resource-policy: keep")), plain)
	r.uninstall()
	r.equal(r.field("Namespace/"+more, "status.phase"), "Active")
}

func TestAnUninstalledRevisionClaimsNothing(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{KeepHistory: true}))(t)
	r.kubectl(configMap("a", "theirs"), "create", "-f", "-")
	_ = as[*action.OwnershipError](t, r.refused(r.source(configMap("a", "1")), plain))
	r.uninstall()
	r.equal(r.configMaps(), "a=theirs")
}

func TestAHookReplacesNeitherAStrangersObjectNorData(t *testing.T) {
	r := newRig(t)
	r.kubectl(configMap("db", "theirs"), "create", "-f", "-")
	_ = as[*action.OwnershipError](t, r.refused(r.source(hook(configMap("db", "h"), "pre-install")), plain))

	claim := hook("apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: c\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }", "pre-install")
	list := hook("apiVersion: v1\nkind: List\nmetadata:\n  name: l\nitems:\n- "+strings.ReplaceAll(configMap("item", "h"), "\n", "\n  "), "pre-install")
	r.failHalfway(plain, claim, list)
	uid := r.get("PersistentVolumeClaim/c").GetUID()
	r.deploy(r.source(claim, list), plain)
	r.equal(string(r.get("PersistentVolumeClaim/c").GetUID())+r.configMaps(), string(uid)+"db=theirs item=h")
}
