package action_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestAKeptObjectOutlivesItsOwner(t *testing.T) {
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		t.Run(string(method), func(t *testing.T) {
			r := newRig(t)
			r.kubectl(crd(sized), "apply", "-f", "-")
			r.kubectl("", "wait", "--for=condition=Established", "crd/gadgets."+r.group)
			r.owner("owner")
			owner, other := r.get("ConfigMap/owner"), r.owner("other")[0]
			owned := func(documents ...string) render.Source {
				return render.PostRender(r.source(documents...), render.OwnedBy(owner, owner.GroupVersionKind()))
			}
			owners := func(kind, name string) string {
				return r.kubectl("", "get", kind, name, "-o", "jsonpath={.metadata.ownerReferences[*].name}")
			}
			// This chart wants the garbage collector to delete the object, and not Helm.
			collected := r.ownedConfigMap("collected", "helm.sh/resource-policy: keep")
			rest := []string{configMap("selected", "2"), configMap("shared", "3"), configMap("deleted", "4"), gadget(""), collected}
			r.deploy(owned(append(rest, configMap("annotated", "1"))...), action.DeployOptions{Apply: action.ApplyOptions{Method: method}})
			r.kubectl("", "annotate", "configmap", "annotated", "helm.sh/resource-policy=keep")
			addOther := fmt.Sprintf(`[{"op":"add","path":"/metadata/ownerReferences/-","value":{"apiVersion":"v1","kind":"ConfigMap","name":"other","uid":%q}}]`, other.UID)
			r.kubectl("", "patch", "configmap", "shared", "--type=json", "-p", addOther)
			r.kubectl("", "patch", "gadgets."+r.group, "g", "--type=json", "-p", addOther)

			r.deploy(owned(rest...), plain)
			r.equal(owners("configmap", "annotated"), "")
			r.settled(owned(rest...), plain)

			keep := []apply.Selector{{Kind: "ConfigMap", Name: "selected"}, {Kind: "ConfigMap", Name: "shared"}, {Kind: "Gadget"}}
			plan := r.reread(r.client.PlanUninstall(t.Context(), r.key, action.UninstallOptions{Run: action.RunOptions{Keep: keep}}))
			r.contains(strings.Join(plan.Warnings, "\n"), "/selected is kept, so its reference to the owner ConfigMap owner will be removed")
			var updates []string
			for _, c := range must(r.client.Execute(t.Context(), plan, action.ExecuteOptions{}))(t).Changes {
				if c.Action == apply.Update {
					updates = append(updates, fmt.Sprint(c.Object.Name, len(c.Fields), c.Fields[0].Path.HasPrefix(merge.FieldPath("metadata", "ownerReferences"))))
				}
			}
			r.equal(fmt.Sprint(slices.Sorted(slices.Values(updates))), "[g1 true selected1 true shared1 true]")
			r.equal(owners("configmap", "shared")+" "+owners("gadgets."+r.group, "g"), "other other")
			operations := r.kubectl("", "get", "configmap", "selected", "-o", "jsonpath={.metadata.managedFields[*].operation}")
			r.equal(operations, map[apply.Method]string{apply.ServerSide: "Apply", apply.ClientSide: "Update"}[method])

			r.kubectl("", "delete", "configmap", "owner", "--cascade=foreground")
			r.kubectl("", "wait", "--for=delete", "configmap/collected")
			for name, want := range map[string]string{"annotated": "1", "selected": "2", "shared": "3"} {
				r.equal(r.field("ConfigMap/"+name, "data.v"), want)
			}
		})
	}
}

// ownedConfigMap has an owner reference of the chart's own.
func (r *rig) ownedConfigMap(name, annotations string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: {%s}, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}]}",
		name, annotations, r.get("ConfigMap/owner").GetUID())
}

var keepA = action.RunOptions{Keep: []apply.Selector{{Kind: "ConfigMap", Name: "a"}}}

