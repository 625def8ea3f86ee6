package action_test

import (
	"fmt"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
)

func TestANamespaceStaysWhileItHoldsAStrangersObject(t *testing.T) {
	r := newRig(t)
	more := r.key.Namespace + "-more"
	source := r.source("apiVersion: v1\nkind: Namespace\nmetadata: {name: "+more+"}", configMap("a\n  namespace: "+more, "1"))
	r.deploy(source, plain)
	r.equal(summary(must(r.client.PlanUninstall(t.Context(), r.key, action.UninstallOptions{}))(t)), "delete ConfigMap/a; delete Namespace/"+more)
	must(r.cluster.Kubectl(t, "", "create", "secret", "generic", "theirs", "-n", more))(t)
	r.contains(fmt.Sprint(r.uninstall().Left), "Secret "+more+"/theirs")
	r.equal(r.field("Namespace/"+more, "status.phase"), "Active")

	r.deploy(source, plain)
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{Run: action.RunOptions{DeleteContents: true}}))(t)
	if phase := r.field("Namespace/"+more, "status.phase"); phase == "Active" {
		t.Error("DeleteContents left the namespace")
	}
}

func TestHooksAreDeletedOnRequest(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(hook(configMap("before", "h"), "pre-install"), hook(configMap("after", "h"), "post-delete"), hook(claim("data"), "pre-install")), plain)
	result := must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{DeleteHooks: true}))(t)
	r.equal(r.configMaps()+fmt.Sprint(result.Left), "[{PersistentVolumeClaim "+r.key.Namespace+"/data it holds data}]")
}
