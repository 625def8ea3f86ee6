package action_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

// exists reports whether an object is there and not being deleted.
func (r *rig) exists(name string) bool {
	live := r.get(name)
	return live != nil && live.GetDeletionTimestamp() == nil
}

func TestWhatOnlyAFailedRevisionHasStaysIfDataDependsOnIt(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	r.deploy(r.source(crd(sized)), plain)
	_, err := r.try(r.source(crd(sized), gadget("size: 1"), secret, configMap("unused", "1"), hook(job("j", "1", testkubelet.Crash), "post-upgrade")), plain)
	_ = as[*action.HookError](t, err)
	owner := r.get("Gadget/g")
	r.kubectl(strings.Replace(claim("data"), "\nspec", fmt.Sprintf("\n  ownerReferences: [{apiVersion: %s, kind: Gadget, name: g, uid: %s}]\nspec", owner.GetAPIVersion(), owner.GetUID()), 1), "create", "-f", "-")

	result := r.deploy(r.source(crd(sized), configMap("existing-secret", "login")), plain)
	r.contains(fmt.Sprint(result.Left), "data, which holds data", "login the manifest refers to it")
	r.equal(fmt.Sprint(r.exists("Gadget/g"), r.exists("Secret/login"), r.exists("ConfigMap/unused")), "true true false")
}

func TestTheItemsOfAListThatIsKeptStay(t *testing.T) {
	r := newRig(t)
	list := "apiVersion: v1\nkind: List\nmetadata:\n  annotations: {helm.sh/resource-policy: keep}\nitems:\n- "
	r.deploy(r.source(list+strings.ReplaceAll(configMap("item", "1"), "\n", "\n  ")), plain)
	r.uninstall()
	r.equal(r.configMaps(), "item=1")
}

func TestAnUndoKeepsAClaimOfAnExistingVolume(t *testing.T) {
	r := newRig(t)
	r.failHalfway(rollBack, strings.Replace(claim("restored"), "spec: {", "spec: {volumeName: backup, ", 1), claim("empty"))
	r.equal(fmt.Sprint(r.exists("PersistentVolumeClaim/restored"), r.exists("PersistentVolumeClaim/empty")), "true false")
}

func TestASecondUninstallLeavesWhatWasRestored(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	backup := r.get("ConfigMap/a")
	backup.SetResourceVersion("")
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{KeepHistory: true}))(t)
	r.kubectl(string(must(backup.MarshalJSON())(t)), "create", "-f", "-")
	r.uninstall()
	r.equal(r.configMaps()+r.history(), "a=1")
}

func TestAnUndoKeepsTheRecordOfWhatItLeaves(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	r.deploy(r.source(configMap("a", "2")), plain)
	r.failHalfway(plain, configMap("a", "2"), configMap("x", "1"))
	r.failHalfway(action.DeployOptions{Run: action.RunOptions{OnFailure: action.RollBackOnFailure, MaxHistory: 3}}, configMap("a", "3"))
	r.deploy(r.source(configMap("a", "4")), plain)
	r.equal(r.configMaps(), "a=4")
}

func TestAnUninstallEndsAlthoughAPostDeleteHookFails(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	r.deploy(r.source(configMap("a", "1"), hook(job("j", "1", testkubelet.Crash), "post-delete")), plain)
	_, err := r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{})
	r.equal(as[*action.HookError](t, err).Event+r.configMaps()+r.history(), "post-delete")
}

func TestARollbackGoesPastHelmsPendingRevision(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	pending := &release.Release{Key: r.key, Revision: 2, Status: release.PendingUpgrade, Description: "Preparing upgrade", Method: "ssa"}
	if err := must(kube.New(r.cluster.Config(), kube.Options{}))(t).Create(t.Context(), pending); err != nil {
		t.Fatal(err)
	}
	result := must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{Run: action.RunOptions{Timeout: 3 * time.Second}}))(t)
	r.contains(fmt.Sprint(result.Warnings), "revision 2 was interrupted")
	r.equal(r.history(), "1:superseded 2:failed 3:deployed")
}

func TestRefusalsThatPointToEachOtherEnd(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1"), deployment("1", "", "")), plain)
	r.kubectl(strings.ReplaceAll(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NS}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}
    resourceRules: [{apiGroups: ["*"], apiVersions: [v1], operations: [UPDATE], resources: [configmaps, deployments]}]
  validations: [{expression: "request.dryRun == true && !has(object.metadata.labels.probe)", message: web is frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NS}
spec: {policyName: NS, validationActions: [Deny]}`, "NS", r.key.Namespace), "create", "-f", "-")
	r.untilRefused("web is frozen", "label", "configmap/a", "probe=1")
	_, err := r.try(r.source(configMap("a", "2"), deployment("2", "", "")), plain)
	r.contains(fmt.Sprint(err), "web is frozen")
}

func TestAHookMayMendWhatMakesAnUpdateInvalid(t *testing.T) {
	r := newRig(t)
	versions := func(list ...string) string {
		text := "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: gadgets.GROUP}\nspec:\n  group: GROUP\n  scope: Namespaced\n  names: {plural: gadgets, kind: Gadget}\n  versions:"
		for i, v := range list {
			text += fmt.Sprintf("\n  - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object} } }", v, i == len(list)-1)
		}
		return text
	}
	r.deploy(r.source(versions("v1")), plain)
	name := r.deploy(r.source(versions("v1", "v2")), plain).Changes[0].Object.Name
	must(r.client.Deploy(t.Context(), r.key, r.source(versions("v2"), hook(configMap("h", "h"), "pre-upgrade")), action.DeployOptions{OnEvent: func(e action.Event) {
		if e.Type == action.EventHookStarted { // what a migration Job does
			r.kubectl("", "patch", "crd", name, "--subresource=status", "--type=merge", "-p", `{"status":{"storedVersions":["v2"]}}`)
		}
	}}))(t)
	r.equal(r.kubectl("", "get", "crd", name, "-o", "jsonpath={.spec.versions[*].name}"), "v2")
}