func TestKeepRemovesAnOwnerThatTheManifestWouldLeave(t *testing.T) {
	r := newRig(t)
	r.owner("owner")
	r.deploy(r.source(r.ownedConfigMap("a", "helm.sh/resource-policy: keep")), plain)
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{Run: keepA}))(t)
	r.equal(r.field("ConfigMap/a", "metadata.ownerReferences"), "absent")
}

func TestAKeptObjectLosesItsOwnerBeforeAnyHook(t *testing.T) {
	r := newRig(t)
	r.owner("owner")
	r.deploy(r.source(r.ownedConfigMap("a", "")), plain)
	var atHook string
	must(r.client.Deploy(t.Context(), r.key, r.source(hook(configMap("h", "1"), "pre-upgrade")), action.DeployOptions{Run: keepA, OnEvent: func(e action.Event) {
		if e.Type == action.EventHookStarted {
			atHook = r.field("ConfigMap/a", "metadata.ownerReferences")
		}
	}}))(t)
	r.equal(atHook, "absent")
}

func TestCleaningUpRemovesTheOwnerOfWhatItKeeps(t *testing.T) {
	r := newRig(t)
	r.owner("owner")
	run := action.RunOptions{Keep: keepA.Keep, OnFailure: action.CleanUpOnFailure, Wait: action.WaitReady, Timeout: time.Second}
	_, err := r.try(r.source(r.ownedConfigMap("a", ""), deployment("1", "", "")), action.DeployOptions{Run: run})
	r.contains(as[*apply.NotReadyError](t, err).Error(), "Deployment")
	r.equal(r.field("ConfigMap/a", "metadata.ownerReferences"), "absent")
}

func TestOwnersOfObjectsThatChangeDuringAnUninstall(t *testing.T) {
	r := newRig(t)
	r.owner("owner")
	r.deploy(r.source(r.ownedConfigMap("a", ""), r.ownedConfigMap("gone", ""), r.ownedConfigMap("terminating", ""), r.ownedConfigMap("late", ""),
		hook(configMap("h", "1"), "pre-delete")), plain)
	r.kubectl("", "annotate", "configmap", "gone", "terminating", "helm.sh/resource-policy=keep")
	r.kubectl("", "patch", "configmap", "terminating", "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	r.kubectl("", "delete", "configmap", "terminating", "--wait=false")
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{Run: keepA, OnEvent: func(e action.Event) {
		switch e.Type {
		case action.EventPlanned:
			r.kubectl("", "annotate", "configmap", "a", "--overwrite", "meta.helm.sh/release-name=other")
			r.kubectl("", "delete", "configmap", "gone", "--ignore-not-found")
		case action.EventHookFinished:
			r.kubectl("", "annotate", "configmap", "late", "helm.sh/resource-policy=keep")
		}
	}}))(t)
	r.equal(r.kubectl("", "get", "configmaps", "a", "gone", "terminating", "late", "--ignore-not-found", "-o",
		"jsonpath={range .items[*]}{.metadata.name}:{.metadata.ownerReferences[*].name},{end}"), "a:owner,terminating:owner,late:,")
}

func TestARefusalToRemoveAnOwner(t *testing.T) {
	r := newRig(t)
	r.owner("owner")
	a, other := r.ownedConfigMap("a", ""), configMap("other", "1")
	r.deploy(r.source(a, r.ownedConfigMap("annotated", ""), other), plain)
	r.kubectl("", "annotate", "configmap", "annotated", "helm.sh/resource-policy=keep")
	r.webhook(func(request *admissionv1.AdmissionRequest) string {
		if request.Operation == admissionv1.Update && strings.HasPrefix(request.Name, "a") {
			return "frozen"
		}
		return ""
	})
	r.contains(strings.Join(r.deploy(r.source(a, other), plain).Warnings, "\n"), "/annotated would be deleted with its owner", "frozen")
	_, err := r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{Run: keepA})
	r.contains(as[*apply.RefusedError](t, err).Error(), "frozen")
	r.equal(r.field("ConfigMap/other", "data.v"), "1")
	r.equal(r.history(), "1:superseded 2:deployed")
}
